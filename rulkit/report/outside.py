"""Adding outside predictions to a finished run, by the truth that the run has kept."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from rulkit.core import Bearing, FeatureTable
from rulkit.errors import InputError
from rulkit.evaluation.challenge import score_last
from rulkit.evaluation.cost import Costs
from rulkit.evaluation.leaderboard import check_name, on_equal_terms
from rulkit.evaluation.metrics import add_capped
from rulkit.evaluation.outside import Outside
from rulkit.evaluation.pricing import price_model
from rulkit.evaluation.results import Evaluation, Outcome
from rulkit.evaluation.stages import Stages
from rulkit.files import replacing
from rulkit.methods import Clock
from rulkit.report.sweep.jobs import OUTSIDE, digest, read_job
from rulkit.report.sweep.page import write_summary_page
from rulkit.report.sweep.summary import Summary
from rulkit.report.wording import listing
from rulkit.serving import storage

TRUTH = "truth.rulkit"
"""Each test bearing's ages, life and stages, the clock's answers, and the rows that were scored."""


def keep_truth(folder: Path, result: Evaluation) -> None:
    """Write what ``add_outside`` needs into a job's folder."""
    kept = []
    for clock in result.of("clock"):
        age_s = clock.table.age_s
        bearing = Bearing(clock.table.bearing.name, failed=clock.table.bearing.failed)
        no_features = age_s.new_empty(len(age_s), 0)
        table = FeatureTable(bearing, age_s, (), no_features, life_s=clock.life_s)
        stages = clock.stages and clock.stages.plain()
        kept.append((table, replace(clock.prediction, reason=None), stages, clock.scored_rows))
    storage.write(folder / TRUTH, "truth", kept)


def add_outside(
    run: Path,
    file: Path,
    name: str | None = None,
    allow_missing: bool = False,
    decimal: str | None = None,
) -> Summary:
    """Score a table file, keep its scores in the run's folder, and write the run's tables again."""
    if not (run / TRUTH).is_file():
        raise InputError(
            f"{run}: has no {TRUTH} to score against. Name the folder of one finished job, or run "
            "the job again if an earlier release wrote it"
        )
    job = read_job(run)
    outside = Outside(file, name, decimal)
    check_name(name := outside.name)
    if name in job.scores and name not in job.outside:
        raise InputError(f"{run} has a {name} of its own; give another --name")
    clocks, scored = _truth(run, has_alarm="alarm" in outside.values)
    tables = [clock.table for clock in clocks]
    predictions, skipped = zip(*outside.predictions(tables), strict=True)
    if not allow_missing:
        _refuse_gaps(file, tables, skipped, scored)
    own = [
        replace(clock, prediction=prediction, notes=[""] * len(clock.table))
        for clock, prediction in zip(clocks, predictions, strict=True)
    ]
    own = on_equal_terms(name, own, clocks, scored)
    if job.protocol == "challenge":
        for outcome, clock in zip(own, clocks, strict=True):
            score_last(outcome, clock, clock.table.end_s - float(clock.table.age_s[-1]))
    add_capped(own, job.config.get("cap_s"))
    cost = job.record.get("cost")
    costs = price_model(own, Costs(**cost)) if cost else []
    metrics = Evaluation(job.protocol, own).metrics()
    kept = {"task": job.task, "model": name, "costs": costs, "metrics": metrics}
    stem = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)[:60]
    with replacing(run / OUTSIDE / f"{stem}-{digest(name)[:6]}.json") as scratch:
        scratch.write_text(json.dumps(kept), "utf-8")
    summary = Summary([read_job(run)])
    summary.write(run)
    write_summary_page(run / "summary.html", summary)
    return summary


def _truth(run: Path, has_alarm: bool) -> tuple[list[Outcome], list[Tensor]]:
    """The clock's outcomes, and the rows of each on which outside predictions are scored."""
    clocks, scored = [], []
    for table, prediction, plain, rows in storage.read(run / TRUTH, "truth", torch.device("cpu")):
        stages = Stages.of_plain(plain, table.age_s)
        clocks.append(Outcome("clock", Clock(), table, prediction, [], table.life_s, stages=stages))
        if table.life_s is None:  # Of a bearing that still runs, only the alarm is scored.
            rows = torch.full((len(table),), has_alarm)
        elif not table.bearing.failed:  # The challenge knows the life of a truncated run.
            rows = table.age_s == table.age_s[-1]
        scored.append(table.age_s > 0 if rows is None else rows)
    return clocks, scored


def _refuse_gaps(
    file: Path, tables: Sequence[FeatureTable], skipped: Sequence[Tensor], scored: Sequence[Tensor]
) -> None:
    gaps = []
    for table, absent, rows in zip(tables, skipped, scored, strict=True):
        name, ages = table.bearing.name, table.age_s[absent & rows]
        if len(ages):
            gaps.append(f"{len(ages):,} of {name}'s snapshots (the first at {ages[0]:g} s)")
    if gaps:
        raise InputError(
            f"{file} skips {listing(gaps, 5)}. Add them, or pass --allow-missing to have the "
            "clock's answers scored there"
        )
