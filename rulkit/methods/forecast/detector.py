"""The detector: a state machine that takes a bearing's rows one at a time.

Each row is read, found to be running or not, compared with the baselines, graded, and then learned
from. Numba compiles the loop once, and keeps the result on disk.
"""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from rulkit.methods.forecast.baseline import STEEPEST, learn
from rulkit.methods.forecast.grading import grade, report
from rulkit.methods.forecast.readings import (
    compare,
    is_in_excess,
    is_overdue,
    rows_needed,
    value_at,
)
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
RECENT_ROWS = 8
"""The spacing is a moving mean of about this many intervals."""
LONGEST_STEP = 100
"""An interval counts as at most this many times the spacing, so one gap makes no sparse log."""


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
    columns = levels[machine.level if machine.known_to_run else 0]
    outside_range = compare(settings, columns, cells)
    motion = motion_evidence(columns, cells, stated[STOPPED])
    is_blank, patience = _find_blank(settings, machine, columns, cells)
    if not is_blank and motion != Motion.STOPPED and not machine.known_to_run:
        choose_level(settings, machine, histories, levels, cells, buffer)
    history = histories[machine.level]
    columns = levels[machine.level]
    in_excess = is_in_excess(columns, STEEPEST * outside_range)
    problem = Problem.BLANK
    if not is_blank or motion == Motion.STOPPED:
        problem = find_motion(
            settings, machine, history, columns, motion, outside_range, in_excess, buffer
        )
    _keep_time(settings, machine, age_s)

    if machine.running and problem == Problem.NONE:
        new_point = outside_range > settings.new_point and not in_excess
        if not new_point:
            grade(settings, machine, columns, buffer)
        if new_point or not machine.alarm or machine.indicator < 0:
            learn(
                settings, history, columns, new_point, rows_needed(machine, settings.learning_rows)
            )
        if not machine.rise_rows:
            history.sound_rows = history.rows
    if machine.level and not machine.known_to_run and machine.finding < Finding.POSSIBLE_START:
        machine.finding = Finding.POSSIBLE_START
    _apply_stated_limits(machine, columns, cells, stated)
    overdue = is_overdue(machine, problem != Problem.NONE, patience)
    machine.problem = problem if overdue else Problem.NONE


@register_jitable
def _find_blank(
    settings: DetectorSettings, machine: Machine, columns: Any, cells: Any
) -> tuple[bool, int]:
    """Whether no indicator has a fresh reading, and how many such rows make it ``no data``."""
    is_blank = True
    patience = min(settings.window, machine.enough_rows)
    for place, column in enumerate(columns):
        if column.fresh and column.kind < Kind.OPERATING:
            is_blank = False
        elif column.logarithmic and cells[place] == column.cell:
            patience = REPEATS
    return is_blank, patience


@register_jitable
def _keep_time(settings: DetectorSettings, machine: Machine, age_s: float) -> None:
    interval_s = age_s - machine.age_s
    if machine.rows:
        counted_s = min(interval_s, LONGEST_STEP * machine.spacing_s or math.inf)
        machine.spacing_s += (counted_s - machine.spacing_s) / min(machine.rows, RECENT_ROWS)
        machine.enough_rows = math.ceil(86400 * settings.enough_days / (machine.spacing_s + 1e-3))
    if machine.running or not machine.rows:  # The time before the first row counts as running.
        machine.running_s += interval_s
        machine.since_s += interval_s
        machine.flat_s += interval_s
    machine.age_s = age_s
    machine.rows += 1


@register_jitable
def _apply_stated_limits(machine: Machine, columns: Any, cells: Any, stated: Any) -> None:
    """The user's own limits count in every row, and from a single reading."""
    machine.stated_limit = math.nan
    for limit in (WATCH, ALARM):
        for place, cell in enumerate(cells):
            if cell > stated[limit, place] and (limit == ALARM or not machine.alarm):
                report(machine, place, columns[place], columns[place].latest)
                machine.value = cell
                machine.stated_limit = stated[limit, place]
                machine.finding = Finding.RAISED
                machine.alarm = limit == ALARM
                machine.calm_rows = 0
    if machine.alarm:
        machine.finding = Finding.ALARM


@cache
def compiled_loop() -> Callable[..., int]:
    """Return the loop over rows as machine code.

    :func:`inputs.follow` prepares its arguments. Each of ``rows`` holds an age and then the cells.
    """
    # Numba's cache notices changes to this file and to a closure's variables, but not to others.
    last_edit = max(file.stat().st_mtime_ns for file in Path(__file__).parent.glob("*.py"))

    def loop(
        settings: Any,
        stated: Any,
        machines: Any,
        histories: Any,
        levels: Any,
        result: Any,
        rows: Any,
        results: Any,
        limits: Any,
    ) -> int:
        machine = machines[0]
        buffer = np.empty(LONGEST_WINDOW + rows.shape[1])
        for row, cells in enumerate(rows):
            update(settings[0], machine, histories, levels, cells[0], cells[1:], stated, buffer)
            results[row] = result[0]
            for place in range(limits.shape[1]):
                column = levels[machine.level, place]
                for limit, rise in enumerate(column.limits):
                    value = math.nan if math.isnan(column.rise) else value_at(column, rise)
                    limits[limit, place, row] = value
        # Callers ignore this value. Using it here makes an edit to any file compile the loop again.
        return last_edit

    try:
        return njit(loop, cache=True)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return njit(loop)
