"""Turning trends of any unit, sign and direction into evidence. NaN is a missing value."""

from typing import Self

import torch
from torch import Tensor

from rulkit.models.fitted import Fitted
from rulkit.tensors import floating


class SoftScaler(Fitted):
    """tanh((x − median)/interquartile range) per column, then standardised.

    However far a value lies outside the training range, its effect is bounded. A column whose
    quartiles coincide is scaled by its mean deviation, and a constant one becomes 0.

    >>> x = torch.tensor([[1.0], [2.0], [3.0]])
    >>> SoftScaler().fit(x)(torch.tensor([[2.0], [1e9]]))
    tensor([[0.0000],
            [1.6081]])
    """

    centre: Tensor
    spread: Tensor
    offset: Tensor
    gain: Tensor

    def __init__(self) -> None:
        super().__init__("centre", "spread", "offset", "gain")

    def fit(self, x: Tensor) -> Self:
        x = floating(x)
        low, middle, high = x.nanquantile(x.new_tensor([0.25, 0.5, 0.75]), dim=0)
        spread = torch.where(high > low, high - low, (x - middle).abs().nanmean(0))
        self.centre = middle.nan_to_num()
        self.spread = torch.where(spread > 0, spread, torch.inf)
        squashed = self._squash(x)
        self.offset = squashed.nanmean(0).nan_to_num()
        self.gain = (squashed - self.offset).square().nanmean(0).rsqrt().nan_to_num(0, 0)
        return self

    def _squash(self, x: Tensor) -> Tensor:
        return ((x - self.centre) / self.spread).tanh()

    def forward(self, x: Tensor) -> Tensor:
        self.check_fitted()
        return (self._squash(x) - self.offset) * self.gain
