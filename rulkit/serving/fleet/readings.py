"""A position's readings as plain arrays, and how a new export is merged into the stored ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rulkit.core import FeatureTable

Columns = dict[str, np.ndarray]
"""Arrays whose first axis is the rows. ``key`` orders the rows and identifies each: it is the time
or, without one, the age. What was measured has a slash in its name, as in ``values/rms``."""

FEWEST_RESAMPLED = 4
"""Fewer rows at new times cannot be told from rows that came late."""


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

    Where both have a cell, the exported one counts. What the export lacks is kept, unless it has
    resampled that stretch of the column.

    >>> old = {"key": np.array([1.0, 3]), "values/rms": np.array([5.0, 6])}
    >>> merged(old, {"key": np.array([1.0, 2, 3]), "values/rms": np.array([np.nan, 7, 8])})
    ({'key': array([1., 2., 3.]), 'values/rms': array([5., 7., 8.])}, 2.0)
    """
    keys = np.union1d(stored["key"], exported["key"])
    old_rows, new_rows = keys.searchsorted(stored["key"]), keys.searchsorted(exported["key"])
    is_changed, has_lost, has_value = np.zeros((3, len(keys)), bool)
    result = {}
    for name, like in (stored | exported).items():
        old, new = _blank(keys, like), _blank(keys, like)
        old[old_rows], new[new_rows] = stored.get(name, np.nan), exported.get(name, np.nan)
        # Snapshots are never interpolated.
        if "/" in name and "fingerprint" not in exported:
            is_stale = _resampled(keys, np.isfinite(old), np.isfinite(new))
            old[is_stale] = np.nan
            has_lost |= is_stale
            has_value |= np.isfinite(old) | np.isfinite(new)
        if "/" in name:
            is_changed[np.nonzero((new != old) & ~np.isnan(new))[0]] = True
        result[name] = np.where(np.isnan(new), old, new)
    is_changed[np.delete(np.arange(len(keys)), old_rows)] = True
    first_change = float(keys[is_changed].min(initial=math.inf))
    return taken(result, has_value | ~has_lost), first_change


def _resampled(keys: np.ndarray, is_stored: np.ndarray, is_exported: np.ndarray) -> np.ndarray:
    """Mark the stored cells of one column that the export replaces by cells at other times.

    A historian that interpolates gives each export its own times. Within the span that it covers,
    such an export lacks most of the stored cells, and has at least half as many between them. One
    that is half written, or that only delivers a few late rows, does not do both.
    """
    times = keys[is_exported]
    if len(times) < FEWEST_RESAMPLED:
        return np.zeros_like(is_stored)
    margin = 0.6 * np.median(np.diff(times))  # The nearest stored cell lies within half a step.
    in_span = is_stored & (keys > times[0] - margin) & (keys < times[-1] + margin)
    lacking = in_span & ~is_exported
    between = is_exported & ~is_stored & (keys < keys[in_span].max(initial=0))
    return lacking & (max(in_span.sum() / 2, FEWEST_RESAMPLED) < lacking.sum() < 2 * between.sum())
