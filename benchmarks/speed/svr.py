"""The paper's 225-point SVR grid, validated on a quarter as many rows again."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from sklearn.svm import SVR

from benchmarks.harness import Case, Peer
from benchmarks.inputs import LABEL, feature_rows
from benchmarks.peers.svr import by_kernel, by_point, intelex
from rulkit.models.svm import PAPER_C, PAPER_GAMMA, svr_grid


def _agree(ours: torch.Tensor, theirs: np.ndarray, points: slice = slice(None)) -> None:
    np.testing.assert_allclose(ours.cpu().numpy()[points, points], theirs, atol=1e-3, rtol=0)


def cases(device: torch.device) -> Iterator[Case]:
    libraries = {"scikit-learn": SVR}
    if find_spec("sklearnex"):
        libraries["scikit-learn-intelex"] = intelex
    # At 2,500 rows the peers fit the middle of each 3 × 3 block, which spares them the worst.
    for rows, points in ((500, slice(None)), (2_500, slice(1, None, 3))):
        x, y = feature_rows(rows * 5 // 4)
        held = np.arange(len(x)) % 5 == 2
        data = x[~held], y[~held], x[held], y[held]
        C, gamma = PAPER_C[points], PAPER_GAMMA[points]
        check, share = partial(_agree, points=points), len(C) * len(gamma) / 225
        peers = []
        for name, regressor in libraries.items():
            by_point(regressor, [part[::20] for part in data], C, gamma)  # Starts the workers.
            peers.append(Peer(name, partial(by_point, regressor, data, C, gamma), check, share))
        if share == 1:
            run = partial(by_kernel, data, C, gamma)
            peers.append(Peer("scikit-learn, kernel per γ", run, check))
        tensors = [torch.from_numpy(part).to(device) for part in data]
        yield Case(
            "SVR grid",
            f"{rows:,} {LABEL} rows",
            partial(svr_grid, *tensors),
            peers,
            counted=rows < 1000,
        )
