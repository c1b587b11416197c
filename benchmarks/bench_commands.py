"""Whole commands on simulated fleets of a small, the usual, and ten times the usual size."""

import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.harness import Case
from rulkit.data import Simulated, write_fleet

LIVES = {"small": (20, 40), "usual": (100, 300), "10x": (1_000, 3_000)}
"""The fewest and the most snapshots of each of six bearings."""


def command(module: str, *arguments: object) -> None:
    line = [sys.executable, "-m", f"rulkit.{module}", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)


def _cases(folder: Path, size: str, device: torch.device) -> Iterator[Case]:
    fewest, most = LIVES[size]
    fleet = write_fleet(folder / "fleet", Simulated(min_snapshots=fewest, max_snapshots=most))
    data = ["data=folder", f"data.root='{fleet}'", "data.sample_rate=25600", "data.interval_s=600"]
    caches = [folder / "cache"]

    def cache(cold: bool) -> Path:
        caches.extend([folder / uuid.uuid4().hex] * cold)
        return caches[-1]

    def train(experiment: str, cold: bool, *more: str) -> None:
        places = f"cache_dir='{cache(cold)}'", f"hydra.run.dir='{folder / experiment}'"
        command("train", *more, f"+experiment={experiment}", *data, *places, f"device={device}")

    def predict(cold: bool) -> None:
        options = "--output", folder / "fleet.csv", "--cache-dir", cache(cold), "--device", device
        command("predict", folder / "forecast/model.safetensors", fleet, *options)

    for experiment in ("elm_grid", "elm_paper", "compare", "health_states", "forecast"):
        for cold in (True, False)[: 1 + (size == "usual")]:
            state = "cold" if cold else "cached"
            yield Case(experiment, f"{size}, {state}", partial(train, experiment, cold))
    if not (folder / "forecast").exists():
        return
    yield Case("predict", f"{size}, cold", partial(predict, True))
    yield Case("predict", f"{size}, cached", partial(predict, False))
    if size == "usual":
        sweep = partial(
            train, "forecast", False, "-m", "seed=0,1,2", f"hydra.sweep.dir='{folder}/s'"
        )
        yield Case("forecast sweep", "usual, 3 jobs, cached", sweep)
        yield Case("forecast sweep", "usual, 3 jobs, already done", sweep)
        yield Case("report", "usual, 3 jobs", partial(command, "report", folder / "s"))


def cases(device: torch.device) -> Iterator[Case]:
    for module in ("train", "predict", "report"):
        yield Case(module, "--help", partial(command, module, "--help"))
    for size in LIVES:
        with tempfile.TemporaryDirectory() as folder:
            yield from _cases(Path(folder), size, device)
