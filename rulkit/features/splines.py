"""Many cubic splines at once, laid end to end in flat tensors.

Knots ``j`` and ``j + 2`` are neighbours, so the even and the odd knots form two interleaved
splines. That is how a signal's maxima and minima come, and it saves sorting them apart. Every
result is computed from nearby values in a fixed order, so it does not depend on its place.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

_BITS = 5
BLOCK = 1 << _BITS
"""Samples that are evaluated from one polynomial."""


def spline_pieces(at: Tensor, y: Tensor, ends: Tensor) -> Tensor:
    """Return the coefficients of 1, t, t² and t³ from each knot to its next, ``(4, knots)``.

    ``at`` holds increasing integer positions. The knots indexed by ``ends`` have slope 0, which
    also cuts one spline from the next; they include the first two knots and the last two.
    """
    at = pad(at, (2, 2), value=-1)
    values = pad(y, (2, 2))
    width = (at[2:] - at[:-2]).to(y.dtype).abs_()
    secant = (values[2:] - values[:-2]).div_(width)
    # Continuous curvature ties each slope to the slopes before and after it.
    weight = (width[:-2] + width[2:]).reciprocal_().mul_(-0.5).index_fill_(0, ends, 0)
    steps = 4 if y.dtype == torch.float64 else 3
    margin = 2 ** (steps + 2) - 2
    equations = y.new_zeros(3, len(y) + 2 * margin + 2)
    before, after, constant = equations[:, margin : margin + len(y)]
    torch.mul(width[2:], weight, out=before)
    torch.mul(width[:-2], weight, out=after)
    torch.mul(before, secant[:-2], out=constant).addcmul_(after, secant[2:]).mul_(-3)
    slope = _cyclic_reduction(equations, steps)
    width = width[2:]
    secant = secant[2:]
    pieces = y.new_empty(4, len(y))
    torch.stack([y, slope[:-2]], out=pieces[:2])
    gap = torch.sub(secant, slope[:-2], out=pieces[2])
    excess = torch.sub(slope[2:], secant, out=pieces[3]).sub_(gap)
    gap.sub_(excess)
    pieces[2:] /= width
    excess /= width
    return pieces


def _cyclic_reduction(equations: Tensor, steps: int) -> Tensor:
    """Solve s[j] = before[j]·s[j − 2] + after[j]·s[j + 2] + constant[j], given in that order.

    Each step substitutes the neighbours' equations, which doubles the reach and squares the
    coupling. That starts at 1/2 or less, so a few steps bring it down to rounding. The
    equations come between margins of zeros, which the steps use up.
    """
    one = _tables(equations.dtype, equations.device)[0][0, 0]
    for step in range(steps + 1):
        reach = 2 << step
        low = slice(-2 * reach)
        own = slice(reach, -reach)
        high = slice(2 * reach, None)
        before, after, constant = equations
        left = before[own]
        right = after[own]
        equations = left.new_empty(3, len(left))
        torch.addcmul(constant[own], left, constant[low], out=equations[2])
        equations[2].addcmul_(right, constant[high])
        if step < steps:
            pivot = torch.addcmul(one, left, after[low], value=-1)
            pivot.addcmul_(right, before[high], value=-1)
            torch.mul(left, before[low], out=equations[0])
            torch.mul(right, after[high], out=equations[1])
            equations /= pivot
    return equations[2]


@cache
def _tables(dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Over a block's samples t: 1, t, t² and t³; for each knot k, (t − k − 1)³ or 0; and 0 to 3."""
    t = torch.arange(BLOCK, device=device, dtype=dtype)
    return t ** t[:4, None], (t - t[:, None] - 1).clamp_min(0) ** 3, t[:4].int()


def spline_sum(at: Tensor, pieces: Tensor, blocks: int) -> Tensor:
    """Evaluate the sum of both splines at 0, 1 ... ``blocks·BLOCK − 1``, as ``(blocks, BLOCK)``.

    Only the cubic coefficient jumps at a knot. So a block is the polynomial that holds at its
    start, plus jump·(t − knot)³ after each knot inside it. Both are weighted sums of a few fixed
    rows, which is many times cheaper than looking up a piece for every sample.
    """
    cube = pieces[3]
    device = cube.device
    dtype = cube.dtype
    monomials, ramps, small = _tables(dtype, device)
    earlier = at - 1
    starts = torch.arange(0, blocks * BLOCK, BLOCK, device=device, dtype=at.dtype)
    counts = at.new_zeros(blocks + 1)
    counts[1:].scatter_add_(0, (earlier >> _BITS).long(), small[1].expand_as(at))
    passed = counts.cumsum(0, dtype=at.dtype)[:-1]
    latest = (passed - small[1:3, None]).clamp_min_(0).view(-1)
    shift = (starts - at.index_select(0, latest).view(2, -1)).to(dtype)
    terms = pieces.index_select(1, latest).view(4, 2, -1)
    for lowest in range(3):  # Horner's scheme moves a polynomial's origin to the block's start.
        for power in range(2, lowest - 1, -1):
            terms[power].addcmul_(terms[power + 1], shift)
    polynomial = cube.new_empty(blocks, 4)
    torch.add(terms[:, 0], terms[:, 1], out=polynomial.T)

    powers = small.expand(blocks, 4).contiguous()
    total = embedding_bag(powers, monomials, mode="sum", per_sample_weights=polynomial)
    knots = earlier & BLOCK - 1
    jumps = cube - cube.roll(2)
    return total.add_(embedding_bag(knots, ramps, passed, mode="sum", per_sample_weights=jumps))
