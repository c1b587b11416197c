"""Setting the healthy stage's trust and interval from its answers on held-out bearings.

The rows of one bearing rise and fall together, so the bearing is the unit of every standard error.

``ranks`` are ``(2, bearings, rows)``: the predicted probability of a RUL below the least, and below
the most, that it may be. A bearing's ``weight`` is the share of a whole life that its run shows.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

COVERAGE = 0.9


def more_likely(ranks: Tensor, than: Tensor, weight: Tensor) -> bool:
    """Whether the truths' log probability is higher in ``ranks`` by two standard errors."""
    new, old = ((high - low + 1e-9).log().mean(1) for low, high in (ranks, than))
    mean, error = _mean_and_error(new - old, weight)
    return bool(mean > 2 * error)


def interval_tail(ranks: Tensor, weight: Tensor) -> float:
    """Return the largest t whose quantiles t and 1 − t cover 90% with half an error to spare."""
    low, high = ranks[..., None]
    tails = torch.linspace(0.01, 0.15, 57, dtype=low.dtype, device=low.device)
    high = high.maximum(low + 1e-12)
    covered = ((high.minimum(1 - tails) - low.maximum(tails)).relu() / (high - low)).mean(1)
    # One imagined bearing that the model fits exactly keeps two or three from setting t alone.
    covered = torch.vstack([covered, 1 - 2 * tails])
    mean, error = _mean_and_error(covered, pad(weight, (0, 1), value=1))
    return float(tails.where(mean - error / 2 >= COVERAGE, tails[0]).max())


def _mean_and_error(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = weight.sum()
    mean = weight @ x / total
    variance = weight @ (x - mean).square() / (total - 1).clamp_min(1)
    return mean, (variance / total).sqrt()
