"""The tables of a run that list single bearings."""

from collections.abc import Iterable, Mapping, Sequence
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


def _table(
    title: str, rows: Iterable[Mapping[str, str]], left: int, caption: str = ""
) -> TextTable:
    """From rows that give their cells by heading."""
    rows = list(rows)
    header = list(dict.fromkeys(heading for row in rows for heading in row))
    cells = [[row.get(heading, "") for heading in header] for row in rows]
    return TextTable(title, header, cells, left, caption)


def by_model(result: Evaluation, results: Results, name: str) -> TextTable:
    """One measure, with a row per bearing and a column per model."""
    rows: dict[str, dict[str, str]] = {}
    means, caption = {"Bearing": "Mean"}, ""
    for metrics in result.metrics():
        model, bearing = metrics["model"], metrics["bearing"]
        if cell := measure(name, metrics.get(name)):
            if spread := measure(name, metrics.get(f"{name}_std")):
                cell, caption = f"{cell} ± {spread}", "± is the SD over random trials."
            rows.setdefault(bearing, {"Bearing": bearing})[model] = cell
            means[model] = measure(name, results.mean(model, name))
    return _table(MEASURES[name], [*rows.values(), means], 1, caption)


def by_measure(result: Evaluation, results: Results) -> TextTable:
    """The main measures, with a row per bearing and model."""
    names = list(filter(results.has, PER_BEARING))
    if result.protocol == "challenge":
        names = list(PER_CHALLENGE_BEARING)
    rows = [
        [row["bearing"], row["model"] + (" (the clock's)" if row.get("note") else "")]
        + [measure(name, row.get(name)) for name in names]
        for row in sorted(result.metrics(), key=lambda row: row["bearing"])
    ]
    for model in dict.fromkeys(row["model"] for row in result.metrics()):
        rows.append(["mean", model, *(measure(name, results.mean(model, name)) for name in names)])
    header = ["Bearing", "Model", *(SHORT.get(name, MEASURES[name]) for name in names)]
    return TextTable("Each test bearing", header, rows, 2)


def choices(title: str, records: Sequence[Mapping[str, Any]]) -> TextTable:
    """The rows of ``parameters.csv`` or ``cases.csv``, with the columns of words first."""
    words = {key: "" for row in records for key, value in row.items() if isinstance(value, str)}
    rows = (
        {HEADINGS.get(key, key): parameter(key, value) for key, value in {**words, **row}.items()}
        for row in records
    )
    return _table(title, rows, len(words))
