"""RReliefF in NumPy, on the neighbour searches of SciPy and scikit-learn.

``queries`` are the rows whose neighbours are found. Ties fall as each library leaves them.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors


def scale(v: np.ndarray) -> np.ndarray:
    spread = np.ptp(v, axis=0)
    return (v - v.min(0)) / np.where(spread > 0, spread, 1)


def scipy_neighbours(x: np.ndarray, k: int, queries: np.ndarray) -> np.ndarray:
    def search(rows: np.ndarray) -> np.ndarray:
        distances = cdist(x[rows], x, "cityblock")
        distances[np.arange(len(rows)), rows] = np.inf
        return np.argpartition(distances, k)[:, :k].copy()  # A view would keep all of it.

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.concatenate(list(pool.map(search, np.array_split(queries, len(queries) // 64))))


def sklearn_neighbours(x: np.ndarray, k: int, queries: np.ndarray, algorithm: str) -> np.ndarray:
    """The nearest row of all is dropped as the query itself, so rows must be distinct."""
    search = NearestNeighbors(n_neighbors=k + 1, metric="manhattan", algorithm=algorithm, n_jobs=-1)
    return search.fit(x).kneighbors(x[queries], return_distance=False)[:, 1:]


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
