"""Putting one bearing's samples in time order, joining them into rows, and cutting its lives."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, dropwhile, groupby, pairwise

import numpy as np

from rulkit.data.description import Description, column_line
from rulkit.data.lives.entry import Entry
from rulkit.data.lives.facts import BOUNDS, HEADINGS, Bound
from rulkit.data.lives.outcomes import says_failed
from rulkit.data.lives.split import Life, split
from rulkit.data.lives.timeline import Timeline
from rulkit.data.matching import Known, Match
from rulkit.data.table.reading import TIME_FIELDS
from rulkit.data.table.scans import scan_ends
from rulkit.data.table.signals import Signals
from rulkit.errors import InputError, some
from rulkit.io.times import Times

_SAME_TIME = (
    "has the time of another row (if summer time ended, state a zone in rulkit.toml:"
    ' time.zone = "Europe/Berlin")'
)


class History:
    """A sample is one row of one part, and parts with the same columns form a series."""

    def __init__(
        self,
        name: str,
        parts: Sequence[Signals],
        listed: Sequence[Entry],
        stated: Description,
        matches: Mapping[Known, Match],
    ) -> None:
        """``listed`` holds the bearing's rows in ``runs.csv``, or a blank entry.

        ``matches`` has the name and the unit that each column goes by.
        """
        self.name = name
        self.parts = parts
        self.matches = matches
        sizes = [len(part.rows) for part in parts]
        self.starts = [0, *accumulate(sizes)]
        """The number of each part's first sample."""
        self.cells = {n: self._joined(n) for n in {n for part in parts for n in part.reading.cells}}
        self.times = (
            Times(self.cells["wall"], self.cells["offset"]) if "wall" in self.cells else None
        )
        kinds = [{matches[known].name for known, _ in part.columns.values()} for part in parts]
        numbers = list(map(kinds.index, kinds))
        self.series = np.array(numbers, np.int32).repeat(sizes)

        entries = self._entries(listed)
        line = self._timeline(entries, stated.time.zone)
        if line.may_repeat:
            self._drop_repeats(line)
        self.samples = line.rows
        """The samples in time order."""
        self.row_ends = None
        """If several series are joined, the last sample of each row."""
        leading = {number for number, part in zip(numbers, parts, strict=True) if part.is_own}
        if any(numbers) and len(line.rows):
            self.row_ends = scan_ends(line.seconds, self.series[line.rows], leading)
            line.keep(self.row_ends)
        self.row_count = len(line.rows)
        self.lives = split(entries, line, stated, self.place)

    def placed(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the rows of each part's sheet in time order, and the row that each is joined to.

        Samples after the last row go to one row more.
        """
        if len(self.parts) == 1:
            yield self.parts[0].rows[self.samples], np.arange(self.row_count)
            return
        for part, (start, end) in zip(self.parts, pairwise(self.starts), strict=True):
            at = ((self.samples >= start) & (self.samples < end)).nonzero()[0]
            rows = at if self.row_ends is None else self.row_ends.searchsorted(at)
            yield part.rows[self.samples[at] - start], rows

    def _joined(self, name: str) -> np.ndarray:
        """Return a time or a fact of every sample, with blanks where a sheet has none."""
        blank = np.nan if name in TIME_FIELDS else ""
        pieces = [
            cells[part.rows]
            if (cells := part.reading.cells.get(name)) is not None
            else np.full(len(part.rows), blank)
            for part in self.parts
        ]
        return np.concatenate(pieces)

    def part_of(self, sample: int) -> int:
        """Return the number of a sample's part."""
        return bisect(self.starts, sample) - 1

    def place(self, sample: int) -> str:
        """Name a sample's file and line, for a message."""
        part = self.parts[number := self.part_of(sample)]
        return part.reading.sheet.place(part.rows[sample - self.starts[number]])

    def _entries(self, listed: Sequence[Entry]) -> list[Entry]:
        """Return the lives by ``runs.csv``, or else by the table's own starts and ends."""
        names = [name for name in BOUNDS if name in self.cells]
        if not names or len(listed) > 1 or listed[0].bounds:
            return list(listed)
        # Each different cell of the first such column opens a life. The others may be on any row.
        known = {cell: bound for part in self.parts for cell, bound in part.reading.bounds.items()}
        lives: dict[str, dict[str, Bound]] = defaultdict(dict)
        opening = next(filter(None, self.cells[names[0]]), "")
        for row in dict.fromkeys(zip(*map(self.cells.__getitem__, names), strict=True)):
            opening = row[0] or opening
            lives[opening] |= {n: known[cell] for n, cell in zip(names, row, strict=True) if cell}
        cells = {**dict.fromkeys(names, ""), **listed[0].cells}
        first = replace(listed[0], cells=cells, place=self.place(0))
        return [replace(first, bounds=bounds) for bounds in lives.values()]

    def _timeline(self, entries: list[Entry], zone: str | None) -> Timeline:
        """Go by ages, unless dates divide the lives or the ages cannot order the rows.

        An age that starts again is a new bearing's, and adds to the ``entries``.
        """
        if len({"age_s" in part.reading.cells for part in self.parts}) > 1:
            raise InputError(f"{self.place(0)}: {self.name} has ages in one file, times in another")
        if self.times:
            line = Timeline(self.times, zone, self.series)
            if "age_s" not in self.cells:
                return line
            dates = [n for e in entries for n, b in e.bounds.items() if np.isfinite(b.time.wall)]
            age_s = self.cells["age_s"][line.rows]
            is_cut = dates not in ([], ["start"])
            if len(age_s) and (is_cut or (np.diff(age_s)[np.diff(line.seconds) > 0] <= 0).any()):
                line.zero = line.seconds[0] - np.fmax(age_s[0], 0)
                for row in [] if is_cut else np.flatnonzero(2 * age_s[1:] < age_s[:-1]) + 1:
                    start = max(
                        line.seconds[row] - max(age_s[row], 1), line.seconds[row - 1] + 1e-3
                    )
                    bound = Bound("", Times(np.array([start]), np.zeros(1)))
                    entries.append(replace(entries[0], bounds={"start": bound}))
                return line
        line = Timeline(self.cells["age_s"])
        line.step_s = self.parts[0].reading.step_s
        line.zero = 0.0
        return line

    def _drop_repeats(self, line: Timeline) -> None:
        """Keep the first sample of each series and time."""
        order = np.argsort(series := self.series[line.rows], kind="stable")
        if not (same := (np.diff(line.seconds[order]) == 0) & (np.diff(series[order]) == 0)).any():
            return
        first = line.rows[order[:-1][same]]
        again = line.rows[order[1:][same]]
        sums = np.concatenate(
            [np.nansum([p.reading.values(h)[p.rows] for h in p.columns], 0) for p in self.parts]
        )
        others = again[~np.isclose(sums[first], sums[again], rtol=1e-9, atol=0)]
        if len(others) >= max(2, 0.4 * len(line.rows)):
            raise InputError(
                f"{self.place(others[0])}: {self.name} already has another row for this time, as"
                " for most. Give each life a start, export the times with their seconds, or say"
                " which column names the sensor",
                line=column_line("Sensor", role="point"),
            )
        line.drop(np.isin(line.rows, others), _SAME_TIME, is_loss=False)
        line.drop(np.isin(line.rows, again), "repeats a row", is_loss=False)

    def life(self, name: str) -> Life:
        """Return a life, with what its own rows add to what ``runs.csv`` says of it."""
        life = self.lives[name]
        entry = life.entry
        own = life.rows
        if self.row_ends is not None:
            edges = np.append(0, self.row_ends + 1)
            own = self.samples[edges[life.inside.start] : edges[life.inside.stop]]
        for fact in self.cells.keys() - {*TIME_FIELDS, *BOUNDS}:
            marks = [cell for cell, _ in groupby(filter(None, self.cells[fact][own]))] or [""]
            place = self.place(own[0])
            if fact not in HEADINGS and says_failed(*entry.outcome) is None:
                # Rows give one answer throughout, or mark the failure from some row on.
                ending = [*dropwhile(lambda mark: not says_failed(fact, mark), marks)] or marks[-1:]  # noqa: B023
                entry = replace(entry, outcome=(fact, " and then ".join(ending[:2])), place=place)
            elif fact in HEADINGS and not entry.cells.get(fact):
                if len(marks) > 1:
                    raise InputError(
                        f"{place}: a bearing needs one {fact}, but {name} has {some(marks)}"
                    )
                entry = replace(entry, cells={**entry.cells, fact: marks[0]}, place=place)
        life.entry = entry
        return life
