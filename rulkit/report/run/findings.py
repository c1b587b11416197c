"""Charts of what a method found while it was fitted."""

from collections.abc import Iterator

import numpy as np

from rulkit.core import Search
from rulkit.evaluation import OPTIMISTIC
from rulkit.evaluation.results import Evaluation
from rulkit.report.charts import RED, Axis, Chart, colour
from rulkit.report.run.curves import state_colour
from rulkit.report.wording import listing


def searches(result: Evaluation) -> Iterator[tuple[str, list[Chart]]]:
    """Yield a title and the charts for every fit that ranked features and searched a grid."""
    for outcome in {id(outcome.fit): outcome for outcome in result.outcomes}.values():
        if search := outcome.fit.findings.get("search"):
            error = "Test RMSE" if outcome.model.endswith(OPTIMISTIC) else "Validation RMSE"
            grid = _grid(search, f"{outcome.model}: {error} over the grid")
            title = f"{outcome.model}, trained on {listing(outcome.trained_on)}"
            yield title, [grid, _feature_counts(search, error), _weights(search)]


def clusters(result: Evaluation) -> dict[str, Chart]:
    """Draw each training bearing's health states. It is labelled alone, so any fold will do."""
    charts = {}
    for outcome in result.outcomes:
        for labelling in outcome.fit.findings.get("labellings", ()):
            chart = Chart(labelling.bearing, Axis("First principal component"), Axis("Second"))
            for state, name in enumerate(outcome.fit.state_names):
                points = labelling.points[labelling.labels == state].numpy(force=True)
                chart.dots(points[:, 0], points[:, -1], state_colour(name, state), name, size=5)
            charts[labelling.bearing] = chart
    return charts


def _grid(search: Search, title: str) -> Chart:
    axes = search.axes.items()
    x, y = (Axis(name, labels=[f"{value:.4g}" for value in values]) for name, values in axes)
    caption = f"With {search.n_features} features. Blank points were skipped."
    chart = Chart(title, x, y, caption)
    chart.heatmap(search.scores[str(search.n_features)].numpy(force=True))
    across, up = ([list(values).index(search.point[name])] for name, values in axes)
    chosen = ", ".join(f"{name} = {search.point[name]:g}" for name in search.axes)
    chart.dots(across, up, RED, f"chosen: {chosen}", size=11)
    return chart


def _feature_counts(search: Search, error: str) -> Chart:
    x = Axis("Features", labels=list(search.scores))
    chart = Chart(f"{error} by feature count", x, Axis(error), "At each count's best grid point.")
    least = [float(grid.nan_to_num(np.inf).min()) for grid in search.scores.values()]
    chart.dots(range(len(least)), least, colour(0))
    return chart


def _weights(search: Search) -> Chart:
    weights = search.weights.numpy(force=True)
    kept = np.argsort(-weights, kind="stable")[: search.n_features]
    x = Axis(labels=[search.names[place] for place in kept])
    chart = Chart("RReliefF weights of the features that were kept", x, Axis("Weight"), wide=True)
    chart.add(range(len(kept)), weights[kept], "", type="bar", marker={"color": colour(0)})
    return chart
