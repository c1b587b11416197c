"""All 136 health features of a bearing, from its files."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks import inputs
from benchmarks.harness import Case, Peer
from rulkit.core import Source
from rulkit.data import Folder, Pronostia, Simulated, Xjtu
from rulkit.data.simulated import GEOMETRY, write_fleet
from rulkit.extraction import FeatureSet, extract
from rulkit.features.health import HEALTH_FEATURES, run_feature_names, run_features
from rulkit.features.spectral import fault_frequencies
from tests.oracles import emd as peers_emd
from tests.oracles import health as peers_health
from tests.oracles import sifting as peers_sifting

NAMES = run_feature_names([f"ch{c}_{name}" for c in (0, 1) for name in HEALTH_FEATURES])
_NAMED = {"header": 1, "columns": [0, 1]}


def _ours(source: Source, name: str, device: torch.device) -> np.ndarray:
    (table,) = extract([source.open(name)], FeatureSet("health"), device)
    return run_features(table.values, table.names)[0].cpu().numpy()


def _agree(ours: np.ndarray, theirs: np.ndarray) -> None:
    exact = ["_imf" not in name for name in NAMES]
    np.testing.assert_allclose(ours[:, exact], theirs[:, exact], rtol=1e-3, atol=1e-3)
    for channel in (0, 1):
        first = NAMES.index(f"ch{channel}_imf1_rms")
        assert peers_emd.median_difference(ours[:, first:], theirs[:, first:]).max() < 0.02


def _case(source: Source, name: str, files: list[Path], layout: dict, device: torch.device) -> Case:
    run = source.open(name)
    bearing, files = run.bearing, sorted(files, key=lambda file: (len(file.name), file.name))
    known = layout, bearing.sample_rate, fault_frequencies(bearing.shaft_hz, *bearing.geometry)
    peer = Peer(
        "Polars, NumPy, SciPy and Numba",
        partial(peers_health.bearing_features, files, *known),
        _agree,
    )
    size = f"{len(files)} files of 2 × {run.read([0]).shape[-1]:,}, {inputs.LABEL}"
    return Case(
        "136 health features, from files", size, partial(_ours, source, name, device), [peer]
    )


def cases(device: torch.device) -> Iterator[Case]:
    # The peer is not timed compiling.
    peers_sifting.imf_rms(inputs.snapshots(1, 2560)[0])
    if inputs.ROOT is None:
        with tempfile.TemporaryDirectory() as root:
            write_fleet(root, Simulated(conditions=1, bearings_per_condition=1), suffix=".csv")
            source = Folder(root, sample_rate=25600, interval_s=600, geometry=list(GEOMETRY))
            files = list(Path(root).glob("*/*.csv"))
            yield _case(source, source.names()[0], files, _NAMED, device)
        return
    root = inputs.ROOT / "pronostia"
    files = list(root.glob("**/Learning_set/Bearing3_1/acc_*.csv"))
    yield _case(Pronostia(str(root)), "Bearing3_1", files, {"header": 0, "columns": [4, 5]}, device)
    root = inputs.ROOT / "xjtu"
    yield _case(
        Xjtu(str(root)), "Bearing1_1", list(root.glob("**/Bearing1_1/*.csv")), _NAMED, device
    )
