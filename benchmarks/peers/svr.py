"""The SVR grid by scikit-learn, with one process per core."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import euclidean_distances, root_mean_squared_error
from sklearn.svm import SVR

SETTINGS = {"epsilon": 0.01, "tol": 2e-3}
"""Looser than the default tolerance. At 3e-3 an RMSE on real rows is more than 1e-3 off."""
Data = Sequence[np.ndarray]
"""x, y, x_val, y_val."""


def intelex(**settings: Any) -> Any:
    """One thread per fit: on small sets that is faster than its own threading."""
    from sklearnex.svm import SVR

    return SVR(**settings, n_jobs=1)


def by_point(
    regressor: Callable[..., Any], data: Data, C: Sequence[float], gamma: Sequence[float]
) -> np.ndarray:
    """Fit each point alone. The slowest come first, so that no core idles at the end."""
    x, y, x_val, y_val = data

    def score(c: float, width: float) -> float:
        model = regressor(C=c, gamma=width, **SETTINGS).fit(x, y)
        return root_mean_squared_error(y_val, model.predict(x_val))

    scores = Parallel(-1)(delayed(score)(c, width) for c in C[::-1] for width in gamma)
    return np.reshape(scores, (len(C), -1))[::-1]


def by_kernel(data: Data, C: Sequence[float], gamma: Sequence[float]) -> np.ndarray:
    """Compute each kernel once, and stop raising C when no multiplier is at its bound."""
    x, y, x_val, y_val = data

    def scores(width: float) -> list[float]:
        exponents = (-width * euclidean_distances(rows, x, squared=True) for rows in (x, x_val))
        kernel, kernel_val = (np.exp(exponent.clip(-40)) for exponent in exponents)
        column = []
        for c in C:
            model = SVR(kernel="precomputed", C=c, **SETTINGS).fit(kernel, y)
            column.append(root_mean_squared_error(y_val, model.predict(kernel_val)))
            if np.abs(model.dual_coef_).max() < c:
                break
        return column + column[-1:] * (len(C) - len(column))

    return np.transpose(Parallel(-1, batch_size=1)(map(delayed(scores), gamma)))
