"""Snapshots as delimited text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rulkit.core.roles import OPERATING, suggest_role
from rulkit.errors import InputError
from rulkit.io.cells import decimal_mark, to_numbers
from rulkit.io.recording import MAX_CHANNELS, NO_VALUES, Recording, Signal, Spelling, signals_of
from rulkit.io.stated import stated
from rulkit.io.text import TextLayout, find_layout, read_cells, single_spaced, split

if TYPE_CHECKING:
    import polars as pl

_FRACTION = re.compile(r"[.,]\d+$|(?<=\d{10})\d+")
_UNIX_TIME = re.compile(r"[12]\d{9}(\d{3}){0,3}([.,]\d+)?")
_SAMPLE = re.compile(r"(?i)([a-z]?|samples?|val(ue)?s?|data|raw|adc)[\W_]*[\d.,]*\W?")
"""The heading of a sample, such as ``s12``, or none at all."""
_MOST_ROWS = 8
"""A few long lines are one snapshot's channels. More may as well be a snapshot each."""
_BARE_EXPONENT = re.compile(rb"(?<=\d)(?=[-+]\d\d?(?![\d.]))")
"""To fit a narrow column, listings write 5.9e-5 as 5.9-5."""


def text(data: bytes, path: Path, spelling: Spelling) -> Recording:
    """Read a snapshot from UTF-8 text."""
    layout, waveform = text_layout(data, path, spelling)
    body, header = data[layout.start : layout.end], layout.header
    titles = [" ".join(row) for row in header.titles]
    if waveform == "lines":
        raise InputError(f"{path}: holds a snapshot on each line", line='waveform = "lines"')
    if waveform == "rows":
        rows = (numbers_of_line(line, layout) for line in body.splitlines() if line.strip())
        signals = list(map(Signal, rows))
        if odd_end(signals[0].values) is not None:
            raise InputError(
                f"{path}: a line begins or ends with a number that is no sample",
                line='waveform = "lines"',
            )
        return Recording(signals, stated(titles), layout, waveform)
    if waveform == "folded":
        body = _BARE_EXPONENT.sub(b"e", body)
    # A speed may be given in the first row only, so keep its column even if later rows are empty.
    kinds = layout.kinds.ljust(len(header.names), "e")
    filled = [
        i
        for i, kind in enumerate(kinds)
        if kind == "n" or (kind == "e" and suggest_role(header.headings[i]).role in OPERATING)
    ]
    arrays = dict(zip(filled, parse(body, layout, filled, path), strict=True))
    signals = signals_of(header, [arrays.get(place, NO_VALUES) for place in range(len(kinds))])
    if times_of_day := [place for place, kind in enumerate(kinds) if kind == "c"]:
        cells = read_cells(body, layout, path)[0][:, times_of_day]
        titles.append(" ".join(filter(None, cells.row(0))))
        for place, column in zip(times_of_day, cells, strict=True):
            signals[place] = signals[place]._replace(values=seconds(column), unit="s")
    pairs = [pair for pair in zip(signals[::2], signals[1::2], strict=False) if len(pair[0].values)]
    if waveform == "folded":
        signals = _unfolded(pairs, path)
    elif not spelling.waveform and _is_folded(pairs):
        return text(data, path, spelling._replace(waveform="folded"))
    return Recording(signals, stated(titles), layout, waveform, layout.end < len(data))


def text_layout(data: bytes, path: Path, spelling: Spelling) -> tuple[TextLayout, str]:
    """Work out how the text is written, and how it holds the samples."""
    layout = find_layout(data, path, (), *spelling[:3])
    sample = (cell for row in layout.last_rows for cell in row[:100])
    layout = replace(layout, decimal=layout.decimal or decimal_mark(sample, layout.delimiter, path))
    return layout, spelling.waveform or _suggested_waveform(layout, path)


