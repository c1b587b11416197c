"""The sixty formulas, in column order. The docstring of ``time_features`` states each one."""

import math
from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

from rulkit.features.time import compressed
from rulkit.features.time.statistics import (
    TINY,
    Statistics,
    as_column,
    mean,
    squared_deviations,
    std,
)

BLOCKS = 16
BINS = 32


def _ratio(a: Tensor, b: Tensor) -> Tensor:
    return torch.where(b == 0, 0, a / b.where(b != 0, 1))


def _entropy(shares: Tensor) -> Tensor:
    return torch.special.entr(shares).sum(1)


def _kurtosis(v: Tensor) -> Tensor:
    squares = squared_deviations(v)
    variance = mean(squares)
    return mean(squares.square_()) / variance**2


def _standard_moment(s: Statistics, order: int) -> Tensor:
    # Unlike pow, products are rounded alike wherever a row is in its batch.
    return s.moment[order] / reduce(torch.mul, [s.std] * order)


def _iqr(s: Statistics) -> Tensor:
    return s.percentile[75] - s.percentile[25]


def _modulation(s: Statistics) -> Tensor:
    width = s.n // BLOCKS
    levels = mean(s.z.square().unfold(1, width, width)[:, :BLOCKS]).sqrt()
    return std(levels) / mean(levels)


def _sign_change_rate(v: Tensor) -> Tensor:
    # A comparison in place stays a float, which a CPU sums much faster than booleans.
    return mean((v[:, :-1] * v[:, 1:]).detach().lt_(0))


def _willison_rate(s: Statistics) -> Tensor:
    return mean(s.d.abs().gt_(as_column(s.std / s.unit, s.d)).detach())


def _rate_beyond(s: Statistics, stds: int) -> Tensor:
    # In float32, a quantised sample beside the limit could fall on its other side.
    return mean((s.ordered - s.mean[:, None]).abs_().gt_(stds * s.std[:, None])).detach()


def _histogram_entropy(s: Statistics) -> Tensor:
    steps = torch.arange(0, 1, 1 / BINS, device=s.x.device)
    edges = s.low[:, None] + steps * s.range[:, None]
    below = torch.searchsorted(s.ordered, edges).double() / s.n
    return _entropy(below.diff(append=torch.ones_like(below[:, :1])))


def _energy_entropy(s: Statistics) -> Tensor:
    """H(x²/Σx²) = ln Σx² − Σ x² ln x²/Σx², which holds in any unit."""
    energy = s.scaled.square().add_(TINY)
    level = mean(energy)
    entropy = (s.n * level).log() - mean(energy.log().mul_(energy)) / level
    return torch.where(s.peak > 0, entropy, 0).clamp(min=0)


def _permutation_entropy(s: Statistics) -> Tensor:
    # For samples a, b, c, the bits of a pattern say whether b < a, c < b and c < a.
    x = s.scaled.detach()
    falls = s.d.detach().clone().lt_(0)
    pattern = (x[:, 2:] - x[:, :-2]).lt_(0).add_(falls[:, 1:], alpha=2).add_(falls[:, :-1], alpha=4)
    matches = torch.empty_like(pattern)
    shares = [mean(torch.eq(pattern, possible, out=matches)) for possible in (0, 2, 3, 4, 5, 7)]
    return _entropy(torch.stack(shares, 1))


def _autocorrelation(s: Statistics, lag: int) -> Tensor:
    return mean(s.z[:, :-lag] * s.z[:, lag:]) * (1 - lag / s.n) / (s.std / s.unit) ** 2


def _katz_dimension(s: Statistics) -> Tensor:
    reach = torch.maximum(s.high - s.x[:, 0], s.x[:, 0] - s.low)
    extent = (reach / s.diff_mean_abs).log()
    # A signal that only alternates has extent 0, up to the rounding of E|d|.
    return torch.where(extent.abs() < 1e-6, 0, math.log(s.n - 1) / extent)


