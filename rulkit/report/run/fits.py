"""Charts of what a method found while it was fitted."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rulkit.core import Search
from rulkit.evaluation import OPTIMISTIC
from rulkit.evaluation.results import Evaluation, Outcome
from rulkit.report.charts import AMBER, PALE, RED, Axis, Chart, colour
from rulkit.report.run.curves import array
from rulkit.report.wording import PARAMETERS, listing, parameter

MOST_WEIGHTS = 60

Labellings = dict[str, tuple[Any, tuple[str, ...]]]
"""By training bearing: one of a method's ``findings["labellings"]``, and its states' names."""


class SearchCharts(NamedTuple):
    """The ranking of the features, and the search, of one fit."""

    title: str
    weights: Chart
    grid: Chart
    counts: Chart


def searches(result: Evaluation) -> Iterator[SearchCharts]:
    """Every fold's search."""
    folds: dict[int, list[Outcome]] = {}
    for outcome in result.outcomes:
        folds.setdefault(id(outcome.fit), []).append(outcome)
    for first, *others in folds.values():
        if search := first.fit.findings.get("search"):
            model, tested = first.model, [o.table.bearing.name for o in (first, *others)]
            title = f"{model}, fold for {listing(tested)}; trained on {listing(first.trained_on)}"
            error = "Test RMSE" if model.endswith(OPTIMISTIC) else "Validation RMSE"
            grid = _grid(search, f"{model}: {error} over the grid")
            counts = _counts(search, f"{model}: {error} by feature count", error)
            yield SearchCharts(title, _weights(search), grid, counts)


def _weights(search: Search) -> Chart:
    weights = array(search.weights)
    order = np.argsort(-weights, kind="stable")[:MOST_WEIGHTS]
    x = Axis(labels=[search.names[place] for place in order])
    caption = f"The best {len(order)} of {len(weights)} features, ranked on the training rows."
    chart = Chart("RReliefF weights", x, Axis("Weight"), caption, wide=True)
    kept, dropped = np.split(np.arange(len(order)), [search.n_features])
    chart.bars(dropped, weights[order[dropped]], PALE, "left out")
    chart.bars(kept, weights[order[kept]], colour(0), "kept")
    return chart


def _grid(search: Search, title: str) -> Chart:
    axes, point = search.axes, search.point
    x, y = (Axis(PARAMETERS.get(n, n), labels=[parameter(n, v) for v in axes[n]]) for n in axes)
    caption = f"With {search.n_features} features. Blank points were skipped."
    chart = Chart(title, x, y, caption)
    chart.heatmap(array(search.scores[str(search.n_features)]))
    across, up = ([list(axes[name]).index(point[name])] for name in axes)
    chosen = (f"{PARAMETERS.get(n, n)} = {parameter(n, v)}" for n, v in point.items())
    chart.dots(across, up, RED, f"chosen: {', '.join(chosen)}", size=11)
    return chart


def _counts(search: Search, title: str, error: str) -> Chart:
    counts = list(search.scores)
    best = [float(grid.nan_to_num(math.inf, math.inf).min()) for grid in search.scores.values()]
    caption = "At the best grid point of each count."
    chart = Chart(title, Axis("Features", labels=counts), Axis(error), caption)
    chart.dots(range(len(counts)), best, colour(0))
    chosen = counts.index(str(search.n_features))
    chart.dots([chosen], [best[chosen]], RED, f"chosen: {search.n_features}", size=11)
    return chart


def labellings(result: Evaluation) -> Labellings:
    """Each training run is labelled alone, so one fold's picture of it serves for all."""
    found = {
        one.bearing: (one, outcome.fit.state_names)
        for outcome in result.outcomes
        for one in outcome.fit.findings.get("labellings", ())
    }
    return dict(sorted(found.items()))


def clusters(labelling: Any, names: tuple[str, ...]) -> Chart:
    """A training run's snapshots on its principal axes, coloured by their health state."""
    points, labels = array(labelling.points), array(labelling.labels)
    x, y = Axis("First principal component"), Axis("Second")
    caption = f"{len(points)} model-labelled snapshots, denser late in life."
    chart = Chart(f"{labelling.bearing}, as a training run", x, y, caption)
    last_states = {len(names) - 2: AMBER, len(names) - 1: RED}
    for state, name in enumerate(names):
        own = points[labels == state]
        chart.dots(own[:, 0], own[:, -1], last_states.get(state, colour(state + 2)), name, size=5)
    return chart
