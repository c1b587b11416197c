"""Choosing among a method's settings by the validation error, and never by a test score."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from rulkit.evaluation import OPTIMISTIC
from rulkit.report.results import ByMeasure, Row
from rulkit.report.sweep.groups import Group
from rulkit.report.sweep.jobs import Job, scores_by_model

VALIDATION = "validation_error"


def chosen_row(name: str, rows: Sequence[Row], groups: Sequence[Group]) -> Row | None:
    """Return the row that stands for these settings of one method, if validation can choose."""
    if not all(all(row.scores(VALIDATION)) for row in rows):
        return None
    if any(job.record.get("sweeper") for group in groups for job in group.jobs):
        return _winner(name, rows, groups[0].jobs[0])
    model = rows[0].model
    by_seed = [{job.seed: job for job in group.jobs if model in job.scores} for group in groups]
    seeds = [
        _best_for_each_bearing(model, [jobs[seed] for jobs in by_seed])
        for seed in by_seed[0]
        if all(seed in jobs for jobs in by_seed)
    ]
    if not seeds:
        return None
    label = "chosen by validation"
    return Row(f"{name} ({label})", model, seeds, label, chosen_by_validation=True)


def _winner(name: str, rows: Sequence[Row], job: Job) -> Row:
    """The settings with the least mean validation error, which a sweeper such as Optuna seeks.

    If a test bearing trains in other folds, it is among their validation bearings. It has then
    helped to propose the settings, and to pick the winner.
    """
    winner = min(
        rows, key=lambda row: fmean(e for seed in row.scores(VALIDATION) for e in seed.values())
    )
    optimistic = job.record.get("tests_train", True)
    name = f"{name} (winner: {winner.settings})"
    return replace(
        winner,
        name=name + OPTIMISTIC if optimistic else name,
        settings=f"winner{OPTIMISTIC}" if optimistic else "winner",
        optimistic=optimistic,
        one_of_several=False,
        chosen_by_validation=True,
    )


def _best_for_each_bearing(model: str, jobs: Sequence[Job]) -> ByMeasure:
    """Take each test bearing's scores from the job whose fit for it validated best."""
    errors = [job.scores[model][VALIDATION] for job in jobs]
    best = {
        bearing: min((own[bearing], place) for place, own in enumerate(errors) if bearing in own)[1]
        for bearing in set().union(*errors)
    }

    def of_best(table: str) -> list[dict]:
        return [
            dict(row)
            for place, job in enumerate(jobs)
            for row in getattr(job, table)
            if row["model"] == model and best.get(row["bearing"]) == place
        ]

    # A bearing's share of the cost depends on the service time of all, so it is worked out again.
    costs = [row for row in of_best("costs") if row["measure"] == "cost_ratio"]
    life_s, service_s = (sum(float(row[key]) for row in costs) for key in ("life_s", "service_s"))
    for row in costs:
        price = jobs[0].record["cost"]["failure"] if float(row["unplanned"]) else 1
        row["share"] = price * life_s / service_s
    metrics = [row | {"cost_ratio_hindsight": None} for row in of_best("metrics")]
    return scores_by_model(metrics, costs)[model]
