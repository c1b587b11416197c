"""A weighted sample of rows on which a least-squares fit is nearly the same as on all of them.

Neighbouring snapshots of a bearing are nearly alike, but the few near its failure are like no
other, and they shape the fit. Taking every n-th row loses those. So rows are drawn in proportion
to their leverage, and each is weighted by the number of rows that it stands for (Drineas, Mahoney
and Muthukrishnan's leverage score sampling).
"""

import torch
from torch import Tensor

RIDGE = 1e-5
"""Directions with less than this share of a feature's variance count as no direction at all."""
UNIFORM_SHARE = 0.3
"""The share of the sample that is spread evenly, so that no row stands for too many others."""


def leverage(x: Tensor) -> Tensor:
    """Return each row's zᵀ(ZᵀZ + ridge)⁻¹z, where Z is ``x`` with its columns z-scored.

    >>> leverage(torch.tensor([[0.0], [0.0], [0.0], [4.0]])).round(decimals=2).tolist()
    [0.08, 0.08, 0.08, 0.75]
    """
    x = x.double()
    z = ((x - x.mean(0)) / x.std(0)).nan_to_num(0, 0, 0)
    scatter = z.T @ z
    scatter.diagonal().add_(RIDGE * len(x))
    factor = torch.linalg.cholesky_ex(scatter).L
    return torch.linalg.solve_triangular(factor, z.T, upper=False).square().sum(0)


def leverage_sample(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return ``count`` row numbers of ``(rows, features)``, and weights that sum to ``len(x)``.

    The draw is systematic: it steps evenly through the summed chances, so it needs no seed and
    covers a whole life. ``count`` must be below the number of rows.
    """
    scores = leverage(x)
    chance = (1 - UNIFORM_SHARE) * (scores / scores.sum()).nan_to_num(0) + UNIFORM_SHARE / len(x)
    # No row needs to be drawn twice. What a row's chance has above 1 is handed to the others.
    for _ in range(3):
        chance = (chance * (count / chance.sum())).clamp(max=1)
    chance *= count / chance.sum()
    steps = torch.arange(0.5, count, dtype=chance.dtype, device=x.device)
    rows = torch.searchsorted(chance.cumsum(0), steps)
    weights = 1 / chance[rows]
    return rows, weights * (len(x) / weights.sum())
