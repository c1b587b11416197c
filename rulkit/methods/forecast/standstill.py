"""Telling running from standstill, and a start from a sudden failure.

The evidence counts in this order: a speed or run flag, the user's ``stopped_below``, what the unit
makes plausible, and the machine's own history. A log may open at standstill, which is then learned
as level 0. A leap that may be a start opens level 1, with baselines of its own. Until one of the
two is known to be the running level, each row is judged against the level that it is at.

The functions here are compiled into the detector's loop.
"""

import math
from typing import Any

from numba.extending import register_jitable

from rulkit.methods.forecast.baseline import STEEPEST, forget
from rulkit.methods.forecast.readings import compare, overall_rise, read
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import DetectorState, History, Machine, Problem, Said

CRAWL = math.log(20)
"""A speed this far below the usual one is the noise of a tachometer at rest."""


@register_jitable
def choose_level(
    settings: DetectorSettings, machine: Machine, state: DetectorState, cells: Any, buffer: Any
) -> None:
    """Put a row that has been compared with level 0 at its level, and weigh the evidence."""
    opening, started = state.histories
    overall = overall_rise(state.columns[0], buffer)[0]
    step, machine.last_overall = overall - machine.last_overall, overall
    above_still, above_sound = _against_units(state.columns[0])
    leap = math.log(settings.start_ratio)
    least = leap / 2 if above_sound < 0 else leap  # A very low velocity needs less of a leap.
    was_started = machine.level == 1
    if was_started:
        machine.level = overall > 0.75 * least or machine.alarm
    elif above_still <= 0 and machine.spacing_s < 86400 * settings.enough_days:
        # Once the machine has started, it may start again from a level that a neighbour shakes.
        sudden = step > (leap / 2 if started.rows >= settings.window else least)
        machine.level = sudden and overall > least
    if machine.level != was_started:
        machine.alarm, machine.rows_at_level = False, 0
    machine.rows_at_level += 1
    learned = opening.rows >= settings.learning_rows
    if machine.level == 0:
        has_stopped = (
            machine.quiet_rows >= settings.window and opening.rows >= settings.rows_to_trust
        )
        machine.known_to_run = has_stopped or (learned and above_still > 0)
        return

    columns = state.columns[1]
    read(settings, columns, cells)
    compare(settings, columns)
    rise = overall_rise(columns, buffer)[0]
    if step > leap / 2 and (rise > leap / 2 or (rise < -leap and not was_started)):
        forget(started, columns)  # The earlier leap was to another level.
        machine.alarm = False
    borne_out = step > leap or machine.alarm or _against_units(columns)[1] < 0 or not learned
    machine.known_to_run = borne_out and started.rows >= settings.rows_to_trust


@register_jitable
def _against_units(columns: Any) -> tuple[float, float]:
    """How far the baselines lie above those of a standing and of a sound machine; 0 if unknown."""
    above_still = above_sound = 0.0
    for column in columns:
        if not math.isnan(column.baseline + column.still_below):
            above_still += column.baseline - column.still_below
        if not math.isnan(column.baseline + column.sound_below):
            above_sound += column.baseline - column.sound_below
    return above_still, above_sound


@register_jitable
def find_motion(
    settings: DetectorSettings,
    machine: Machine,
    history: History,
    columns: Any,
    said: int,
    beyond: float,
    buffer: Any,
) -> Problem:
    """Set ``machine.running``, and return the problem if the vibration contradicts the speed."""
    lower, upper, highest = overall_rise(columns, buffer)
    speed, has_baseline = columns[-1], history.rows >= settings.window
    faster = speed.reading - speed.baseline if speed.is_speed and speed.fresh else 0.0
    if said == Said.STOPPED or (has_baseline and faster < -CRAWL):
        machine.running = False
        loud = has_baseline and speed.is_speed and lower > -math.log(settings.watch_at)
        return Problem.LOUD_AT_REST if loud else Problem.NONE
    if faster > CRAWL and lower > math.log(settings.alarm_at):
        forget(history, columns)  # What was learned so far is the noise of a standing machine.
    if said == Said.TURNING:
        upper += STEEPEST * beyond  # A lower speed than any before explains some of a fall.
    # No stop raises a vibration, so if one has risen, the other sensors have come off.
    quiet = upper < -math.log(settings.stop_ratio) and highest < math.log(settings.alarm_at)
    quiet &= has_baseline
    if said != Said.NOTHING:
        machine.running = machine.known_to_run = True
        return Problem.QUIET_AT_SPEED if quiet and said == Said.TURNING else Problem.NONE
    machine.running = not quiet
    machine.quiet_rows = machine.quiet_rows + 1 if quiet else 0
    if history.rows < settings.rows_to_trust and machine.quiet_rows > 10 * history.rows:
        forget(history, columns)  # A few loud rows and then a long calm were a transient.
    return Problem.NONE
