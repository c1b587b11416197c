"""Empirical mode decomposition (Huang and others, 1998) of many signals at once."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import pad

from rulkit.devices import batch_size
from rulkit.errors import InputError
from rulkit.features.splines import BLOCK, spline_pieces, spline_sum

SIFT_THRESHOLD = 0.1
MAX_SIFTS = 50
MIN_EXTREMA = 4
_CPU_BYTES = 256 << 20
_TEMPORARIES = 32


@torch.no_grad()
def emd(x: Tensor, imfs: int = 9) -> Tensor:
    """Split signals into intrinsic mode functions, ``(..., samples) -> (..., imfs + 1, samples)``.

    The fastest IMF comes first and the residue last, and together they sum to the signal. A sift
    subtracts the mean m of the cubic splines through the maxima and through the minima from a
    candidate h, which is an IMF once Σm² < 0.1·Σ(h − m)². When the residue has fewer than four
    extrema, the remaining IMFs are 0. Float64 is kept, and anything else is computed in float32.

    >>> t = torch.arange(1000.0)
    >>> fast, slow, residue = emd(torch.sin(t / 2) + 3 * torch.sin(t / 20), imfs=2)
    >>> round(fast.std().item(), 1), round(slow.std().item(), 1)
    (0.7, 2.1)
    """
    signals = _signals(x, imfs)
    result = signals.new_empty(len(signals), imfs + 1, x.shape[-1])
    for batch, out in _batches(signals, result):
        out[:, -1] = batch
        for level, (imf, scale) in enumerate(_modes(batch, imfs)):
            out[:, -1] -= torch.mul(imf, scale[:, None], out=out[:, level])
    return result.view(*x.shape[:-1], *result.shape[1:])


@torch.no_grad()
def imf_rms(x: Tensor, imfs: int = 9) -> Tensor:
    """The RMS of each IMF of :func:`emd`, ``(..., samples) -> (..., imfs)``, holding one at a time.

    >>> imf_rms(torch.tensor([2.0, -2.0]).repeat(8), imfs=2).tolist()
    [2.0, 0.0]
    """
    signals = _signals(x, imfs)
    result = signals.new_empty(len(signals), imfs)
    for batch, out in _batches(signals, result):
        for level, (imf, scale) in enumerate(_modes(batch, imfs)):
            out[:, level] = vector_norm(imf, dim=1) / x.shape[-1] ** 0.5 * scale
    return result.view(*x.shape[:-1], imfs)


def _signals(x: Tensor, imfs: int) -> Tensor:
    if imfs < 1:
        raise InputError(f"imfs={imfs}: expected at least 1")
    if x.ndim == 0 or x.shape[-1] < 2 or x.is_complex():
        raise InputError(
            f"x: expected real signals of 2 or more samples, got {x.dtype} {tuple(x.shape)}"
        )
    return x.reshape(-1, x.shape[-1]).to(torch.promote_types(x.dtype, torch.float32))


def _batches(signals: Tensor, result: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    item_bytes = _TEMPORARIES * (signals.shape[1] + 2 * BLOCK) * signals.element_size()
    most = batch_size(signals.device, item_bytes, _CPU_BYTES)
    if count := -(-len(signals) // most):
        yield from zip(signals.tensor_split(count), result.tensor_split(count), strict=True)


def _modes(x: Tensor, imfs: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each IMF of ``(signals, samples)``, with the factors that restore its unit."""
    samples = x.shape[1]
    centred = x.double()
    centred = centred - centred.mean(1, keepdim=True)
    rms = vector_norm(centred, dim=1) / samples**0.5
    if not rms.isfinite().all():
        raise InputError("x: the signals hold NaN or infinite values")
    scale = torch.frexp(rms).exponent.double().exp2()
    # Whole blocks, with room on both sides for the knots that end the envelopes.
    residue = pad(centred.div_(scale[:, None]).to(x.dtype), (BLOCK, BLOCK - samples % BLOCK))
    scale = scale.to(x.dtype)
    for _ in range(imfs):
        imf, residue = _next_mode(residue, samples)
        yield imf[:, BLOCK : BLOCK + samples], scale


