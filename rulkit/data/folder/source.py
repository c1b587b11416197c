"""The source ``data=folder``."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rulkit.core import SPEED, Run, Skipped, units
from rulkit.data.checks import (
    check_geometry,
    check_name,
    check_positive,
    check_spelling,
    check_unit,
    chosen,
    decimal_sign,
    existing,
    make_plain,
    some,
)
from rulkit.data.description import Description
from rulkit.data.folder import file_names
from rulkit.data.folder.file_times import stated_times
from rulkit.data.folder.search import Inventory, find_fleet
from rulkit.data.lives import (
    Entry,
    Life,
    check_outcomes,
    column_list,
    lives,
    warn_if_unsaid,
)
from rulkit.data.snapshots import operating
from rulkit.data.snapshots.file import Settings
from rulkit.data.snapshots.reader import SnapshotReader
from rulkit.errors import InputError
from rulkit.io.disk import entries, listing, split_name, stamps
from rulkit.io.formats import DATED_SUFFIXES, SUFFIXES
from rulkit.io.times import Times

log = logging.getLogger(__name__)

_EXPECTED = f"{', '.join(filter(None, SUFFIXES))} files with a number or a time in their names"


class _Listed(NamedTuple):
    """A folder's snapshots, and the lives that they belong to."""

    files: list[str]
    lives: dict[str, Life]
    skipped: list[Skipped]


