"""``+experiment=elm_grid data=pronostia`` as a pandas, NumPy and scikit-learn script.

It runs a search per core, and shares the work that folds have in common as we do. It scores every
point on all rows or, with ``halving``, saves work as we do: by successive halving on a sample.
Run it as ``python -m benchmarks.peers.pipeline exhaustive|halving OUTPUT.csv BEARING_FOLDER...``.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.preprocessing import MinMaxScaler
from threadpoolctl import threadpool_limits

from benchmarks.peers.elm import by_smaller_side
from benchmarks.peers.rrelieff import scipy_neighbours
from tests.oracles.features import threaded_features
from tests.oracles.rrelieff import numpy_rrelieff

C, L, COUNTS = 2.0 ** np.arange(-24, 26), range(10, 1001, 10), range(10, 61, 10)
Names = tuple[str, ...]
Rows = tuple[np.ndarray, np.ndarray]


def read(folder: Path) -> np.ndarray:
    paths = sorted(folder.glob("acc_*.csv"))
    options = {"header": None, "usecols": [4], "dtype": np.float32, "na_filter": False}
    options["sep"] = ";" if ";" in paths[0].read_text() else ","
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.stack(list(pool.map(lambda p: pd.read_csv(p, **options)[4].to_numpy(), paths)))


@cache
def layer(features: int) -> np.ndarray:
    """The numbers that PyTorch draws from seed 0, so that the answers can be compared."""
    words = np.random.RandomState(0).randint(2**32, size=(1000, features + 1, 2), dtype=np.uint64)
    uniform = ((words[..., 0] << 32 | words[..., 1]) & (2**53 - 1)) / 2**53
    return np.column_stack([2 * uniform[:, :-1] - 1, uniform[:, -1]])


def held_out(names: Names) -> list[tuple[Names, Names]]:
    count = len(names) if len(names) <= 7 else 5
    groups = [names[fold::count] for fold in range(count)]
    return [(tuple(name for name in names if name not in group), group) for group in groups]


def leverage_sample(x: np.ndarray, count: int) -> Rows:
    """Return row numbers, and the square roots of their weights."""
    if len(x) <= count:
        return np.arange(len(x)), np.ones(len(x))
    z = np.nan_to_num((x - x.mean(0)) / x.std(0, ddof=1))
    leverage = (z @ np.linalg.inv(z.T @ z + 1e-5 * len(z) * np.eye(z.shape[1])) * z).sum(1)
    chance = 0.7 * leverage / leverage.sum() + 0.3 / len(x)
    for _ in range(3):
        chance = np.minimum(1, chance * count / chance.sum())
    chance *= count / chance.sum()
    rows = np.searchsorted(chance.cumsum(), np.arange(0.5, count))
    return rows, np.sqrt(len(x) / (1 / chance[rows]).sum() / chance[rows])


def by_cholesky(train: Rows, held: Rows, cuts: np.ndarray, Cs: list, widths: range) -> np.ndarray:
    """One factorisation per C serves every width."""
    (h, y), (h_val, y_val), scores = train, held, []
    gram, used = h.T @ h, np.arange(h.shape[1])[:, None] < np.array(widths)
    for c in Cs:
        upper = cholesky(gram + np.eye(len(gram)) / c, check_finite=False)
        forward = solve_triangular(upper, y @ h, trans="T", check_finite=False)
        beta = solve_triangular(upper, forward[:, None] * used, check_finite=False)
        squares = np.split((h_val @ beta - y_val[:, None]) ** 2, cuts)
        scores.append([np.sqrt(part.mean(0)) for part in squares])
    return np.stack(scores, 1)


class Pipeline:
    """The features of all bearings, and what has been fitted to each training set."""

    def __init__(self, folders: list[Path], halving: bool) -> None:
        self.x = {folder.name: threaded_features(read(folder)).astype(float) for folder in folders}
        self.y = {name: np.arange(1, len(x) + 1) / len(x) for name, x in self.x.items()}
        self.halving, self.ranked, self.rows = halving, cache(self._ranked), cache(self._rows)

    def _rows(self, names: Names, most: int | None = None) -> tuple[np.ndarray, ...]:
        x, y = (np.concatenate([of[name] for name in names]) for of in (self.x, self.y))
        rows, roots = leverage_sample(x, most if most and self.halving else len(x))
        return x[rows], y[rows], roots

    def _ranked(self, train: Names) -> tuple[MinMaxScaler, np.ndarray]:
        x, y, _ = self.rows(train)
        every = np.arange(len(y))
        weights = numpy_rrelieff(x, y, every, lambda v: scipy_neighbours(v, 10, every))
        return MinMaxScaler().fit(x), np.argsort(-weights, kind="stable")

    def hidden(self, train: Names, x: np.ndarray, count: int, width: int) -> np.ndarray:
        (scaler, order), units = self.ranked(train), layer(count)[:width]
        return expit(scaler.transform(x)[:, order[:count]] @ units[:, :-1].T + units[:, -1])

    def errors(self, train: Names, names: Names, count: int, Cs: list, widths: range) -> np.ndarray:
        """Return the RMSE of each named bearing, as ``(names, Cs, widths)``."""
        x, y, roots = self.rows(train, 4000)
        fitted = self.hidden(train, x, count, widths[-1]) * roots[:, None], y * roots
        parts = [self.rows((name,), 600) for name in names]
        x, y = (np.concatenate([part[i] for part in parts]) for i in (0, 1))
        roots = np.concatenate([r / np.sqrt(np.mean(r**2)) for *_, r in parts])
        held = self.hidden(train, x, count, widths[-1]) * roots[:, None], y * roots
        cuts = np.cumsum([len(part[1]) for part in parts])[:-1]
        if len(Cs) == len(C):
            return by_smaller_side((*fitted, *held), Cs, widths, cuts)
        return by_cholesky(fitted, held, cuts, Cs, widths)

    def score(self, scores: dict[Names, np.ndarray], tried: dict, first: int, stop: int) -> None:
        """Fill in some widths for the (count, C) that each set tries, given by their places."""
        jobs: dict[tuple[Names, int], tuple[dict, dict]] = {}
        for names, candidates in tried.items():
            for (train, group), (n, c) in product(held_out(names), candidates):
                bearings, Cs = jobs.setdefault((train, n), ({}, {}))
                bearings.update(dict.fromkeys(group))
                Cs[c] = C[c]
                self.ranked(train)  # It has threads of its own.

        def solve(job: tuple[Names, int]) -> dict:
            (train, n), (names, Cs) = job, jobs[job]
            found = self.errors(train, tuple(names), COUNTS[n], list(Cs.values()), L[first:stop])
            return dict(
                zip(product([job], names, Cs), found.reshape(-1, stop - first), strict=True)
            )

        with threadpool_limits(1, "blas"), ThreadPoolExecutor(os.cpu_count()) as pool:
            errors = {key: row for part in pool.map(solve, jobs) for key, row in part.items()}
        for names, candidates in tried.items():
            for n, c in candidates:
                folds = held_out(names)
                rows = [errors[(train, n), name, c] for train, group in folds for name in group]
                scores[names][n, c, first:stop] = np.mean(rows, 0)

    def search(self, sets: list[Names]) -> dict[Names, np.ndarray]:
        shape = len(COUNTS), len(C)
        scores = {names: np.full((*shape, len(L)), np.inf) for names in sets}
        everything = dict.fromkeys(sets, tuple(np.ndindex(shape)))
        self.score(scores, everything, 0, 25 if self.halving else len(L))
        for done, survivors in [(25, 12), (50, 3)] if self.halving else []:
            least = {names: grid[..., done // 2 : done].min(2) for names, grid in scores.items()}
            best = {names: v.argsort(None, "stable")[:survivors] for names, v in least.items()}
            tried = {names: [divmod(i, len(C)) for i in places] for names, places in best.items()}
            self.score(scores, tried, done, 2 * done)
        return scores


def main(halving: bool, output: str, folders: list[Path]) -> None:
    pipeline = Pipeline(folders, halving)
    everyone = tuple(sorted(pipeline.x))
    condition = {name: tuple(n for n in everyone if n[7] == name[7]) for name in everyone}
    tests = {name: tuple(n for n in condition[name] if n != name) for name in everyone}
    sets, fits = dict.fromkeys([*tests.values(), *condition.values(), everyone]), {}
    for names, scores in pipeline.search(list(sets)).items():
        n, c, width = np.unravel_index(scores.argmin(), scores.shape)
        x, y, _ = pipeline.rows(names)
        h = pipeline.hidden(names, x, COUNTS[n], L[width])
        fits[names] = COUNTS[n], Ridge(1 / C[c], fit_intercept=False).fit(h, y)
    rows = []
    for name, train in tests.items():
        count, ridge = fits[train]
        guess = ridge.predict(pipeline.hidden(train, pipeline.x[name], count, len(ridge.coef_)))
        measures = mean_absolute_error, root_mean_squared_error, r2_score
        rows.append([name, *(measure(pipeline.y[name], guess.clip(0, 1)) for measure in measures)])
    pd.DataFrame(rows, columns=["bearing", "mae", "rmse", "r2"]).to_csv(output, index=False)


if __name__ == "__main__":
    main(sys.argv[1] == "halving", sys.argv[2], [Path(folder) for folder in sys.argv[3:]])
