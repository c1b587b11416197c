"""RReliefF in NumPy, straight from its formula."""

from collections.abc import Callable

import numpy as np


def scale(v: np.ndarray) -> np.ndarray:
    spread = np.ptp(v, axis=0)
    return (v - v.min(0)) / np.where(spread > 0, spread, 1)


def numpy_rrelieff(
    x: np.ndarray,
    y: np.ndarray,
    queries: np.ndarray,
    neighbours: Callable,
    w: np.ndarray | None = None,
) -> np.ndarray:
    """``neighbours`` takes the scaled rows and returns ``(len(queries), k)`` row numbers."""
    x, y = scale(x), scale(y)
    near = neighbours(x)
    w = np.full(near.shape[1], 1 / near.shape[1]) if w is None else w
    delta_y, delta_a = np.abs(y[near] - y[queries, None]), np.abs(x[near] - x[queries, None])
    n_y = (delta_y * w).sum()
    n_a = w @ delta_a.sum(0)
    n_ya = np.tensordot(delta_y * w, delta_a)
    return n_ya / n_y - (n_a - n_ya) / (len(queries) - n_y)
