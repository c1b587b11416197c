"""The sixty time-domain features of a snapshot."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rulkit.devices import batch_size
from rulkit.errors import InputError
from rulkit.features.time.formulas import BLOCKS, FORMULAS
from rulkit.features.time.statistics import Statistics
from rulkit.parallel import core_each
from rulkit.tensors import check_signals, is_recorded

TIME_FEATURES = tuple(FORMULAS)
"""The names of the sixty features, in column order."""

_CPU_BYTES = 18 << 20
_COPIES = 14
"""The most copies of a row that are alive at once."""
_ROW_BYTES = 4096
"""A row's statistics and features, which outweigh its samples if it is short."""


def _check_names(names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in FORMULAS]:
        known = ", ".join(TIME_FEATURES)
        raise InputError(
            f"names: unknown time feature {unknown[0]!r}; expected a list from {known}"
        )


def time_features(x: Tensor, names: Sequence[str] = TIME_FEATURES) -> Tensor:
    """Compute time-domain features of each signal.

    Only what ``names`` need is computed, in batches of bounded size.
    A finite signal gives finite features, with 0 for a ratio over zero. A signal that holds NaN
    or infinity gives NaN throughout. Counts and rates have no gradient, and a constant signal
    passes 0 back.

    Float64, int32 and int64 samples are processed in float64, and all others in float32. A sample
    within rounding of a rate's threshold can move that rate by a count or two. Above a range of
    about 1e15, the four features that depend on the unit saturate. These are ``log_detector``,
    ``log_energy``, ``asinh_std`` and ``atan_std``, so record and predict in one unit.

    The features agree with float64 NumPy to 2e-5 of their natural scale for float32 input, and to
    1e-9 for float64. That holds under an offset of 10,000 standard deviations, and for amplitudes
    from 1e-30 to 1e12. On a CPU, a row's features do not depend on its batch.

    The list and its formulas are our choice. E is the mean over a signal x of n samples. With
    z = x − E x, the moments are m_k = E z^k, and s = √m_2. The differences of successive samples
    are d, and q_p is a linearly interpolated percentile. K is the kurtosis, which is 3 for Gaussian
    noise, H is the entropy in nats, and ψ_i = x_i² − x_(i−1) x_(i+1). The columns are, in order::

        mean, median, max, min: Of x
        peak: max |x|
        peak_to_peak: max − min
        mean_abs: E |x|
        rms: √E x²
        root_amplitude: (E √|x|)²
        mean_square: E x²
        log_detector: exp(E ln(1 + |x|)) − 1
        cubic_mean: (E |x|³)^(1/3)
        variance, std: m_2, s
        mean_abs_deviation: E |z|
        iqr, p05, p95: q_75 − q_25, q_5, q_95
        quartile_skewness: (q_75 + q_25 − 2 q_50)/iqr
        tail_ratio: (q_95 − q_5)/iqr
        moment3, moment4, moment5, moment6: m_k
        skewness, kurtosis, hyperskewness, hyperkurtosis: m_k/s^k for k = 3, 4, 5, 6
        shape_factor: rms/mean_abs
        crest_factor: peak/rms
        impulse_factor: peak/mean_abs
        clearance_factor: peak/root_amplitude
        kurtosis_factor: kurtosis/rms⁴
        skewness_factor: skewness/rms³
        range_factor: peak_to_peak/rms
        modulation: std/mean of the RMS of z in 16 equal blocks, the remainder dropped
        diff_mean_abs, diff_rms, diff_peak, diff_kurtosis: E |d|, √E d², max |d|, K(d)
        mobility: std(d)/s
        complexity: std(diff d) · s/var(d)
        teager_mean, teager_kurtosis: E ψ, K(ψ)
        energy_operator: K(diff(x²))
        zero_crossing_rate: E[z_i z_(i+1) < 0]
        slope_change_rate: E[d_i d_(i+1) < 0]
        willison_rate: E[|d| > s]
        over_1std_rate, over_3std_rate: E[|z| > s], E[|z| > 3s]
        histogram_entropy: H of 32 equal bins from min to max. A sample on an edge goes in the upper
            bin
        energy_entropy: H(x²/Σx²)
        permutation_entropy: H of the orders of three successive samples. The earlier of two equal
            samples counts as smaller
        log_energy: E ln(1 + x²)
        asinh_std, atan_std: std(asinh x), std(atan x)
        autocorr2, autocorr3, autocorr5: Σ z_i z_(i+k)/Σ z²
        katz_dimension: ln(n − 1)/ln(max |x − x_0|/E |d|)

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
    check_signals(x, BLOCKS)
    samples = x.shape[-1]
    shape = *x.shape[:-1], len(names)
    if not names or (not torch.compiler.is_compiling() and not x.numel()):
        return x.new_empty(shape, dtype=torch.float64)
    # Use float32 if it holds every sample exactly, and float64 otherwise.
    dtype = torch.float32 if x.itemsize <= 2 or x.dtype == torch.float32 else torch.float64
    rows = x.reshape(-1, samples)

    def features(batch: Tensor) -> Tensor:
        statistics = Statistics(batch.to(dtype).contiguous())
        columns = torch.stack([FORMULAS[name](statistics) for name in names], 1).nan_to_num(0)
        return columns.where(statistics.peak.isfinite()[:, None], torch.nan)

    if is_recorded(x):
        return features(_without_nan_gradient(rows)).view(shape)
    size = batch_size(x.device, _COPIES * dtype.itemsize * samples + _ROW_BYTES, _CPU_BYTES)
    # On one core, PyTorch sums a row in the same order whatever else is in its batch.
    return torch.cat(core_each(features, rows.detach().split(size), x)).view(shape)


def _without_nan_gradient(x: Tensor) -> Tensor:
    """A constant signal has no shape to follow, so it passes 0 back instead of 0/0."""
    if x.requires_grad and not torch.compiler.is_compiling():
        x = x.view_as(x)
        x.register_hook(lambda gradient: gradient.nan_to_num(0, 0, 0))
    return x


class TimeFeatures(nn.Module):
    """:func:`time_features` as a module, which answers in its input's float type like any layer.

    >>> TimeFeatures(["rms", "peak"])(torch.ones(3, 64)).shape
    torch.Size([3, 2])
    """

    def __init__(self, names: Sequence[str] = TIME_FEATURES) -> None:
        super().__init__()
        _check_names(names)
        self.names = list(names)

    def forward(self, x: Tensor) -> Tensor:
        return time_features(x, self.names).to(torch.result_type(x, 1.0))
