"""Snapshots that are stored as typed arrays: NumPy, WAV, Parquet and workbooks."""

import io
from pathlib import Path

import numpy as np

from rulkit.io.formats.delimited import numbers_of
from rulkit.io.header import Header
from rulkit.io.recording import NO_VALUES, Recording, unnamed
from rulkit.io.sheet import read_parquet, read_sheets
from rulkit.io.stated import Stated, stated

_UNKNOWN_SIZE = 0xFFFF_FFFF


def npy(data: bytes, path: Path) -> Recording:
    """Read an array with time as its longer axis."""
    array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    values = long_rows(real(array))
    if values.ndim > 2 or not 0 < len(values) < values.shape[1]:
        raise ValueError(
            f"it holds {array.dtype} and has the shape {array.shape}; expected real numbers,"
            " with time as the longer of at most two axes"
        )
    return Recording(unnamed(values), list(values))


def real(values: object) -> np.ndarray:
    """Return an array of real numbers as it is, one of times in seconds, and else an empty one."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iufMm":
        return NO_VALUES
    if values.dtype.kind in "Mm":
        return values.astype(f"{values.dtype.kind}8[ns]").astype(float) / 1e9
    return values


def long_rows(values: np.ndarray) -> np.ndarray:
    """Make a matrix of an array, in which time, the longer axis, comes last."""
    values = np.atleast_2d(values.squeeze())
    return values.T if len(values) > values.shape[1] else values


def wav(data: bytes, path: Path) -> Recording:
    """Read a WAV file. Integers are scaled to ±1."""
    import soundfile

    # The library would read a cut file as a shorter one. Some writers omit the last pad byte.
    size = int.from_bytes(data[4:8], "little")
    if data.startswith(b"RIFF") and len(data) < size + 7 and size != _UNKNOWN_SIZE:
        raise ValueError("its header promises more bytes")
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return Recording(unnamed(samples.T), list(samples.T), Stated(float(rate)))


def parquet(data: bytes, path: Path) -> Recording:
    """Read a Parquet file with a column for each channel."""
    frame = read_parquet(data, path)
    return Recording(Header.of(frame.columns), [real(cells.to_numpy()) for cells in frame])


def workbook(path: Path, decimal: str | None) -> Recording:
    """Read the longest sheet of a workbook."""
    sheet = max(read_sheets(path, (), decimal), key=lambda sheet: len(sheet.frame))
    return Recording(sheet.header, numbers_of(sheet.frame, decimal), stated(sheet.header.titles))
