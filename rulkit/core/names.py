"""Headings as people write them: how they are compared, and where their unit stands."""

import re
import unicodedata
from functools import lru_cache

from rulkit.core import units

_BRACKETED = re.compile(r"(.*?)[\s_,]*[\[({（［]([^\[\]()]+)[\])}）］]\s*")
_SEPARATOR = re.compile(r"\s+in\s+|\s*[/,]\s*|[\s_]+")
_TIME_WORD = re.compile(r"(?i)^t$|(time|stamp|zeit|elapsed|epoch|(?<![a-z])age)(_in)?$")


def tidy(text: str) -> str:
    """Remove the differences that nobody sees: outer and repeated spaces, and Unicode forms."""
    return " ".join(unicodedata.normalize("NFC", text).split())


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """Return the form in which names are compared.

    >>> key(" Age (s)"), key("Shaft RPM")
    ('age_s', 'shaft_rpm')
    """
    return re.sub(r"[\W_]+", "_", tidy(name).casefold()).strip("_")


@lru_cache(maxsize=4096)
def split_unit(heading: str) -> tuple[str, str]:
    """Return a heading's name and its unit, if it ends in a known one.

    >>> [split_unit(h) for h in ("front [m/s2]", "vel_mm_s", "age_h", "vib_h", "Acc (DE)")]
    [('front', 'm/s²'), ('vel', 'mm/s'), ('age', 'h'), ('vib_h', ''), ('Acc (DE)', '')]
    """
    heading = tidy(heading)
    if (match := _BRACKETED.fullmatch(heading)) and units.kind(match[2]):
        return match[1], units.canonical(match[2])
    for gap in _SEPARATOR.finditer(heading):
        name = heading[: gap.start()]
        unit = units.canonical(heading[gap.end() :])
        kind = units.kind(unit)
        # Without brackets, a letter more often names a direction or a place than a unit.
        is_clear = kind in ("acceleration", "velocity", "speed") or unit in ("µm", "kN", "kW", "°C")
        if name and (is_clear or (kind == "time" and _TIME_WORD.search(name))):
            return name, unit
    return heading, ""


def stem(name: str) -> str:
    """Return the form in which names are compared without their units."""
    return key(split_unit(name)[0])


def feature_name(heading: str) -> str:
    """Spell a column's name in lower case with underscores, without a unit in brackets.

    >>> feature_name(" Velocity RMS [mm/s]"), feature_name("rms_g")
    ('velocity_rms', 'rms_g')
    """
    name = split_unit(heading)[0] if _BRACKETED.fullmatch(heading) else heading
    return tidy(name).lower().replace(" ", "_")
