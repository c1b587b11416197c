"""The forecaster's monitor states of formats 1 and 2.

The detector is shown a history that stays at the old baselines, and is then given the old alarm.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rulkit.core import FeatureTable, State, units
from rulkit.methods import Forecast
from rulkit.methods.forecast.inputs import DECIBELS, follow
from rulkit.methods.forecast.state import DetectorState, Finding

REPLAYED_ROWS = 60


class _Past(NamedTuple):
    """What is kept of an old state."""

    cells: dict[str, Tensor]
    """Healthy values of the features and the operating data, ``REPLAYED_ROWS`` of each."""
    rows: int
    machine: dict[str, Any]
    columns: dict[str, Any]
    """Fields of the detector's records."""


def upgraded_state(monitor: Any) -> State:
    """Return a restored monitor's state as its method keeps it today.

    The forecaster's state had the key ``recent`` in format 1, and ``course`` in format 2.
    """
    method = monitor.model.method
    state = monitor.state
    if not isinstance(method, Forecast) or state.keys().isdisjoint(["recent", "course"]):
        return state
    old = {key: value.cpu() for key, value in state.items() if isinstance(value, Tensor)}
    unit_of = monitor.input_form.units | monitor.model.units
    with torch.device("cpu"):
        names = _feature_names(monitor)
        past = _of_format2(old, names, unit_of) if "course" in old else _of_format1(old, method)
        rows = torch.arange(1, REPLAYED_ROWS + 1).double()
        table = FeatureTable(
            monitor.bearing,
            monitor.age_s * rows / REPLAYED_ROWS,
            names,
            torch.stack([past.cells.get(name, rows * math.nan) for name in names], 1),
            units=unit_of,
            operating={name: cells for name, cells in past.cells.items() if name not in names},
        )
    _, detector = follow(method, DetectorState.of({}), table)
    if detector.histories["rows"][0]:  # Else the old state had not learned anything yet.
        detector.histories["rows"][0] = detector.histories["sound_rows"][0] = past.rows
        detector.histories["doublings"][0] = (past.rows // (2 * REPLAYED_ROWS)).bit_length()
    timing = {"rows": past.rows, "spacing_s": monitor.age_s / past.rows, "silent_rows": 0}
    for name, value in (timing | past.machine).items():
        detector.machine[name] = value
    for name, value in past.columns.items():
        detector.levels[name] = value
    if detector.machine["alarm"][0]:
        detector.machine["finding"] = Finding.ALARM
        detector.machine["risen"] = True
    # Keys with a dot belong to other layers.
    kept = {key: value for key, value in state.items() if "." in key or key == "sums"}
    return kept | detector.as_dict()


def _feature_names(monitor: Any) -> tuple[str, ...]:
    input_form = monitor.input_form
    model = monitor.model
    if input_form.channels:
        snapshot = torch.ones(1, len(input_form.channels), input_form.samples)
        return model.features(snapshot, monitor.bearing)[0]
    return input_form.columns or model.columns or tuple(model.method.logged)


def _of_format1(old: State, method: Forecast) -> _Past:
    """That state held the last few rows, and the age-weighted mean of all."""
    last, _, total, weight = old["sums"]
    usual = torch.where(weight > 0, total / weight, last)
    recent = old["recent"]
    rise = float((recent - usual).nanmedian())
    cells = usual.exp().where(torch.tensor(list(method.logged.values())), usual)
    # The mean has swallowed part of any lasting rise, so what is left of one is an alarm.
    machine = {"alarm": rise > math.log(1.2), "known_to_run": True, "peak": rise}
    healthy = dict(zip(method.logged, cells[:, None].expand(-1, REPLAYED_ROWS), strict=True))
    return _Past(healthy, REPLAYED_ROWS, machine, {"recent": rise})


def _of_format2(old: State, names: tuple[str, ...], unit_of: dict[str, str]) -> _Past:
    """That state held a regression on the operating point, and the last points that taught it."""
    points = old["lesson point"]
    points = points[torch.arange(REPLAYED_ROWS) % int(points[:, 0].sum().clamp(min=1)) * -1 - 1]
    expected = (points @ old["weights"].T + old["sunk"]).where(old["count"] > 0, math.nan)
    cells = {}
    for name, values, linear in zip(names, expected.T, old["linear"], strict=False):
        cells[name] = values if linear else values.exp()
        if units.kind(unit_of.get(name, "")) == "level":
            cells[name] = DECIBELS * values
    for key in old:
        if key.startswith("operating "):
            place, origin, _ = old[key]
            regressor = points[:, 1 + 7 * int(place)]
            cells[key.removeprefix("operating ")] = (
                origin * (regressor + math.asinh(10)).sinh() / 10
            )
    _, _, _, level, since_s, peak, rise_rows, growth, _, _ = old["course"].tolist()
    machine = {
        "alarm": bool(old["on"]),
        "known_to_run": bool(old["sure"] + old["speed"]),
        "last_overall": level,  # Else the old rise would look like a leap, and so like a start.
        "running": bool(old["running"]),
        "running_s": float(old["running_s"]),
        "since_s": since_s,
        "peak": peak,
        "rise_rows": rise_rows,
        "rise_sum": rise_rows * (level - growth),
    }
    columns = {
        "recent": level,
        "noise": float(old["distance"] / old["judged"].clamp(min=1)),
        "ceiling": max(float(old["trusted"]), float(old["ceiling"][-1]), 0),
    }
    return _Past(cells, int(old["rows"]), machine, columns)
