"""Opening one snapshot file of any format as columns of numbers."""

import codecs
import io
import os
import struct
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from rulkit.data.delimited import Layout, find_layout, last_number_is_short, parse
from rulkit.data.disk import naming
from rulkit.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", "")
PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, ".npy", ".wav")
MAX_COLUMNS = 64
MAX_SNAPSHOT_BYTES = 256 << 20


@dataclass(frozen=True)
class Recording:
    """A file's columns, before the channels are picked from them."""

    numeric: Sequence[bool]
    take: Callable[[Sequence[int]], np.ndarray]
    """Column positions -> float64 ``(columns, samples)``."""
    names: Sequence[str] = ()
    sample_rate: float | None = None
    layout: Layout | None = None
    """For text with a row per sample."""
    line_end: bool = False
    """Whether it is text that ends with a line end."""
    may_be_cut: bool = False
    """Whether it is text that ends in a short number and no line end."""


def split_name(name: str) -> tuple[str, str]:
    """Return the stem and the suffix in lower case. Digits after a point are no suffix.

    >>> split_name("7.CSV"), split_name("2004.02.12.10.32.39")
    (('7', '.csv'), ('2004.02.12.10.32.39', ''))
    """
    stem, point, suffix = name.rpartition(".")
    return (stem, f".{suffix.lower()}") if point and not suffix.isdigit() else (name, "")


def read_bytes(path: Path, limit: int = MAX_SNAPSHOT_BYTES) -> bytes:
    with naming(path), path.open("rb", buffering=0) as file:
        if (size := os.fstat(file.fileno()).st_size) > limit:
            raise InputError(f"{path}: has {size >> 20} MB, over the limit of {limit >> 20} MB")
        return file.readall()


def plain_text(data: bytes) -> bytes:
    """Drop a byte-order mark, and turn line ends of a lone CR into LF."""
    data = data.removeprefix(codecs.BOM_UTF8)
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def open_recording(path: Path, decimal: str | None = None) -> Recording:
    if not (data := read_bytes(path)):
        raise InputError(f"{path}: is empty")
    suffix = split_name(path.name)[1]
    if suffix in TEXT_SUFFIXES:
        return _text(plain_text(data), path, decimal)
    return {".npy": _npy, ".wav": _wav}.get(suffix, _parquet)(data, path)


def _columns(values: np.ndarray, sample_rate: float | None = None) -> Recording:
    def take(columns: Sequence[int]) -> np.ndarray:
        return values[list(columns)].astype(np.float64)

    return Recording([True] * len(values), take, sample_rate=sample_rate)


def _text(data: bytes, path: Path, decimal: str | None) -> Recording:
    layout = find_layout(data, path, decimal)
    if (
        len(layout.kinds) > MAX_COLUMNS >= data.count(b"\n") - len(layout.header)
    ):  # A row per channel.
        return _columns(parse(data, layout, range(len(layout.kinds)), path).T)
    line_end = data.endswith((b"\n", b"\r"))
    return Recording(
        numeric=[kind == "n" for kind in layout.kinds],
        take=lambda columns: parse(data, layout, columns, path),
        names=layout.names,
        layout=layout,
        line_end=line_end,
        may_be_cut=not line_end and last_number_is_short(data, layout),
    )


def _npy(data: bytes, path: Path) -> Recording:
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # A damaged header fails in many ways, as far down as tokenize.
        raise InputError(
            f"{path}: is cut short, or not a .npy array of numbers: {error}"
        ) from error
    if (names := array.dtype.names) and array.ndim == 1:
        numeric = [array.dtype[name].kind in "iuf" for name in names]
        return Recording(
            numeric, lambda columns: np.array([array[names[c]] for c in columns], np.float64), names
        )
    if array.dtype.kind not in "iuf":
        raise InputError(f"{path}: holds {array.dtype}, not real numbers")
    values = np.atleast_2d(array.squeeze())
    if values.ndim > 2 or not values.size or values.shape[0] == values.shape[1]:
        raise InputError(
            f"{path}: has the shape {array.shape}, not one snapshot, with time as its long axis"
        )
    return _columns(values if values.shape[0] < values.shape[1] else values.T)


def _wav(data: bytes, path: Path) -> Recording:
    from scipy.io import wavfile  # Slow to import, and few need it.

    promised = int.from_bytes(data[4:8], "little") + 8
    if data.startswith(b"RIFF") and len(data) < promised - 1:  # Some omit the last pad byte.
        raise InputError(f"{path}: is cut short: it has {len(data)} of its {promised} bytes")
    warnings.filterwarnings("ignore", "Chunk .* not understood", wavfile.WavFileWarning)
    try:
        rate, samples = wavfile.read(io.BytesIO(data))
    except (ValueError, ArithmeticError, TypeError, UnboundLocalError, struct.error) as error:
        raise InputError(f"{path}: is not a PCM or floating-point WAV file: {error}") from error
    values = np.atleast_2d(samples.T)
    if values.dtype.kind != "f":
        full_scale = 2.0 ** (8 * values.itemsize - 1)
        values = values / full_scale - (values.dtype.kind == "u")
    return _columns(values, float(rate))


def read_parquet(data: bytes, path: Path) -> pa.Table:
    from pyarrow import parquet  # Slow to import.

    try:
        return parquet.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: is cut short, or not a Parquet file: {error}") from error


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def _parquet(data: bytes, path: Path) -> Recording:
    table = read_parquet(data, path)
    if not table.num_rows:
        raise InputError(f"{path}: has no rows")

    def take(columns: Sequence[int]) -> np.ndarray:
        if empty := [table.column_names[c] for c in columns if table.column(c).null_count]:
            raise InputError(f"{path}: column {empty[0]} has empty cells or NaN")
        return np.stack([table.column(c).cast("float64", safe=False).to_numpy() for c in columns])

    return Recording([is_numeric(kind) for kind in table.schema.types], take, table.column_names)
