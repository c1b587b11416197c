"""``runs.csv``: what the user knows of each bearing in a folder of recordings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from rulkit.data.cells import plain_number, tidy, to_number
from rulkit.data.disk import entries, stamp
from rulkit.data.sheets import column_list, has_failed, label, read_sheet, spelt_alike
from rulkit.data.times import cell_seconds
from rulkit.errors import InputError

_SPELLINGS = {
    "bearing": ("bearing", "name"),
    "folder": ("folder", "directory", "dir", "path"),
    "columns": ("columns", "column", "channels"),
    "condition": ("condition",),
    "shaft_rpm": ("shaft_rpm", "rpm", "speed_rpm", "shaft_speed_rpm"),
    "shaft_hz": ("shaft_hz", "speed_hz", "shaft_speed_hz"),
    "sample_rate": ("sample_rate", "sample_rate_hz"),
    "interval_s": ("interval_s",),
    "start": ("start", "start_time", "start_date", "installed"),
    "failed": ("failed", "failure", "status"),
    "censored": ("censored", "running"),
}
_KNOWN = [*_SPELLINGS, *(name for names in _SPELLINGS.values() for name in names[1:])]


@dataclass(frozen=True)
class Entry:
    """A bearing's row. Cells are checked on use, so that a bad one stops that bearing alone."""

    name: str
    folder: Path
    cells: Mapping[str, str] = field(default_factory=dict)
    place: str = ""
    start_time: float | None = None
    fault: str = ""

    def number(self, column: str) -> float | None:
        if not (cell := plain_number(self.cells.get(column, ""))):
            return None
        value = to_number(cell, "," if "," in cell else ".")
        # 1.800 rpm is 1800 rpm to some and 1.8 to others.
        doubtful = column != "shaft_hz" and len(cell) > 4 and cell[-4] in ".," and value < 100
        if not 0 < value < float("inf") or doubtful:
            raise InputError(
                f"{self.place}: {column} is {cell!r}; write a positive number, without a unit or"
                " a thousands mark"
            )
        return value

    @property
    def columns(self) -> list[int | str] | None:
        return column_list([self.cells.get("columns", "")])

    @property
    def condition(self) -> str:
        return label(self.cells.get("condition", ""))

    @property
    def failed(self) -> bool:
        if "failed" in self.cells:
            return has_failed(self.cells["failed"], self.place)
        return has_failed(self.cells.get("censored", "no"), self.place, inverse=True)

    @property
    def start_number(self) -> int | None:
        """The start, if it is a file number rather than a time."""
        if not (cell := self.cells.get("start")) or self.start_time is not None:
            return None
        if not label(cell).isdecimal():
            raise InputError(f"{self.place}: start is {cell!r}; write it as 2024-03-01 14:30:00")
        return int(label(cell))


def read_fleet(folder: Path, day_first: bool | None) -> list[Entry] | None:
    """Return the rows of the folder's ``runs.csv``, or None if it has none."""
    for name in ("runs.csv", "Runs.csv", "RUNS.CSV", "runs.CSV", "RUNS.csv", "Runs.CSV"):
        if os.path.isfile(path := folder / name):  # noqa: PTH113 (False in an unreadable folder)
            return _read(path, stamp(path), day_first)
    return None


@lru_cache(maxsize=16)
def _read(path: Path, _stamp: str, day_first: bool | None) -> list[Entry]:
    sheet = read_sheet(path, _KNOWN)
    found = {name: sheet.find(*spellings) for name, spellings in _SPELLINGS.items()}
    columns = {name: sheet.texts(column) for name, column in found.items() if column is not None}
    if "bearing" not in columns and "folder" not in columns:
        raise InputError(f"{path}: needs a column bearing or folder")
    if sheet.find("speed", "shaft_speed") is not None:
        raise InputError(f"{path}: the speed has no unit; name its column shaft_rpm or shaft_hz")
    sheet.refuse_misspelt([name for name in _SPELLINGS if name not in columns], _KNOWN)
    if not {"failed", "censored"} & set(columns):
        sheet.refuse_unread_verdict(_KNOWN, any_name=True)
    count = len(sheet.lines)
    columns["condition"] = spelt_alike(columns.get("condition", [""] * count))
    starts = cell_seconds(columns.get("start", [""] * count), day_first, None, path)
    rows = []
    owners: dict[object, int] = {}
    for row in range(count):
        cells = {name: texts[row] for name, texts in columns.items()}
        if not (given := cells.get("folder") or cells.get("bearing")):
            raise InputError(f"{sheet.place(row)}: names no bearing or folder")
        folder = _locate(path.parent, given)
        # The same recordings under two names would be on both sides of a split.
        claim = os.path.realpath(folder), str(column_list([cells.get("columns", "")]))
        owner = sheet.lines[owners.setdefault(claim, row)]
        repeats = f"{sheet.place(row)}: has the same folder and columns as line {owner}"
        rows.append(
            Entry(
                name=cells.get("bearing") or folder.name,
                folder=folder,
                cells=cells,
                place=sheet.place(row),
                start_time=float(starts[row]) if starts[row] == starts[row] else None,
                fault=repeats if owners[claim] != row else "",
            )
        )
    return rows


def _locate(base: Path, given: str) -> Path:
    """Find a folder that was typed on Windows, where slashes lean back and case is ignored."""
    folder = Path(os.path.normpath(base / os.path.expanduser(given.replace("\\", "/"))))  # noqa: PTH111
    if os.path.isdir(folder) or not os.path.isdir(folder.parent):  # noqa: PTH112
        return folder
    alike = [e.path for e in entries(folder.parent) if tidy(e.name).lower() == folder.name.lower()]
    return Path(alike[0]) if len(alike) == 1 else folder
