"""Appending a reading for each of 500 bearings to a store, after a short and a long history.

The export holds only the new reading, so this is the daily job without the listing of folders.
The readings are simulated.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

import rulkit
from benchmarks.harness import Case
from rulkit.core import Bearing, FeatureTable
from rulkit.report.fleet.page import write_fleet_page
from rulkit.serving.fleet import Fleet, survey

BEARINGS = 500
HISTORIES = (100, 10_000)
COLUMNS = tuple(f"band{band}_rms" for band in range(6))


@dataclass
class Export:
    """These rows of every bearing, an hour apart."""

    rows: range

    def names(self) -> list[str]:
        return [f"simulated {number}" for number in range(BEARINGS)]

    def open(self, name: str) -> FeatureTable:
        time_s = 1.6e9 + 3600 * torch.arange(self.rows.start, self.rows.stop).double()
        values = (0.05 * torch.randn(len(time_s), len(COLUMNS))).exp().double()
        age_s = time_s - time_s[0] + 1
        return FeatureTable(Bearing(name, failed=False), age_s, COLUMNS, values, time_s=time_s)


def _cases(folder: Path, history: int, device: torch.device) -> Iterator[Case]:
    model, stored = rulkit.load("builtin", str(device)), 0

    def append(rows: int = 1) -> Fleet:
        nonlocal stored
        export, stored = Export(range(stored, stored + rows)), stored + rows
        return survey(model, export, as_of="newest", store=folder / "fleet.db")

    append(history)
    size = f"{BEARINGS} bearings × {history:,} stored rows"
    yield Case("append to the store", size, append)
    yield Case("append, with the page", size, lambda: write_fleet_page(folder / "a.html", append()))


def cases(device: torch.device) -> Iterator[Case]:
    for history in HISTORIES:
        with tempfile.TemporaryDirectory() as folder:
            yield from _cases(Path(folder), history, device)
