"""The facts of a life as people type them: their headings, and their cells."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from rulkit.core.bearing import LIMITS, Limit
from rulkit.core.names import key, split_unit
from rulkit.core.units import canonical, factor
from rulkit.errors import InputError
from rulkit.features.spectral import check_geometry, checked_orders
from rulkit.io.times import Times, parse_times

_WHEN = r"(_(date|time|date_?time|at|on))?(_utc)?"
BOUNDS = ("start", "end", "failure_date")
HEADINGS = {
    "condition": "(operating_)?condition",
    "start": rf"(life_)?(start(ed)?|install(ed|ation)?|fitted){_WHEN}|date_installed",
    "end": rf"(life_)?end(ed)?{_WHEN}|(remov(ed|al)|replace(d|ment)){_WHEN}|date_re(mov|plac)ed",
    "failure_date": r"(fail(ed|ure)?|breakdown)_(date|time|date_?time|timestamp|at|on)"
    r"|(date|time)_(of_failure|failed)|ausfalldatum",
    "machine_group": "(machine|iso)_group",
    "mounting": "mounting|foundation",
    "fault_orders": "fault_orders",
    **{name: rf"{name}(_\w+)?" for name in ("expected_life", *LIMITS)},
}
"""The facts that both ``runs.csv`` and a table can state, and the keys of their headings."""
_BLANK = re.compile(r"(?i)[-–—?]*|#?n/?a|nat|nan|null|none|(still )?running|ongoing|open")


class Bound(NamedTuple):
    """A start or an end."""

    cell: str
    time: Times
    whole_day: bool = False
    """It is a date without a time of day."""


def fact_named(heading: str, headings: Mapping[str, str] = HEADINGS) -> str | None:
    """Return the fact that a column with this heading states, if any."""
    return next((name for name, keys in headings.items() if re.fullmatch(keys, key(heading))), None)


def spelt_as_facts(name: str, heading: str, cells: Sequence[str]) -> list[str]:
    """Spell a column's cells one way: ``n/a`` is empty, and a limit has its heading's unit.

    >>> spelt_as_facts("alarm_above", "Alarm above [mm/s]", ["4,5", "n/a", "0.2 ips"])
    ['4,5 mm/s', '', '0.2 ips']
    """
    if name == "condition":
        return list(map(label, map(spelt_alike(cells).__getitem__, cells)))
    if name in ("expected_life", *LIMITS):
        unit = split_unit(heading)[1] or key(heading).removeprefix(name)[1:]
        cells = [f"{cell} {unit}".strip() if cell[-1:].isdigit() else cell for cell in cells]
    return ["" if name in HEADINGS and _BLANK.fullmatch(cell) else cell for cell in cells]


def read_bounds(
    columns: Mapping[str, Any], day_first: bool | None, time_format: str | None, where: object
) -> dict[str, Bound]:
    """Read starts and ends together, so that one clear date settles the order of them all."""
    if not (texts := sorted({cell for name in BOUNDS for cell in columns.get(name, ()) if cell})):
        return {}
    times = parse_times(texts, day_first, time_format, where)
    midnight = (times.wall % 86400 == 0) & np.isnan(times.offset)
    # A workbook does not tell a date from its midnight.
    return {
        cell: Bound(cell, times[[i]], midnight[i] and (":" not in cell or midnight.all()))
        for i, cell in enumerate(texts)
    }


def to_number(cell: str) -> float:
    """Read a number with any decimal mark and thousands marks. Anything else is NaN."""
    try:
        return float(
            re.sub(r"[\s'’](?=\d{3})|\.(?=[\d.]*,)|,(?=[\d,]*\.)", "", cell).replace(",", ".")
        )
    except ValueError:
        return math.nan


def to_numbers(text: str) -> tuple[float, ...]:
    """Read a list of numbers. Whatever is no number is NaN.

    >>> to_numbers("9 7,94 39,04"), to_numbers("[8,7.92]")
    ((9.0, 7.94, 39.04), (8.0, 7.92))
    """
    separator = r",? +|\s*[;/|]\s*" if re.search("[ ;/|]", text.strip()) else ","
    return tuple(map(to_number, filter(None, re.split(separator, text.strip("[]() ")))))


def to_limit(text: str, where: object) -> Limit:
    """Read a level with its unit. ``where`` names it in a message.

    >>> to_limit("0,4 mm/sec", "stopped_below")
    Limit(value=0.4, unit='mm/s')
    """
    number, unit = re.findall(r"^([-\d.,]*)(.*)", text.strip())[0]
    if not math.isfinite(value := to_number(number)):
        raise InputError(f"{where} is {text!r}; write a number with a unit, such as 0.4 mm/s")
    return Limit(value, canonical(unit))


def label(cell: str) -> str:
    """Spell a number one way, so that the conditions ``1`` and ``1.0`` are the same."""
    return f"{number:.15g}" if math.isfinite(number := to_number(cell)) else cell


def spelt_alike(uses: Mapping[str, int] | Collection[str]) -> dict[str, str]:
    """Map texts that differ only in letter case to their commonest spelling.

    >>> spelt_alike(["HIGH", "high", "high"])
    {'high': 'high', 'HIGH': 'high'}
    """
    usual: dict[str, str] = {}
    return {
        text: usual.setdefault(normalize("NFKC", text).casefold().rstrip("."), text)
        for text, _ in Counter(uses).most_common()
    }


def positive(cell: str, where: str, may_be_small: bool = True) -> float:
    """Read a positive number. ``where`` names it in a message."""
    # 1.800 rpm is 1800 rpm to some and 1.8 to others.
    is_unclear = not may_be_small and re.fullmatch(r"[1-9]\d?[.,]\d{3}", cell)
    if is_unclear or not 0 < to_number(cell) < math.inf:
        raise InputError(
            f"{where} is {cell!r}; write a positive number, without a unit or a thousands mark"
        )
    return to_number(cell)


def _one_of(choices: tuple[object, object], cell: str, where: str) -> object:
    for choice in choices:
        if str(choice) == label(cell.lower().removeprefix("group").strip()):
            return choice
    raise InputError(f"{where} is {cell!r}; write {choices[0]} or {choices[1]}")


def _geometry(cell: str, where: str) -> tuple[float, ...]:
    check_geometry(geometry := to_numbers(cell), where)
    return (*geometry, 0.0)[:4]


def _expected_life_s(cell: str, where: str) -> float:
    number, unit = re.findall(r"(.*?) ?([a-z]*)$", cell.lower())[0]
    if not (size := 365.25 * 86400 if unit[:1] == "y" else factor(unit, "s")):
        raise InputError(f"{where} has no unit; name its column expected_life_h")
    return positive(number, where, may_be_small=False) * size


READERS: dict[str, Callable[[str, str], Any]] = {
    **dict.fromkeys(["machine", "condition"], lambda cell, _: cell),
    **dict.fromkeys(["shaft_hz", "expected_life_s"], positive),
    **dict.fromkeys(["shaft_rpm", "sample_rate"], partial(positive, may_be_small=False)),
    **dict.fromkeys(LIMITS, to_limit),
    "machine_group": partial(_one_of, (1, 2)),
    "mounting": partial(_one_of, ("rigid", "flexible")),
    "geometry": _geometry,
    "fault_orders": lambda cell, where: checked_orders(to_numbers(cell), where),
    "expected_life": _expected_life_s,
}
"""How each fact is read from its cell. The second argument names the cell in a message."""
