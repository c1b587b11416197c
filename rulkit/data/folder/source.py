"""The source ``data=folder``."""

import logging
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rulkit.core import SPEED, Run, Skipped
from rulkit.core.names import key
from rulkit.core.roles import OPERATING, suggest_role
from rulkit.data.checks import check_geometry, check_name, chosen, existing, make_plain, some
from rulkit.data.description import Column, Description, description_path, stated_for
from rulkit.data.folder.file_names import Series, no_snapshots
from rulkit.data.folder.file_times import stated_times
from rulkit.data.folder.search import find_entries
from rulkit.data.lives import Entry, Life, check_outcomes, column_list, lives, warn_if_unsaid
from rulkit.data.snapshots import operating
from rulkit.data.snapshots.columns import find_all
from rulkit.data.snapshots.file import File, Settings
from rulkit.data.snapshots.lines import SnapshotLines, layout_of_lines
from rulkit.data.snapshots.reader import SnapshotReader
from rulkit.data.snapshots.summary import common_description, fingerprint, ignored, scaled_channels
from rulkit.errors import InputError
from rulkit.io.disk import entries, split_name, stamp, stamps
from rulkit.io.formats import DATED_SUFFIXES, open_recording
from rulkit.io.times import Times, unix_seconds

log = logging.getLogger(__name__)


class _Listed(NamedTuple):
    """A folder's snapshots, and the lives that they belong to."""

    names: list[str]
    lives: dict[str, Life]
    skipped: list[Skipped]
    lines: SnapshotLines | None
    """The reader of lines, if each snapshot is a line and not a whole file."""


class _Fleet(NamedTuple):
    """What was found below a root."""

    description: Description
    groups: dict[str, list[list[Entry]]]
    """By a bearing's name, the lives that follow one another in its folder and columns."""
    stamps: dict[Path, str]
    """Of the root, its description and each ``runs.csv``."""
    usual_files: dict[str, File]
    """For each bearing that has been opened, the file that its others are compared with."""


