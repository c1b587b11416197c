"""The sixty time features, from snapshots that are already on the device."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.harness import Case, Peer
from benchmarks.inputs import LABEL, snapshots
from rulkit.features.time import time_features
from tests.oracles.features import assert_features_close, threaded_features

_WORK = "Sixty features"


def _case(count: int, samples: int, device: torch.device) -> Case:
    x = snapshots(count, samples)
    ours = torch.from_numpy(x).to(device)

    def check(found: torch.Tensor, expected: np.ndarray, tolerance: float = 2e-5) -> None:
        assert_features_close(found.cpu().numpy(), expected, tolerance)

    rough = partial(threaded_features, x, np.float32), partial(check, tolerance=1e-2)
    peers = [
        Peer("Vectorised float64 NumPy, threaded", partial(threaded_features, x), check),
        Peer("The same in float32, which agrees only to 1%", *rough),
    ]
    return Case(_WORK, f"{count:,} x {samples:,}, {LABEL}", lambda: time_features(ours), peers)


def cases(device: torch.device) -> Iterator[Case]:
    yield _case(2560, 2560, device)
    yield _case(192, 32_768, device)
    if device.type == "cuda":  # As many snapshots as XJTU-SY has.
        x = torch.from_numpy(snapshots(96, 32_768)).to(device).repeat(96, 1)
        yield Case(_WORK, f"9,216 x 32,768, {LABEL}, repeated", lambda: time_features(x))
