"""Text files with one snapshot on each line, beside its time and any other facts."""

import re
import zlib
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np

from rulkit.core.roles import VIBRATION, is_time
from rulkit.data.description import Column, Description, column_line
from rulkit.data.snapshots.file import spelling_of
from rulkit.errors import InputError
from rulkit.io.disk import NoRows, read_bytes, split_name
from rulkit.io.formats.delimited import numbers_of_line, odd_end, stem, text_layout, time_places
from rulkit.io.recording import MAX_SNAPSHOT_BYTES, Recording, Signal, Spelling, signals_of
from rulkit.io.sheet import TEXT_SUFFIXES
from rulkit.io.stated import stated
from rulkit.io.text import TextLayout, split, to_utf8
from rulkit.io.times import Times, parse_times

_MOST_FACTS = 8
"""More numbers in a row, under headings that differ only in their digits, are samples."""
_LONG_LINE_BYTES = 256
_SENSOR = re.compile(r"(?i)(sensor|device|node|mac|axis|achse|channel|kanal|point|bearing)\D*")
"""The heading of a column that may say whose a line is."""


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


def _places(layout: TextLayout, stated: Description, where: Path) -> tuple[list[int], list[slice]]:
    """Return where the time stands in a line, and where each channel's samples do."""
    times, stems, dated = [], list[object](), time_places(layout)
    for place, (heading, kind) in enumerate(
        zip(layout.header.headings, layout.kinds, strict=False)
    ):
        label = heading or str(place + 1)
        role = (stated.columns.get(label) or stated.columns.get(str(place + 1), Column())).role
        if place in dated or role == "time" or is_time(heading):
            times.append(place)
        is_sample = kind == "n" and place not in times and role in (None, VIBRATION)
        stems.append(stem(heading) if is_sample else place)
        is_label = _SENSOR.fullmatch(heading) if heading else kind == "t"
        if (
            is_label
            and not role
            and len({tuple(row[place : place + 1]) for row in layout.last_rows}) > 1
        ):
            raise InputError(
                f"{where}: column {label} may name several sensors, each of which needs a folder",
                line=column_line(label, role="ignore"),
            )
    runs = [list(run) for _, run in groupby(range(len(stems)), stems.__getitem__)]
    channels = [slice(run[0], run[-1] + 1) for run in runs if len(run) > _MOST_FACTS]
    if not channels:
        raise InputError(f"{where}: has no columns of numbered samples, such as x0, x1, x2")
    # The last channel runs to the end of each line, because later records may be longer.
    if channels[-1].stop == len(stems):
        channels[-1] = slice(channels[-1].start, None)
    return times, channels


class SnapshotLines:
    """The snapshots in a folder of such files. Each is named like ``1.csv, line 3``."""

    def __init__(
        self, folder: Path, files: list[str], layout: TextLayout, description: Description
    ) -> None:
        self.layout, self.lines = layout, lru_cache(maxsize=2)(_lines)
        times, self.channels = _places(layout, description, folder / files[0])
        self.stamps: dict[str, str] = {}
        """By name. A line keeps its stamp as its file grows."""
        header, spelt = self.lines(folder / files[0])[: layout.header.height], []
        # Splitting a whole line is slow. If the time comes first, its start is enough.
        needed = 1000 if max(times, default=0) < self.channels[0].start else None
        for file in files:
            for number, line in enumerate(self.lines(folder / file), 1):
                cells = split(line[:needed].decode(errors="replace"), layout.delimiter)
                if any(cells) and line not in header:
                    name = f"{file}, line {number}"
                    self.stamps[name] = f"{name} {zlib.crc32(line.strip())}"
                    spelt.append(" ".join(cells[i] for i in times if i < len(cells)))
        self.ticks: Times | np.ndarray = np.arange(1.0, len(spelt) + 1)
        if times:
            time = description.time
            self.ticks = parse_times(spelt, time.day_first, time.format, folder, time.zone)

    def open(self, path: Path, spelling: Spelling) -> Recording:
        """Read one line. Each fact beside its samples is a signal of one value."""
        file, _, number = path.name.rpartition(", line ")
        line, header = self.lines(path.with_name(file))[int(number) - 1], self.layout.header
        values = numbers_of_line(line, self.layout)
        start, end = self.channels[0].start, self.channels[-1].stop
        if (odd := odd_end(values[start:end])) is not None:
            raise InputError(
                f"{path}: {values[start + odd]:.15g} is far from the numbers beside it, so it may"
                " be a time, a speed or the like",
                line=column_line(str(start + odd + 1), role="ignore"),
            )
        signals = signals_of(header, [*values[:start, None]])
        for places in self.channels:
            name = header.headings[places.start].strip("_ 01[]") if self.channels[1:] else ""
            signals.append(Signal(values[places], name, name))
        # A column after the samples is kept only if it has a name, because its position among the
        # signals is not its position in the file.
        if end:
            signals += [fact for fact in signals_of(header, [*values[:, None]])[end:] if fact.name]
        facts = stated(" ".join(row) for row in header.titles)
        line_end = None if line.endswith(b"\n") else False  # Only the last line can be cut short.
        return Recording(signals, facts, self.layout, "lines", line_end)
