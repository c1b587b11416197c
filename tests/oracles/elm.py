"""The ELM grid by a singular value decomposition, which never forms HᵀH."""

from collections.abc import Sequence

import numpy as np


def by_svd(data: Sequence[np.ndarray], C: Sequence[float], L: Sequence[int]) -> np.ndarray:
    """Given H, y and the same for validation, return the RMSE as ``(len(C), len(L))``."""
    h, y, h_val, y_val = data
    scores = []
    for width in L:
        u, s, vt = np.linalg.svd(h[:, :width], full_matrices=False)
        beta = vt.T @ ((s * (y @ u))[:, None] / (s[:, None] ** 2 + 1 / np.asarray(C)))
        scores.append(np.sqrt(np.mean((h_val[:, :width] @ beta - y_val[:, None]) ** 2, 0)))
    return np.stack(scores, 1)
