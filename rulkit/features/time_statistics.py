"""Statistics of each row of samples, in float64 and in the signal's own units."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from rulkit.devices import batch_size
from rulkit.features import time_passes as passes
from rulkit.features.time_passes import BUFFERS, LAGS, Batch, Constants, Pass, Sums, total

BINS = 32

_THREAD_BYTES = 3 << 19


def _sort(x: Tensor) -> Tensor:
    if not x.is_cpu:
        return x.sort().values
    ordered = torch.empty_like(x)

    def sort(source: np.ndarray, target: np.ndarray) -> None:  # NumPy's is many times faster.
        target[:] = source
        target.sort()

    threads = min(torch.get_num_threads(), x.numel() >> 18)
    if threads < 2:
        sort(x.numpy(), ordered.numpy())
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(sort, *(np.array_split(v.numpy(), threads) for v in (x, ordered))))
    return ordered


def _round(limit: Tensor, dtype: torch.dtype, up: bool) -> Tensor:
    """Round a float64 limit one way, so that comparing samples with it stays exact."""
    near = limit.to(dtype)
    beyond = near.nextafter(torch.full_like(near, torch.inf if up else -torch.inf))
    return torch.where(near < limit if up else near > limit, beyond, near)


class Statistics:
    """Statistics of ``(rows, samples)``, each computed on first use. z is x − E x, d is diff(x).

    The passes in ``plan`` are made together, while each batch is in the cache. Any other is made
    when it is needed, and ``sums`` then shows it.
    """

    def __init__(self, x: Tensor, plan: Sequence[Pass] = ()) -> None:
        self.x, self.n = x, x.shape[1]
        budget = _THREAD_BYTES * torch.get_num_threads()
        self._size = min(len(x), batch_size(x.device, BUFFERS * x.itemsize * self.n, budget))
        firsts = [(v.amin(1), v.amax(1), total(v.double())[:, 0]) for v in x.split(self._size)]
        self.low, self.high, summed = (torch.cat(v).double() for v in zip(*firsts, strict=True))
        self.mean = (summed / self.n).clamp(self.low, self.high)  # Exact for a constant row.
        self.range, self.peak = self.high - self.low, self.high.maximum(-self.low)
        tiny = torch.finfo(x.dtype).tiny
        span = (self.range + self.peak / 4096).clamp(tiny, 0.5 / tiny)
        self._unit = span / span.frexp().mantissa
        self._limited_unit = self._unit.clamp(2.0**-40, 2.0**50)
        # Sums of differences telescope to these.
        self._ends = tuple(x[:, i] / self._unit for i in (0, 1, -2, -1))
        self.sums: dict[Pass, Sums] = {}
        if plan:
            self._scan(plan)

    def _constants(self) -> Constants:
        first, second, previous, last = self._ends
        mean = self.mean / self._unit
        anchor = (self.low.clamp(min=0) + self.high.clamp(max=0)) / self._unit * self._limited_unit
        cosh = (1 + anchor**2).sqrt()
        return Constants(
            gain=1 / self._unit,
            mean=mean,
            mean_rest=mean - mean.to(self.x.dtype),
            step_mean=(last - first) / (self.n - 1),
            bend_mean=((second - first) - (last - previous)) / (self.n - 2),
            energy_step_mean=(last - first) * (last + first) / (self.n - 1),
            unit=self._limited_unit,
            anchor=anchor,
            anchor_cosh=cosh,
            anchor_decay=1 / (anchor.abs() + cosh),
        )

    def _scan(self, plan: Sequence[Pass]) -> None:
        x, constants = self.x, self._constants()
        anchored = not x.is_cpu or bool(constants.anchor.any())  # Asking a GPU would stall it.
        columns = torch.stack(constants).to(x.dtype)[..., None].split(self._size, 1)
        memory = x.new_empty(BUFFERS, self._size, self.n)
        results = []
        for rows, column in zip(x.split(self._size), columns, strict=True):
            batch = Batch(rows, column, memory, anchored)
            results.append([batch.run(sums) for sums in plan])
        for sums, parts in zip(plan, zip(*results, strict=True), strict=True):
            self.sums[sums] = tuple(
                torch.cat(part).double().squeeze(1) for part in zip(*parts, strict=True)
            )

    def _get(self, sums: Pass) -> Sums:
        if sums not in self.sums:
            self._scan([sums])
        return self.sums[sums]

    @cached_property
    def _ordered(self) -> Tensor:
        return _sort(self.x)

    @cached_property
    def percentile(self) -> dict[int, Tensor]:
        found = {}
        for percent in (5, 25, 50, 75, 95):
            place, part = divmod(percent * (self.n - 1), 100)
            below, above = self._ordered[:, place : place + 2].double().unbind(1)
            found[percent] = below + part / 100 * (above - below)
        return found

    def _count_below(self, limits: Tensor, or_equal: bool = False) -> Tensor:
        limits = _round(limits, self.x.dtype, up=not or_equal)
        return torch.searchsorted(self._ordered, limits, right=or_equal).double()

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

    @cached_property
    def central(self) -> SimpleNamespace:
        """The moments E zᵏ, E|z|, and numbers proportional to the RMS of z in each block."""
        *sums, size, blocks = self._get(passes.powers)
        square, cube = self._unit**2, self._unit**3
        units = (square, cube, square**2, square * cube, cube**2)
        m2, m3, m4, m5, m6 = (v / self.n * unit for v, unit in zip(sums, units, strict=True))
        return SimpleNamespace(
            m2=m2, m3=m3, m4=m4, m5=m5, m6=m6, std=m2.sqrt(),
            mean_abs=size / self.n * self._unit, block_norms=blocks.sqrt(),
        )  # fmt: skip

    @cached_property
    def lagged(self) -> SimpleNamespace:
        crossings, *products = self._get(passes.lags)
        covariances = (v / self.n * self._unit**2 for v in products)
        covariance = dict(zip(LAGS, covariances, strict=True))
        return SimpleNamespace(crossings=crossings, covariance=covariance)

    @cached_property
    def magnitude(self) -> SimpleNamespace:
        """The power means of |x| with exponents 1, 1/2 and 3."""
        size, root, cube = (v / self.n for v in self._get(passes.magnitudes))
        cubic = (cube.log() / 3).exp()  # Unlike pow, rounded alike wherever a row is in its batch.
        return SimpleNamespace(
            mean=size * self._unit, root=root**2 * self._unit, cubic=cubic * self._unit
        )

    @cached_property
    def energy_entropy(self) -> Tensor:
        """H(x²/Σx²) = ln Σx² − Σ x² ln x²/Σx², which holds in any unit."""
        energy, weighted = self._get(passes.energies)
        return torch.where(self.peak > 0, energy.log() - weighted / energy, 0).clamp(min=0)

    @cached_property
    def steps(self) -> SimpleNamespace:
        """Statistics of d."""
        size, peak, over_std, square, fourth = self._get(passes.steps)
        count, (first, _, _, last) = self.n - 1, self._ends
        return SimpleNamespace(
            mean_abs=size / count * self._unit,
            peak=peak * self._unit,
            over_std=over_std,
            variance=square / count * self._unit**2,
            mean_square=(square / count + ((last - first) / count) ** 2) * self._unit**2,
            kurtosis=count * fourth / square**2,
        )

    @cached_property
    def bends(self) -> SimpleNamespace:
        """Statistics of diff(d) and of the Teager operator ψ."""
        squares = (self.n - 1) * self.steps.mean_square
        products, turns, bend, square, fourth = self._get(passes.bends)
        count, (first, second, previous, last) = self.n - 2, self._ends
        # Summing ψ by parts leaves the offset only in the terms of the two ends.
        ends = first * (second - first) - last * (last - previous)
        return SimpleNamespace(
            turns=turns,
            variance=bend / count * self._unit**2,
            psi_mean=(squares + (products + ends) * self._unit**2) / count,
            psi_kurtosis=count * fourth / square**2,
        )

    @cached_property
    def energy_step_kurtosis(self) -> Tensor:
        square, fourth = self._get(passes.energy_steps)
        return (self.n - 1) * fourth / square**2

    @cached_property
    def patterns(self) -> Tensor:
        """Counts ``(rows, 6)`` of the orders of three successive samples."""
        first, second, both, overall, first_and_overall = self._get(passes.falls)
        rising = self.n - 2 - first - second + both
        valleys = first_and_overall - both, first - first_and_overall
        steep_peaks = overall - first_and_overall
        return torch.stack([rising, both, *valleys, steep_peaks, second - both - steep_peaks], 1)

    @cached_property
    def _shrink(self) -> Tensor:
        """Below the least unit, the compressions are proportional to x or x²."""
        return (self._unit / self._limited_unit).clamp(max=1)

    @cached_property
    def logarithms(self) -> SimpleNamespace:
        """E ln(1 + |x|) and E ln(1 + x²)."""
        size, energy = (v / self.n for v in self._get(passes.logarithms))
        return SimpleNamespace(size=size * self._shrink, energy=energy * self._shrink**2)

    def compressed_std(self, compression: Pass) -> Tensor:
        return (self._get(compression)[0] / self.n).sqrt() * self._shrink
