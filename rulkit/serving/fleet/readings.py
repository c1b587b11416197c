"""A position's readings as plain arrays, the form in which they are merged and stored."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rulkit.core import Bearing, Channel, FeatureTable, Run

Columns = dict[str, np.ndarray]
"""Arrays whose first axis is the rows. ``key`` orders the rows and identifies each, and
``fingerprint`` changes with what the export said of it. The others are a table's tensors."""
Form = dict[str, Any]
"""What a table says of its columns, as JSON values."""

_LARGE_ODD_NUMBER = np.uint64(0x9E3779B97F4A7C15)


def row_keys(run: Run | FeatureTable, start_s: float) -> np.ndarray:
    """Return each row's time or, if there are no times, its age counted on from ``start_s``."""
    if run.time_s is None:
        return start_s + as_array(run.age_s)
    times = as_array(run.time_s)
    # A wall clock repeats an hour in autumn. Those rows follow the latest one a millisecond apart.
    latest = np.maximum.accumulate(times)
    return latest + 1e-3 * (np.arange(len(times)) - np.searchsorted(latest, latest))


def fingerprints(run: Run | FeatureTable, settings: str) -> np.ndarray:
    """Hash each snapshot's stamp or each row's numbers, with the settings that they are read by."""
    seed = zlib.crc32(ascii(settings).encode())
    if isinstance(run, Run):
        hashes = [zlib.crc32(stamp.encode("utf-8", "replace"), seed) for stamp in run.stamps]
        return np.array(hashes, np.uint64)
    mixed = np.full(len(run), seed, np.uint64)
    for column in (*run.values.T, *run.operating.values()):
        mixed = (mixed ^ as_array(column).view(np.uint64)) * _LARGE_ODD_NUMBER
        mixed ^= mixed >> np.uint64(32)
    return mixed


def as_array(values: torch.Tensor | np.ndarray) -> np.ndarray:
    return values.cpu().numpy() if isinstance(values, torch.Tensor) else values


def columns_of(table: FeatureTable) -> Columns:
    """Return a table's tensors as arrays. :func:`table_of` is the reverse."""
    tensors: dict[str, Any] = {"age_s": table.age_s, "time_s": table.time_s}
    tensors |= {
        f"values/{name}": v for name, v in zip(table.names, as_array(table.values).T, strict=True)
    }
    tensors |= {f"signal/{name}": gauge for name, gauge in (table.signal or {}).items()}
    tensors |= {f"operating/{name}": column for name, column in table.operating.items()}
    return {name: as_array(tensor) for name, tensor in tensors.items() if tensor is not None}


def form_of(table: FeatureTable) -> Form:
    return {
        "names": list(table.names),
        "operating": list(table.operating),
        "units": dict(table.units),
        "roles": dict(table.roles),
        "channels": [
            [c.name, c.unit] for c in table.channels or [Channel()] * len(table.channel_labels)
        ],
        "any_length": table.any_length,
        "ignored": list(table.ignored),
    }


def table_of(columns: Columns, form: Form, bearing: Bearing, zoned: bool) -> FeatureTable:
    """Return the columns that the form names as a table, with NaN for any that these rows lack."""
    missing = np.full(len(columns["key"]), np.nan)
    values = np.stack([columns.get(f"values/{name}", missing) for name in form["names"]], 1)
    operating = {name: columns.get(f"operating/{name}", missing) for name in form["operating"]}
    return FeatureTable(
        bearing,
        torch.from_numpy(columns["age_s"]),
        tuple(form["names"]),
        torch.from_numpy(values),
        signal=_tensors(section(columns, "signal/")) or None,
        channels=tuple(Channel(*channel) for channel in form["channels"]),
        units=form["units"],
        operating=_tensors(operating),
        time_s=torch.from_numpy(columns["time_s"]) if "time_s" in columns else None,
        zoned=zoned,
        any_length=form["any_length"],
        roles=form["roles"],
    )


def _tensors(arrays: Columns) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def section(arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Return the entries whose names start with the prefix, without it."""
    return {name[len(prefix) :]: item for name, item in arrays.items() if name.startswith(prefix)}


def taken(columns: Columns, rows: slice | np.ndarray) -> Columns:
    return {name: array[rows] for name, array in columns.items()}


def joined(parts: Sequence[Columns]) -> Columns:
    """Put rows below one another. A part that lacks an array has NaN there."""
    examples = {name: array for part in parts for name, array in part.items()}
    return {
        name: np.concatenate(
            [
                part[name] if name in part else np.full((len(part["key"]), *like.shape[1:]), np.nan)
                for part in parts
            ]
        )
        for name, like in examples.items()
    }


def merged(stored: Columns, new: Columns) -> Columns:
    """Return the rows of both in order. Where both have a cell, the new one counts.

    >>> old = {"key": np.array([1.0, 3]), "rms": np.array([5.0, 6])}
    >>> merged(old, {"key": np.array([1.0, 2, 3]), "rms": np.array([np.nan, 7, 8])})["rms"]
    array([5., 7., 8.])
    """
    both = joined([new, stored])
    result = taken(both, np.unique(both["key"], return_index=True)[1])
    places = np.searchsorted(result["key"], stored["key"])
    for name, earlier in stored.items():
        cells = result[name][places]
        result[name][places] = np.where(np.isnan(cells), earlier, cells)
    return result
