"""Charts of what a method found while it was fitted."""

from collections.abc import Iterable, Iterator

import numpy as np

from rulkit.core import Search
from rulkit.errors import some
from rulkit.evaluation import OPTIMISTIC
from rulkit.evaluation.results import Evaluation
from rulkit.report.charts import RED, Axis, Chart, colour


def searches(result: Evaluation) -> Iterator[tuple[str, list[Chart]]]:
    """Yield a title and the charts for every fit that ranked features and searched a grid."""
    for outcome in {id(outcome.fit): outcome for outcome in result.outcomes}.values():
        if search := outcome.fit.findings.get("search"):
            error = "Test RMSE" if outcome.model.endswith(OPTIMISTIC) else "Validation RMSE"
            grid = _grid(search, f"{outcome.model}: {error} over the grid")
            title = f"{outcome.model}, trained on {some(outcome.trained_on, 6)}"
            yield title, [grid, _feature_counts(search, error), _weights(search)]


def _grid(search: Search, title: str) -> Chart:
    x, y = search.axes
    caption = f"With {search.n_features} features. Blank points were skipped."
    chart = Chart(title, Axis(x, named=True), Axis(y, named=True), caption)
    errors = search.scores[str(search.n_features)].numpy(force=True)
    chart.heatmap(_names(search.axes[x]), _names(search.axes[y]), errors)
    across, up = _names([search.point[x], search.point[y]])
    chart.dots([across], [up], RED, f"chosen: {x} = {across}, {y} = {up}", size=11)
    return chart


def _names(values: Iterable[float]) -> list[str]:
    return [f"{value:.4g}" for value in values]


def _feature_counts(search: Search, error: str) -> Chart:
    x = Axis("Features", named=True)
    chart = Chart(f"{error} by feature count", x, Axis(error), "At each count's best grid point.")
    least = [float(grid.nan_to_num(np.inf).min()) for grid in search.scores.values()]
    chart.dots(list(search.scores), least, colour(0))
    return chart


def _weights(search: Search) -> Chart:
    weights = search.weights.numpy(force=True)
    kept = np.argsort(-weights, kind="stable")[: search.n_features]
    title = "RReliefF weights of the features that were kept"
    chart = Chart(title, Axis(named=True), Axis("Weight"), wide=True)
    chart.add(
        np.array(search.names)[kept], weights[kept], "", type="bar", marker={"color": colour(0)}
    )
    return chart
