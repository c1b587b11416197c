"""A position's readings as plain arrays, and how a new export is merged into the stored ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rulkit.core import FeatureTable

Columns = dict[str, np.ndarray]
"""Arrays whose first axis is the rows. ``key`` orders the rows and identifies each: it is the time
or, without one, the age. What was measured has a slash in its name, as in ``values/rms``."""

FEWEST_RETIMED = 4
"""Fewer rows at new times cannot be told from rows that came late."""
NEARLY = 0.9
"""The share that counts as nearly all rows, or as nearly the same step."""


def columns_of(table: FeatureTable) -> Columns:
    """Return a table's tensors as arrays."""
    tensors: dict[str, Any] = {"age_s": table.age_s, "time_s": table.time_s}
    values = dict(zip(table.names, table.values.T, strict=True))
    for kind, group in ("values", values), ("signal", table.signal), ("operating", table.operating):
        tensors |= {f"{kind}/{name}": tensor for name, tensor in (group or {}).items()}
    return {name: t.numpy(force=True) for name, t in tensors.items() if t is not None}


def section(columns: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Return the entries whose names start with the prefix, without it."""
    return {name.removeprefix(prefix): v for name, v in columns.items() if name.startswith(prefix)}


def taken(columns: Columns, rows: slice | np.ndarray) -> Columns:
    """Return these rows of every array."""
    return {name: array[rows] for name, array in columns.items()}


def joined(parts: Sequence[Columns]) -> Columns:
    """Put rows below one another. A part that lacks an array has NaN there."""
    examples = {name: array for part in parts for name, array in part.items()}
    return {
        name: np.concatenate(
            [part[name] if name in part else _blank(part["key"], like) for part in parts]
        )
        for name, like in examples.items()
    }


def _blank(keys: np.ndarray, like: np.ndarray) -> np.ndarray:
    return np.full((len(keys), *like.shape[1:]), np.nan)


def merged(stored: Columns, exported: Columns) -> tuple[Columns, float]:
    """Return the rows of both in order, and the key of the first that is new or corrected.

    Where both have a cell, the exported one counts. No row or cell is ever deleted.

    >>> old = {"key": np.array([1.0, 3]), "values/rms": np.array([5.0, 6])}
    >>> merged(old, {"key": np.array([1.0, 2, 3]), "values/rms": np.array([np.nan, 7, 8])})
    ({'key': array([1., 2., 3.]), 'values/rms': array([5., 7., 8.])}, 2.0)
    """
    stored_keys = _retimed_keys(stored, exported)
    keys = np.union1d(stored_keys, exported["key"])
    old_rows = keys.searchsorted(stored_keys)
    new_rows = keys.searchsorted(exported["key"])
    result = {}
    is_changed = ~np.isin(keys, stored["key"])
    for name, like in (stored | exported).items():
        old = _blank(keys, like)
        new = _blank(keys, like)
        old[old_rows] = stored.get(name, np.nan)
        new[new_rows] = exported.get(name, np.nan)
        result[name] = np.where(np.isnan(new), old, new)
        if "/" in name:
            is_changed[np.nonzero((new != old) & ~np.isnan(new))[0]] = True
    return result, float(keys[is_changed].min(initial=math.inf))


def _retimed_keys(stored: Columns, exported: Columns) -> np.ndarray:
    """Return the stored keys, moved to the export's if it has the same rows at other times.

    A historian that interpolates gives each export its own times. That shows when both have the
    same step and, where they overlap, nearly every exported row has a stored one within half of it.
    The rows of a sparser or a denser export are only added, and so are rows that came late.
    """
    keys = stored["key"].copy()
    times = exported["key"]
    if len(times) < FEWEST_RETIMED or "fingerprint" in exported:  # No snapshot is interpolated.
        return keys
    step = np.median(steps := np.diff(times))
    nearest = times[(times[:-1] + steps / 2).searchsorted(keys)]
    shared = [stored[name] for name in stored.keys() & exported if name.startswith("values/")]
    is_near = np.isfinite(shared).any(0) & (abs(nearest - keys) < step / 2)
    candidates = np.flatnonzero(is_near & ~np.isin(nearest, keys))
    new_times, firsts = np.unique(nearest[candidates], return_index=True)
    if len(new_times) >= FEWEST_RETIMED:
        paired_share = len(new_times) / (np.ptp(times.searchsorted(new_times)) + 1)
        step_ratio = np.median(np.diff(keys[is_near])) / step
        if min(paired_share, step_ratio) >= NEARLY:
            keys[candidates[firsts]] = new_times
    return keys
