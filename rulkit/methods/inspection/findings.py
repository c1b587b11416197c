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


def find(state: State, rows: FeatureTable, running: np.ndarray) -> Findings:
    """Return each row's findings, and update the state in place.

    A row in which the machine stands still keeps those of the last running row.
    """
    found: dict[str, np.ndarray] = {}
    if running.any():
        found = (_in_table if rows.signal is None else _in_snapshots)(state, rows, running)
    before = _recalled(state, "findings", len(Findings._fields))
    last_running = np.cumsum(running)
    findings = Findings._make(
        np.concatenate([[last], found[name]])[last_running]
        if name in found
        else np.broadcast_to(last, len(rows))
        for name, last in zip(Findings._fields, np.fmax(before, NOTHING).tolist(), strict=True)
    )
    _remember(state, "findings", [values[-1] for values in findings])
    return findings


def held(state: State, key: str, values: np.ndarray) -> np.ndarray:
    """Replace each NaN by the last value before it, across calls. The start is ``NOTHING``."""
    values = np.concatenate([np.fmax(_recalled(state, key, ()), [NOTHING]), values])
    values = values[np.maximum.accumulate(np.arange(len(values)) * ~np.isnan(values))]
    _remember(state, key, values[-1])
    return values[1:]


def _in_table(state: State, rows: FeatureTable, running: np.ndarray) -> dict[str, np.ndarray]:
    """The velocity is all that ready-made features can show."""
    values, highest = rows.values.numpy(force=True), np.array(NOTHING)
    for place, factor in velocity_columns(rows).items():
        mm_s = values[running, place : place + 1] * factor
        mm_s[(mm_s < 0) | (mm_s >= ERROR_CODE_MM_S)] = np.nan
        highest = np.fmax(highest, _latest(state, f"velocity.{rows.names[place]}", mm_s)[:, 0])
    return {"velocity": highest}


def _in_snapshots(state: State, rows: FeatureTable, running: np.ndarray) -> dict[str, np.ndarray]:
    """The findings of the running rows, from gauges of the shape ``(rows, channels)``."""
    gauges = {name: gauge.numpy(force=True)[running] for name, gauge in (rows.signal or {}).items()}
    velocity = np.fmax(_latest(state, "velocity.", gauges["velocity"]), NOTHING)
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


def _latest(state: State, key: str, values: np.ndarray) -> np.ndarray:
    """Fill each NaN from the recent rows. Sensors may report in turns, a row each."""
    joined = _after_earlier(state, key, values, RECENT_ROWS)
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
