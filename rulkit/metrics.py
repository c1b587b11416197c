"""The measures of rulkit's tables as ``torchmetrics.Metric`` classes, for any training loop.

Each is a mean over bearings, so that a long life counts no more than a short one. The arguments of
``update`` have one value per row. ``bearing`` numbers each row's bearing from 0, in the same way in
every process; without it, all rows are of one bearing. For over 1,024 bearings, pass
``max_bearings`` to the constructor. Rows may come in any order and any batches. A row whose target
is NaN is left out, and a prediction that is NaN makes the result NaN.
"""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from rulkit.core import measures

__all__ = ["Coverage", "IntervalScore", "LifeFractionRMSE", "PHM2012Score", "RULFactor"]


class _MeanOverBearings(Metric):
    """Keeps a sum and a count for each bearing, which add up across batches and processes."""

    is_differentiable = False
    higher_is_better: bool | None = False
    full_state_update = False
    totals: Tensor
    counts: Tensor

    def __init__(self, max_bearings: int = 1024, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for name in "totals", "counts":
            self.add_state(name, torch.zeros(max_bearings, dtype=torch.float64), "sum")

    def _add(self, values: Tensor, target: Tensor, bearing: Tensor | int) -> None:
        numbers = torch.as_tensor(bearing, device=values.device)
        numbers = numbers.long().flatten().expand(len(values))
        unknown = target.isnan()
        self.totals = self.totals.index_add(0, numbers, values.masked_fill(unknown, 0))
        self.counts = self.counts.index_add(0, numbers, (~unknown).double())

    def _by_bearing(self) -> Tensor:
        return (self.totals / self.counts)[self.counts > 0]

    def compute(self) -> Tensor:
        """The mean over the bearings that have been seen."""
        return self._by_bearing().mean()


def _rows(*tensors: Tensor) -> list[Tensor]:
    """Flatten them, so that ``(rows, 1)`` beside ``(rows,)`` does not broadcast to a square."""
    return [tensor.detach().flatten().double() for tensor in tensors]


class LifeFractionRMSE(_MeanOverBearings):
    """The mean over bearings of √mean((preds − target)²): ``rmse`` in the tables.

    >>> preds, target = torch.tensor([0.5, 0.5, 0.75]), torch.tensor([0.5, 0.5, 0.25])
    >>> float(LifeFractionRMSE()(preds, target, bearing=torch.tensor([0, 0, 1])))
    0.25
    """

    def update(self, preds: Tensor, target: Tensor, bearing: Tensor | int = 0) -> None:
        """Add predicted and true life fractions."""
        preds, target = _rows(preds, target)
        self._add(measures.squared_error(preds, target), target, bearing)

    def compute(self) -> Tensor:
        """The mean of the bearings' own RMSEs."""
        return self._by_bearing().sqrt().mean()


class PHM2012Score(_MeanOverBearings):
    """The challenge's score, which halves for each 5% late and each 20% early. The best is 1.

    The challenge takes one prediction per bearing. A true RUL of 0 has no score, and is left out.

    >>> float(PHM2012Score()(torch.tensor([110.0, 80.0]), torch.tensor([100.0, 100.0])))
    0.375
    """

    higher_is_better = True

    def update(self, preds: Tensor, target: Tensor, bearing: Tensor | int = 0) -> None:
        """Add predicted and true RULs."""
        preds, target = _rows(preds, target)
        target = target.where(target > 0, torch.nan)
        self._add(measures.phm2012_score(preds, target), target, bearing)


class RULFactor(_MeanOverBearings):
    """The typical factor between the predicted and the true RUL.

    It is ``exp(mean(abs(log(preds / target))))``, with ``interval_s``, the time between snapshots,
    added to both. Give it the rows after the onset of damage to get ``rul_factor`` of the tables.

    >>> round(float(RULFactor(interval_s=10)(torch.tensor([50.0]), torch.tensor([10.0]))), 6)
    3.0
    """

    def __init__(self, interval_s: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.interval_s = interval_s

    def update(self, preds: Tensor, target: Tensor, bearing: Tensor | int = 0) -> None:
        """Add predicted and true RULs in seconds."""
        preds, target = _rows(preds, target)
        self._add(measures.log_rul_error(preds, target, self.interval_s), target, bearing)

    def compute(self) -> Tensor:
        """The geometric mean of the bearings' own factors."""
        return self._by_bearing().mean().exp()


class Coverage(_MeanOverBearings):
    """The share of rows whose interval holds the truth. A 90% interval should reach 0.9.

    >>> float(Coverage()(torch.zeros(2), torch.ones(2), torch.tensor([1.0, 2.0])))
    0.5
    """

    higher_is_better = None

    def update(self, low: Tensor, high: Tensor, target: Tensor, bearing: Tensor | int = 0) -> None:
        """Add the bounds of intervals, and the true values."""
        low, high, target = _rows(low, high, target)
        self._add(measures.covered(low, high, target), target, bearing)


class IntervalScore(_MeanOverBearings):
    """A 90% interval's width, plus 20 times the distance by which it misses.

    >>> float(IntervalScore()(torch.zeros(2), torch.ones(2), torch.tensor([1.0, 2.0])))
    11.0
    """

    def update(
        self,
        low: Tensor,
        high: Tensor,
        target: Tensor,
        bearing: Tensor | int = 0,
        life_s: Tensor | float = 1.0,
    ) -> None:
        """Add intervals and true values. The tables divide by ``life_s``, each row's whole life."""
        low, high, target = _rows(low, high, target)
        life = torch.as_tensor(life_s, dtype=torch.float64, device=target.device).flatten()
        self._add(measures.interval_score(low, high, target) / life, target, bearing)
