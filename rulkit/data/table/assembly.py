"""One life of a bearing as a feature table, with notes on the holes in its columns."""

from dataclasses import replace

import numpy as np
import torch

from rulkit.core import FeatureTable, Skipped
from rulkit.core.roles import OPERATING, SYMPTOMS
from rulkit.data.description import column_line
from rulkit.data.lives.split import Life
from rulkit.data.table.history import History
from rulkit.data.table.signals import Signals
from rulkit.errors import InputError, some
from rulkit.io.sheet import spelt


def feature_table(history: History, life: Life, notes: list[Skipped]) -> FeatureTable:
    """Build the feature table of a life."""
    bearing = life.bearing
    parts = history.parts
    matches = history.matches
    columns = {}
    for name, values in sorted(_columns(history, notes).items()):
        if not np.isnan(values[life.inside]).all():  # Otherwise the column is another bearing's.
            columns[name] = values[life.inside]
    used = {match.name: match for match in sorted(matches.values()) if match.name in columns}
    if not (names := [name for name in columns if used[name].role not in OPERATING]):
        raise InputError(f"{history.place(0)}: {bearing.name} has no number in any feature")
    _refuse_renamed(history)
    for name in names if bearing.failed and not parts[0].reading.shape.guide.lists_features else ():
        if _counts_down(columns[name], life):
            raise InputError(
                f"{history.place(0)}: the column {name} counts down to the end of {bearing.name},"
                " so it gives the answer away",
                line=column_line(name, role="ignore"),
            )
    time_s = life.time_s
    zoned = life.zoned
    # The rows were ordered by age. Keep their times too, if those rise as well.
    if time_s is None and history.times:
        times = history.times[life.rows]
        if (np.diff(times.seconds, prepend=-np.inf) > 0).all():
            time_s = times.seconds
            zoned = times.zoned
    return FeatureTable(
        replace(bearing, machine=bearing.machine or max(part.machine for part in parts)),
        torch.from_numpy(life.age_s),
        tuple(names),
        torch.from_numpy(np.stack([columns.pop(name) for name in names], 1)),
        units={name: match.unit for name, match in used.items() if match.unit},
        operating={name: torch.from_numpy(values) for name, values in columns.items()},
        time_s=None if time_s is None else torch.from_numpy(time_s),
        zoned=zoned,
        life_s=life.life_s,
        skipped=(*life.skipped, *dict.fromkeys(notes)),
        roles={name: match.role for name, match in used.items()},
        headings={matches[k].name: words for part in parts for k, words in part.columns.values()},
        ignored={heading: why for part in parts for heading, why in part.reading.ignored.items()},
    )


def _columns(history: History, notes: list[Skipped]) -> dict[str, np.ndarray]:
    """Return each column's value in every row of the history, and add a note on its holes."""
    columns: dict[str, np.ndarray] = {}
    for part, (sheet_rows, rows) in zip(history.parts, history.placed(), strict=True):
        for heading, (known, _) in part.columns.items():
            name, _, role, scale, offset = history.matches[known]
            values = part.reading.values(heading, role)[sheet_rows]
            if (scale, offset) != (1, 0):
                values = values * scale + offset
            if has_holes := (blank := np.isnan(values)).any():
                notes += _note_on_holes(part, name, heading, sheet_rows, blank)
            if len(history.parts) == 1 and not has_holes:
                columns[name] = values
                continue
            # Of several samples for one row, the last is assigned last.
            column = columns.setdefault(name, np.full(history.row_count + 1, np.nan))
            column[rows[~blank]] = values[~blank]
            if role in OPERATING and not part.is_own:
                # A historian logs a setting only when it changes, so it holds until the next.
                latest = np.arange(len(column)) * ~np.isnan(column)
                latest[rows] = rows
                columns[name] = column[np.maximum.accumulate(latest)]
    return columns


def _note_on_holes(
    part: Signals, name: str, heading: str, rows: np.ndarray, blank: np.ndarray
) -> list[Skipped]:
    """Show a cell that holds something, if any does. A column without any is another bearing's."""
    sheet = part.reading.sheet
    holes = rows[blank]
    cells = sheet.frame[heading]
    row = int(holes[cells[holes].is_not_null().arg_max() or 0])
    cause = f"{spelt(cells[row])[:40]!r}, which is no good reading" if cells[row] else "empty"
    message = f"{sheet.place(row)}: {name} is {cause}; it misses {len(holes)} of {len(rows)} values"
    return [Skipped(message)] if cells[rows].count() else []


def _refuse_renamed(history: History) -> None:
    """Ask, if one file's symptoms all end where those of another file begin."""
    old, new = (history.parts[history.part_of(history.samples[end])] for end in (0, -1))
    if old.reading is new.reading or np.count_nonzero(np.diff(history.series[history.samples])) > 1:
        return
    before, after = (
        {
            history.matches[known].name: heading
            for heading, (known, _) in part.columns.items()
            if known.role in SYMPTOMS
        }
        for part in (old, new)
    )
    is_settled = any(new.reading.shape.guide.said(heading).name for heading in after.values())
    if before and after and before.keys().isdisjoint(after) and not is_settled:
        raise InputError(
            f"{new.reading.sheet.path}: has {some(after.values())} where the earlier rows of"
            f" {history.name} have {some(before.values())}, so a column may have been renamed",
            line=f"{column_line(after[min(after)], name=min(before))}; or a name of its own",
        )


def _counts_down(column: np.ndarray, life: Life) -> bool:
    """Whether a column is the remaining life in some unit, whatever it is called."""
    known = np.isfinite(column)
    column = column[known]
    age_s = life.age_s[known]
    if len(column) < 5 or not column[0] > column[-1] >= 0:
        return False
    in_time = (life.life_s or life.age_s[-1]) - age_s
    in_rows = np.flatnonzero(known[::-1])[::-1]
    return any(abs(column / column[0] - left / left[0]).max() < 0.01 for left in (in_time, in_rows))
