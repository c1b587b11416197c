"""Adding outside predictions to a finished run, by the truth that the run has kept."""

import json
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote_plus

import torch

from rulkit.core import Bearing, FeatureTable
from rulkit.errors import InputError
from rulkit.evaluation.cost import Costs
from rulkit.evaluation.leaderboard import on_equal_terms
from rulkit.evaluation.metrics import add_capped
from rulkit.evaluation.outside import Outside
from rulkit.evaluation.pricing import price_model
from rulkit.evaluation.results import Evaluation, Outcome
from rulkit.evaluation.stages import Stages
from rulkit.files import replacing
from rulkit.methods import Clock
from rulkit.report.sweep.jobs import OUTSIDE, read_job
from rulkit.report.sweep.summary import Summary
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
        prediction = replace(clock.prediction, reason=None)
        kept.append((table, prediction, tuple(clock.stages or ()), clock.scored_rows))
    storage.write(folder / TRUTH, "truth", kept)


def add_outside(
    run: Path, file: Path, name: str | None, allow_missing: bool, decimal: str | None
) -> Summary:
    """Score a table file, keep its scores in the run's folder, and write the run's tables again."""
    if not (run / TRUTH).is_file():
        raise InputError(
            f"{run}: has no {TRUTH} to score against. Name the folder of one finished job, or run "
            "the job again if an earlier release wrote it"
        )
    job = read_job(run)
    outside = Outside(file, name, decimal)
    if (name := outside.name) in job.scores and name not in job.outside:
        raise InputError(f"{run} has a {name} of its own; give another --name")
    clocks = _clocks(run)
    predictions = outside.predictions([clock.table for clock in clocks])
    own = []
    for clock, (prediction, skipped) in zip(clocks, predictions, strict=True):
        ages = clock.table.age_s[skipped & clock.scored_rows]
        if len(ages) and not allow_missing:
            raise InputError(
                f"{file} skips {len(ages):,} of {clock.table.bearing.name}'s snapshots, the first "
                f"at {ages[0]:g} s. Add all that it skips, or pass --allow-missing to have the "
                "clock's answers scored there"
            )
        own.append(replace(clock, prediction=prediction, metrics={}))
    result = Evaluation(job.record["protocol"], on_equal_terms(name, own, clocks))
    add_capped(result.outcomes, job.settings.get("cap_s"))
    cost = job.record["cost"]
    costs = price_model(result.outcomes, Costs(**cost)) if cost else []
    kept = {"task": job.task, "model": name, "costs": costs, "metrics": result.metrics()}
    with replacing(run / OUTSIDE / f"{quote_plus(name)}.json") as scratch:
        scratch.write_text(json.dumps(kept), "utf-8")
    summary = Summary([read_job(run)])
    summary.write(run)
    return summary


def _clocks(run: Path) -> list[Outcome]:
    """The clock's outcomes, each with the rows on which outside predictions are scored."""
    clocks = []
    for table, prediction, stages, rows in storage.read(run / TRUTH, "truth", torch.device("cpu")):
        if table.life_s is None:  # Of a bearing that still runs, the alarm counts in every row.
            rows = True
        elif not table.bearing.failed:  # The challenge knows the life of a truncated run.
            rows = table.age_s == table.age_s[-1]
        clock = Outcome("clock", Clock(), table, prediction, [""] * len(table), table.life_s)
        clock.stages = Stages(*stages)
        clock.scored_rows = rows
        clocks.append(clock)
    return clocks
