"""The extrema of many signals, and the mean of the two splines through them.

Signals are the rows of a tensor, padded by a block in front and to whole blocks behind.
Their RMS is about 1.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from rulkit.features.splines import BLOCK, spline_pieces, spline_sum

MIN_EXTREMA = 4
GAP = 4
"""A stretch without extrema is a gap if it is this many times their typical distance."""


def envelope_mean(x: Tensor, samples: int, gapped: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean of both envelopes, and which signals have enough extrema to define it.

    Each envelope ends level, in a knot as high as its nearest extremum, or as the end sample if
    that lies further out. Nothing is extrapolated, so the ends cannot swing. ``gapped`` lists the
    rows whose gaps are to be bridged.
    """
    extrema = _extrema_mask(x, samples)
    if len(gapped):
        inside = slice(BLOCK, BLOCK + samples)
        extrema[gapped, inside] = _bridged(extrema[gapped, inside])
    at = _indices(extrema).int()
    y = x.view(-1).index_select(0, at).mul_(0.5)
    starts = torch.arange(0, x.numel() + 1, x.shape[1], device=x.device, dtype=at.dtype)
    bounds = torch.searchsorted(at, starts)
    ends = (bounds.unfold(0, 2, 1) + _end_offsets(x.device)).flatten(1)
    _, end, nearest, second = y[ends]
    beyond = torch.where(nearest > second, end.minimum(second), end.maximum(second))
    y[ends[:2]] = torch.stack([nearest, beyond])
    pieces = spline_pieces(at, y, ends[:2].flatten())
    mean = spline_sum(at, pieces, x.numel() // BLOCK).view_as(x)
    mean[:, :BLOCK] = 0
    mean[:, BLOCK + samples :] = 0
    return mean, bounds.diff() >= MIN_EXTREMA + 4


@cache
def _end_offsets(device: torch.device) -> Tensor:
    """The offsets from a signal's bounds in the list of knots to its first and last four knots."""
    return torch.tensor([[[inward, -1 - inward]] for inward in range(4)], device=device)


def has_gap(x: Tensor, samples: int) -> Tensor:
    """Which signals have blocks without extrema, such as a dropout, and others full of them."""
    extrema = (
        _extrema_mask(x, samples)[:, BLOCK:].unflatten(1, (-1, BLOCK)).sum(2, dtype=torch.uint8)
    )
    places = torch.arange(1, extrema.shape[1] + 1, device=x.device)
    longest = (places - (places * (extrema > 0)).cummax(1).values).amax(1)
    return longest * extrema.amax(1) >= 12


def _bridged(extrema: Tensor) -> Tensor:
    """Pin both envelopes to the signal within a gap, by pairs of knots 4, 8, 16 ... from its edges.

    A spline would carry the steep slope of its last short piece across the gap, and swing far out.
    """
    places = torch.arange(extrema.shape[1], device=extrema.device)
    since = places - (places * extrema).cummax(1).values
    until = (places - (places * extrema.flip(1)).cummax(1).values).flip(1)
    logs = (until[:, 1:] + 1).log() * extrema[:, :-1]
    wide = since + until > GAP * (logs.sum(1) / extrema[:, :-1].sum(1)).exp()[:, None]
    nearest = torch.minimum(since, until)
    pins = wide & (nearest >= 4) & (nearest & (nearest - 1) == 0)
    return extrema ^ pins ^ pins.roll(1, 1)


def _extrema_mask(x: Tensor, samples: int) -> Tensor:
    """Mark each signal's alternating extrema, and two end knots on each side.

    A plateau between a rise and a fall is one extremum, at its middle, and any other is none.
    """
    width = x.shape[1]
    first = BLOCK
    last = BLOCK + samples - 1
    step = torch.empty_like(x)
    torch.sub(x.view(-1)[1:], x.view(-1)[:-1], out=step.view(-1)[:-1])
    step[:, :first] = 1
    step[:, last:] = 1
    # 1, −1, or 0 for a step within the rounding of a signal whose RMS is about 1.
    direction = step.div_(4 * torch.finfo(x.dtype).eps).clamp_(-1, 1).to(torch.int8).view(-1)
    flat = _indices(direction.logical_not())
    if len(flat):
        # Along a plateau, position minus rank is constant.
        plateau = flat - torch.arange(len(flat), device=x.device)
        before = plateau + torch.searchsorted(plateau, plateau) - 1
        after = plateau + torch.searchsorted(plateau, plateau, right=True)
        early = (flat - before < after - flat) | (after % width == last)
        direction[flat] = direction[torch.where(early & (before % width >= first), before, after)]
    extrema = (direction - direction.roll(1)).bool().view_as(x)
    extrema[:, first - 1 : last + 2].unfold(1, 2, samples).fill_(True)
    return extrema


def _indices(mask: Tensor) -> Tensor:
    """Flat indices of the true values. NumPy finds them several times faster on a CPU."""
    if mask.is_cpu:
        return torch.from_numpy(np.flatnonzero(mask.numpy()))
    return mask.view(-1).nonzero()[:, 0]
