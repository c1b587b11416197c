"""RReliefF on sixty features, with ten neighbours."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.harness import Case, Peer
from benchmarks.inputs import LABEL, feature_rows
from benchmarks.peers import torch as peers_torch
from benchmarks.peers.rrelieff import scipy_neighbours, sklearn_neighbours
from rulkit.selection.rrelieff import rrelieff
from tests.oracles.rrelieff import numpy_rrelieff

_SEARCHES: dict[str, Callable] = {
    "SciPy `cdist`, threaded": scipy_neighbours,
    "scikit-learn `NearestNeighbors`, brute": partial(sklearn_neighbours, algorithm="brute"),
    "scikit-learn `NearestNeighbors`, k-d tree": partial(sklearn_neighbours, algorithm="kd_tree"),
}


def _check(found: torch.Tensor, expected: np.ndarray) -> None:
    np.testing.assert_allclose(found.cpu().numpy(), expected, rtol=0, atol=1e-10)


def _case(x: np.ndarray, y: np.ndarray, label: str, device: torch.device) -> Case:
    rows = np.arange(len(x))
    peers = [
        Peer(name, partial(numpy_rrelieff, x, y, rows, partial(search, k=10, queries=rows)), _check)
        for name, search in _SEARCHES.items()
    ]
    tensors = torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)
    close = partial(torch.testing.assert_close, rtol=0, atol=1e-4)
    plain, fused = (
        partial(peers_torch.rrelieff, d, *tensors)
        for d in (peers_torch.cdist, peers_torch.compiled)
    )
    peers += [
        Peer("PyTorch `cdist` and `topk`, float32", plain, close),
        Peer("The same with a compiled distance, after compiling", fused, close, for_gpu=True),
    ]
    ours = partial(rrelieff, *tensors)
    return Case("RReliefF", f"{len(x):,} x 60, {label}", ours, peers, counted=True)


def cases(device: torch.device) -> Iterator[Case]:
    for rows in 3000, 25_000:
        yield _case(*feature_rows(rows), LABEL, device)
    # Independent features are the worst case: no bound rules any pair out.
    noise = np.random.default_rng(0).random((6000, 60))
    yield _case(noise, noise[:, 0] * noise[:, 1], "uniform noise", device)
