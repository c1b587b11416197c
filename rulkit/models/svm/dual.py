"""Solving the SVM's dual for many kernels and values of C at once.

Values of C are taken in rising tiers. ADMM steps through a tier with one inverse per kernel,
which solves the well-conditioned problems. For the others it shows which rows matter, and an
interior-point method finishes on those rows alone, for all tiers at once.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from rulkit.devices import batch_size
from rulkit.errors import InputError
from rulkit.models.svm.admm import admm
from rulkit.models.svm.interior import interior_point
from rulkit.models.svm.problem import Dual

TIER_SPAN = 20
"""Values of C within this factor share an inverse."""
MARGINS = (0.02, 0.1, 1.0)
"""The share of all rows that joins the free ones in each attempt to finish a problem."""


def _tiers(C: list[float]) -> Iterator[list[float]]:
    while C:
        yield (tier := [c for c in C if c <= TIER_SPAN * C[0]])
        C = C[len(tier) :]


def _refine(
    dual: Dual, beta: Tensor, error: Tensor, pending: Tensor, margin: float, barrier: Tensor
) -> None:
    """Solve the pending problems in place, on their free rows and those nearest to being free."""
    rows = beta.shape[-1]
    residual = dual.residual(beta)
    inside_tube = dual.epsilon - (dual.signs * error[:, :, None]).amax(2)
    slack = torch.where(beta == 0, inside_tube, beta.sign() * error - dual.epsilon)
    slack.masked_fill_(dual.free(beta), -math.inf)
    sizes = (1.05 * (slack < 0).sum(-1) + margin * rows + 16).long().clamp(max=rows) * pending
    sizes, order = sizes.flatten().sort(descending=True)
    waiting = [size for size in sizes.tolist() if size]
    start = 0
    while start < len(waiting):
        size = waiting[start]
        stop = min(len(waiting), start + batch_size(beta.device, 32 * size**2, 8 * 2**20))
        k = order[start:stop] // beta.shape[1]
        p = order[start:stop] % beta.shape[1]
        chosen = slack[k, p].topk(size, largest=False).indices.sort().values
        at = k[:, None], p[:, None], chosen
        kernel = dual.kernel[k[:, None, None], chosen[:, :, None], chosen[:, None]]
        old = beta[at]
        # The other rows stay where they are, and so become part of the target and of the total.
        target = residual[at] + (old[:, None] @ kernel)[:, 0]
        total = old.sum(1, keepdim=True) - beta[k, p].sum(1, keepdim=True)
        signs = dual.signs[p].take_along_dim(chosen[:, None], 2)
        part = Dual(kernel, target, signs, dual.C[p], dual.epsilon)
        beta[at] = interior_point(part, total, old, error[at], barrier[k, p, None])
        start = stop


def _first_stage(dual: Dual, rising: list[float], targets: int) -> list[Tensor]:
    """Return ADMM's β, errors and last step sizes. Each tier starts from the one below."""
    starts = list(dual.kernel.new_zeros(2, len(dual.kernel), targets, dual.kernel.shape[1]))
    found = []
    done = 0
    for tier in _tiers(rising):
        own = slice(done, done := done + len(tier) * targets)
        part = Dual(dual.kernel, dual.target[own], dual.signs[own], dual.C[own], dual.epsilon)
        typical_C = math.sqrt(tier[0] * tier[-1])
        found.append(admm(part, typical_C, *(start.repeat(1, len(tier), 1) for start in starts)))
        starts = [values[:, -targets:] for values in found[-1][:2]]
    return [torch.cat(by_tier, 1) for by_tier in zip(*found, strict=True)]


def _second_stage(dual: Dual, beta: Tensor, error: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    """Finish ADMM's β in place. Return its residual, and which problems could not be solved."""
    barrier = (1e-8 + 0.05 * step / dual.C[:, 0]).clamp(max=0.01)
    for attempt, margin in enumerate([*MARGINS, None]):
        residual = dual.residual(beta)
        pending = ~dual.solved(beta, residual)
        if not margin or not pending.any():
            break
        if attempt:  # A barrier this high starts in the middle of the box, whatever the guess.
            error = (residual - dual.bias(residual)).clamp(-1, 1)
            barrier = (1 + dual.C.mT).expand_as(barrier)
        _refine(dual, beta, error, pending, margin, barrier)
    return residual, pending


def solve_dual(
    kernel: Tensor, target: Tensor, signs: Tensor, C: Sequence[float], epsilon: float
) -> tuple[Tensor, Tensor]:
    """Solve ``Dual`` for each kernel, each C and each target ``(targets, rows)``, in float64.

    Returns β as ``(kernels, len(C), targets, rows)``, and the bias without the last axis.
    """
    # The problem scales with the target, so tolerances are set once for a range of 1.
    low, high = torch.stack(target.aminmax()).tolist()
    centre = (low + high) / 2
    scale = high - low or 1.0
    target = (target - centre) / scale
    rising = sorted({c / scale for c in C})
    bound = target.new_tensor(rising).repeat_interleave(len(target))[:, None]
    tasks = target.repeat(len(rising), 1), signs.repeat(len(rising), 1, 1)
    dual = Dual(kernel, *tasks, bound, epsilon / scale)
    beta, error, step = _first_stage(dual, rising, len(target))
    residual, unsolved = _second_stage(dual, beta, error, step)
    if unsolved.any():
        least = float(bound[unsolved.any(0)][0]) * scale
        raise InputError(f"C={least:g}: the SVM did not converge; lower C, or scale the features")
    order = [rising.index(c / scale) for c in C]
    beta, bias = (v.unflatten(1, (len(rising), -1))[:, order] for v in (beta, dual.bias(residual)))
    return beta * scale, bias[..., 0] * scale + centre
