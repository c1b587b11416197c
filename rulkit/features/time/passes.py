"""The means over the samples from which the time features are made.

A pass takes a batch of rows that fits the processor's cache, and returns named means as columns.
Samples stay in float32 if they came so, which is twice as fast. That is accurate because x comes
in a unit near its range, and because no two large results are subtracted.

Throughout, z is x − E x, d is diff(x), and ψ is the Teager operator.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rulkit.tensors import is_recorded

BLOCKS = 16
_SERIAL_SUM = 32_768
"""PyTorch shares a longer sum between threads if it is alone in its batch."""
_TINY = 1e-30
"""Added where a root or a logarithm would otherwise meet an exact 0."""

Means = dict[str, Tensor]


def mean(v: Tensor) -> Tensor:
    """Average the last dimension to size 1, in an order that no batch or thread count changes."""
    if v.shape[-1] <= _SERIAL_SUM or not v.is_cpu:
        return v.mean(-1, True)
    sums = torch.stack([part.sum(-1) for part in v.split(_SERIAL_SUM, -1)], -1)
    return sums.sum(-1, True) / v.shape[-1]


def _where(compare: Callable[..., Tensor], a: Tensor, b: Any) -> Tensor:
    """Return a comparison as floats. A CPU writes and sums those much faster than booleans."""
    return compare(a, b, out=a.new_empty(a.shape))


def _variance(v: Tensor) -> Tensor:
    return mean((v - mean(v)).square_())


def _moments(name: str, v: Tensor) -> Means:
    """The mean, and the second and the fourth central moment."""
    centre = mean(v)
    squares = (v - centre).square_()
    return {name: centre, f"{name}_m2": mean(squares), f"{name}_m4": mean(squares.square_())}


def central(x: Tensor, centre: Tensor, remainder: Tensor) -> Means:
    """E z² in each block, E z² to E z⁶, E zᵢzᵢ₊ₖ at each lag, E |z|, and the rates of zero
    crossings and of |z| beyond one and three standard deviations.

    ``remainder`` is what the mean loses when it is rounded to ``centre``, in the samples' type.
    """
    z = (x - centre).sub_(remainder)
    power, width = z * z, x.shape[1] // BLOCKS
    means = {"blocks": mean(power.unfold(1, width, width)[:, :BLOCKS])[..., 0], "m2": mean(power)}
    means |= {f"m{order}": mean(power.mul_(z)) for order in (3, 4, 5, 6)}
    del power
    means |= {f"lag{lag}": mean(z[:, :-lag] * z[:, lag:]) for lag in (2, 3, 5)}
    size, std = z.abs(), means["m2"].sqrt()
    means |= {f"beyond{stds}": mean(_where(torch.gt, size, stds * std)) for stds in (1, 3)}
    return means | {"crossings": mean((z[:, :-1] * z[:, 1:]).lt_(0)), "size": mean(size)}


def magnitudes(x: Tensor) -> Means:
    """E |x|, (E √|x|)², E |x|³, E x² and E x² ln x², in which 0 ln 0 counts as 0."""
    size = x.abs()
    # The root has no slope at 0, and most recordings hold an exact 0.
    root = mean((size.clamp(min=_TINY) if is_recorded(x) else size).sqrt())
    means = {"size": mean(size), "root": root.square(), "cube": mean(size**3)}
    del size
    energy = torch.addcmul(x.new_full((), _TINY), x, x)
    return means | {"energy": mean(energy), "weighted": mean(energy.log().mul_(energy))}


def steps(x: Tensor, std: Tensor) -> Means:
    """E |d|, max |d|, the rate of |d| above x's ``std``, and the moments of d and of diff(x²)."""
    d = x.diff()
    means = _moments("d", d) | _moments("energy", (x[:, 1:] + x[:, :-1]).mul_(d))
    size = d.abs()
    large = mean(_where(torch.gt, size, std))
    means |= {"size": mean(size), "peak": size.amax(1, True), "large": large}
    del size
    return means | _second_differences(x, d[:, :-1], d[:, 1:])


def _second_differences(x: Tensor, before: Tensor, after: Tensor) -> Means:
    """Of the steps d₋ and d₊ around a sample: the rate of d₋d₊ < 0, the variance of d₋ − d₊, and
    the moments of ψ = d₋d₊ + x(d₋ − d₊).
    """
    product, bend = before * after, before - after
    means = {"turns": mean(_where(torch.lt, product, 0)), "bend_m2": _variance(bend)}
    return means | _moments("psi", product.addcmul_(x[:, 1:-1], bend))


def ordinal_patterns(x: Tensor) -> Means:
    """The shares of the six orders in which successive samples a, b, c can stand."""
    falls = _where(torch.lt, x[:, 1:], x[:, :-1])
    # The three bits of a pattern say whether b < a, c < b and c < a. The values 1 and 6 cannot be.
    pattern = _where(torch.lt, x[:, 2:], x[:, :-2])
    pattern.add_(falls[:, 1:], alpha=2).add_(falls[:, :-1], alpha=4)
    shares = [mean(_where(torch.eq, pattern, value)) for value in (0, 2, 3, 4, 5, 7)]
    return {"shares": torch.cat(shares, 1)}


def compressed(x: Tensor, unit: Tensor, c: Tensor) -> Means:
    """E ln(1 + |x|), E ln(1 + x²), and the variances of atan x and asinh x, for x times ``unit``.

    Under an offset those two are almost constant, so they are measured from c, the point of the
    row's range that is nearest to zero. With h(x) = √(1 + x²), atan x − atan c is
    atan((x − c)/(1 + xc)), and asinh x − asinh c has the size
    ln(1 + |x − c|(1 + |x + c|/(h(x) + h(c)))/(|c| + h(c))).
    """
    x, h_of_c = x * unit, (1 + c * c).sqrt()
    means = {"size": mean(x.abs().log1p_()), "energy": mean((x * x).log1p_())}
    cosh = torch.addcmul(x.new_ones(()), x, x).sqrt_() + h_of_c
    sign = x.new_ones(()).copysign(x.detach())
    tangent = (x - c).div_((x * c).add_(1))
    growth = sign.addcdiv(x + c, cosh).mul_(x - c).div_(c.abs() + h_of_c)
    del cosh
    means["asinh_m2"] = _variance(growth.log1p_().mul_(sign))
    return means | {"atan_m2": _variance(tangent.atan())}
