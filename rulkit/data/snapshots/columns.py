"""Giving a role to each of a recording's signals. This is the only place that guesses them."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from rulkit.core import units
from rulkit.core.names import key
from rulkit.core.roles import OPERATING, VIBRATION, is_time, suggest_role
from rulkit.data.checks import some
from rulkit.data.description import Column, column_line, merged
from rulkit.data.snapshots.operating import pulse_gaps
from rulkit.errors import InputError
from rulkit.io.recording import Signal, TimeColumn
from rulkit.io.stated import rate_of
from rulkit.io.times import unix_seconds

_JUDGED_SAMPLES = 100_000
_AXIS = re.compile(r"ac?c?_?[xyz]\d*")
_MICROPHONE = re.compile(r"(^|_)(mic(rophone)?|sound|acoustic)(?![a-z])")
_NO_CHANNEL = re.compile(r"magnitude|resultant|absolute|vector_sum|\bte?mp(?!er)|temperat")
_SPECTRUM_AXIS = re.compile(r"(?i)^(fr[eé][qck]|частота|频率|(f|orders?|ordnung)\b)|\b(cpm|khz)\b")
_MAYBE_TIMES = re.compile(r"(?i)|x( \d+)?|.*time.*")
NOT_LISTED = Column("ignore", reason="it is not listed as a channel")
_UNKNOWN = Column("feature", reason="it is not known to be vibration, as other columns are")
_SOUND = Column("feature", reason="it is a microphone, beside other sensors")
_COUNTER = Column("ignore", reason="it counts up, as a time or an index does")


def label(signal: Signal, place: int) -> str:
    """Return a signal's key in the description: its heading, or else its position from 1."""
    return signal.heading if signal.name else str(place + 1)


def find(signals: Sequence[Signal], item: int | str) -> int | None:
    """Return the place of the one signal that has this position from 1, heading or name."""
    if str(item).isdecimal():
        return int(item) - 1 if 0 < int(item) <= len(signals) else None
    places = [i for i, s in enumerate(signals) if key(str(item)) in (key(s.heading), key(s.name))]
    return places[0] if len(places) == 1 else None


def find_all(signals: Sequence[Signal], items: Sequence[int | str], where: object) -> list[int]:
    """Return the places of the signals that the user has listed."""
    places = []
    for item in items:
        place = find(signals, item)
        if place is None or place in places or not len(signals[place].values):
            has = some([label(signal, place) for place, signal in enumerate(signals)])
            raise InputError(f"{where}: needs one column of numbers {item!r}, but it has {has}")
        places.append(place)
    return places


@np.errstate(invalid="ignore")  # Infinite samples are reported later.
def described(
    signals: Sequence[Signal], stated: Mapping[str, Column], channels: Sequence[int], where: object
) -> list[Column]:
    """Return each signal's role, and the reason for it.

    What the user has ``stated`` comes first, and any ``channels`` are the only vibration.
    """
    given = {find(signals, name): column for name, column in stated.items()}
    longest = max(len(signal.values) for signal in signals)
    columns = [_suggested(signal, longest, where) for signal in signals]
    if (
        columns[3:]
        and columns[3] is _COUNTER
        and all(set(s.values[:99]) <= set(range(60)) for s in signals[:3])
    ):
        columns[:3] = [Column("ignore", reason="it is the hour, the minute or the second")] * 3
    for place in range(3, len(signals)):
        if _is_magnitude(signals[place - 3 : place + 1]):
            columns[place] = Column("ignore", reason="it is the magnitude of the three before it")
    # If no column is known to be vibration, the unknown ones are used, or else a microphone.
    unknown = None
    if not channels and all(column.role != VIBRATION for column in columns):
        unknown = _UNKNOWN if any(column is _UNKNOWN for column in columns) else _SOUND
    for place, column in enumerate(columns):
        own = given.get(place, Column())
        if place in channels:
            column = Column(VIBRATION, reason="it is listed as a channel")
        elif own.role and len(signals[place].values):
            column = merged(own, Column(reason="the description says so"))
        elif column is unknown:
            _refuse_pulses(signals[place], place, where)
            column = Column(VIBRATION, reason="no column is known to be vibration, so this may be")
        if channels and place not in channels and column.role not in OPERATING:
            column = NOT_LISTED
        columns[place] = merged(column, own)
    return columns


