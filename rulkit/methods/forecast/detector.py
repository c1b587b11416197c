"""The detector: a state machine that takes a bearing's rows one at a time.

Each row is read, found to be running or not, compared with the baselines, graded, and then learned
from. Numba compiles the loop once, and keeps the result on disk.
"""

import math
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from rulkit.methods.forecast.grading import judge, rows_needed
from rulkit.methods.forecast.readings import compare, is_overdue, read, value_at
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.standstill import choose_level, find_motion
from rulkit.methods.forecast.state import SAMPLES, DetectorState, Finding, Machine, Problem, Said

GAP = 10
"""An interval this many times the mean may hide a stop, and adds only so much to a rise's age."""


@register_jitable
def update(
    settings: DetectorSettings, state: DetectorState, cells: Any, row: Any, buffer: Any
) -> None:
    """Take one row. ``row`` is a record of :class:`Context`, and ``buffer`` is scratch space."""
    machine: Machine = state.machine[0]
    columns = state.columns[machine.level if machine.known_to_run else 0]
    was_running = machine.running
    problem = read(settings, columns, cells)
    beyond = compare(settings, columns)
    if problem == Problem.NONE and row.said != Said.STOPPED and not machine.known_to_run:
        choose_level(settings, machine, state, cells, buffer)
    history, columns = state.histories[machine.level], state.columns[machine.level]
    if problem == Problem.NONE or row.said == Said.STOPPED:
        problem = find_motion(settings, machine, history, columns, row.said, beyond, buffer)
    elif problem == Problem.ZERO:
        machine.running = row.said == Said.TURNING
    _keep_time(machine, row.age_s, was_running)
    if machine.running and problem == Problem.NONE:
        judge(settings, machine, history, columns, row.quorum, beyond, buffer)
    _conclude(settings, machine, state.histories[0].rows, problem, row.stated)


@register_jitable
def _keep_time(machine: Machine, age_s: float, was_running: bool) -> None:
    interval_s = gapless_s = age_s - machine.age_s
    if machine.rows > 1:
        gapless_s = min(interval_s, GAP * machine.spacing_s)
    if machine.rows:
        machine.spacing_s += (interval_s - machine.spacing_s) / machine.rows
    if machine.running or not machine.rows:  # The time before the first row counts as running.
        machine.running_s += interval_s if was_running else gapless_s
        machine.unjudged_s += gapless_s
    machine.age_s, machine.rows = age_s, machine.rows + 1


@register_jitable
def _conclude(
    settings: DetectorSettings, machine: Machine, opening_rows: int, problem: int, stated: int
) -> None:
    """Add what holds whether or not the row could be judged."""
    if stated == Finding.ALARM:
        machine.alarm, machine.calm_rows = True, 0
    doubted = (
        machine.level == 1 and not machine.known_to_run and opening_rows >= settings.learning_rows
    )
    if machine.alarm:
        machine.finding = Finding.ALARM
    elif doubted and machine.finding != Finding.RAISED:
        machine.finding = Finding.POSSIBLE_START
    patience = rows_needed(settings, machine, settings.window) - 1
    if problem == Problem.REPEATED:
        patience = 4 * settings.window
    overdue = is_overdue(machine, problem != Problem.NONE, patience)
    machine.problem = problem if overdue else Problem.NONE


@cache
def compiled_loop() -> Callable[..., int]:
    """Return the loop over rows as machine code. :func:`inputs.follow` prepares its arguments."""
    # Numba's cache notices changes to this file and to a closure's variables, but not to others.
    sources = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))

    def loop(
        settings: Any,
        machine: Any,
        histories: Any,
        columns: Any,
        verdict: Any,
        cells: Any,
        rows: Any,
        verdicts: Any,
        limits: Any,
    ) -> int:
        state = DetectorState(machine, histories, columns)
        buffer = np.empty(SAMPLES + cells.shape[1])
        for row in range(len(rows)):
            update(settings[0], state, cells[row], rows[row], buffer)
            verdicts[row] = verdict[0]
            for place in range(limits.shape[1]):
                column = columns[machine[0].level, place]
                judged = not math.isnan(column.rise)
                limits[0, place, row] = value_at(column, 0.0) if judged else math.nan
                limits[1, place, row] = value_at(column, column.watch_rise)
                limits[2, place, row] = value_at(column, column.alarm_rise)
        return sources

    try:
        return njit(loop, cache=True)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return njit(loop)
