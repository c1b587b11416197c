"""Statistics of each row of samples, in float64 and in the signal's own units."""

from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace

import torch
from torch import Tensor

from rulkit.devices import batch_size
from rulkit.features.time import passes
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
        each = [(v.amin(1), v.amax(1), passes.mean(v.double())[:, 0]) for v in self._batches(x)]
        self.low, self.high, mean = (torch.cat(v).double() for v in zip(*each, strict=True))
        self.mean = mean.clamp(self.low, self.high)  # Exact for a constant row.
        self.range, self.peak = self.high - self.low, self.high.maximum(-self.low)

        # Dividing by a power of two is exact, and one near the range keeps sixth powers finite.
        tiny = torch.finfo(x.dtype).tiny
        span = (self.range + self.peak / 4096).detach().clamp(tiny, 0.5 / tiny)
        self._unit = span / span.frexp().mantissa

    def _batches(self, v: Tensor) -> tuple[Tensor, ...]:
        return (v,) if torch.compiler.is_compiling() else v.split(self._size)

    def _means(
        self, one_pass: Callable[..., passes.Means], *per_row: Tensor, **degrees: int
    ) -> SimpleNamespace:
        """Run a pass over the rows, each divided by its unit, with further arguments ``per_row``.

        The means that are named in ``degrees`` are then multiplied by that power of the unit.
        """
        columns = torch.stack([1 / self._unit, *per_row], 1).to(self.x.dtype).split(1, 1)
        batches = zip(*map(self._batches, (self.x, *columns)), strict=True)
        parts = [one_pass(x * gain, *arguments) for x, gain, *arguments in batches]
        means = {k: torch.cat([part[k] for part in parts]).double().squeeze(1) for k in parts[0]}
        restored = {k: means[k] * self._unit**degree for k, degree in degrees.items()}
        return SimpleNamespace(**means | restored)

    @cached_property
    def central(self) -> SimpleNamespace:
        """Means over z = x − E x: its moments, lagged products, size and zero crossings."""
        centre = self.mean / self._unit
        per_row = centre, centre - centre.to(self.x.dtype)
        return self._means(
            passes.central, *per_row, size=1, lag2=2, lag3=2, lag5=2, m2=2, m3=3, m4=4, m5=5, m6=6
        )

    @cached_property
    def std(self) -> Tensor:
        """The standard deviation, with n in the variance."""
        return self.central.m2.sqrt()

    @cached_property
    def magnitude(self) -> SimpleNamespace:
        """Means over |x| and x²."""
        return self._means(passes.magnitudes, size=1, root=1, cube=3)

    @cached_property
    def steps(self) -> SimpleNamespace:
        """Means over the first and second differences of the samples, and the Teager operator ψ."""
        std = self.std / self._unit
        return self._means(passes.steps, std, size=1, peak=1, d=1, d_m2=2, d_m4=4, bend_m2=2, psi=2)

    @property
    def orders(self) -> Tensor:
        """The shares ``(rows, 6)`` of the orders of three successive samples."""
        return self._means(passes.ordinal_patterns).shares

    @cached_property
    def compressed(self) -> SimpleNamespace:
        """Means and spreads of the logarithm, asinh and atan of x."""
        # These need the signal's own unit, as far as its square stays within float32's range.
        unit = self._unit.clamp(2.0**-40, 2.0**50)
        nearest_to_zero = (self.low.clamp(min=0) + self.high.clamp(max=0)).detach()
        means = self._means(passes.compressed, unit, nearest_to_zero / self._unit * unit)
        # Below the least unit, the compressions are proportional to x or x².
        shrink = (self._unit / unit).clamp(max=1)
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
            found[percent] = below.lerp(above, part / 100)
        return found

    @property
    def histogram(self) -> Tensor:
        """Shares ``(rows, BINS)`` of equal bins, closed below. The last also holds the max."""
        steps = torch.arange(BINS, device=self.x.device, dtype=torch.float64) / BINS
        edges = (self.low[:, None] + steps * self.range[:, None]).detach()
        # Rounding an edge upwards keeps its comparison with the samples exact.
        near = edges.to(self.x.dtype)
        rounded = near.nextafter(near.new_full((), torch.inf)).where(near < edges, near)
        below = torch.searchsorted(self._ordered, rounded).double()
        return below.diff(append=torch.full_like(below[:, :1], self.n)) / self.n
