"""What a recording says of itself, in its titles or properties."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rulkit.core import units
from rulkit.core.names import key, split_unit

_SETTING = re.compile(
    r"(?P<name>[^\W\d](?:[\w .-]{0,60}?[^\W\d])?(?: ?[\[(][^\])]{1,12}[\])])?)[ \t:=]+"
    r"(?P<number>-?\d+(?:[.,]\d+|[ ']\d{3}\b)?(?:e[-+]?\d+)?)(?![-:/.\d]) ?(?P<unit>[^\s;,|]*)",
    re.IGNORECASE,
)
_RATE = re.compile(
    r"((^|_)(f_?s|sr|srate)|(sampl(e|ing)|scan|data|acquisition|abtast)_?(rate|freq[a-z]*)"
    r"|sampled_at|samples_per_sec(ond)?)$"
)
_STEP = re.compile(
    r"(^|_)(dt|increment|delta_?[tx]|(sampl(e|ing)|time|wf|x|t)_?(interval|period|step|inc\w*))$"
)
_SHAFT = re.compile(r"(speed|drehzahl)(_\w{1,5})?$|[rc]pm$")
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
    rpm: float | None = None
    time: str = ""
    """When the recording began, as it is spelt."""
    unit: str = ""
    """The unit for columns whose headings state none."""


def stated(rows: Iterable[Iterable[object]]) -> Stated:
    """Read titles or properties, each a row of cells. The first to say a thing counts.

    >>> stated([["Pump 3, Fs = 25.6 kHz"], ["Date", "01.03.2024 14:30"], ["RPM", 1480]])
    Stated(rate=25600.0, rpm=1480.0, time='01.03.2024 14:30', unit='')
    """
    text = "\n".join(" ".join(map(str, row))[:400] for row in rows)
    rate = rpm = None
    for label, digits, after in _SETTING.findall(text):
        name, unit = split_unit(label)
        name = key(name)
        unit = units.canonical(after) if units.kind(after) else unit
        if unit in ("", "Hz", "rpm"):  # 25,600 Hz has a thousands mark, but 25.600 kHz does not.
            digits = re.sub(r"^([1-9]\d?)[.,](\d{3})$", r"\1\2", digits)
        value = abs(float(re.sub("[ ']", "", digits).replace(",", ".")))
        hertz = 0.0
        if _RATE.search(name):
            hertz = value * (units.factor(unit, "Hz") or 1)
        elif _STEP.search(name) and value:
            hertz = rate_of(value, unit)
        elif rpm is None and (word := _SHAFT.search(key(label))):
            to_rpm = units.factor(unit or word[0], "rpm")
            rpm = to_rpm and to_rpm * value
        if not rate and _SLOWEST_HZ <= hertz < 1e9:
            rate = hertz
    moment = _MOMENT.search(_OTHER_DATE.sub("", text))
    time = moment.expand(r"\g<before>\g<date>\g<unix> \g<time_of_day>").strip() if moment else ""
    known = (unit for unit in _UNIT.findall(text) if units.kind(unit) in units.VIBRATION)
    return Stated(rate, rpm, time, next(known, ""))


def rate_of(step: float, unit: str = "s") -> float:
    """Turn a step that was rounded in print back into the rate that instruments use.

    >>> rate_of(0.000977), rate_of(0.039, "ms"), rate_of(1 / 44100)
    (1024.0, 25600.0, 44100.0)
    """
    step_s = step * (units.factor(unit, "s") or 1)
    nearest = float(_USUAL_RATES[np.abs(_USUAL_RATES * step_s - 1).argmin()])
    return nearest if abs(nearest * step_s - 1) < 2e-3 else float(f"{1 / step_s:.5g}")
