"""Finding a sweep's jobs, and reading what they left."""

import glob
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from rulkit.errors import InputError
from rulkit.evaluation.comparison import Rows, scores_by_model
from rulkit.report.overrides import flattened

RECORD = "run.json"
"""Written last, so it marks a job as finished."""
LOG = "train.log"
"""Every job has one from the moment that its sweep starts."""
FAILURE = "failure.txt"
"""Holds the error with which a sweep's job last ended."""
OUTSIDE = "outside"
"""The folder in a job's own that holds the scores of outside predictions."""
WITHOUT_EFFECT = ("cache_dir", "checkpoint_dir", "refit")
"""Settings that change no result."""
PROTOCOL_NAMES = ("protocol._target_", "protocol.name", "protocol.folds")
"""A job's task has these as they ran, so ``auto`` is the protocol that it picks."""
OPTIONAL: dict[str, Any] = {
    "code": None,
    "cost": None,
    "folds": None,
    "groups": {},
    "absent": {},
    "remark": "",
}
"""The keys of ``run.json`` that an earlier release, or an evaluation in Python, may lack."""


class Job:
    """A finished job, from the contents of its ``run.json``, ``metrics.csv`` and ``costs.csv``."""

    def __init__(self, record: Mapping[str, Any], metrics: Rows, costs: Rows) -> None:
        self.finished_at = 0.0
        """When ``run.json`` was written."""
        self.stages = b""
        """The content of ``stages.json``."""
        self.record: dict[str, Any] = {**OPTIONAL, **record}
        self.metrics = list(metrics)
        self.costs = costs
        config = flattened(record["config"])
        data = record["data_fingerprint"]
        self.settings: dict[str, Any] = {
            key: value
            for key, value in config.items()
            if not f".{key}".endswith((*WITHOUT_EFFECT, ".seed")) or key == "data.seed"
        } | {"data": data[:8], "code": digest(self.record["code"])[:8]}
        """What the repeats of one experiment have in common. ``data.seed`` makes other data."""
        own_seeds = {value for key, value in config.items() if key.endswith("method.seed")}
        self.seed = frozenset(own_seeds or [config["seed"]])
        """The method's own, or several if a leaderboard's methods differ. Else the config's."""
        self.scores = scores_by_model(metrics, costs, self.record["cost"])
        self.absent: dict[str, str] = dict(self.record["absent"])
        """The methods that could not run, each with the reason."""
        self.outside: list[str] = []
        """The models whose predictions were made elsewhere."""
        answered = self.scores.get("clock", {}).get("answered", {})
        self.partial = {bearing: share for bearing, share in answered.items() if share < 1}
        """The share that was scored of each bearing whose snapshots were not all answered."""
        terms = [self.record[key] for key in ("protocol", "folds", "cost", "remark")]
        lives = record.get("lives_fingerprint", data)
        self.task = digest([lives, self.partial, terms, _task_settings(config)])
        """Identifies what was scored and how, whatever the features and the method."""

    def add_outside(self, folder: Path) -> None:
        """Add the outside models that were scored in the job's folder, for the present task."""
        for path in sorted(folder.glob(f"{OUTSIDE}/*.json")):
            kept = json.loads(path.read_bytes())
            if kept["task"] != self.task or kept["model"] in self.scores:
                self.absent[kept["model"]] = "its outside predictions must be scored again"
            else:
                self.scores |= scores_by_model(kept["metrics"], kept["costs"], self.record["cost"])
                self.metrics += kept["metrics"]
                self.outside.append(kept["model"])


def _task_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the protocol's options and the label. Errors against two labels do not compare."""
    return {
        key: value
        for key, value in config.items()
        if key.startswith(("protocol.", "cap_s")) or key.endswith("method.target")
        if key not in PROTOCOL_NAMES and value not in (None, "life_fraction")
    }


def digest(value: Any) -> str:
    """Identify anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def gather(sweep: Path) -> tuple[list[Job], list[str]]:
    """Return the finished jobs in and below a folder, and a line on each one that is missing."""
    # Unlike Path.glob, this follows links and passes over hidden folders.
    folders = {
        Path(file).parent
        for name in (RECORD, LOG)
        for file in glob.glob(f"**/{name}", root_dir=sweep, recursive=True)  # noqa: PTH207
    }
    jobs = []
    missing = []
    # Shorter names come first, so that k=5 stands before k=10.
    for folder in sorted(folders, key=lambda folder: (len(str(folder)), folder)):
        try:
            jobs.append(read_job(sweep / folder))
        except InputError as error:
            missing.append(f"Missing: {folder}, {error}")
    return jobs, missing


def read_job(folder: Path) -> Job:
    """Read one job's folder, or raise an ``InputError`` that says why it has no results."""
    record, costs, stages = (folder / name for name in (RECORD, "costs.csv", "stages.json"))
    if not record.exists():
        raise InputError(_why_unfinished(folder))
    try:
        job = Job(
            json.loads(record.read_bytes()),
            read_rows(folder / "metrics.csv"),
            read_rows(costs) if costs.exists() else [],
        )
        job.add_outside(folder)
    except (OSError, ValueError, KeyError, pl.exceptions.PolarsError) as error:
        raise InputError(f"its files are damaged ({error!r})") from error
    job.finished_at = record.stat().st_mtime
    if stages.exists():
        job.stages = stages.read_bytes()
    return job


def read_rows(path: Path) -> list[dict[str, Any]]:
    """Read ``metrics.csv`` or ``costs.csv``. An empty cell is None."""
    names = dict.fromkeys(("model", "bearing"), pl.String)
    frame = pl.read_csv(path.read_bytes(), schema_overrides=names, infer_schema_length=None)
    # Undo the quote that keeps a spreadsheet from running a name as a formula.
    return frame.with_columns(pl.col(*names).str.replace("^'([-=+@\t\r])", "$1")).to_dicts()


def _why_unfinished(folder: Path) -> str:
    if (folder / FAILURE).exists():
        return f"last failed with: {(folder / FAILURE).read_text('utf-8')}"
    if (folder / ".hydra").exists():
        return "started but not finished: still running, or killed"
    return "not started"