@dataclass(frozen=True)
class Folder:
    """The bearings at or below ``root``. A row of ``runs.csv`` overrides these settings.

    >>> import tempfile
    >>> from rulkit.data import Simulated, write_fleet
    >>> tiny = Simulated(conditions=1, min_snapshots=4, max_snapshots=4, samples=64)
    >>> with tempfile.TemporaryDirectory() as root:
    ...     run = Folder(write_fleet(root, tiny), interval_s=600).open("simulated1_2")
    ...     run.age_s, run.read([0, 3]).shape
    (array([ 600., 1200., 1800., 2400.]), (2, 2, 64))
    """

    root: str | None = None
    sample_rate: float | None = None
    interval_s: float | None = None
    columns: list[int | str] | None = None
    """The channels, by name or by position from 1."""
    shaft_rpm: float | None = None
    geometry: list[float] | None = None
    """Ball count, ball diameter, pitch diameter and contact angle in degrees."""
    scale: float = 1.0
    """Multiplies every sample. An integer WAV file's full scale is 1 before that."""
    pattern: str | None = None
    """Picks the snapshot files, such as ``acc_*.csv``."""
    decimal: str | None = None
    """``point`` or ``comma``, where the files leave it open."""
    day_first: bool | None = None
    time_format: str | None = None
    """A ``strptime`` format for the whole name, without its suffix."""
    bearings: list[str] | None = None
    failed: str | None = None
    """``all`` or ``none``, for the bearings of which ``runs.csv`` does not say."""
    operating: list[int | str] | None = None
    """Columns of operating data, besides those whose names give them away."""
    unit: str | None = None
    """Of the samples, after ``scale``, where the files state none."""
    machine_group: int | None = None
    mounting: str | None = None
    expected_life_s: float | None = None
    cache_dir: str | None = None
    """Where the times that are stated inside files are remembered."""

    def __post_init__(self) -> None:
        texts = ["root", "pattern", "time_format", "unit", "cache_dir"]
        make_plain(self, texts, ["columns", "geometry", "bearings", "operating"])
        check_positive(self, "sample_rate", "interval_s", "shaft_rpm", optional=True)
        check_positive(self, "scale")
        check_geometry(self.geometry)
        check_spelling(self.decimal, self.day_first)
        stated = Description.of_settings(vars(self))
        vars(self).update(failed=stated.failed)
        check_unit(self.unit)

    def names(self) -> list[str]:
        root, fleet = existing(self.root), self._fleet(fresh=True)
        if unlisted := [entry.name for entry in fleet.entries if entry.omitted and not self.failed]:
            log.warning("Not in runs.csv, so taken as still running: %s", some(unlisted))
        used = {path for entry in fleet.entries for path in (entry.folder, *entry.folder.parents)}
        others = [e.name for e in entries(root) if e.is_dir() and Path(e.path) not in used]
        if others and all(entry.folder != root for entry in fleet.entries):
            log.warning("%s: no snapshots in %s; expected %s", root, some(others), self._expected())
        names = [name for group in fleet.groups for name in self._life_names(group)]
        return chosen(list(dict.fromkeys(names)), self.bearings, root)

    def check_outcomes(self) -> None:
        """Refuse to train unless it is known of every bearing whether it failed."""
        wanted = {_first_name(str(name)) for name in self.bearings or ()}
        found = [e for e in self._fleet().entries if not wanted or e.name in wanted]
        check_outcomes(found, self.failed, self.root)

    def open(self, name: str) -> Run:
        listed = self._listed_for(name)
        life = listed.lives[name]
        folder, bearing = life.entry.folder, life.bearing
        warn_if_unsaid(life.entry, self.failed, self.root)
        files = [listed.files[row] for row in life.rows.tolist()]
        settings = Settings(
            life.entry.columns or column_list(self.columns),
            column_list(self.operating) or (),
            bearing.sample_rate,
            decimal_sign(self.decimal),
            float(self.scale),
            units.canonical(self.unit or ""),
        )
        # Stamped first, so that a file that is still being written is read again later.
        stamped, reader = stamps(folder, files), SnapshotReader(folder, files, settings)
        told = operating.of_settings(reader.usual.recording.stated, ())
        rpm = next((reading.value for reading in told if reading.name == SPEED), 0)
        place = str(folder.resolve())
        shaft_hz = bearing.shaft_hz or rpm / 60 or None
        return Run(
            replace(bearing, sample_rate=reader.sample_rate, shaft_hz=shaft_hz),
            life.age_s,
            origin=f"{place} {name * bool(life.position)} {reader.form}",
            stamps=stamped,
            read=reader,
            # Lives that follow one another share no file, unless other bearings are in them too.
            folder="" if life.position and not life.entry.columns else place,
            channels=reader.channels,
            time_s=life.time_s,
            zoned=life.zoned,
            life_s=life.life_s,
            skipped=(*listed.skipped, *life.skipped, *reader.remarks),
            units=reader.operating_units,
        )

    def _expected(self) -> str:
        return _EXPECTED + (f" that match data.pattern={self.pattern}" if self.pattern else "")

    def _fleet(self, fresh: bool = False) -> Inventory:
        """A large fleet is searched once, not once per bearing."""
        root, fleet = existing(self.root), vars(self).get("_found")
        if fresh or fleet is None or not fleet.is_current():
            if not root.is_dir():
                raise InputError(
                    f"{root}: is a file; give its folder, or use data=table for features"
                )
            fleet = vars(self)["_found"] = find_fleet(root, self.pattern, self.day_first)
        if not fleet.entries:
            raise InputError(f"{root}: holds no snapshots; expected {self._expected()}")
        return fleet

    def _life_names(self, group: list[Entry]) -> list[str]:
        """Only where a life has ended do the files decide which lives there are."""
        if len(group) > 1 or set(group[0].bounds) - {"start"}:
            with suppress(InputError):  # Reported when the bearing is opened.
                return list(self._listed(group).lives)
        return [entry.name for entry in group]

    def _listed_for(self, name: str) -> _Listed:
        for fresh in (False, True):
            fleet = self._fleet(fresh)
            groups = fleet.named.get(name) or fleet.named.get(_first_name(name), [])
            groups = [group for group in groups if group[0].place] or groups
            if len(groups) > 1:
                places = " and ".join(g[0].place or str(g[0].folder) for g in groups[:2])
                raise InputError(f"{places}: two bearings are named {name}")
            for group in groups or fleet.in_folder.get(name, []):
                # A row that repeats another's folder and columns stops its own bearing alone.
                names = [entry.name for entry in group]
                if names[0] == name and name not in names[1:] and not any(e.bounds for e in group):
                    group = group[:1]
                if name in (listed := self._listed(group)).lives:
                    return listed
        check_name(name, self.names(), self.root)
        raise InputError(f"{self.root}: nothing was recorded of {name}")

    def _listed(self, group: list[Entry]) -> _Listed:
        folder = group[0].folder
        if not (files := file_names.snapshot_names(listing(folder), self.pattern)):
            raise InputError(f"{folder}: holds no snapshots; expected {self._expected()}")
        files, skipped = file_names.one_series(folder, files)
        ticks = self._ticks(group, files)
        if (again := file_names.repeats(folder, files, ticks)).any():
            skipped += [
                Skipped(f"{folder / n}: repeats another file") for n in compress(files, again)
            ]
            files, ticks = list(compress(files, ~again)), ticks[~again]
        return _Listed(
            files, lives(group, ticks, self, lambda i: f"{folder}{os.sep}{files[i]}"), skipped
        )

    def _ticks(self, group: list[Entry], files: list[str]) -> Times | np.ndarray:
        """Order the files by the times in their names, or else inside them, or else by number."""
        folder, interval_s = group[0].folder, group[0].number("interval_s") or self.interval_s
        if times := file_names.named_times(folder, files, self.day_first, self.time_format):
            return times

        def inside() -> Times | None:
            """Beside an interval, only instruments' own formats are searched for their times."""
            if interval_s and split_name(files[0])[1] not in DATED_SUFFIXES:
                return None
            mark = decimal_sign(self.decimal)
            return stated_times(folder, files, mark, self.day_first, self.cache_dir)

        try:
            numbers = file_names.named_numbers(folder, files)
        except InputError:
            if times := inside():
                return times
            raise
        if times := file_names.unix_times(numbers) or inside():
            return times
        if not any("start" in entry.bounds for entry in group):
            file_names.check_counts(folder, files, numbers)
        return numbers


def _first_name(name: str) -> str:
    """Earlier lives that share a name with a later one are numbered."""
    return re.sub(r" life \d+$", "", name)
