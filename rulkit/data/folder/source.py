"""The source ``data=folder``."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rulkit.core import Run, Skipped
from rulkit.core.roles import OPERATING, suggest_role
from rulkit.data.checks import check_name, chosen, existing, make_plain
from rulkit.data.description import FILE_NAME, Column, Description, stated_for
from rulkit.data.folder.file_names import Series, check_counts
from rulkit.data.folder.file_times import stated_times
from rulkit.data.folder.search import find_entries
from rulkit.data.lives.entry import Entry, check_outcomes, column_list, warn_if_unsaid
from rulkit.data.lives.split import Life, lives
from rulkit.data.snapshots.columns import find
from rulkit.data.snapshots.form import Form
from rulkit.data.snapshots.lines import SnapshotLines, layout_of_lines
from rulkit.data.snapshots.reader import SnapshotReader
from rulkit.data.snapshots.summary import common_description, fingerprint, run_fields
from rulkit.errors import InputError
from rulkit.io.disk import stamps
from rulkit.io.formats import DATED_SUFFIXES, open_recording
from rulkit.io.times import Times, parse_times, unix_seconds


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
    own_columns: str
    """What the user says of columns. That may concern files which are unlike the usual one."""
    groups: dict[str, list[list[Entry]]]
    """By a bearing's name, the lives that follow one another in its folder and columns."""
    forms: dict[str, Form]
    """For each bearing that has been opened, that of its usual file."""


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
        make_plain(self)
        Description.of_settings(vars(self))

    def names(self) -> list[str]:
        """List the bearings, without reading their snapshots."""
        return chosen(list(self._fleet(fresh=True).groups), self.bearings, self.root)

    def check_outcomes(self) -> None:
        """Refuse to train unless it is known of every bearing whether it failed."""
        names = self.names()
        fleet = self._fleet()
        found = {entry.name: entry for name in names for entry in fleet.groups[name][0]}
        check_outcomes(found.values(), fleet.description.failed, self.root)

    def describe(self) -> Description:
        """Return how the files are read: what is stated, and what is suggested for the rest.

        A suggestion on which the bearings differ is left out, since it holds for each alone.
        """
        fleet = self._fleet()
        for name in chosen(list(fleet.groups), self.bearings, self.root):
            with suppress(InputError):  # It is reported when the bearing is opened.
                if name not in fleet.forms:
                    self.open(name)
        return fleet.description.over(common_description(fleet.forms.values()))

    def open(self, name: str) -> Run:
        """List one bearing's snapshots, and work out from a few of them how they are read."""
        stated, own, groups, forms = self._fleet(fresh=name not in self._fleet().groups)
        check_name(name, groups, self.root)
        group, *others = groups[name]
        if others and others[0][0].place:
            raise InputError(f"{others[0][0].place}: two bearings are named {name}")
        names, found, skipped, lines = self._listed(group, stated)
        if not (life := found.get(name)):
            raise InputError(f"{self.root}: nothing was recorded of {name}")
        entry = life.entry
        bearing = life.bearing
        warn_if_unsaid(entry, stated.failed, self.root)
        names = [names[row] for row in life.rows.tolist()]
        # They are stamped first, so that a file that is still being written is read again later.
        stamped = [lines.stamps[name] for name in names] if lines else stamps(entry.folder, names)
        reader = SnapshotReader(
            entry.folder,
            names,
            replace(stated, sample_rate=bearing.sample_rate),
            entry.columns or column_list(self.columns),
            lines.open if lines else open_recording,
        )
        form = forms[name] = reader.usual
        for item in column_list(self.operating):
            if find(form.known.header, item) is None:
                raise InputError(f"{entry.folder}: its files have no column {item}")
        shaft_hz = bearing.shaft_hz or (form.known.stated.rpm or 0) / 60 or None
        place = str(entry.folder.resolve())
        return Run(
            replace(bearing, sample_rate=form.rate, shaft_hz=shaft_hz),
            life.age_s,
            origin=f"{place} {name} {fingerprint(form, stated)} {own}",
            stamps=stamped,
            read=reader,
            # Lives that follow one another share no file, unless other bearings are in them too.
            folder="" if life.position and not entry.columns else place,
            time_s=life.time_s,
            zoned=life.zoned,
            life_s=life.life_s,
            skipped=(*skipped, *life.skipped),
            **run_fields(form, stated, bool(reader.listed)),
        )

    def _stated(self) -> Description:
        """Return all that the user has said, in the order of precedence."""
        stated = stated_for(self)
        listed = {}
        if any(column.bearing for column in stated.columns.values()):
            raise InputError(
                f"{self.root}: a column of snapshots takes no bearing in the description; give each"
                " bearing a row in runs.csv, with its folder and its columns"
            )
        for name in map(str, column_list(self.operating)):
            role = suggest_role(name).role
            listed[name] = Column(role if role in OPERATING else "load", reason="it is listed so")
        if old := self.remembered:
            # Another export may have its columns in other places.
            named = {name: column for name, column in old.columns.items() if not name.isdecimal()}
            stated = stated.over(replace(old.lasting(), columns=named))
        return Description(columns=listed).over(stated)

    def _fleet(self, fresh: bool = False) -> _Fleet:
        """A large fleet is searched once, and again when its folder or the records in it change."""
        state = stamps(existing(self.root), (".", FILE_NAME, "runs.csv"))
        if fresh or vars(self).get("_state") != state:
            vars(self).update(_found=self._search(), _state=state)
        return vars(self)["_found"]

    def _search(self) -> _Fleet:
        root = existing(self.root)
        stated = self._stated()
        if root.is_dir():
            found = find_entries(root, stated)
        else:
            found = [Entry(root.stem, root.parent)]
            stated = replace(stated, pattern=root.name)
        by_place = defaultdict(list)
        groups = defaultdict(list)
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
        return _Fleet(stated, repr(stated_for(self).columns), dict(groups), {})

    def _listed(self, group: list[Entry], stated: Description) -> _Listed:
        folder = group[0].folder
        series = Series(folder, stated)
        lines = None
        ticks: Times | np.ndarray
        if layout := layout_of_lines(folder / series.files[0], stated):
            lines = SnapshotLines(folder, series.files, layout, stated)
            names = list(lines.stamps)
            spelt = lines.times
        else:
            names = series.files
            spelt = self._spelt_times(group[0], series, stated)
        if any(spelt):
            time = stated.time
            ticks = parse_times(spelt, time.day_first, time.format, folder, time.zone)
        elif lines:
            ticks = np.arange(1.0, len(names) + 1)
        else:
            ticks = _numbered(series, group)
        found = lives(group, ticks, stated, lambda row: str(folder / names[row]))
        return _Listed(names, found, series.skipped, lines)

    def _spelt_times(self, entry: Entry, series: Series, stated: Description) -> list[str]:
        """Return the times in the files' names, or else inside the files, or else none."""
        if spelt := series.times():
            return spelt
        # A stated interval spares us opening every file for its time, except in instruments' own
        # formats, which state one reliably.
        has_interval = entry.interval_s(stated)
        if has_interval and not series.files[0].lower().endswith(DATED_SUFFIXES):
            return []
        return stated_times(series.folder, series.files, stated, self.cache_dir)


def _numbered(series: Series, group: list[Entry]) -> Times | np.ndarray:
    """Return the numbers in the files' names, which are Unix times or else a count."""
    numbers = series.numbers()
    if np.isfinite(seconds := unix_seconds(numbers)).mean() > 0.5:
        return Times(seconds, 0 * seconds)
    if not any("start" in entry.bounds for entry in group):
        check_counts(numbers, series.folder)
    return numbers
