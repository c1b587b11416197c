"""What the look-ahead guard adds to whole jobs, and the cost of one row of output."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.harness import Case, Peer
from rulkit.core import Bearing, FeatureTable
from rulkit.evaluation.results import Outcome
from rulkit.methods import Forecast

TRAIN = "import sys, rulkit.evaluation.engine as engine, rulkit.train.__main__ as train\n"
UNGUARDED = "from rulkit.core.method import stepped\nengine.guarded_step = stepped\n"
JOBS = {
    "threshold": ["method=threshold", "features=trend", "data.bearings_per_condition=100"],
    "forecast": ["+experiment=forecast", "data.bearings_per_condition=100"],
    "elm_grid": ["+experiment=elm_grid"],
    "sklearn": ["method=sklearn", "method.estimator._target_=sklearn.svm.SVR", "features=trend"],
}


def job(folder: str, overrides: list[str], change: str = "") -> str:
    """Run a job on simulated bearings, and return its metrics."""
    places = [f"cache_dir={folder}/cache", f"hydra.run.dir={folder}/run"]
    script = f"{TRAIN}{change}train.main(sys.argv[1:])"
    line = [sys.executable, "-c", script, *overrides, *places]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
    return Path(folder, "run/metrics.csv").read_text("utf-8")


def same(ours: str, theirs: str) -> None:
    assert ours == theirs


def cases(device: torch.device) -> Iterator[Case]:
    age = torch.arange(1.0, 101, dtype=torch.float64, device=device)
    table = FeatureTable(Bearing("pump"), age, ("rms",), 2 + age.sin()[:, None], time_s=age)[:1]
    method = Forecast().fit([])
    outcome = Outcome(method.label, method, table, method.predict(table), [""])
    yield Case("Outcome.columns", "one row", outcome.columns)
    with tempfile.TemporaryDirectory() as folder:
        for name, overrides in JOBS.items():
            run = partial(job, folder, [*overrides, f"device={device}"])
            run()  # Fill the cache of features, so that the guard's share is at its largest.
            peer = Peer("the same without the guard", partial(run, UNGUARDED), same)
            yield Case(f"train: {name}", " ".join(overrides), run, [peer])
