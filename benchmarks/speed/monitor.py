"""One ``monitor.update`` of the forecaster, after a short and after a long history."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch

import rulkit
from benchmarks.harness import Case
from rulkit.data import Simulated
from rulkit.extraction import FeatureSet, extract
from rulkit.methods import Forecast
from rulkit.serving.model import Model


def _table_rows(device: torch.device) -> Iterator[Case]:
    monitor, seen = rulkit.load("builtin", str(device)).monitor(), count(1)
    noise = np.random.default_rng(0).lognormal(0, 0.05, (1000, 3)).tolist()

    def updates() -> None:
        for rms, peak, kurtosis in noise:
            cells = {"rms [mm/s]": rms, "peak [g]": peak, "kurtosis": 3 * kurtosis, "rpm": 1480}
            monitor.update(cells, age_s=3600.0 * next(seen))

    yield Case("monitor.update", "1,000 rows of a table", updates)


def cases(device: torch.device) -> Iterator[Case]:
    yield from _table_rows(device)
    source, features = Simulated(), FeatureSet("trend")
    runs = [source.open(name) for name in source.names()]
    tables = extract(runs, features, device)
    monitor = Model.of(Forecast().fit(tables), features, source, tables).monitor()
    healthy, seen = runs[0].read(range(50)), 0

    def update() -> None:
        nonlocal seen
        seen += 1
        monitor.update(healthy[seen % len(healthy)], age_s=10.0 * seen)

    for history in (1_000, 10_000):
        while seen < history:
            update()
        yield Case("monitor.update", f"2 x 2,560 samples, after {history:,} snapshots", update)
