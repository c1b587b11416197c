"""One bearing's charts over time. Every point that is drawn is a row, at that row's own time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from torch import Tensor

from rulkit.core import STATUSES, Method
from rulkit.core.roles import SYMPTOMS
from rulkit.features import ZONES, zone_limits
from rulkit.methods.forecast.reasons import column_label
from rulkit.report.charts import AMBER, GREY, INK, RED, Axis, Chart, colour
from rulkit.report.wording import time_unit
from rulkit.serving.fleet import BearingSummary, Fleet, History
from rulkit.serving.fleet.schedule import DAY_S, to_seconds

BLUE, GREEN = colour(0), colour(2)
_DAYS = {"1 day": 1, "3 days": 3, "1 week": 7, "1 month": 30, "3 months": 91, "1 year": 365}
TIME_LEFT_TICKS = {60.0: "1 min", 600: "10 min", 3600: "1 h", 6 * 3600: "6 h"}
TIME_LEFT_TICKS |= {days * DAY_S: text for text, days in (_DAYS | {"10 years": 3652}).items()}
GAP_INTERVALS = 4
"""No line is drawn across a pause of more than this many of the usual intervals."""
MAX_INDICATORS = 3
_WATCH, _ALARM = STATUSES.index("watch"), STATUSES.index("alarm")


class _Timeline:
    """The rows of one position's lives along one axis, with a break at each gap and replacement.

    The axis has dates, up to today if the data is recent. Without dates, it has the age.
    """

    def __init__(self, fleet: Fleet, summary: BearingSummary) -> None:
        table = summary.lives[-1].table
        dated = table.time_s is not None
        self.lives = summary.lives if dated else summary.lives[-1:]
        times = [
            np.asarray(life.table.time_s if dated else life.table.age_s) for life in self.lives
        ]
        breaks = np.concatenate(
            [_breaks(t, life.rows) for t, life in zip(times, self.lives, strict=True)]
        )
        # The row before a break is taken twice, and its copy is blanked.
        self._rows = np.repeat(np.arange(len(breaks)), 1 + breaks)[:-1]
        self._is_break = np.diff(self._rows, prepend=-1) == 0
        self.x = np.concatenate(times)[self._rows]
        self.status = self.series(lambda life: life.prediction.status)
        self.stopped = self.series(lambda life: life.prediction.running) == 0
        self.events = [(time[0], "replaced") for time in times[1:]]
        first, last = self.x[0], self.x[-1]
        if not dated:
            unit, length = time_unit(last)
            self.axis = Axis(f"Age ({unit})", length, (0, 1.01 * last))
            return
        # Only a replacement that no reading has followed is not yet the start of a life.
        marked = (e for e in summary.events if e.event != "replaced" or e.time_s > last)
        self.events += [(event.time_s, event.event) for event in marked]
        today = to_seconds(fleet.as_of, table.zoned)
        end = max(last, today, *(time_s for time_s, _ in self.events))
        end = end if end - last < last - first else last
        margin = max(0.01 * (end - first), 1)
        self.axis = Axis(span=(first - margin, end + margin), dates=True)

    def series(self, pick: Callable[[History], Tensor | None]) -> np.ndarray:
        """Join what ``pick`` gives for each life. NaN stands for None, and for each break."""
        parts = []
        for life in self.lives:
            values = pick(life)
            parts.append(np.full(len(life.rows), np.nan) if values is None else values.numpy())
        return np.where(self._is_break, np.nan, np.concatenate(parts)[self._rows])

    def column(self, name: str, field: str = "") -> np.ndarray:
        """Return a column's values, or its row of a prediction's field such as ``baseline``."""

        def pick(life: History) -> Tensor | None:
            columns = getattr(life.prediction, field) if field else life.table.values.T
            if columns is None or name not in life.table.names:
                return None
            return columns[life.table.names.index(name)]

        return self.series(pick)

    def chart(self, title: str, y: Axis) -> Chart:
        """Start a chart that has the events marked."""
        chart = Chart(title, self.axis, y)
        for place, (time_s, event) in enumerate(sorted(self.events)):
            chart.rule(time_s, INK, event, row=place % 3)
        return chart


def _breaks(times: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Mark the rows after which a line ends. Rows that were merely not kept make no gap."""
    pauses, steps = np.diff(times), np.diff(rows)
    usual = np.median(pauses / steps) if len(pauses) else 0
    return np.append((steps == 1) & (pauses > GAP_INTERVALS * usual), True)


def trend_charts(fleet: Fleet, summary: BearingSummary) -> list[Chart]:
    """The deciding indicators, and whichever it has of the time left, velocity and health state."""
    timeline, method = _Timeline(fleet, summary), fleet.model.method
    charts = [_indicator(timeline, name) for name in _deciding_columns(summary.lives[-1])]
    if summary.rul_s is not None:
        charts += _time_left(timeline)
    return [*charts, *_velocity(timeline), *_health_state(timeline, method)]


