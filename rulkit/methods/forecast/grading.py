"""From each indicator's rise to a watch or an alarm, and to the course of that rise.

The functions here are compiled into the detector's loop.
"""

import math
from typing import Any

from numba.extending import register_jitable

from rulkit.methods.forecast.baseline import STEEPEST, insert_sorted, learn, step_size
from rulkit.methods.forecast.readings import is_overdue, value_at
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import LONGEST_WINDOW, Column, Finding, History, Kind, Machine

DEAD = math.log(0.1)
"""An amplitude this far below its baseline, while the machine runs, is no reading."""
CLEAR_GROWTH = math.log(1.3)
PASSED = 1000.0
"""Ranks the columns that have passed a limit above all others."""


@register_jitable
def rows_needed(settings: DetectorSettings, machine: Machine, most: int) -> int:
    """The further apart the readings are, the fewer of them are needed."""
    enough = math.ceil(86400 * settings.enough_days / max(machine.spacing_s, 1e-3))
    return min(most, max(enough, 1))


@register_jitable
def judge(
    settings: DetectorSettings,
    machine: Machine,
    history: History,
    columns: Any,
    quorum: int,
    beyond: float,
    buffer: Any,
) -> None:
    """Grade a running row, and learn from it unless the alarm is on."""
    learning_rows = max(rows_needed(settings, machine, settings.learning_rows), 3)
    new_point = beyond > settings.new_point and _is_explained(columns, STEEPEST * beyond)
    if not new_point:
        lost = -1
        for place, column in enumerate(columns):
            if column.kind < Kind.OPERATING and column.learned_rows >= learning_rows:
                silent = math.isnan(column.latest) or (
                    column.latest < DEAD and column.kind == Kind.AMPLITUDE
                )
                if is_overdue(
                    column, silent, rows_needed(settings, machine, settings.learning_rows)
                ):
                    lost, column.reading = place, math.nan
                elif not silent:
                    _grade_column(settings, machine, column, buffer)
        _grade_bearing(settings, machine, columns, quorum, lost, buffer)
    if new_point or not machine.alarm or history.rows < learning_rows:
        learn(settings, history, columns, new_point, buffer)
    if machine.finding < Finding.RAISED and not machine.alarm:
        history.sound_rows = history.rows


@register_jitable
def _is_explained(columns: Any, allowance: float) -> bool:
    """Whether a change of speed or load may account for all that has risen in this row."""
    explained = True
    for column in columns:
        explained &= not column.latest - allowance > max(column.rise, 0.0) + column.alarm_rise
    return explained


