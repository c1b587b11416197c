"""Units as instruments and people spell them, and the factors between them."""

import math
import re
import unicodedata
from functools import lru_cache

G = 9.80665
"""Standard gravity, in m/s²."""
VIBRATION = ("acceleration", "velocity", "displacement")

# Each unit: its size among those of its kind (None for an offset scale), and other spellings.
_UNITS: dict[str, dict[str, tuple[float | None, str]]] = {
    "acceleration": {
        "g": (G, "gs g-s gn g's grms"),
        "mg": (G / 1e3, "millig"),
        "m/s²": (1, "m/s/s ms-2 ms2 mps2 m/ss м/с2"),
        "cm/s²": (1e-2, "gal"),
        "mm/s²": (1e-3, "mm/s/s mms-2 mm/ss"),
        "in/s²": (0.0254, "ips2"),
        "ft/s²": (0.3048, ""),
    },
    "velocity": {
        "m/s": (1, "ms-1"),
        "cm/s": (1e-2, ""),
        "mm/s": (1e-3, "mms-1 mms mmps мм/с"),
        "µm/s": (1e-6, "um/s"),
        "in/s": (0.0254, "ips inch/s"),
    },
    "displacement": {
        "m": (1, ""),
        "mm": (1e-3, ""),
        "µm": (1e-6, "um micron microns мкм"),
        "mil": (25.4e-6, "mils"),
        "in": (0.0254, "inch"),
    },
    "speed": {
        "rpm": (1, "cpm 1/min /min min-1 r/min rev/min u/min tr/min giri/min obr/min об/мин"),
        "Hz": (60, "1/s s-1 rps rev/s"),
        "kHz": (6e4, ""),
        "rad/s": (30 / math.pi, ""),
        "°/s": (1 / 6, "deg/s dps"),
    },
    "time": {
        "ns": (1e-9, ""),
        "µs": (1e-6, "us usec microseconds"),
        "ms": (1e-3, "msec millis milliseconds"),
        "s": (1, "sec secs second seconds"),
        "min": (60, "mins minute minutes"),
        "h": (3600, "hr hrs hour hours"),
        "d": (86400, "day days"),
    },
    "voltage": {"V": (1, "volt volts"), "mV": (1e-3, ""), "µV": (1e-6, "uv")},
    "current": {"A": (1, "amp amps"), "mA": (1e-3, "")},
    "power": {"W": (1, ""), "kW": (1e3, ""), "hp": (745.7, "")},
    "force": {"N": (1, "newton"), "kN": (1e3, ""), "lbf": (4.4482216, "lb lbs")},
    "torque": {"Nm": (1, ""), "kNm": (1e3, "")},
    "pressure": {"Pa": (1, ""), "kPa": (1e3, ""), "MPa": (1e6, ""), "hPa": (100, "mbar")}
    | {"bar": (1e5, ""), "psi": (6894.757, "")},
    "temperature": {"°C": (None, "degc celsius"), "°F": (None, "degf"), "K": (None, "")},
    "angle": {"°": (1, "deg degree degrees"), "rad": (180 / math.pi, "")},
    "magnetic field": {"µT": (1, "ut"), "mT": (1e3, ""), "gauss": (100, "")},
    "share": {"%": (1, "pct percent")},
    "level": {"dB": (None, "")},
    "envelope": {"gE": (None, ""), "gSE": (None, "")},
    "count": {"counts": (None, "count lsb")},
}
_KELVIN = {"K": (1, 0), "°C": (1, 273.15), "°F": (5 / 9, 459.67 * 5 / 9)}
"""The size of each degree, and the zero of its scale, in kelvin."""
_PEAK = re.compile(r"(.+?)[ _,-]*(pk-pk|p-?p|0-pk?|pk|peak)", re.IGNORECASE)


def _folded(unit: str) -> str:
    text = unicodedata.normalize("NFKC", unit).casefold().replace("−", "-")
    text = re.sub(r"[/_]sec", "/s", text)
    return re.sub(r"[\s^*·.()\[\]{}]|(?<=.)[ _,-]*(rms|eff)\b", "", text).replace("_", "/")


_KNOWN = {
    _folded(spelling): (unit, kind, size)
    for kind, units in _UNITS.items()
    for unit, (size, others) in units.items()
    for spelling in (unit, *others.split())
}


@lru_cache(maxsize=4096)
def _parsed(unit: str) -> tuple[str, str, float | None, str]:
    """Return the usual spelling, the kind, the size, and ``pk`` or ``pp`` for an amplitude."""
    if found := _KNOWN.get(_folded(unit)):
        return (*found, "")
    if (peak := _PEAK.fullmatch(unit.strip())) and (found := _KNOWN.get(_folded(peak[1]))):
        amplitude = "pp" if peak[2].lower().count("p") == 2 else "pk"
        return f"{found[0]} {amplitude}", found[1], found[2], amplitude
    bare = unit.strip().strip("[]()").strip()
    return "" if bare.lower() in ("-", "1", "none", "unit", "units") else bare, "", None, ""


def canonical(unit: str) -> str:
    """Spell a unit one way. An unknown one stays as it is.

    >>> canonical("[M/S^2]"), canonical("mm/sec RMS"), canonical("1/min"), canonical("ips peak")
    ('m/s²', 'mm/s', 'rpm', 'in/s pk')
    """
    return _parsed(unit)[0]


def kind(unit: str) -> str:
    """Return what a unit measures, or nothing if it is unknown. Hz counts as a ``speed``."""
    return _parsed(unit)[1]


def factor(source: str, target: str) -> float | None:
    """Return what turns values in ``source`` into ``target``; None if no known factor does.

    >>> factor("g", "m/s2"), factor("Hz", "rpm"), factor("g", "mm/s"), factor("", "g")
    (9.80665, 60.0, None, None)
    """
    (name, measure, size, amplitude) = _parsed(source)
    other = _parsed(target)
    if name and name.casefold() == other[0].casefold():
        return 1.0
    if size and other[2] and (measure, amplitude) == (other[1], other[3]):
        return size / other[2]
    return None


def conversion(source: str, target: str) -> tuple[float, float] | None:
    """Return the scale and the offset that turn values in ``source`` into ``target``, or None.

    Where either unit is unknown (empty), the values are taken as they stand.

    >>> conversion("in/s", "mm/s"), conversion("K", "°C"), conversion("g", "mm/s")
    ((25.4, 0.0), (1.0, -273.15), None)
    """
    if source in _KELVIN and target in _KELVIN:
        (size, zero) = _KELVIN[source]
        (target_size, target_zero) = _KELVIN[target]
        return size / target_size, (zero - target_zero) / target_size
    scale = factor(source, target) if source and target else 1.0
    return (scale, 0.0) if scale else None
