"""Judging one file: whether it is sound in itself, and whether it is like its bearing's others."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rulkit.core import Channel, units
from rulkit.core.channels import matching
from rulkit.core.roles import OPERATING, VIBRATION
from rulkit.data.description import Column, Description, column_line
from rulkit.data.snapshots import operating
from rulkit.data.snapshots.columns import described, find_all, find_time_column
from rulkit.errors import InputError
from rulkit.io.formats.alike import AlikeFiles
from rulkit.io.recording import MAX_CHANNELS, Recording, Spelling
from rulkit.io.stated import Stated

_RATE_TOLERANCE = 0.01
_ROUNDED_RATE_TOLERANCE = 0.03
"""The wider tolerance for a sample rate that is worked out from rounded times."""
_UNEVEN_PERCENT = 3
"""How much the lengths of snapshots may differ, since timed loggers stop a little early or late."""
_LARGEST = np.finfo(np.float32).max

Arrays = np.ndarray | list[np.ndarray]
"""A file's channels, and then its operating data."""


class Settings(NamedTuple):
    """How to read a bearing's files."""

    description: Description
    channels: Sequence[int | str] = ()
    """By name or position from 1, if the user has listed them."""
    headings: Sequence[str] = ()
    """The channels' names in a data set. Where a file has them, they overrule positions."""
    shape: tuple[int, int] | None = None
    """Every file's columns and samples, if a data set prescribes them."""


def spelling_of(stated: Description) -> Spelling:
    """Return what a description says of how text files are written."""
    return Spelling(stated.decimal, stated.delimiter, stated.header_line, stated.waveform)


class File:
    """A recording whose signals have their roles. Those of the ``usual`` file hold if they can."""

    def __init__(
        self, path: Path, recording: Recording, settings: Settings, usual: "File | None" = None
    ) -> None:
        self.path, self.recording, self.settings = path, recording, settings
        signals, facts, stated = recording.signals, recording.stated, settings.description
        self.outline = [(signal.heading, signal.role, not len(signal.values)) for signal in signals]
        self.columns, self.places = self._roles(usual)
        """What each signal is, and where the channels stand among them."""
        self.operating = [i for i, column in enumerate(self.columns) if column.role in OPERATING]
        # A unit that the user gives with a scale is that of the scaled samples.
        unit = facts.unit or (stated.scale in (None, 1) and stated.unit) or ""
        self.channels = tuple(self._named(place, unit) for place in self.places)
        sizes = {(len(signals[i].values), signals[i].rate or facts.rate) for i in self.places}
        if len(sizes) != 1 or len(self.places) > MAX_CHANNELS:
            raise InputError(
                f"{path}: {len(self.places)} columns look like vibration; expected 1 to"
                f" {MAX_CHANNELS}, of one length and rate",
                line=column_line("2", role="ignore" if sizes else VIBRATION),
            )
        self.length, rate = sizes.pop()
        self._check_values()
        self.time_column = (
            None if rate or settings.shape else find_time_column(signals, self.length)
        )
        self.rates = self.time_column.rates if self.time_column else [rate] if rate else []
        """The sample rates that the file allows. Times without a unit allow several."""
        self.rate = stated.sample_rate or (self.time_column.rate if self.time_column else rate)
        self._check_rate(stated.sample_rate, "is the stated sample_rate")
        slack = _UNEVEN_PERCENT * (self.length // 100)
        self.lengths = range(self.length - slack, self.length + slack + 1)
        """Those that a file like this one may have."""
        if settings.shape:
            self.lengths = range(settings.shape[1], settings.shape[1] + 1)

    def _roles(self, usual: "File | None") -> tuple[list[Column], list[int]]:
        if usual and usual.outline == self.outline:
            return usual.columns, usual.places
        signals, settings, chosen = self.recording.signals, self.settings, []
        names = settings.headings or [channel.name for channel in (usual.channels if usual else ())]
        with suppress(InputError):
            chosen = find_all(signals, names, self.path) if all(names) else []
        if not chosen and settings.shape and len(signals) != settings.shape[0]:
            raise InputError(f"{self.path}: has {len(signals)} columns, not {settings.shape[0]}")
        chosen = chosen or find_all(signals, settings.channels, self.path)
        columns = described(signals, settings.description.columns, chosen, self.path)
        return columns, chosen or [i for i, c in enumerate(columns) if c.role == VIBRATION]

    def _named(self, place: int, default_unit: str = "") -> Channel:
        column, signal = self.columns[place], self.recording.signals[place]
        unit = units.canonical(column.unit or signal.unit or default_unit)
        return Channel(column.name or signal.name, unit)

    def arrays(self) -> list[np.ndarray]:
        """Return the channels, and then the operating data."""
        return [self.recording.signals[place].values for place in self.places + self.operating]

    def readings(self, arrays: Arrays, facts: Stated) -> dict[str, operating.Reading]:
        """Return the operating data of a file like this. Of two with one name, the first counts."""
        found = []
        for place, values in zip(self.operating, arrays[len(self.places) :], strict=True):
            named, rate = self._named(place), self.recording.signals[place].rate or self.rate
            column = replace(self.columns[place], unit=named.unit)
            found.append(
                operating.of_signal(named.name or f"column {place + 1}", column, values, rate)
            )
        found += operating.of_titles(facts, self.settings.description.columns)
        return {one.name: one for one in reversed(found) if math.isfinite(one.value)}

    def _check_values(self) -> None:
        """Name the first sample that is missing, or too large for single precision."""
        if self.length < 2:
            raise InputError(f"{self.path}: is cut short, or no snapshot: it has under two samples")
        for place, values in zip(self.places, self.arrays(), strict=False):
            if not (is_sound := np.abs(values) <= _LARGEST).all():
                row = is_sound.argmin()
                raise InputError(
                    f"{self.path}: is damaged or cut short: sample {row + 1} of column {place + 1}"
                    " is not a finite number"
                )

    def match(self, usual: "File") -> tuple[list[int], list[float]]:
        """Return the order and factors that give it the usual file's channels, or refuse it."""
        found = matching(self.channels, usual.channels, f"{self.path}:", usual.path.name)
        if self.channels[0].unit and not usual.channels[0].unit:
            raise InputError(
                f"{self.path}: is in {self.channels[0].unit}, but {usual.path.name} states no unit",
                line=f'unit = "{self.channels[0].unit}"',
            )
        if usual.rates and not self.settings.description.sample_rate:
            self._check_rate(usual.rates[0], f"is that of {usual.path.name}")
        if self.recording.line_end is False and (
            usual.recording.line_end or self.length < usual.lengths.start
        ):
            raise InputError(f"{self.path}: is cut short in its last number, or lacks its line end")
        return found

    def _check_rate(self, expected: float | None, whose: str) -> None:
        is_rounded = self.time_column or self.recording.stated.is_rounded
        tolerance = _ROUNDED_RATE_TOLERANCE if is_rounded else _RATE_TOLERANCE
        if expected and self.rates and min(abs(r / expected - 1) for r in self.rates) > tolerance:
            raise InputError(
                f"{self.path}: its sample rate is {self.rates[0]:g} Hz, but {expected:g} Hz {whose}"
            )

    def keep_as_usual(self) -> None:
        """Note what other files are compared with, and let go of the samples: runs stay open."""
        recording = self.recording
        self.operating_data = self.readings(self.arrays(), recording.stated)
        self.alike = AlikeFiles(
            self.path, recording, self.places + self.operating, self.time_column
        )
        signals = [signal._replace(values=signal.values[:1].copy()) for signal in recording.signals]
        self.recording = replace(recording, signals=signals)
