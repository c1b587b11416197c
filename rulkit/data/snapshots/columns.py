"""Giving a role to each of a recording's columns. This is the only place that guesses them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulkit.core import units
from rulkit.core.names import key
from rulkit.core.roles import OPERATING, VIBRATION, is_time, suggest_role
from rulkit.data.description import Column, column_line
from rulkit.errors import InputError
from rulkit.io.header import Header
from rulkit.io.recording import Recording, ticks_evenly

_JUDGED_SAMPLES = 100_000
_AXIS = re.compile(r"ac?c?_?[xyz]\d*")
_MICROPHONE = re.compile(r"(^|_)(mic(rophone)?|sound|acoustic)(?![a-z])")
_NO_CHANNEL = re.compile(
    r"magnitude|resultant|absolute|vector_sum|total|^(at|tgf)$|\bte?mp(?!er)|temperat"
)
_SPECTRUM_AXIS = re.compile(
    r"(?i)^(fr[eé][qck]|частота|频率|(f|orders?|ordnung|cpm)\b|(?!.*(speed|shaft|drive)).*hz$)"
)
NOT_LISTED = "it is not listed as a channel"
_UNKNOWN = "it is not known to be vibration, as other columns are"
_SOUND = "it is a microphone, beside other sensors"


def labels(header: Header) -> list[str]:
    """Return each column's key in the description: its heading, or else its position from 1."""
    return [
        heading if heading and not heading.isdecimal() else str(position)
        for position, heading in enumerate(header.headings, 1)
    ]


def find(header: Header, item: int | str) -> int | None:
    """Return the place of the one column that has this position from 1, heading or name."""
    places = [
        place
        for place, (label, name) in enumerate(zip(labels(header), header.names, strict=True))
        if key(str(item)) in (str(place + 1), key(label), not name.isdecimal() and key(name))
    ]
    return places[0] if len(places) == 1 else None


@np.errstate(invalid="ignore")  # Infinite samples are reported later.
def described(
    recording: Recording, stated: Mapping[str, Column], listed: Sequence[int], where: object
) -> list[Column]:
    """Return each column's role, name and unit.

    What the user has ``stated`` comes first, and any ``listed`` places are the only vibration.
    """
    header = recording.header
    # Headings that only count the columns, as pandas' do, are no names.
    names = ["" if name.isdecimal() else name for name in header.names]
    guesses = _guesses(names, recording, where)
    roles, reasons = zip(*guesses, strict=True)
    # If no column is known to be vibration, the unknown ones are used, or else a microphone.
    fallback = None if VIBRATION in roles else _UNKNOWN if _UNKNOWN in reasons else _SOUND
    given = {find(header, name): column for name, column in stated.items()}
    columns = []
    for place, (role, reason) in enumerate(guesses):
        own = given.get(place, Column())
        if own.role:
            role = own.role
            reason = own.reason or "the description says so"
        if place in listed:
            role = VIBRATION
            reason = "it is listed as a channel"
        elif listed and role in (VIBRATION, "feature"):
            role = "ignore"
            reason = NOT_LISTED
        elif not own.role and reason == fallback:
            _check_swings(recording, place, where)
            role = VIBRATION
            reason = "no column is known to be vibration, so this may be"
        unit = own.unit or header.units[place]
        columns.append(
            replace(own, role=role, unit=unit, name=own.name or names[place], reason=reason)
        )
    return columns


def _guesses(names: list[str], recording: Recording, where: object) -> list[tuple[str, str]]:
    """Suggest a role for each column, and give the reason."""
    arrays = [values[:_JUDGED_SAMPLES].astype(float) for values in recording.arrays]
    columns = list(zip(names, recording.header.units, arrays, strict=True))
    # A tachometer may be sampled faster than the vibration.
    longest = max(
        0 if suggest_role(name, unit).role in OPERATING else len(values)
        for name, unit, values in columns
    )
    guesses = [_suggested(*column, longest, where) for column in columns]
    if arrays[3:] and _counts_up(arrays[3]) and np.isin(np.hstack(arrays[:3]), range(60)).all():
        guesses[:3] = [("ignore", "it is the hour, the minute or the second")] * 3
    return guesses


def _suggested(
    name: str, unit: str, values: np.ndarray, longest: int, where: object
) -> tuple[str, str]:
    """Go by the heading, unless the column counts up or is too short."""
    (role, reason) = _by_heading(name, unit)
    words = key(name)
    if units.kind(unit) not in units.VIBRATION and _counts_up(values):
        if _SPECTRUM_AXIS.search(f"{name} {unit}".strip()):
            raise InputError(f"{where}: holds a spectrum, not samples in time")
        may_be_time = is_time(name, unit) or "time" in words or (reason == _UNKNOWN and not unit)
        is_index = not unit and values[1] - values[0] == 1 and values[0] < 1e9
        if may_be_time and not is_index and len(values) == longest and ticks_evenly(values):
            return "time", "it rises in even steps"
        # A speed rises during a start. But a tachometer that rises lists the times of its pulses.
        if role not in OPERATING or "tach" in words:
            return "ignore", "it counts up, as an index does"
    if role not in OPERATING and 2 * len(values) <= longest:
        return "feature" if role == VIBRATION else "ignore", "it holds too few numbers"
    return role, reason


def _by_heading(name: str, unit: str) -> tuple[str, str]:
    """Adapt the role that a table's column would get to a waveform."""
    (role, reason) = suggest_role(name or "unnamed", unit)
    words = key(name)
    if role not in OPERATING and (units.kind(unit) == "temperature" or _NO_CHANNEL.search(words)):
        return "feature", "it is a temperature, or the magnitude of other columns"
    if role in (VIBRATION, *OPERATING):
        return role, reason
    if _AXIS.fullmatch(words):
        return VIBRATION, "it is named as an accelerometer's axis"
    if _MICROPHONE.search(words):
        return "feature", _SOUND
    return ("feature", _UNKNOWN) if role == "feature" or "volt" in words else (role, reason)


def _counts_up(values: np.ndarray) -> bool:
    """Whether a column rises as a clock does, even a coarse or wrapping one. Vibration cannot."""
    steps = np.diff(values)
    rises = int(np.sum(steps > 0))
    falls = int(np.sum(steps < 0))
    # A column of dates or Unix times may be too coarse to rise at all.
    return len(steps) > 16 and (rises > max(1, 100 * falls) or (values[0] > 1e9 and not falls))


def _check_swings(recording: Recording, place: int, where: object) -> None:
    """Vibration swings to both sides of its median. Pulses and spectra rise from a floor."""
    # A converter's first sample may be a glitch. But the first number on a line may be a speed.
    start = 0 if recording.waveform == "lines" else 1
    if len(values := recording.arrays[place][start:_JUDGED_SAMPLES]) < 100:
        return
    low, median, high = np.quantile(values.astype(float), [0, 0.5, 1])
    if abs(high + low - 2 * median) > 0.8 * (high - low):
        label = labels(recording.header)[place]
        raise InputError(
            f"{where}: column {label} swings to one side only, so it may be a tachometer's pulses,"
            " begin with a number that is no sample, or be a spectrum, which cannot be used",
            line=column_line(label, role="speed") + '; or role = "ignore" or "vibration"',
        )
