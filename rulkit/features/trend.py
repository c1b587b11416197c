"""The few features of a snapshot whose trends the forecaster follows."""

import torch
from torch import Tensor

from rulkit.features.spectral import power_spectrum
from rulkit.tensors import SEGMENT_SAMPLES, root, segments

TREND_FEATURES = tuple(f"band{band}_rms" for band in range(6))


def trend_features(x: Tensor, sample_rate: float | None = None) -> Tensor:
    """The RMS in six bands, ``(..., samples) -> (..., 6)``, named by ``TREND_FEATURES``.

    ``band5_rms`` covers the octave below half the sample rate, ``band4_rms`` the octave below that,
    and so on; ``band0_rms`` covers the rest, without 0 Hz. So the squares add up to the variance,
    and the rate itself is not needed. A constant snapshot gives exact zeros.

    >>> trend_features(torch.tensor([5.0, -1.0]).repeat(32)).tolist()
    [0.0, 0.0, 0.0, 0.0, 0.0, 3.0]
    """
    samples = x.shape[-1]
    if samples > 2 * SEGMENT_SAMPLES:
        each = [trend_features(part) for part in segments(x, SEGMENT_SAMPLES)]
        return root(torch.stack(each).square().mean(0))
    edges = [samples >> halvings for halvings in (6, 5, 4, 3, 2)]
    bands = power_spectrum(x).tensor_split(edges, -1)
    return root(torch.stack([band.sum(-1) for band in bands], -1))


def band_edges(band: int, sample_rate: float) -> tuple[float, float]:
    """The frequencies between which a band of :func:`trend_features` lies.

    >>> band_edges(0, 25600), band_edges(5, 25600)
    ((0.0, 400.0), (6400.0, 12800.0))
    """
    high = sample_rate / 2 ** (len(TREND_FEATURES) - band)
    return high / 2 if band else 0.0, high
