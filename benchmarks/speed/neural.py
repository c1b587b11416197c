"""Each network's leave-one-out folds as one batch, against a Lightning loop over the folds."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from platformdirs import user_cache_dir

from benchmarks import inputs
from benchmarks.harness import Case, Peer
from rulkit.core import FeatureTable
from rulkit.data import Pronostia, Simulated
from rulkit.extraction import LogSpectrum, extract
from rulkit.methods import Neural
from rulkit.models.neural import GRU, TCN, Transformer
from tests.oracles.neural import fold_by_fold

FOLDS, PEER_FOLDS, EPOCHS = 6, 2, 4
"""Six folds are one batch on a CPU, and no fold stops early within four epochs."""

Sets = Sequence[Sequence[FeatureTable]]


def _ours(method: Neural, sets: Sets) -> list[float]:
    return [fit.chosen["validation_rmse"] for fit in method.fit_each(sets)]


def _same_errors(ours: list[float], theirs: list[float]) -> None:
    np.testing.assert_allclose(ours[: len(theirs)], theirs, rtol=1e-3)


def cases(device: torch.device) -> Iterator[Case]:
    source = Pronostia(str(inputs.ROOT / "pronostia")) if inputs.ROOT else Simulated()
    runs = [source.open(name) for name in source.names()]
    tables = extract(runs, LogSpectrum(), device, user_cache_dir("rulkit"))
    sets = [[other for other in tables if other is not test] for test in tables[:FOLDS]]
    for network in (GRU, TCN, Transformer):
        method = Neural(network, lr=[0.005], trainer={"max_epochs": EPOCHS})
        Neural(network, lr=[0.005], trainer={"max_steps": 1}).fit(sets[0])  # Imports are not timed.
        loop = partial(fold_by_fold, method, sets[:PEER_FOLDS])
        yield Case(
            f"Neural, {method.label}",
            f"{len(sets)} folds of {len(tables)} {inputs.LABEL} bearings, {EPOCHS} epochs",
            partial(_ours, method, sets),
            [Peer("Lightning, fold by fold", loop, _same_errors, PEER_FOLDS / len(sets))],
        )
