"""``events.csv``: what people did to the bearings."""

import logging
import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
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
from rulkit.serving.fleet.schedule import DAY_S

log = logging.getLogger(__name__)

REMOVALS = ("replaced", "retired")
EVENTS = ("acknowledged", "repaired", "remounted", *REMOVALS)
_NAME_IN_ANY_CASE = "[eE][vV][eE][nN][tT][sS].[cC][sS][vV]"
_HEADINGS = ("time", "bearing", "event", "note")


class Event(NamedTuple):
    """One row of the file."""

    time: datetime
    """A date without a time of day stands for the last second of that day."""
    bearing: str
    """The name of a bearing, of a position, or of a machine for all its bearings."""
    event: str
    note: str
    key: float = math.nan
    """Its time on the clock of the bearing's rows."""


def _find_file(root: Path) -> Path | None:
    """Look in the data's folder, and beside a ``runs.csv`` in the one above."""
    folders = [root, root.parent] if not root.is_dir() or runs_file(root.parent) else [root]
    return next((path for folder in folders for path in folder.glob(_NAME_IN_ANY_CASE)), None)


def read_events(root: str | Path, spelling: Time, now: datetime) -> tuple[list[Event], list[str]]:
    """Return the events up to ``now``, oldest first, and what is wrong with each unusable row.

    ``root`` is the data's file or folder, and ``spelling`` says how its times are written.
    """
    if not (path := root and _find_file(Path(root).expanduser())):
        return [], []
    try:
        sheet = read_sheet(path, _HEADINGS)
    except NoRows:  # Nothing has been entered yet.
        return [], []
    except InputError as error:  # The bearings must be judged all the same.
        return [], [str(error)]
    places = sheet.find("time", "date"), *map(sheet.find, _HEADINGS[1:])
    if None in places[:-1]:
        raise InputError(f"{path}: needs the columns time, bearing and event")
    columns = [[""] * len(sheet.lines) if place is None else sheet.texts(place) for place in places]
    times = parse_times(columns[0], spelling.day_first, None, path, spelling.zone)
    events = []
    faults = list(sheet.damaged)
    for row, (cell, bearing, event, note) in enumerate(zip(*columns, strict=True)):
        where = sheet.place(row)
        wall = times.wall[row]
        offset = times.offset[row]
        if math.isnan(wall):
            faults.append(f"{where}: the time is {cell!r}; write it as 2024-03-01 14:30")
        elif event.lower() not in EVENTS:
            faults.append(f"{where}: the event is {event!r}; choose from {', '.join(EVENTS)}")
        else:
            time = datetime.fromtimestamp(wall, UTC)
            time = time.replace(tzinfo=None) if math.isnan(offset) else time - timedelta(0, offset)
            if time.timestamp() <= now.timestamp():
                time += timedelta(seconds=0 if ":" in cell or wall % DAY_S else DAY_S - 1)
                events.append(Event(time, bearing, event.lower(), note))
    return sorted(events, key=lambda event: event.time.timestamp()), faults


def with_events(
    positions: list[Position], events: list[Event]
) -> Iterator[tuple[Position, list[Event]]]:
    """Yield each position with its events, whatever the letter case of its name."""
    unused = set(events)
    for position in positions:
        names = {*position.names, position.lives[-1].bearing.machine or position.name}
        names = {tidy(name).casefold() for name in names}
        possible = EVENTS if position.is_dated else ("acknowledged", "retired")
        own = [e for e in events if e.bearing.casefold() in names and e.event in possible]
        yield position, [event._replace(key=position.key_of(event.time)) for event in own]
        unused -= set(own)
    for event in unused:
        log.warning("The events name %r, which is no bearing or machine with times", event.bearing)
