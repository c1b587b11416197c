"""A row's status in words. A reason is written only when someone asks for it."""

import re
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
    Problem.BLANK: "No new readings: the sensor is dead, or the logger has stopped.",
    Problem.ZERO: "The vibration reads zero: the sensor is dead, or the machine is switched off.",
    Problem.REPEATED: "The same values keep coming: check the logger.",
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
    verdict = track.verdicts[row]
    finding, problem = verdict["finding"], verdict["problem"]
    sentences = [
        f"{m.label} is {_amount(m.values[row], m.unit)}, above the stated limit of "
        f"{_amount(m.limit, m.unit)}."
        for stated, m in track.stated
        if stated == finding and m.values[row] > m.limit
    ][:1]
    if finding in _FINDINGS:
        sentences = [_FINDINGS[finding]]
    elif verdict["indicator"] >= 0:
        sentences.append(_indicator(track, table, row))
    if finding == Finding.ALARM and verdict["calm_rows"]:
        sentences.append(_HELD)
    if problem:
        return " ".join([*(sentences if finding == Finding.ALARM else []), _PROBLEMS[problem]])
    if not verdict["running"]:
        sentences.append("The machine stands still.")
    return " ".join(sentences)


def _indicator(track: Track, table: FeatureTable, row: int) -> str:
    verdict = track.verdicts[row]
    name = table.names[verdict["indicator"]]
    label, unit = column_label(table, name), table.units.get(name, "")
    if verdict["finding"] == Finding.LOST_COLUMN:
        return f"{label} has stopped giving readings. The others are at their usual level."
    value, baseline = verdict["value"], track.limits[0, verdict["indicator"], row]
    change = "far from"
    if table.roles[name] == TEMPERATURE:
        change = f"{value - baseline:.0f} degrees above"
    elif verdict["damage"] > 0:
        change = f"{verdict['damage']:.1f} times"
    return f"{label} is {_amount(value, unit)}, {change} its baseline of {_amount(baseline, unit)}."


def _amount(value: Any, unit: str) -> str:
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