@dataclass(frozen=True)
class Folder:
    """The bearings at or below ``root``, or the one whose only file that is.

    A row of ``runs.csv`` overrides these settings, and they override the description.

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
    scale: float | None = None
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
    description: Description | str | Path | None = None
    """How the files are read, or the path of that. By default, ``rulkit.toml`` in ``root``."""
    remembered: Description | None = None
    """An earlier description, such as a model's. It gives the meaning of named columns."""

    def __post_init__(self) -> None:
        texts = ["root", "pattern", "time_format", "unit", "cache_dir"]
        make_plain(self, texts, ["columns", "geometry", "bearings", "operating"])
        check_geometry(self.geometry)
        Description.of_settings(vars(self))

    def names(self) -> list[str]:
        """List the bearings, without reading their snapshots."""
        return chosen(list(self._fleet(fresh=True).groups), self.bearings, existing(self.root))

    def check_outcomes(self) -> None:
        """Refuse to train unless it is known of every bearing whether it failed."""
        names, fleet = self.names(), self._fleet()
        found = {entry.name: entry for name in names for entry in fleet.groups[name][0]}
        check_outcomes(found.values(), fleet.description.failed, self.root)

    def describe(self) -> Description:
        """Return how the files are read: what is stated, and what is suggested for the rest.

        A suggestion on which the bearings differ is left out, since it holds for each alone.
        """
        fleet = self._fleet()
        for name in chosen(list(fleet.groups), self.bearings, existing(self.root)):
            with suppress(InputError):  # It is reported when the bearing is opened.
                if name not in fleet.usual_files:
                    self.open(name)
        return fleet.description.over(common_description(list(fleet.usual_files.values())))

    def open(self, name: str) -> Run:
        """List one bearing's snapshots, and work out from a few of them how they are read."""
        fleet = self._fleet(fresh=name not in self._fleet().groups)
        check_name(name, fleet.groups, self.root)
        group, *others = fleet.groups[name]
        if others and others[0][0].place:
            raise InputError(
                f"{group[0].place} and {others[0][0].place}: two bearings are named {name}"
            )
        listed, stated = self._listed(group, fleet.description), fleet.description
        if not (life := listed.lives.get(name)):
            raise InputError(f"{self.root}: nothing was recorded of {name}")
        folder, bearing, lines = life.entry.folder, life.bearing, listed.lines
        warn_if_unsaid(life.entry, stated.failed, self.root)
        names = [listed.names[row] for row in life.rows.tolist()]
        # They are stamped first, so that a file that is still being written is read again later.
        stamped = [lines.stamps[name] for name in names] if lines else stamps(folder, names)
        channels = life.entry.columns or column_list(self.columns) or ()
        settings = Settings(replace(stated, sample_rate=bearing.sample_rate), channels)
        reader = SnapshotReader(folder, names, settings, lines.open if lines else open_recording)
        usual = fleet.usual_files[name] = reader.usual
        listed_data = [
            item
            for item in column_list(self.operating) or ()
            if key(str(item)) not in usual.operating_data
        ]
        find_all(usual.recording.signals, listed_data, usual.path)
        in_titles = operating.of_titles(usual.recording.stated, {})
        rpm = next((reading.value for reading in in_titles if reading.name == SPEED), 0)
        place = str(folder.resolve())
        return Run(
            replace(bearing, sample_rate=usual.rate, shaft_hz=bearing.shaft_hz or rpm / 60 or None),
            life.age_s,
            origin=f"{place} {name if life.position else ''} {fingerprint(usual)}",
            stamps=stamped,
            read=reader,
            # Lives that follow one another share no file, unless other bearings are in them too.
            folder="" if life.position and not life.entry.columns else place,
            channels=scaled_channels(usual),
            time_s=life.time_s,
            zoned=life.zoned,
            life_s=life.life_s,
            skipped=(*listed.skipped, *life.skipped),
            units={key: one.unit for key, one in usual.operating_data.items() if one.unit},
            roles={key: one.role for key, one in usual.operating_data.items()},
            ignored=ignored(usual),
        )

    def _stated(self) -> Description:
        """Return all that the user has said, in the order of precedence."""
        stated, listed = stated_for(self), {}
        if any(column.bearing for column in stated.columns.values()):
            raise InputError(
                f"{self.root}: a column of snapshots takes no bearing in the description; give each"
                " bearing a row in runs.csv, with its folder and its columns"
            )
        for name in map(str, column_list(self.operating) or ()):
            role = suggest_role(name).role
            listed[name] = Column(role if role in OPERATING else "load", reason="it is listed so")
        if old := self.remembered:
            # Another export may have its columns in other places.
            named = {name: column for name, column in old.columns.items() if not name.isdecimal()}
            stated = stated.over(replace(old.lasting(), columns=named))
        return Description(columns=listed).over(stated)

    def _fleet(self, fresh: bool = False) -> _Fleet:
        """A large fleet is searched once, and again when its folder or its records change."""
        fleet = vars(self).get("_found")
        if fresh or not fleet or any(stamp(path) != old for path, old in fleet.stamps.items()):
            fleet = vars(self)["_found"] = self._search()
        return fleet

    def _search(self) -> _Fleet:
        root, stated = existing(self.root), self._stated()
        if root.is_dir():
            found, records = find_entries(root, stated)
            if not found:
                raise no_snapshots(root)
            _warn_of_omissions(root, found, stated)
        else:
            found, records = [Entry(root.stem, root.parent)], []
            stated = replace(stated, pattern=root.name)
        by_place, groups = defaultdict(list), defaultdict(list)
        for entry in found:
            by_place[os.path.realpath(entry.folder), str(entry.columns)].append(entry)
        for group in by_place.values():
            names = dict.fromkeys(entry.name for entry in group)
            # If a life has ended, files after its end belong to a further life. Only then must the
            # files be listed to know all the names.
            if len(group) > 1 or set(group[0].bounds) - {"start"}:
                with suppress(InputError):  # It is reported when the bearing is opened.
                    names = dict.fromkeys(self._listed(group, stated).lives)
            for name in names:
                groups[name].append(group)
        watched = {path: stamp(path) for path in (root, description_path(root), *records)}
        return _Fleet(stated, dict(groups), watched, {})

    def _listed(self, group: list[Entry], stated: Description) -> _Listed:
        series, lines = Series(folder := group[0].folder, stated.pattern), None
        if layout := layout_of_lines(folder / series.files[0], stated):
            lines = SnapshotLines(folder, series.files, layout, stated)
        names = list(lines.stamps) if lines else series.files
        ticks = lines.ticks if lines else self._ticks(group, series, stated)
        found = lives(group, ticks, stated, lambda row: str(folder / names[row]))
        return _Listed(names, found, series.skipped, lines)

    def _ticks(self, group: list[Entry], series: Series, stated: Description) -> Times | np.ndarray:
        """Order the files by the times in their names, or else inside them, or else by number."""
        times = series.times(stated.time)
        # A stated interval spares us opening every file for its time, except in instruments' own
        # formats, which state one reliably.
        has_interval = group[0].number("interval_s") or stated.interval_s
        if not times and (not has_interval or split_name(series.files[0])[1] in DATED_SUFFIXES):
            times = stated_times(series.folder, series.files, stated, self.cache_dir)
        if times:
            return times
        numbers = series.numbers()
        if np.isfinite(seconds := unix_seconds(numbers)).mean() > 0.5:
            return Times(seconds, 0 * seconds)
        if not any("start" in entry.bounds for entry in group):
            series.check_counts(numbers)
        return numbers


def _warn_of_omissions(root: Path, found: list[Entry], stated: Description) -> None:
    if (unlisted := [entry.name for entry in found if entry.omitted]) and not stated.failed:
        log.warning("Not in runs.csv, so taken as still running: %s", some(unlisted))
    used = {part for entry in found for part in entry.folder.parts}
    others = [entry.name for entry in entries(root) if entry.is_dir() and entry.name not in used]
    if others and found[0].folder != root:
        log.warning("%s: no snapshots in %s", root, some(others))
