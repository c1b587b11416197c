"""The sixty time-domain features of a snapshot."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from rulkit.devices import batch_size
from rulkit.errors import InputError
from rulkit.features.time_passes import BLOCKS, PASSES, Pass, arctangents, area_sines
from rulkit.features.time_statistics import Statistics

_CHUNK_BYTES = 280 << 20
_COPIES = 10
"""The most copies of a row that are alive at once: on CUDA, where a chunk is one batch."""
_ROW_BYTES = 4096
"""A row's statistics and features, which outweigh its samples if it is short."""


def _ratio(a: Tensor | float, b: Tensor) -> Tensor:
    return torch.where(b == 0, 0, a / b)


def _entropy(counts: Tensor) -> Tensor:
    share = counts / counts.sum(1, keepdim=True)
    return (share * -share.clamp(min=1e-300).log()).sum(1)


def _variation(v: Tensor) -> Tensor:
    mean = v.mean(1, keepdim=True)
    return (v / mean - 1).square().mean(1).sqrt()


def _mean_square(s: Statistics) -> Tensor:
    return s.central.m2 + s.mean**2


def _katz_dimension(s: Statistics) -> Tensor:
    reach = torch.maximum(s.high - s.x[:, 0], s.x[:, 0] - s.low)
    extent = (reach / s.steps.mean_abs).log()
    # A signal that only alternates has extent 0, up to the rounding of E|d|.
    return torch.where(extent.abs() < 1e-6, 0, math.log(s.n - 1) / extent)


def _rms(s: Statistics) -> Tensor:
    return _mean_square(s).sqrt()


def _iqr(s: Statistics) -> Tensor:
    return s.percentile[75] - s.percentile[25]


def _skewness(s: Statistics) -> Tensor:
    return s.central.m3 / s.central.std**3


def _kurtosis(s: Statistics) -> Tensor:
    return s.central.m4 / s.central.m2**2


# 0/0, which a constant signal gives, becomes 0 in time_features.
_FORMULAS: dict[str, Callable[[Statistics], Tensor]] = {
    # Level
    "mean": lambda s: s.mean,
    "median": lambda s: s.percentile[50],
    "max": lambda s: s.high,
    "min": lambda s: s.low,
    "peak": lambda s: s.peak,
    "peak_to_peak": lambda s: s.range,
    "mean_abs": lambda s: s.magnitude.mean,
    "rms": _rms,
    "root_amplitude": lambda s: s.magnitude.root,
    "mean_square": _mean_square,
    "log_detector": lambda s: s.logarithms.size.expm1(),
    "cubic_mean": lambda s: s.magnitude.cubic,
    # Spread
    "variance": lambda s: s.central.m2,
    "std": lambda s: s.central.std,
    "mean_abs_deviation": lambda s: s.central.mean_abs,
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
    "hyperskewness": lambda s: s.central.m5 / (s.central.m2**2 * s.central.std),
    "hyperkurtosis": lambda s: s.central.m6 / s.central.m2**3,
    # Factors
    "shape_factor": lambda s: _rms(s) / s.magnitude.mean,
    "crest_factor": lambda s: s.peak / _rms(s),
    "impulse_factor": lambda s: s.peak / s.magnitude.mean,
    "clearance_factor": lambda s: s.peak / s.magnitude.root,
    "kurtosis_factor": lambda s: _kurtosis(s) / _mean_square(s) ** 2,
    "skewness_factor": lambda s: _skewness(s) / _rms(s) ** 3,
    "range_factor": lambda s: s.range / _rms(s),
    "modulation": lambda s: _variation(s.central.block_norms),
    # Differences
    "diff_mean_abs": lambda s: s.steps.mean_abs,
    "diff_rms": lambda s: s.steps.mean_square.sqrt(),
    "diff_peak": lambda s: s.steps.peak,
    "diff_kurtosis": lambda s: s.steps.kurtosis,
    "mobility": lambda s: s.steps.variance.sqrt() / s.central.std,
    "complexity": lambda s: _ratio(s.bends.variance.sqrt() * s.central.std, s.steps.variance),
    # Energy operators
    "teager_mean": lambda s: s.bends.psi_mean,
    "teager_kurtosis": lambda s: s.bends.psi_kurtosis,
    "energy_operator": lambda s: s.energy_step_kurtosis,
    # Rates
    "zero_crossing_rate": lambda s: s.lagged.crossings / (s.n - 1),
    "slope_change_rate": lambda s: s.bends.turns / (s.n - 2),
    "willison_rate": lambda s: s.steps.over_std / (s.n - 1),
    "over_1std_rate": lambda s: s.rate_beyond(1),
    "over_3std_rate": lambda s: s.rate_beyond(3),
    # Entropies
    "histogram_entropy": lambda s: _entropy(s.histogram),
    "energy_entropy": lambda s: s.energy_entropy,
    "permutation_entropy": lambda s: _entropy(s.patterns),
    # Compressed
    "log_energy": lambda s: s.logarithms.energy,
    "asinh_std": lambda s: s.compressed_std(area_sines),
    "atan_std": lambda s: s.compressed_std(arctangents),
    # Structure
    "autocorr2": lambda s: s.lagged.covariance[2] / s.central.m2,
    "autocorr3": lambda s: s.lagged.covariance[3] / s.central.m2,
    "autocorr5": lambda s: s.lagged.covariance[5] / s.central.m2,
    "katz_dimension": _katz_dimension,
}

