"""The public tensor functions at three sizes, to see how their time and memory grow."""

from collections.abc import Iterator
from functools import partial

import torch

from benchmarks.harness import Case
from benchmarks.inputs import feature_rows, snapshots
from rulkit import features, models, selection


def _of_signals(count: int, device: torch.device) -> Iterator[Case]:
    x = torch.from_numpy(snapshots(count, 2560)).to(device)
    for function, *more in (
        (features.time_features,),
        (features.trend_features,),
        (features.spectral_features, 25600),
        (features.hilbert_envelope,),
        (features.emd,),
        (features.health_features, 25600),
    ):
        yield Case(function.__name__, f"{count:,} signals", partial(function, x, *more))


def _of_rows(rows: int, device: torch.device) -> Iterator[Case]:
    x, y = (torch.from_numpy(part).to(device) for part in feature_rows(rows))
    labels, names = (3 * y).long().clamp(max=2), features.TIME_FEATURES
    few = x[: rows // 2], y[: rows // 2]
    work = {
        "run_features": lambda: features.run_features(x, names),
        "rrelieff": lambda: selection.rrelieff(x, y),
        "separability": lambda: selection.separability(x, labels),
        "PCA": lambda: models.PCA().fit(x)(x),
        "FuzzyCMeans": lambda: models.FuzzyCMeans().fit(x)(x),
        "ELM": lambda: models.ELM().fit(x, y)(x),
        "MLP, 500 epochs": lambda: models.MLP(epochs=500).fit(x, y)(x),
        "SVR, fitted on half": lambda: models.SVR(C=1.0, gamma=1.0).fit(*few)(x),
        "SVC, fitted on half": lambda: models.SVC(C=1.0, gamma=1.0).fit(
            few[0], labels[: rows // 2]
        )(x),
    }
    yield from (Case(name, f"{rows:,} rows", run) for name, run in work.items())


def cases(device: torch.device) -> Iterator[Case]:
    for size in (100, 1_000, 10_000):
        yield from _of_signals(size, device)
        yield from _of_rows(size, device)
