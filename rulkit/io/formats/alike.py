"""Parsing many text files in one call, where they are written just like a known one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from rulkit.errors import InputError
from rulkit.io.disk import read_bytes
from rulkit.io.formats.delimited import parse, seconds
from rulkit.io.recording import MAX_SNAPSHOT_BYTES, Recording, TimeColumn
from rulkit.io.stated import Stated, stated
from rulkit.io.text import read_cells, split, to_utf8

_NUMBER = rb"\d[\d.,]*"

Parsed = tuple[np.ndarray, Stated]
"""A file's wanted columns, with NaN for bad cells, and what it states."""


class AlikeFiles:
    """Reads ``columns`` of the files that begin and end as the one at ``path`` does.

    Only the numbers in their titles may differ, and any ``time_column`` must keep its pace.
    """

    def __init__(
        self, path: Path, known: Recording, columns: Sequence[int], time_column: TimeColumn | None
    ) -> None:
        self.known, self.columns, self.time_column = known, columns, time_column
        if known.layout and known.waveform == "columns":
            self.layout, data = known.layout, to_utf8(raw := _bytes(path))
            self.needs_decoding = data != raw
            self.ending, pattern = data[self.layout.end :], b""
            for line in data[: self.layout.start].splitlines(keepends=True):
                if self._cells(line) in self.layout.header.titles:
                    pattern += b"(%b)" % _NUMBER.join(map(re.escape, re.split(_NUMBER, line)))
                else:
                    pattern += re.escape(line)
            self.top = re.compile(pattern)

    def read(self, paths: Sequence[str]) -> list[Parsed | None]:
        """Return None for each file that is unlike the known one, as all are in other formats."""
        bodies, facts, known = {}, {}, self.known.stated
        for path in paths if self.known.waveform == "columns" else ():
            data = to_utf8(_bytes(path)) if self.needs_decoding else _bytes(path)
            if (top := self.top.match(data)) and data.endswith(self.ending):
                facts[path] = own = self._stated(top.groups())
                if (own.rate, own.unit) == (known.rate, known.unit):
                    bodies[path] = memoryview(data)[top.end() : len(data) - len(self.ending)]
        parsed = zip(bodies, self._parsed([*bodies.values()]), strict=True)
        found = {path: columns for path, columns in parsed if columns is not None}
        if self.time_column and found:
            spans = self._spans([bodies[path] for path in found], self.time_column.place)
            for path, span in zip(list(found), spans, strict=True):
                if not abs(span - self.time_column.step * (len(found[path][0]) - 1)) < 0.01 * span:
                    del found[path]
        return [(found[path], facts[path]) if path in found else None for path in paths]

    def _stated(self, titles: tuple[bytes, ...]) -> Stated:
        return (
            stated(" ".join(self._cells(line)) for line in titles) if titles else self.known.stated
        )

    def _cells(self, line: bytes) -> list[str]:
        return split(line.decode().rstrip("\r\n"), self.layout.delimiter, len(self.layout.kinds))

    def _parsed(self, bodies: list[memoryview]) -> list[np.ndarray | None]:
        """Join the files with a row of NaN. If one has a bad cell of its own, halve the group."""
        if not bodies:
            return []
        seam = self.layout.delimiter.join(["nan"] * len(self.layout.last_rows[0]))
        with suppress(InputError):
            joined = f"\n{seam}\n".encode().join(bodies)
            columns = parse(joined, self.layout, self.columns, "", single=True)
            seams = np.flatnonzero(np.isnan(columns[0])).tolist()
            if len(seams) == len(bodies) - 1:
                spans = pairwise([-1, *seams, len(columns[0])])
                return [columns[:, start + 1 : end] for start, end in spans]
        half = len(bodies) // 2
        return self._parsed(bodies[:half]) + self._parsed(bodies[half:]) if half else [None]

    def _spans(self, bodies: list[memoryview], place: int) -> np.ndarray:
        """Return the time from each file's first row to its last, without parsing those between.

        If a file begins or ends with an empty row, all get zero, and so are opened alone.
        """
        ends = b"\n".join(
            re.sub(rb"(?s)\n.*\n", b"\n", b"\n".join([body[:999], body[-999:]])) for body in bodies
        )
        if self.layout.kinds[place] == "c":
            times = seconds(read_cells(ends, self.layout, "")[0].to_series(place))
        else:
            (times,) = parse(ends, self.layout, [place], "")
        return np.diff(times)[::2] if len(times) == 2 * len(bodies) else np.zeros(len(bodies))


def _bytes(path: Path | str) -> bytes:
    """A file that cannot be read gives nothing here, and its error when it is opened alone."""
    with suppress(InputError):
        return read_bytes(path, MAX_SNAPSHOT_BYTES)
    return b""
