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
from rulkit.methods.forecast.readings import compare, overall_rise
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import History, Kind, Machine, Problem, Said

CRAWL = math.log(20)
"""A speed this far below the usual one is the noise of a tachometer at rest."""


@register_jitable
def said_of_motion(columns: Any, cells: Any, stopped_below: Any) -> Said:
    """What a row's speed, run flag or the user's ``stopped_below`` says."""
    said = Said.NOTHING
    for place, cell in enumerate(cells):
        if cell >= stopped_below[place]:
            said = Said.LOUD_ENOUGH
        elif cell < stopped_below[place] and said == Said.NOTHING:
            said = Said.STOPPED
        elif columns[place].tells_motion and not math.isnan(cell):  # These come last, and so win.
            if cell == 0:
                return Said.STOPPED
            said = Said.TURNING
    return said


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
    step = overall - machine.last_overall
    if overall > -math.log(settings.stop_ratio):  # A return from a stop is no leap in itself.
        machine.last_overall = overall
    above_still, above_sound = _against_units(levels[0])
    leap, was_started = math.log(settings.start_ratio), machine.level
    least = leap / 2 if above_sound < 0 else leap  # A very low velocity needs less of a leap.
    if was_started:
        machine.level = overall > 0.75 * least or machine.alarm
    elif above_still <= 0 and machine.enough_rows > 1:
        # Once the machine has started, it may start again from a level that a neighbour shakes.
        sudden = step > (leap / 2 if started.rows >= settings.window else least)
        machine.level = sudden and overall > least
    if machine.level != was_started:
        machine.alarm, machine.rows_at_level = False, 0
    machine.rows_at_level += 1
    learned = opening.rows >= settings.learning_rows
    if not machine.level:
        has_stopped = (
            machine.quiet_rows >= settings.window and opening.rows >= settings.rows_to_trust
        )
        machine.known_to_run = has_stopped or (learned and above_still > 0)
        return

    compare(settings, levels[1], cells)
    rise, _ = overall_rise(levels[1], buffer)
    if step > leap / 2 and (rise > leap / 2 or (rise < -leap and not was_started)):
        forget(started, levels[1])  # The earlier leap was to another level.
        machine.alarm = False
    borne_out = step > leap or machine.alarm or _against_units(levels[1])[1] < 0 or not learned
    machine.known_to_run = borne_out and started.rows >= settings.rows_to_trust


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
    said: Said,
    beyond: float,
    buffer: Any,
) -> Problem:
    """Set ``machine.running``, and return the problem if the vibration contradicts the speed."""
    lower, upper = overall_rise(columns, buffer)
    if history.rows < settings.window:
        lower = upper = math.nan  # One wild reading must not pass for the running level.
    speed = columns[-1]
    has_speed = speed.tells_motion and speed.kind == Kind.OPERATING
    faster = speed.reading - speed.baseline if has_speed and speed.fresh else 0.0
    if said == Said.STOPPED or faster < -CRAWL:
        machine.running = False
        loud = has_speed and lower > -math.log(settings.watch_at)
        return Problem.LOUD_AT_REST if loud else Problem.NONE
    stop = -math.log(settings.stop_ratio)
    if said != Said.NOTHING:
        machine.running = machine.known_to_run = True
        if faster > CRAWL and lower > -stop:
            forget(history, columns)  # What was learned so far is the noise of a standing machine.
        # A lower speed than any before explains some of a fall.
        quiet = said == Said.TURNING and upper + STEEPEST * beyond < stop
        return Problem.QUIET_AT_SPEED if quiet else Problem.NONE
    machine.running = not upper < stop
    machine.quiet_rows = 0 if machine.running else machine.quiet_rows + 1
    young = history.rows < settings.rows_to_trust and not machine.alarm
    if young and machine.quiet_rows > 10 * history.rows:
        forget(history, columns)  # A few loud rows and then a long calm were a transient.
    return Problem.NONE
