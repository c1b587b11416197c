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
from rulkit.report.wording import listing


def write_run_page(
    path: Path, result: Evaluation, record: Mapping[str, Any], results: Results
) -> None:
    """Write one self-contained page. ``record`` is what ``run.json`` holds."""

    def drawing_order(outcome: Outcome) -> tuple[bool, float]:
        """The best fair model comes first, and gets its interval and its alarm drawn."""
        is_aside = outcome.model == "clock" or outcome.model.endswith(OPTIMISTIC)
        return is_aside, results.mean(outcome.model, "rmse") or math.inf

    by_bearing: dict[str, list[Outcome]] = {}
    for outcome in sorted(result.outcomes, key=drawing_order):
        by_bearing.setdefault(outcome.table.bearing.name, []).append(outcome)
    labellings = fits.labellings(result)
    # Across data sets, a test bearing is not the training bearing of the same name.
    hindsight = {} if record["config"].get("test_data") else labellings
    facts = [[key, spelt(value)] for key, value in flattened(record).items()]
    write_page(
        path,
        "run.html",
        results=results,
        caveats=results.notes,
        comparisons=list(against_the_clock(results, list(result.seconds))),
        section=section(results) if results.measures else None,
        errors=tables.per_bearing(result, results),
        cases=tables.choices("The paper's cases", result.cases),
        bearings=[_bearing(own, hindsight) for own in by_bearing.values()],
        clusters=[fits.clusters(one, names) for one, names in labellings.values()],
        parameters=tables.choices("", result.parameters()),
        searches=list(fits.searches(result)),
        provenance=TextTable("", ["Key", "Value"], facts, 2),
    )


def _bearing(outcomes: Sequence[Outcome], hindsight: fits.Labellings) -> dict[str, Any]:
    first = outcomes[0]
    charts = [curves.life_fraction(outcomes), curves.time_left(outcomes)]
    if first.prediction.state is not None:
        labelling, _ = hindsight.get(first.table.bearing.name, (None, ()))
        charts.append(curves.state_timeline(first, labelling and labelling.thresholds_s))
    for chart in charts:  # A legend of many models would hide the curves of a narrow chart.
        chart.wide = len(outcomes) > 3
    return {
        "outcome": first,
        "trained_on": listing(first.trained_on),
        "notes": Counter(filter(None, first.notes)).most_common(),
        "charts": charts,
    }
