"""The grid through I/C + HᵀH, the matrix of the paper's equation 12.

The Cholesky factor of a leading block is the leading block of the whole factor. So one
factorisation serves every width, and a width only masks the right-hand side.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.linalg import cholesky_ex, solve_triangular

from rulkit.devices import batch_size
from rulkit.models.elm import shifts
from rulkit.models.elm.design import Design, blocks, is_lost_in_rounding

CPU_BATCH_BYTES = 20 << 20
RIDGES_AT_ONCE = 25
WIDTHS_AT_ONCE = 20

Solutions = list[Tensor]
"""β for a few widths each, as ``(widths, ridges, the widest of them)``, zero past a width."""


class NestedSolver:
    """Solves with leading blocks of a factor, one for each of some rising widths."""

    def __init__(self, widths: Sequence[int], like: Tensor) -> None:
        units = torch.arange(widths[-1], device=like.device)
        self.used = (units < torch.tensor(widths, device=like.device)[:, None]).to(like.dtype)
        # Each block of columns, after the widths that reach into it.
        self.steps = [
            (slice(bisect_right(widths, block.start), None), block)
            for block in blocks(widths[-1], like.is_cpu)
        ]

    def forward_(self, lower: Tensor, v: Tensor) -> Tensor:
        """Turn ``(factors, widths, units)`` into R⁻ᵀv, where ``lower`` is Rᵀ."""
        for wide, block in self.steps:
            before, part = slice(block.start), v[:, wide, block]
            if block.start:
                part.baddbmm_(v[:, wide, before], lower[:, block, before].mT, alpha=-1)
            solved = solve_triangular(lower[:, block, block], part.mT, upper=False)
            torch.mul(solved.mT, self.used[wide, block], out=part)
        return v

    def backward_(self, lower: Tensor, v: Tensor) -> Tensor:
        """Turn ``(factors, widths, units)`` into R⁻¹v."""
        for wide, block in reversed(self.steps):
            before, part = slice(block.start), v[:, wide, block]
            part.copy_(solve_triangular(lower[:, block, block].mT, part.mT, upper=True).mT)
            if block.start:
                v[:, wide, before].baddbmm_(part, lower[:, block, before], alpha=-1)
        return v


def factorised(upper: Tensor, ridges: Tensor) -> Tensor:
    """The lower Cholesky factor for each ridge. One that cannot be trusted starts with NaN."""
    lower = upper.repeat(len(ridges), 1, 1).mT  # Column-major, so LAPACK works in place.
    diagonal = lower.diagonal(dim1=1, dim2=2).add_(ridges[:, None])
    _, info = cholesky_ex(lower, out=(lower, torch.empty_like(ridges, dtype=torch.int32)))
    diagonal[:, 0].masked_fill_((info != 0) | is_lost_in_rounding(ridges, upper.trace()), torch.nan)
    return lower


def _powers(train: Design, solver: NestedSolver, depth: int, ridges: Tensor) -> Tensor:
    """(λ(G + λ)⁻¹)ᵐ⁻¹β for m up to ``depth``, as ``(ridges × depth, widths, units)``."""
    (upper, moment), (count, units) = train.gram, solver.used.shape
    lower = factorised(upper[:units, :units], ridges)
    found = upper.new_empty(len(ridges), depth, count, units)
    # All widths share the first forward solve, since they start from one vector.
    shared = solve_triangular(lower, moment[:units, None], upper=False).mT
    last = solver.backward_(lower, torch.mul(shared, solver.used, out=found[:, 0]))
    for power in found.unbind(1)[1:]:
        torch.mul(last, ridges[:, None, None], out=power)
        last = solver.backward_(lower, solver.forward_(lower, power))
    return found.flatten(0, 1)


def _width_groups(widths: Sequence[int]) -> list[slice]:
    return [slice(i, i + WIDTHS_AT_ONCE) for i in range(0, len(widths), WIDTHS_AT_ONCE)]


def _trimmed(solutions: Tensor, widths: Sequence[int]) -> Solutions:
    """Cut ``(count, widths, units)`` so that most of its zeros fall away."""
    return [solutions[:, cut, : widths[cut][-1]].transpose(0, 1) for cut in _width_groups(widths)]


def by_cholesky(
    train: Design, ridges: Sequence[float], widths: Sequence[int]
) -> Iterator[Solutions]:
    """Yield β for a few ridges at a time, in order."""
    (upper, _), units, nodes = train.gram, widths[-1], shifts.nodes_for(ridges)
    solver = NestedSolver(widths, upper)
    size = batch_size(upper.device, 8 * units * (units + len(widths)), CPU_BATCH_BYTES)
    solve = 4 * sum(width**2 for width in widths) / units**3  # Its time, in factorisations.
    if len(ridges) * (1 + solve) <= len(nodes) * (1 + 2 * shifts.DEPTH * solve):
        for some in upper.new_tensor(ridges).split(size):
            yield _trimmed(_powers(train, solver, 1, some), widths)
        return
    weights = torch.from_numpy(shifts.weights_for(tuple(ridges))).to(upper.device)
    groups = [widths[cut] for cut in _width_groups(widths)]
    bases = [upper.new_empty(len(group), weights.shape[1], group[-1]) for group in groups]
    rooms = zip(*(basis.split(size * shifts.DEPTH, 1) for basis in bases), strict=True)
    for some, room in zip(upper.new_tensor(nodes).split(size), rooms, strict=True):
        found = _trimmed(_powers(train, solver, shifts.DEPTH, some), widths)
        for target, span in zip(room, found, strict=True):
            target.copy_(span)
    for some in weights.split(RIDGES_AT_ONCE):
        yield [some @ basis for basis in bases]


def by_qr(train: Design, ridges: Sequence[float], widths: Sequence[int]) -> Iterator[Solutions]:
    """The same from the R of H, for ridges that are lost in the rounding of HᵀH. It is slower."""
    reduced, units = torch.linalg.qr(torch.column_stack(train.whole), mode="r").R, widths[-1]
    solver = NestedSolver(widths, reduced)
    eye = torch.eye(train.width, train.width + 1, dtype=reduced.dtype, device=reduced.device)
    for ridge in ridges:
        factor = torch.linalg.qr(torch.cat([reduced, ridge**0.5 * eye]), mode="r").R[None, :units]
        beta = solver.backward_(factor[..., :units].mT, factor[:, None, :, -1] * solver.used)
        yield _trimmed(beta, widths)


def rmse(solutions: Solutions, validation: Design) -> Tensor:
    """The RMSE as ``(ridges, widths)``."""
    measure = _from_gram if len(validation) > validation.width else _from_rows
    errors = [measure(beta.flatten(0, 1), validation).view(len(beta), -1) for beta in solutions]
    return torch.cat(errors).div_(validation.total_weight).sqrt_().T


def _from_rows(beta: Tensor, validation: Design) -> Tensor:
    h, y = validation.whole
    return torch.addmm(y, beta, h[:, : beta.shape[1]].T, beta=-1).square_().sum(1)


def _from_gram(beta: Tensor, validation: Design) -> Tensor:
    """yᵀy + βᵀ(2Uβ − Dβ − 2Hᵀy), with U the upper triangle of HᵀH and D its diagonal."""
    (upper, moment), units = validation.gram, beta.shape[1]
    slope = torch.addcmul(moment[:units], beta, upper.diagonal()[:units], value=0.5)
    for block in blocks(units, beta.is_cpu):
        slope[:, block].addmm_(beta[:, : block.stop], upper[: block.stop, block], alpha=-1)
    return (validation.y.square().sum() - 2 * slope.mul_(beta).sum(1)).clamp_(min=0)
