"""The few features of a snapshot whose trends the forecaster follows."""

from itertools import pairwise

import torch
from torch import Tensor

from rulkit.features.spectral import amplitude_spectrum
from rulkit.tensors import at_least_float32, root, segments

TREND_FEATURES = tuple(f"band{band}_rms" for band in range(6))
SEGMENT_SAMPLES = 1 << 20
"""A recording of more than twice this length is measured in segments, which fit the cache."""


def trend_features(x: Tensor, sample_rate: float | None = None) -> Tensor:
    """The RMS in six bands, ``(..., samples) -> (..., 6)``, named by ``TREND_FEATURES``.

    ``band5_rms`` covers the octave below half the sample rate, ``band4_rms`` the octave below that,
    and so on; ``band0_rms`` covers the rest, without 0 Hz. So the squares add up to the variance,
    and the rate itself is not needed. A constant snapshot gives exact zeros.

    >>> trend_features(torch.tensor([5.0, -1.0]).repeat(32)).tolist()
    [0.0, 0.0, 0.0, 0.0, 0.0, 3.0]
    """
    if x.shape[-1] > 2 * SEGMENT_SAMPLES:
        each = [trend_features(part) for part in segments(x, SEGMENT_SAMPLES)]
        return root(torch.stack(each).square().mean(0))
    x, samples = at_least_float32(x), x.shape[-1]
    power = amplitude_spectrum(x - x[..., :1]).square_()
    power[..., : (samples + 1) // 2] /= 2
    edges = [0, *(samples >> halvings for halvings in range(len(TREND_FEATURES), 0, -1))]
    bands = [power[..., low + 1 : high + 1].sum(-1) for low, high in pairwise(edges)]
    return root(torch.stack(bands, -1))


def band_edges(band: int, sample_rate: float) -> tuple[float, float]:
    """The frequencies between which a band of :func:`trend_features` lies.

    >>> band_edges(0, 25600), band_edges(5, 25600)
    ((0.0, 400.0), (6400.0, 12800.0))
    """
    high = sample_rate / 2 ** (len(TREND_FEATURES) - band)
    return high / 2 if band else 0.0, high
