"""The passes over the samples from which the time features are made.

Samples stay in float32 if they came so, which is twice as fast, and three things keep that
accurate. Each row is divided by a unit, a power of two near its range, which is exact and keeps
sixth powers in range. No two large results are subtracted, so an offset costs no digits. And
each row's sums become float64 before they are combined.

A pass works in place on a few buffers, which stay in the processor's cache from pass to pass.
It uses ``sum``, never a matrix product, whose rounding would depend on the batch.

Throughout, x is in the row's unit, z is x − E x, d is diff(x), and ψ is the Teager operator.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

BLOCKS = 16
LAGS = (2, 3, 5)
BUFFERS = 4

_SERIAL_SUM = 32_768
"""PyTorch shares a longer sum between threads if it is alone in its batch."""

Sums = tuple[Tensor, ...]
Pass = Callable[["Batch"], Sums]


class Constants(NamedTuple):
    """What the passes need to know of each row in advance."""

    gain: Tensor
    """1/unit."""
    mean: Tensor
    mean_rest: Tensor
    """The digits of the mean that a sample has no room for."""
    step_mean: Tensor
    bend_mean: Tensor
    """E[d₋ − d₊], for the steps before and after a sample."""
    energy_step_mean: Tensor
    unit: Tensor
    """The unit, limited so that a squared sample stays in range."""
    anchor: Tensor
    """The point of the row's range that is nearest to zero, in the signal's own units."""
    anchor_cosh: Tensor
    """√(1 + anchor²)."""
    anchor_decay: Tensor
    """exp(−asinh |anchor|)."""


class Batch:
    """Rows ``x`` in their unit, their constants as columns, and buffers shaped like them.

    ``anchored`` may be false if every anchor is 0. That saves work and changes no digit.
    """

    def __init__(self, x: Tensor, constants: Tensor, memory: Tensor, anchored: bool) -> None:
        self.row, self.anchored = Constants(*constants), anchored
        scaled, self._shared, self.work, self.spare = memory[:, : len(x)]
        self.x = torch.mul(x, self.row.gain, out=scaled)
        self._holds = ""
        self._sums: dict[Pass, Sums] = {}

    def run(self, sums: Pass) -> Sums:
        if sums not in self._sums:
            self._sums[sums] = sums(self)
        return self._sums[sums]

    # One buffer holds whichever of the next three was last asked for. Passes only read it.

    def centred(self) -> Tensor:
        if self._holds != "z":
            torch.sub(self.x, self.row.mean, out=self._shared).sub_(self.row.mean_rest)
            self._holds = "z"
        return self._shared

    def differences(self) -> Tensor:
        d = self._shared[:, :-1]
        if self._holds != "d":
            torch.sub(self.x[:, 1:], self.x[:, :-1], out=d)
            self._holds = "d"
        return d

    def unscaled(self) -> Tensor:
        if self._holds != "unscaled":
            torch.mul(self.x, self.row.unit, out=self._shared)
            self._holds = "unscaled"
        return self._shared


def total(v: Tensor) -> Tensor:
    """Sum the last dimension to size 1, in an order that batch and thread count do not change."""
    if v.shape[-1] <= _SERIAL_SUM or not v.is_cpu:
        return v.sum(-1, True)
    return total(torch.cat([total(part) for part in v.split(_SERIAL_SUM, -1)], -1))


def _deviations(v: Tensor, mean: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """(v − E v)², written over v unless ``out`` is given."""
    mean = total(v).div_(v.shape[1]) if mean is None else mean
    # The unreduced squared error is the one kernel that subtracts and squares in a single pass.
    return torch.ops.aten.mse_loss.out(v, mean, 0, out=v if out is None else out)


def _second_and_fourth(deviations: Tensor) -> Sums:
    return total(deviations), total(deviations.mul_(deviations))


def powers(batch: Batch) -> Sums:
    """Σz² to Σz⁶, Σ|z|, and Σz² in each block."""
    z = batch.centred()
    power, width = torch.mul(z, z, out=batch.work), z.shape[1] // BLOCKS
    blocks = total(power.unfold(1, width, width)[:, :BLOCKS])[..., 0]
    sums = total(power), *(total(power.mul_(z)) for _ in range(4))
    return *sums, total(torch.abs(z, out=power)), blocks


def lags(batch: Batch) -> Sums:
    """The count of zero crossings of z, and Σ zᵢzᵢ₊ₖ at each lag."""
    z = batch.centred()

    def product(lag: int) -> Tensor:
        return torch.mul(z[:, :-lag], z[:, lag:], out=batch.work[:, :-lag])

    return total(product(1).lt_(0)), *(total(product(lag)) for lag in LAGS)


def magnitudes(batch: Batch) -> Sums:
    """Σ|x|, Σ√|x| and Σ|x|³."""
    size = torch.abs(batch.x, out=batch.work)
    return total(size), total(torch.sqrt(size, out=batch.spare)), total(size.pow_(3))


def energies(batch: Batch) -> Sums:
    """Σx² and Σ x² ln x², with a trace added to x² so that 0 ln 0 is 0."""
    energy = torch.addcmul(batch.x.new_full((), 1e-30), batch.x, batch.x, out=batch.work)
    return total(energy), total(torch.log(energy, out=batch.spare).mul_(energy))


def steps(batch: Batch) -> Sums:
    """Σ|d|, max|d|, the count of |d| > std(x), and the second and fourth central sums of d."""
    std = (batch.run(powers)[0] / batch.x.shape[1]).sqrt_()
    d = batch.differences()
    size = torch.abs(d, out=batch.work[:, :-1])
    sums = total(size), size.amax(1, True), total(size.gt_(std))
    return *sums, *_second_and_fourth(_deviations(d, batch.row.step_mean, out=size))


def bends(batch: Batch) -> Sums:
    """With d₋ and d₊ the steps around a sample: Σd₋d₊, the count of d₋d₊ < 0, the second central
    sum of d₋ − d₊, and the second and fourth of ψ = d₋d₊ + x(d₋ − d₊).
    """
    d, work = batch.differences(), batch.work[:, :-2]
    before, after = d[:, :-1], d[:, 1:]
    psi = torch.mul(before, after, out=batch.spare[:, :-2])
    products, turns = total(psi), total(torch.lt(psi, 0, out=work))
    bend = torch.sub(before, after, out=work)
    psi.addcmul_(batch.x[:, 1:-1], bend)
    bending = total(_deviations(bend, batch.row.bend_mean))
    return products, turns, bending, *_second_and_fourth(_deviations(psi))


def energy_steps(batch: Batch) -> Sums:
    """The second and fourth central sums of diff(x²), with a² − b² as (a − b)(a + b)."""
    step = torch.add(batch.x[:, 1:], batch.x[:, :-1], out=batch.work[:, :-1])
    step.mul_(batch.differences())
    return _second_and_fourth(_deviations(step, batch.row.energy_step_mean))


def falls(batch: Batch) -> Sums:
    """Among successive samples a, b, c, the counts of b < a, c < b, c < b < a, c < a, and of
    both b < a and c < a. Comparisons written as floats are vectorised; as booleans they are not.
    """
    x = batch.x
    fall = torch.lt(x[:, 1:], x[:, :-1], out=batch.work[:, :-1])
    first, count = fall[:, :-1], total(fall)
    work = torch.mul(first, fall[:, 1:], out=batch.spare[:, :-2])
    counts = count - fall[:, -1:], count - fall[:, :1], total(work)
    return *counts, total(torch.lt(x[:, 2:], x[:, :-2], out=work)), total(work.mul_(first))


def logarithms(batch: Batch) -> Sums:
    """Σ ln(1 + |x|) and Σ ln(1 + x²), in the signal's own units."""
    x, work = batch.unscaled(), batch.work
    return total(torch.abs(x, out=work).log1p_()), total(torch.mul(x, x, out=work).log1p_())


