"""Charts of how each fold ranked its features and searched its grid."""

from collections.abc import Iterator

import numpy as np

from rulkit.core import Search
from rulkit.evaluation import OPTIMISTIC
from rulkit.evaluation.results import Evaluation
from rulkit.report.charts import RED, Axis, Chart, colour
from rulkit.report.wording import listing


def searches(result: Evaluation) -> Iterator[tuple[str, Chart, Chart]]:
    """Yield the title and the two charts of every fit that made a search."""
    for outcome in {id(outcome.fit): outcome for outcome in result.outcomes}.values():
        if search := outcome.fit.findings.get("search"):
            error = "Test RMSE" if outcome.model.endswith(OPTIMISTIC) else "Validation RMSE"
            title = f"{outcome.model}, trained on {listing(outcome.trained_on)}"
            yield title, _grid(search, f"{outcome.model}: {error} over the grid"), _weights(search)


def _grid(search: Search, title: str) -> Chart:
    axes = search.axes.items()
    x, y = (Axis(name, labels=[f"{value:g}" for value in values]) for name, values in axes)
    caption = f"With {search.n_features} features. Blank points were skipped."
    chart = Chart(title, x, y, caption)
    chart.heatmap(search.scores[str(search.n_features)].numpy(force=True))
    across, up = ([list(values).index(search.point[name])] for name, values in axes)
    chosen = ", ".join(f"{name} = {search.point[name]:g}" for name in search.axes)
    chart.add(across, up, f"chosen: {chosen}", mode="markers", marker={"color": RED, "size": 11})
    return chart


def _weights(search: Search) -> Chart:
    weights = search.weights.numpy(force=True)
    kept = np.argsort(-weights, kind="stable")[: search.n_features]
    x = Axis(labels=[search.names[place] for place in kept])
    chart = Chart("RReliefF weights of the features that were kept", x, Axis("Weight"), wide=True)
    chart.add(range(len(kept)), weights[kept], "", type="bar", marker={"color": colour(0)})
    return chart
