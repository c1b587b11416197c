"""What is measured of every raw snapshot, whatever the features."""

import math

import torch
from torch import Tensor

from rulkit.core import Bearing, Channel, units
from rulkit.features.diagnosis import FAULTS, fault_scores
from rulkit.features.envelope import MIN_SAMPLES
from rulkit.features.severity import shaft_severity
from rulkit.features.spectral import fault_orders
from rulkit.tensors import segments

GAUGES = ("peak", "std", "clipped", "length")
INSPECTION_GAUGES = (*FAULTS, "turns", "velocity", "shaft", "rest", "shaft_share")
"""Each part's score; the shaft's turns in a snapshot, if the fault frequencies are known; and what
:func:`rulkit.features.severity.shaft_severity` gives. NaN is unknown."""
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
    found = dict(zip(GAUGES, signal_summary(snapshots).unbind(-1), strict=True))
    if not inspect:
        return found
    rate, samples = bearing.sample_rate, snapshots.shape[-1]
    shaft_hz = torch.full_like(found["std"][:, 0], bearing.shaft_hz or math.nan)
    if speed_rpm is not None:
        shaft_hz = shaft_hz.where(speed_rpm.isnan(), speed_rpm.abs() / 60)
    if not rate or samples < MIN_SAMPLES:
        values = shaft_hz.new_full((*snapshots.shape[:2], len(INSPECTION_GAUGES)), math.nan)
    elif samples < 2 * SEGMENT_S * rate:
        values = _inspected(snapshots, rate, shaft_hz, bearing, channels)
    else:
        rows = zip(snapshots, shaft_hz, strict=True)
        values = torch.stack([_in_segments(x, rate, hz, bearing, channels) for x, hz in rows])
    return found | dict(zip(INSPECTION_GAUGES, values.unbind(-1), strict=True))


def _in_segments(
    x: Tensor, rate: float, shaft_hz: Tensor, bearing: Bearing, channels: tuple[Channel, ...]
) -> Tensor:
    """Inspect one long snapshot, and return the mean over its segments."""
    seconds = max(SEGMENT_S, SEGMENT_TURNS / float(shaft_hz)) if shaft_hz > 0 else SEGMENT_S
    parts = segments(x[None], round(seconds * rate))
    each = [_inspected(part, rate, shaft_hz[None], bearing, channels) for part in parts]
    return torch.cat(each).nanmean(0)


def _inspected(
    x: Tensor, rate: float, shaft_hz: Tensor, bearing: Bearing, channels: tuple[Channel, ...]
) -> Tensor:
    """``(rows, channels, samples)`` -> ``(rows, channels, len(INSPECTION_GAUGES))``"""
    values = shaft_hz.new_full((*x.shape[:2], len(INSPECTION_GAUGES)), math.nan)
    scores, turns, severity = values.split([len(FAULTS), 1, 4], -1)
    if orders := fault_orders(bearing.geometry, bearing.fault_orders):
        turns[:] = shaft_hz[:, None, None] * (x.shape[-1] / rate)
        turning = shaft_hz > 0
        fault_hz = shaft_hz[turning, None, None] * shaft_hz.new_tensor(orders)
        if len(fault_hz):
            turning_x = x if len(fault_hz) == len(x) else x[turning]
            scores[turning] = fault_scores(turning_x, rate, fault_hz).double()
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
    low, high = snapshots.amin(-1, keepdim=True), snapshots.amax(-1, keepdim=True)
    above, below = snapshots - low, high - snapshots
    repeats = snapshots.shape[-1] - 2 - torch.minimum(above, below).sign_().sum(-1)
    spread = above.sub_(above.mean(-1, keepdim=True)).square_().mean(-1).sqrt()
    peak = torch.maximum(high, -low)[..., 0]
    length = torch.full_like(peak, snapshots.shape[-1])
    return torch.stack([peak, spread, repeats / length, length], -1).double()
