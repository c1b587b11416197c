"""The paper's 26 widths for equal epochs, through Lightning, against PyTorch and scikit-learn."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import torch
from joblib import Parallel, delayed

from benchmarks import inputs
from benchmarks.harness import Case, Peer
from rulkit.models.grid import Fold
from rulkit.models.mlp import MLPGrid
from rulkit.models.neural.widths import initial_weights
from tests.oracles.mlp import padded_torch_mlps, sklearn_mlp

WIDTHS = range(5, 31)


@cache
def _data(rows: int) -> list[np.ndarray]:
    """Return x, y, x_val and y_val, in float32 since that is the peer's faster dtype too."""
    x, y = (part.astype(np.float32) for part in inputs.feature_rows(rows + rows // 5))
    held = np.arange(len(x)) % 6 == 5
    return [x[~held], y[~held], x[held], y[held]]


def _ours(rows: int, epochs: int, device: torch.device) -> np.ndarray:
    x, y, x_val, y_val = (torch.from_numpy(part).to(device) for part in _data(rows))
    grid = MLPGrid(WIDTHS, epochs, patience=None)
    return next(grid.search([Fold(x, y, [(x_val, y_val)])], seed=0)).flatten().cpu().numpy()


def _sklearn(rows: int, epochs: int, jobs: int) -> np.ndarray:
    x, y, x_val, y_val = _data(rows)
    starts = [[part.numpy() for part in initial_weights(x.shape[1], w, 0)] for w in WIDTHS]
    models = Parallel(jobs)(delayed(sklearn_mlp)(x, y, start, epochs) for start in starts)
    return np.array([np.sqrt(np.mean((model.predict(x_val) - y_val) ** 2)) for model in models])


def _torch(rows: int, epochs: int, device: torch.device) -> np.ndarray:
    x, y, x_val, y_val = (torch.from_numpy(part).to(device) for part in _data(rows))
    predict = padded_torch_mlps(x, y, [initial_weights(x.shape[1], w, 0) for w in WIDTHS], epochs)
    return (predict(x_val).detach() - y_val).square().mean(1).sqrt().cpu().numpy()


def _same_rmse(ours: np.ndarray, theirs: np.ndarray) -> None:
    # From equal weights the runs still drift apart, since Adam amplifies float32 rounding.
    np.testing.assert_allclose(ours, theirs, rtol=0.1)
    assert np.median(np.abs(ours / theirs - 1)) < 0.01


def cases(device: torch.device) -> Iterator[Case]:
    for rows, epochs in [(500, 1000), (3000, 500)]:
        # Neither side is timed loading data, importing or starting its processes.
        _ours(rows, 1, device)
        _sklearn(rows, 1, jobs=-1)
        sklearn = partial(_sklearn, rows, epochs, jobs=-1)
        yield Case(
            "ANN, 26 widths",
            f"{rows:,} {inputs.LABEL} rows × 60, {epochs:,} epochs",
            partial(_ours, rows, epochs, device),
            [
                Peer("PyTorch, padded batch", partial(_torch, rows, epochs, device), _same_rmse),
                Peer("scikit-learn, a process per core", sklearn, _same_rmse),
            ],
        )
