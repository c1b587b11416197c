"""MATLAB files of any version: their arrays, wherever they lie in structs and cells."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rulkit.core.names import key
from rulkit.core.roles import is_time, suggest_role
from rulkit.errors import InputError
from rulkit.io.disk import natural
from rulkit.io.formats.arrays import long_rows, real
from rulkit.io.header import Header
from rulkit.io.recording import Recording, Signal, signals_of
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
    signals, lines = list[Signal](), list[str]()
    for label, struct in _structs(content):
        own = list(_settings(struct))
        found = [s._replace(rate=stated(own).rate) for s in _signals(struct, label, path)]
        signals += found
        # The unit beside one signal is not that of the others.
        lines += (line for line in own if not (found and _UNITS.match(key(line))))
    if not signals:
        raise InputError(f"{path}: holds no array of {_FEWEST_SAMPLES} or more real numbers")
    if data.startswith(b"MATLAB 7.3"):  # The library's order changes from run to run.
        signals.sort(key=lambda signal: natural(signal.heading))
    # A lone array is often named after its file or its number, which would make it a different
    # channel in every file.
    if len(signals) == 1:
        name = re.sub(r"[\d_]+$", "", signals[0].name)
        signals = [signals[0]._replace(name=name if key(name) not in key(path.stem) else "")]
    return Recording(signals, stated(lines))


def _structs(struct: Struct, label: str = "") -> Iterator[tuple[str, Struct]]:
    """Yield a struct and all within it, each with the name that it has in its parent."""
    values = list(struct.values())
    if label and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        for number, record in enumerate(zip(*values, strict=True), 1):  # An array of structs.
            yield from _structs(dict(zip(struct, record, strict=True)), f"{label} {number}")
        return
    yield label, struct
    for name, value in struct.items():
        if isinstance(value, list):  # A cell array.
            value = {
                f"{name} {i}": cell for i, cell in enumerate(value, 1) if not np.isscalar(cell)
            }
        if isinstance(value, dict) and value:
            yield from _structs(value, name)


def _settings(struct: Struct) -> Iterator[str]:
    """Spell a struct's texts and single numbers as lines of settings."""
    for name, value in struct.items():
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, float) and is_time(name) and 7e5 < value < 8e5:
            value = str(np.datetime64(round((value - _DATENUM_1970) * 86400), "s"))
        if isinstance(value, str | int | float):
            yield f"{_NO_NAME.sub('', name)}: {value}"


def _texts(struct: Struct, field: re.Pattern[str]) -> list[str]:
    value: Any = next((v for name, v in struct.items() if field.fullmatch(key(name))), [])
    return [item.strip() for item in np.array(value, object).ravel() if isinstance(item, str)]


def _signals(struct: Struct, label: str, path: Path) -> Iterator[Signal]:
    """Give each array's rows the names and units that stand beside it, or else its own name."""
    roles = {name: suggest_role(name).role for name in struct}
    speeds = {np.size(struct[name]) for name in struct if roles[name] == "speed"}
    arrays = {}
    for name, value in struct.items():
        if real(value).size and value.ndim in (1, 2) and max(value.shape) >= _FEWEST_SAMPLES:
            value = arrays[name] = list(long_rows(np.atleast_2d(value)))
        if isinstance(value, list) and _MOST_CHANNELS_WITH_A_SPEED_EACH < len(value) in speeds:
            raise InputError(f"{path}: {name} holds {len(value)} recordings; save a file for each")
    main = [name for name in arrays if roles[name] in ("feature", "vibration")]
    for name, rows in arrays.items():
        names = _texts(struct, _NAMES) if main == [name] else []
        units = _texts(struct, _UNITS) if name in main else []
        if len(names) != len(rows):
            own = _NO_NAME.sub("", name) or _NO_NAME.sub("", label)
            names = [own] if len(rows) == 1 else [""] * len(rows)
        yield from signals_of(Header.of(names, units * len(rows)), rows)
