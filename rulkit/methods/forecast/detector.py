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

from rulkit.methods.forecast.baseline import STEEPEST, learn
from rulkit.methods.forecast.grading import grade, report
from rulkit.methods.forecast.readings import compare, is_overdue, rows_needed
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.standstill import choose_level, find_motion, motion_evidence
from rulkit.methods.forecast.state import (
    ALARM,
    LONGEST_WINDOW,
    STOPPED,
    WATCH,
    Finding,
    Kind,
    Machine,
    Motion,
    Problem,
)

REPEATS = 10
"""A logger may write the same values in fewer rows than this by chance."""
GAP = 10
"""An interval this many times the mean may hide a stop, and adds only so much to a rise's age."""


@register_jitable
def update(
    settings: DetectorSettings,
    machine: Machine,
    histories: Any,
    levels: Any,
    age_s: float,
    cells: Any,
    stated: Any,
    buffer: Any,
) -> None:
    """Take one row. ``stated`` holds the user's limits, and ``buffer`` is scratch space."""
    columns, was_running = levels[machine.level if machine.known_to_run else 0], machine.running
    outside_range = compare(settings, columns, cells)
    motion = motion_evidence(columns, cells, stated[STOPPED])
    problem, patience = _find_blank(settings, machine, columns, cells)
    if problem == Problem.NONE and motion != Motion.STOPPED and not machine.known_to_run:
        choose_level(settings, machine, histories, levels, cells, buffer)
    history, columns = histories[machine.level], levels[machine.level]
    if problem == Problem.NONE or motion == Motion.STOPPED:
        problem = find_motion(settings, machine, history, columns, motion, outside_range, buffer)
    _keep_time(settings, machine, age_s, was_running)

    if machine.running and problem == Problem.NONE:
        allowance = STEEPEST * outside_range
        new_point = outside_range > settings.new_point and _is_explained(columns, allowance)
        if not new_point:
            grade(settings, machine, columns, buffer)
        if new_point or not machine.alarm or machine.indicator < 0:
            learn(settings, history, columns, new_point)
        if not machine.rise_rows:
            history.sound_rows = history.rows
    learned = histories[0].rows >= rows_needed(machine, settings.learning_rows)
    doubted = machine.level and learned and not machine.known_to_run
    if doubted and machine.finding < Finding.POSSIBLE_START:
        machine.finding = Finding.POSSIBLE_START
    _apply_stated_limits(machine, columns, cells, stated)
    overdue = is_overdue(machine, problem != Problem.NONE, patience)
    machine.problem = problem if overdue else Problem.NONE


@register_jitable
def _find_blank(
    settings: DetectorSettings, machine: Machine, columns: Any, cells: Any
) -> tuple[Problem, int]:
    """Whether no indicator has a fresh reading, and how many such rows make it ``no data``."""
    problem, patience = Problem.BLANK, min(settings.window, machine.enough_rows)
    for place, column in enumerate(columns):
        if column.fresh and column.kind < Kind.OPERATING:
            problem = Problem.NONE
        elif column.logarithmic and cells[place] == column.cell:
            patience = REPEATS
    return problem, patience


@register_jitable
def _keep_time(
    settings: DetectorSettings, machine: Machine, age_s: float, was_running: bool
) -> None:
    interval_s = gapless_s = age_s - machine.age_s
    if machine.rows > 1:
        gapless_s = min(interval_s, GAP * machine.spacing_s)
    if machine.rows:
        machine.spacing_s += (interval_s - machine.spacing_s) / machine.rows
        machine.enough_rows = math.ceil(86400 * settings.enough_days / (machine.spacing_s + 1e-3))
    if machine.running or not machine.rows:  # The time before the first row counts as running.
        machine.running_s += interval_s if was_running else gapless_s
        machine.since_s += gapless_s
        machine.flat_s += gapless_s
    machine.age_s, machine.rows = age_s, machine.rows + 1


@register_jitable
def _is_explained(columns: Any, allowance: float) -> bool:
    """Whether a change of speed or load may account for all that has risen in this row."""
    explained = True
    for column in columns:
        explained &= not column.latest - allowance > column.rise + column.limits[ALARM]
    return explained


@register_jitable
def _apply_stated_limits(machine: Machine, columns: Any, cells: Any, stated: Any) -> None:
    """The user's own limits count in every row, and from a single reading."""
    machine.stated_limit = math.nan
    for limit in (WATCH, ALARM):
        for place, cell in enumerate(cells):
            if cell > stated[limit, place] and (limit == ALARM or not machine.alarm):
                report(machine, place, columns[place], columns[place].latest)
                machine.value, machine.stated_limit = cell, stated[limit, place]
                machine.finding, machine.alarm, machine.calm_rows = (
                    Finding.RAISED,
                    limit == ALARM,
                    0,
                )
    if machine.alarm:
        machine.finding = Finding.ALARM


@cache
def compiled_loop() -> Callable[..., int]:
    """Return the loop over rows as machine code. :func:`inputs.follow` prepares its arguments."""
    # Numba's cache notices changes to this file and to a closure's variables, but not to others.
    sources = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))

    def loop(
        settings: Any,
        stated: Any,
        machines: Any,
        histories: Any,
        levels: Any,
        result: Any,
        age_s: Any,
        cells: Any,
        results: Any,
        limits: Any,
    ) -> int:
        machine, buffer = machines[0], np.empty(LONGEST_WINDOW + cells.shape[1])
        for row, age in enumerate(age_s):
            update(settings[0], machine, histories, levels, age, cells[row], stated, buffer)
            results[row] = result[0]
            for place in range(limits.shape[1]):
                column = levels[machine.level, place]
                baseline = math.nan if math.isnan(column.rise) else column.expected
                for limit in range(3):
                    limits[limit, place, row] = baseline + column.limits[limit] * column.step
        return sources

    try:
        return njit(loop, cache=True)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return njit(loop)
