"""Ridge regression, β = (I/C + HᵀH)⁻¹Hᵀy, by whichever form suits the rows and the ridge."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from rulkit.models.elm import by_columns, by_rows
from rulkit.models.elm.by_columns import Solutions, by_cholesky, by_qr, factorised
from rulkit.models.elm.design import Design, is_lost_in_rounding


def _has_few_rows(train: Design, width: int) -> bool:
    """Whether the rows × rows form is the faster one.

    A GPU decomposes only one matrix at a time, so there it needs far fewer rows to be faster.
    """
    return len(train) < width * (0.36 if train.x.is_cpu else 0.02)


def ridge_weights(train: Design, ridge: float) -> Tensor:
    """Return β for all of H's columns."""
    if _has_few_rows(train, train.width):
        h, y = train.whole
        lower = factorised(h @ h.T, h.new_tensor([ridge]))[0]
        beta = torch.cholesky_solve(y[:, None], lower).T @ h
    else:
        ((beta,),) = by_cholesky(train, [ridge], [train.width])
    if beta.isnan().any():
        ((beta,),) = by_qr(train, [ridge], [train.width])
    return beta.flatten().clone()


def _cannot_fail(train: Design, ridge: float) -> bool:
    """Whether a ridge lies so far above the rounding that a GPU need not be waited for to check.

    A sigmoid is below 1, so the trace of HᵀH is below rows × width.
    """
    most_trace = train.total_weight * train.width
    return train.layer is not None and ridge > 1000 * torch.finfo(train.dtype).eps * most_trace


def _measured(batches: Iterable[Solutions], validations: Sequence[Design]) -> Tensor:
    return torch.cat(
        [torch.stack([by_columns.rmse(b, v) for v in validations]) for b in batches], 1
    )


def _rmse(
    train: Design, validations: Sequence[Design], ridges: list[float], widths: list[int]
) -> Tensor:
    """Like ``ridge_rmse``, for ridges in falling order and widths in rising order."""
    if _has_few_rows(train, widths[-1]):
        errors = by_rows.rmse(train, validations, ridges, widths)
    else:
        errors = _measured(by_cholesky(train, ridges, widths), validations)
    if _cannot_fail(train, ridges[-1]) or not errors.isnan().any():
        return errors
    # The smallest ridges could not be factorised, and need QR. Their NaN has spread to the
    # solutions that ``shifts`` derives from them, so the larger ridges are solved again too.
    trace = torch.linalg.vector_norm(train.whole[0]) ** 2
    safe = len(ridges) - max(1, int(is_lost_in_rounding(trace.new_tensor(ridges), trace).sum()))
    parts = [_rmse(train, validations, ridges[:safe], widths)] if safe else []
    parts.append(_measured(by_qr(train, ridges[safe:], widths), validations))
    return torch.cat(parts, 1)


def _arranged(values: Tensor, dim: int, solved: list, asked: list) -> Tensor:
    if solved == asked:
        return values
    places = {key: place for place, key in enumerate(solved)}
    return values.index_select(dim, torch.tensor([places[k] for k in asked], device=values.device))


def ridge_rmse(
    train: Design, validations: Sequence[Design], C: Sequence[float], L: Sequence[int]
) -> Tensor:
    """Return the RMSE on the first L columns, as ``(validations, len(C), len(L))``."""
    asked = [1 / c for c in C]
    ridges, widths = sorted(set(asked), reverse=True), sorted(set(L))
    errors = _rmse(train, validations, ridges, widths)
    return _arranged(_arranged(errors, 1, ridges, asked), 2, widths, list(L))
