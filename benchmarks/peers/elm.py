"""The ELM grid by other means. Each returns the validation RMSE, ``(len(C), len(L))``."""

import contextlib
import io
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import ThreadpoolController

_BLAS = ThreadpoolController().select(user_api="blas")

Data = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def _rmse(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean((predicted.T - y) ** 2, axis=-1))


def _rmse_by_set(predicted: np.ndarray, y: np.ndarray, cuts: Sequence[int]) -> list[np.ndarray]:
    return [_rmse(predicted[rows], y[rows]) for rows in map(slice, [0, *cuts], [*cuts, None])]


def _solved(square: np.ndarray, right: np.ndarray, C: Sequence[float]) -> np.ndarray:
    """(square + I/C)⁻¹·right, a column for each C."""
    values, vectors = np.linalg.eigh(square)
    return vectors @ ((right @ vectors)[:, None] / (values[:, None] + 1 / np.asarray(C)))


def by_eigh(
    data: Data,
    C: Sequence[float],
    L: Sequence[int],
    cuts: Sequence[int] = (),
    gram: np.ndarray | None = None,
) -> np.ndarray:
    """One Gram matrix, and one eigendecomposition per L.

    ``cuts`` splits the validation rows into sets, which are the result's first axis.
    """
    h, y, h_val, y_val = data
    gram, moment, scores = h.T @ h if gram is None else gram, y @ h, []
    for width in L:
        beta = _solved(gram[:width, :width], moment[:width], C)
        scores.append(_rmse_by_set(h_val[:, :width] @ beta, y_val, cuts))
    return np.stack(scores, -1)


def by_rows(
    data: Data, C: Sequence[float], L: Sequence[int], cuts: Sequence[int] = ()
) -> np.ndarray:
    """The same with rows × rows matrices, to which each L adds its new columns."""
    h, y, h_val, y_val = data
    kernel, cross, scores = np.zeros((len(h), len(h))), np.zeros((len(h_val), len(h))), []
    for new in map(slice, [0, *L], L):
        kernel += h[:, new] @ h[:, new].T
        cross += h_val[:, new] @ h[:, new].T
        predicted = cross @ _solved(kernel, y, C)
        scores.append(_rmse_by_set(predicted, y_val, cuts))
    return np.stack(scores, -1)


def by_smaller_side(
    data: Data, C: Sequence[float], L: Sequence[int], cuts: Sequence[int] = (), **known: np.ndarray
) -> np.ndarray:
    """For each of the rising L, whichever of those two forms has the smaller matrix."""
    h, y, h_val, y_val = data
    narrow, wide = [w for w in L if w <= len(h)], [w for w in L if w > len(h)]
    parts = [by_rows(data, C, wide, cuts)] if wide else []
    if narrow:
        parts.insert(0, by_eigh((h[:, : narrow[-1]], y, h_val, y_val), C, narrow, cuts, **known))
    return np.concatenate(parts, -1)


def threaded(data: Data, C: Sequence[float], L: Sequence[int]) -> np.ndarray:
    """The same with the widths dealt out to the cores, since one ``eigh`` hardly uses a second."""
    h = data[0]
    cores, narrow = os.cpu_count() or 1, [w for w in L if w <= len(h)]
    gram = h[:, : max(narrow, default=0)].T @ h[:, : max(narrow, default=0)]

    def share(first: int) -> np.ndarray:
        return by_smaller_side(data, C, L[first::cores], gram=gram)

    scores = np.empty((1, len(C), len(L)))
    with _BLAS.limit(limits=1), ThreadPoolExecutor(cores) as pool:
        for first, part in enumerate(pool.map(share, range(min(cores, len(L))))):
            scores[..., first::cores] = part
    return scores


def by_sklearn(data: Data, C: Sequence[float], L: Sequence[int]) -> np.ndarray:
    from sklearn.linear_model import Ridge

    h, y, h_val, y_val = data

    def score(c: float, width: int) -> np.ndarray:
        model = Ridge(1 / c, fit_intercept=False).fit(h[:, :width], y)
        return _rmse(model.predict(h_val[:, :width]), y_val)

    return np.array([[score(c, width) for width in L] for c in C])


def by_hpelm(data: Data, layer: np.ndarray, C: Sequence[float], L: Sequence[int]) -> np.ndarray:
    """Takes features, not activations. Its sigmoid is 1/(1 + exp(z)), so the layer is negated."""
    import hpelm

    x, y, x_val, y_val = data

    def score(c: float, width: int) -> np.ndarray:
        model = hpelm.ELM(x.shape[1], 1, norm=1 / c, batch=len(x), accelerator="basic")
        model.add_neurons(width, "sigm", -layer[:width, :-1].T, -layer[:width, -1])
        model.train(x, y[:, None], "r")
        return _rmse(model.predict(x_val)[:, 0], y_val)

    with contextlib.redirect_stdout(io.StringIO()):
        return np.array([[score(c, width) for width in L] for c in C])
