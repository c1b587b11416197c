"""The formulas of the measures, row by row. Evaluation and ``rulkit.metrics`` both average them."""

import torch
from torch import Tensor

MISS_RATE = 0.1
"""The share of rows that a 90% interval may miss."""


def squared_error(predicted: Tensor, truth: Tensor) -> Tensor:
    """The root of its mean over one bearing's rows is that bearing's RMSE."""
    return (predicted - truth).square()


def phm2012_score(predicted_s: Tensor, true_s: Tensor) -> Tensor:
    """The score of the PHM 2012 challenge: it halves for each 5% late, and each 20% early.

    >>> phm2012_score(torch.tensor([110.0, 100.0, 80.0]), torch.tensor(100.0))
    tensor([0.2500, 1.0000, 0.5000])
    """
    early_percent = 100 * (true_s - predicted_s) / true_s
    return 0.5 ** torch.where(early_percent > 0, early_percent / 20, early_percent / -5)


def log_rul_error(predicted_s: Tensor, true_s: Tensor, interval_s: Tensor | float) -> Tensor:
    """``abs(log(predicted / true))``. The exponential of its mean is the RUL factor.

    A failure is known only to within the interval between snapshots, so that is added to both.

    >>> log_rul_error(torch.tensor([19.0, 4.0]), torch.tensor(9.0), interval_s=1).exp()
    tensor([2., 2.])
    """
    return ((predicted_s.clamp(min=0) + interval_s) / (true_s + interval_s)).log().abs()


def covered(low: Tensor, high: Tensor, truth: Tensor) -> Tensor:
    """1 where the interval holds the truth, ends included, and 0 where not. NaN is no interval."""
    inside = ((low <= truth) & (truth <= high)).to(truth.dtype)
    return inside.masked_fill(low.isnan() | high.isnan(), torch.nan)


def interval_score(low: Tensor, high: Tensor, truth: Tensor) -> Tensor:
    """The width of a 90% interval plus 2/0.1 times the distance by which it misses.

    >>> interval_score(torch.tensor(1.0), torch.tensor(3.0), torch.tensor([2.0, 4.0]))
    tensor([ 2., 22.])
    """
    return high - low + 2 / MISS_RATE * ((low - truth).relu() + (truth - high).relu())
