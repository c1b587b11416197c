"""The grid for few rows, through I/C + HHᵀ, the matrix of the paper's equation 11.

A few widths are anchors, at which HHᵀ = U·diag(s)·Uᵀ is decomposed once for every ridge λ. With
D = 1/(s + λ), X the next columns of UᵀH and t = Uᵀy, the weights of those columns are

    γ = (I + XᵀDX)⁻¹XᵀDt,

a small system whose leading blocks give the widths up to the next anchor. The anchor's own
columns have the weights HᵀUα, with α = D(t − Xγ).
"""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.linalg import cholesky_ex, eigh, solve_triangular

from rulkit.models.elm.design import Design, is_lost_in_rounding
from rulkit.parallel import core_each


def rmse(
    train: Design, validations: Sequence[Design], ridges: Sequence[float], widths: Sequence[int]
) -> Tensor:
    """The RMSE as ``(validations, ridges, widths)``, for rising widths. NaN marks a failure."""
    # This reach of an anchor balances the decompositions against the small systems.
    reach = 28 * math.sqrt(len(train) / len(ridges))
    families = [[widths[0]]]
    for width in widths[1:]:
        if width - families[-1][0] > reach:
            families.append([])
        families[-1].append(width)
    work = partial(_family_rmse, train, validations, train.whole[0].new_tensor(ridges))
    return torch.cat(core_each(work, families, train.x), 2)


def _family_rmse(
    train: Design, validations: Sequence[Design], ridges: Tensor, widths: list[int]
) -> Tensor:
    """The same for an anchor, which is the first width, and the widths within its reach."""
    h, y = train.whole
    own = slice(widths[0])
    added = slice(widths[0], widths[-1])
    s, u = eigh(h[:, own] @ h[:, own].T)
    x_transposed = h[:, added].T @ u
    t = y @ u
    d = 1 / (s + ridges[:, None, None])
    weighted = x_transposed * d
    square = weighted @ x_transposed.T
    square.diagonal(dim1=1, dim2=2).add_(1)
    lower, info = cholesky_ex(square)
    used = torch.arange(widths[0], widths[-1], device=h.device)[:, None] < h.new_tensor(widths)
    halfway = solve_triangular(lower, weighted @ t[:, None], upper=False)
    gamma = solve_triangular(lower.mT, halfway * used, upper=True).mT
    alpha = (t - gamma @ x_transposed) * d
    errors = []
    for validation in validations:
        h_val, y_val = validation.whole
        predicted = alpha @ (u.T @ (h[:, own] @ h_val[:, own].T)) + gamma @ h_val[:, added].T
        errors.append((predicted - y_val).norm(dim=2) / math.sqrt(validation.total_weight))
    failed = (info != 0) | is_lost_in_rounding(ridges, s.sum())
    return torch.stack(errors).masked_fill(failed[:, None], torch.nan)
