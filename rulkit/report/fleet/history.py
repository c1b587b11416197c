"""One bearing's charts on the fleet page."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from rulkit.evaluation.results import Outcome
from rulkit.features import ZONES, zone_limits
from rulkit.report.charts import AMBER, GREY, INK, RED, Axis, Chart, colour
from rulkit.report.fleet import words
from rulkit.report.fleet.measures import Measure, telling
from rulkit.report.run.curves import age_axis, array, state_timeline
from rulkit.report.wording import time_unit
from rulkit.serving.fleet import BearingSummary, Fleet, History
from rulkit.serving.fleet.schedule import DAY_S, to_datetime, to_seconds
from rulkit.serving.fleet.spectrum import Spectrum, newest_spectrum

BLUE, GREEN = colour(0), colour(2)
_DAYS = {"1 day": 1, "3 days": 3, "1 week": 7, "1 month": 30, "3 months": 91, "1 year": 365}
SPANS = {60.0: "1 min", 600: "10 min", 3600: "1 h", 6 * 3600: "6 h", 3652 * DAY_S: "10 years"}
SPANS |= {days * DAY_S: text for text, days in _DAYS.items()}
"""The ticks of the time left."""
HARMONICS = 3


@dataclass(frozen=True)
class _Timeline:
    """The lives of one position, joined along one axis with a gap after each."""

    lives: list[History]
    axis: Axis
    x: np.ndarray
    detail: int

    def joined(self, pick: Callable[[History], Tensor | np.ndarray | None]) -> np.ndarray:
        return _joined(self.lives, pick)

    def chart(self, title: str, y: Axis) -> Chart:
        chart = Chart(title, self.axis, y, detail=self.detail)
        chart.spans(self.x, self.joined(lambda o: o.prediction.running) == 0, GREY, "stopped")
        for life in self.lives[1:]:
            chart.rule(_places(life)[0], INK, "replaced")
        return chart


def _joined(
    lives: list[History], pick: Callable[[History], Tensor | np.ndarray | None]
) -> np.ndarray:
    parts = []
    for life in lives:
        values = pick(life)
        values = np.full(len(life.table), np.nan) if values is None else values
        parts += [array(values) if isinstance(values, Tensor) else values, np.array([np.nan])]
    return np.concatenate(parts[:-1])


def _places(life: History) -> np.ndarray:
    return array(life.table.age_s if life.table.time_s is None else life.table.time_s)


def _timeline(fleet: Fleet, standing: BearingSummary, detail: int) -> _Timeline:
    """Against dates, up to today if the data is recent. Without dates, the current life by age."""
    table = standing.lives[-1].table
    if table.time_s is None:
        return _Timeline(standing.lives[-1:], age_axis(table), array(table.age_s), detail)
    lives = [life for life in standing.lives if life.table.time_s is not None]
    x = np.fmax.accumulate(_joined(lives, _places))
    today_s = to_seconds(fleet.as_of, table.zoned)
    end = max(x[-1], today_s if today_s - x[-1] < x[-1] - x[0] else 0)
    margin = max(0.01 * (end - x[0]), 1)
    return _Timeline(lives, Axis(span=(x[0] - margin, end + margin), today_s=x[-1]), x, detail)


def charts(fleet: Fleet, standing: BearingSummary, detail: int) -> list[Chart]:
    """Its trend, and whichever it has of the time left, velocity, spectrum and health state."""
    timeline, life = _timeline(fleet, standing, detail), standing.lives[-1]
    newest = standing.run and newest_spectrum(standing.run, life)
    spectrum = [_spectrum(standing, newest, detail)] if newest else []
    method = fleet.model.method
    if spectrum and len(timeline.x) == 1:  # One snapshot is no trend.
        return spectrum
    return [
        _trend(timeline, telling(standing, method.alarm_level), method.alarm_level),
        *_time_left(timeline),
        *spectrum,
        *_velocity(timeline),
        *state_timeline(
            Outcome(method.label, method, life.table, life.prediction, []), "Health state"
        ),
    ]


def _trend(timeline: _Timeline, measure: Measure, alarm_level: float | None) -> Chart:
    values = timeline.joined(lambda outcome: measure.series(outcome)[0])
    healthy = timeline.joined(lambda outcome: measure.series(outcome)[1])
    limit = healthy * (alarm_level or np.nan)
    if measure.unit == "dB":
        limit = healthy + 20 * np.log10(alarm_level or np.nan)
    y = Axis(measure.unit or "As recorded", from_zero=measure.unit != "dB")
    chart = timeline.chart(
        f"Trend: {measure.label}" + f", in {measure.unit}" * bool(measure.unit), y
    )
    chart.spans(timeline.x, timeline.joined(lambda o: o.prediction.alarm) == 1, RED, "in alarm")
    chart.line(timeline.x, limit, RED, "alarm level", "dash")
    chart.line(timeline.x, healthy, GREEN, "baseline")
    chart.line(timeline.x, values, BLUE, "measured")
    return chart


def _time_left(timeline: _Timeline) -> list[Chart]:
    """On a log scale, from shortly before the alarm if there is one, so that the last days show."""
    prediction = timeline.lives[-1].prediction
    median = array(prediction.rul_s)
    if not (known := median > 0).any():
        return []
    x = _places(timeline.lives[-1])
    bounds = [
        array(end) for end in (prediction.rul_low_s, prediction.rul_high_s) if end is not None
    ]
    first, began = int(known.argmax()), None
    if prediction.alarm is not None and prediction.alarm[-1]:
        began = len(x) - int(array(prediction.alarm)[::-1].cumprod().sum())
        first = max(first, began - max(len(x) - began, 10))
    every = np.concatenate([series[first:] for series in (median, *bounds)])
    every = every[np.isfinite(every) & (every > 0)]
    low, high = max(every.min(), every.max() / 1e5, 1) / 2, 2 * max(every.max(), 1)
    unit, length = time_unit(high)
    y = Axis("Running time", length, (low, high), log=True, ticks=SPANS, suffix=f" {unit}")
    chart = timeline.chart("Time left, as estimated at each snapshot", y)
    start = x[max(first - 1, 0)]
    chart.x = replace(chart.x, span=(start, x[-1] + max(0.02 * (x[-1] - start), 1)))
    if began is not None:
        chart.rule(x[began], RED, "alarm")
    if len(bounds) == 2:
        chart.band(x, bounds[0].clip(low), bounds[1].clip(low), BLUE, "90% interval")
        chart.line(x, bounds[0].clip(low), AMBER, "lower bound")
    chart.line(x, median.clip(low), BLUE, "estimate")
    return [chart]


def _velocity(timeline: _Timeline) -> list[Chart]:
    velocity = timeline.joined(lambda outcome: outcome.prediction.velocity)
    if np.isnan(velocity).all():
        return []
    velocity[timeline.joined(lambda outcome: outcome.prediction.running) == 0] = np.nan
    chart = timeline.chart("Velocity RMS, 10 to 1,000 Hz", Axis("mm/s", from_zero=True))
    bearing = timeline.lives[-1].table.bearing
    if bearing.machine_group and bearing.mounting:
        chart.title += f" (ISO 20816-3 group {bearing.machine_group}, {bearing.mounting})"
        limits = zone_limits(bearing.machine_group, bearing.mounting)
        for limit, zone, shade in zip(limits, ZONES[1:], (GREEN, AMBER, RED), strict=True):
            chart.line(timeline.x[[0, -1]], [limit, limit], shade, f"start of zone {zone}", "dash")
    chart.line(timeline.x, velocity, BLUE, "measured")
    return [chart]


def _peaks(amplitude: np.ndarray, most: int) -> np.ndarray:
    """The highest point of each of at most so many stretches, so that lines keep their place."""
    size = math.ceil(len(amplitude) / most)
    stretches = np.pad(amplitude, (0, -len(amplitude) % size)).reshape(-1, size)
    return size * np.arange(len(stretches)) + stretches.argmax(1)


def _spectrum(standing: BearingSummary, spectrum: Spectrum, detail: int) -> Chart:
    """Each part's frequency is marked, and the named part's harmonics too."""
    table, title = standing.lives[-1].table, f"Envelope spectrum of {spectrum.channel}"
    if table.time_s is not None:
        title += f", {words.day(to_datetime(float(table.time_s[spectrum.row]), table.zoned))}"
    top_hz = min(spectrum.hz[-1], (HARMONICS + 0.3) * max(spectrum.strikes_hz.values()))
    # Noise alone must not fill the chart, where it would look like lines.
    height = max(10, 1.3 * np.nan_to_num(spectrum.amplitude).max())
    x, y = Axis("Hz", span=(0, top_hz)), Axis("Times the noise floor", span=(0, height))
    chart = Chart(title, x, y)
    points = _peaks(spectrum.amplitude[spectrum.hz <= 1.5 * top_hz], 3 * max(detail, 80))
    label = f"at {60 * spectrum.shaft_hz:,.0f} rpm"
    chart.line(spectrum.hz[points], spectrum.amplitude[points], BLUE, label)
    chart.rule(spectrum.shaft_hz, GREY, "shaft", 1)
    by_frequency = sorted(spectrum.strikes_hz.items(), key=lambda pair: pair[1])
    for place, (part, hz) in enumerate(by_frequency):
        named = part == standing.fault
        chart.rule(hz, RED if named else GREY, part, row=max(place - 1, 0))
        for order in range(2, HARMONICS + 1) if named else ():
            chart.rule(order * hz, RED, f"{order} × {part}")
    return chart
