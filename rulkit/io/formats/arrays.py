"""Snapshots that are stored as typed arrays: NumPy, WAV, Parquet and workbooks."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rulkit.errors import InputError
from rulkit.io.formats.delimited import seconds
from rulkit.io.header import Header
from rulkit.io.recording import NO_VALUES, Recording, Signal, signals_of
from rulkit.io.sheet import read_sheets
from rulkit.io.stated import Stated, stated

if TYPE_CHECKING:
    import polars as pl

_UNKNOWN_SIZE = 0xFFFF_FFFF


def npy(data: bytes, path: Path) -> Recording:
    """Read an array with time as its longer axis, or one with named fields."""
    array = np.load(io.BytesIO(data), allow_pickle=False)
    if names := array.dtype.names:
        return Recording(signals_of(Header.of(names), [real(array[name]) for name in names]))
    values = np.atleast_2d(array.squeeze())
    if not real(values).size or values.ndim > 2 or values.shape[0] == values.shape[1]:
        raise InputError(
            f"{path}: holds {array.dtype} and has the shape {array.shape}; expected real numbers,"
            " with time as the longer of at most two axes"
        )
    return Recording(list(map(Signal, long_rows(values))))


def real(values: object) -> np.ndarray:
    """Return the values if they are an array of real numbers, and else an empty array."""
    return values if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" else NO_VALUES


def long_rows(values: np.ndarray) -> np.ndarray:
    """Turn a matrix so that time, its longer axis, comes last."""
    return values if values.shape[0] < values.shape[1] else values.T


def wav(data: bytes, path: Path) -> Recording:
    """Read a WAV file. Integers are scaled to ±1."""
    import soundfile

    # The library would read a cut file as a shorter one. Some writers omit the last pad byte.
    size = int.from_bytes(data[4:8], "little")
    if data.startswith(b"RIFF") and len(data) < size + 7 and size != _UNKNOWN_SIZE:
        raise InputError(f"{path}: is cut short: it has {len(data)} of its {size + 8} bytes")
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return Recording(list(map(Signal, samples.T)), Stated(float(rate)))


def parquet(data: bytes, path: Path) -> Recording:
    """Read a Parquet file with a column for each channel."""
    import polars as pl

    try:
        frame = pl.read_parquet(data)
    except pl.exceptions.PanicException as error:  # Unlike its other errors, this is no Exception.
        raise ValueError(error) from None
    return _typed_columns(Header.of(frame.columns), frame.get_columns())


def workbook(path: Path, decimal: str | None) -> Recording:
    """Read the longest sheet of a workbook."""
    import polars as pl

    sheet = max(read_sheets(path, (), decimal), key=lambda sheet: len(sheet.lines))
    columns = [
        pl.Series(sheet.numbers(place)) if sheet.is_numeric(place) else cells
        for place, cells in enumerate(sheet.frame)
    ]
    return _typed_columns(sheet.header, columns)


def _typed_columns(header: Header, columns: list["pl.Series"]) -> Recording:
    titles, signals = (
        [" ".join(row) for row in header.titles],
        signals_of(header, [NO_VALUES] * len(columns)),
    )
    for place, cells in enumerate(columns):
        if cells.dtype.is_temporal():
            signals[place] = signals[place]._replace(values=seconds(cells), unit="s")
            titles.append(str(cells[0]))
        elif cells.dtype.is_numeric():
            signals[place] = signals[place]._replace(values=np.asarray(cells.to_numpy(), float))
    return Recording(signals, stated(titles))
