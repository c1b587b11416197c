"""What several time features share: the differences of the samples, their moments and percentiles.

Samples stay in float32 if they came so, which is twice as fast. That is accurate because each row
is first divided by a unit near its range, and because no two large results are subtracted. The
statistics of a row are float64.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rulkit.tensors import is_recorded

TINY = 1e-30
"""Added where a root or a logarithm would otherwise meet an exact 0."""


def mean(v: Tensor) -> Tensor:
    """Sum the last dimension in the samples' type, and divide in float64."""
    return v.sum(-1).double() / v.shape[-1]


def as_column(per_row: Tensor, samples: Tensor) -> Tensor:
    """Give a statistic the shape and the type in which it combines with the samples."""
    return per_row.to(samples.dtype)[:, None]


def squared_deviations(v: Tensor) -> Tensor:
    """(v − E v)²"""
    return (v - as_column(mean(v), v)).square_()


def std(v: Tensor) -> Tensor:
    """√E (v − E v)²"""
    return mean(squared_deviations(v)).sqrt()


class Statistics:
    """Of ``(rows, samples)``. Most are computed on first use.

    ``scaled``, ``z``, ``d`` and ``psi`` hold a value per sample, and are in multiples of ``unit``.
    The others hold a value per row, and are in the signal's own unit.
    """

    def __init__(self, x: Tensor) -> None:
        self.x = x
        self.n = x.shape[1]
        self.low = x.amin(1).double()
        self.high = x.amax(1).double()
        self.mean = mean(x.double()).clamp(self.low, self.high)  # Exact for a constant row.
        self.range = self.high - self.low
        self.peak = self.high.maximum(-self.low)
        # Dividing by a power of two is exact, and one near the range keeps sixth powers finite.
        tiny = torch.finfo(x.dtype).tiny
        span = (self.range + self.peak / 4096).detach().clamp(tiny, 0.5 / tiny)
        self.unit = span / span.frexp().mantissa
        self.scaled = x * as_column(self.unit.reciprocal(), x)

    @cached_property
    def z(self) -> Tensor:
        """x − E x. The mean is subtracted in two parts, as float32 cannot hold all its digits."""
        centre = self.mean / self.unit
        remainder = centre - centre.to(self.x.dtype)
        return (self.scaled - as_column(centre, self.x)).sub_(as_column(remainder, self.x))

    @cached_property
    def d(self) -> Tensor:
        """The differences of successive samples."""
        return self.scaled.diff()

    @cached_property
    def psi(self) -> Tensor:
        """The Teager operator, as d₋d₊ + x(d₋ − d₊), which keeps its digits under an offset."""
        before = self.d[:, :-1]
        after = self.d[:, 1:]
        return (before * after).addcmul_(self.scaled[:, 1:-1], before - after)

    @cached_property
    def moment(self) -> dict[int, Tensor]:
        """E zᵏ for k from 2 to 6."""
        power = self.z.clone()
        return {k: mean(power.mul_(self.z)) * self.unit**k for k in range(2, 7)}

    @cached_property
    def std(self) -> Tensor:
        """√E z²"""
        return self.moment[2].sqrt()

    @cached_property
    def rms(self) -> Tensor:
        """√E x²"""
        return (self.moment[2] + self.mean**2).sqrt()

    @cached_property
    def mean_abs(self) -> Tensor:
        """E |x|"""
        return mean(self.scaled.abs()) * self.unit

    @cached_property
    def root_amplitude(self) -> Tensor:
        """(E √|x|)². The root has no slope at 0, and most recordings hold an exact 0."""
        size = self.scaled.abs()
        return mean((size + TINY if is_recorded(size) else size).sqrt_()).square() * self.unit

    @cached_property
    def diff_mean_abs(self) -> Tensor:
        """E |d|"""
        return mean(self.d.abs()) * self.unit

    @cached_property
    def diff_std(self) -> Tensor:
        """The standard deviation of d."""
        return std(self.d) * self.unit

    @cached_property
    def ordered(self) -> Tensor:
        """Each row's samples in rising order, in float64 so that they compare exactly with limits.

        On a CPU, NumPy sorts ten times as fast. Devices differ in where they put NaN. That is
        harmless: such a row's features are all NaN.
        """
        if self.x.is_cpu and not is_recorded(self.x):
            return torch.from_numpy(np.sort(self.x.numpy())).double()
        return self.x.sort().values.double()

    @cached_property
    def percentile(self) -> dict[int, Tensor]:
        """The percentiles that the features use, interpolated linearly."""
        found = {}
        for percent in (5, 25, 50, 75, 95):
            place, part = divmod(percent * (self.n - 1), 100)
            below, above = self.ordered[:, place : place + 2].unbind(1)
            found[percent] = below.lerp(above, part / 100)
        return found