def _suggested(signal: Signal, longest: int, where: object) -> Column:
    """Go by what the file states, then by a column that counts up, and then by unit and name."""
    if not len(signal.values):
        is_missed = units.kind(signal.unit) in units.VIBRATION
        return Column("feature" if is_missed else "ignore", reason="it holds no numbers")
    if signal.role:
        return Column(signal.role, reason="the file states its quantity")
    column = _by_heading(signal.name, signal.unit)
    if units.kind(signal.unit) not in units.VIBRATION and _counts_up(signal.values):
        if _SPECTRUM_AXIS.search(signal.heading) or signal.unit == "Hz":
            raise InputError(f"{where}: holds a spectrum, not samples in time")
        if column.role not in OPERATING:
            return _COUNTER
    if column.role not in OPERATING and 2 * len(signal.values) <= longest:
        return Column("ignore", reason="it has one value, or too few to be a waveform")
    return column


def _by_heading(name: str, unit: str) -> Column:
    """Adapt the role that a table's column would get to a waveform."""
    words, kind = key(name), units.kind(unit)
    role, reason = suggest_role(name or "unnamed", unit)
    if role not in OPERATING and (kind == "temperature" or _NO_CHANNEL.search(words)):
        return Column("feature", reason="it is a temperature, or the magnitude of other columns")
    if role not in ("feature", "ignore"):
        return Column(role, reason=reason)
    # Wind is in m/s too, and a position in m.
    if (kind in units.VIBRATION and unit not in ("m", "m/s")) or _AXIS.fullmatch(words):
        return Column(VIBRATION, reason="it has the unit or the name of a vibration sensor")
    if _MICROPHONE.search(words):
        return _SOUND
    return _UNKNOWN if role == "feature" or "volt" in words else Column(role, reason=reason)


def _counts_up(values: np.ndarray) -> bool:
    """Whether a column rises as a clock does, even a coarse or wrapping one. Vibration cannot."""
    steps = np.diff(values[:_JUDGED_SAMPLES].astype(float))
    if len(steps) < 16:  # So few values could rise by chance, so they must also rise in even steps.
        return len(steps) > 1 and bool(np.ptp(steps) < steps[0] / 10)
    return bool((steps > 0).sum() > max(1, 100 * (steps < 0).sum()))


def _is_magnitude(four: Sequence[Signal]) -> bool:
    """Whether the last signal is the length of the vector that the other three form."""
    *axes, last = (np.resize(signal.values, 99) for signal in four)
    return bool(np.abs(np.linalg.norm(axes, axis=0) - last).max() < last.std() / 4)


def _refuse_pulses(signal: Signal, place: int, where: object) -> None:
    """Ask about a signal that jumps between two levels, mostly of one sign, again and again."""
    values = signal.values[:_JUDGED_SAMPLES].astype(float)
    swing, middle = np.ptp(values), (values.max() + values.min()) / 2
    has_two_levels = np.mean(np.abs(values - middle) < swing / 5) < 0.02
    if has_two_levels and 1 < swing < 6 * abs(middle) and len(pulse_gaps(values)) > 2:
        raise InputError(
            f"{where}: column {place + 1} may be a tachometer's pulses, or vibration",
            line=column_line(label(signal, place), role="speed"),
        )


@np.errstate(invalid="ignore")
def find_time_column(signals: Sequence[Signal], length: int) -> TimeColumn | None:
    """Find the column of times for channels of this length."""
    for place, (values, _, name, unit, _, _) in enumerate(signals):
        if len(values) == length > 17 and (is_time(name, unit) or _MAYBE_TIMES.fullmatch(name)):
            times = values[:_JUDGED_SAMPLES].astype(float)
            steps = np.diff(times)
            # Rounded times give a rate only if they tick often. Steps of 1 are an index.
            is_even = 0 <= steps.min() <= steps.max() < max(3 * steps.min(), steps.sum() / 100)
            if is_even and (unit or steps.mean() != 1):
                # A Unix time's size tells its unit.
                in_seconds = np.nan_to_num(unix_seconds(times[:1]) / (times[0] or 1)).item()
                factors = [in_seconds or units.factor(unit, "s")]
                rates = [
                    rate_of(steps.mean() * f) for f in (factors if factors[0] else (1, 1e-3, 1e-6))
                ]
                is_clear = len(rates) == 1 or rates[0] >= 100
                return TimeColumn(place, steps.mean(), rates, rates[0] if is_clear else None)
    return None
