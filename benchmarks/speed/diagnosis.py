"""``diagnose`` against two threaded versions in NumPy and SciPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks import inputs
from benchmarks.harness import Case, Peer
from rulkit.data import Pronostia
from rulkit.data.simulated import GEOMETRY
from rulkit.features import diagnose, fault_frequencies
from rulkit.features.diagnosis import leading_fault
from tests.oracles import diagnosis as peers_diagnosis

RATE = 25600
_RIGS = {2560: (30, 13, 3.5, 25.6), 32768: (35, 8, 7.92, 34.55)}


def _same_scores(ours: torch.Tensor, theirs: np.ndarray) -> None:
    assert (leading_fault(torch.from_numpy(theirs)) == ours.cpu()).double().mean() > 0.99


def _mostly_alike(ours: torch.Tensor, theirs: np.ndarray) -> None:
    """Another algorithm draws its line elsewhere, but where both name a part they must agree."""
    ours = ours.cpu().numpy()
    both = (ours >= 0) & (theirs >= 0)
    assert (ours != theirs)[both].sum() <= 0.2 * both.sum()


def _snapshots(count: int, samples: int) -> np.ndarray:
    """PRONOSTIA shows faults only late in life, and the peers can be checked only on faults."""
    if inputs.ROOT is None or samples != 2560:
        return inputs.snapshots(count, samples)
    source = Pronostia(str(inputs.ROOT / "pronostia"))
    runs = [source.open(name) for name in source.names()[:7]]
    late = [run.read(range(len(run.age_s) - 143, len(run.age_s))) for run in runs]
    return np.concatenate(late).reshape(-1, samples)[:count]


def cases(device: torch.device) -> Iterator[Case]:
    for count, samples in [(2000, 2560), (120, 32768)]:
        x = _snapshots(count, samples)
        hz = fault_frequencies(*_RIGS[samples]) if inputs.ROOT else fault_frequencies(30, *GEOMETRY)
        same = partial(peers_diagnosis.fault_scores, x, RATE, hz)
        usual = partial(peers_diagnosis.usual_diagnosis, x, RATE, hz)
        peers = [
            Peer("NumPy and SciPy, the same algorithm", same, _same_scores),
            Peer("NumPy and SciPy, seven bands and three harmonics", usual, _mostly_alike),
        ]
        ours = partial(diagnose, torch.from_numpy(x).to(device), RATE, hz)
        yield Case("Diagnosis", f"{count:,} × {samples:,}, {inputs.LABEL}", ours, peers)
