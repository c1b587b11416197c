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
    """Return the places of the columns of RMS velocity, with what turns each into mm/s."""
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
    last = np.fmax(_recalled(state, "findings", len(Findings._fields)), NOTHING)
    last_running = running.cumsum()
    if not last_running[-1]:
        found = {}
    elif columns:
        found = {"velocity": _highest_velocity(state, rows, columns, running)}
    else:
        found = _in_snapshots(state, rows, running)
    # What is not found repeats its last value, in a view that takes no memory.
    findings = list(np.broadcast_to(last, (len(running), len(last))).T)
    final = last.copy()
    for name, values in found.items():
        place = Findings._fields.index(name)
        findings[place] = np.concatenate([last[place : place + 1], values])[last_running]
        final[place] = values[-1]
    _remember(state, "findings", final)
    return Findings(*findings)


def held(state: State, key: str, values: np.ndarray) -> np.ndarray:
    """Replace each NaN by the last value before it, across calls. The start is ``NOTHING``."""
    values = np.concatenate([np.fmax(_recalled(state, key, ()), [NOTHING]), values])
    values = values[np.maximum.accumulate(np.arange(len(values)) * ~np.isnan(values))]
    _remember(state, key, values[-1])
    return values[1:]


def _highest_velocity(
    state: State, rows: FeatureTable, columns: Mapping[int, float], running: np.ndarray
) -> np.ndarray:
    """The highest of a table's velocities in each running row, in mm/s."""
    mm_s = rows.values.numpy(force=True).take(list(columns), 1)[running]
    mm_s *= list(columns.values())
    mm_s[(mm_s < 0) | (mm_s >= ERROR_CODE_MM_S)] = np.nan
    # Each column has a memory of its own, because later rows may bring further columns.
    keys = [f"velocity.{rows.names[place]}" for place in columns]
    earlier = np.concatenate([_recalled(state, key, (RECENT_ROWS - 1, 1)) for key in keys], 1)
    joined = np.concatenate([earlier, mm_s])
    for place, key in enumerate(keys):
        _remember(state, key, joined[1 - RECENT_ROWS :, place : place + 1])
    return np.fmax.reduce(_latest(joined), 1, initial=NOTHING)


def _in_snapshots(state: State, rows: FeatureTable, running: np.ndarray) -> dict[str, np.ndarray]:
    """The findings of the running rows, from gauges of the shape ``(rows, channels)``."""
    gauges = {name: gauge.numpy(force=True)[running] for name, gauge in (rows.signal or {}).items()}
    velocity = np.fmax(
        _latest(_after_earlier(state, "velocity.", gauges["velocity"], RECENT_ROWS)), NOTHING
    )
    roughest = np.arange(len(velocity)), velocity.argmax(1)
    rpm = np.full(len(velocity), 60.0 * (rows.bearing.shaft_hz or 1))
    if SPEED in rows.operating:
        logged = np.abs(rows.operating[SPEED].numpy(force=True)[running])
        rpm = np.where(np.isnan(logged), rpm, logged)
    with np.errstate(all="ignore"):
        return _diagnosis(state, gauges) | {
            "velocity": velocity[roughest],
            "shaft_share": np.fmax(gauges["shaft_share"][roughest], NOTHING),
            "shaft_rise": _shaft_rise(state, gauges, rpm),
        }


def _diagnosis(state: State, gauges: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Judge each part by its mean score over the recent rows, in the channel where it is best."""
    scores = np.stack([gauges[part] for part in FAULTS], -1)
    recent = _windows(state, "scores", scores)
    counts = np.isfinite(recent).sum(-1)
    means = np.where(counts > 0, np.nansum(recent, -1) / counts, -np.inf).max(1)
    # Chance averages out over snapshots, but the faint lines of a sound bearing do not.
    needed = MARGIN + (CLEAR - MARGIN) / np.sqrt(counts.max((1, 2)))
    second, best = np.sort(means)[:, -2:].T
    has_lines = best >= needed
    turns = gauges["turns"][:, 0]
    rate_too_low = np.isnan(scores[:, 0, 0]) & (turns > 0)
    return {
        "fault": np.where(has_lines & (best - second >= MARGIN), means.argmax(1), NOTHING),
        "has_lines": has_lines,
        "too_few_turns": np.where(turns < ENOUGH_TURNS, turns, np.where(rate_too_low, 0, NOTHING)),
    }


def _shaft_rise(state: State, gauges: Mapping[str, np.ndarray], rpm: np.ndarray) -> np.ndarray:
    """The rise at the shaft frequency since the first rows, where nothing else has risen."""
    logs = np.log(np.stack(np.broadcast_arrays(gauges["shaft"], gauges["rest"], rpm[:, None]), -1))
    shaft, rest, faster = np.moveaxis(_above_baseline(state, logs), -1, 0)
    # A bearing gets quieter as it runs in, so damage is measured from its quietest stretch.
    level = np.sort(_windows(state, "rest", rest - 2 * np.minimum(faster, 0)))
    level = np.where(np.isnan(level[..., -1]), 0, level[..., (RECENT_ROWS - 1) // 2])
    quietest = np.minimum.accumulate(np.fmin(level, np.fmin(_recalled(state, "quietest", ()), 0)))
    _remember(state, "quietest", quietest[-1])
    # Below resonance, the same unbalance gives an acceleration that grows as speed⁴.
    faster = np.maximum(faster, 0)
    rises = np.stack([shaft - 4 * faster, rest - 2 * faster - quietest], -1)
    # The median of three rows. NaN sorts last, and of fewer than three values the lowest counts.
    lowest, middle, highest = np.moveaxis(np.sort(_windows(state, "rises", rises, 3)), -1, 0)
    shaft, rest = np.moveaxis(np.exp(np.where(np.isnan(highest), lowest, middle)), -1, 0)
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


def _latest(joined: np.ndarray) -> np.ndarray:
    """Return the rows after the remembered ones, with each NaN filled from the recent rows.

    Sensors may report in turns, a row each.
    """
    values = joined[RECENT_ROWS - 1 :]
    for lag in range(1, RECENT_ROWS):
        if not (missing := np.isnan(values)).any():
            break
        values = np.where(missing, joined[RECENT_ROWS - 1 - lag : -lag], values)
    return values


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
