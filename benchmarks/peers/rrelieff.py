"""The neighbour searches of SciPy and scikit-learn, for RReliefF in NumPy.

``queries`` are the rows whose neighbours are found. Ties fall as each library leaves them.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors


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