def _deciding_columns(life: History) -> list[str]:
    """The column that decides the status, and then others that are past their watch limit.

    Where the method names none, the symptom that stands highest takes its place: against its watch
    limit or, if the method has no limits, against its first reading.
    """
    table, prediction = life.table, life.prediction
    limits = table.values[0] if prediction.watch_limit is None else prediction.watch_limit[:, -1]
    rises = (table.values[-1] / limits).nan_to_num(0).tolist()
    decider = -1 if prediction.indicator is None else int(prediction.indicator[-1])

    def rank(place: int) -> tuple[bool, bool, float]:
        return place == decider, table.roles[table.names[place]] in SYMPTOMS, rises[place]

    first, *others = sorted(range(len(rises)), key=rank, reverse=True)[:MAX_INDICATORS]
    risen = [place for place in others if decider >= 0 and rises[place] > 1]
    return [table.names[place] for place in (first, *risen)]


def _indicator(timeline: _Timeline, name: str) -> Chart:
    table, values = timeline.lives[-1].table, timeline.column(name)
    y = Axis(table.units.get(name) or "As recorded", from_zero=table.roles[name] == "vibration")
    chart = timeline.chart(f"Trend of {column_label(table, name)}", y)
    # A status goes on through a gap in the readings.
    status = timeline.status[np.maximum.accumulate(np.arange(len(values)) * (timeline.status >= 0))]
    chart.spans(timeline.x, status == _WATCH, AMBER, "watch")
    chart.spans(timeline.x, status == _ALARM, RED, "alarm")
    chart.line(timeline.x, timeline.column(name, "alarm_limit"), RED, "alarm limit", "dash")
    chart.line(timeline.x, timeline.column(name, "watch_limit"), AMBER, "watch limit", "dash")
    chart.line(timeline.x, timeline.column(name, "baseline"), GREEN, "baseline")
    chart.line(timeline.x, np.where(timeline.stopped, values, np.nan), GREY, "stopped")
    chart.line(timeline.x, np.where(timeline.stopped, np.nan, values), BLUE, "measured")
    return chart


def _time_left(timeline: _Timeline) -> list[Chart]:
    """The estimates since the status began, on a log scale so that the last days show."""
    changed = np.abs(timeline.status - timeline.status[-1]) > 0
    shown = ~np.logical_or.accumulate(changed[::-1])[::-1]
    x = timeline.x[shown]
    median = timeline.series(lambda life: life.prediction.rul_s)[shown]
    low = timeline.series(lambda life: life.prediction.rul_low_s)[shown]
    high = timeline.series(lambda life: life.prediction.rul_high_s)[shown]
    every = np.concatenate([median, low, high])
    if not (every := every[np.isfinite(every) & (every > 0)]).size:
        return []
    span = max(every.min(), every.max() / 1e5, 1) / 2, 2 * max(every.max(), 1)
    unit, length = time_unit(span[1])
    y = Axis("Running time", length, span, log=True, ticks=TIME_LEFT_TICKS, suffix=f" {unit}")
    chart = timeline.chart("Time left, as estimated at each reading", y)
    margin = max(0.02 * (x[-1] - x[0]), 1)
    chart.x = replace(chart.x, span=(x[0] - margin, x[-1] + margin))
    chart.band(x, low.clip(span[0]), high.clip(span[0]), BLUE, "90% interval")
    chart.line(x, low, AMBER, "lower bound")
    chart.line(x, median, BLUE, "estimate")
    return [chart]


def _velocity(timeline: _Timeline) -> list[Chart]:
    """The velocity with its zones. A table's own velocity needs no second chart without those."""
    table = timeline.lives[-1].table
    group, mounting = table.bearing.machine_group, table.bearing.mounting
    # While the machine stands still, a prediction only repeats the last running velocity.
    velocity = np.where(timeline.stopped, np.nan, timeline.series(lambda h: h.prediction.velocity))
    if np.isnan(velocity).all() or not (table.signal or (group and mounting)):
        return []
    chart = timeline.chart("Highest velocity RMS", Axis("mm/s", from_zero=True))
    if group and mounting:
        chart.title += f" (ISO 20816-3 group {group}, {mounting})"
        limits = zone_limits(group, mounting)
        for limit, zone, shade in zip(limits, ZONES[1:], (GREEN, AMBER, RED), strict=True):
            chart.line(timeline.x[[0, -1]], [limit, limit], shade, f"start of zone {zone}", "dash")
    chart.line(timeline.x, velocity, BLUE, "measured")
    return [chart]


def _health_state(timeline: _Timeline, method: Method) -> list[Chart]:
    if not (names := method.state_names):
        return []
    states = timeline.series(lambda life: life.prediction.state)
    lanes = Axis(span=(-0.5, len(names) - 0.5), ticks=dict(enumerate(names)))
    chart = timeline.chart("Health state", lanes)
    chart.line(timeline.x, np.where(states < 0, np.nan, states), BLUE, "predicted")
    return [chart]
