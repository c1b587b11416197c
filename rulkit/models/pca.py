"""Principal component analysis."""

from typing import Self

import torch
from torch import Tensor

from rulkit.errors import InputError
from rulkit.models.checks import check_table, check_width
from rulkit.models.fitted import Fitted
from rulkit.tensors import floating


class PCA(Fitted):
    """Project ``(rows, features)`` on the fewest principal axes that hold ``variance`` of it.

    The rows of ``components`` are the axes, each with its largest entry positive, and
    ``explained`` holds their shares of the variance. At least ``least`` axes are kept.

    >>> x = torch.tensor([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]])
    >>> PCA().fit(x)(x).round().tolist()
    [[-5.0], [0.0], [5.0]]
    """

    mean: Tensor
    components: Tensor
    explained: Tensor

    def __init__(self, variance: float = 0.98, least: int = 1) -> None:
        super().__init__("mean", "components", "explained")
        if not 0 < variance <= 1:
            raise InputError(f"variance={variance}: expected a share above 0 and at most 1")
        self.variance = variance
        self.least = least

    @torch.no_grad()
    def fit(self, x: Tensor) -> Self:
        x = check_table(x)
        mean = x.mean(0, dtype=torch.float64)
        _, singular_values, axes = torch.linalg.svd(x - mean, full_matrices=False)
        spread = singular_values.square()
        shares = (spread / spread.sum()).nan_to_num(0)
        kept = max(self.least, int((spread.cumsum(0) < self.variance * spread.sum()).sum()) + 1)
        axes = axes[:kept] * axes[:kept].gather(1, axes[:kept].abs().argmax(1, keepdim=True)).sign()
        self.mean, self.components, self.explained = (v.to(x) for v in (mean, axes, shares[:kept]))
        return self

    def forward(self, x: Tensor) -> Tensor:
        self.check_fitted()
        check_width("x", x, len(self.mean))
        centred = x - self.mean
        return (centred @ self.components.T.to(centred)).to(floating(x).dtype)
