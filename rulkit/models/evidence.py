"""Turning trends of any unit, sign and direction into evidence. NaN is a missing value."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

CLEAR_RISE = 3.0
"""How many times its healthy scatter a column must move by the end of life to tell of damage."""


class SoftScaler(nn.Module):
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
        super().__init__()
        for name in ("centre", "spread", "offset", "gain"):
            self.register_buffer(name, None)

    def fit(self, x: Tensor) -> Self:
        low, middle, high = x.nanquantile(x.new_tensor([0.25, 0.5, 0.75]), dim=0)
        spread = torch.where(high > low, high - low, (x - middle).abs().nanmean(0))
        self.centre, self.spread = middle.nan_to_num(), torch.where(spread > 0, spread, torch.inf)
        squashed = self._squash(x)
        self.offset = squashed.nanmean(0).nan_to_num()
        self.gain = (squashed - self.offset).square().nanmean(0).rsqrt().nan_to_num(0, 0)
        return self

    def _squash(self, x: Tensor) -> Tensor:
        return ((x - self.centre) / self.spread).tanh()

    def forward(self, x: Tensor) -> Tensor:
        return (self._squash(x) - self.offset) * self.gain


class DamageIndex(nn.Module):
    """The median over columns of a rise above the baseline, in units of that rise at failure.

    0 is healthy and 1 a typical failure. A column that falls with wear counts like one that
    rises, and one that does not clearly move is left out. A knock or a loose sensor moves some
    columns and damage moves most, hence the median.

    >>> rise = torch.tensor([[0.0, 0.0], [0.1, 0.1], [0.0, -0.1], [-2.0, 0.0]])
    >>> DamageIndex().fit([rise])(torch.tensor([[-1.0, 7.0]])).tolist()
    [0.5]
    """

    failure_rise: Tensor
    """Per column; NaN for those left out."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("failure_rise", None)

    def fit(self, rises: Sequence[Tensor]) -> Self:
        """Learn from each failed run's ``(rows, columns)``, from its start to its last row."""
        last = torch.stack([rise[-1] for rise in rises]).nanquantile(0.5, dim=0)
        early = [rise[: (len(rise) + 1) // 2].abs().nanmedian(0).values for rise in rises]
        scatter = torch.stack(early).nanquantile(0.5, dim=0)
        self.failure_rise = torch.where(last.abs() > CLEAR_RISE * scatter, last, torch.nan)
        return self

    def forward(self, rise: Tensor) -> Tensor:
        shares = rise / self.failure_rise
        # nanmedian gives the lower of two middle values, and nanquantile refuses long runs.
        median = (shares.nanmedian(1).values - (-shares).nanmedian(1).values) / 2
        return median.nan_to_num().relu()