TIME_FEATURES = tuple(_FORMULAS)
"""The names of the sixty features, in column order."""


def _check_names(names: Sequence[str]) -> None:
    if isinstance(names, str):
        raise InputError(f"names: expected a list of feature names, got the string {names!r}")
    if unknown := [name for name in names if name not in _FORMULAS]:
        known = ", ".join(TIME_FEATURES)
        raise InputError(f"names: unknown time feature {unknown[0]!r}; choose from {known}")


def time_features(x: Tensor, names: Sequence[str] = TIME_FEATURES) -> Tensor:
    """Compute time-domain features of each signal; docs/features.md gives their formulas.

    Only the passes over the samples that ``names`` need are made, in batches of bounded size.
    A finite signal gives finite features, with 0 for a ratio over zero. A signal that holds NaN
    or infinity gives NaN throughout. No gradient flows.

    Args:
        x: Real signals ``(..., samples)`` of at least 16 samples.
        names: Which of :data:`TIME_FEATURES` to return, in this order.

    Returns:
        Float64 features ``(..., len(names))`` on the device of ``x``.

    >>> x = torch.tensor([3.0, -3.0]).repeat(8)
    >>> time_features(x, ["rms", "kurtosis", "zero_crossing_rate"]).tolist()
    [3.0, 1.0, 1.0]
    >>> time_features(torch.zeros(5, 2, 2560)).shape
    torch.Size([5, 2, 60])
    """
    _check_names(names)
    if not isinstance(x, Tensor) or x.is_complex():
        kind = x.dtype if isinstance(x, Tensor) else type(x).__name__
        raise InputError(f"x: expected a real torch.Tensor, got {kind}")
    if x.ndim == 0 or x.shape[-1] < BLOCKS:
        raise InputError(
            f"x: time features need (..., samples) with at least {BLOCKS} samples, "
            f"got shape {tuple(x.shape)}"
        )
    table = x.new_empty(*x.shape[:-1], len(names), dtype=torch.float64)
    if table.numel():
        with torch.inference_mode():
            _fill(table, x.detach(), tuple(names))
    return table


@functools.lru_cache(64)
def _plan(names: tuple[str, ...]) -> tuple[Pass, ...]:
    """Find the passes that these features need, by computing them for one short signal."""
    statistics = Statistics(torch.zeros(1, BLOCKS, device="cpu"))
    for name in names:
        _FORMULAS[name](statistics)
    return tuple(sums for sums in PASSES if sums in statistics.sums)


def _chunks(v: Tensor, size: int) -> Iterator[Tensor]:
    """Yield views of at most ``size`` rows. Flattening first could copy the whole input."""
    if v.shape[:-1].numel() <= size:
        yield v
    elif (item_rows := v.shape[1:-1].numel()) <= size:
        yield from v.split(size // item_rows)
    else:
        for item in v:
            yield from _chunks(item, size)


def _fill(table: Tensor, x: Tensor, names: tuple[str, ...]) -> None:
    samples = x.shape[-1]
    # The narrower float if it holds every value exactly.
    dtype = torch.float32 if x.itemsize <= 2 or x.dtype == torch.float32 else torch.float64
    size = batch_size(x.device, _COPIES * dtype.itemsize * samples + _ROW_BYTES, _CHUNK_BYTES)
    for signals, out in zip(_chunks(x, size), _chunks(table, size), strict=True):
        rows = signals.reshape(-1, samples).to(dtype)
        statistics = Statistics(rows if rows.stride(1) == 1 else rows.contiguous(), _plan(names))
        features = torch.stack([_FORMULAS[name](statistics) for name in names], 1).nan_to_num_(0)
        features.masked_fill_(~statistics.peak.isfinite()[:, None], torch.nan)
        out.copy_(features.view(out.shape))
        del rows, statistics  # Before the next chunk's are made.


class TimeFeatures(nn.Module):
    """:func:`time_features` as a module.

    >>> TimeFeatures(["rms", "peak"])(torch.ones(3, 64)).shape
    torch.Size([3, 2])
    """

    def __init__(self, names: Sequence[str] = TIME_FEATURES) -> None:
        super().__init__()
        _check_names(names)
        self.names = list(names)

    def forward(self, x: Tensor) -> Tensor:
        return time_features(x, self.names)