# Under an offset, atan x and asinh x are almost constant. So the next two passes measure them
# from their value at the anchor c, by the subtraction formulas.


def arctangents(batch: Batch) -> Sums:
    """The second central sum of atan x − atan c = atan((x − c)/(1 + xc)), in the signal's units."""
    x, c = batch.unscaled(), batch.row.anchor
    if batch.anchored:
        x = torch.sub(x, c, out=batch.work).div_(torch.mul(x, c, out=batch.spare).add_(1))
    return (total(_deviations(torch.atan(x, out=batch.work))),)


def area_sines(batch: Batch) -> Sums:
    """The second central sum of asinh x − asinh c, in the signal's units.

    With h(x) = √(1 + x²), its size is ln(1 + |x − c|(1 + |x + c|/(h(x) + h(c)))/(|c| + h(c))).
    """
    x, row, work = batch.unscaled(), batch.row, batch.spare
    growth = torch.addcmul(x.new_ones(()), x, x, out=batch.work).sqrt_().add_(row.anchor_cosh)
    torch.div(torch.add(x, row.anchor, out=work) if batch.anchored else x, growth, out=growth)
    sign = torch.sign(x, out=work)
    growth.add_(sign)
    if batch.anchored:
        growth.mul_(torch.sub(x, row.anchor, out=work)).mul_(row.anchor_decay)
        torch.sign(x, out=sign)
    else:
        growth.mul_(x)
    return (total(_deviations(growth.log1p_().mul_(sign))),)


PASSES = (
    *(magnitudes, energies, falls),
    *(powers, lags),
    *(steps, bends, energy_steps),
    *(logarithms, arctangents, area_sines),
)
"""In an order that computes each shared buffer once."""
