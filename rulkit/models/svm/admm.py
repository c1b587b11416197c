"""The first stage of the SVM solver: cheap steps that share one inverse between values of C."""

import torch
from torch import Tensor

from rulkit.models.svm.problem import Dual

CYCLE = 10
"""The steps between two tests for convergence. Each test has to wait for a GPU."""
FEWEST_CYCLES = 2
MOST_CYCLES = 30
RELAXATION = 1.8
LAUNCHES = 2e9
"""The arithmetic that a GPU could do while it launches one cycle's kernels, roughly."""


def _smoother(kernel: Tensor, rho: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return M and s such that x = vM + cs minimises ½xᵀKx + ½Σρ(x − v)² subject to Σx = c."""
    # Products of tiny entries would be denormal in float32, which slows a CPU severely.
    matrix = kernel.to(dtype, copy=True).clamp_(min=torch.finfo(dtype).eps / 100)
    matrix.diagonal(0, 1, 2).add_(rho[:, 0])
    # The inverse is symmetric, and its transpose has the layout that multiplies fastest.
    inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(matrix).L).mT
    sums = inverse.sum(1, keepdim=True)
    spread = sums / sums.sum(2, keepdim=True)
    return inverse.addcmul_(sums.mT, spread, value=-1).mul_(rho.mT.to(dtype)), spread


def admm(
    dual: Dual, typical_C: float, beta: Tensor, error: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Improve β by the alternating direction method of multipliers, in Douglas-Rachford form.

    ``error`` estimates y − Kβ − b. Returns the new β, which is inside its box but need not be
    optimal, the new ``error``, and the size of the last step as ``(kernels, problems)``.
    """
    rows = beta.shape[-1]
    # The penalty ρ should be near error/β. That is about 1/C for a row in a crowd, and about 1
    # for a row with no close neighbour. Any ρ converges; these constants were the fastest.
    # A regression has two signs per row, and a classification one.
    typical_error = 0.06 if dual.signs.shape[1] == 2 else 1.0
    least_rho = max(typical_error / typical_C, 1e-6)
    nearest = dual.kernel.topk(min(2, rows)).values[:, None, :, -1]
    rho = least_rho + (1 - nearest).square() / 2
    # Each cycle corrects a float64 residual, so a float32 inverse costs no accuracy as long as
    # it can hold the condition number, which is at most rows/ρ.
    dtype = torch.float32 if rows / least_rho < 2e6 else torch.float64
    smoother, spread = _smoother(dual.kernel, rho, dtype)
    low, high = dual.bounds()
    tube = -dual.epsilon / rho, dual.epsilon / rho

    def shrink(u: Tensor) -> Tensor:
        return (u - u.clamp(*tube)).clamp_(low, high)

    u = beta + error / rho
    for cycle in range(MOST_CYCLES + 1):
        beta = shrink(u)
        residual = dual.residual(beta)
        error = rho * (u - beta)
        if cycle:
            # The second stage would factorise each unsolved problem's free rows. ADMM goes on
            # only while all its cycles so far have cost less than that.
            left = ~dual.solved(beta, residual) * (dual.free(beta).sum(-1) + 1) ** 3
            cost = max(4 * CYCLE * len(beta) * rows**2, 0 if beta.is_cpu else LAUNCHES)
            worth = left.sum().item() / cost
            if not worth or cycle >= min(max(worth, FEWEST_CYCLES), MOST_CYCLES):
                break
        anchor = beta - (residual - (residual - error).mean(-1, keepdim=True)) / rho
        base = beta - beta.sum(-1, keepdim=True) * spread
        for _ in range(CYCLE):
            beta = shrink(u)
            reflected = u.lerp(beta, 2).sub_(anchor).to(dtype)
            step = (base - beta).add_(reflected @ smoother)
            u = u.add(step, alpha=RELAXATION)
    return beta, error, step.square().mean(-1).sqrt()
