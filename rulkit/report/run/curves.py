"""Charts of one test bearing over its age."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rulkit.evaluation.results import Outcome
from rulkit.report.charts import GREY, INK, RED, Axis, Chart, colour
from rulkit.report.wording import time_unit


def bearing_charts(outcomes: Sequence[Outcome]) -> list[Chart]:
    """Several models' predictions for one bearing, and the truth where it is known.

    The first model is drawn on top, with its interval. Its alarm and health states are shaded.
    """
    first = outcomes[0]
    prediction = outcomes[0].prediction
    age = _array(first.table.age_s)
    true_fraction, true_s = np.array(list(first.truth().values()), float)
    unit, length = time_unit(age[-1])
    x = Axis(f"Age ({unit})", length, (0, 1.01 * age[-1]))
    fraction = Chart("Life fraction", x, Axis("Age / whole life", span=(-0.04, 1.04)))
    y = _time_left_axis(_array(prediction.rul_s), true_s[0], age[-1])
    time_left = Chart("Time left", x, y, "Double-click to see any values beyond the axis.")
    states, alarm, low_s, high_s = (
        _array(prediction.or_nan(name)) for name in ("state", "alarm", "rul_low_s", "rul_high_s")
    )
    for state, name in enumerate(first.fit.state_names):
        shade = RED if name == "failure" else colour(state)
        fraction.spans(age, states == state, shade, name)
    time_left.spans(age, alarm == 1, RED, "alarm")
    time_left.line(age, low_s, colour(0), f"90% interval of {first.model}", "dot")
    time_left.line(age, high_s, colour(0), dash="dot")
    for place, outcome in reversed(list(enumerate(outcomes))):
        shade = GREY if outcome.model == "clock" else colour(place)
        fraction.line(age, _array(outcome.prediction.life_fraction), shade, outcome.model)
        time_left.line(age, _array(outcome.prediction.rul_s), shade, outcome.model)
    fraction.line(age, true_fraction, INK, "true", "dash")
    time_left.line(age, true_s, INK, "true", "dash")
    # A legend of many models would hide the curves of a narrow chart.
    fraction.wide = time_left.wide = len(outcomes) > 3
    return [fraction, time_left]


def _array(values: Any) -> np.ndarray:
    return values.numpy(force=True)


def _time_left_axis(estimates_s: np.ndarray, true_s: float, age_s: float) -> Axis:
    """Scale the axis by the truth, which an interval of many lives would flatten to a line.

    If most estimates would then be out of sight, the axis is logarithmic and shows them too.
    """
    answered_s = estimates_s[np.isfinite(estimates_s)]
    typical_s = np.median(answered_s) if answered_s.size else age_s
    top = 2 * (true_s if true_s > 0 else typical_s or age_s)
    unit, length = time_unit(top)
    log = typical_s > top
    span = (top / 100, 4 * typical_s) if log else (-0.04 * top, top)
    return Axis(f"Time left ({unit})", length, span, log=log)
