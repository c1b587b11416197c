"""What a PyTorch user would write for the ELM grid and for RReliefF, on either device."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

Solve = Callable[[Tensor, Tensor, Tensor], Tensor]
"""(square, right, ridges) -> (square + ridge·I)⁻¹·right, a row for each ridge."""


def by_cholesky(square: Tensor, right: Tensor, ridges: Tensor) -> Tensor:
    eye = torch.eye(len(square), dtype=square.dtype, device=square.device)
    lower, _ = torch.linalg.cholesky_ex(square + ridges[:, None, None] * eye)
    return torch.cholesky_solve(right[:, None], lower)[..., 0]


def by_eigh(square: Tensor, right: Tensor, ridges: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(square)
    return (right @ vectors / (values + ridges[:, None])) @ vectors.T


def elm_grid(solve: Solve, data: Sequence[Tensor], C: Sequence[float], L: Sequence[int]) -> Tensor:
    """One solve per L, in the rows × rows form once L passes the rows. L must rise."""
    h, y, h_val, y_val = data
    ridges, narrow = 1 / h.new_tensor(C), h[:, : len(h)]
    gram, moment, predictions = narrow.T @ narrow, y @ narrow, []
    kernel = cross = h.new_zeros(())
    done = 0
    for width in L:
        if width <= len(h):
            predicted = solve(gram[:width, :width], moment[:width], ridges) @ h_val[:, :width].T
        else:
            new, done = slice(done, width), width
            kernel = kernel + h[:, new] @ h[:, new].T
            cross = cross + h_val[:, new] @ h[:, new].T
            predicted = solve(kernel, y, ridges) @ cross.T
        predictions.append((predicted - y_val).square().mean(1).sqrt())
    return torch.stack(predictions, 1)


def cdist(queries: Tensor, x: Tensor) -> Tensor:
    return torch.cdist(queries, x, p=1)


@cache
def _compiled() -> Callable[[Tensor, Tensor], Tensor]:
    return torch.compile(lambda queries, x: (queries[:, None] - x).abs().sum(2), dynamic=False)


def compiled(queries: Tensor, x: Tensor) -> Tensor:
    """The first call at each shape compiles."""
    return _compiled()(queries, x)


def rrelieff(
    distances: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor, k: int = 10
) -> Tensor:
    """Distances are float32, so near ties may fall the other way. Rows must be distinct."""
    x, y = ((v - v.amin(0)) / (v.amax(0) - v.amin(0)).clamp(min=1e-300) for v in (x, y))
    single = x.float()
    blocks = single.split(500 if x.is_cpu else 8192)
    near = torch.cat([distances(q, single).topk(k + 1, largest=False).indices for q in blocks])
    delta_y, delta_a = (y[near[:, 1:]] - y[:, None]).abs(), (x[near[:, 1:]] - x[:, None]).abs()
    n_y, n_a, n_ya = delta_y.sum(), delta_a.sum((0, 1)), torch.tensordot(delta_y, delta_a)
    return n_ya / n_y - (n_a - n_ya) / (k * len(x) - n_y)
