"""What the recent snapshots show: the damaged part, the velocity, and signs of unbalance.

These are a few numbers per row, so they are worked out with NumPy on the host.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from rulkit.core import SPEED, FeatureTable, State, units
from rulkit.core.roles import VIBRATION
from rulkit.features.diagnosis import CLEAR, FAULTS, MARGIN

PREFIX = "inspection."
"""The start of the keys that the inspection keeps in a state."""
NOTHING = -1.0
"""The value of a finding that is absent or unknown."""
RECENT_ROWS = 8
"""Evidence is gathered over this many running rows, and as many set the baseline."""
ENOUGH_TURNS = 10
"""In a shorter snapshot, many faults go unseen."""
SHAFT_RISE = 2.5
"""The rise at the shaft frequency that is reported."""
STEADY_RISE = 1.25
"""Elsewhere in the spectrum, a smaller rise counts as none."""
ERROR_CODE_MM_S = 1000.0
"""From this value up, a cell is a logger's code for an error, and no velocity."""


class Findings(NamedTuple):
    """One value per row, or ``NOTHING``. Saved states hold the last row in this order."""

    fault: np.ndarray
    """An index of ``FAULTS``."""
    has_lines: np.ndarray
    """1 where some part's lines are clear, even if no single part can be named."""
    too_few_turns: np.ndarray
    """The shaft's turns, where they are too few to tell; 0 where the sample rate is too low."""
    velocity: np.ndarray
    shaft_share: np.ndarray
    """The shaft frequency's share of the velocity's power."""
    shaft_rise: np.ndarray
    """The rise at the shaft frequency, where nothing else has risen."""


def velocity_columns(rows: FeatureTable) -> dict[int, float]:
    """Return the places of a table's columns of RMS velocity, with what turns each into mm/s."""
    return {
        place: factor
        for place, name in enumerate(rows.names)
        if rows.roles[name] == VIBRATION
        and (factor := units.factor(rows.units.get(name, ""), "mm/s"))
    }


def find(
    state: State, rows: FeatureTable, columns: Mapping[int, float], running: np.ndarray
) -> Findings:
    """Return each row's findings, and update the state in place.

    ``columns`` are a table's velocities. A row in which the machine stands still keeps the
    findings of the last running row.
    """
    table = np.full((np.count_nonzero(running), len(Findings._fields)), NOTHING)
    found = Findings(*table.T)
    for place, factor in columns.items():
        mm_s = factor * rows.values.numpy(force=True)[running, place, None]
        mm_s[(mm_s < 0) | (mm_s >= ERROR_CODE_MM_S)] = np.nan
        # Each column has a memory of its own, because later rows may bring further columns.
        latest = _latest(state, f"velocity.{rows.names[place]}", mm_s)
        found.velocity[:] = np.fmax(found.velocity, latest[:, 0])
    if rows.signal and len(table):
        gauges = {name: gauge.numpy(force=True)[running] for name, gauge in rows.signal.items()}
        speeds = rows.operating.get(SPEED, rows.age_s * np.nan).numpy(force=True)[running]
        rpm = np.nan_to_num(abs(speeds), nan=60 * (rows.bearing.shaft_hz or 1))
        velocity = np.fmax(_latest(state, "velocity.", gauges["velocity"]), NOTHING)
        roughest = range(len(table)), velocity.argmax(1)
        found.velocity[:] = velocity[roughest]
        found.shaft_share[:] = gauges["shaft_share"][roughest]
        with np.errstate(all="ignore"):
            found.fault[:], found.has_lines[:], found.too_few_turns[:] = _diagnosis(state, gauges)
            found.shaft_rise[:] = _shaft_rise(state, gauges, rpm)
    return Findings(*held(state, "findings", table, running).T)


