"""A job's files. ``run.json`` comes last, and says that the others are whole."""

import json
import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from rulkit.core import FeatureTable
from rulkit.core.digests import release
from rulkit.evaluation.results import Evaluation
from rulkit.files import replacing
from rulkit.report.outside import keep_truth
from rulkit.report.overrides import flattened
from rulkit.report.run.page import write_run_page
from rulkit.report.spreadsheet import write_columns, write_rows
from rulkit.report.sweep.jobs import RECORD, WITHOUT_EFFECT, Job, digest
from rulkit.report.sweep.summary import Summary
from rulkit.serving.model import Model
from rulkit.train.fits import table_digest

LIBRARIES = ("rulkit", "numpy", "lightning", "torchmetrics", "hydra-core", "polars")


def record(
    config: Mapping[str, Any],
    device: torch.device,
    tables: Sequence[FeatureTable],
    yours: Mapping[str, str],
) -> dict[str, Any]:
    """Describe a job. The fingerprint covers what methods see of the data, not where it lies.

    ``yours`` has the digests of the user's classes, and of the files that the settings name.
    """
    versions = {"python": platform.python_version(), "torch": str(torch.__version__)}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):  # Such as a clone that was never installed.
            versions[library] = version(library)
    lives = [(t.bearing.name, t.bearing.failed, t.end_s, t.age_s.tolist()) for t in tables]
    return {
        "config": config,
        "versions": versions,
        "code": {"rulkit": release(), "yours": yours},
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        "data_fingerprint": digest(list(map(table_digest, tables))),
        "lives_fingerprint": digest(lives),
        "simulated": any(table.bearing.simulated for table in tables),
    }


def _stored(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / RECORD).read_text("utf-8"))
    except (FileNotFoundError, ValueError):
        return {}


def finished(folder: Path, record: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the folder's ``run.json``, if it has all results of these settings, data and code."""

    def inputs(own: Mapping[str, Any]) -> tuple[Any, ...]:
        config = flattened(own.get("config", {}))
        settings = {key: value for key, value in config.items() if not key.endswith(WITHOUT_EFFECT)}
        return settings, own.get("data_fingerprint"), own.get("code")

    stored = _stored(folder)
    if inputs(stored) != inputs(record) or stored["faults"]:
        return None
    return stored if all((folder / name).is_file() for name in stored["files"]) else None


def write(
    folder: Path,
    result: Evaluation,
    models: Mapping[str, Model],
    record: Mapping[str, Any],
    faults: Sequence[str],
) -> tuple[Summary, list[str]]:
    """Write every file aside, then move them all in. Return the tables, and all that went wrong."""
    record = {**result.about(), **record}
    job = Job(record, result.metrics(), result.costs)
    job.add_outside(folder)
    summary = Summary([job])
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished", dir=folder) as hidden:
        _write_result(aside := Path(hidden), result)
        faults = [*faults, *_save(aside, models)]
        summary.write(aside)
        write_run_page(aside / "report.html", result, summary.results[0])
        files = sorted(path.name for path in aside.iterdir())
        for name in RECORD, *_stored(folder).get("files", ()):
            (folder / Path(name).name).unlink(missing_ok=True)
        for name in files:
            (aside / name).replace(folder / name)
    with replacing(folder / RECORD) as scratch:
        whole = {**record, "files": files, "faults": faults}
        scratch.write_text(json.dumps(whole, indent=2), "utf-8")
    return summary, faults


def _write_result(folder: Path, result: Evaluation) -> None:
    write_rows(folder / "metrics.csv", result.metrics())
    write_columns(folder / "predictions.csv", (o.columns() | o.truth() for o in result.outcomes))
    optional = {"parameters": result.parameters(), "cases": result.cases, "costs": result.costs}
    for name, rows in optional.items():
        if rows:
            write_rows(folder / f"{name}.csv", rows)
    stages = {o.table.bearing.name: o.stages.ages() for o in result.outcomes if o.stages}
    (folder / "stages.json").write_text(json.dumps(stages), "utf-8")
    keep_truth(folder, result)


def _save(folder: Path, models: Mapping[str, Model]) -> Iterator[str]:
    """A user's class may fail to save in any way, and that must not cost the job its results."""
    for index, (label, model) in enumerate(models.items()):
        suffix = "-" + re.sub(r"[^\w.=]+", "-", label).strip("-") if index else ""
        try:
            model.save(folder / f"model{suffix}.safetensors")
        except Exception as error:
            yield f"no model of {label}: {error}"
