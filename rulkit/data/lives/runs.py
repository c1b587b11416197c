"""``runs.csv``: a row for each life."""

import os
import re
from functools import lru_cache
from pathlib import Path

from rulkit.core.names import key, tidy
from rulkit.data.lives import facts
from rulkit.data.lives.entry import Entry
from rulkit.data.lives.outcomes import outcome_column
from rulkit.errors import InputError
from rulkit.io.disk import Unreachable, entries, naming, stamp
from rulkit.io.sheet import Sheet, read_sheet

_NAME = re.compile(r"runs(\.(csv|tsv|txt|xls[xmb]?|ods|parquet)){1,2}", re.IGNORECASE)
_HEADINGS = {
    "bearing": "bearing(_id|_name)?|name",
    "folder": "folder|directory|dir|path|tag",
    "machine": "machine|asset|equipment",
    "columns": "columns?|channels",
    "shaft_rpm": "(shaft_)?(speed_)?([rc]pm|[1ru]_min)",
    "shaft_hz": "(shaft|speed|shaft_speed)_hz",
    "speed": "(shaft_)?speed",
    "sample_rate": "sampl(e|ing)_rate(_hz)?",
    "interval_s": "interval_s",
    "geometry": "geometry",
    "balls": "(n_|number_of_)?(balls|rollers)|ball_count",
    "ball_diameter": "(ball|roller)_diameter(_mm|_in)?",
    "pitch_diameter": "pitch_diameter(_mm|_in)?",
    "contact_angle": "contact_angle(_deg)?",
    **facts.HEADINGS,
}
_GEOMETRY = ("balls", "ball_diameter", "pitch_diameter", "contact_angle")
_KNOWN = (*_HEADINGS, "failed", "name", "tag", "status")


def is_runs_file(name: str) -> bool:
    """Whether a file has one of the names under which ``runs.csv`` is found."""
    return bool(_NAME.fullmatch(name))


def read_runs(
    folder: Path, day_first: bool | None, time_format: str | None = None
) -> list[Entry] | None:
    """Return the rows of the folder's ``runs.csv`` or ``runs.xlsx``, or None if it has none."""
    path = runs_file(folder)
    return _read(path, stamp(path), day_first, time_format) if path else None


def runs_file(folder: Path) -> Path | None:
    """Return the folder's ``runs.csv``, under whichever of its names, if it has one."""
    try:
        # A folder's own time may be too coarse to show a file that was added just now.
        return _find(folder, stamp(folder), os.path.isfile(folder / "runs.csv"))  # noqa: PTH113
    except Unreachable:
        return None


@lru_cache(maxsize=4096)
def _find(folder: Path, *_state: object) -> Path | None:
    with naming(folder):  # A bearing's folder may hold millions of files, so this must be quick.
        found = [n for n in os.listdir(folder) if n[0] in "rR" and is_runs_file(n)]  # noqa: PTH208
    if len(found) > 1:
        raise InputError(f"{folder}: has both {min(found)} and {max(found)}; keep one")
    return folder / found[0] if found else None


@lru_cache(maxsize=16)
def _read(path: Path, _stamp: str, day_first: bool | None, time_format: str | None) -> list[Entry]:
    return entries_of(read_sheet(path, _KNOWN), day_first, time_format)


def entries_of(sheet: Sheet, day_first: bool | None, time_format: str | None) -> list[Entry]:
    """Read a sheet that has a row for each life."""
    headings = sheet.header.headings
    outcome = key(outcome_column(headings))
    texts = {
        name: [facts.fact_cell(name, headings[column], cell) for cell in sheet.texts(column)]
        for name, column in _columns(sheet, outcome).items()
    }
    dates = (cell for name in facts.BOUNDS for cell in texts.get(name, ()))
    known = facts.read_bounds(dates, day_first, time_format, sheet.path)
    conditions, found = facts.spelt_alike(texts.get("condition", ())), []
    for row in range(len(sheet.lines)):
        cells = {name: column[row] for name, column in texts.items()}
        if not (given := cells.get("folder") or cells.get("bearing")):
            raise InputError(f"{sheet.place(row)}: names no bearing or folder")
        folder = _locate(sheet.path.parent, given)
        if re.match(r"(?i)#|totals?\b", given) and not folder.exists():
            continue
        cells |= {"folder": given, "condition": conditions.get(cells.get("condition", ""), "")}
        if not cells.get("geometry"):
            cells["geometry"] = " ".join(cells.get(name, "") for name in _GEOMETRY).strip()
        bounds = {name: known[cells[name]] for name in facts.BOUNDS if cells.get(name)}
        name, said = cells.get("bearing") or folder.name, (outcome, cells.get("outcome", ""))
        found.append(Entry(name, folder, cells, sheet.place(row), said, bounds))
    return found


def _columns(sheet: Sheet, outcome: str) -> dict[str, int]:
    """Return the position of each column that the sheet has, by its usual name."""
    if sheet.damaged:
        raise InputError(sheet.damaged[0])
    names = [facts.fact_named(heading, _HEADINGS) for heading in sheet.header.headings]
    keys = list(map(key, sheet.header.headings))
    columns = {name: column for column, name in enumerate(names) if name}
    for name in columns:  # Refuses two columns that mean the same.
        sheet.find(*(own for own, other in zip(keys, names, strict=True) if other == name))
    if "speed" in columns:
        raise InputError(f"{sheet.path}: the speed has no unit; name it shaft_rpm or shaft_hz")
    if not columns.keys() & {"bearing", "folder"}:
        if (column := columns.get("machine", sheet.find("position", "sensor", "file"))) is None:
            raise InputError(f"{sheet.path}: needs a column bearing or folder")
        columns["folder"] = column
    absent = [name for name in _HEADINGS if name not in columns and len(name) > 5]
    if outcome:
        columns["outcome"] = keys.index(outcome)
    unknown = [
        h for column, h in enumerate(sheet.header.headings) if column not in columns.values()
    ]
    facts.refuse_misspelt(absent if outcome else [*absent, "failed"], unknown, sheet.path)
    return columns


def _locate(base: Path, given: str) -> Path:
    """Find a folder that was typed on Windows, where slashes lean back and case is ignored."""
    folder = Path(os.path.normpath(base / os.path.expanduser(given.replace("\\", "/"))))  # noqa: PTH111
    if os.path.isdir(folder) or not os.path.isdir(folder.parent):  # noqa: PTH112
        return folder
    return _folders(folder.parent, stamp(folder.parent)).get(folder.name.lower(), folder)


@lru_cache(maxsize=16)
def _folders(parent: Path, _stamp: str) -> dict[str, Path]:
    return {tidy(e.name).lower(): Path(e.path) for e in entries(parent) if e.is_dir()}
