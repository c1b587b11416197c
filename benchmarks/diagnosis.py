"""How often ``diagnose`` is right: ``python -m benchmarks.diagnosis [--cwru DIR] [--xjtu DIR]``."""

import argparse
import csv
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import torch

from rulkit.core import Run
from rulkit.data import Simulated, Xjtu
from rulkit.features import FAULTS, diagnose, fault_frequencies
from tests.oracles.machines import HEALTHY, SAMPLINGS, Machine, draw

STATED_OVER_TRUE = [1 + percent / 200 for percent in range(-4, 11)]
"""Stated speeds from 2% low to 5% high."""
CWRU_GEOMETRY = (9, 0.3126, 1.537)
VERDICTS = ("right", "wrong", "none")


def verdicts(named: torch.Tensor, part: str) -> Counter[str]:
    """Count the answers. For a healthy bearing, ``part`` is ``none`` and any name is wrong."""
    names = named.flatten().tolist()
    return Counter("none" if i < 0 else "right" if FAULTS[i] == part else "wrong" for i in names)


def cwru_counts(folder: Path, stated: float) -> dict[str, Counter[str]]:
    """``cwru.csv`` lists ``record,fault,sample_rate,shaft_rpm``; ``cwru.npz`` has the records."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with (folder / "cwru.csv").open() as index, np.load(folder / "cwru.npz") as records:
        for row in csv.DictReader(index):
            hz = fault_frequencies(stated * float(row["shaft_rpm"]) / 60, *CWRU_GEOMETRY)
            x = torch.from_numpy(records[row["record"]])
            group = "race" if row["fault"] in ("inner", "outer") else row["fault"]
            counts[group] += verdicts(diagnose(x, float(row["sample_rate"]), hz), row["fault"])
    return counts


def _of_run(run: Run, rows: slice, part: str, stated: float = 1) -> Counter[str]:
    x = torch.from_numpy(run.read(list(range(len(run.age_s))[rows])))
    hz = fault_frequencies(stated * run.bearing.shaft_hz, *run.bearing.geometry)
    return verdicts(diagnose(x, run.bearing.sample_rate, hz), part)


def _of_machines(kind: partial, part: str, count: int, samplings: list) -> Counter[str]:
    counts: Counter[str] = Counter()
    for rate, samples in samplings:
        x, hz = map(torch.from_numpy, draw(kind, count, rate, samples, seed=2))
        counts += verdicts(diagnose(x, rate, hz), part)
    return counts


def _row(name: str, *tries: Counter[str]) -> None:
    """Print each count, or its range over several tries."""
    ranges = [sorted({min(c[v] for c in tries), max(c[v] for c in tries)}) for v in VERDICTS]
    cells = [" to ".join(map(str, ends)) for ends in ranges]
    print(f"| {name}", tries[0].total(), *cells, sep=" | ", end=" |\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cwru", type=Path, help=cwru_counts.__doc__)
    parser.add_argument("--xjtu", help="the XJTU-SY data set")
    parser.add_argument("--machines", type=int, default=200, help="per kind and sampling")
    options = parser.parse_args()
    print("| Signals | Count | Right part | Wrong part | None |\n|---|--:|--:|--:|--:|")
    if options.cwru:
        tries = [cwru_counts(options.cwru, stated) for stated in STATED_OVER_TRUE]
        for group in tries[0]:
            _row(f"CWRU, fault: {group}", *(counts[group] for counts in tries))
    if options.xjtu:
        runs = [Xjtu(options.xjtu).open(f"Bearing1_{number}") for number in (1, 2, 3)]
        # The rig is set to 35 Hz, and turns at about 34.5 Hz.
        tries = [
            sum((_of_run(run, slice(-40, None), "outer", stated) for run in runs), Counter())
            for stated in (0.98 * 34.5 / 35, 34.5 / 35, 1, 1.05 * 34.5 / 35)
        ]
        _row("XJTU-SY 1_1 to 1_3, the last 40 snapshots, both channels", *tries)
    for samples in (2560, 32768):
        source = Simulated(samples=samples)
        first = [_of_run(source.open(name), slice(30), "none") for name in source.names()]
        _row(f"Simulated healthy bearings, {samples:,} samples", sum(first, Counter()))
    for kind in HEALTHY:
        counts = _of_machines(partial(kind), "none", options.machines, SAMPLINGS)
        _row(f"Simulated {kind.__name__.replace('_', ' ')}", counts)
    for place, part in enumerate(FAULTS):
        damaged = partial(Machine.damaged, part=place, rms=1.0)
        counts = _of_machines(damaged, part, max(1, options.machines // 5), SAMPLINGS)
        _row(f"Simulated {part} faults, as strong as the noise", counts)


if __name__ == "__main__":
    main()