@register_jitable
def _grade_column(
    settings: DetectorSettings, machine: Machine, column: Column, buffer: Any
) -> None:
    """Smooth a column's rise, and add its excess over each limit to the evidence."""
    window = (
        1
        if machine.repaired
        else rows_needed(settings, machine, min(settings.window, LONGEST_WINDOW))
    )
    change = abs(column.latest - column.recent[column.judged_rows % LONGEST_WINDOW])
    column.judged_rows += 1
    column.recent[column.judged_rows % LONGEST_WINDOW] = column.latest
    for back in range(window):
        insert_sorted(buffer, back, column.recent[(column.judged_rows - back) % LONGEST_WINDOW])
    column.rise = buffer[(window - 1) // 2]
    if not column.watch:
        column.noise += (min(change, 0.5) - column.noise) / (
            column.judged_rows + settings.learning_rows
        )
    _set_limits(settings, machine, column)

    lasting = settings.persistence if window > 1 else 0.0
    column.watch_evidence, column.watch = _weigh(
        column.watch_evidence, column.watch, column.rise - column.watch_rise, lasting
    )
    if window > 1:
        lasting += settings.noise_persistence * column.noise**2
    column.alarm_evidence, column.alarm = _weigh(
        column.alarm_evidence, column.alarm, column.rise - column.alarm_rise, lasting
    )
    column.calm_rows = 0 if column.watch else column.calm_rows + 1
    if column.watch and not machine.repaired:
        column.peak = max(column.peak, column.rise)
    elif column.calm_rows == settings.rows_to_clear:
        if column.peak < 1.5 * math.log(
            settings.replace_at
        ):  # Else it was damage or a loose cable.
            column.ceiling = max(column.ceiling, column.peak)
        column.peak = 0


@register_jitable
def _set_limits(settings: DetectorSettings, machine: Machine, column: Column) -> None:
    watch, alarm = math.log(settings.watch_at), math.log(settings.alarm_at)
    if column.kind == Kind.TEMPERATURE:
        watch, alarm = settings.watch_degrees / settings.alarm_degrees, 1.0
    restless = max(
        settings.alarm_scatters * column.scatter, settings.ceiling_margin * column.ceiling
    )
    column.alarm_rise = max(alarm, min(restless, math.log(settings.replace_at)))
    column.watch_rise = min(max(watch, settings.watch_scatters * column.scatter), column.alarm_rise)
    harmless = (column.harmless_below - column.expected) / step_size(column)
    if harmless > column.alarm_rise and (
        column.kind == Kind.TEMPERATURE or not machine.known_to_run
    ):
        column.alarm_rise = harmless


@register_jitable
def _weigh(evidence: float, passed: bool, excess: float, lasting: float) -> tuple[float, bool]:
    """Page's cumulative sum: a limit is passed when it reaches ``lasting``, until it is zero."""
    evidence = min(max(evidence + excess, 0.0), lasting)
    if excess > 0:
        return evidence, passed or evidence == lasting
    return evidence, passed and evidence > 0


@register_jitable
def _deciding(columns: Any, alarm: bool, quorum: int, buffer: Any) -> int:
    """The column that is furthest above a limit, or ``quorum``-th furthest; -1 if none is judged."""
    count = 0
    for column in columns:
        count = insert_sorted(buffer, count, _rank(column, alarm))
    for place, column in enumerate(columns):
        if count and _rank(column, alarm) == buffer[max(count - quorum, 0)]:
            return place
    return -1


@register_jitable
def _rank(column: Column, alarm: bool) -> float:
    if alarm:
        return column.rise - column.alarm_rise + PASSED * column.alarm
    return column.rise - column.watch_rise + PASSED * column.watch


@register_jitable
def _grade_bearing(
    settings: DetectorSettings, machine: Machine, columns: Any, quorum: int, lost: int, buffer: Any
) -> None:
    by_watch = _deciding(columns, False, quorum, buffer)
    by_alarm = _deciding(columns, True, quorum, buffer)
    watch = columns[by_watch].watch
    _latch_alarm(settings, machine, columns[by_alarm].alarm, watch)
    machine.finding, machine.indicator = Finding.OK, by_alarm if machine.alarm else by_watch
    if machine.indicator < 0:
        machine.finding, machine.risen, machine.damage = Finding.LEARNING, False, math.nan
        return
    _follow_rise(machine, columns[machine.indicator], watch)
    machine.highest_rise = 0
    for place, column in enumerate(columns):
        machine.highest_rise = max(machine.highest_rise, column.rise)
        if column.alarm and not (watch or machine.alarm):  # One band alone is no bearing damage.
            machine.finding, machine.indicator = Finding.RAISED, place
    if watch:
        machine.finding = Finding.RAISED
    elif lost >= 0 and machine.finding == Finding.OK and not machine.alarm:
        machine.finding, machine.indicator = Finding.LOST_COLUMN, lost
    column = columns[machine.indicator]
    machine.value = column.cell if column.kind == Kind.SIGNED else value_at(column, column.rise)
    machine.damage = math.exp(column.rise) if column.kind < Kind.TEMPERATURE else math.nan


@register_jitable
def _latch_alarm(settings: DetectorSettings, machine: Machine, passed: bool, watch: bool) -> None:
    # Between possible starts, the opening level may well be a standstill that neighbours shake.
    settled = machine.rows_at_level > min(settings.rows_to_trust, machine.rows / 2)
    if passed and (settled or machine.known_to_run or machine.level == 1):
        machine.alarm, machine.calm_rows = True, 0
    elif machine.alarm:
        machine.calm_rows += 1
        cleared = machine.calm_rows >= rows_needed(settings, machine, settings.rows_to_clear)
        machine.alarm = not (cleared or (machine.repaired and not watch))
    machine.repaired &= machine.alarm


@register_jitable
def _follow_rise(machine: Machine, column: Column, watch: bool) -> None:
    """Keep the course of the current rise, from which the time left is forecast."""
    risen = watch or (machine.alarm and machine.risen)
    if not risen and column.rise < column.watch_rise:
        machine.since_s = machine.flat_s = machine.rise_rows = machine.rise_sum = 0
        machine.unjudged_s, machine.plateau, machine.risen = 0, 0, False
        return
    machine.risen = risen and column.kind != Kind.TEMPERATURE
    machine.since_s += machine.unjudged_s
    machine.flat_s += machine.unjudged_s
    machine.unjudged_s = 0
    machine.rise_rows += 1
    machine.rise_sum += column.rise
    machine.growth = column.rise - machine.rise_sum / machine.rise_rows
    machine.peak = max(machine.peak, column.rise) if machine.alarm else column.rise
    if column.rise > machine.plateau + CLEAR_GROWTH:
        machine.plateau, machine.flat_s = column.rise, 0
