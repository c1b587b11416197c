"""Nine IMFs against Numba and ``emd`` under our stopping rule, and two packages under theirs."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import torch

from benchmarks import inputs
from benchmarks.harness import Case, Peer
from rulkit.features.emd import imf_rms
from tests.oracles import emd as peers_emd
from tests.oracles import sifting as peers_sifting

_snapshots = cache(inputs.snapshots)

# Name, function, one signal in how many, and the IMFs whose RMS must agree, within what.
# Another stopping rule makes other IMFs, so those two peers can agree only roughly.
PEERS = [
    ("emd", peers_emd.emd_package, 1, 4, 0.02),
    ("pyemd-rs, its own stopping rule", peers_emd.pyemd_rs, 1, 1, 0.2),
    ("EMD-signal, its own stopping rule", peers_emd.emd_signal, 8, 1, 0.2),
]


def _ours(count: int, samples: int, device: torch.device) -> torch.Tensor:
    return imf_rms(torch.from_numpy(_snapshots(count, samples)).to(device))


def _theirs(count: int, samples: int, decompose: Callable, stride: int) -> np.ndarray:
    return peers_emd.parallel_imf_rms(_snapshots(count, samples)[::stride], decompose)


def _agree(stride: int, imfs: int, within: float, ours: torch.Tensor, theirs: np.ndarray) -> None:
    rms = ours[::stride].cpu().numpy()
    np.testing.assert_array_less(peers_emd.median_difference(rms, theirs, imfs), within)


def cases(device: torch.device) -> Iterator[Case]:
    for _, decompose, *_ in PEERS:  # No peer is timed starting its processes or importing.
        _theirs(32, 2560, decompose, 2)
    peers_sifting.parallel_imf_rms(_snapshots(32, 2560))
    for count, samples in [(512, 2560), (48, 32768)]:
        compiled = partial(peers_sifting.parallel_imf_rms, _snapshots(count, samples))
        peers = [Peer("Numba, a loop under our rules", compiled, partial(_agree, 1, 4, 0.02))] + [
            Peer(
                name,
                partial(_theirs, count, samples, decompose, stride),
                partial(_agree, stride, imfs, within),
                share=1 / stride,
            )
            for name, decompose, stride, imfs, within in PEERS
        ]
        size = f"{count} × {samples:,}, {inputs.LABEL}"
        yield Case("EMD, nine IMFs", size, partial(_ours, count, samples, device), peers)
    size = f"{len(_snapshots(3000, 2560)):,} × 2,560, {inputs.LABEL}"
    yield Case("EMD, nine IMFs", size, partial(_ours, 3000, 2560, device), counted=True)
