"""What the readers of the two public data sets share."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rulkit.core import Bearing, Channel, Run
from rulkit.data.description import Description
from rulkit.data.snapshots.file import Settings
from rulkit.data.snapshots.reader import SnapshotReader
from rulkit.errors import InputError
from rulkit.io.disk import entries, find_folders, natural, stamps

log = logging.getLogger(__name__)

SAMPLE_RATE = 25600.0
_HEADINGS = ("horizontal_vibration_signals", "vertical_vibration_signals")
_CHANNELS = Channel("horizontal", "g", placed=True), Channel("vertical", "g", placed=True)
BEARING_NAME = re.compile(r"bearing[ _]?(\d)[_-](\d+)", re.IGNORECASE)
Folders = dict[str, list[Path]]
"""Each bearing's name, and every folder that bears it."""


def by_bearing(*lengths: Sequence[int]) -> dict[str, int]:
    """Name the numbers of files, which are given by condition and then by bearing."""
    rows = enumerate(lengths, 1)
    return {f"Bearing{c}_{n}": files for c, row in rows for n, files in enumerate(row, 1)}


def bearing_name(folder: Path) -> str:
    """Spell the name as the data set does, unless the folder was renamed."""
    match = BEARING_NAME.fullmatch(folder.name)
    return f"Bearing{match[1]}_{match[2]}" if match else folder.name


@dataclass(frozen=True)
class Published:
    """The facts of a data set whose bearings are folders of numbered two-channel files."""

    title: str
    file_pattern: re.Pattern[str]
    """Matches a snapshot's file name, and captures its number."""
    file_format: str
    width: int
    """Columns per file; the channels are the last two."""
    samples: int
    interval_s: float
    shaft_hz: Mapping[str, float]
    geometry: tuple[float, ...]
    lengths: Mapping[str, int]
    """The number of files in each bearing's whole life."""

    def find(self, root: Path, skip: Callable[[Path], bool] | None = None) -> Folders:
        """Find the bearing folders, and the empty ones beside them, which must not go unseen."""
        found = find_folders(root, self.file_pattern.fullmatch, 6, skip)
        if not found:
            example = f"Bearing1_1/{self.file_format.format(1)}"
            raise InputError(f"{root}: no {self.title} recordings here, such as {example}")
        parents = {folder.parent for folder in found if folder != root}
        beside = [Path(entry.path) for parent in parents for entry in entries(parent)]
        found += [path for path in beside if BEARING_NAME.fullmatch(path.name)]
        named: Folders = {}
        for folder in sorted(set(found), key=lambda path: (natural(bearing_name(path)), path)):
            named.setdefault(bearing_name(folder), []).append(folder)
        return named

    def open(self, folders: Sequence[Path], failed: bool = True) -> Run:
        """Open a bearing, given every folder that bears its name."""
        folder, name = folders[0], bearing_name(folders[0])
        if len({path.resolve() for path in folders}) > 1:
            raise InputError(f"{name} is in {folder} and in {folders[1]}: narrow data.root to one")
        files = self._list(folder)
        whole = self.lengths.get(name, 0)
        if failed and len(files) < whole:
            log.warning(
                "%s has %d of its %d files, so its life is censored", name, len(files), whole
            )
            failed = False
        condition = match[1] if (match := BEARING_NAME.fullmatch(name)) else ""
        shaft_hz = self.shaft_hz.get(condition)
        last_two = self.width - 1, self.width
        settings = Settings(Description(), last_two, _HEADINGS, (self.width, self.samples))
        return Run(
            bearing=Bearing(name, condition, failed, SAMPLE_RATE, shaft_hz, self.geometry),
            age_s=np.arange(1.0, len(files) + 1) * self.interval_s,
            origin=f"{self.title} {folder.resolve()}",
            stamps=stamps(folder, files),
            read=SnapshotReader(folder, files, settings),
            channels=_CHANNELS,
        )

    def _list(self, folder: Path) -> list[str]:
        matches = filter(
            None, (self.file_pattern.fullmatch(entry.name) for entry in entries(folder))
        )
        files = sorted((int(match[1]), match[0]) for match in matches)
        if not files:
            raise InputError(f"{folder}: holds no files such as {self.file_format.format(1)}")
        for expected, (number, name) in enumerate(files, 1):
            if number != expected:
                missing = folder / self.file_format.format(expected)
                raise InputError(f"{missing}: is missing, and {name} stands in its place")
        return [name for _, name in files]
