"""The sixty formulas, in column order. The docstring of ``time_features`` states each one."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from rulkit.features.time.statistics import Statistics


def _ratio(a: Tensor | float, b: Tensor) -> Tensor:
    return torch.where(b == 0, 0, a / b.where(b != 0, 1))


def _entropy(share: Tensor) -> Tensor:
    return (share * -share.clamp(min=1e-300).log()).sum(1)


def _variation(v: Tensor) -> Tensor:
    mean = v.mean(1, keepdim=True)
    return (v / mean - 1).square().mean(1).sqrt()


def _mean_square(s: Statistics) -> Tensor:
    return s.central.m2 + s.mean**2


def _katz_dimension(s: Statistics) -> Tensor:
    reach = torch.maximum(s.high - s.x[:, 0], s.x[:, 0] - s.low)
    extent = (reach / s.steps.size).log()
    # A signal that only alternates has extent 0, up to the rounding of E|d|.
    return torch.where(extent.abs() < 1e-6, 0, math.log(s.n - 1) / extent)


def _rms(s: Statistics) -> Tensor:
    return _mean_square(s).sqrt()


def _cubic_mean(s: Statistics) -> Tensor:
    # Unlike pow, this is rounded alike wherever a row is in its batch.
    return (s.magnitude.cube.log() / 3).exp()


def _energy_entropy(s: Statistics) -> Tensor:
    """H(x²/Σx²) = ln Σx² − Σ x² ln x²/Σx², which holds in any unit."""
    entropy = (s.n * s.magnitude.energy).log() - s.magnitude.weighted / s.magnitude.energy
    return torch.where(s.peak > 0, entropy, 0).clamp(min=0)


def _autocorrelation(s: Statistics, mean_product: Tensor, lag: int) -> Tensor:
    return (1 - lag / s.n) * mean_product / s.central.m2


def _iqr(s: Statistics) -> Tensor:
    return s.percentile[75] - s.percentile[25]


def _skewness(s: Statistics) -> Tensor:
    return s.central.m3 / s.std**3


def _kurtosis(s: Statistics) -> Tensor:
    return s.central.m4 / s.central.m2**2


# 0/0, which a constant signal gives, becomes 0 in time_features.
FORMULAS: dict[str, Callable[[Statistics], Tensor]] = {
    # Level
    "mean": lambda s: s.mean,
    "median": lambda s: s.percentile[50],
    "max": lambda s: s.high,
    "min": lambda s: s.low,
    "peak": lambda s: s.peak,
    "peak_to_peak": lambda s: s.range,
    "mean_abs": lambda s: s.magnitude.size,
    "rms": _rms,
    "root_amplitude": lambda s: s.magnitude.root,
    "mean_square": _mean_square,
    "log_detector": lambda s: s.compressed.size.expm1(),
    "cubic_mean": _cubic_mean,
    # Spread
    "variance": lambda s: s.central.m2,
    "std": lambda s: s.std,
    "mean_abs_deviation": lambda s: s.central.size,
    "iqr": _iqr,
    "p05": lambda s: s.percentile[5],
    "p95": lambda s: s.percentile[95],
    "quartile_skewness": lambda s: _ratio(
        s.percentile[75] + s.percentile[25] - 2 * s.percentile[50], _iqr(s)
    ),
    "tail_ratio": lambda s: _ratio(s.percentile[95] - s.percentile[5], _iqr(s)),
    # Moments
    "moment3": lambda s: s.central.m3,
    "moment4": lambda s: s.central.m4,
    "moment5": lambda s: s.central.m5,
    "moment6": lambda s: s.central.m6,
    "skewness": _skewness,
    "kurtosis": _kurtosis,
    "hyperskewness": lambda s: s.central.m5 / (s.central.m2**2 * s.std),
    "hyperkurtosis": lambda s: s.central.m6 / s.central.m2**3,
    # Factors
    "shape_factor": lambda s: _rms(s) / s.magnitude.size,
    "crest_factor": lambda s: s.peak / _rms(s),
    "impulse_factor": lambda s: s.peak / s.magnitude.size,
    "clearance_factor": lambda s: s.peak / s.magnitude.root,
    "kurtosis_factor": lambda s: _kurtosis(s) / _mean_square(s) ** 2,
    "skewness_factor": lambda s: _skewness(s) / _rms(s) ** 3,
    "range_factor": lambda s: s.range / _rms(s),
    "modulation": lambda s: _variation(s.central.blocks.sqrt()),
    # Differences
    "diff_mean_abs": lambda s: s.steps.size,
    "diff_rms": lambda s: (s.steps.d_m2 + s.steps.d**2).sqrt(),
    "diff_peak": lambda s: s.steps.peak,
    "diff_kurtosis": lambda s: s.steps.d_m4 / s.steps.d_m2**2,
    "mobility": lambda s: s.steps.d_m2.sqrt() / s.std,
    "complexity": lambda s: _ratio(s.steps.bend_m2.sqrt() * s.std, s.steps.d_m2),
    # Energy operators
    "teager_mean": lambda s: s.steps.psi,
    "teager_kurtosis": lambda s: s.steps.psi_m4 / s.steps.psi_m2**2,
    "energy_operator": lambda s: s.steps.energy_m4 / s.steps.energy_m2**2,
    # Rates
    "zero_crossing_rate": lambda s: s.central.crossings,
    "slope_change_rate": lambda s: s.steps.turns,
    "willison_rate": lambda s: s.steps.large,
    "over_1std_rate": lambda s: s.central.beyond1,
    "over_3std_rate": lambda s: s.central.beyond3,
    # Entropies
    "histogram_entropy": lambda s: _entropy(s.histogram),
    "energy_entropy": _energy_entropy,
    "permutation_entropy": lambda s: _entropy(s.orders),
    # Compressed
    "log_energy": lambda s: s.compressed.energy,
    "asinh_std": lambda s: s.compressed.asinh_std,
    "atan_std": lambda s: s.compressed.atan_std,
    # Structure
    "autocorr2": lambda s: _autocorrelation(s, s.central.lag2, 2),
    "autocorr3": lambda s: _autocorrelation(s, s.central.lag3, 3),
    "autocorr5": lambda s: _autocorrelation(s, s.central.lag5, 5),
    "katz_dimension": _katz_dimension,
}
