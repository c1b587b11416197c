"""The tables of a run that list single bearings."""

from collections.abc import Mapping, Sequence
from typing import Any

from rulkit.evaluation.results import Evaluation
from rulkit.report.page import TextTable
from rulkit.report.results import Results
from rulkit.report.wording import MEASURES, PARAMETERS, SHORT, measure, parameter

PER_BEARING = ("mae", "rmse", "r2", "rul_mae_life", "coverage", "alarm_lead_s", "false_alarms")
PER_CHALLENGE_BEARING = ("true_rul_s", "predicted_rul_s", "error_percent", "challenge_score")
HEADINGS = {
    **PARAMETERS,
    "model_search_s": "Search over all folds, s",
    "r2": "R² (optimistic)",
    "r2_std": "Its SD",
    "fair_r2": "R², fair",
    "clock_r2": "R², clock",
}
"""For the columns of ``parameters.csv`` and ``cases.csv``."""


def per_bearing(result: Evaluation, results: Results) -> TextTable:
    """The main measures, with a row per bearing and model, and then each model's means."""
    names = list(filter(results.has, PER_BEARING))
    if result.protocol == "challenge":
        names = list(PER_CHALLENGE_BEARING)
    metrics = sorted(result.metrics(), key=lambda row: row["bearing"])
    rows = [
        [row["bearing"], row["model"] + (" (the clock's)" if row.get("note") else "")]
        + [_with_spread(name, row) for name in names]
        for row in metrics
    ]
    for model in dict.fromkeys(row["model"] for row in metrics):
        rows.append(["mean", model, *(measure(name, results.mean(model, name)) for name in names)])
    header = ["Bearing", "Model", *(SHORT.get(name, MEASURES[name]) for name in names)]
    return TextTable("Each test bearing", header, rows, 2)


def _with_spread(name: str, metrics: Mapping[str, Any]) -> str:
    """A measure, ± its standard deviation if there were random trials."""
    texts = (measure(name, metrics.get(key)) for key in (name, f"{name}_std"))
    return " ± ".join(filter(None, texts))


def choices(title: str, records: Sequence[Mapping[str, Any]]) -> TextTable:
    """The rows of ``parameters.csv`` or ``cases.csv``, with the columns of words first."""
    is_number = {key: not isinstance(value, str) for row in records for key, value in row.items()}
    keys = sorted(is_number, key=is_number.__getitem__)
    rows = [[parameter(key, row.get(key, "")) for key in keys] for row in records]
    header = [HEADINGS.get(key, key) for key in keys]
    return TextTable(title, header, rows, len(keys) - sum(is_number.values()))
