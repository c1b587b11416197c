"""Text files with one snapshot on each line, beside its time and any other facts."""

import re
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from rulkit.core.roles import VIBRATION
from rulkit.data.description import Column, Description, column_line
from rulkit.errors import InputError
from rulkit.io.disk import NoRows, read_bytes, split_name
from rulkit.io.formats.delimited import layout_of, numbers_of_line
from rulkit.io.header import Header
from rulkit.io.recording import MAX_SNAPSHOT_BYTES, Recording
from rulkit.io.sheet import TEXT_SUFFIXES
from rulkit.io.stated import stated
from rulkit.io.text import TextLayout, split, to_utf8

_FEWEST_SAMPLES = 200
"""A shorter line may as well hold one sample of many channels."""
_MOST_FACTS = 16
"""The time stands among so many cells at the start of a line."""
_FACTS_BYTES = 1000
_UNIX_TIME = re.compile(r"[12]\d{9}(\d{3}){0,3}([.,]\d+)?")
_NUMBERING = re.compile(r"[_ \[]*\d[\d.,]*\]?")
_SENSOR = re.compile(r"(?i)(sensor|device|node|axis|achse|channel|kanal|point|bearing)\D*")
_SAMPLE = re.compile(r"(?i)[a-z]?|samples?|val(ue)?s?|data|raw|adc")
"""The heading of a sample without its number."""


def layout_of_lines(path: Path, description: Description) -> TextLayout | None:
    """Return the file's layout if it holds a snapshot on each line."""
    if description.waveform not in (None, "lines") or split_name(path.name)[1] not in TEXT_SUFFIXES:
        return None
    with suppress(OSError, InputError), path.open("rb") as file:
        top = file.read(1 << 15)
        if description.waveform or top.count(b"\n") * _FEWEST_SAMPLES < len(top):
            layout = layout_of(b"".join(_lines(path)), path, description)
            if description.waveform or _holds_samples(layout):
                return layout
    return None


def _holds_samples(layout: TextLayout) -> bool:
    """A wide table of trends has a time on each line too. But its columns have names of their own,
    whereas samples are numbered, and mostly swing about zero."""
    middle = slice(_MOST_FACTS, _FEWEST_SAMPLES)
    names = {_NUMBERING.sub("", heading) for heading in layout.header.headings[middle]}
    if len(layout.kinds) < _FEWEST_SAMPLES or len(names) > 1 or not _time_places(layout):
        return False
    return "-" in "".join(layout.last_rows[0][middle]) or bool(_SAMPLE.fullmatch(names.pop()))


def _time_places(layout: TextLayout) -> list[int]:
    """Return which of a line's first cells hold a date, a time of day or a Unix time."""
    cells = zip(layout.last_rows[-1][:_MOST_FACTS], layout.kinds, strict=False)
    return [i for i, (cell, kind) in enumerate(cells) if kind == "c" or _UNIX_TIME.fullmatch(cell)]


def _lines(path: Path) -> list[bytes]:
    with suppress(NoRows):  # The logger has only just begun this file.
        return to_utf8(read_bytes(path, MAX_SNAPSHOT_BYTES)).splitlines(keepends=True)
    return []


def _starts(layout: TextLayout, said: Description, where: object) -> dict[int, str]:
    """Return where each fact and each channel begins in a line, with its heading.

    Neighbouring columns of numbers whose headings differ only in their digits form one channel.
    """
    starts = {}
    times = _time_places(layout)
    previous = None
    for place, (heading, kind) in enumerate(
        zip(layout.header.headings, layout.kinds, strict=False)
    ):
        label = heading or str(place + 1)
        channel = None
        role = said.columns.get(label, Column()).role
        is_label = (kind == "t" or _SENSOR.fullmatch(heading)) and not role
        if is_label and len({str(row[place:][:1]) for row in layout.last_rows[1:]}) > 1:
            raise InputError(
                f"{where}: column {label} may name several sensors, each of which needs a folder",
                line=column_line(label, role="ignore"),
            )
        if kind == "n" and place not in times and role in (None, VIBRATION):
            channel = _NUMBERING.sub("", heading)
        if channel is None or channel != previous:
            starts[place] = channel or heading
        previous = channel
    return starts


class SnapshotLines:
    """The snapshots in a folder of such files. Each is named like ``1.csv, line 3``."""

    def __init__(
        self, folder: Path, files: list[str], layout: TextLayout, said: Description
    ) -> None:
        """``layout`` is that of the first file."""
        self.lines = lru_cache(maxsize=2)(_lines)
        self.layouts: dict[str, tuple[TextLayout, dict[int, str]]] = {}
        """Each file's layout, and where the facts and the channels begin in its lines."""
        self.stamps: dict[str, str] = {}
        """By name. A line keeps its stamp as its file grows."""
        self.times: list[str] = []
        """Each snapshot's time as it is spelt. It is empty where a line has none."""
        first_top = self.lines(folder / files[0])[: layout.header.height]
        first = layout, _starts(layout, said, folder)
        for file in files:
            lines = self.lines(folder / file)
            layout, starts = first
            if lines[: len(first_top)] != first_top:  # Its units, rate or columns may differ.
                with suppress(InputError):  # The lines of a damaged file are reported later.
                    layout = layout_of(b"".join(lines), folder / file, said)
                starts = _starts(layout, said, folder)
            self.layouts[file] = layout, starts
            top = lines[: layout.header.height]
            times = _time_places(layout)
            top_sum = zlib.crc32(b"".join(top))
            for number, line in enumerate(lines, 1):
                cells = split(line[:_FACTS_BYTES].decode(errors="replace"), layout.delimiter)
                if any(cells) and line not in top:
                    name = f"{file}, line {number}"
                    self.stamps[name] = f"{name} {zlib.crc32(line.strip(), top_sum)}"
                    self.times.append(" ".join(cells[i] for i in times if i < len(cells)))

    def open(self, path: Path, _description: Description) -> Recording:
        """Read one line. Each fact beside its samples is a column of one value."""
        file, _, number = path.name.rpartition(", line ")
        line = self.lines(path.with_name(file))[int(number) - 1]
        layout, starts = self.layouts[file]
        return Recording(
            Header.of(list(starts.values())),
            np.split(numbers_of_line(line, layout), list(starts)[1:]),
            stated(layout.header.titles),
            layout,
            "lines",
        )
