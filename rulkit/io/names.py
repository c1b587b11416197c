"""What a column's heading says: its name, its unit, and what it measures."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from rulkit.core import units
from rulkit.core.names import key, split_unit, tidy

_TIME_UNIT = r"(_?(s|ms|us|μs|ns|secs?|seconds?|min|minutes?|h|hrs?|hours?|d|days?|utc))?"
_WHOLE_NAMES = {
    "time": rf"t(_[muμ]?s)?|x_value|((rel(ative)?|abs(olute)?|elapsed|sample|local|unix)_?)?"
    r"(time|time_?stamp|date|date_?time|elapsed|zeit(stempel)?|datum|uhrzeit|temps|tiempo|epoch"
    rf"|age)(_in)?{_TIME_UNIT}|hours?|minutes?|secs?|(milli|micro|[uμ]_?)?seconds?",
    "index": r"unnamed_\d+|index_level_\d+|index|idx|i|n|no|nr|id|row"
    r"|(sample|snapshot|row|packet|sensor|device|serial)_(no|number|index|id)|counter|seq|version",
    "label": r"(.*_)?(rul|ttf|remaining|(time|life|hours|days|cycles)_(left|to_fail\w*"
    r"|until_fail\w*)|life_?(fraction|time|pct|percent\w*)|(total|whole|useful)_life|end_of_life"
    r"|eol|failure_(time|date|age))(_.*)?|life(_[shd]|_hours|_days)?|labels?|target|class"
    r"|(health_)?(state|status)|((has|is|did)_)?fail(ed|ure)?(_flag|_yes_no)?",
    "running": r"((is|machine|motor|pump|fan|drive)_)?(run(ning)?|on(_off)?|run_stop|in_operation)"
    r"(_(flag|status|state|signal))?",
    "stopped": r"((is|machine|motor|pump|fan|drive)_)?(stop(ped)?|standstill|idle)(_flag)?",
}
_WORDS = {
    "motion": r"gyr(o|oscope)?_?[xyz]?|g[xyz]_dps|(mag|magn|magnet(ic|ometer)?)_?[xyz]|magnet\w*"
    r"|angle_?[xyz]?|angular|roll|pitch|yaw|quat(ernion)?|^q[0-3wxyz]$|orientation|heading|azimuth|inclination"
    r"|latitude|longitude|altitude",
    "magnitude": r"magnitude|resultant|absolute|norm|vector_sum",
    "tacho": r"tach(o|ometer)?|key_?phasor|encoder|trigger",
    "speed": r"[a-z]*(speed|drehzahl)|rpm|vitesse|velocidad"
    r"|(drive|vfd|inverter|motor|shaft|rotation|output)_(hz|freq(uency)?)",
    "load": r"load|[a-z]*torque|drehmoment|force|current|amps|power|throughput|flow(rate)?",
    "ambient": r"temp|[a-z]*temperatur[ae]?|[a-z]*pressure|humidity|battery|rssi",
}
_VIBRATION = re.compile(
    r"(?<![a-z])(acc|vib|vel(?!ocidad)|rms|peak|kurt|crest|envelope)|(high|mid|low)_?speed"
    r"|speed_[xyz]\b|(load|power)_(zone|side|end)"
)
"""Overrules another word, as in ``Accel 1800 rpm`` or ``High speed shaft``."""
_BY_KIND = {"force": "load", "torque": "load", "power": "load", "current": "load"}
_BY_KIND |= {"temperature": "ambient", "angle": "motion", "magnetic field": "motion"}


def split_units(headings: Sequence[str]) -> list[tuple[str, str]]:
    """Split each heading, but keep those whole that only their ends tell apart.

    >>> split_units(["Vib (V)", "Vib (A)", "DE [g]", "DE [mm/s]"])
    [('Vib (V)', ''), ('Vib (A)', ''), ('DE [g]', 'g'), ('DE [mm/s]', 'mm/s')]
    """
    pairs = [split_unit(heading) for heading in headings]
    counts = Counter(key(name) for name, _ in pairs)
    return [
        (tidy(heading), "" if unit in ("V", "A", "h", "N") else unit)
        if name and counts[key(name)] > 1
        else (name, unit)
        for heading, (name, unit) in zip(headings, pairs, strict=True)
    ]


@lru_cache(maxsize=4096)
def role(heading: str, unit: str = "") -> str:
    """Say what a column holds, going by its heading and unit; nothing if it may be vibration.

    ``time``, ``index``, ``label`` (gives the answer away), ``speed``, ``tacho`` (a speed, or
    pulses), ``load``, ``running`` and ``stopped`` (flags), ``ambient`` (temperature and the like),
    ``motion`` (angles, gyroscopes, magnetometers) or ``magnitude`` (of other columns).

    >>> [role(h) for h in ("Time (s)", "n [1/min]", "drive_hz", "GyroX", "Speed (mm/s)")]
    ['time', 'speed', 'speed', 'motion', '']
    """
    name, stated = split_unit(heading)
    unit = units.canonical(unit) or stated
    kind, words = units.kind(unit), key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading))
    words += "_hz" * (unit == "Hz" and not stated)
    found = [
        meaning
        for meaning, word in _WORDS.items()
        if re.search(rf"(?<![a-z])({word})(?![a-z])", words)
    ]
    if unit == "°/s" or (unit == "rad/s" and "speed" not in found):
        return "motion"
    vibration = kind in units.VIBRATION or _VIBRATION.search(words)
    if unit == "rpm" and not vibration:
        return "speed"
    for meaning, pattern in _WHOLE_NAMES.items():
        if re.fullmatch(pattern, key(name)) and kind not in units.VIBRATION:
            return meaning
    if "magnitude" in found:
        return "magnitude"
    if "angular" in words or not vibration:
        return next(
            iter(found), "time" if kind == "time" and unit != "h" else _BY_KIND.get(kind, "")
        )
    return ""


def is_operating(heading: str, unit: str = "") -> bool:
    """Whether a column tells how the machine is run: its speed, its load, or whether it runs."""
    return role(heading, unit) in ("speed", "tacho", "load", "running", "stopped")


def rpm_factor(heading: str, unit: str = "") -> float | None:
    """Return what turns a column into the shaft's speed in rpm, if it is known to be that.

    A drive's frequency is not: the shaft's speed also depends on the motor's poles.

    >>> rpm_factor("RPM"), rpm_factor("shaft_hz"), rpm_factor("drive_hz"), rpm_factor("speed")
    (1.0, 60.0, None, None)
    """
    unit = unit or split_unit(heading)[1] or ("rpm" if "rpm" in key(heading) else "")
    electrical = units.canonical(unit) == "Hz" and re.search(
        "drive|vfd|inverter|output|motor", key(heading)
    )
    is_speed = role(heading, unit) in ("speed", "tacho") and not electrical
    return units.factor(unit, "rpm") if is_speed else None