# 0/0, which a constant signal gives, becomes 0 in time_features.
FORMULAS: dict[str, Callable[[Statistics], Tensor]] = {
    # Level
    "mean": lambda s: s.mean,
    "median": lambda s: s.percentile[50],
    "max": lambda s: s.high,
    "min": lambda s: s.low,
    "peak": lambda s: s.peak,
    "peak_to_peak": lambda s: s.range,
    "mean_abs": lambda s: s.mean_abs,
    "rms": lambda s: s.rms,
    "root_amplitude": lambda s: s.root_amplitude,
    "mean_square": lambda s: s.rms**2,
    "log_detector": compressed.log_detector,
    "cubic_mean": lambda s: (mean(s.scaled.abs() ** 3).log() / 3).exp() * s.unit,
    # Spread
    "variance": lambda s: s.moment[2],
    "std": lambda s: s.std,
    "mean_abs_deviation": lambda s: mean(s.z.abs()) * s.unit,
    "iqr": _iqr,
    "p05": lambda s: s.percentile[5],
    "p95": lambda s: s.percentile[95],
    "quartile_skewness": lambda s: _ratio(
        s.percentile[75] + s.percentile[25] - 2 * s.percentile[50], _iqr(s)
    ),
    "tail_ratio": lambda s: _ratio(s.percentile[95] - s.percentile[5], _iqr(s)),
    # Moments
    "moment3": lambda s: s.moment[3],
    "moment4": lambda s: s.moment[4],
    "moment5": lambda s: s.moment[5],
    "moment6": lambda s: s.moment[6],
    "skewness": lambda s: _standard_moment(s, 3),
    "kurtosis": lambda s: _standard_moment(s, 4),
    "hyperskewness": lambda s: _standard_moment(s, 5),
    "hyperkurtosis": lambda s: _standard_moment(s, 6),
    # Factors
    "shape_factor": lambda s: s.rms / s.mean_abs,
    "crest_factor": lambda s: s.peak / s.rms,
    "impulse_factor": lambda s: s.peak / s.mean_abs,
    "clearance_factor": lambda s: s.peak / s.root_amplitude,
    "kurtosis_factor": lambda s: _standard_moment(s, 4) / s.rms.square() ** 2,
    "skewness_factor": lambda s: _standard_moment(s, 3) / s.rms**3,
    "range_factor": lambda s: s.range / s.rms,
    "modulation": _modulation,
    # Differences
    "diff_mean_abs": lambda s: s.diff_mean_abs,
    "diff_rms": lambda s: s.diff_std.hypot(mean(s.d) * s.unit),
    "diff_peak": lambda s: s.d.abs().amax(1) * s.unit,
    "diff_kurtosis": lambda s: _kurtosis(s.d),
    "mobility": lambda s: s.diff_std / s.std,
    "complexity": lambda s: _ratio(std(s.d.diff()) * s.unit * s.std, s.diff_std**2),
    # Energy operators
    "teager_mean": lambda s: mean(s.psi) * s.unit**2,
    "teager_kurtosis": lambda s: _kurtosis(s.psi),
    "energy_operator": lambda s: _kurtosis((s.scaled[:, 1:] + s.scaled[:, :-1]).mul_(s.d)),
    # Rates
    "zero_crossing_rate": lambda s: _sign_change_rate(s.z),
    "slope_change_rate": lambda s: _sign_change_rate(s.d),
    "willison_rate": _willison_rate,
    "over_1std_rate": lambda s: _rate_beyond(s, 1),
    "over_3std_rate": lambda s: _rate_beyond(s, 3),
    # Entropies
    "histogram_entropy": _histogram_entropy,
    "energy_entropy": _energy_entropy,
    "permutation_entropy": _permutation_entropy,
    # Compressed
    "log_energy": compressed.log_energy,
    "asinh_std": compressed.asinh_std,
    "atan_std": compressed.atan_std,
    # Structure
    "autocorr2": lambda s: _autocorrelation(s, 2),
    "autocorr3": lambda s: _autocorrelation(s, 3),
    "autocorr5": lambda s: _autocorrelation(s, 5),
    "katz_dimension": _katz_dimension,
}
