"""The paper's 5,000-point grid, validated on half as many rows again."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.harness import Case, Peer
from benchmarks.inputs import LABEL, feature_rows
from benchmarks.peers import elm as peers_elm
from benchmarks.peers import torch as peers_torch
from rulkit.models.elm import ELMGrid, activations, elm_grid, hidden_layer
from tests.oracles.elm import by_svd

SAMPLE = slice(12, None, 25), slice(9, None, 20)
"""The slow peers solve 2 values of C at 5 evenly spread widths: 10 of the 5,000 points."""
NUMPY_PEERS = {
    "NumPy, eigh per L of the smaller side": peers_elm.by_smaller_side,
    "The same, a width per core": peers_elm.threaded,
}
TORCH_PEERS = {
    "PyTorch, batched Cholesky per L of the smaller side": peers_torch.by_cholesky,
    "PyTorch, eigh per L of the smaller side": peers_torch.by_eigh,
}


def _agree(ours: torch.Tensor, theirs: np.ndarray) -> None:
    np.testing.assert_allclose(ours.cpu().numpy()[SAMPLE], theirs, rtol=2e-3)


def _agree_or_we_are_right(
    data: peers_elm.Data, ours: torch.Tensor, theirs: np.ndarray | torch.Tensor
) -> None:
    """At the largest C, eigh is itself up to 0.4% off. So an SVD judges the worst width."""
    (C, L), found = ELMGrid().axes.values(), ours.cpu().numpy()
    expected = torch.as_tensor(theirs).cpu().numpy().reshape(found.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-2)
    worst = [int(np.abs(found / expected - 1).max(0).argmax())]
    np.testing.assert_allclose(found[:, worst], by_svd(data, C, [L[worst[0]]]), rtol=5e-4)


def cases(device: torch.device) -> Iterator[Case]:
    C, L = ELMGrid().axes.values()
    layer = hidden_layer(60, 1000, seed=0)
    for rows in (50, 150, 300, 1_000, 3_000, 20_000):
        x, y = feature_rows(rows * 3 // 2)
        held = np.arange(len(x)) % 3 == 1
        h = activations(torch.from_numpy(x), layer).numpy()
        data, raw = ((v[~held], y[~held], v[held], y[held]) for v in (h, x))
        tensors = [torch.from_numpy(part).to(device) for part in data]
        check = partial(_agree_or_we_are_right, data)
        peers = [
            Peer(name, partial(solve, data, C, L), check) for name, solve in NUMPY_PEERS.items()
        ] + [
            Peer(name, partial(peers_torch.elm_grid, solve, tensors, C, L), check, for_gpu=True)
            for name, solve in TORCH_PEERS.items()
        ]
        if rows >= 1_000:
            axes = C[SAMPLE[0]], L[SAMPLE[1]]
            loops = {
                "scikit-learn Ridge": partial(peers_elm.by_sklearn, data, *axes),
                "hpelm": partial(peers_elm.by_hpelm, raw, layer.numpy(), *axes),
            }
            peers += [Peer(name, run, _agree, share=10 / 5_000) for name, run in loops.items()]
        ours = partial(elm_grid, *tensors, C, L)
        yield Case("ELM grid", f"{rows:,} {LABEL} rows", ours, peers, counted=rows == 3_000)
