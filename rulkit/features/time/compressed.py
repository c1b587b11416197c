"""The four time features that compress the samples by a logarithm, asinh or atan.

They depend on the signal's own unit. That is limited to where float32 can hold the squares.
Below the least unit, the features are proportional to x or x², so ``shrink`` scales them back.

Under an offset, asinh x and atan x are almost constant. So they are measured from c, the point of
the row's range that is nearest to zero.
"""

import torch
from torch import Tensor

from rulkit.features.time.statistics import Statistics, as_column, mean, std


def _limited(s: Statistics) -> tuple[Tensor, Tensor]:
    """Return the samples in the limited unit, and ``shrink``."""
    unit = s.unit.clamp(2.0**-40, 2.0**50)
    return s.scaled * as_column(unit, s.x), (s.unit / unit).clamp(max=1)


def _nearest_to_zero(x: Tensor) -> Tensor:
    return x.new_zeros(1).clamp(x.amin(1, True), x.amax(1, True)).detach()


def log_detector(s: Statistics) -> Tensor:
    """exp(E ln(1 + |x|)) − 1"""
    x, shrink = _limited(s)
    return (mean(x.abs().log1p_()) * shrink).expm1()


def log_energy(s: Statistics) -> Tensor:
    """E ln(1 + x²)"""
    x, shrink = _limited(s)
    return mean(x.square().log1p_()) * shrink**2


def atan_std(s: Statistics) -> Tensor:
    """From atan x − atan c = atan((x − c)/(1 + xc))."""
    x, shrink = _limited(s)
    c = _nearest_to_zero(x)
    return std((x - c).div_((x * c).add_(1)).atan()) * shrink


def asinh_std(s: Statistics) -> Tensor:
    """With h(x) = √(1 + x²), asinh x − asinh c has the sign of x, and the size
    ln(1 + |x − c|(1 + |x + c|/(h(x) + h(c)))/(|c| + h(c))).
    """
    x, shrink = _limited(s)
    c = _nearest_to_zero(x)
    one = x.new_ones(())
    h_of_x, h_of_c = (torch.addcmul(one, v, v).sqrt_() for v in (x, c))
    sign = one.copysign(x.detach())
    growth = sign.addcdiv(x + c, h_of_x + h_of_c).mul_(x - c).div_(c.abs() + h_of_c)
    return std(growth.log1p_().mul_(sign)) * shrink
