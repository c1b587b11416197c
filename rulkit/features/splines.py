"""Many cubic splines at once, laid end to end in flat tensors.

Knots ``j`` and ``j + 2`` are neighbours, so the even and the odd knots form two interleaved
splines. That is how a signal's maxima and minima come, and it saves sorting them apart. Every
result is computed from nearby values in a fixed order, so it does not depend on its place.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

_BITS = 5
BLOCK = 1 << _BITS
"""Samples that are evaluated from one polynomial."""


def spline_pieces(at: Tensor, y: Tensor, ends: Tensor) -> tuple[Tensor, ...]:
    """Return the coefficients of 1, t, t² and t³ for the piece from each knot to its next.

    ``at`` holds increasing integer positions. The knots indexed by ``ends`` have slope 0, which
    also cuts one spline from the next; they include the first two knots and the last two.
    """
    at, values = pad(at, (2, 2), value=-1), pad(y, (2, 2))
    width = (at[2:] - at[:-2]).to(y.dtype).abs_()
    secant = (values[2:] - values[:-2]).div_(width)
    # Continuous curvature ties each slope to the slopes before and after it.
    weight = (width[:-2] + width[2:]).reciprocal_().mul_(-0.5).index_fill_(0, ends, 0)
    before, after = width[2:] * weight, width[:-2] * weight
    constant = (before * secant[:-2]).addcmul_(after, secant[2:]).mul_(-3)
    slope = _cyclic_reduction(before, after, constant)
    width, secant = width[2:], secant[2:]
    gap = secant - slope[:-2]
    excess = (slope[2:] - secant).sub_(gap)
    return y, slope[:-2], gap.sub_(excess).div_(width), excess.div_(width).div_(width)


def _cyclic_reduction(before: Tensor, after: Tensor, constant: Tensor) -> Tensor:
    """Solve s[j] = constant[j] + before[j]·s[j − 2] + after[j]·s[j + 2]; append two zeros.

    Each step substitutes the neighbours' equations, which doubles the reach and squares the
    coupling. That starts at 1/2 or less, so a few steps bring it down to rounding.
    """
    steps = 4 if constant.dtype == torch.float64 else 3
    margin = 2 ** (steps + 2) - 2
    before, after, constant = (pad(v, (margin, margin + 2)) for v in (before, after, constant))
    one = constant.new_ones(())
    for step in range(steps + 1):
        reach = 2 << step
        low, own, high = slice(-2 * reach), slice(reach, -reach), slice(2 * reach, None)
        left, right = before[own], after[own]
        constant = torch.addcmul(constant[own], left, constant[low]).addcmul_(right, constant[high])
        if step < steps:
            pivot = torch.addcmul(one, left, after[low], value=-1)
            pivot.addcmul_(right, before[high], value=-1)
            before, after = (left * before[low]).div_(pivot), (right * after[high]).div_(pivot)
            constant.div_(pivot)
    return constant


def spline_sum(at: Tensor, pieces: tuple[Tensor, ...], blocks: int) -> Tensor:
    """Evaluate the sum of both splines at 0, 1 ... ``blocks·BLOCK − 1``, as ``(blocks, BLOCK)``.

    Only the cubic coefficient jumps at a knot. So a block is the polynomial that holds at its
    start, plus jump·(t − knot)³ after each knot inside it. Both are weighted sums of a few fixed
    rows, which is many times cheaper than looking up a piece for every sample.
    """
    cube = pieces[3]
    device, dtype = cube.device, cube.dtype
    earlier = at - 1
    counts = at.new_zeros(blocks + 1)
    counts[1:].scatter_add_(0, (earlier >> _BITS).long(), at.new_ones(1).expand_as(at))
    passed = counts.cumsum(0, dtype=at.dtype)[:-1]
    latest = torch.stack([passed - 1, passed - 2]).clamp_min_(0).view(-1)
    starts = torch.arange(0, blocks * BLOCK, BLOCK, device=device, dtype=at.dtype)
    shift = (starts - at.index_select(0, latest).view(2, -1)).to(dtype)
    terms = [piece.index_select(0, latest).view(2, -1) for piece in pieces]
    for lowest in range(3):  # Horner's scheme moves a polynomial's origin to the block's start.
        for power in range(2, lowest - 1, -1):
            terms[power].addcmul_(terms[power + 1], shift)
    polynomial = cube.new_empty(blocks, 4)
    for power, term in enumerate(terms):
        torch.add(term[0], term[1], out=polynomial[:, power])

    t = torch.arange(BLOCK, device=device, dtype=dtype)
    powers = torch.arange(4 * blocks, device=device, dtype=at.dtype).bitwise_and_(3).view(-1, 4)
    total = embedding_bag(powers, t ** t[:4, None], mode="sum", per_sample_weights=polynomial)
    return total.add_(
        embedding_bag(
            earlier & BLOCK - 1,
            (t - t[:, None] - 1).clamp_min(0) ** 3,
            passed,
            mode="sum",
            per_sample_weights=cube - cube.roll(2),
        )
    )
