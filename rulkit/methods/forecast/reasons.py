"""A row's status in words. A reason is written only when someone asks for it."""

import math
from typing import Any

from rulkit.core import FeatureTable
from rulkit.core.roles import TEMPERATURE
from rulkit.features.trend import TREND_FEATURES, band_edges
from rulkit.methods.forecast.inputs import Track
from rulkit.methods.forecast.state import Finding, Problem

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
    result = track.results[row]
    alarm = result["finding"] == Finding.ALARM
    problem = _PROBLEMS.get(result["problem"])
    if problem and not alarm:
        return problem
    sentences = (
        _FINDINGS.get(result["finding"]) or _indicator(track, table, row, result),
        _HELD if alarm and result["calm_rows"] else "",
        problem or ("" if result["running"] else "The machine stands still."),
    )
    return " ".join(filter(None, sentences))


def _indicator(track: Track, table: FeatureTable, row: int, result: Any) -> str:
    if (place := result["indicator"]) < 0:  # A stated limit has raised the alarm while learning.
        return ""
    value = result["value"]
    name, role, unit = track.headings[place]
    label = column_label(table, name)
    if result["finding"] == Finding.LOST_COLUMN:
        return f"{label} has stopped giving readings. The others are at their usual level."
    words = f"{label} is {_amount(value, unit)}"
    if name in table.names and not math.isnan(baseline := track.limits[0, place, row]):
        change = f"{result['damage']:.1f} times" if result["damage"] > 0 else "far above"
        if role == TEMPERATURE:
            change = f"{value - baseline:.0f} degrees above"
        words += f", {change} its baseline of {_amount(baseline, unit)}"
    if not math.isnan(limit := result["stated_limit"]):
        words += f", which is above the stated limit of {_amount(limit, unit)}"
    return f"{words}."


def _amount(value: float, unit: str) -> str:
    return f"{float(f'{value:.3g}'):g} {unit}".strip()


def column_label(table: FeatureTable, name: str) -> str:
    """A feature of raw snapshots is named by its channel and band, and any other by its heading."""
    channel, _, feature = name.partition("_")
    labels = {f"ch{place}": label for place, label in enumerate(table.channel_labels)}
    if channel not in labels:
        return table.headings.get(name, name)
    if feature in TREND_FEATURES and (rate := table.bearing.sample_rate):
        low, high = band_edges(TREND_FEATURES.index(feature), rate)
        feature = f"from {low:,.0f} to {high:,.0f} Hz"
    return f"{labels[channel]} {feature}"