def _suggested_waveform(layout: TextLayout, path: Path) -> str:
    rows, width = layout.last_rows, len(layout.kinds)
    if width <= MAX_CHANNELS:
        return "columns"
    times = time_places(layout)
    # Snapshots lie at least a second apart, or a few share a time. Samples come much faster.
    moments = {_FRACTION.sub("", " ".join(row[i] for i in times if i < len(row))) for row in rows}
    # A wide table of trends has a time on each line too. But its columns have names of their own,
    # whereas samples are numbered, and mostly swing about zero.
    first, second = layout.header.headings[width // 4 :][:2]
    swings = stem(first) == stem(second) and "-" in "".join(rows[0][width // 4 : width // 2])
    if times and 4 * len(moments) > len(rows) and (swings or _SAMPLE.fullmatch(first)):
        return "lines"
    if times or len(rows) > _MOST_ROWS:
        raise InputError(
            f"{path}: has {width} cells on a line, which may be a snapshot, a channel (rows) or one"
            " sample of many channels (columns)",
            line='waveform = "lines" # or "rows", or "columns"',
        )
    return "rows"


def stem(heading: str) -> str:
    """Return what the headings of numbered samples share.

    >>> stem("x_12"), stem("0.25 ms")
    ('x_0', '0 ms')
    """
    return re.sub(r"\d[\d.,]*", "0", heading)


def time_places(layout: TextLayout) -> list[int]:
    """Return which of a line's cells hold a date, a time of day or a Unix time."""
    cells = zip(layout.last_rows[-1], layout.kinds, strict=False)
    return [i for i, (cell, kind) in enumerate(cells) if kind == "c" or _UNIX_TIME.fullmatch(cell)]


@np.errstate(invalid="ignore")  # Infinite samples are reported later.
def _is_folded(pairs: Sequence[tuple[Signal, Signal]]) -> bool:
    """Whether the first columns of these pairs are times that continue one another."""
    if len(pairs) < 2 or len((first := pairs[0][0]).values) < 3:
        return False
    times = np.concatenate([time.values for time, _ in pairs])
    # Some listings run across the page. Channels that each have a column of times share its times.
    if pairs[0][1].name == pairs[1][1].name != "" and times[0] < pairs[1][0].values[0]:
        times.sort()
    steps, usual = np.diff(times), np.nanmean(np.diff(first.values))
    return bool(usual > 0 and not ((steps < 0) | (steps > 10 * usual)).any())


def _unfolded(pairs: Sequence[tuple[Signal, Signal]], path: Path) -> list[Signal]:
    """Join pairs of a time and a value into one of each. The last pair may end early."""
    if not pairs or not all(len(value.values) for _, value in pairs):
        raise InputError(f"{path}: a column of its listing holds no numbers")
    times, values = np.hstack([(time.values, value.values) for time, value in pairs])
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    time, value = pairs[0]
    return [time._replace(values=times[order]), value._replace(values=values[order])]


def numbers_of_line(line: bytes, layout: TextLayout) -> np.ndarray:
    """Return the numbers of one long line."""
    import polars as pl

    cells = split(line.decode().rstrip(f"{layout.delimiter} \r\n"), layout.delimiter)
    return to_numbers(pl.Series(cells, dtype=pl.String), layout.decimal or ".").to_numpy()


def odd_end(values: np.ndarray) -> int | None:
    """Return the place of a first or last number that lies far outside the samples between."""
    inner = values[8:-8]
    for end in (0, len(values) - 1):
        if len(inner) > MAX_CHANNELS and abs(values[end] - inner[0]) > 10 * np.ptp(inner) > 0:
            return end
    return None


def parse(
    body: bytes, layout: TextLayout, columns: Sequence[int], where: object, single: bool = False
) -> np.ndarray:
    """Parse rows straight into numbers or, if anything is out of the ordinary, by way of text.

    The result is ``(columns, rows)``. A bad cell is NaN, and so is all of a row that has too many.
    """
    import polars as pl

    delimiter, width = layout.delimiter, len(layout.last_rows[0])
    number = pl.Float32 if single else pl.Float64
    if delimiter == " ":
        body = single_spaced(body)
    # Polars would take 1.200 beside decimal commas for 1.2.
    if not (layout.decimal == "," and b"." in body) and max(columns) < width:
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                body,
                has_header=False,
                separator=delimiter,
                decimal_comma=layout.decimal == ",",
                schema={
                    f"column_{i + 1}": number if i in columns else pl.String for i in range(width)
                },
                columns=sorted(columns),
                quote_char='"' if b'"' in body else None,
            )
            frame = frame[[f"column_{column + 1}" for column in columns]]
            # Polars overlooks extra cells unless it reads every column, so count the delimiters.
            # NumPy counts several times faster than bytes.count. Nulls may be empty rows.
            is_even = len(columns) == width or len(frame) * (width - 1) == np.count_nonzero(
                np.frombuffer(body, np.uint8) == ord(delimiter)
            )
            if is_even and not frame.to_series().has_nulls():
                return frame.to_numpy(writable=True).T
    frame = read_cells(body, layout, where)[0]
    overlong = frame.to_series(-1).is_not_null().to_numpy()
    numbers = (to_numbers(frame.to_series(column), layout.decimal or ".") for column in columns)
    return np.where(overlong, np.nan, [cells.to_numpy() for cells in numbers])


def seconds(cells: "pl.Series") -> np.ndarray:
    """Return a column of times, typed or spelt, as seconds from its first."""
    import polars as pl

    if cells.dtype == pl.Duration:
        return cells.dt.total_nanoseconds().cast(float).to_numpy() / 1e9
    fields = cells.cast(str).str.replace(",", ".").str.extract_groups(r"(?:(\d+):)?(\d+):([\d.]+)")
    parts = fields.struct.unnest().cast(pl.Float64, strict=False).fill_null(0).to_numpy()
    return (parts - parts[0]) @ [3600, 60, 1] % 86400
