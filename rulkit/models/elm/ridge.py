"""Ridge regression, β = (I/C + HᵀH)⁻¹Hᵀy, by whichever form suits the rows and the ridge."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from rulkit.models.elm import by_rows
from rulkit.models.elm.by_columns import by_cholesky, by_qr, factorised, rmse
from rulkit.models.elm.design import Design

FEW_ROWS_PER_UNIT = 0.36
"""With fewer rows than this for each hidden unit, the rows × rows form is the faster one."""


def ridge_weights(train: Design, ridge: float) -> Tensor:
    """Return β for all of H's columns."""
    if len(train) < FEW_ROWS_PER_UNIT * train.width:
        h, y = train.whole
        (lower,) = factorised(h @ h.T, h.new_tensor([ridge]))
        beta = torch.cholesky_solve(y[:, None], lower).T @ h
    else:
        (beta,) = by_cholesky(train, [ridge], [train.width])
    if beta.isnan().any():
        (beta,) = by_qr(train, [ridge], [train.width])
    return beta.flatten()


def _cannot_fail(train: Design, ridge: float) -> bool:
    """Whether a ridge lies so far above the rounding that a GPU need not be waited for to check.

    A sigmoid is below 1, so the trace of HᵀH is below rows × width.
    """
    most_trace = train.total_weight * train.width
    return train.layer is not None and ridge > 1000 * torch.finfo(train.dtype).eps * most_trace


def _measured(batches: Iterable[Tensor], validations: Sequence[Design]) -> Tensor:
    by_batch = [torch.stack([rmse(beta, rows) for rows in validations]) for beta in batches]
    return torch.cat(by_batch, 1)


def ridge_rmse(
    train: Design, validations: Sequence[Design], C: Sequence[float], L: Sequence[int]
) -> Tensor:
    """Return the RMSE on the first L columns, as ``(validations, len(C), len(L))``."""
    ridges = [1 / c for c in C]
    widths = sorted(set(L))
    # The rows × rows form has many small steps, which would keep a GPU waiting.
    if train.x.is_cpu and len(train) < FEW_ROWS_PER_UNIT * widths[-1]:
        errors = by_rows.rmse(train, validations, ridges, widths)
    else:
        errors = _measured(by_cholesky(train, ridges, widths), validations)
    if not _cannot_fail(train, min(ridges)) and errors.isnan().any():
        errors = _measured(by_qr(train, ridges, widths), validations)
    return errors if widths == L else errors[..., [widths.index(width) for width in L]]
