"""From raw PRONOSTIA files to metrics, as two whole commands. Ours starts with an empty cache.

``RULKIT_BEARINGS=Bearing2_*,Bearing3_1`` times only the bearings that match.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import torch

from benchmarks.harness import Case, Peer
from benchmarks.inputs import ROOT


def ours(folders: list[Path], device: torch.device) -> pd.Series:
    with tempfile.TemporaryDirectory() as scratch:
        job = ["+experiment=elm_grid", "data=pronostia", f"data.root='{ROOT}/pronostia'"]
        job += [
            f"data.bearings=[{','.join(folder.name for folder in folders)}]",
            f"device={device}",
        ]
        job += [f"cache_dir='{scratch}'", f"hydra.run.dir='{scratch}'"]
        subprocess.run(
            [sys.executable, "-m", "rulkit.train", *job], check=True, capture_output=True
        )
        return (
            pd.read_csv(f"{scratch}/metrics.csv").query("model == 'elm'").set_index("bearing").rmse
        )


def script(search: str, folders: list[Path]) -> pd.Series:
    with tempfile.TemporaryDirectory() as scratch:
        output = f"{scratch}/metrics.csv"
        subprocess.run(
            [sys.executable, "-m", "benchmarks.peers.pipeline", search, output, *folders],
            check=True,
        )
        return pd.read_csv(output).set_index("bearing").rmse


def _assert_means_close(ours: pd.Series, theirs: pd.Series) -> None:
    assert abs(ours.mean() - theirs.mean()) < 5e-3, (ours, theirs)


def cases(device: torch.device) -> Iterator[Case]:
    if ROOT is None:
        return
    sets = [ROOT / "pronostia" / name for name in ("Learning_set", "Full_Test_Set")]
    every = [folder for part in sets for folder in part.glob("Bearing*")]
    chosen = os.environ.get("RULKIT_BEARINGS")
    subsets = {chosen: chosen} if chosen else {"condition 3": "Bearing3_*", "all": "*"}
    for label, patterns in subsets.items():
        folders = sorted(f for f in every if any(map(f.match, patterns.split(","))))
        # An exhaustive search may choose another point, so only its mean error must be close.
        same, close = partial(pd.testing.assert_series_equal, atol=5e-3), _assert_means_close
        peers = [
            Peer("NumPy script, the same halving", partial(script, "halving", folders), same),
            Peer("NumPy script, exhaustive", partial(script, "exhaustive", folders), close),
        ]
        size = f"{label}, {len(folders)} real bearings"
        yield Case("elm_grid, files to metrics", size, partial(ours, folders, device), peers)
