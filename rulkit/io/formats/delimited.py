"""Snapshots as delimited text."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rulkit.errors import InputError
from rulkit.io.cells import decimal_mark, to_numbers
from rulkit.io.disk import read_bytes
from rulkit.io.header import Header
from rulkit.io.recording import (
    MAX_CHANNELS,
    MAX_SNAPSHOT_BYTES,
    NO_VALUES,
    Recording,
    Spelling,
    ticks_evenly,
    unnamed,
)
from rulkit.io.stated import stated
from rulkit.io.text import TextLayout, find_layout, read_cells, single_spaced, split, to_utf8
from rulkit.io.times import in_either_order

if TYPE_CHECKING:
    import polars as pl

_BARE_EXPONENT = r"^(-?\d*\.\d+)([-+]\d\d?)$"
"""To fit a narrow column, listings write 5.9e-5 as 5.9-5."""


def text(data: bytes, path: Path, spelling: Spelling) -> Recording:
    """Read a snapshot from UTF-8 text."""
    layout = layout_of(data, path, spelling)
    waveform = spelling.waveform
    header = layout.header
    body = data[layout.start : layout.end]
    if waveform == "rows":
        arrays = [numbers_of_line(line, layout) for line in body.splitlines() if line.strip()]
        header = unnamed(arrays)
    elif waveform != "columns" and len(layout.kinds) > MAX_CHANNELS:
        raise InputError(
            f"{path}: each of its long lines may be a snapshot, a channel (rows) or one sample of"
            " many channels (columns)",
            line='waveform = "lines" # or "rows", or "columns"',
        )
    else:
        arrays = columns_of(body, layout, path)
    # A listing has pairs of a time and a value. The times run on from one pair to the next.
    if not waveform and arrays[3:] and len(arrays[2]) and ticks_evenly(np.concatenate(arrays[::2])):
        waveform = "folded"
    if waveform == "folded":
        times = np.concatenate(arrays[::2])
        values = np.concatenate([NO_VALUES, *arrays[1::2]])
        if len(times) != len(values):
            raise InputError(f"{path}: a column of its listing holds no numbers")
        order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        header = Header.of(header.headings[:2], header.units)
        arrays = [times[order], values[order]]
    facts = stated(layout.header.titles)
    ends = (data[: layout.start], data[layout.end :])
    return Recording(header, arrays, facts, layout, waveform or "columns", *ends)


def layout_of(data: bytes, path: Path, spelling: Spelling) -> TextLayout:
    """Work out how the text is written, as far as the description does not say."""
    layout = find_layout(data, path, (), spelling.decimal, spelling.delimiter, spelling.header_line)
    sample = (cell for row in layout.last_rows for cell in row[:100])
    return replace(layout, decimal=layout.decimal or decimal_mark(sample, layout.delimiter, path))


def text_alike(
    paths: Sequence[Path], known: Recording, places: Sequence[int]
) -> dict[Path, Recording]:
    """Parse the columns at ``places`` of many files in one call, which is several times faster.

    The result has only the text files that begin and end as the ``known`` one does. The numbers in
    their titles, such as a date, may differ.
    """
    if not (layout := known.layout) or known.waveform != "columns":
        return {}
    heading = max(layout.header.headings).encode()
    pattern = b""
    for line in map(re.escape, known.top.splitlines(keepends=True)):
        pattern += (
            line if heading and re.escape(heading) in line else re.sub(rb"\d+", rb"\\d+", line)
        )
    bodies = []
    found = {}
    start = 0
    for path in dict.fromkeys(paths):
        with suppress(InputError):  # It is reported when the file is opened alone.
            data = to_utf8(read_bytes(path, MAX_SNAPSHOT_BYTES))
            if (top := re.match(pattern, data)) and data.endswith(known.ending):
                bodies.append(memoryview(data)[top.end() : len(data) - len(known.ending)])
                found[path] = known
                if top[0] != known.top:
                    facts = stated(
                        split(line, layout.delimiter) for line in top[0].decode().splitlines()
                    )
                    found[path] = known._replace(stated=facts._replace(unit=known.stated.unit))
    lengths = [_count(body, "\n") + 1 for body in bodies]
    columns = _plain_numbers(b"\n".join(bodies), layout, places)
    if max(map(len, columns), default=0) != sum(lengths):
        return {}
    for path, length in zip(found, lengths, strict=True):
        arrays = list(known.arrays)
        for place, column in zip(places, columns, strict=True):
            arrays[place] = column[start : start + length]
        found[path] = found[path]._replace(arrays=arrays)
        start += length
    return found


def _count(text: bytes | memoryview, character: str) -> Any:
    """NumPy counts several times faster than ``bytes.count``."""
    return np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character))


def _plain_numbers(body: bytes, layout: TextLayout, places: Sequence[int]) -> list[np.ndarray]:
    """Parse these columns, given in rising order. Return nothing if any row is unusual."""
    import polars as pl

    delimiter = layout.delimiter
    width = len(layout.last_rows[0])
    types: list[Any] = [
        pl.String if kind == "c" else pl.Float64 for kind in layout.kinds.ljust(width)
    ]
    if delimiter == " ":
        body = single_spaced(body)
    if layout.decimal == ",":  # Polars would take 1.200 beside decimal commas for 1.2.
        body = body.replace(b".", b"?")
        types = [pl.Float64] * width
    with suppress(pl.exceptions.PolarsError):
        frame = pl.read_csv(
            body,
            has_header=False,
            separator=delimiter,
            decimal_comma=layout.decimal == ",",
            schema={f"column_{place + 1}": types[place] for place in range(width)},
            columns=places,
            quote_char='"' if b'"' in body else None,
        )
        # Polars overlooks extra cells unless it reads every column.
        is_even = _count(body, delimiter) == len(frame) * (width - 1)
        # One column without a gap shows that no row is empty.
        if is_even and not all(frame.null_count().row(0)):
            return numbers_of(frame, layout.decimal)
    return []


def columns_of(body: bytes, layout: TextLayout, path: Path) -> list[np.ndarray]:
    """Parse the rows straight into numbers or, failing that, by way of text."""
    import polars as pl

    if columns := _plain_numbers(body, layout, list(range(len(layout.header.names)))):
        return columns
    frame = read_cells(body, layout, path)[0]
    *cells, surplus = frame.select(pl.all().str.replace(_BARE_EXPONENT, "${1}e$2"))
    if surplus.count():
        raise InputError(f"{path}: is damaged: a row has more cells than the others")
    return numbers_of(cells, layout.decimal)


def numbers_of(columns: Iterable["pl.Series"], decimal: str | None) -> list[np.ndarray]:
    """Return each column's numbers, or else its dates as Unix times, or else nothing."""
    arrays = []
    for cells in columns:
        if ":" in str(cells[:1].to_list()):
            numbers = in_either_order(cells, None)  # Only the steps between them count.
        else:
            numbers = to_numbers(cells, decimal or ".").to_numpy()
        arrays.append(NO_VALUES if np.isnan(numbers).all() else numbers)
    return arrays


def numbers_of_line(line: bytes, layout: TextLayout) -> np.ndarray:
    """Return the numbers of one long line."""
    import polars as pl

    cells = split(line.decode().rstrip(f"{layout.delimiter} \r\n"), layout.delimiter)
    return to_numbers(pl.Series(cells, dtype=pl.String), layout.decimal or ".").to_numpy()
