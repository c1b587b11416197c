"""All that was logged of one bearing, as a feature table for each of its lives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import torch

from rulkit.core import FeatureTable, Skipped
from rulkit.core.roles import OPERATING, SYMPTOMS
from rulkit.data.checks import some
from rulkit.data.description import Description, column_line
from rulkit.data.lives.entry import Entry
from rulkit.data.lives.facts import BOUNDS, Bound
from rulkit.data.lives.outcomes import STRICT, says_failed
from rulkit.data.lives.split import Life, split
from rulkit.data.lives.timeline import Lost, Timeline, timeline
from rulkit.data.matching import Known, Match
from rulkit.data.table.parts import Part
from rulkit.data.table.scans import scan_ends
from rulkit.errors import InputError
from rulkit.io.times import Times


class History:
    """A sample is one row of one part, and parts with the same columns form a series.

    The samples are put in time order, joined into rows, and cut into lives.
    """

    def __init__(
        self,
        name: str,
        parts: Sequence[Part],
        matches: Mapping[Known, Match],
        listed: Sequence[Entry],
        stated: Description,
    ) -> None:
        """``listed`` holds the bearing's rows in ``runs.csv``, or a blank entry."""
        self.name, self.parts, self.matches, self.stated = name, parts, matches, stated
        sizes = [len(part.rows) for part in parts]
        self.part_of = np.arange(len(parts)).repeat(sizes)
        self.sheet_row = _joined([part.rows for part in parts])
        wall = _joined([part.reading.times.wall[part.rows] for part in parts])
        self.times = Times(wall, _joined([part.reading.times.offset[part.rows] for part in parts]))
        self.facts = None
        if any(part.reading.facts.width for part in parts):
            frames = [
                part.reading.facts.select(pl.all().gather(part.rows), row=part.rows)
                for part in parts
            ]
            self.facts = pl.concat(frames, how="diagonal").drop("row").fill_null("")
        kinds = [frozenset(matches[column].name for column in part.columns) for part in parts]
        leads = dict(zip(kinds, (part.is_own for part in parts), strict=True))
        series = np.repeat([list(leads).index(kind) for kind in kinds], sizes)

        line, lost, entries = self._in_order(self._entries(listed), series)
        line, repeats = self._without_repeats(line, series)
        self.samples, self.ends = line.rows, None
        """The samples in time order and, if they are joined, the place of each row's last."""
        if len(leads) > 1 and (has_symptom := np.array([*leads.values()]))[series[line.rows]].any():
            self.ends = scan_ends(line.seconds, series[line.rows], has_symptom)
            line = line[self.ends]
        self.lives = split(entries, line, lost + repeats, stated, self.place)

    def place(self, sample: int) -> str:
        """Name a sample's file and line, for a message."""
        return self.parts[self.part_of[sample]].reading.sheet.place(self.sheet_row[sample])

    def _entries(self, listed: Sequence[Entry]) -> list[Entry]:
        """Return the lives by ``runs.csv``, or else by the table's own starts and ends."""
        entries = [
            replace(e, cells={**e.cells, "tag": self.name}, place=e.place or self.place(0))
            for e in listed
        ]
        names = [name for name in BOUNDS if self.facts is not None and name in self.facts]
        if self.facts is None or not names or len(entries) > 1 or entries[0].bounds:
            return entries
        firsts = self.facts.select(names).with_row_index().unique(names, keep="first").rows()
        stated = {
            frozenset((name, cell) for name, cell in zip(names, cells, strict=True) if cell): sample
            for sample, *cells in firsts
        }
        every = frozenset[tuple[str, str]]().union(*stated)
        if len(dict(every)) == len(every):  # One life, whose start and end may be on any rows.
            stated = {every: 0}
        known = {cell: bound for part in self.parts for cell, bound in part.reading.bounds.items()}
        blank = replace(entries[0], cells={**dict.fromkeys(names, ""), **entries[0].cells})
        return [
            replace(blank, bounds={name: known[cell] for name, cell in own}, place=self.place(at))
            for own, at in stated.items()
            if not any(own < others for others in stated)
        ]

    def _in_order(
        self, entries: list[Entry], series: np.ndarray
    ) -> tuple[Timeline, list[Lost], list[Entry]]:
        """Go by ages, unless dates divide the lives or the ages cannot order the rows."""
        steps = [part.reading.step_s for part in self.parts]
        if not any(steps):
            return *timeline(self.times, self.stated.time.zone, series), entries
        if not all(steps):
            raise InputError(f"{self.place(0)}: {self.name} has ages in one file, times in another")
        age_s = _joined([part.reading.age_s[part.rows] for part in self.parts])
        if np.isfinite(self.times.wall).any():
            dates = [n for e in entries for n, b in e.bounds.items() if np.isfinite(b.time.wall)]
            is_cut = dates not in ([], ["start"])
            line, lost = timeline(self.times, self.stated.time.zone, series)
            ordered = age_s[line.rows]
            if is_cut or ((np.diff(ordered) <= 0) & (np.diff(line.seconds) > 0)).any():
                line = replace(line, zero=line.seconds[0] - np.fmax(ordered[0], 0))
                return (
                    line,
                    lost,
                    entries + ([] if is_cut else _renewals(entries[0], line, ordered)),
                )
        line, lost = timeline(age_s)
        return replace(line, step_s=steps[0], zero=0.0), lost, entries

    def _without_repeats(self, line: Timeline, series: np.ndarray) -> tuple[Timeline, list[Lost]]:
        """Keep the first sample of each series and time."""
        # The samples of one time are still in the order of their parts.
        if not (tied := np.flatnonzero(line.seconds[1:] == line.seconds[:-1])).size:
            return line, []
        tied = np.union1d(tied, tied + 1)
        order = tied[np.argsort(series[line.rows[tied]], kind="stable")]
        same = (np.diff(line.seconds[order]) == 0) & (np.diff(series[line.rows[order]]) == 0)
        if not same.any():
            return line, []
        first, again = line.rows[order[:-1][same]], line.rows[order[1:][same]]
        sums = _joined([np.nansum([*self._values_of(p, p.rows).values()], 0) for p in self.parts])
        differs = ~np.isclose(sums[first], sums[again], rtol=1e-9, atol=0)
        if differs.sum() >= max(2, 0.4 * len(line.rows)):
            raise InputError(
                f"{self.place(again[differs][0])}: {self.name} already has another row for this"
                " time, as for most. Give each life a start, export the times with their seconds,"
                " or say which column names the sensor",
                line=column_line("Sensor", role="point"),
            )
        cause = "has the time of another row"
        if not self.times.zoned and line.times:
            cause += (
                ' (if summer time ended, state time.zone = "Europe/Berlin" or yours in rulkit.toml)'
            )
        lost = [Lost(again[~differs], "repeats a row", False), Lost(again[differs], cause, False)]
        return line[~np.isin(line.rows, again)], lost

    def _values_of(self, part: Part, rows: np.ndarray) -> dict[Known, np.ndarray]:
        found = {}
        for column, place in part.columns.items():
            *_, scale, offset = self.matches[column]
            values = part.reading.values(place, column.role in OPERATING)[rows]
            found[column] = values if (scale, offset) == (1, 0) else values * scale + offset
        return found

    def _samples(self, life: Life) -> tuple[np.ndarray, np.ndarray]:
        """Return a life's samples in time order, and the row that each goes to."""
        rows = np.arange(len(life.rows))
        if self.ends is None:
            return life.rows, rows
        first = int(np.argmax(self.samples[self.ends] == life.rows[0]))
        edges = np.append(0, self.ends + 1)[first : first + len(rows) + 1]
        return self.samples[edges[0] : edges[-1]], rows.repeat(np.diff(edges))

    def entry(self, name: str) -> Entry:
        """Return a life's entry, with what its own rows add to it."""
        entry = self.lives[name].entry
        if self.facts is None:
            return entry
        samples, rows = self._samples(self.lives[name])
        for cells in self.facts[samples]:
            if cells.name == "outcome":
                entry = self._with_outcome(entry, cells, samples, rows)
            elif cells.name not in BOUNDS and not entry.cells.get(cells.name):
                if len(found := sorted(set(cells.unique()) - {""})) > 1:
                    other = samples[((cells != cells[0]) & (cells != "")).arg_max()]
                    raise InputError(
                        f"{self.place(other)}: a bearing needs one {cells.name}, but this one has"
                        f" {some(found)}"
                    )
                entry = replace(entry, cells={**entry.cells, cells.name: "".join(found)})
        return entry

    def _with_outcome(
        self, entry: Entry, cells: pl.Series, samples: np.ndarray, rows: np.ndarray
    ) -> Entry:
        """Read one answer on every row, or a failure that is marked on the last rows."""
        if entry.place and says_failed(*entry.outcome) is not None:
            return entry
        column = next(part.reading.outcome for part in self.parts if part.reading.outcome)
        changes = cells.ne_missing(cells.shift()).arg_true()
        said = [(says_failed(column, cells[at]), cells[at], at) for at in changes if cells[at]]
        unclear = [one for one in said if one[0] is None and column in STRICT]
        failures = [one for one in said if one[0]]
        failed, cell, at = next(iter(unclear + failures + said[::-1]), (None, "", 0))
        # Below a mark on the first row, the unmarked cells are merged with it.
        later = [
            one for one in said if one[2] > at and not one[0] and (rows[at] or one[1] != "running")
        ]
        if failed and later and rows[at] < rows[-1]:
            cell, at = f"{cell} and then {later[0][1]}, with no start or end between", later[0][2]
        # After a recorded end, a yes from the first row on speaks of the life before.
        if entry.place or (failed and at):
            return replace(entry, outcome=(column, cell), place=self.place(samples[at]))
        return entry

    def table(self, entry: Entry, refuse_countdowns: bool) -> FeatureTable:
        """Build the feature table of a life."""
        life = replace(self.lives[entry.name], entry=entry)
        bearing, (samples, rows) = life.bearing, self._samples(life)
        columns, holes = self._columns(samples, rows)
        matches = {
            match.name: match for match in sorted(self.matches.values()) if match.name in columns
        }
        if not (names := [name for name in matches if matches[name].role not in OPERATING]):
            raise InputError(f"{self.place(samples[0])}: {entry.name} has no number in any feature")
        self._refuse_renamed(samples)
        for name in names if bearing.failed and refuse_countdowns else ():
            if _counts_down(columns[name], life):
                raise InputError(
                    f"{entry.place}: the column {name} counts down to the end of {entry.name}, so"
                    " it gives the answer away",
                    line=column_line(name, role="ignore"),
                )
        time_s, zoned = life.time_s, life.zoned
        if (
            time_s is None
            and (np.diff((times := self.times[life.rows]).seconds, prepend=-np.inf) > 0).all()
        ):
            time_s, zoned = times.seconds, times.zoned
        machine = bearing.machine or max(part.machine for part in self.parts)
        return FeatureTable(
            bearing if machine == bearing.machine else replace(bearing, machine=machine),
            torch.from_numpy(life.age_s),
            tuple(names),
            torch.from_numpy(np.stack([columns.pop(name) for name in names], 1)),
            units={name: match.unit for name, match in matches.items() if match.unit},
            operating={name: torch.from_numpy(values) for name, values in columns.items()},
            time_s=None if time_s is None else torch.from_numpy(time_s.copy()),
            zoned=zoned,
            life_s=life.life_s,
            skipped=(*life.skipped, *holes),
            roles={name: match.role for name, match in matches.items()},
        )

    def _columns(
        self, samples: np.ndarray, rows: np.ndarray
    ) -> tuple[dict[str, np.ndarray], list[Skipped]]:
        """Return the columns that have any values, and a note on the holes in each."""
        columns: dict[str, np.ndarray] = {}
        logged: dict[str, np.ndarray] = {}
        notes, part_of, count = [], self.part_of[samples], rows[-1] + 1
        for number, part in enumerate(self.parts):
            at = np.flatnonzero(part_of == number) if len(self.parts) > 1 else slice(None)
            own, targets = self.sheet_row[samples[at]], rows[at]
            for column, values in self._values_of(part, own).items():
                name, blank = self.matches[column].name, np.isnan(values)
                if missing := np.count_nonzero(blank):
                    cause = part.reading.why_missing(name, part.columns[column], own[blank])
                    if missing < len(own) or not cause.endswith("is empty"):
                        notes.append(
                            Skipped(
                                f"{cause}; {missing} {'cell is' if missing == 1 else 'cells are'} missing"
                            )
                        )
                if missing == len(own):
                    continue
                if len(self.parts) == 1 and name not in columns:
                    columns[name] = values
                    continue
                # Of several samples for one row, the last is assigned last.
                columns.setdefault(name, np.full(count, np.nan))[targets[~blank]] = values[~blank]
                if not part.is_own and column.role in OPERATING:
                    logged.setdefault(name, np.zeros(count, int))[targets] = targets
        for name, latest in logged.items():  # A historian logs a setting only when it changes.
            columns[name] = columns[name][np.maximum.accumulate(latest)]
        return columns, notes

    def _refuse_renamed(self, samples: np.ndarray) -> None:
        """Ask, if one file's symptoms all end where those of another file begin."""
        order = self.part_of[samples]
        old, new = self.parts[order[0]], self.parts[order[-1]]
        if old.reading is new.reading or (np.diff(order) != 0).sum() >= len(self.parts):
            return
        before, after = (
            {
                self.matches[c].name: part.reading.sheet.header.headings[at]
                for c, at in part.columns.items()
                if c.role in SYMPTOMS
            }
            for part in (old, new)
        )
        is_settled = any(
            self.stated.columns.get(h) and self.stated.columns[h].name for h in after.values()
        )
        if before and after and not before.keys() & after.keys() and not is_settled:
            raise InputError(
                f"{new.reading.sheet.path}: has {some(after.values())} where the earlier rows of"
                f" {self.name} have {some(before.values())}, so a column may have been renamed",
                line=f"{column_line([*after.values()][0], name=[*before][0])} (or a name of its own)",
            )


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _renewals(entry: Entry, line: Timeline, age_s: np.ndarray) -> list[Entry]:
    """An age that starts again is a new bearing's."""
    rows = np.flatnonzero(2 * age_s[1:] < age_s[:-1]) + 1
    starts = np.maximum(
        line.seconds[rows] - np.maximum(age_s[rows], 1), line.seconds[rows - 1] + 1e-3
    )
    times = Times(starts, np.zeros(len(starts)))
    return [replace(entry, bounds={"start": Bound("", times[[i]])}) for i in range(len(rows))]


def _counts_down(column: np.ndarray, life: Life) -> bool:
    """Whether a column is the remaining life in some unit, whatever it is called."""
    known = np.isfinite(column)
    column, age_s = column[known], life.age_s[known]
    if len(column) < 5 or not column[0] > column[-1] >= 0:
        return False
    in_time, in_rows = (life.life_s or life.age_s[-1]) - age_s, np.flatnonzero(known[::-1])[::-1]
    return any(
        abs(column / column[0] - left / left[0]).max() <= 0.01 for left in (in_time, in_rows)
    )
