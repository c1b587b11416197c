"""Telling running from standstill, and a start from a sudden failure.

The evidence counts in this order: a speed or run flag, the user's ``stopped_below``, what the unit
makes plausible, and the machine's own history. A log may open at standstill, which is then learned
as level 0. A leap that may be a start opens level 1, with baselines of its own. Until one of the
two is known to be the running level, each row is judged against the level that it is at.

The functions here are compiled into the detector's loop.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from rulkit.methods.forecast.baseline import STEEPEST, forget
from rulkit.methods.forecast.readings import compare, overall_rise, rows_needed
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import History, Kind, Machine, Motion, Problem

CRAWL = math.log(20)
"""A speed this far below the usual one is the noise of a tachometer at rest."""
AS_LOUD = math.log(1.25)
"""Vibration that is less than this below its baseline is that of a running machine."""
STAYS_STARTED = 0.75
"""A machine stays at level 1 until its rise falls to this share of the leap that opens it."""


@register_jitable
def motion_evidence(columns: Any, cells: Any, stopped_below: Any) -> Motion:
    """What a row's speed, run flag or the user's ``stopped_below`` says."""
    motion = Motion.UNKNOWN
    for place, cell in enumerate(cells):
        if cell >= stopped_below[place]:
            motion = Motion.LOUD_ENOUGH
        elif cell < stopped_below[place] and motion == Motion.UNKNOWN:
            motion = Motion.STOPPED
        elif columns[place].tells_motion and not math.isnan(cell):  # These come last, and so win.
            if cell == 0:
                return Motion.STOPPED
            motion = Motion.TURNING
    return motion


@register_jitable
def choose_level(
    settings: DetectorSettings,
    machine: Machine,
    histories: Any,
    levels: Any,
    cells: Any,
    buffer: Any,
) -> None:
    """Put a row that has been compared with level 0 at its level, and weigh the evidence."""
    opening, started = histories
    overall, _ = overall_rise(levels[0], buffer)
    above_still, above_sound = _against_units(levels[0])
    step = overall - machine.last_overall
    if overall > -math.log(settings.stop_ratio):  # A return from a stop is no leap in itself.
        machine.last_overall = overall
    if above_still < 0 < step:  # From a standstill, a run-up over several rows is one leap.
        machine.last_overall -= step * max(1 - machine.spacing_s / settings.run_up_s, 0)
    leap = math.log(settings.start_ratio)
    was_started = machine.level
    least = leap / 2 if above_sound < 0 else leap  # A very low velocity needs less of a leap.
    # Readings that are weeks apart come from a route, on which only running machines are measured.
    may_stand = above_still <= 0 and machine.enough_rows > 1
    rows_to_trust = rows_needed(machine, settings.rows_to_trust)
    long_damaged = machine.alarm and machine.rise_rows >= rows_to_trust
    if was_started:
        machine.level = overall > STAYS_STARTED * least or machine.alarm
    elif may_stand and not long_damaged:
        # Once the machine has started, it may start again from a level that a neighbour shakes.
        sudden = step > (leap / 2 if started.rows >= settings.window else least)
        machine.level = sudden and overall > least
    if machine.level != was_started:
        machine.alarm = False
        machine.rows_at_level = machine.quiet_rows = 0
    machine.rows_at_level += 1
    learned = opening.rows >= rows_needed(machine, settings.learning_rows)
    if not machine.level:
        has_stopped = machine.quiet_rows >= settings.window and opening.rows >= rows_to_trust
        machine.known_to_run = has_stopped or (learned and above_still > 0)
        return

    compare(settings, levels[1], cells)
    rise, _ = overall_rise(levels[1], buffer)
    above_still, above_sound = _against_units(levels[1])
    may_be_starting = above_still <= 0 or machine.spacing_s < settings.run_up_s
    if may_be_starting and min(step, rise) > leap / 2:
        forget(started, levels[1])  # The earlier leap was to another level.
        machine.alarm = False
    # The level is confirmed by a second start, a sound velocity, or damage on top of it.
    confirmed = not was_started or above_sound < 0 or machine.alarm or not learned
    machine.known_to_run = confirmed and started.rows >= rows_to_trust


@register_jitable
def _against_units(columns: Any) -> tuple[float, float]:
    """How far the baselines lie above those of a standing and of a sound machine; 0 if unknown."""
    above_still = above_sound = 0.0
    for column in columns:
        above_still += np.nan_to_num(column.baseline - column.still_below)
        above_sound += np.nan_to_num(column.baseline - column.sound_below)
    return above_still, above_sound


@register_jitable
def find_motion(
    settings: DetectorSettings,
    machine: Machine,
    history: History,
    columns: Any,
    motion: Motion,
    outside_range: float,
    in_excess: bool,
    buffer: Any,
) -> Problem:
    """Set ``machine.running``, and return the problem if the vibration contradicts the speed.

    A row with a column ``in_excess`` is never taken for a quiet one, whatever the others read.
    """
    speed = columns[-1]
    faster = speed.reading - speed.baseline if speed.tells_motion and speed.fresh else 0.0
    lower, overall = overall_rise(columns, buffer)
    if history.rows < rows_needed(machine, settings.learning_rows):
        lower = math.nan  # A few wild readings must not pass for the running level.
        overall = 0.0
    if motion == Motion.STOPPED or faster < -CRAWL:
        machine.running = False
        loud = speed.tells_motion and speed.kind == Kind.OPERATING and lower > -AS_LOUD
        return Problem.LOUD_AT_REST if loud else Problem.NONE
    stop = -math.log(settings.stop_ratio)
    if motion != Motion.UNKNOWN:
        machine.running = machine.known_to_run = True
        if faster > CRAWL and overall > -stop:
            forget(history, columns)  # What was learned so far is the noise of a standing machine.
        # A lower speed than any before explains some of a fall.
        quiet = motion == Motion.TURNING and overall + STEEPEST * outside_range < stop
        return Problem.QUIET_AT_SPEED if quiet and not in_excess else Problem.NONE
    # Without a fresh amplitude, the machine is taken to go on as it was.
    machine.running = in_excess or (machine.running if math.isnan(overall) else overall >= stop)
    machine.quiet_rows = 0 if machine.running else machine.quiet_rows + 1
    return Problem.NONE