def held(state: State, key: str, values: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """Give the ``fresh`` rows these values, and each other row the last one before it.

    That holds across calls, and the start is ``NOTHING``.
    """
    last = np.fmax(_recalled(state, key, values.shape[1:]), NOTHING)
    joined = np.concatenate([[last], values])
    _remember(state, key, joined[-1])
    return joined[fresh.cumsum()]


def _diagnosis(state: State, gauges: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
    """Return ``fault``, ``has_lines`` and ``too_few_turns``.

    Each part is judged by its mean score over the recent rows, in the channel where it is best.
    """
    scores = np.dstack([gauges[part] for part in FAULTS])
    recent = _windows(state, "scores", scores)
    counts = np.isfinite(recent).sum(-1)
    means = np.fmax.reduce(np.nansum(recent, -1) / counts, 1, initial=-np.inf)
    # Chance averages out over snapshots, but the faint lines of a sound bearing do not.
    needed = MARGIN + (CLEAR - MARGIN) / np.sqrt(counts.max((1, 2)))
    second, best = np.sort(means)[:, -2:].T
    has_lines = best >= needed
    turns = gauges["turns"][:, 0]
    rate_too_low = np.isnan(scores[:, 0, 0]) & (turns > 0)
    fault = np.where(has_lines & (best - second >= MARGIN), means.argmax(1), NOTHING)
    return fault, has_lines, np.select([turns < ENOUGH_TURNS, rate_too_low], [turns, 0], NOTHING)


def _shaft_rise(state: State, gauges: Mapping[str, np.ndarray], rpm: np.ndarray) -> np.ndarray:
    """The rise at the shaft frequency since the first rows, where nothing else has risen."""
    logs = np.log(np.dstack(np.broadcast_arrays(gauges["shaft"], gauges["rest"], rpm[:, None])))
    shaft, rest, faster = _above_baseline(state, logs).transpose(2, 0, 1)
    # A bearing gets quieter as it runs in, so damage is measured from its quietest stretch.
    level = _running_median(state, "rest", rest - 2 * faster.clip(max=0), RECENT_ROWS)
    quietest = np.minimum.accumulate(np.fmin(level.clip(max=0), _recalled(state, "quietest", ())))
    _remember(state, "quietest", quietest[-1])
    # Below resonance, the same unbalance gives an acceleration that grows as speed⁴.
    faster = faster.clip(0)
    rises = np.dstack([shaft - 4 * faster, rest - 2 * faster - quietest])
    shaft, rest = np.exp(_running_median(state, "rises", rises, 3)).transpose(2, 0, 1)
    rise = np.where((gauges["shaft_share"] > 0.5) & (shaft >= SHAFT_RISE), shaft, NOTHING).max(1)
    # The window leaks a few percent of a line into the rest.
    rest_has_risen = (rest >= STEADY_RISE) & (gauges["rest"] > 0.05 * gauges["shaft"])
    return np.where(rest_has_risen.any(1), NOTHING, rise)


def _above_baseline(state: State, logs: np.ndarray) -> np.ndarray:
    """Subtract from ``(rows, channels, 3)`` the mean of each channel's first complete rows."""
    complete = np.isfinite(logs).all(-1, keepdims=True)
    # Per channel, the state holds the three sums and then their count.
    before = np.nan_to_num(_recalled(state, "baseline", (logs.shape[1], 4)))
    early = complete & (before[:, 3:] + complete.cumsum(0) <= RECENT_ROWS)
    totals = before + np.where(early, np.concatenate([logs, complete], -1), 0).cumsum(0)
    _remember(state, "baseline", totals[-1])
    return np.where(complete, logs - totals[..., :3] / totals[..., 3:], np.nan)


def _latest(state: State, key: str, values: np.ndarray) -> np.ndarray:
    """Fill each NaN from the recent rows. Sensors may report in turns, a row each."""
    joined = _after_earlier(state, key, values, RECENT_ROWS)
    for lag in range(1, RECENT_ROWS):
        if not (missing := np.isnan(values)).any():
            break
        values = np.where(missing, joined[RECENT_ROWS - 1 - lag : -lag], values)
    return values


def _running_median(state: State, key: str, values: np.ndarray, count: int) -> np.ndarray:
    """The lower median of each row's latest ``count`` rises. An unknown one counts as none."""
    return np.sort(np.nan_to_num(_windows(state, key, values, count)))[..., (count - 1) // 2]


def _windows(state: State, key: str, values: np.ndarray, count: int = RECENT_ROWS) -> np.ndarray:
    """Add a last axis that holds each row's latest ``count`` rows, across calls."""
    return sliding_window_view(_after_earlier(state, key, values, count), count, axis=0)


def _after_earlier(state: State, key: str, values: np.ndarray, count: int) -> np.ndarray:
    """Put the ``count − 1`` rows before these in front of them, and remember the last as many."""
    joined = np.concatenate([_recalled(state, key, (count - 1, *values.shape[1:])), values])
    _remember(state, key, joined[1 - count :])
    return joined


def _recalled(state: State, key: str, shape: int | tuple[int, ...]) -> np.ndarray:
    """What the state holds under this key, or NaN of this shape at the start."""
    known = state.get(PREFIX + key)
    return np.full(shape, np.nan) if known is None else known.numpy(force=True)


def _remember(state: State, key: str, values: ArrayLike) -> None:
    state[PREFIX + key] = torch.from_numpy(np.array(values, float))
