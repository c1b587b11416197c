"""What the readers of the two public data sets share."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from rulkit.core import Bearing, Channel, Run
from rulkit.core.names import key
from rulkit.data.checks import check_name, chosen, make_plain
from rulkit.data.description import Column, Description
from rulkit.data.snapshots.reader import SnapshotReader
from rulkit.errors import InputError
from rulkit.io.disk import entries, find_folders, natural, stamps

log = logging.getLogger(__name__)

SAMPLE_RATE = 25600.0
BEARING_NAME = re.compile(r"Bearing(\d)_\d+")
_NO_CLOCK = Description(columns={"4": Column("ignore")})
"""PRONOSTIA's column of microseconds jumps, so it gives no sample rate."""


def by_bearing(*lengths: Sequence[int]) -> dict[str, int]:
    """Name the numbers of files, which are given by condition and then by bearing."""
    rows = enumerate(lengths, 1)
    return {f"Bearing{c}_{n}": files for c, row in rows for n, files in enumerate(row, 1)}


def _number(file: str) -> int:
    return int(re.sub(r"\D", "", file))


def subset_of(folder: Path) -> str:
    """Return the name of the folder above a bearing's. PRONOSTIA cuts lives short in test_set."""
    return key(folder.parent.name)


class Published(ABC):
    """A data set whose bearings are folders of numbered two-channel files."""

    bearings: list[str] | None
    TITLE: ClassVar[str]
    FILE_NAME: ClassVar[re.Pattern[str]]
    """Matches a snapshot's file name."""
    COLUMNS: ClassVar[tuple[int, int]]
    """The channels' positions, from 1."""
    SAMPLES: ClassVar[int]
    INTERVAL_S: ClassVar[float]
    SHAFT_HZ: ClassVar[Mapping[str, float]]
    """By condition."""
    GEOMETRY: ClassVar[tuple[float, ...]]
    LENGTHS: ClassVar[dict[str, int]]
    """The number of files in each bearing's whole life."""

    def __post_init__(self) -> None:
        make_plain(self)

    def names(self) -> list[str]:
        """List the bearings, without reading their snapshots."""
        return chosen(list(self._folders), self.bearings, self._root())

    def open(self, name: str) -> Run:
        """List one bearing's snapshots: those of its whole life, if that is present."""
        check_name(name, self._folders, self._root())
        whole = [folder for folder in self._folders[name] if subset_of(folder) != "test_set"]
        return self._run(name, whole or self._folders[name])

    @abstractmethod
    def _root(self) -> Path:
        """Return where the data set lies."""

    @cached_property
    def _folders(self) -> dict[str, list[Path]]:
        """Each bearing's name, and every folder that bears it."""
        found = find_folders(root := self._root(), self.FILE_NAME.fullmatch, 6)
        if not found:
            raise InputError(f"{root}: no {self.TITLE} recordings here")
        names = sorted({folder.name for folder in found}, key=natural)
        return {name: [folder for folder in found if folder.name == name] for name in names}

    def _run(self, name: str, folders: Sequence[Path]) -> Run:
        folder, *others = dict.fromkeys(map(Path.resolve, folders))
        if others:
            raise InputError(f"{name} is in {folder} and in {others[0]}: narrow data.root to one")
        files = [entry.name for entry in entries(folder) if self.FILE_NAME.fullmatch(entry.name)]
        files.sort(key=_number)
        for expected, file in enumerate(files, 1):
            if _number(file) != expected:
                raise InputError(
                    f"{folder}: file {expected} is missing, and {file} is in its place"
                )
        whole = self.LENGTHS.get(name, 0)
        failed = len(files) >= whole and subset_of(folders[0]) != "test_set"
        if len(files) < whole:
            log.warning("%s has %d of its %d files, so it is censored", name, len(files), whole)
        condition = match[1] if (match := BEARING_NAME.fullmatch(name)) else ""
        return Run(
            Bearing(
                name, condition, failed, SAMPLE_RATE, self.SHAFT_HZ.get(condition), self.GEOMETRY
            ),
            age_s=np.arange(1.0, len(files) + 1) * self.INTERVAL_S,
            origin=f"{self.TITLE} {folder}",
            stamps=stamps(folder, files),
            read=SnapshotReader(folder, files, _NO_CLOCK, self.COLUMNS, samples=self.SAMPLES),
            channels=(
                Channel("horizontal", "g", placed=True),
                Channel("vertical", "g", placed=True),
            ),
        )
