"""A row's status in words. A reason is written only when someone asks for it."""

import math
import re
from types import SimpleNamespace
from typing import Any

from rulkit.core import FeatureTable
from rulkit.core.roles import TEMPERATURE
from rulkit.features.trend import TREND_FEATURES, band_edges
from rulkit.methods.forecast.inputs import Track
from rulkit.methods.forecast.state import Finding, Problem, RowResult

_FINDINGS = {
    Finding.OK: "The readings are at their usual level.",
    Finding.LEARNING: "Learning what is normal from its first running readings.",
    Finding.POSSIBLE_START: "The vibration has leapt, as when a machine starts. If it was already "
    "running, this is severe damage. A speed column or the setting stopped_below settles it.",
}
_PROBLEMS = {
    Problem.BLANK: "No new readings: the sensor is dead or reads zero, or the logger has stopped "
    "or repeats itself.",
    Problem.QUIET_AT_SPEED: "The machine is said to run, but is far quieter than it ever ran: "
    "check the sensor. If it was moved, record remounted in events.csv.",
    Problem.LOUD_AT_REST: "The speed says that it stands still, but it vibrates as when it runs: "
    "check the speed.",
}
_HELD = (
    "The alarm holds until the readings have stayed under their limit for a while. If the bearing "
    "was repaired or replaced, record that in events.csv."
)


def reason(track: Track, table: FeatureTable, row: int) -> str:
    """Explain one row, naming its indicator as the user does."""
    fields = zip(RowResult.__annotations__, track.results[row].item(), strict=True)
    result: Any = SimpleNamespace(**dict(fields))
    alarm, sentences = result.finding == Finding.ALARM, []
    if result.finding in _FINDINGS:
        sentences.append(_FINDINGS[result.finding])
    elif result.indicator >= 0:
        sentences.append(_indicator(track, table, row, result))
    if alarm and result.calm_rows:
        sentences.append(_HELD)
    if result.problem:
        sentences = [*(sentences if alarm else ()), _PROBLEMS[result.problem]]
    elif not result.running:
        sentences.append("The machine stands still.")
    return " ".join(sentences)


def _indicator(track: Track, table: FeatureTable, row: int, result: RowResult) -> str:
    name, role, unit = track.headings[result.indicator]
    label = column_label(table, name)
    if label != name:  # A column's own name keeps its case.
        label = label[0].upper() + label[1:]
    if result.finding == Finding.LOST_COLUMN:
        return f"{label} has stopped giving readings. The others are at their usual level."
    words = f"{label} is {_amount(result.value, unit)}"
    if name in table.names and not math.isnan(baseline := track.limits[0, result.indicator, row]):
        change = f"{result.damage:.1f} times" if result.damage > 0 else "far from"
        if role == TEMPERATURE:
            change = f"{result.value - baseline:.0f} degrees above"
        words += f", {change} its baseline of {_amount(baseline, unit)}"
    if not math.isnan(result.stated_limit):
        words += f", which is above the stated limit of {_amount(result.stated_limit, unit)}"
    return f"{words}."


def _amount(value: float, unit: str) -> str:
    return f"{float(f'{value:.3g}'):g} {unit}".strip()


def column_label(table: FeatureTable, name: str) -> str:
    """A feature of raw snapshots is named by its channel and band, and any other as it is."""
    found = re.fullmatch(r"ch(\d+)_(.+)", name)
    if not found or int(found[1]) >= len(table.channel_labels):
        return name
    band = ""
    if found[2] in TREND_FEATURES and (rate := table.bearing.sample_rate):
        low, high = band_edges(TREND_FEATURES.index(found[2]), rate)
        band = f" from {low:,.0f} to {high:,.0f} Hz"
    return f"{table.channel_labels[int(found[1])]}{band} ({name})"
