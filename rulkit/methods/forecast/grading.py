"""From each indicator's rise to a watch or an alarm, and to the course of that rise.

The functions here are compiled into the detector's loop.
"""

import math
from typing import Any

from numba.extending import register_jitable

from rulkit.methods.forecast.readings import insert_sorted, is_overdue, rows_needed, value_at
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import (
    ALARM,
    LONGEST_WINDOW,
    WATCH,
    Column,
    Finding,
    Kind,
    Machine,
)

DEAD = math.log(0.1)
"""An amplitude this far below its baseline, while the others run, is a fallen-off sensor."""
CLEAR_GROWTH = math.log(1.3)
"""A rise that has not grown by this much is flat."""
BEYOND_ANY_LOAD = math.log(8)
"""A rise this high that has come and gone was damage or a loose cable, and sets no ceiling."""


@register_jitable
def grade(settings: DetectorSettings, machine: Machine, columns: Any, buffer: Any) -> None:
    """Grade each indicator of a running row, and then the bearing by the one that decides."""
    learning_rows = rows_needed(machine, settings.learning_rows)
    lost = -1
    rises = math.log(settings.watch_at), math.log(settings.alarm_at), math.log(settings.replace_at)
    for place, column in enumerate(columns):
        silent = not column.fresh or (column.latest < DEAD and column.kind == Kind.AMPLITUDE)
        is_lost = column.learned_rows > 0 and is_overdue(column, silent, learning_rows)
        # A column that is logged less often than the others needs fewer readings.
        least = rows_needed(machine, learning_rows // (1 + column.last_silence))
        if column.kind < Kind.OPERATING and column.learned_rows >= least:
            if is_lost:
                lost = place
                column.reading = math.nan
            elif not silent:
                _set_limits(settings, machine, column, rises)
                _grade_column(settings, machine, column, buffer)
                _follow_ceiling(settings, machine, column)
    place = _deciding(columns, settings.snapshot_bands, buffer)
    _latch_alarm(settings, machine, columns[place].grade)
    if place < 0:
        machine.finding = Finding.LEARNING
        machine.indicator = place
        machine.damage = math.nan
        return
    _follow_rise(machine, columns[place])
    loudest = _deciding(columns, 1, buffer)
    machine.highest_rise = columns[loudest].rise
    machine.finding = Finding.RAISED
    if not (machine.alarm or columns[place].grade):
        if columns[loudest].grade == ALARM:  # One band of a snapshot alone is no bearing damage.
            place = loudest
        elif lost >= 0:
            machine.finding = Finding.LOST_COLUMN
            place = lost
        else:
            machine.finding = Finding.OK
    report(machine, place, columns[place], columns[place].rise)


@register_jitable
def report(machine: Machine, place: int, column: Column, rise: float) -> None:
    """Make this column, at this rise, the row's indicator."""
    machine.indicator = place
    machine.value = value_at(column, rise)
    machine.damage = math.exp(rise) if column.kind < Kind.TEMPERATURE else math.nan


@register_jitable
def _set_limits(
    settings: DetectorSettings, machine: Machine, column: Column, rises: tuple[float, float, float]
) -> None:
    watch, alarm, highest = rises
    if column.kind == Kind.TEMPERATURE:
        watch = settings.watch_degrees / settings.alarm_degrees
        alarm = 1.0
    watch = max(watch, settings.scatters * column.scatter)
    alarm = max(alarm, min(max(watch, settings.ceiling_power * column.ceiling), highest))
    column.limits[WATCH] = min(watch, alarm)
    if column.kind == Kind.TEMPERATURE or not machine.known_to_run:
        alarm = max(alarm, (column.harmless_below - column.expected) / column.step)
    column.limits[ALARM] = alarm


@register_jitable
def _grade_column(
    settings: DetectorSettings, machine: Machine, column: Column, buffer: Any
) -> None:
    """Smooth a column's rise, and add its excess over each limit to the evidence (Page's test)."""
    window = min(settings.window, LONGEST_WINDOW, machine.enough_rows)
    if machine.repaired or machine.enough_rows < 3:  # Two readings have no middle one.
        window = 1
    if not column.grade:
        change = min(abs(column.latest - column.recent[0]), 0.5)
        column.noise += (change - column.noise) / column.learned_rows
    rise = column.latest
    for back in range(window):
        insert_sorted(buffer, back, rise)
        rise, column.recent[back] = column.recent[back], rise
    column.rise = buffer[(window - 1) // 2]
    column.grade = 0
    for limit in (WATCH, ALARM):
        lasting = settings.persistence
        if limit == ALARM:
            lasting += settings.noise_persistence * column.noise**2
        lasting = min(lasting, settings.persistence * (machine.enough_rows - 1))
        evidence = column.evidence[limit] + column.rise - column.limits[limit]
        column.evidence[limit] = min(max(evidence, 0.0), lasting)
        column.passed[limit] = evidence > (0 if column.passed[limit] else lasting)
        if column.passed[limit]:
            column.grade = limit


@register_jitable
def _follow_ceiling(settings: DetectorSettings, machine: Machine, column: Column) -> None:
    """Keep the highest rise that has come and gone. Damage does not heal, so that was no damage."""
    if not column.grade:
        column.calm_rows += 1
    elif column.rise > column.peak and not machine.repaired:
        column.peak = column.rise
        column.calm_rows = 0
    if column.calm_rows == settings.rows_to_clear:
        if column.peak < BEYOND_ANY_LOAD:
            column.ceiling = max(column.ceiling, column.peak)
        column.peak = 0


@register_jitable
def _deciding(columns: Any, quorum: int, buffer: Any) -> int:
    """The place of the column that ranks ``quorum``-th; -1 if none has been graded."""
    count = 0
    for column in columns:
        count = insert_sorted(buffer, count, _rank(column))
    for place, column in enumerate(columns):
        if count and _rank(column) == buffer[max(count - quorum, 0)]:
            return place
    return -1


@register_jitable
def _rank(column: Column) -> float:
    """Columns rank by their grade, and within it by their excess over the watch limit."""
    return 1000 * column.grade + column.rise - column.limits[WATCH]


@register_jitable
def _latch_alarm(settings: DetectorSettings, machine: Machine, grade: int) -> None:
    # Between possible starts, the opening level may well be a standstill that neighbours shake.
    settled = machine.rows_at_level > min(settings.rows_to_trust, machine.rows / 2)
    if grade == ALARM and (settled or machine.known_to_run or machine.level):
        machine.alarm = True
        machine.calm_rows = 0
    elif machine.alarm:
        machine.calm_rows += 1
        cleared = machine.calm_rows >= min(settings.rows_to_clear, machine.enough_rows)
        machine.alarm = not (cleared or (machine.repaired and not grade))
    machine.repaired &= machine.alarm


@register_jitable
def _follow_rise(machine: Machine, column: Column) -> None:
    """Keep the course of the current rise, from which the time left is forecast."""
    risen = column.grade > 0 or (machine.alarm and machine.risen)
    machine.risen = risen and column.kind != Kind.TEMPERATURE
    if not risen and column.rise < column.limits[WATCH]:
        machine.since_s = machine.rise_rows = machine.rise_sum = machine.plateau = 0
        return
    machine.rise_rows += 1
    machine.rise_sum += column.rise
    machine.growth = column.rise - machine.rise_sum / machine.rise_rows
    machine.peak = max(machine.peak, column.rise) if machine.alarm else column.rise
    if machine.rise_rows == 1 or column.rise > machine.plateau + CLEAR_GROWTH:
        machine.plateau = column.rise
        machine.flat_s = 0
