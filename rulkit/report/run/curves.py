"""Charts of one test bearing over its age."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from rulkit.core import FeatureTable
from rulkit.evaluation.results import Outcome
from rulkit.report.charts import AMBER, GREY, INK, RED, Axis, Chart, colour
from rulkit.report.wording import time_unit


def array(values: Tensor) -> np.ndarray:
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


def life_fraction(outcomes: Sequence[Outcome], title: str) -> Chart:
    """Several models' predictions for one bearing, and the truth where it is known."""
    first, age = outcomes[0], array(outcomes[0].table.age_s)
    chart = Chart(title, age_axis(first.table), Axis("Age / whole life", span=(-0.04, 1.04)))
    for outcome, shade in _coloured(outcomes):
        chart.line(age, array(outcome.prediction.life_fraction), shade, outcome.model)
    if first.life_s:
        chart.line(age, np.array(first.truth()["true_life_fraction"]), INK, "true", "dash")
    return chart


def time_left(outcomes: Sequence[Outcome], title: str) -> Chart:
    """Several models' RUL for one bearing, with the first one's interval, alarm and notes.

    A method with health states answers late in life, so its chart starts shortly before it does.
    """
    first, prediction = outcomes[0], outcomes[0].prediction
    age, estimates = array(first.table.age_s), array(prediction.rul_s)
    truth = np.array(first.truth()["true_rul_s"], float)
    start = 0
    if prediction.state is not None and first.table.bearing.failed:
        start = max(0, int(np.isfinite(estimates).argmax()) - len(age) // 20 - 1)
    y = _time_left_axis(estimates[np.isfinite(estimates)], truth[start], age[-1])
    chart = Chart(title, age_axis(first.table, age[start] if start else 0), y)
    chart.caption = "Double-click to see any values beyond the axis."
    _shade_warnings(chart, first)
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


def _shade_warnings(chart: Chart, outcome: Outcome) -> None:
    age = array(outcome.table.age_s)
    chart.spans(age, np.array(list(map(bool, outcome.notes))), AMBER, "has a note")
    if outcome.prediction.alarm is not None:
        chart.spans(age, array(outcome.prediction.alarm), RED, "alarm")


def vibration(outcome: Outcome) -> Chart:
    """The damage, if the method tells it. Else each channel's RMS, or a table's first vibration."""
    table, damage = outcome.table, outcome.prediction.damage
    if damage is not None:
        y, curves = Axis("Multiple of the baseline", log=True), {"damage": damage}
    elif table.signal is not None:
        y = Axis("RMS about the mean")
        curves = dict(zip(table.channel_labels, table.signal["std"].T, strict=True))
    else:
        name = min(table.names, key=lambda name: table.roles[name] != "vibration")
        y, curves = Axis(), {name: table.columns([name])[:, 0]}
    chart = Chart("Vibration", age_axis(table), y)
    _shade_warnings(chart, outcome)
    for index, (label, curve) in enumerate(curves.items()):
        chart.line(array(table.age_s), array(curve), colour(index), label)
    return chart


def state_timeline(outcome: Outcome, title: str, thresholds_s: Tensor | None = None) -> list[Chart]:
    """The predicted states, if the method has any, and where hindsight puts their starts."""
    if outcome.prediction.state is None:
        return []
    names, age = outcome.fit.state_names, array(outcome.table.age_s)
    lanes = Axis(span=(-0.5, len(names) - 0.5), ticks=dict(enumerate(names)))
    chart, states = Chart(title, age_axis(outcome.table), lanes), array(outcome.prediction.state)
    chart.line(age, np.where(states < 0, np.nan, states), colour(0), "predicted")
    if thresholds_s is not None:
        chart.line(age, np.searchsorted(array(thresholds_s), age), INK, "in hindsight", "dash")
        chart.caption = "Hindsight is model-labelled, and unseen by this fold."
    return [chart]
