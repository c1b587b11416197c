"""``runs.csv``: a row for each life."""

import os
import re
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from rulkit.core.names import key, tidy
from rulkit.data.lives import facts
from rulkit.data.lives.entry import Entry
from rulkit.data.lives.outcomes import outcome_column
from rulkit.errors import InputError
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
_MISSPELT = [name for name in _KNOWN if len(name) > 5]


def is_runs_file(name: str) -> bool:
    """Whether a file has one of the names under which ``runs.csv`` is found."""
    return bool(_NAME.fullmatch(name))


def read_runs(folder: Path, day_first: bool | None) -> list[Entry]:
    """Return the rows of the folder's ``runs.csv`` or ``runs.xlsx``, if it has one."""
    path = runs_file(folder)
    return entries_of(read_sheet(path, _KNOWN), day_first) if path else []


def runs_file(folder: Path) -> Path | None:
    """Return the folder's ``runs.csv``, under whichever of its names, if it has one."""
    try:  # A bearing's folder may hold millions of files, so this must be quick.
        found = [name for name in os.listdir(folder) if name[0] in "rR" and is_runs_file(name)]  # noqa: PTH208
    except OSError:
        return None
    if len(found) > 1:
        raise InputError(f"{folder}: has both {min(found)} and {max(found)}; keep one")
    return folder / found[0] if found else None


def entries_of(sheet: Sheet, day_first: bool | None) -> list[Entry]:
    """Read a sheet that has a row for each life."""
    headings = sheet.header.headings
    found = []
    outcome = key(outcome_column(headings))
    texts = {
        name: facts.spelt_as_facts(name, headings[column], sheet.texts(column))
        for name, column in _columns(sheet, outcome).items()
    }
    bounds = facts.read_bounds(texts, day_first, None, sheet.path)
    listing = cache(_listing)
    for row in range(len(sheet.lines)):
        cells = {name: column[row] for name, column in texts.items()}
        if not (given := cells.get("folder") or cells.get("bearing") or cells.get("machine")):
            raise InputError(f"{sheet.place(row)}: has no name under a heading bearing or folder")
        cells["folder"] = given
        # Folders are often typed on Windows, where slashes lean back and letter case is ignored.
        folder = sheet.path.parent
        for part in Path(given.replace("\\", "/")).expanduser().parts:
            folder = listing(folder).get(part.lower(), folder / part)
        cells["geometry"] = cells.get("geometry") or " ".join(
            filter(None, map(cells.get, _GEOMETRY))
        )
        own = {name: bounds[cells[name]] for name in facts.BOUNDS if cells.get(name)}
        said = outcome, cells.get("outcome", "")
        # A remark or a total is no bearing, but "#1 fan" is.
        if re.match(r"(?i)#(?! ?\d)|(grand )?totals?\W*$", given) and not folder.exists():
            continue
        name = cells.get("bearing", "")
        if name.lower() in ("", folder.name.lower()):  # The store knows it by the data's spelling.
            name = folder.name
        found.append(
            Entry(name, Path(os.path.normpath(folder)), cells, sheet.place(row), said, own)
        )
    return found


def _listing(folder: Path) -> dict[str, Path]:
    """Return what a folder holds, by its names in lower case, unless two differ only so."""
    paths = list(folder.glob("*/"))
    found = {tidy(path.name).lower(): path for path in paths}
    return found if len(found) == len(paths) else {}


def _columns(sheet: Sheet, outcome: str) -> dict[str, int]:
    """Return the position of each column that the sheet has, by its usual name."""
    if sheet.damaged:
        raise InputError(sheet.damaged[0])
    columns: dict[str, int] = {}
    for column, heading in enumerate(sheet.header.headings):
        name = facts.fact_named(heading, {"outcome": outcome or "-", **_HEADINGS})
        if name and columns.setdefault(name, column) != column:
            raise InputError(f"{sheet.path}: has two columns for {name}; keep one")
        # The default would silently apply in place of a misspelt column.
        for meant in [] if name else get_close_matches(key(heading), _MISSPELT, 1, 0.85):
            raise InputError(f"{sheet.path}: rename the column {heading!r}: is it {meant}?")
    if "speed" in columns:
        raise InputError(f"{sheet.path}: the speed has no unit; name it shaft_rpm or shaft_hz")
    return columns
