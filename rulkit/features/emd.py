"""Empirical mode decomposition (Huang and others, 1998) of many signals at once."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import pad

from rulkit.devices import batch_size
from rulkit.errors import InputError, check_count
from rulkit.features.extrema import envelope_mean, has_gap
from rulkit.features.splines import BLOCK
from rulkit.tensors import at_least_float32, check_signals

SIFT_THRESHOLD = 0.1
"""A candidate is an IMF once a sift removes less than this share of its energy."""
MAX_SIFTS = 50
_CPU_BYTES = 256 << 20
_TEMPORARIES = 32
"""How many arrays of a signal's size a sift holds at once."""


@torch.no_grad()
def emd(x: Tensor, imfs: int = 9) -> Tensor:
    """Split signals into intrinsic mode functions, ``(..., samples) -> (..., imfs + 1, samples)``.

    The fastest IMF comes first and the residue last, and together they sum to the signal. A
    signal's result does not depend on its batch. All of these rules are our choice:

    - The signal's mean goes to the residue first. A sift subtracts from a candidate h the mean m of
      two cubic splines, through its maxima and through its minima.
    - h − m is an IMF once Σm² < 0.1·Σ(h − m)², as in the ``emd`` package, or after 50 sifts.
    - When the residue has fewer than four extrema, the remaining IMFs are 0.
    - Each envelope ends with slope 0, as high as its nearest extremum, or as the end sample if that
      lies further out. Nothing is extrapolated.
    - A flat top or bottom is one extremum, at its middle. A step within 4 to 8 rounding units of
      the signal's RMS counts as flat.
    - In a dropout or another long stretch without extrema, both envelopes are pinned to the signal
      by knots 4, 8, 16 ... samples from its edges, so that the IMFs stay near 0 there.

    Float64 is kept, and anything else is computed in float32, where the first envelopes carry a
    relative error of about 2·10⁻⁴. Use float64 for periods of 10,000 samples or more. Sifting
    amplifies small differences, so the last few IMFs differ between packages, types and devices.

    >>> t = torch.arange(1000.0)
    >>> fast, slow, residue = emd(torch.sin(t / 2) + 3 * torch.sin(t / 20), imfs=2)
    >>> round(fast.std().item(), 1), round(slow.std().item(), 1)
    (0.7, 2.1)
    """
    signals = _signals(x, imfs)
    result = signals.new_zeros(len(signals), imfs + 1, x.shape[-1])
    for rows, levels, imf, scale in _all_modes(signals, imfs):
        result[rows, levels] = imf * scale[:, None]
    result[:, -1] = signals - result.sum(1)
    return result.view(*x.shape[:-1], *result.shape[1:])


@torch.no_grad()
def imf_rms(x: Tensor, imfs: int = 9) -> Tensor:
    """The RMS of each IMF of :func:`emd`, ``(..., samples) -> (..., imfs)``, holding one at a time.

    >>> imf_rms(torch.tensor([2.0, -2.0]).repeat(8), imfs=2).tolist()
    [2.0, 0.0]
    """
    signals = _signals(x, imfs)
    result = signals.new_zeros(len(signals), imfs)
    for rows, levels, imf, scale in _all_modes(signals, imfs):
        result[rows, levels] = vector_norm(imf, dim=1) / x.shape[-1] ** 0.5 * scale
    return result.view(*x.shape[:-1], imfs)


def _signals(x: Tensor, imfs: int) -> Tensor:
    check_count("imfs", imfs)
    check_signals(x, 2)
    return at_least_float32(x.reshape(-1, x.shape[-1]))


def _all_modes(signals: Tensor, imfs: int) -> Iterator[tuple[Tensor, ...]]:
    """Run :func:`_modes` on batches of bounded size."""
    item_bytes = _TEMPORARIES * (signals.shape[1] + 2 * BLOCK) * signals.element_size()
    size = batch_size(signals.device, item_bytes, _CPU_BYTES)
    for start in range(0, len(signals), size):
        yield from _modes(signals[start : start + size], imfs, start)


def _modes(x: Tensor, imfs: int, first_row: int) -> Iterator[tuple[Tensor, ...]]:
    """Yield IMFs of ``(signals, samples)`` as they finish: rows, levels, IMFs and their scales.

    Each signal goes on to its next IMF at once, so none waits for the others' sifts. What is left
    for that is summed from the envelope means. Taken as x − IMF it would keep the rounding noise of
    the large early IMFs, which shows as false extrema in the small late ones.
    """
    samples = x.shape[1]
    candidate, scale = _padded(x)
    trend = torch.zeros_like(candidate)
    gapped = has_gap(candidate, samples).numpy(force=True)
    rows = np.arange(len(x))
    levels, sifts = np.zeros((2, len(x)), int)
    while len(rows):
        mean, oscillates = envelope_mean(
            candidate, samples, _to_device(x, np.flatnonzero(gapped[rows]))
        )
        weight = oscillates[:, None].to(x.dtype)
        trend.addcmul_(mean, weight)
        candidate.addcmul_(mean, weight, value=-1)
        large = vector_norm(mean, dim=1) >= SIFT_THRESHOLD**0.5 * vector_norm(candidate, dim=1)
        oscillating, needs_sifting = torch.stack([oscillates, large]).numpy(force=True)
        exhausted = ~oscillating & (sifts == 0)
        sifts += 1
        finished = np.flatnonzero(~exhausted & ~(oscillating & needs_sifting & (sifts < MAX_SIFTS)))
        if len(finished):
            places, signals, level = _to_device(
                x, np.stack([finished, rows[finished], levels[finished]])
            )
            imf = candidate.index_select(0, places)[:, BLOCK : BLOCK + samples]
            yield first_row + signals, level, imf, scale[signals]
            candidate.index_copy_(0, places, trend.index_select(0, places))
            trend.index_fill_(0, places, 0)
            levels[finished] += 1
            sifts[finished] = 0
        if len(kept := np.flatnonzero(~exhausted & (levels < imfs))) < len(rows):
            rows, levels, sifts, places = rows[kept], levels[kept], sifts[kept], _to_device(x, kept)
            candidate = candidate.index_select(0, places)
            trend = trend.index_select(0, places)


def _to_device(like: Tensor, indices: np.ndarray) -> Tensor:
    return torch.from_numpy(indices).to(like.device)


def _padded(x: Tensor) -> tuple[Tensor, Tensor]:
    """Centre signals, and scale them by powers of two. Return them and those factors.

    They are padded to whole blocks, with room on both sides for the knots that end the envelopes.
    """
    samples = x.shape[1]
    centred = x.double()
    centred = centred - centred.mean(1, keepdim=True)
    rms = vector_norm(centred, dim=1) / samples**0.5
    if not rms.isfinite().all():
        raise InputError("x: the signals hold NaN or infinite values")
    scale = torch.frexp(rms).exponent.double().exp2()
    scaled = centred.div_(scale[:, None]).to(x.dtype)
    return pad(scaled, (BLOCK, BLOCK - samples % BLOCK)), scale.to(x.dtype)
