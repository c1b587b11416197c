"""Checks of a source's fields, which users type as the keys ``data.*``."""

import math
import os
from collections.abc import Collection, Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from rulkit.errors import InputError, some

_TEXTS = ("root", "cache_dir", "url", "pattern", "time_format", "unit")
_LISTS = ("bearings", "columns", "operating", "geometry")


def is_positive(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def check_name(name: str, names: Collection[str], where: object) -> None:
    if name not in names:
        raise InputError(f"{where} has no bearing {name}; it has {some(names)}")


def make_plain(source: Any) -> None:
    """Turn paths into strings, and Hydra's lists and lone values into lists, as JSON needs."""
    settings = vars(source)
    for key, value in settings.items():
        if value is None:
            continue
        if key in _TEXTS:
            settings[key] = str(value)
        elif key in _LISTS:
            many = isinstance(value, Iterable) and not isinstance(value, str)
            settings[key] = list(value) if many else [value]


def existing(root: str | None) -> Path:
    """Return the absolute path. Links are kept, because a link's own name names its bearing."""
    if not root:
        raise InputError("data.root is not set: give the path of the recordings")
    path = Path(os.path.abspath(os.path.expanduser(root)))  # noqa: PTH100, PTH111
    if not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"{path}: no such file or folder")
    return path


def chosen(names: Sequence[str], wanted: Sequence[str] | None, root: object) -> list[str]:
    """Apply ``data.bearings``."""
    if wanted is None:
        return list(names)
    picked = list(map(str, wanted))
    for name in picked:
        check_name(name, names, f"data.bearings: {root}")
    return [name for name in names if name in picked]