def _next_mode(x: Tensor, samples: int) -> tuple[Tensor, Tensor]:
    """Sift padded signals into an IMF and what is left.

    What is left is summed from the envelope means. Taken as x − IMF it would keep the rounding
    noise of the large early IMFs, which shows as false extrema in the small late ones.
    """
    trend, oscillates = _envelope_mean(x, samples)
    spent = _indices(~oscillates)
    trend[spent] = x[spent]
    imf = x - trend
    rows = _indices(oscillates & _unsettled(trend, imf))
    for _ in range(MAX_SIFTS - 1):
        if not len(rows):
            break
        candidate = imf.index_select(0, rows)
        mean, oscillates = _envelope_mean(candidate, samples)
        mean.index_fill_(0, _indices(~oscillates), 0)
        trend.index_add_(0, rows, mean)
        imf.index_copy_(0, rows, candidate.sub_(mean))
        rows = rows[oscillates & _unsettled(mean, candidate)]
    return imf, trend


def _unsettled(mean: Tensor, sifted: Tensor) -> Tensor:
    return vector_norm(mean, dim=1) >= SIFT_THRESHOLD**0.5 * vector_norm(sifted, dim=1)


def _envelope_mean(x: Tensor, samples: int) -> tuple[Tensor, Tensor]:
    """Return the mean of both envelopes, and which signals have enough extrema to define it.

    Each envelope ends level, in a knot as high as its nearest extremum, or as the end sample if
    that lies further out. Nothing is extrapolated, so the ends cannot swing.
    """
    at = _knots(x, samples).int()
    y = x.view(-1).index_select(0, at).mul_(0.5)
    starts = torch.arange(0, x.numel() + 1, x.shape[1], device=x.device, dtype=at.dtype)
    bounds = torch.searchsorted(at, starts)
    outer = torch.cat([bounds[:-1], bounds[1:] - 1])
    inwards = torch.ones_like(outer)
    inwards[len(x) :] = -1
    inner = outer + inwards
    end, nearest, second = y[inner], y[inner + inwards], y[inner + 2 * inwards]
    y[outer] = nearest
    y[inner] = torch.where(nearest > second, end.minimum(second), end.maximum(second))
    pieces = spline_pieces(at, y, torch.cat([outer, inner]))
    mean = spline_sum(at, pieces, x.numel() // BLOCK).view_as(x)
    mean[:, :BLOCK] = 0
    mean[:, BLOCK + samples :] = 0
    return mean, bounds.diff() >= MIN_EXTREMA + 4


def _knots(x: Tensor, samples: int) -> Tensor:
    """Flat positions of each signal's alternating extrema, between two end knots on each side.

    A plateau between a rise and a fall is one extremum, at its middle, and any other is none.
    """
    width, first, last = x.shape[1], BLOCK, BLOCK + samples - 1
    step = torch.empty_like(x)
    torch.sub(x.view(-1)[1:], x.view(-1)[:-1], out=step.view(-1)[:-1])
    step[:, :first] = 1
    step[:, last:] = 1
    # 1, −1, or 0 for a step within the rounding of a signal whose RMS is about 1.
    direction = step.div_(4 * torch.finfo(x.dtype).eps).clamp_(-1, 1).to(torch.int8).view(-1)
    level = _indices(~direction.bool())
    if len(level):
        # Along a plateau, position minus rank is constant.
        plateau = level - torch.arange(len(level), device=x.device)
        before = plateau + torch.searchsorted(plateau, plateau) - 1
        after = plateau + torch.searchsorted(plateau, plateau, right=True)
        early = (level - before < after - level) | (after % width == last)
        direction[level] = direction[torch.where(early & (before % width >= first), before, after)]
    turns = (direction - direction.roll(1)).bool().view_as(x)
    turns[:, first - 1 : first + 1] = True
    turns[:, last : last + 2] = True
    return _indices(turns)


def _indices(mask: Tensor) -> Tensor:
    """Flat indices of the true values. NumPy finds them several times faster on a CPU."""
    if mask.is_cpu:
        return torch.from_numpy(np.flatnonzero(mask.numpy()))
    return mask.view(-1).nonzero()[:, 0]
