"""One ``monitor.update`` of the forecaster, after a short and after a long history."""

from collections.abc import Iterator

import torch

from benchmarks.harness import Case
from rulkit.data import Simulated
from rulkit.extraction import FeatureSet, extract
from rulkit.methods import Forecast
from rulkit.serving.model import Model


def cases(device: torch.device) -> Iterator[Case]:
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
