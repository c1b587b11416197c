"""A training run's ``report.html``."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rulkit.evaluation import OPTIMISTIC
from rulkit.evaluation.results import Evaluation, Outcome
from rulkit.report.overrides import flattened, spelt
from rulkit.report.page import TextTable, write_page
from rulkit.report.results import Results
from rulkit.report.run import curves, fits, tables
from rulkit.report.sweep.page import section
from rulkit.report.tables import against_the_clock
from rulkit.report.wording import SCORES, listing, measure, protocol

OPEN_TABLES = 3
"""So many measures are shown by bearing at once, and the others on a click."""
HEADLINES = {
    "challenge_score": "Challenge score",
    "rul_mae_s": "Mean RUL error",
    "rmse": "Life-fraction RMSE",
    "r2": "Life-fraction R²",
    "rul_mae_life": "RUL error as a share of life",
    "rul_factor": "Factor of error in RUL, once damaged",
    "coverage": "Coverage of the 90% interval",
    "warned": "Damage with an alarm",
    "false_alarms": "False alarms per life",
}
"""The title of a measure's card, if it is among the columns of the main table."""


def write_run_page(
    path: Path, result: Evaluation, record: Mapping[str, Any], results: Results
) -> None:
    """Write one self-contained page. ``record`` is what ``run.json`` holds."""
    is_leaderboard = "methods" in record["config"]
    fair = [outcome for outcome in result.outcomes if not _is_optimistic(outcome)]
    models = [m for m in dict.fromkeys([*(o.model for o in fair), *result.final]) if m != "clock"]
    if is_leaderboard:  # The first model gets its interval and its alarm drawn.
        models.sort(key=lambda model: results.mean(model, "rmse") or math.inf)
    order = [*models, "clock"]
    by_bearing: dict[str, list[Outcome]] = {}
    for outcome in sorted(fair, key=lambda outcome: order.index(outcome.model)):
        by_bearing.setdefault(outcome.table.bearing.name, []).append(outcome)
    optimistic = list(filter(_is_optimistic, result.outcomes))
    labellings = fits.labellings(result)
    # Across data sets, a test bearing is not the training bearing of the same name.
    hindsight = {} if record["config"].get("test_data") else labellings
    is_challenge = result.protocol == "challenge"
    by_model = [tables.by_model(result, results, name) for name in SCORES if results.has(name)]
    write_page(
        path,
        "run.html",
        models=None if is_leaderboard else models,
        data=record["config"].get("data", {}).get("name"),
        protocol=protocol(result.protocol, result.folds),
        caveats=results.notes,
        headlines=[] if is_leaderboard else _headlines(results, order[0]),
        section=section(results) if results.measures else None,
        errors=[tables.by_measure(result, results)] if is_challenge else by_model[:OPEN_TABLES],
        others=[] if is_challenge else by_model[OPEN_TABLES:],
        cases=tables.choices("The paper's cases", result.cases),
        bearings=[_bearing(own, optimistic, hindsight) for own in by_bearing.values()],
        clusters=[fits.clusters(one, names) for one, names in labellings.values()],
        parameters=tables.choices("", result.parameters()),
        searches=list(fits.searches(result)),
        provenance=_provenance(record),
    )


def _is_optimistic(outcome: Outcome) -> bool:
    return outcome.model.endswith(OPTIMISTIC)


def _headlines(results: Results, model: str) -> list[dict[str, str]]:
    """A model's main measures, each with how it compares with the clock."""
    return [
        {
            "title": HEADLINES[name],
            "value": measure(name, results.mean(model, name)),
            "clock": measure(name, results.mean("clock", name)),
            "optimistic": measure(name, results.mean(model + OPTIMISTIC, name)),
            "comparison": against_the_clock(results, model, name),
        }
        for name in results.measures
        if name in HEADLINES and results.mean(model, name) is not None
    ]


def _bearing(
    fair: Sequence[Outcome], optimistic: Sequence[Outcome], hindsight: fits.Labellings
) -> dict[str, Any]:
    first, name = fair[0], fair[0].table.bearing.name
    thresholds_s = hindsight[name][0].thresholds_s if name in hindsight else None
    charts = [
        curves.life_fraction(fair, f"Life fraction, test on {name}"),
        curves.time_left(fair, f"RUL, test on {name}"),
        *curves.state_timeline(first, f"Predicted state, test on {name}", thresholds_s),
    ]
    if tuned := [outcome for outcome in optimistic if outcome.table.bearing.name == name]:
        charts.append(curves.life_fraction(tuned, "Life fraction" + OPTIMISTIC))
        charts[-1].caption = f"Trained on {tuned[0].trained_on[0]}, and tuned on {name} itself."
    charts = [chart for chart in charts if chart.traces]
    if len(charts) < 3:
        charts.append(curves.vibration(first))
    for chart in charts:  # In a third of a row, the legend of many models would hide their curves.
        chart.wide = len(fair) > 3
    return {
        "outcome": first,
        "trained_on": listing(first.trained_on),
        "notes": Counter(filter(None, first.notes)).most_common(),
        "charts": charts,
    }


def _provenance(record: Mapping[str, Any]) -> list[TextTable]:
    facts = {key: value for key, value in record.items() if key != "config"}
    return [
        TextTable(title, ["Key", "Value"], [[k, spelt(v)] for k, v in flattened(own).items()], 2)
        for title, own in (("Config", record["config"]), ("Run", facts))
    ]
