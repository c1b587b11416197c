"""The sums over the samples from which the time features are made.

A pass takes a batch of rows that fits the processor's cache, and returns named sums per row.
Samples stay in float32 if they came so, which is twice as fast. That is accurate because x comes
in a unit near its range, and because no two large results are subtracted.

Throughout, z is x − E x, d is diff(x), and ψ is the Teager operator.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rulkit.tensors import is_recorded

BLOCKS = 16
_SERIAL_SUM = 32_768
"""PyTorch shares a longer sum between threads if it is alone in its batch."""
_TINY = 1e-30
"""Added where a root or a logarithm would otherwise meet an exact 0."""

Sums = dict[str, Tensor]


class RowScale(NamedTuple):
    """What the passes need to know of each row in advance, as columns."""

    gain: Tensor
    """The power of two by which the row is multiplied before a pass gets it."""
    mean: Tensor
    mean_rest: Tensor
    """What is lost of the mean when it is rounded to the samples' type."""
    unit: Tensor
    """Turns x back into the signal's own units, as far as its square stays in range."""
    anchor: Tensor
    """The point of the row's range that is nearest to zero, in those units."""
    anchor_cosh: Tensor
    """√(1 + anchor²)."""


def total(v: Tensor) -> Tensor:
    """Sum the last dimension to size 1, in an order that batch and thread count do not change."""
    if v.shape[-1] <= _SERIAL_SUM or not v.is_cpu:
        return v.sum(-1, True)
    return total(torch.cat([total(part) for part in v.split(_SERIAL_SUM, -1)], -1))


def _below(a: Tensor, b: Any) -> Tensor:
    """Return a < b as floats. A CPU compares and sums those much faster than booleans."""
    return torch.lt(a, b, out=a.new_empty(a.shape))


def _deviations(v: Tensor) -> Tensor:
    """(v − E v)²"""
    return (v - total(v) / v.shape[1]).square_()


def _moments(name: str, v: Tensor) -> Sums:
    """The second and the fourth central sum."""
    squares = _deviations(v)
    return {f"{name}_m2": total(squares), f"{name}_m4": total(squares.square_())}


def central(x: Tensor, row: RowScale) -> Sums:
    """Σz² in each block, Σz² to Σz⁶, Σ zᵢzᵢ₊ₖ at each lag, the zero crossings and Σ|z|."""
    z = (x - row.mean).sub_(row.mean_rest)
    power, width = z * z, x.shape[1] // BLOCKS
    blocks = total(power[:, : BLOCKS * width].unflatten(1, (BLOCKS, width)))[..., 0]
    sums = {"blocks": blocks, "m2": total(power)}
    sums |= {f"m{order}": total(power.mul_(z)) for order in (3, 4, 5, 6)}
    del power
    sums |= {f"lag{lag}": total(z[:, :-lag] * z[:, lag:]) for lag in (2, 3, 5)}
    return sums | {"crossings": total((z[:, :-1] * z[:, 1:]).lt_(0)), "size": total(z.abs())}


def magnitudes(x: Tensor, row: RowScale) -> Sums:
    """Σ|x|, Σ√|x|, Σ|x|³, Σx² and Σ x² ln x², in which 0 ln 0 counts as 0."""
    size = x.abs()
    # The root has no slope at 0, and most recordings hold an exact 0.
    root = total((size.clamp(min=_TINY) if is_recorded(x) else size).sqrt())
    sums = {"size": total(size), "root": root, "cube": total(size**3)}
    del size
    energy = torch.addcmul(x.new_full((), _TINY), x, x)
    return sums | {"energy": total(energy), "weighted": total(energy.log().mul_(energy))}


def steps(x: Tensor, row: RowScale, std: Tensor) -> Sums:
    """Σ|d|, max|d|, the count of |d| above x's ``std``, and the moments of d and of diff(x²)."""
    d = x.diff()
    sums = _moments("d", d) | _moments("energy", (x[:, 1:] + x[:, :-1]).mul_(d))
    size = d.abs()
    large = total(_below(std.expand_as(size), size))
    sums |= {"size": total(size), "peak": size.amax(1, True), "large": large}
    del size
    return sums | _second_differences(x, d[:, :-1], d[:, 1:]) | {"orders": _ordinal_patterns(x)}


def _second_differences(x: Tensor, before: Tensor, after: Tensor) -> Sums:
    """Of the steps d₋ and d₊ around a sample: Σd₋d₊, the count of d₋d₊ < 0, the spread of
    d₋ − d₊, and the moments of ψ = d₋d₊ + x(d₋ − d₊).
    """
    product, bend = before * after, before - after
    sums = {"product": total(product), "turns": total(_below(product, 0))}
    psi = product.addcmul_(x[:, 1:-1], bend)
    return sums | {"bend_m2": total(_deviations(bend))} | _moments("psi", psi)


def _ordinal_patterns(x: Tensor) -> Tensor:
    """How often successive samples a, b, c stand in each of their six orders."""
    fall = _below(x[:, 1:], x[:, :-1])
    first, second = fall[:, :-1], fall[:, 1:]
    lower = _below(x[:, 2:], x[:, :-2])  # c < a
    firsts, falling, lowers = total(first), total(first * second), total(lower)
    seconds = total(second)
    first_and_lower = total(lower.mul_(first))
    valleys = first_and_lower - falling, firsts - first_and_lower
    peaks = lowers - first_and_lower, seconds - falling - lowers + first_and_lower
    rising = x.shape[1] - 2 - firsts - seconds + falling
    return torch.cat([rising, falling, *valleys, *peaks], 1)


def compressed(x: Tensor, row: RowScale) -> Sums:
    """Σ ln(1 + |x|), Σ ln(1 + x²), and the spreads of atan x and asinh x, in the signal's units.

    Under an offset those two are almost constant, so they are measured from the anchor c. With
    h(x) = √(1 + x²), atan x − atan c = atan((x − c)/(1 + xc)), and asinh x − asinh c has the size
    ln(1 + |x − c|(1 + |x + c|/(h(x) + h(c)))/(|c| + h(c))).
    """
    x, c = x * row.unit, row.anchor
    sums = {"size": total(x.abs().log1p_()), "energy": total((x * x).log1p_())}
    cosh = torch.addcmul(x.new_ones(()), x, x).sqrt_() + row.anchor_cosh
    sign = x.new_ones(()).copysign(x.detach())
    tangent = (x - c).div_((x * c).add_(1))
    growth = sign.addcdiv(x + c, cosh).mul_(x - c).div_(c.abs() + row.anchor_cosh)
    del cosh
    sums["asinh_m2"] = total(_deviations(growth.log1p_().mul_(sign)))
    return sums | {"atan_m2": total(_deviations(tangent.atan()))}


Pass = Callable[..., Sums]
