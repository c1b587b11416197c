"""The daily job, run in this process on exports that a test makes up."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from rulkit import predict

START = datetime(2024, 1, 1)
ROWS_A_DAY = 4


@pytest.fixture
def run(cache_dir):
    """Arguments -> the exit status, or the message with which the command stopped."""

    def status(*arguments):
        with pytest.raises(SystemExit) as stop:
            predict.main([*map(str, arguments), "--cache-dir", str(cache_dir)])
        return stop.value.code

    return status


@dataclass
class Plant:
    """A historian's table of velocities, and the job that a planner runs on its exports."""

    folder: Path
    run: object
    levels: dict = field(default_factory=dict)
    """Each bearing's level on each day from 1 January 2024, in mm/s."""

    def __post_init__(self):
        self.export, self.summary = self.folder / "trends.csv", self.folder / "fleet.json"
        self.store = self.folder / "fleet.db"

    def date(self, day):
        return START + timedelta(days=day)

    def write(self, days, window=9999, without=()):
        """Export the last ``window`` of the first ``days``."""
        lines = ["bearing,time,rms (mm/s)"]
        for name, levels in self.levels.items():
            noise = np.random.default_rng(list(name.encode())).lognormal(0, 0.03, 4000)
            rows = range(ROWS_A_DAY * max(days - window, 0), ROWS_A_DAY * min(days, len(levels)))
            lines += [
                f"{name},{self.date(row / ROWS_A_DAY)},{levels[row // ROWS_A_DAY] * noise[row]:.4f}"
                for row in rows
                if name not in without
            ]
        self.export.write_text("\n".join(lines) + "\n", "utf-8")

    def record(self, day, bearing, event, note=""):
        path = self.folder / "events.csv"
        text = path.read_text() if path.exists() else "time,bearing,event,note\n"
        path.write_text(f"{text}{self.date(day)},{bearing},{event},{note}\n")

    def again(self, *options):
        job = "--summary", self.summary, "--fail-on-alarm", "--as-of", "newest"
        return self.run(self.export, *job, *options)

    def job(self, days, *options, **export):
        self.write(days, **export)
        return self.again(*options)

    @property
    def content(self):
        return json.loads(self.summary.read_text("utf-8"))

    def __getitem__(self, name):
        return {row["bearing"]: row for row in self.content["bearings"]}[name]


@pytest.fixture
def plant(tmp_path, run, monkeypatch):
    """Its job draws no page, which would take most of its time."""
    monkeypatch.setattr("rulkit.report.fleet.page.write_fleet_page", lambda path, fleet: None)
    return Plant(tmp_path, run)
