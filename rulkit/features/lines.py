"""Reading lines from a batch of spectra ``(signals, points)``. Positions count in points."""

import math

import torch
from torch import Tensor


def search_grid(spectrum: Tensor, share: float) -> Tensor:
    """Return values from −1 to 1 with which to search ± this share about a frequency.

    They are so close that the highest line of the spectrum moves by at most a point per step.
    """
    count = 2 * math.ceil(share * spectrum.shape[1]) + 13
    return torch.linspace(-1, 1, count, dtype=spectrum.dtype, device=spectrum.device)


def harmonics(fundamentals: Tensor, first: float, count: int) -> Tensor:
    """``(signals, candidates)`` -> ``(signals, count, candidates)``: orders from ``first`` on."""
    orders = torch.arange(count, dtype=fundamentals.dtype, device=fundamentals.device) + first
    return fundamentals[:, None] * orders[:, None]


def nearest(spectrum: Tensor, positions: Tensor) -> Tensor:
    """The values nearest to ``(signals or 1, ...)`` positions, as ``(signals, ...)``."""
    places = (positions + 0.5).clamp_(0, spectrum.shape[1] - 1).long()
    values = spectrum.gather(1, places.flatten(1).expand(spectrum.shape[0], -1))
    return values.unflatten(1, places.shape[1:])


def interpolated(spectrum: Tensor, positions: Tensor) -> Tensor:
    """Like :func:`nearest`, but at a peak it follows the parabola through three points."""
    low, middle, high = (nearest(spectrum, positions + step) for step in (-1, 0, 1))
    offset = positions - (positions + 0.5).floor()
    rise = offset * ((high - low) / 2 + offset * ((high + low) / 2 - middle))
    # On a flank the parabola overshoots, which would pull the best position off the peak.
    return middle + rise * (middle >= low.maximum(high))


def line_evidence(power: Tensor, noise: Tensor) -> Tensor:
    """−ln of the chance that noise with heavy tails is this high, counted from its median.

    It grows only with the logarithm of a strong line. The last point is set to 0, because it
    stands for every position past the spectrum's end.
    """
    evidence = ((power + 4) / (noise + 4)).log_().clamp_min_(0).mul_(4)
    evidence[:, -1] = 0
    return evidence
