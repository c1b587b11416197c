"""Finding a sweep's jobs, and reading what they left."""

import csv
import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rulkit.errors import InputError
from rulkit.evaluation.comparison import cost_scores
from rulkit.report.overrides import flattened
from rulkit.report.results import ByMeasure
from rulkit.report.wording import SCORES

RECORD = "run.json"
"""Written last, so it marks a job as finished."""
FAILURE = "failure.txt"
"""Holds the error with which a sweep's job last ended."""
OUTSIDE = "outside"
"""The folder in a job's own that holds the scores of outside predictions."""
CACHE_FOLDERS = ("features", "fits", "checkpoints")
"""These may be empty, as the folder of a job that has yet to start is."""
WITHOUT_EFFECT = ("cache_dir", "checkpoint_dir", "refit")
"""Settings that change no result."""

CsvRows = Sequence[Mapping[str, Any]]


class Job:
    """A finished job, from the contents of its ``run.json``, ``metrics.csv`` and ``costs.csv``."""

    def __init__(self, record: Mapping[str, Any], metrics: CsvRows, costs: CsvRows) -> None:
        self.name, self.finished_at = ".", 0.0
        self.stages = b""
        """The content of ``stages.json``, if the job was read from a folder that has one."""
        self.record, self.metrics, self.costs = record, list(metrics), list(costs)
        self.config = flattened(record["config"])
        self.settings = {
            key: value
            for key, value in self.config.items()
            if key.rpartition(".")[2] not in (*WITHOUT_EFFECT, "seed") or key == "data.seed"
        }
        """What the repeats of one experiment have in common. ``data.seed`` makes other data."""
        self.fingerprint = str(record["data_fingerprint"])
        self.code = digest(record.get("code"))
        self.protocol: str = record.get("protocol", self.config.get("protocol.name", ""))
        versions = (f"{name} {version}" for name, version in record["versions"].items() if version)
        self.environment = ", ".join([record["device"], *versions])
        self.scores = scores_by_model(metrics, costs)
        self.absent: dict[str, str] = dict(record.get("absent", {}))
        """The methods that could not run, each with the reason."""
        self.outside: list[str] = []
        """The models whose predictions were made elsewhere."""
        answered = self.scores.get("clock", {}).get("answered", {})
        self.is_partial = min(answered.values(), default=1) < 1
        """Whether only the snapshots that the method answered were scored."""
        lives = record.get("lives_fingerprint", self.fingerprint)
        scored_rows = sorted(answered.items()) if self.is_partial else []
        self.task = digest(
            [lives, self.protocol, record.get("folds"), record.get("cost"), scored_rows]
        )
        """Identifies the bearings, scored snapshots, protocol and costs, whatever the features."""

    @property
    def seed(self) -> str:
        """The method's own, or several if a leaderboard's methods differ. Else the config's."""
        own = [value for key, value in self.config.items() if key.endswith("method.seed")]
        return ",".join(dict.fromkeys(map(str, own or [self.config.get("seed")])))

    def add_outside(self, folder: Path) -> None:
        """Add the outside models that were scored in the job's folder, for the present task."""
        for path in sorted((folder / OUTSIDE).glob("*.json")):
            try:
                kept = json.loads(path.read_text("utf-8"))
                name, task = kept["model"], kept["task"]
                scores = scores_by_model(kept["metrics"], kept["costs"])
            except (ValueError, KeyError, TypeError):
                name, task = path.name, None
            if task != self.task or name in self.scores:
                self.absent[name] = "its outside predictions must be scored again for this run"
            else:
                self.scores |= scores
                self.metrics += kept["metrics"]
                self.outside.append(name)


def digest(value: Any) -> str:
    """Identify anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def scores_by_model(metrics: CsvRows, costs: CsvRows) -> dict[str, ByMeasure]:
    """Sort the cells of ``metrics.csv`` and ``costs.csv`` by model, measure and bearing."""
    scores: dict[str, ByMeasure] = {}
    for row in metrics:
        for name in SCORES:
            if row.get(name) not in (None, "") and not math.isnan(value := float(row[name])):
                scores.setdefault(row["model"], {}).setdefault(name, {})[row["bearing"]] = value
    for model, own in cost_scores(costs).items():
        scores.setdefault(model, {}).update(own)
    return scores


def gather(sweep: Path) -> tuple[list[Job], dict[str, str]]:
    """Return the finished jobs below a folder, and why each of the others is missing."""
    if not sweep.is_dir():
        raise InputError(f"{sweep}: no such folder; name a sweep's, such as multirun/DATE/TIME")
    folders = list(_job_folders(sweep, {sweep.resolve()}))
    if (sweep / RECORD).is_file():
        folders.insert(0, sweep)
    jobs, missing = [], {}
    for folder in folders:
        name = folder.relative_to(sweep).as_posix()
        try:
            jobs.append(read_job(folder, name))
        except InputError as error:
            missing[name] = str(error)
    return jobs, missing


def _job_folders(parent: Path, seen: set[Path]) -> Iterator[Path]:
    """A job's folder is empty until the job starts, and has Hydra's files from then on."""
    for folder in sorted(parent.iterdir(), key=lambda path: (len(path.name), path.name)):
        if folder.name.startswith(".") or not folder.is_dir() or folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        names = {path.name for path in folder.iterdir()}
        is_waiting = not names and folder.name not in CACHE_FOLDERS
        if is_waiting or names & {RECORD, "train.log", ".hydra", "metrics.csv"}:
            yield folder
        else:
            yield from _job_folders(folder, seen)


def read_job(folder: Path, name: str = ".") -> Job:
    """Read one job's folder, or raise an ``InputError`` that says why it has no results."""
    if not (folder / RECORD).exists():
        raise InputError(_why_unfinished(folder))
    try:
        costs = read_rows(path) if (path := folder / "costs.csv").exists() else []
        if not (metrics := read_rows(path := folder / "metrics.csv")):
            raise ValueError("it has no scores")
        job = Job(json.loads((path := folder / RECORD).read_text("utf-8")), metrics, costs)
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError, csv.Error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path.name} is damaged: {cause}") from error
    job.name, job.finished_at = name, path.stat().st_mtime
    if (path := folder / "stages.json").is_file():
        job.stages = path.read_bytes()
    job.add_outside(folder)
    return job


def read_rows(path: Path) -> list[dict[str, Any]]:
    """Read ``metrics.csv`` or ``costs.csv``, with the scores as numbers."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows: list[dict[str, Any]] = list(csv.DictReader(file))
    for row in rows:
        if None in row or None in row.values():
            raise ValueError("a row is not as long as the header")
        for key in "model", "bearing":
            # Undo the quote that keeps a spreadsheet from running a name as a formula.
            row[key] = re.sub("^'(?=[-=+@\t\r])", "", row[key])
        row.update({key: float(row[key]) for key in SCORES if row.get(key)})
    return rows


def _why_unfinished(folder: Path) -> str:
    if not any(folder.iterdir()):
        return "not started"
    if (folder / FAILURE).is_file():
        return f"last failed with: {(folder / FAILURE).read_text('utf-8', 'replace')}"
    return "started but not finished: still running, or killed"
