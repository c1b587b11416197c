"""Reading one bearing's files in batches, and noticing the odd one out."""

import io
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from rulkit.data.cells import NUMBER, key
from rulkit.data.channels import implied_rates
from rulkit.data.delimited import Layout, split
from rulkit.data.formats import (
    TEXT_SUFFIXES,
    Recording,
    open_recording,
    plain_text,
    read_bytes,
    split_name,
)
from rulkit.data.text_grid import parse_grid
from rulkit.errors import InputError

_GROUP_CELLS = 270_000
"""A few MB of text: enough that threads seldom wait for each other, and still in the cache."""
_WITNESSES = 5
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class _File:
    values: np.ndarray
    columns: list[int]
    names: list[str]
    layout: Layout | None
    line_end: bool
    may_be_cut: bool


@dataclass
class SnapshotReader:
    """A run's ``read``: snapshot indices -> float32 ``(snapshots, channels, samples)``.

    The run's usual file sets the shape that every other must have. Text files that are written
    just like it are joined and parsed together; any other is examined alone.
    """

    folder: Path
    files: Sequence[str]
    pick: Callable[[Recording, Path], tuple[list[int], np.ndarray]]
    """Gives the channels' positions among a file's columns, and their values."""
    sample_rate: float | None = None
    decimal: str | None = None
    scale: float = 1.0
    _usual: _File | None = field(default=None, init=False, repr=False)

    def __call__(self, indices: Sequence[int]) -> np.ndarray:
        paths = [self.folder / self.files[index] for index in indices]
        threads = torch.get_num_threads()
        examined: dict[Path, _File] = {}
        usual = self._usual = self._usual or self._find_usual(paths[:1], examined, threads)
        snapshots = np.empty((len(paths), *usual.values.shape), np.float32)
        cells = usual.values.shape[1] * (usual.layout.width if usual.layout else 1)
        size = max(1, min(_GROUP_CELLS // cells, math.ceil(len(paths) / threads)))

        def fill(start: int) -> None:
            group, target = paths[start : start + size], snapshots[start : start + size]
            if len(group) > 1 and self._fill_together(group, usual, target):
                return
            for row, path in enumerate(group):
                if path in examined or not self._fill_together([path], usual, target[row, None]):
                    file = examined.get(path) or self._examine(path)
                    target[row] = _like_usual(file, usual, path)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, range(0, len(paths), size)))
        return snapshots

    def _find_usual(self, asked: list[Path], examined: dict[Path, _File], threads: int) -> _File:
        """Return the first file whose shape another confirms, or else the largest one seen."""
        first = [self.folder / name for name in self.files[:_WITNESSES]]
        witnesses = list(dict.fromkeys([first[0], *asked, *first]))
        errors = {}
        with ThreadPoolExecutor(threads) as pool:
            started = {path: pool.submit(self._examine, path) for path in witnesses[:2]}
        for path in witnesses:
            try:
                file = started[path].result() if path in started else self._examine(path)
            except InputError as error:
                errors[path] = error
                continue
            alike = [
                other for other in examined.values() if other.values.shape == file.values.shape
            ]
            examined[path] = file
            if alike:
                return replace(alike[0], line_end=alike[0].line_end or file.line_end)
        if not examined:
            raise errors[(asked or first)[0]]
        return max(examined.values(), key=lambda file: file.values.size)

    def _examine(self, path: Path) -> _File:
        recording = open_recording(path, self.decimal)
        columns, values = self.pick(recording, path)
        values = values * self.scale
        if not (finite := np.abs(values) <= _LARGEST).all():
            sample, channel = np.argwhere(~finite.T)[0]
            raise InputError(
                f"{path}: sample {sample + 1} of column {columns[channel] + 1} is"
                f" {values[channel, sample]}, not a finite single-precision number"
            )
        if values.shape[1] < 2:
            raise InputError(f"{path}: is cut short, or not a snapshot: it has under two samples")
        rate, allowed = self.sample_rate, implied_rates(recording)
        tolerance = 1e-4 if recording.sample_rate else 0.03  # Printed times are rounded.
        if rate and allowed and not any(math.isclose(rate, r, rel_tol=tolerance) for r in allowed):
            told = "its header" if recording.sample_rate else "its time column, if in seconds,"
            raise InputError(
                f"{path}: {told} gives a sample rate of {allowed[0]:g} Hz, but {rate:g} Hz is"
                " expected (data.sample_rate)"
            )
        names = [key(recording.names[column]) for column in columns] if recording.names else []
        layout, line_end = recording.layout, recording.line_end
        return _File(values, columns, names, layout, line_end, recording.may_be_cut)

    def _fill_together(self, paths: Sequence[Path], usual: _File, target: np.ndarray) -> bool:
        """Parse the files in one go, if all are written like the usual one."""
        if (layout := usual.layout) is None:
            return False
        bodies = []
        for path in paths:
            if split_name(path.name)[1] not in TEXT_SUFFIXES:
                return False
            if (body := _body(plain_text(read_bytes(path)), layout, usual.line_end)) is None:
                return False
            bodies.append(body)
        channels = parse_grid(bodies, layout.delimiter, layout.decimal, layout.width, usual.columns)
        if channels is None or channels[0].shape[1] != target.shape[2]:
            return False
        with np.errstate(over="ignore"):
            for channel, values in enumerate(channels):
                np.multiply(values, self.scale, out=target[:, channel], casting="same_kind")
        return bool(np.isfinite(target).all())


def _like_usual(file: _File, usual: _File, path: Path) -> np.ndarray:
    check_shape(file.values, usual.values.shape, file.layout, path)
    if file.may_be_cut and usual.line_end:
        raise InputError(
            f"{path}: is cut short in its last number, which lacks decimals and the line end"
            " that the other files have"
        )
    if sorted(file.names) == sorted(set(usual.names)) and file.names != usual.names:
        return file.values[[file.names.index(name) for name in usual.names]]
    return file.values


def _body(data: bytes, layout: Layout, line_end: bool) -> memoryview | None:
    """Cut off the header and the last line end. Titles may differ, but not the column names."""
    end = len(data)
    while end and data[end - 1] in b"\r\n":
        end -= 1
    lines = io.BytesIO(data)
    header = [lines.readline() for _ in layout.header]
    named = layout.names_line
    if (line_end and end == len(data)) or (
        named is not None and header[named] != layout.header[named]
    ):
        return None
    return memoryview(data)[lines.tell() : end]


def check_shape(
    values: np.ndarray, usual: tuple[int, ...], layout: Layout | None, path: Path
) -> None:
    channels, samples = values.shape
    if channels != usual[0]:
        raise InputError(f"{path}: has {channels} channels, not the usual {usual[0]}")
    if samples == usual[1]:
        return
    cause = "it is cut short" if samples < usual[1] else "a bearing's snapshots need one length"
    above = layout.header[-1].decode(errors="replace").strip() if layout and layout.header else ""
    if layout and samples < usual[1] and any(map(NUMBER.fullmatch, split(above, layout.delimiter))):
        cause = f"line {len(layout.header)} is not all numbers: {above[:60]!r}"
    raise InputError(f"{path}: has {samples} samples, not the usual {usual[1]}: {cause}")
