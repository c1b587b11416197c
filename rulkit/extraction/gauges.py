"""What is measured of every raw snapshot, whatever the features."""

import math
from typing import Any

import torch
from torch import Tensor

from rulkit.core import Bearing, Channel, units
from rulkit.features.diagnosis import FAULTS, fault_scores
from rulkit.features.envelope import MIN_SAMPLES
from rulkit.features.severity import shaft_severity
from rulkit.features.spectral import fault_orders
from rulkit.tensors import segments

INSPECTION_GAUGES = (*FAULTS, "turns", "velocity", "shaft", "rest", "shaft_share")
"""Each part's score; the shaft's turns in a snapshot, if the fault frequencies are known; and what
:func:`rulkit.features.severity.shaft_severity` gives. NaN is unknown."""
GAUGES = ("peak", "std", "clipped", "length", *INSPECTION_GAUGES)
SEGMENT_S, SEGMENT_TURNS = 10, 100
"""A long recording is inspected in segments of at least this many seconds and turns. Its speed
drifts too much for one spectrum, and one huge transform is slower than many small ones."""
# The unit that each kind of vibration is converted to.
_BASE_UNITS = {"acceleration": "m/s²", "velocity": "mm/s", "displacement": "mm"}


def gauges(
    snapshots: Tensor,
    bearing: Bearing,
    channels: tuple[Channel, ...],
    speed_rpm: Tensor | None,
    inspect: bool,
) -> dict[str, Tensor]:
    """``(rows, channels, samples)`` -> a table's ``signal``. ``speed_rpm`` may hold NaN."""
    values = signal_summary(snapshots)
    if inspect:
        shaft_hz = values.new_full((len(values),), bearing.shaft_hz or math.nan)
        if speed_rpm is not None:
            shaft_hz = shaft_hz.where(speed_rpm.isnan(), speed_rpm.abs() / 60)
        if snapshots.shape[-1] < 2 * SEGMENT_S * (bearing.sample_rate or math.inf):
            inspected = _inspected(snapshots, shaft_hz, bearing, channels)
        else:
            rows = zip(snapshots.split(1), shaft_hz.split(1), strict=True)
            inspected = torch.stack([_in_segments(*row, bearing, channels) for row in rows])
        values = torch.cat([values, inspected], -1)
    return dict(zip(GAUGES, values.unbind(-1), strict=False))


def _in_segments(
    x: Tensor, shaft_hz: Tensor, bearing: Any, channels: tuple[Channel, ...]
) -> Tensor:
    """Inspect a batch of one long snapshot, and return the mean over its segments."""
    seconds = max(SEGMENT_S, SEGMENT_TURNS / float(shaft_hz)) if shaft_hz > 0 else SEGMENT_S
    parts = segments(x, round(seconds * bearing.sample_rate))
    return torch.cat([_inspected(part, shaft_hz, bearing, channels) for part in parts]).nanmean(0)


def _inspected(
    x: Tensor, shaft_hz: Tensor, bearing: Bearing, channels: tuple[Channel, ...]
) -> Tensor:
    """``(rows, channels, samples)`` -> ``(rows, channels, len(INSPECTION_GAUGES))``"""
    values = shaft_hz.new_full((*x.shape[:2], len(INSPECTION_GAUGES)), math.nan)
    rate = bearing.sample_rate
    samples = x.shape[-1]
    if not rate or samples < MIN_SAMPLES:
        return values
    scores, turns, severity = values.split([len(FAULTS), 1, 4], -1)
    if orders := fault_orders(bearing.geometry, bearing.fault_orders):
        shaft = shaft_hz[:, None, None]
        turns[:] = shaft * (samples / rate)
        turning = shaft_hz > 0
        fault_hz = shaft[turning] * shaft.new_tensor(orders)
        scores[turning] = fault_scores(x[turning], rate, fault_hz).double()
    for place in range(x.shape[1]):
        unit = channels[place].unit if channels else ""
        base = _BASE_UNITS.get(units.kind(unit), "mm/s")
        factor = units.factor(unit, base)
        # Without a unit there is no velocity, but the shaft's line can still rise.
        if factor or not shaft_hz.isnan().all():
            severity[:, place] = shaft_severity(x[:, place], rate, base, shaft_hz)
            severity[:, place, 0] *= factor or math.nan
    return values


def signal_summary(snapshots: Tensor) -> Tensor:
    """``(..., samples)`` -> float64 ``(..., 4)``: peak, std, clipped share and length.

    The clipped share counts repeats of the largest and of the smallest value.
    """
    low = snapshots.amin(-1, keepdim=True)
    high = snapshots.amax(-1, keepdim=True)
    mean = snapshots.mean(-1, keepdim=True).clamp(low, high)  # Exact for a constant signal.
    extremes = (snapshots - low).minimum(high - snapshots).eq_(0).sum(-1, True)
    squares = (snapshots - mean).square_().sum(-1, True)
    length = torch.full_like(low, snapshots.shape[-1])
    columns = high.maximum(-low), (squares / length).sqrt(), (extremes - 2) / length, length
    return torch.cat(columns, -1).double()
