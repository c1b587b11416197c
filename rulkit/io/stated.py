"""What a recording says of itself, in its titles or properties."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from rulkit.core import units
from rulkit.core.names import key, split_unit

_SETTING = re.compile(
    r"(?P<name>[^\W\d](?:[\w .-]{0,60}?[^\W\d])?(?: ?[\[(][^\])]{1,12}[\])])?)[\s:=]+"
    r"(?P<number>-?\d+(?:[.,]\d+|[ ']\d{3}\b)?(?:e[-+]?\d+)?)(?![-:/.\d]) ?(?P<unit>[^\s;,|]*)",
    re.IGNORECASE,
)
_RATE = re.compile(
    r"((^|_)(f_?s|sr|srate)|(sampl(e|ing)|scan|data|acquisition|abtast)_?(rate|freq[a-z]*)"
    r"|sampled_at|samples_per_sec(ond)?|^rate)$"
)
_STEP = re.compile(
    r"(^|_)(dt|increment|delta_?[tx]|(sampl(e|ing)|time|wf|x|t)_?(interval|period|step|inc\w*))$"
)
_MOMENT = re.compile(
    r"(?<![\d.])(?P<before>\d\d?:\d\d(:\d\d)?,? )?"
    r"(?P<date>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[a-z]{3})[-/. ]\d{2,4})"
    # The time of day follows on the same line, or on one of the next two.
    r"((.*\n){0,2}?.*?"
    r"(?P<time_of_day>\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?( ?(Z|UTC|[-+]\d\d:?\d\d))?))?"
    r"|(time|date|stamp)\w*[ \t:=]+(?P<unix>[12]\d{9}(\d{3}|\.\d+)?)\b",
    re.IGNORECASE,
)
_OTHER_DATE = re.compile(r"(?im)^.*(calib|version|install|export).*$")
_UNIT = re.compile(
    r"(?i)\b(?:(?:y_?)?(?:units?|einheit)(?:_string)?|(?:acceleration|velocity|displacement) in)"
    r"[\s:=]+([^\s;,|]+?)(?:-s)?(?![^\s;,|])"  # Route analysers write g as G-s.
)
_SLOWEST_HZ = 50
"""A slower rate is that of the snapshots, or of something else."""
_USUAL_RATES = np.outer(2.0 ** np.arange(21), np.outer(5.0 ** np.arange(7), [1, 3])).ravel()


class Stated(NamedTuple):
    """The facts that a file gives beside its samples."""

    rate: float | None = None
    time: str = ""
    """When the recording began, as it is spelt."""
    unit: str = ""
    """The unit for columns whose headings state none."""
    numbers: Mapping[str, tuple[float, str]] = {}
    """Every named number, with its unit."""
    is_rounded: bool = False
    """Whether the rate comes from a step with few digits."""


def stated(lines: Iterable[str]) -> Stated:
    """Read lines of settings. The first to say a thing counts.

    >>> found = stated(["Pump 3, Fs = 25.6 kHz", "Date: 01.03.2024", "Time: 14:30", "RPM 1480"])
    >>> found.rate, found.time, found.numbers["RPM"]
    (25600.0, '01.03.2024 14:30', (1480.0, ''))
    """
    lines = [line[:400] for line in lines]
    numbers: dict[str, tuple[float, str]] = {}
    for line in lines:
        for label, digits, after in _SETTING.findall(line):
            name, unit = split_unit(label)
            after = re.sub(r"(?i)(s|samples|sa)/s(ec)?|sps", "Hz", after)
            unit = units.canonical(after) if units.kind(after) else unit
            # 25,600 Hz and 1.480 rpm have thousands marks, but 25.600 kHz does not.
            if unit == "rpm" or (unit != "kHz" and _RATE.search(key(name))):
                digits = re.sub(r"^([1-9]\d?)[.,](\d{3})$", r"\1\2", digits)
            numbers.setdefault(name, (float(re.sub("[ ']", "", digits).replace(",", ".")), unit))
    text = "\n".join(lines)
    known = (unit for unit in _UNIT.findall(text) if units.kind(unit) in units.VIBRATION)
    moment = _MOMENT.search(_OTHER_DATE.sub("", text))
    time = moment.expand(r"\g<before>\g<date>\g<unix> \g<time_of_day>").strip() if moment else ""
    return Stated(_rate(numbers), time, units.canonical(next(known, "")), numbers)


def _rate(numbers: Mapping[str, tuple[float, str]]) -> float | None:
    # A bare "rate" may be the shaft's, so it comes last.
    for name in sorted(numbers, key=lambda name: key(name) == "rate"):
        value, unit = numbers[name]
        rate = value * (units.factor(unit, "Hz") or 1) if _RATE.search(key(name)) else 0
        if _STEP.search(key(name)) and value > 0:
            rate = rate_of(value, unit)
        if _SLOWEST_HZ <= rate < 1e9:
            return rate
    return None


def rate_of(step: float, unit: str = "s") -> float:
    """Turn a step that was rounded in print back into the rate that instruments use.

    >>> rate_of(0.000977), rate_of(0.039, "ms"), rate_of(1 / 44100)
    (1024.0, 25600.0, 44100.0)
    """
    step_s = step * (units.factor(unit, "s") or 1)
    nearest = float(_USUAL_RATES[np.abs(_USUAL_RATES * step_s - 1).argmin()])
    is_rounded = abs(nearest * step_s - 1) < 1e-3 or round(1 / nearest, 6) == round(step_s, 12)
    return nearest if is_rounded else float(f"{1 / step_s:.5g}")
