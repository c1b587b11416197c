"""Statistics of each row of samples, in float64 and in the signal's own units."""

import math
from functools import cached_property
from types import SimpleNamespace

import torch
from torch import Tensor

from rulkit.devices import batch_size
from rulkit.features.time import passes
from rulkit.features.time.passes import Pass, RowScale, Sums, total
from rulkit.parallel import core_each
from rulkit.tensors import is_recorded

BINS = 32
_THREAD_BYTES = 3 << 20
_LIVE_ARRAYS = 4
"""How many arrays of a batch's size a pass works on at once."""


def _sort(x: Tensor) -> Tensor:
    """Sort each row, on a CPU with NumPy, whose sort is ten times as fast.

    Devices differ in where they put NaN. That is harmless, as such a row's features are all NaN.
    """
    if not x.is_cpu or is_recorded(x):
        return x.sort().values
    ordered = x.clone()
    core_each(lambda part: part.numpy().sort(), ordered.chunk(torch.get_num_threads()), x)
    return ordered


class Statistics:
    """Statistics of ``(rows, samples)``, each group of which is computed on first use."""

    def __init__(self, x: Tensor) -> None:
        self.x, self.n = x, x.shape[1]
        self._size = batch_size(
            x.device, _LIVE_ARRAYS * x.itemsize * self.n, _THREAD_BYTES * torch.get_num_threads()
        )
        extremes = [(v.amin(1), v.amax(1), total(v.double())[:, 0]) for v in self._batches(x)]
        self.low, self.high, summed = (torch.cat(v).double() for v in zip(*extremes, strict=True))
        self.mean = (summed / self.n).clamp(self.low, self.high)  # Exact for a constant row.
        self.range, self.peak = self.high - self.low, self.high.maximum(-self.low)

        # Dividing by a power of two is exact, and one near the range keeps sixth powers finite.
        tiny = torch.finfo(x.dtype).tiny
        span = (self.range + self.peak / 4096).detach().clamp(tiny, 0.5 / tiny)
        self._unit = span / span.frexp().mantissa
        self._limited_unit = self._unit.clamp(2.0**-40, 2.0**50)
        mean = self.mean / self._unit
        nearest = (self.low.clamp(min=0) + self.high.clamp(max=0)).detach()
        anchor = nearest / self._unit * self._limited_unit
        rest, cosh = mean - mean.to(x.dtype), (1 + anchor**2).sqrt()
        row = RowScale(1 / self._unit, mean, rest, self._limited_unit, anchor, cosh)
        self._rows = [RowScale(*batch.unbind(1)) for batch in self._columns(torch.stack(row, 1))]

    def _batches(self, v: Tensor) -> tuple[Tensor, ...]:
        return (v,) if torch.compiler.is_compiling() else v.split(self._size)

    def _columns(self, per_row: Tensor) -> tuple[Tensor, ...]:
        return self._batches(per_row.to(self.x.dtype)[..., None])

    def _sums(self, sums: Pass, *per_row: Tensor) -> Sums:
        """Run a pass over every batch."""
        batches = zip(self._batches(self.x), self._rows, *map(self._columns, per_row), strict=True)
        parts = [sums(x * row.gain, row, *more) for x, row, *more in batches]
        return {k: torch.cat([part[k] for part in parts]).double().squeeze(1) for k in parts[0]}

    def _means(self, sums: Sums, count: int, **degrees: int) -> SimpleNamespace:
        """Divide the named sums by their count, and restore the unit to each one's degree."""
        return SimpleNamespace(
            **{k: math.prod([self._unit] * d, start=sums[k] / count) for k, d in degrees.items()}
        )

    @cached_property
    def central(self) -> SimpleNamespace:
        """Means over z = x − E x: its moments, lagged products, size and zero crossings."""
        sums = self._sums(passes.central)
        moments = {f"m{order}": order for order in range(2, 7)}
        means = self._means(sums, self.n, size=1, lag2=2, lag3=2, lag5=2, blocks=0, **moments)
        means.std, means.crossings = means.m2.sqrt(), sums["crossings"] / (self.n - 1)
        return means

    @cached_property
    def magnitude(self) -> SimpleNamespace:
        """The power means of |x| with exponents 1, 1/2 and 3, and the entropy of its energy."""
        sums = self._sums(passes.magnitudes)
        # H(x²/Σx²) = ln Σx² − Σ x² ln x²/Σx², which holds in any unit.
        entropy = sums["energy"].log() - sums["weighted"] / sums["energy"]
        return SimpleNamespace(
            mean=sums["size"] / self.n * self._unit,
            root=(sums["root"] / self.n) ** 2 * self._unit,
            # Unlike pow, this is rounded alike wherever a row is in its batch.
            cubic=((sums["cube"] / self.n).log() / 3).exp() * self._unit,
            entropy=torch.where(self.peak > 0, entropy, 0).clamp(min=0),
        )

    @cached_property
    def _step_sums(self) -> Sums:
        return self._sums(passes.steps, self.central.std / self._unit)

    @cached_property
    def steps(self) -> SimpleNamespace:
        """Means over the differences d of successive samples."""
        sums = self._step_sums
        means = self._means(
            sums, self.n - 1, size=1, large=0, d_m2=2, d_m4=4, energy_m2=0, energy_m4=0
        )
        drift = (self.x[:, -1].double() - self.x[:, 0]) / (self.n - 1)
        means.peak, means.mean_square = sums["peak"] * self._unit, means.d_m2 + drift**2
        return means

    @cached_property
    def triples(self) -> SimpleNamespace:
        """Means over the inner samples: of second differences, and of the Teager operator ψ."""
        sums = self._step_sums
        means = self._means(sums, self.n - 2, product=2, bend_m2=2, turns=0, psi_m2=0, psi_m4=0)
        # Summing ψ by parts leaves an offset only in the terms of the two ends.
        first, second, previous, last = (self.x[:, i].double() for i in (0, 1, -2, -1))
        ends = first * (second - first) - last * (last - previous)
        means.psi = means.product + ((self.n - 1) * self.steps.mean_square + ends) / (self.n - 2)
        means.orders = sums["orders"].detach()
        return means

    @cached_property
    def compressed(self) -> SimpleNamespace:
        """Means and spreads of the logarithm, asinh and atan of x."""
        sums = self._sums(passes.compressed)
        means = self._means(sums, self.n, size=0, energy=0, asinh_m2=0, atan_m2=0)
        # Below the least unit, the compressions are proportional to x or x².
        shrink = (self._unit / self._limited_unit).clamp(max=1)
        return SimpleNamespace(
            size=means.size * shrink,
            energy=means.energy * shrink**2,
            asinh_std=means.asinh_m2.sqrt() * shrink,
            atan_std=means.atan_m2.sqrt() * shrink,
        )

    @cached_property
    def _ordered(self) -> Tensor:
        return _sort(self.x)

    @cached_property
    def percentile(self) -> dict[int, Tensor]:
        """The percentiles that the features use, interpolated linearly."""
        found = {}
        for percent in (5, 25, 50, 75, 95):
            place, part = divmod(percent * (self.n - 1), 100)
            below, above = self._ordered[:, place : place + 2].double().unbind(1)
            found[percent] = below + part / 100 * (above - below)
        return found

    def _count_below(self, limits: Tensor, or_equal: bool = False) -> Tensor:
        # Rounding a float64 limit the right way keeps the comparison with the samples exact.
        limits, near = limits.detach(), limits.detach().to(self.x.dtype)
        beyond = near.nextafter(torch.full_like(near, -torch.inf if or_equal else torch.inf))
        rounded = torch.where(near > limits if or_equal else near < limits, beyond, near)
        return torch.searchsorted(self._ordered, rounded, right=or_equal).double()

    def rate_beyond(self, stds: int) -> Tensor:
        """E[|z| > stds · s]."""
        mean, reach = self.mean[:, None], stds * self.central.std[:, None]
        inside = self._count_below(mean + reach, or_equal=True) - self._count_below(mean - reach)
        return (self.n - inside[:, 0]) / self.n

    @cached_property
    def histogram(self) -> Tensor:
        """Counts ``(rows, BINS)`` of equal bins, closed below. The last also holds the max."""
        steps = torch.arange(BINS, device=self.x.device, dtype=torch.float64) / BINS
        below = self._count_below(self.low[:, None] + steps * self.range[:, None])
        return below.diff(append=torch.full_like(below[:, :1], self.n))
