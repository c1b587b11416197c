"""Column scalers. A constant column becomes 0, whatever it holds later."""

from typing import Self

import torch
from torch import Tensor, nn


class _Scaler(nn.Module):
    offset: Tensor
    gain: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("offset", None)
        self.register_buffer("gain", None)

    def _set(self, offset: Tensor, spread: Tensor) -> Self:
        # A spread at the rounding level of the values is noise that must not be blown up.
        constant = spread <= 8 * torch.finfo(spread.dtype).eps * offset.abs()
        self.offset, self.gain = offset, torch.where(constant, 0, 1 / spread)
        return self

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.offset) * self.gain


class MinMaxScaler(_Scaler):
    """(x − min)/(max − min) per column of ``(rows, features)``.

    >>> x = torch.tensor([[1.0, 5.0], [3.0, 5.0]])
    >>> MinMaxScaler().fit(x)(x).tolist()
    [[0.0, 0.0], [1.0, 0.0]]
    """

    def fit(self, x: Tensor) -> Self:
        low, high = x.aminmax(dim=0)
        return self._set(low, high - low)


class StandardScaler(_Scaler):
    """(x − mean)/std per column of ``(rows, features)``, with n − 1 in the variance."""

    def fit(self, x: Tensor) -> Self:
        return self._set(x.mean(0), x.std(0, correction=min(1, len(x) - 1)))
