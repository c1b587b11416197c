"""Charts of one test bearing over its age."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from rulkit.core import FeatureTable
from rulkit.evaluation.results import Outcome
from rulkit.report.charts import GREY, INK, RED, Axis, Chart, colour
from rulkit.report.wording import time_unit


def array(values: Any) -> np.ndarray:
    """Copy a tensor to the host."""
    return values.detach().cpu().numpy()


def age_axis(table: FeatureTable, start: float = 0) -> Axis:
    """The bearing's age from ``start`` seconds on, in hours or days."""
    last = float(table.age_s[-1])
    name, length = time_unit(last)
    return Axis(f"Age ({name})", length, (start, last + 0.01 * (last - start)))


def _coloured(outcomes: Sequence[Outcome]) -> list[tuple[Outcome, str]]:
    """The first model is drawn last, on top."""
    pairs = [(o, GREY if o.model == "clock" else colour(i)) for i, o in enumerate(outcomes)]
    return pairs[::-1]


def life_fraction(outcomes: Sequence[Outcome]) -> Chart:
    """Several models' predictions for one bearing, and the truth where it is known."""
    first, age = outcomes[0], array(outcomes[0].table.age_s)
    chart = Chart(
        "Life fraction", age_axis(first.table), Axis("Age / whole life", span=(-0.04, 1.04))
    )
    for outcome, shade in _coloured(outcomes):
        chart.line(age, array(outcome.prediction.life_fraction), shade, outcome.model)
    chart.line(age, np.array(first.truth()["true_life_fraction"], float), INK, "true", "dash")
    return chart


def time_left(outcomes: Sequence[Outcome]) -> Chart:
    """Several models' RUL for one bearing, with the first one's interval and alarm.

    A method with health states answers late in life, so its chart starts shortly before it does.
    """
    first, prediction = outcomes[0], outcomes[0].prediction
    age, estimates = array(first.table.age_s), array(prediction.rul_s)
    truth = np.array(first.truth()["true_rul_s"], float)
    start = 0
    if prediction.state is not None and first.table.bearing.failed:
        start = max(0, int(np.isfinite(estimates).argmax()) - len(age) // 20 - 1)
    y = _time_left_axis(estimates[np.isfinite(estimates)], truth[start], age[-1])
    chart = Chart("Time left", age_axis(first.table, age[start] if start else 0), y)
    chart.caption = "Double-click to see any values beyond the axis."
    if prediction.alarm is not None:
        chart.spans(age, array(prediction.alarm), RED, "alarm")
    if prediction.rul_low_s is not None and prediction.rul_high_s is not None:
        label = f"90% interval of {first.model}" if len(outcomes) > 3 else "90% interval"
        chart.band(age, array(prediction.rul_low_s), array(prediction.rul_high_s), colour(0), label)
    for outcome, shade in _coloured(outcomes):
        chart.line(age, array(outcome.prediction.rul_s), shade, outcome.model)
    chart.line(age, truth, INK, "true", "dash")
    return chart


def _time_left_axis(estimates_s: np.ndarray, true_s: float, age_s: float) -> Axis:
    """Scale the axis by the truth, which an interval of many lives would flatten to a line.

    If most estimates would then be out of sight, the axis is logarithmic and shows them too.
    """
    typical_s = np.median(estimates_s) if estimates_s.size else age_s
    top = 2 * (true_s if true_s > 0 else typical_s or age_s)
    name, length = time_unit(top)
    if typical_s > top:
        return Axis(f"Time left ({name})", length, (top / 100, 4 * typical_s), log=True)
    return Axis(f"Time left ({name})", length, (-0.04 * top, top))


def state_timeline(outcome: Outcome, thresholds_s: Tensor | None) -> Chart:
    """The predicted health states, and where hindsight puts their starts."""
    names, age = outcome.fit.state_names, array(outcome.table.age_s)
    lanes = Axis(span=(-0.5, len(names) - 0.5), ticks=dict(enumerate(names)))
    chart = Chart("Health state", age_axis(outcome.table), lanes)
    states = array(outcome.prediction.state)
    chart.line(age, np.where(states < 0, np.nan, states), colour(0), "predicted")
    if thresholds_s is not None:
        chart.line(age, np.searchsorted(array(thresholds_s), age), INK, "in hindsight", "dash")
        chart.caption = "Hindsight is model-labelled, and unseen by this fold."
    return chart
