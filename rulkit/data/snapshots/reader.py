"""Reading one bearing's files, and noticing the odd one out."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from rulkit.core import Reader, Snapshot, units
from rulkit.core.run import OtherLength
from rulkit.data.snapshots.file import Arrays, File, Settings, spelling_of
from rulkit.errors import InputError
from rulkit.io.formats import open_recording
from rulkit.io.recording import Recording, Spelling
from rulkit.io.stated import Stated

_GROUP_CELLS = 3 << 19
"""This many in one call to the parser hide the cost of the call. More gain nothing."""
_THREADED_CELLS = 50_000
"""A smaller binary file costs mostly Python's time, which threads can only compete for."""
_SHORTEST_RECORD = 256
"""Analysers record no fewer samples, so a file with fewer than that is cut short."""


class SnapshotReader(Reader):
    """A run's ``read``. The bearing's usual file sets the channels, length and rate of them all.

    Text files that are written just like it are parsed together. Any other is examined alone.
    """

    def __init__(
        self,
        folder: Path,
        files: Sequence[str],
        settings: Settings,
        opener: Callable[[Path, Spelling], Recording] = open_recording,
    ) -> None:
        self.folder, self.files, self.settings, self.opener = folder, files, settings, opener

    @cached_property
    def usual(self) -> File:
        """The first file that another one confirms, or else the fullest one seen.

        The witnesses lie far apart, since broken files and trial recordings come in a row.
        """
        count, seen, errors = len(self.files), list[File](), []
        spread = (0, count // 2, count - 1, *(2**power for power in range(count.bit_length())))
        for name in dict.fromkeys(self.files[index % count] for index in spread):
            is_whole = seen and seen[0].recording.line_end
            if is_whole and (self.settings.shape or self._together([name], seen[0])[0]):
                return seen[0]
            try:
                file = self._examined(name)
            except InputError as error:
                errors.append(error)
                continue
            file.keep_as_usual()
            for other in seen:
                with suppress(InputError):
                    fuller, lesser = sorted((other, file), key=_fullness, reverse=True)
                    lesser.match(fuller)
                    if lesser.length in fuller.lengths:
                        return fuller
            seen.append(file)
        if not seen:
            raise errors[0]
        return max(seen, key=lambda file: (_fullness(file), file.length))

    def each(self, indices: Sequence[int]) -> list[Snapshot | InputError]:
        usual, names = self.usual, [self.files[index] for index in indices]
        threads, cells = torch.get_num_threads(), usual.length * len(usual.columns)
        if usual.recording.layout is None and cells < _THREADED_CELLS:
            threads = 1
        size = min(_GROUP_CELLS // cells, math.ceil(len(names) / threads)) or 1

        @np.errstate(over="ignore")  # A sample that is too large is reported as an error.
        def read(start: int) -> list[Snapshot | InputError]:
            group = names[start : start + size]
            pairs = zip(self._together(group, usual), group, strict=True)
            return [snapshot or self._alone(name) for snapshot, name in pairs]

        starts = range(0, len(names), size)
        with ThreadPoolExecutor(threads) as pool:
            groups = pool.map(read, starts) if len(starts) > 1 < threads else map(read, starts)
            return [one for group in groups for one in group]

    def _examined(self, name: str, usual: File | None = None) -> File:
        path, stated = self.folder / name, self.settings.description
        return File(path, self.opener(path, spelling_of(stated)), self.settings, usual)

    def _together(self, names: Sequence[str], usual: File) -> list[Snapshot | None]:
        """Return the snapshot of each file that is just like the usual one, and None for others."""
        return [
            self._snapshot(usual, usual, *found)
            if found and len(found[0][0]) in usual.lengths
            else None
            for found in usual.alike.read([f"{self.folder}/{name}" for name in names])
        ]

    def _alone(self, name: str) -> Snapshot | InputError:
        usual = self.usual
        try:
            file = self._examined(name, usual)
            order, factors = file.match(usual)
        except InputError as error:
            return error.with_traceback(None)
        arrays = file.arrays()
        arrays[: len(file.places)] = [
            arrays[i] if f == 1 else arrays[i] * np.float64(f)
            for i, f in zip(order, factors, strict=True)
        ]
        if not (snapshot := self._snapshot(file, usual, arrays, file.recording.stated)):
            return InputError(f"{file.path}: its scaled samples exceed single precision")
        if file.length in usual.lengths:
            return snapshot
        expected = self.settings.shape[1] if self.settings.shape else usual.length
        message = f"{file.path}: has {file.length} samples, not the usual {expected}"
        if file.length < min(usual.length, _SHORTEST_RECORD) or self.settings.shape:
            return InputError(f"{message}: it is cut short, or damaged")
        return OtherLength(f"{message}; only the forecaster can use it", snapshot)

    def _snapshot(self, file: File, usual: File, arrays: Arrays, facts: Stated) -> Snapshot | None:
        """Make a snapshot of the channels and operating data, unless a sample is not finite."""
        samples, operating = arrays[: len(usual.places)], {}
        if scale := self.settings.description.scale:
            samples = np.multiply(samples, scale, dtype=float)
        if file.operating or facts.numbers:
            for name, reading in file.readings(arrays, facts).items():
                unit = usual.operating_data.get(name, reading).unit
                operating[name] = float(reading.value) * (units.factor(reading.unit, unit) or 1)
        samples = np.asarray(samples, np.float32)
        return Snapshot(samples, operating) if np.isfinite(samples).all() else None


def _fullness(file: File) -> tuple[bool, ...]:
    """Of two files that agree, the usual one is whole and says the most."""
    first, is_whole = file.channels[0], file.recording.line_end is not False
    return is_whole, bool(first.name), bool(first.unit), bool(file.rate)
