"""``events.csv``: what people did to the bearings."""

import logging
import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from rulkit.core.names import tidy
from rulkit.data.description import Time
from rulkit.data.lives.runs import runs_file
from rulkit.errors import InputError
from rulkit.io.disk import NoRows
from rulkit.io.sheet import read_sheet
from rulkit.io.times import parse_times
from rulkit.serving.fleet.positions import Position
from rulkit.serving.fleet.schedule import DAY_S, to_datetime, to_seconds

log = logging.getLogger(__name__)

EVENTS = ("acknowledged", "repaired", "remounted", "replaced", "retired")
_FILE_NAMES = ("events.csv", "events.xlsx")
_HEADINGS = {
    "time": ("time", "date", "timestamp"),
    "bearing": ("bearing",),
    "event": ("event",),
    "note": ("note", "notes"),
}


class Event(NamedTuple):
    """One row of the file."""

    time: datetime
    """A date without a time of day stands for the last second of that day."""
    bearing: str
    """The name of a bearing, of a position, or of a machine for all its bearings."""
    event: str
    note: str
    time_s: float = math.nan
    """Its time on the clock of the bearing's rows."""


def _find_file(root: Path) -> Path | None:
    """Look in the data's folder, and beside a ``runs.csv`` in the one above."""
    folders = [root, root.parent] if not root.is_dir() or runs_file(root.parent) else [root]
    found = (path for folder in folders for path in sorted(folder.glob("[Ee][Vv]*")))
    return next((path for path in found if path.name.lower() in _FILE_NAMES and path != root), None)


def read_events(
    root: str | Path | None, spelling: Time, now: datetime
) -> tuple[list[Event], list[str]]:
    """Return the events up to ``now``, oldest first, and what is wrong with each unusable row.

    ``root`` is the data's file or folder, and ``spelling`` says how its times are written.
    """
    path = _find_file(Path(root).expanduser()) if root else None
    try:
        sheet = path and read_sheet(path, tuple(_HEADINGS))
    except NoRows:  # Nothing has been entered yet.
        sheet = None
    if not sheet:
        return [], []
    columns = {}
    for name, headings in _HEADINGS.items():
        if (place := sheet.find(*headings)) is None and name != "note":
            raise InputError(
                f"{path}: needs the columns time, bearing and event, and has no {name}"
            )
        columns[name] = [""] * len(sheet.lines) if place is None else sheet.texts(place)
    times = parse_times(columns["time"], spelling.day_first, None, path, spelling.zone)
    events, faults = [], list(sheet.damaged)
    for row, (cell, bearing, event, note) in enumerate(zip(*columns.values(), strict=True)):
        where, wall, offset = sheet.place(row), times.wall[row], times.offset[row]
        if math.isnan(wall):
            faults.append(f"{where}: the time is {cell!r}; write it as 2024-03-01 14:30")
        elif event.lower() not in EVENTS:
            faults.append(f"{where}: the event is {event!r}; choose from {', '.join(EVENTS)}")
        else:
            zoned = not math.isnan(offset)
            time = to_datetime(wall - offset if zoned else wall, zoned)
            # A workbook does not tell a date from its midnight.
            whole_day = wall % DAY_S == 0 and not (":" in cell and sheet.delimiter)
            if time.timestamp() <= now.timestamp():
                time += timedelta(seconds=DAY_S - 1 if whole_day else 0)
                events.append(Event(time, bearing, event.lower(), note))
    return sorted(events, key=lambda event: event.time.timestamp()), faults


def events_by_position(
    events: Sequence[Event], positions: Sequence[Position]
) -> dict[str, list[Event]]:
    """Give each position its events, whatever the letter case of its name."""
    named: dict[str, list[Position]] = {}
    for position in positions:
        names = {*position.names, position.lives[-1].bearing.machine} - {""}
        for name in {tidy(name).casefold() for name in names}:
            named.setdefault(name, []).append(position)
    found: dict[str, list[Event]] = {position.name: [] for position in positions}
    for event in events:
        if not (meant := named.get(event.bearing.casefold(), [])):
            log.warning("The events name %r, which is no bearing or machine here", event.bearing)
        for position in meant:
            if position.clock == "none" and event.event not in ("acknowledged", "retired"):
                log.warning("%s has no times to tell when it was %s", position.name, event.event)
            else:
                found[position.name].append(
                    event._replace(time_s=to_seconds(event.time, position.zoned))
                )
    return found
