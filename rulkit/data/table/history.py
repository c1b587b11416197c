"""One life of a bearing as a feature table: its facts, its columns, and notes on their holes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from rulkit.core import FeatureTable, Skipped
from rulkit.core.roles import OPERATING, SYMPTOMS
from rulkit.data.checks import some
from rulkit.data.description import column_line
from rulkit.data.lives.facts import BOUNDS, HEADINGS
from rulkit.data.lives.outcomes import STRICT, says_failed
from rulkit.data.lives.split import Life
from rulkit.data.matching import Known, Match
from rulkit.data.table.reading import TIME_FIELDS
from rulkit.data.table.samples import Samples
from rulkit.errors import InputError


def life_named(samples: Samples, name: str) -> Life:
    """Return a life, with what its own rows add to what ``runs.csv`` says of it."""
    life = samples.lives[name]
    entry, own = life.entry, samples.of(life)[0]
    for fact in sorted(samples.cells.keys() - {*TIME_FIELDS, *BOUNDS}):
        cells = samples.cells[fact][own]
        changes = np.flatnonzero(cells != np.append("", cells[:-1]))
        marks = {own[at]: cells[at] for at in changes if cells[at]}
        if fact not in HEADINGS and not (entry.place and says_failed(*entry.outcome) is not None):
            cell, sample = _outcome(fact, marks)
            # If a life is marked as failed from its very first row, and runs.csv does not list it,
            # the mark is left over from the life before.
            if entry.place or (sample != own[0] and says_failed(fact, cell)):
                entry = replace(entry, outcome=(fact, cell), place=samples.place(sample))
        elif fact in HEADINGS and not entry.cells.get(fact):
            for sample, cell in marks.items():
                entry = replace(entry, cells={**entry.cells, fact: entry.cells.get(fact) or cell})
                if cell != entry.cells[fact]:
                    raise InputError(
                        f"{samples.place(sample)}: a bearing needs one {fact}, but this one has"
                        f" {entry.cells[fact]} and {cell}"
                    )
    return replace(life, entry=entry, machine=max(part.machine for part in samples.parts))


def _outcome(column: str, marks: Mapping[int, str]) -> tuple[str, int]:
    """Read one answer on every row, or a failure that is marked on the last. Say where it is."""
    found, has_failed = ("", 0), False
    for sample, cell in marks.items():
        failed = says_failed(column, cell)
        if failed is None and column in STRICT:
            return cell, sample
        if has_failed and not failed:
            return f"{found[0]} and then {cell}, with no start or end between", sample
        if not has_failed:
            found, has_failed = (cell, sample), bool(failed)
    return found


def feature_table(
    samples: Samples, life: Life, matches: Mapping[Known, Match], refuse_countdowns: bool
) -> FeatureTable:
    """Build the feature table of a life. ``matches`` has the name and the unit of each column."""
    bearing, (own, rows) = life.bearing, samples.of(life)
    columns, holes = _columns(samples, own, rows, matches)
    used = {match.name: match for match in sorted(matches.values()) if match.name in columns}
    if not (names := [name for name in used if used[name].role not in OPERATING]):
        raise InputError(f"{samples.place(own[0])}: {bearing.name} has no number in any feature")
    _refuse_renamed(samples, own, matches)
    for name in names if bearing.failed and refuse_countdowns else ():
        if _counts_down(columns[name], life):
            raise InputError(
                f"{life.entry.place}: the column {name} counts down to the end of {bearing.name},"
                " so it gives the answer away",
                line=column_line(name, role="ignore"),
            )
    time_s, zoned = life.time_s, life.zoned
    # The rows were ordered by age. Keep their times too, if those rise as well.
    if time_s is None and samples.times:
        times = samples.times[life.rows]
        if (np.diff(times.seconds, prepend=-np.inf) > 0).all():
            time_s, zoned = times.seconds, times.zoned
    return FeatureTable(
        bearing,
        torch.from_numpy(life.age_s),
        tuple(names),
        torch.from_numpy(np.stack([columns.pop(name) for name in names], 1)),
        units={name: match.unit for name, match in used.items() if match.unit},
        operating={name: torch.from_numpy(values) for name, values in columns.items()},
        time_s=None if time_s is None else torch.from_numpy(time_s),
        zoned=zoned,
        life_s=life.life_s,
        skipped=(*life.skipped, *holes),
        roles={name: match.role for name, match in used.items()},
    )


def _columns(
    samples: Samples, own: np.ndarray, rows: np.ndarray, matches: Mapping[Known, Match]
) -> tuple[dict[str, np.ndarray], list[Skipped]]:
    """Return the columns that have any values in these samples, and a note on each one's holes."""
    columns: dict[str, np.ndarray] = {}
    notes, is_joined = [], len(samples.parts) > 1
    for number, part in enumerate(samples.parts):
        at = samples.part_of[own] == number if is_joined else slice(None)
        sheet_rows, targets = samples.sheet_row[own[at]], rows[at]
        for column, heading in part.columns.items():
            name, _, role, scale, offset = matches[column]
            blank = np.isnan(values := part.values(column)[sheet_rows])
            # A column that is empty in all of this bearing's rows is another bearing's.
            if blank.any() and part.reading.sheet.frame[heading][sheet_rows].count():
                notes.append(Skipped(part.reading.note_on(name, heading, sheet_rows[blank])))
            if blank.all():
                continue
            converted = values if (scale, offset) == (1, 0) else values * scale + offset
            if not is_joined and name not in columns:
                columns[name] = converted
                continue
            # Of several samples for one row, the last is assigned last.
            joined = columns.setdefault(name, np.full(rows[-1] + 1, np.nan))
            joined[targets[~blank]] = converted[~blank]
            if role in OPERATING and not part.is_own:
                _hold(joined, targets)
    return columns, notes


def _hold(values: np.ndarray, logged: np.ndarray) -> None:
    """A historian logs a setting only when it changes, so it holds until it is logged again."""
    latest = np.arange(len(values)) * ~np.isnan(values)
    latest[logged] = logged
    values[:] = values[np.maximum.accumulate(latest)]


def _refuse_renamed(samples: Samples, own: np.ndarray, matches: Mapping[Known, Match]) -> None:
    """Ask, if one file's symptoms all end where those of another file begin."""
    first, last = samples.part_of[own[[0, -1]]]
    old, new = samples.parts[first], samples.parts[last]
    if (
        old.reading is new.reading
        or last in samples.part_of[own[: np.flatnonzero(samples.part_of[own] == first)[-1]]]
    ):
        return
    before, after = (
        {matches[column].name: h for column, h in part.columns.items() if column.role in SYMPTOMS}
        for part in (old, new)
    )
    is_settled = any(new.reading.columns.guide.said(heading).name for heading in after.values())
    if before and after and before.keys().isdisjoint(after) and not is_settled:
        raise InputError(
            f"{new.reading.sheet.path}: has {some(after.values())} where the earlier rows of"
            f" {samples.name} have {some(before.values())}, so a column may have been renamed",
            line=f"{column_line(after[min(after)], name=min(before))}; or a name of its own",
        )


def _counts_down(column: np.ndarray, life: Life) -> bool:
    """Whether a column is the remaining life in some unit, whatever it is called."""
    known = np.isfinite(column)
    column, age_s = column[known], life.age_s[known]
    if len(column) < 5 or not column[0] > column[-1] >= 0:
        return False
    in_time, in_rows = (life.life_s or life.age_s[-1]) - age_s, np.flatnonzero(known[::-1])[::-1]
    return any(abs(column / column[0] - left / left[0]).max() < 0.01 for left in (in_time, in_rows))
