"""Column scalers. A constant column becomes 0, whatever it holds later."""

from typing import Self

import torch
from torch import Tensor

from rulkit.models.checks import check_table, check_width
from rulkit.models.fitted import Fitted
from rulkit.tensors import floating


class _Scaler(Fitted):
    offset: Tensor
    gain: Tensor

    def __init__(self) -> None:
        super().__init__("offset", "gain")

    def _set(self, offset: Tensor, spread: Tensor) -> Self:
        # A spread at the rounding level of the values is noise that must not be blown up.
        constant = spread <= 8 * torch.finfo(spread.dtype).eps * offset.abs()
        self.offset = offset
        self.gain = torch.where(constant, 0, 1 / spread)
        return self

    def forward(self, x: Tensor) -> Tensor:
        self.check_fitted()
        check_width("x", x, self.offset.shape[-1])
        return ((x - self.offset) * self.gain).to(floating(x).dtype)


class MinMaxScaler(_Scaler):
    """(x − min)/(max − min) per column of ``(rows, features)``.

    >>> x = torch.tensor([[1.0, 5.0], [3.0, 5.0]])
    >>> MinMaxScaler().fit(x)(x).tolist()
    [[0.0, 0.0], [1.0, 0.0]]
    """

    def fit(self, x: Tensor) -> Self:
        low, high = check_table(x).aminmax(dim=0)
        return self._set(low, high - low)


class StandardScaler(_Scaler):
    """(x − mean)/std per column of ``(rows, features)``, with n − 1 in the variance."""

    def fit(self, x: Tensor) -> Self:
        x = check_table(x)
        return self._set(x.mean(0), x.std(0, correction=min(1, len(x) - 1)))
