"""One bearing's charts over time. Every point that is drawn is a row, at that row's own time."""

import numpy as np

from rulkit.core import STATUSES
from rulkit.features import ZONES, zone_limits
from rulkit.methods.forecast.reasons import column_label
from rulkit.report.charts import AMBER, GREY, INK, RED, Axis, Chart, colour
from rulkit.report.wording import time_unit
from rulkit.serving.fleet import BearingSummary, History
from rulkit.serving.fleet.readings import joined

BLUE = colour(0)
GREEN = colour(2)
GAP_INTERVALS = 4
"""No line is drawn across a pause of more than this many of the usual intervals."""


class _Timeline:
    """The rows of one position's lives along one axis, with a break at each gap and replacement.

    Without dates, the axis has the age, and so only the newest life.
    """

    def __init__(self, summary: BearingSummary) -> None:
        newest = summary.lives[-1]
        self.table = newest.table
        is_dated = newest.position.is_dated
        lives = summary.lives if is_dated else [newest]
        self._columns = joined([life.columns for life in lives])
        x = self._columns["time_s" if is_dated else "age_s"]
        # Rows that were merely not kept make no gap. The rows of each life count from 0.
        pauses = np.diff(x)
        steps = np.diff(self._columns["row"])
        usual = np.median(pauses / steps.clip(1)) if len(pauses) else 0
        is_gap = (steps == 1) & (pauses > GAP_INTERVALS * usual)
        self._breaks = 1 + np.flatnonzero(is_gap | (steps < 1))
        self.x = np.insert(x, self._breaks, x[self._breaks - 1])
        self.is_stopped = self.series("prediction/running") == 0
        if is_dated:
            self._axis = Axis(dates=True)
            self._events = [(event.key, event.event) for event in summary.events]
            self._events += [(life.life.start, "replaced") for life in lives[1:]]
        else:
            unit, length = time_unit(x[-1])
            self._axis = Axis(f"Age ({unit})", length)
            self._events = []

    def series(self, name: str, place: int = 0) -> np.ndarray:
        """Return an array of the history, or one of its columns, with NaN at each break."""
        if name not in self._columns:
            return self.x * np.nan
        values = self._columns[name].astype(float)
        return np.insert(values[:, place] if values.ndim > 1 else values, self._breaks, np.nan)

    def chart(self, title: str, y: Axis) -> Chart:
        """Start a chart that has the events marked."""
        chart = Chart(title, self._axis, y)
        for place, (key, event) in enumerate(sorted(set(self._events))):
            chart.rule(key, INK, event, row=place % 3)
        return chart


def trend_charts(summary: BearingSummary) -> list[Chart]:
    """Draw the deciding indicator, and the velocity if it has an ISO zone."""
    timeline = _Timeline(summary)
    charts = [_indicator(timeline, _deciding_column(summary.lives[-1]))]
    if summary.zone:
        charts.append(_velocity(timeline))
    return charts


def _deciding_column(life: History) -> int:
    """Return the column that decides the status.

    Where the method names none, the one that stands highest takes its place: against its watch
    limit or, if the method has no limits, against its first reading.
    """
    if (decider := life.columns.get("prediction/indicator", [-1])[-1]) >= 0:
        return int(decider)
    values = life.table.values
    limits = life.prediction.watch_limit
    rises = values[-1] / (values[0] if limits is None else limits[:, -1])
    return int(rises.nan_to_num(0).argmax())


def _indicator(timeline: _Timeline, place: int) -> Chart:
    table = timeline.table
    x = timeline.x
    name = table.names[place]
    y = Axis(table.units.get(name) or "As recorded", from_zero=table.roles[name] == "vibration")
    chart = timeline.chart(f"Trend of {column_label(table, name)}", y)
    status = timeline.series("prediction/status")
    for word, shade in ("watch", AMBER), ("alarm", RED):
        chart.spans(x, status == STATUSES.index(word), shade, word)
        limit = timeline.series(f"prediction/{word}_limit", place)
        chart.line(x, limit, shade, f"{word} limit", "dash")
    chart.line(x, timeline.series("prediction/baseline", place), GREEN, "baseline")
    values = timeline.series(f"values/{name}")
    chart.line(x, np.where(timeline.is_stopped, values, np.nan), GREY, "stopped")
    chart.line(x, np.where(timeline.is_stopped, np.nan, values), BLUE, "measured")
    return chart


def _velocity(timeline: _Timeline) -> Chart:
    group = timeline.table.bearing.machine_group
    mounting = timeline.table.bearing.mounting
    title = f"Highest velocity RMS (ISO 20816-3 group {group}, {mounting})"
    chart = timeline.chart(title, Axis("mm/s", from_zero=True))
    limits = zone_limits(group, mounting)  # type: ignore[arg-type]
    for limit, zone, shade in zip(limits, ZONES[1:], (GREEN, AMBER, RED), strict=True):
        chart.line(timeline.x[[0, -1]], [limit, limit], shade, f"start of zone {zone}", "dash")
    # While the machine stands still, a prediction only repeats the last running velocity.
    velocity = np.where(timeline.is_stopped, np.nan, timeline.series("prediction/velocity"))
    chart.line(timeline.x, velocity, BLUE, "measured")
    return chart
