"""A training run's ``report.html``, and its table of single bearings."""

import math
from collections import Counter
from pathlib import Path

from rulkit.evaluation import OPTIMISTIC
from rulkit.evaluation.results import Evaluation, Outcome
from rulkit.report import tables
from rulkit.report.page import TextTable, write_page
from rulkit.report.results import Results
from rulkit.report.run.curves import bearing_charts
from rulkit.report.run.findings import searches
from rulkit.report.wording import MEASURES, SHORT, measure

PER_BEARING = ("mae", "rmse", "r2", "rul_mae_life", "coverage", "alarm_lead_s", "false_alarms")
PER_CHALLENGE_BEARING = ("true_rul_s", "predicted_rul_s", "error_percent", "challenge_score")


def write_run_page(path: Path, result: Evaluation, results: Results) -> None:
    """Write one self-contained page."""
    means = result.means()

    def drawing_order(outcome: Outcome) -> tuple[bool, float]:
        """The best fair model comes first."""
        is_aside = outcome.model == "clock" or outcome.model.endswith(OPTIMISTIC)
        return is_aside, means.get(outcome.model, {}).get("rmse", math.inf)

    by_bearing: dict[str, list[Outcome]] = {}
    for outcome in sorted(result.outcomes, key=drawing_order):
        by_bearing.setdefault(outcome.table.bearing.name, []).append(outcome)
    bearings = [
        (own[0], Counter(filter(None, own[0].notes)).most_common(), bearing_charts(own))
        for own in by_bearing.values()
    ]
    write_page(
        path,
        "run.html",
        results=results,
        tables=tables,
        caveats=results.notes,
        errors=per_bearing(result),
        bearings=bearings,
        searches=list(searches(result)),
    )


def per_bearing(result: Evaluation) -> TextTable:
    """The main measures, with a row per bearing and model, and then each model's means."""
    metrics = sorted(result.metrics(), key=lambda row: row["bearing"])
    metrics += [{"bearing": "mean", "model": model, **own} for model, own in result.means().items()]
    wanted = PER_CHALLENGE_BEARING if result.protocol == "challenge" else PER_BEARING
    names = [name for name in wanted if any(measure(name, row.get(name)) for row in metrics)]
    rows = [
        [
            row["bearing"],
            f"{row['model']} (the clock's)" if row.get("note") else row["model"],
            *(measure(name, row.get(name)) for name in names),
        ]
        for row in metrics
    ]
    header = ["Bearing", "Model", *(SHORT.get(name, MEASURES[name]) for name in names)]
    return TextTable("Each test bearing", header, rows, 2)
