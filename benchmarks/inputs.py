"""What the benchmarks work on: the recordings in ``$RULKIT_DATA``, or else simulated ones."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from platformdirs import user_cache_dir

from rulkit.data import Pronostia, Simulated, Xjtu
from rulkit.extraction import FeatureSet, extract

ROOT = Path(os.environ["RULKIT_DATA"]) if "RULKIT_DATA" in os.environ else None
LABEL = "real" if ROOT else "simulated"


def snapshots(count: int, samples: int) -> np.ndarray:
    """Return float32 ``(count, samples)``, spread over one bearing's life."""
    if ROOT is None:
        source = Simulated(samples=samples)
    else:
        source = Pronostia(str(ROOT / "pronostia")) if samples <= 2560 else Xjtu(str(ROOT / "xjtu"))
    run = source.open(source.names()[0])
    indices = np.linspace(0, len(run.age_s) - 1, count).astype(int)
    return np.ascontiguousarray(run.read(indices.tolist())[:, 0, :samples])


@cache
def _all_rows() -> tuple[np.ndarray, np.ndarray]:
    source = Pronostia(str(ROOT / "pronostia")) if ROOT else Simulated()
    runs = [source.open(name) for name in source.names()]
    tables = extract(runs, FeatureSet("time"), "cpu", user_cache_dir("rulkit"))
    channels = [(t.values[:, c : c + 60], t.life_fraction) for c in (0, 60) for t in tables]
    x, y = (np.concatenate(part) for part in zip(*channels, strict=True))
    return x, y


def feature_rows(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ``(rows, 60)`` time features scaled to [0, 1], and their life fractions.

    Rows are spread evenly over the bearings' first channel, and go on into the second if that
    has too few. Past both, they repeat with 1% noise.
    """
    x, y = _all_rows()
    indices = np.linspace(0, max(rows, len(x) // 2) - 1, rows).astype(int)
    noise = np.random.default_rng(0).normal(0, 0.01, (rows, 60)) * (indices >= len(x))[:, None]
    x, y = x[indices % len(x)] * (1 + noise), y[indices % len(x)]
    return (x - x.min(0)) / np.ptp(x, axis=0).clip(1e-300), y
