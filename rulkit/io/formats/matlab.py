"""MATLAB files of any version: their arrays, wherever they lie in structs and cells."""

import re
import warnings
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from rulkit.core.names import key
from rulkit.core.roles import is_time, suggest_role
from rulkit.io.disk import natural
from rulkit.io.formats.arrays import long_rows, real
from rulkit.io.header import Header
from rulkit.io.recording import Recording
from rulkit.io.stated import stated

_FEWEST_SAMPLES = 16
_MOST_CHANNELS_WITH_A_SPEED_EACH = 4
_NAMES = re.compile(r"(channel_?)?(name|label|title)s?|channels")
_UNITS = re.compile(r"(y_?)?units?")
_NO_NAME = re.compile(r"(?i)^(data|values?|y_?(values|data)|samples|signals?|waveform)$|^X\d{3,}_?")
"""Words that name no sensor, and the number before each name in Case Western Reserve's files."""
_DATENUM_1970 = 719_529

Struct = dict[str, Any]


def mat(data: bytes, path: Path) -> Recording:
    """Read every array of real numbers, with the name, unit and rate that stand beside it."""
    from pymatreader import read_mat

    # The library warns about MATLAB's own classes, such as table, which we do not read.
    with warnings.catch_warnings(action="ignore"):
        content = {name: v for name, v in read_mat(path).items() if not name.startswith("__")}
    signals: list[tuple[str, str, np.ndarray]] = []
    lines: list[tuple[str, Any]] = []
    for label, struct in _structs(content):
        signals += _signals(struct, label)
        lines += (_setting(name, value) for name, value in struct.items() if np.isscalar(value))
    if not signals:
        raise ValueError(f"it holds no array of {_FEWEST_SAMPLES} or more real numbers")
    if data.startswith(b"MATLAB 7.3"):  # The library's order changes from run to run.
        signals.sort(key=lambda signal: natural(signal[0]))
    names, units, arrays = zip(*signals, strict=True)
    facts = stated(lines)
    if stated(reversed(lines)).rate != facts.rate:  # It is unclear which is that of the vibration.
        facts = facts._replace(rate=None)
    # A lone array is often named after its file, and would be a different channel in each.
    return Recording(Header.of(names if names[1:] else [""], units), arrays, facts)


def _structs(struct: Struct, label: str = "") -> Iterator[tuple[str, Struct]]:
    """Yield a struct and all within it, each with the name that it has in its parent."""
    if label and all(isinstance(value, list) for value in struct.values()):  # An array of structs.
        for number, record in enumerate(zip(*struct.values(), strict=False), 1):
            yield from _structs(dict(zip(struct, record, strict=True)), f"{label} {number}")
        return
    yield label, struct
    for name, value in struct.items():
        if isinstance(value, list):  # A cell array.
            value = {f"{name} {number}": cell for number, cell in enumerate(value, 1)}
        if isinstance(value, dict):
            yield from _structs(value, name)


def _setting(name: str, value: Any) -> tuple[str, Any]:
    """Return a text or a single number as a row of settings."""
    if isinstance(value, float) and is_time(name) and 7e5 < value < 8e5:
        value = np.datetime64(round((value - _DATENUM_1970) * 86400), "s")
    return _NO_NAME.sub("", name), value


def _texts(struct: Struct, field: re.Pattern[str]) -> list[str]:
    value: Any = next((v for name, v in struct.items() if field.fullmatch(key(name))), [])
    return [item.strip() for item in np.array(value, object).ravel() if isinstance(item, str)]


def _signals(struct: Struct, label: str) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield each array's rows, with the names and units beside it, or else with its own name."""
    arrays = {name: long_rows(real(value)) for name, value in struct.items()}
    arrays = {
        name: rows
        for name, rows in arrays.items()
        if rows.ndim == 2 and rows.shape[1] >= _FEWEST_SAMPLES
    }
    speeds = [np.size(struct[name]) for name in struct if suggest_role(name).role == "speed"]
    main = [name for name in arrays if suggest_role(name).role in ("feature", "vibration")]
    for name, rows in arrays.items():
        if _MOST_CHANNELS_WITH_A_SPEED_EACH < len(rows) in speeds:
            raise ValueError(f"{name} holds {len(rows)} recordings; save a file for each")
        names = _texts(struct, _NAMES) if main == [name] else []
        units = _texts(struct, _UNITS) if name in main else []
        if len(names) != len(rows):
            own = _NO_NAME.sub("", name) or _NO_NAME.sub("", label)
            names = [own] if len(rows) == 1 else [""] * len(rows)
        yield from zip(names, cycle(units or [""]), rows)
