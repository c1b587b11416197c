"""The second stage of the SVM solver: Newton steps, which converge even if ill-conditioned."""

import torch
from torch import Tensor

from rulkit.models.svm.problem import TOLERANCE, Dual

MOST_STEPS = 60
JITTER = 4e-15
"""Per row. Keeps the matrix of duplicate rows definite; it changes the steps, not the optimum."""


def _solve(factor: Tensor, b: Tensor) -> Tensor:
    return torch.cholesky_solve(b[..., None], factor)[..., 0]


def _centred_start(position: Tensor, barrier: Tensor) -> Tensor:
    """Return α/C and 1 − α/C, stacked, for a position that is smoothly clipped into (0, 1)."""
    both = torch.stack([position, 1 - position])
    root = (both.square() + 4 * barrier).sqrt() + both.abs()
    clipped = torch.where(both > 0, root / 2, 2 * barrier / root)
    return clipped / clipped.sum(0)


def interior_point(
    dual: Dual, total: Tensor, start: Tensor, error: Tensor, barrier: Tensor
) -> Tensor:
    """Solve each problem, with its own kernel and Σβ = ``total``, by Mehrotra's method.

    ``start`` is a guess at β and ``error`` one at y − Kβ − b, both ``(problems, rows)``.
    ``barrier`` is small if that start is good. An unsolved problem returns its start.
    """
    kernel, target, signs, C, epsilon = dual
    C = C[:, None]
    barrier = barrier[:, None]
    position = (signs * start[:, None]).clamp(min=0) / C + 10 * (signs * error[:, None] - epsilon)
    # Axis 0 holds the two bounds of α: its distance to each, and each one's Lagrange multiplier.
    distance = C * _centred_start(position, 10 * barrier)
    multiplier = C * barrier / distance
    inward = torch.stack([torch.ones_like(C), -torch.ones_like(C)])
    bias = torch.zeros_like(total)
    unit = C.clamp(max=1)
    each = (0, 2, 3)
    for _ in range(MOST_STEPS):
        beta = (signs * distance[0]).sum(1)
        residual = (target - bias)[:, None] - beta[:, None] @ kernel
        gain = signs * residual - epsilon
        excess = beta.sum(1, keepdim=True) - total
        at_bound = distance < multiplier * unit / 100
        violation = (
            ((distance * at_bound).sum(each) + excess[:, 0].abs()) / unit.flatten()
            + multiplier.masked_fill(at_bound, 0).amax(each)
            + (gain + multiplier[0] - multiplier[1]).abs().amax((1, 2))
        )
        unsolved = violation > TOLERANCE / 2
        if not unsolved.any():
            break

        # Eliminating all but Δβ and Δb leaves K plus a diagonal, bordered by ones.
        stiffness = multiplier / distance
        compliance = 1 / stiffness.sum(0)
        row_compliance = compliance.sum(1, keepdim=True)
        share = compliance / row_compliance
        matrix = kernel.clone()
        matrix.diagonal(0, 1, 2).add_(1 / row_compliance[:, 0] + JITTER * beta.shape[1])
        factor = torch.linalg.cholesky_ex(matrix).L
        per_bias = _solve(factor, torch.ones_like(beta))
        aim = torch.zeros_like(multiplier)
        for predicting in (True, False):
            pull = signs * (gain + aim[0] - aim[1])
            d_beta = _solve(factor, (share * pull).sum(1))
            d_bias = (d_beta.sum(1, keepdim=True) + excess) / per_bias.sum(1, keepdim=True)
            d_beta = d_beta - d_bias * per_bias
            # The part of the step that moves from one α of a row to its other α. This form loses
            # no digits when one compliance is huge.
            trade = compliance * share.flip(1) * (pull - pull.flip(1))
            d_distance = inward * signs * (share * d_beta[:, None] + trade)
            d_multiplier = aim - multiplier - stiffness * d_distance
            steepest = torch.minimum(d_distance / distance, d_multiplier / multiplier).amin(
                each, keepdim=True
            )
            length = -0.995 / steepest.clamp(max=-0.995)
            moved = distance.addcmul(length, d_distance), multiplier.addcmul(length, d_multiplier)
            if predicting:
                gap, next_gap = (
                    (a * b).mean(each, keepdim=True) for a, b in ((distance, multiplier), moved)
                )
                aim = (gap * (next_gap / gap) ** 3 - d_distance * d_multiplier) / distance
        distance = torch.where(unsolved[:, None, None], moved[0], distance)
        multiplier = torch.where(unsolved[:, None, None], moved[1], multiplier)
        bias = torch.where(unsolved[:, None], bias + length[0, :, 0] * d_bias, bias)
    alpha = torch.where(at_bound[1], C, distance[0].clamp(max=C)).masked_fill(at_bound[0], 0)
    return torch.where(violation[:, None] <= TOLERANCE, (signs * alpha).sum(1), start)
