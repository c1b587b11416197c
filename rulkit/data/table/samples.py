"""Putting one bearing's samples in time order, joining them into rows, and cutting its lives."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulkit.data.description import Description, column_line
from rulkit.data.lives.entry import Entry
from rulkit.data.lives.facts import BOUNDS, Bound
from rulkit.data.lives.split import Life, split
from rulkit.data.lives.timeline import Lost, Timeline, timeline
from rulkit.data.table.reading import TIME_FIELDS
from rulkit.data.table.scans import scan_ends
from rulkit.data.table.signals import Part
from rulkit.errors import InputError
from rulkit.io.times import Times

_SUMMER_TIME = ' (if summer time ended, state a zone in rulkit.toml: time.zone = "Europe/Berlin")'


class Samples:
    """A sample is one row of one part, and parts with the same columns form a series."""

    def __init__(
        self, name: str, parts: Sequence[Part], listed: Sequence[Entry], stated: Description
    ) -> None:
        """``listed`` holds the bearing's rows in ``runs.csv``, or a blank entry."""
        self.name, self.parts, self.stated = name, parts, stated
        sizes = [len(part.rows) for part in parts]
        self.part_of = np.arange(len(parts), dtype=np.int32).repeat(sizes)
        self.sheet_row = _joined([part.rows for part in parts])
        present = {name for part in parts for name in part.reading.cells}
        self.cells = {name: _joined([_cells(part, name) for part in parts]) for name in present}
        self.times = Times(self.cells["wall"], self.cells["offset"]) if "wall" in present else None
        kinds = [frozenset(column.name for column in part.columns) for part in parts]
        has_symptom = dict(zip(kinds, [part.is_own for part in parts], strict=True))
        self.series = np.array([*map([*has_symptom].index, kinds)], np.int32).repeat(sizes)

        line, lost, entries = self._in_order(self._entries(listed))
        line, repeats = self._without_repeats(line)
        self.in_order, self.row_ends = line.rows, None
        """The samples in time order and, if they are joined, the place of each row's last."""
        leads = np.array([*has_symptom.values()])
        if len(leads) > 1 and leads[series := self.series[line.rows]].any():
            self.row_ends = scan_ends(line.seconds, series, leads)
            line = line[self.row_ends]
        self.lives = split(entries, line, lost + repeats, stated, self.place)

    def place(self, sample: int) -> str:
        """Name a sample's file and line, for a message."""
        return self.parts[self.part_of[sample]].reading.sheet.place(self.sheet_row[sample])

    def of(self, life: Life) -> tuple[np.ndarray, np.ndarray]:
        """Return a life's samples in time order, and the row that each goes to."""
        rows = np.arange(len(life.rows))
        if self.row_ends is None:
            return life.rows, rows
        first = np.argmax(self.in_order[self.row_ends] == life.rows[0])
        edges = np.append(0, self.row_ends + 1)[first : first + len(rows) + 1]
        return self.in_order[edges[0] : edges[-1]], rows.repeat(np.diff(edges))

    def _entries(self, listed: Sequence[Entry]) -> list[Entry]:
        """Return the lives by ``runs.csv``, or else by the table's own starts and ends."""
        entries = [
            replace(e, cells={**e.cells, "tag": self.name}, place=e.place or self.place(0))
            for e in listed
        ]
        names = [name for name in BOUNDS if name in self.cells]
        if not names or len(entries) > 1 or entries[0].bounds:
            return entries
        # Each different cell of the first such column opens a life. The others may be on any row.
        known = {cell: bound for part in self.parts for cell, bound in part.reading.bounds.items()}
        lives: dict[str, dict[str, Bound]] = defaultdict(dict)
        opening = next(filter(None, self.cells[names[0]]), "")
        for row in dict.fromkeys(zip(*map(self.cells.__getitem__, names), strict=True)):
            opening = row[0] or opening
            lives[opening] |= {n: known[cell] for n, cell in zip(names, row, strict=True) if cell}
        cells = {**dict.fromkeys(names, ""), **entries[0].cells}
        return [replace(entries[0], cells=cells, bounds=bounds) for bounds in lives.values()]

    def _in_order(self, entries: list[Entry]) -> tuple[Timeline, list[Lost], list[Entry]]:
        """Go by ages, unless dates divide the lives or the ages cannot order the rows."""
        if len({"age_s" in part.reading.cells for part in self.parts}) > 1:
            raise InputError(f"{self.place(0)}: {self.name} has ages in one file, times in another")
        if self.times:
            line, lost = timeline(self.times, self.stated.time.zone, self.series)
            if "age_s" not in self.cells:
                return line, lost, entries
            dates = [n for e in entries for n, b in e.bounds.items() if np.isfinite(b.time.wall)]
            age_s, is_cut = self.cells["age_s"][line.rows], dates not in ([], ["start"])
            if len(age_s) and (is_cut or (np.diff(age_s)[np.diff(line.seconds) > 0] <= 0).any()):
                line = replace(line, zero=line.seconds[0] - np.fmax(age_s[0], 0))
                return line, lost, entries + ([] if is_cut else _renewals(entries[0], line, age_s))
        line, lost = timeline(self.cells["age_s"])
        return replace(line, step_s=self.parts[0].reading.step_s, zero=0.0), lost, entries

    def _without_repeats(self, line: Timeline) -> tuple[Timeline, list[Lost]]:
        """Keep the first sample of each series and time."""
        if (line.seconds[1:] > line.seconds[:-1]).all():
            return line, []
        order = np.argsort(series := self.series[line.rows], kind="stable")
        if not (same := (np.diff(line.seconds[order]) == 0) & (np.diff(series[order]) == 0)).any():
            return line, []
        first, again = line.rows[order[:-1][same]], line.rows[order[1:][same]]
        sums = _joined([np.nansum([p.values(c)[p.rows] for c in p.columns], 0) for p in self.parts])
        differs = ~np.isclose(sums[first], sums[again], rtol=1e-9, atol=0)
        if differs.sum() >= max(2, 0.4 * len(line.rows)):
            raise InputError(
                f"{self.place(again[differs][0])}: {self.name} already has another row for this"
                " time, as for most. Give each life a start, export the times with their seconds,"
                " or say which column names the sensor",
                line=column_line("Sensor", role="point"),
            )
        hint = _SUMMER_TIME if line.times and not line.times.zoned else ""
        return line[~np.isin(line.rows, again)], [
            Lost(again[~differs], "repeats a row", is_loss=False),
            Lost(again[differs], f"has the time of another row{hint}", is_loss=False),
        ]


def _cells(part: Part, name: str) -> np.ndarray:
    """Return the times or a fact of a part's rows, or blanks if its sheet has none."""
    if name in part.reading.cells:
        return part.reading.cells[name][part.rows]
    return np.full(len(part.rows), np.nan if name in TIME_FIELDS else "")


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _renewals(entry: Entry, line: Timeline, age_s: np.ndarray) -> list[Entry]:
    """An age that starts again is a new bearing's."""
    rows, seconds = np.flatnonzero(2 * age_s[1:] < age_s[:-1]) + 1, line.seconds
    starts = np.maximum(seconds[rows] - np.maximum(age_s[rows], 1), seconds[rows - 1] + 1e-3)
    times = Times(starts, np.zeros(len(starts)))
    return [replace(entry, bounds={"start": Bound("", times[[i]])}) for i in range(len(rows))]
