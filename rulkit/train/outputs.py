"""A job's files. ``run.json`` comes last, and says that the others are whole."""

import hashlib
import json
import platform
import re
import shutil
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch

from rulkit.core.digests import release
from rulkit.data import FeatureTable
from rulkit.evaluation.results import Evaluation
from rulkit.files import replacing
from rulkit.report.leaderboard.tables import means
from rulkit.report.run.page import write_run_page
from rulkit.report.spreadsheet import write_columns, write_rows
from rulkit.report.sweep.jobs import job_of, with_outside
from rulkit.report.sweep.summary import Summary
from rulkit.serving.model import Model
from rulkit.train.fits import table_digest

RECORD = "run.json"
LIBRARIES = ("rulkit", "torch", "numpy", "lightning", "torchmetrics", "hydra-core", "polars")


def _version(library: str) -> str | None:
    if library == "torch":
        return str(torch.__version__)  # Only this one names the CUDA build.
    try:
        return version(library)
    except PackageNotFoundError:  # A clone that was never installed.
        return None


def record(
    config: Mapping[str, Any], device: torch.device, tables: Sequence[FeatureTable], code: str
) -> dict[str, Any]:
    """Describe a job. The fingerprint covers what methods see of the data, not where it lies.

    ``code`` identifies the user's own classes.
    """
    fingerprint = hashlib.sha256("".join(map(table_digest, tables)).encode())
    lives = hashlib.sha256()
    for table in tables:
        lives.update(repr((table.bearing.name, table.bearing.failed, table.end_s)).encode())
        lives.update(table.age_s.cpu().numpy().tobytes())
    return {
        "config": config,
        "versions": {"python": platform.python_version()} | {n: _version(n) for n in LIBRARIES},
        "code": {"rulkit": release(), "yours": code},
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        "data_fingerprint": fingerprint.hexdigest(),
        "lives_fingerprint": lives.hexdigest(),
        "simulated": any(table.bearing.simulated for table in tables),
    }


def _stored(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / RECORD).read_text("utf-8"))
    except (FileNotFoundError, ValueError):
        return {}


def _placeless(config: Any) -> Any:
    if not isinstance(config, Mapping):
        return config
    return {k: _placeless(v) for k, v in config.items() if k not in ("cache_dir", "checkpoint_dir")}


def is_finished(folder: Path, record: Mapping[str, Any]) -> bool:
    """Whether the folder holds all results of these settings, data and code."""
    stored = _stored(folder)
    return (
        _placeless(stored.get("config")) == _placeless(record["config"])
        and all(stored.get(key) == record[key] for key in ("data_fingerprint", "code"))
        and not stored.get("faults")
        and all((folder / name).is_file() for name in stored["files"])
    )


def write(
    folder: Path,
    result: Evaluation,
    models: Mapping[str, Model],
    record: Mapping[str, Any],
    faults: Sequence[str] = (),
) -> tuple[Summary | None, list[str]]:
    """Write every file aside, then move them all in. Return the tables, and all that went wrong."""
    record = {**record, **result.about()}
    stage, summary = folder / ".unfinished", None
    shutil.rmtree(stage, ignore_errors=True)
    try:
        write_rows(stage / "metrics.csv", metrics := result.metrics())
        write_columns(stage / "predictions.csv", (o.columns() | o.truth() for o in result.outcomes))
        optional = {"parameters": result.parameters(), "cases": result.cases, "costs": result.costs}
        for name, rows in optional.items():
            if rows:
                write_rows(stage / f"{name}.csv", rows)
        stages = {o.table.bearing.name: o.stages.plain() for o in result.outcomes if o.stages}
        (stage / "stages.json").write_text(json.dumps(stages), "utf-8")
        faults = [*faults, *_save(stage, models)]
        if metrics:
            summary = Summary.of([with_outside(job_of(record, metrics, result.costs), folder)])
            summary.write(stage)
        board = means(*summary.shown[0]) if summary and "methods" in record["config"] else None
        write_run_page(stage / "report.html", result, record, board)
        files = sorted(path.name for path in stage.iterdir())
        # The other commands' summary.html would go on showing an earlier job's scores.
        for name in {RECORD, "summary.html", *_stored(folder).get("files", ())} - set(files):
            (folder / Path(name).name).unlink(missing_ok=True)
        for name in files:
            (stage / name).replace(folder / name)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
    with replacing(folder / RECORD) as scratch:
        whole = {**record, "files": files, "faults": faults}
        scratch.write_text(json.dumps(whole, indent=2), "utf-8")
    return summary, faults


def _save(folder: Path, models: Mapping[str, Model]) -> list[str]:
    """A user's class may fail to save in any way, and that must not cost the job its results."""
    causes = []
    for index, (label, model) in enumerate(models.items()):
        suffix = "-" + re.sub(r"[^\w.=]+", "-", label).strip("-") if index else ""
        try:
            model.save(folder / f"model{suffix}.safetensors")
        except Exception as error:
            causes.append(f"no model of {label}: {error}")
    return causes
