"""The grid through I/C + HᵀH, the matrix of the paper's equation 12.

The Cholesky factor of a leading block is the leading block of the whole factor. So one
factorisation serves every width, and a width only masks the right-hand side.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.linalg import cholesky_ex, solve_triangular

from rulkit.devices import batch_size
from rulkit.models.elm import shifts
from rulkit.models.elm.design import Design, blocks, is_lost_in_rounding

CPU_BATCH_BYTES = 20 << 20
RIDGES_AT_ONCE = 25
RIDGES_PER_NODE = 2
"""A node of ``shifts`` costs about as much as solving this many ridges."""


def _used_units(widths: Sequence[int], like: Tensor) -> Tensor:
    """``(widths, units)``: whether a unit lies within a width."""
    return torch.arange(widths[-1], device=like.device) < like.new_tensor(widths)[:, None]


def factorised(upper: Tensor, ridges: Tensor) -> Tensor:
    """The lower Cholesky factor for each ridge. One that cannot be trusted starts with NaN."""
    lower = upper.repeat(len(ridges), 1, 1).mT  # Column-major, so LAPACK works in place.
    diagonal = lower.diagonal(dim1=1, dim2=2).add_(ridges[:, None])
    _, info = cholesky_ex(lower, out=(lower, torch.empty_like(ridges, dtype=torch.int32)))
    diagonal[:, 0].masked_fill_((info != 0) | is_lost_in_rounding(ridges, upper.trace()), torch.nan)
    return lower


def _powers(train: Design, used: Tensor, depth: int, ridges: Tensor) -> Tensor:
    """(λ(G + λ)⁻¹)ᵐ⁻¹β for m up to ``depth``, as ``(ridges × depth, widths, units)``."""
    (upper, moment) = train.gram
    units = used.shape[1]
    lower = factorised(upper[:units, :units], ridges)
    # All widths share the first forward solve, since they start from one vector.
    right_side = moment[:units, None]
    powers: list[Tensor] = []
    for _ in range(depth):
        if powers:
            right_side = powers[-1].mT * ridges[:, None, None]
        halfway = solve_triangular(lower, right_side, upper=False).mT * used
        powers.append(solve_triangular(lower.mT, halfway.mT, upper=True).mT)
    return torch.stack(powers, 1).flatten(0, 1)


def by_cholesky(train: Design, ridges: Sequence[float], widths: Sequence[int]) -> Iterator[Tensor]:
    """Yield β for a few ridges at a time, as ``(ridges, widths, units)``, zero past each width."""
    (upper, _) = train.gram
    units = widths[-1]
    nodes = shifts.nodes_for(ridges)
    used = _used_units(widths, upper)
    size = batch_size(upper.device, 8 * units * (units + len(widths)), CPU_BATCH_BYTES)
    if len(ridges) <= RIDGES_PER_NODE * len(nodes):
        for some in upper.new_tensor(ridges).split(size):
            yield _powers(train, used, 1, some)
        return
    basis = torch.cat(
        [_powers(train, used, shifts.DEPTH, some) for some in upper.new_tensor(nodes).split(size)]
    )
    for weights in upper.new_tensor(shifts.weights_for(tuple(ridges))).split(RIDGES_AT_ONCE):
        yield torch.tensordot(weights, basis, 1)


def by_qr(train: Design, ridges: Sequence[float], widths: Sequence[int]) -> Iterator[Tensor]:
    """The same from the R of H, for ridges that are lost in the rounding of HᵀH. It is slower."""
    reduced = torch.linalg.qr(torch.column_stack(train.whole), mode="r").R
    units = widths[-1]
    eye = torch.eye(train.width, train.width + 1, dtype=reduced.dtype, device=reduced.device)
    for ridge in ridges:
        factor = torch.linalg.qr(torch.cat([reduced, ridge**0.5 * eye]), mode="r").R[:units]
        halfway = factor[:, -1] * _used_units(widths, factor)
        yield solve_triangular(factor[:, :units], halfway.T, upper=True).T[None]


def rmse(beta: Tensor, validation: Design) -> Tensor:
    """The RMSE of ``(ridges, widths, units)``, as ``(ridges, widths)``."""
    measure = _from_gram if len(validation) > validation.width else _from_rows
    squares = measure(beta.flatten(0, 1), validation).view(len(beta), -1)
    return (squares / validation.total_weight).sqrt()


def _from_rows(beta: Tensor, validation: Design) -> Tensor:
    h, y = validation.whole
    return torch.addmm(y, beta, h[:, : beta.shape[1]].T, beta=-1).square_().sum(1)


def _from_gram(beta: Tensor, validation: Design) -> Tensor:
    """yᵀy + βᵀ(2Uβ − Dβ − 2Hᵀy), with U the upper triangle of HᵀH and D its diagonal."""
    (upper, moment) = validation.gram
    units = beta.shape[1]
    slope = torch.addcmul(moment[:units], beta, upper.diagonal()[:units], value=0.5)
    for block in blocks(units, beta.is_cpu):
        slope[:, block].addmm_(beta[:, : block.stop], upper[: block.stop, block], alpha=-1)
    return (validation.y.square().sum() - 2 * slope.mul_(beta).sum(1)).clamp_(min=0)
