"""Choosing the one measurement whose trend tells a bearing's story best."""

import re
from typing import NamedTuple

import numpy as np

from rulkit.report.run.curves import array, most_moved
from rulkit.serving.fleet import BearingSummary, History

RECENT_ROWS = 5


class Measure(NamedTuple):
    label: str
    unit: str
    columns: tuple[str, ...] = ()
    """One column, or the frequency bands that add up to a channel."""
    channel: int | None = None

    def series(self, life: History) -> tuple[np.ndarray, np.ndarray]:
        """Its values and their healthy level, NaN where unknown or while the machine stands."""
        table, baseline = life.table, life.prediction.baseline
        values = healthy = np.full(len(table), np.nan)
        places = [table.names.index(name) for name in self.columns if name in table.names]
        if self.channel is None and places:
            values = array(table.values)[:, places[0]]
        elif self.channel is not None and table.signal and self.channel < len(table.channel_labels):
            values = array(table.signal["std"])[:, self.channel]
        if baseline is not None and places:
            parts = array(baseline)[places]
            healthy = parts[0] if self.channel is None else np.linalg.norm(parts, axis=0)
        if life.prediction.running is None:
            return values, healthy
        values, healthy = np.where(array(life.prediction.running), [values, healthy], np.nan)
        return values, healthy


def telling(standing: BearingSummary, alarm_level: float | None) -> Measure:
    """The channel's RMS, or the table's column, that stands highest above its healthy level.

    A column that the reason names goes first. A single frequency band is shown only for an alarm
    that the overall RMS hides.
    """
    life = standing.lives[-1]
    table, channels = life.table, _channels(life)
    unit = channels[0].unit if channels else ""
    columns = [Measure(name, table.units.get(name, unit), (name,)) for name in table.names]
    if life.prediction.baseline is None:
        values = array(table.signal["std"] if table.signal else table.values)
        return (channels or columns)[most_moved(values)[0]]
    if not channels:
        named = [m for m in columns if re.search(rf" {re.escape(m.label)}[ .,]", standing.reason)]
        vibration = [name for name in table.names if table.roles[name] == "vibration"]
        columns = named or [m for m in columns if m.label in vibration] or columns
    rises = {measure: _rise(measure, life) for measure in channels}
    troubled = standing.status == "alarm" and standing.zone != "D"
    if not rises or (troubled and max(rises.values()) < (alarm_level or 0)):
        rises |= {measure: _rise(measure, life) for measure in columns}
    return max(rises, key=rises.__getitem__)


def _channels(life: History) -> list[Measure]:
    table, labels = life.table, life.table.channel_labels
    if table.signal is None:
        return []
    units = [channel.unit for channel in table.channels] or [""] * len(labels)
    size = len(table.names) // len(labels)
    measures = []
    for place, (label, unit) in enumerate(zip(labels, units, strict=True)):
        own = slice(place * size, (place + 1) * size)
        total, overall = array(table.values[-1, own].norm()), array(table.signal["std"][-1, place])
        bands = table.names[own] if np.isclose(total, overall, rtol=0.05) else ()
        measures.append(Measure(f"RMS of {label}", unit, bands, place))
    return measures


def _rise(measure: Measure, life: History) -> float:
    values, healthy = measure.series(life)
    rows = np.flatnonzero(np.isfinite(values) & (healthy > 0))[-RECENT_ROWS:]
    return float(np.mean(values[rows] / healthy[rows])) if len(rows) else 0
