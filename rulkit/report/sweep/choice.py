"""Choosing among a method's settings by the validation error, and never by a test score."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from rulkit.evaluation import OPTIMISTIC
from rulkit.evaluation.comparison import ByMeasure, scores_by_model
from rulkit.report.results import Row
from rulkit.report.sweep.jobs import Job

VALIDATION = "validation_error"

Repeats = dict[frozenset, Job]
"""Jobs with the same settings, data and code, by their seed."""


def winner(name: str, rows: Sequence[Row], optimistic: bool) -> Row:
    """The settings with the least mean validation error, which a sweeper such as Optuna seeks.

    It is ``optimistic`` if a test bearing trains in other folds. That bearing is then among their
    validation bearings, and has helped to propose the settings and to pick the winner.
    """
    best = min(rows, key=lambda row: fmean(e for s in row.seeds for e in s[VALIDATION].values()))
    caveat = OPTIMISTIC if optimistic else ""
    return replace(
        best,
        name=f"{name} (winner: {best.settings}){caveat}",
        settings=f"winner{caveat}",
        optimistic=optimistic,
        chosen_by_validation=True,
    )


def chosen_by_validation(name: str, model: str, experiments: Sequence[Repeats]) -> Row:
    """For each test bearing, the setting that validated best. It has the seeds that all have."""
    seeds = [
        _best_for_each_bearing(model, [repeats[seed] for repeats in experiments])
        for seed in experiments[0]
        if all(seed in repeats for repeats in experiments)
    ]
    label = "chosen by validation"
    return Row(f"{name} ({label})", model, seeds, label, chosen_by_validation=True)


def _best_for_each_bearing(model: str, jobs: Sequence[Job]) -> ByMeasure:
    errors = {job: job.scores[model][VALIDATION] for job in jobs}
    metrics = []
    costs = []
    for bearing in sorted(set().union(*errors.values())):
        best = min(jobs, key=lambda job: errors[job].get(bearing, math.inf))
        metrics += [row for row in best.metrics if row["bearing"] == bearing]
        costs += [row for row in best.costs if row["bearing"] == bearing]
    scores = scores_by_model(metrics, costs, jobs[0].record["cost"])[model]
    # Each job found its own threshold in hindsight, so a mixture of them has no such cost.
    scores.pop("cost_ratio_hindsight", None)
    return scores
