"""The box-constrained dual that ε-SVR and classification share, and its optimality test."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

TOLERANCE = 2e-5
"""The largest accepted violation, for a target whose range is 1."""


class Dual(NamedTuple):
    """Minimise ½βᵀKβ − yᵀβ + ε‖β‖₁ subject to Σβ = 0 and β = Σ signs·α, 0 ≤ α ≤ C.

    A regression row has two multipliers α, signed + and −. A classification row has one, signed
    as its label. Every kernel is paired with every problem, so β is ``(kernels, problems, rows)``.
    """

    kernel: Tensor
    """``(kernels, rows, rows)``, with ones on the diagonal."""
    target: Tensor
    """``(problems, rows)``."""
    signs: Tensor
    """``(problems, multipliers per row, rows)``."""
    C: Tensor
    """``(problems, 1)``."""
    epsilon: float

    def bounds(self) -> tuple[Tensor, Tensor]:
        """Return the least and the greatest β."""
        low, high = self.signs.aminmax(dim=1)
        return self.C * low.clamp(max=0), self.C * high.clamp(min=0)

    def residual(self, beta: Tensor) -> Tensor:
        """Return y − Kβ: each row's error before the bias is taken off."""
        return torch.baddbmm(self.target, beta, self.kernel, alpha=-1)

    def free(self, beta: Tensor) -> Tensor:
        """Mark the support vectors that are not at a bound."""
        return (beta != 0) & (beta.abs() < self.C)

    def solved(self, beta: Tensor, residual: Tensor) -> Tensor:
        """Test the Karush-Kuhn-Tucker conditions as LIBSVM does. NaN fails.

        At the optimum, moving weight from a row that can fall to one that can rise gains nothing.
        """
        low, high = self.bounds()
        positive = residual - self.epsilon
        negative = residual + self.epsilon
        rise = torch.where(beta >= 0, positive, negative).masked_fill_(beta >= high, -math.inf)
        fall = torch.where(beta > 0, positive, negative).masked_fill_(beta <= low, math.inf)
        excess = beta.sum(-1).abs() / self.C[:, 0].clamp(max=1)
        return torch.maximum(rise.amax(-1) - fall.amin(-1), excess) <= TOLERANCE

    def bias(self, residual: Tensor) -> Tensor:
        """Return the bias that minimises the primal loss, ``(kernels, problems, 1)``.

        The loss has a kink per multiplier, and is flat after as many kinks as there are positive
        signs. With no free support vector that stretch has a width; LIBSVM takes its middle too.
        """
        kinks = (residual[:, :, None] - self.epsilon * self.signs).flatten(2).sort().values
        after = (self.signs > 0).sum((1, 2))
        ends = torch.stack([after - 1, after], -1).expand(len(kinks), -1, -1)
        return kinks.gather(2, ends).mean(2, keepdim=True)
