"""The grid for few rows, through I/C + HHᵀ, the matrix of the paper's equation 11.

A few widths are anchors, at which HHᵀ = U·diag(s)·Uᵀ is decomposed once for every ridge λ. With
D = 1/(s + λ), X the next columns of UᵀH and t = Uᵀy, the weights of those columns are

    γ = (I + XᵀDX)⁻¹XᵀDt,

a small system whose leading blocks give the widths up to the next anchor. The anchor's own
columns have the weights HᵀUα, with α = D(t − Xγ).
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.linalg import cholesky_ex, eigh, solve_triangular

from rulkit.devices import batch_size
from rulkit.models.elm.design import Design, is_lost_in_rounding
from rulkit.parallel import core_each

CPU_BATCH_BYTES = 2 << 20


def _families(widths: Sequence[int], reach: float) -> list[list[int]]:
    """Group rising widths, each group within reach of its first, the anchor."""
    families = [[widths[0]]]
    for width in widths[1:]:
        if width - families[-1][0] > reach:
            families.append([])
        families[-1].append(width)
    return families


def _kernels(a: Tensor, b: Tensor, anchors: Sequence[int]) -> Tensor:
    """a·bᵀ over the columns up to each anchor."""
    kernels = a.new_empty(len(anchors), len(a), len(b))
    last = torch.mm(a[:, : anchors[0]], b[:, : anchors[0]].T, out=kernels[0])
    for (start, stop), kernel in zip(pairwise(anchors), kernels[1:], strict=True):
        last = torch.addmm(last, a[:, start:stop], b[:, start:stop].T, out=kernel)
    return kernels


def _weighted_squares(x: Tensor, d: Tensor) -> Tensor:
    """x·diag(d)·xᵀ as ``(anchors, ridges, columns, columns)``, by the smaller temporary."""
    (anchors, columns, _), ridges = x.shape, d.shape[1]
    if columns < ridges:
        product = d @ (x[:, :, None] * x[:, None]).flatten(1, 2).mT
    else:
        product = (d[:, :, None] * x[:, None]).flatten(1, 2) @ x.mT
    return product.view(anchors, ridges, columns, columns)


def _solve(d: Tensor, x: Tensor, t: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
    """Return α and γ, each ``(anchors, ridges × members, ...)``. NaN marks a failure.

    ``d`` is ``(anchors, ridges, rows)``, ``x`` is Xᵀ, and ``used`` masks its columns for each
    member of a family.
    """
    # With t as one more column, the factor's last row is the forward solve.
    square = _weighted_squares(torch.cat([x, t], 1), d).mT
    square.diagonal(dim1=2, dim2=3).add_(1)[..., -1] = torch.finfo(d.dtype).max
    lower, info = cholesky_ex(square, out=(square, d.new_empty(d.shape[:2], dtype=torch.int32)))
    z = lower[:, :, -1:].masked_fill(info[..., None, None] != 0, torch.nan)
    gamma = (z * nn.functional.pad(used, (0, 1))[:, None]).mT
    gamma = solve_triangular(lower.mT, gamma, upper=True, out=gamma).mT.flatten(1, 2)[..., :-1]
    alpha = torch.baddbmm(t, gamma, x, alpha=-1)
    alpha.unflatten(1, (d.shape[1], -1)).mul_(d[:, :, None])
    return alpha, gamma


def _batch(
    train: Design, validations: Sequence[Design], ridges: Tensor, families: list[list[int]]
) -> Tensor:
    """The RMSE at these families' widths. Small families are padded with their last width."""
    (h, y), device = train.whole, ridges.device
    anchors, members = [family[0] for family in families], max(map(len, families))
    padded = torch.tensor([f + f[-1:] * (members - len(f)) for f in families], device=device)
    reach = max(1, *(family[-1] - family[0] for family in families))
    columns = padded[:, :1] + torch.arange(reach, device=device)
    used, columns = columns[:, None] < padded[..., None], columns.clamp(max=families[-1][-1] - 1)
    s, u = eigh(_kernels(h, h, anchors))
    x, t, d = h.T[columns] @ u, y[None] @ u, (s[:, None] + ridges[:, None]).reciprocal_()
    size = batch_size(device, 8 * min(len(ridges), reach) * reach * len(h), CPU_BATCH_BYTES)
    solved = map(_solve, *(v.split(size) for v in (d, x, t, used)))
    alpha, gamma = map(torch.cat, zip(*solved, strict=True))

    def measured(h_val: Tensor, y_val: Tensor) -> Tensor:
        error = torch.baddbmm(y_val, alpha, (_kernels(h_val, h, anchors) @ u).mT, beta=-1)
        return torch.linalg.vector_norm(error.baddbmm_(gamma, h_val.T[columns]), dim=2)

    size = batch_size(device, 8 * len(anchors) * (alpha.shape[1] + 2 * len(h)), 4 * CPU_BATCH_BYTES)
    by_set = []
    for rows in validations:
        norms = map(measured, *(v.split(size) for v in rows.whole))
        by_set.append(reduce(torch.hypot, norms) / rows.total_weight**0.5)
    errors = torch.stack(by_set).unflatten(2, (len(ridges), members))
    errors.masked_fill_(is_lost_in_rounding(ridges[:, None], s[-1].sum()), torch.nan)
    real = [i * members + j for i, family in enumerate(families) for j in range(len(family))]
    return errors.transpose(1, 2).flatten(2)[..., real]


def rmse(
    train: Design, validations: Sequence[Design], ridges: Sequence[float], widths: Sequence[int]
) -> Tensor:
    """The RMSE as ``(validations, ridges, widths)``, for rising widths."""
    # This reach balances the decompositions against the small systems.
    families = _families(widths, 28 * math.sqrt(len(train) / len(ridges)))
    family_bytes = 8 * len(train) * (len(train) + len(ridges) * max(map(len, families)))
    most = batch_size(train.x.device, family_bytes, 8 * CPU_BATCH_BYTES)
    size = min(most, math.ceil(len(families) / torch.get_num_threads()))
    batches = [families[start : start + size] for start in range(0, len(families), size)]
    work = partial(_batch, train, validations, train.whole[0].new_tensor(ridges))
    return torch.cat(core_each(work, batches, train.x), 2)
