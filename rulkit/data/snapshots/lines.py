"""Text files with one snapshot on each line, after its time and any other facts."""

import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from rulkit.core.roles import VIBRATION, is_time, suggest_role
from rulkit.data.description import Description
from rulkit.data.snapshots.file import spelling_of
from rulkit.errors import InputError
from rulkit.io.disk import NoRows, read_bytes, split_name
from rulkit.io.formats.delimited import numbers_of_line, text_layout, time_places
from rulkit.io.recording import MAX_SNAPSHOT_BYTES, Recording, Signal, Spelling, signals_of
from rulkit.io.sheet import TEXT_SUFFIXES
from rulkit.io.stated import stated
from rulkit.io.text import TextLayout, split, to_utf8
from rulkit.io.times import Times, parse_times

_MOST_FACTS = 8
"""The samples begin within this many cells of a line."""
_LONG_LINE_BYTES = 256


def layout_of_lines(path: Path, description: Description) -> TextLayout | None:
    """Return the file's layout if it holds a snapshot on each line. Short lines are a quick no."""
    with suppress(OSError, InputError), path.open("rb") as file:
        top = file.read(1 << 15)
        may_be = description.waveform == "lines" or top.count(b"\n") * _LONG_LINE_BYTES < len(top)
        if may_be and split_name(path.name)[1] in TEXT_SUFFIXES:
            layout, waveform = text_layout(b"".join(_lines(path)), path, spelling_of(description))
            return layout if waveform == "lines" else None
    return None


def _lines(path: Path) -> list[bytes]:
    with suppress(NoRows):  # The logger has only just begun this file.
        return to_utf8(read_bytes(path, MAX_SNAPSHOT_BYTES)).splitlines(keepends=True)
    return []


class SnapshotLines:
    """The snapshots in a folder of such files. Each is named like ``1.csv, line 3``."""

    def __init__(
        self, folder: Path, files: list[str], layout: TextLayout, description: Description
    ) -> None:
        self.layout, self.lines = layout, lru_cache(maxsize=2)(_lines)
        times, self.first_sample = [], 0
        dated = time_places(layout)
        for place, heading in enumerate(layout.header.headings[:_MOST_FACTS]):
            column = description.columns.get(heading) or description.columns.get(str(place + 1))
            role = column.role if column else suggest_role(heading or "unnamed").role
            if place in dated or role == "time" or is_time(heading):
                times.append(place)
            if place in times or layout.kinds[place] != "n" or role not in (VIBRATION, "feature"):
                self.first_sample = place + 1
        self.stamps: dict[str, str] = {}
        """By name. A line keeps its stamp as its file grows."""
        header, spelt = self.lines(folder / files[0])[: layout.header.height], []
        for file in files:
            for number, line in enumerate(self.lines(folder / file), 1):
                cells = split(line[:400].decode(errors="replace"), layout.delimiter)
                if any(cells) and line not in header:
                    name = f"{file}, line {number}"
                    self.stamps[name] = f"{name} {zlib.crc32(line.strip())}"
                    spelt.append(" ".join(cell for i, cell in enumerate(cells) if i in times))
        self.ticks: Times | np.ndarray = np.arange(1.0, len(spelt) + 1)
        if times:
            self.ticks = parse_times(
                spelt, description.time.day_first, description.time.format, folder
            )

    def open(self, path: Path, spelling: Spelling) -> Recording:
        """Read one line. Each fact before its samples is a signal of one value."""
        file, _, number = path.name.rpartition(", line ")
        line, header = self.lines(path.with_name(file))[int(number) - 1], self.layout.header
        values = numbers_of_line(line, self.layout, path, self.first_sample)
        signals = signals_of(header, [*values[: self.first_sample, None]])
        signals.append(Signal(values[self.first_sample :]))
        told = stated(" ".join(row) for row in header.titles)
        line_end = None if line.endswith(b"\n") else False  # Only the last line can be cut short.
        return Recording(signals, told, None, self.layout, "lines", line_end)
