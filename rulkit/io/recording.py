"""What a snapshot file holds, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rulkit.io.header import Header
from rulkit.io.stated import Stated
from rulkit.io.text import TextLayout

MAX_SNAPSHOT_BYTES = 256 << 20
MAX_CHANNELS = 64
NO_VALUES = np.empty(0)


class Spelling(NamedTuple):
    """What the description says of how text files are written. The rest is worked out."""

    decimal: str | None = None
    delimiter: str | None = None
    header_line: int | None = None
    waveform: str | None = None


class Signal(NamedTuple):
    """A column of a file, or a channel of an instrument's file."""

    values: np.ndarray
    """Real numbers, with NaN for a bad cell; empty if it holds none. Times are in seconds."""
    heading: str = ""
    """The heading as the file spells it."""
    name: str = ""
    unit: str = ""
    rate: float | None = None
    """The sample rate, if the file states one for this signal."""
    role: str = ""
    """The role, if the file's own fields give one."""


class TimeColumn(NamedTuple):
    """A column that gives the time of each sample."""

    place: int
    step: float
    """The time from one sample to the next, in the column's own unit."""
    rates: list[float]
    """The sample rates that it allows: several, if its unit is unknown."""
    rate: float | None
    """Times without a unit count as seconds, if that gives a rate for vibration."""


@dataclass(frozen=True)
class Recording:
    """A file's signals, before they are given roles."""

    signals: Sequence[Signal]
    stated: Stated = field(default_factory=Stated)
    layout: TextLayout | None = None
    """How the file is laid out, if it is delimited text."""
    waveform: str | None = None
    """How such text holds the samples: in ``columns``, ``rows`` or ``lines``, or ``folded``."""
    line_end: bool | None = None
    """Whether it ends with a line end, if it is text."""


def signals_of(header: Header, arrays: Sequence[np.ndarray]) -> list[Signal]:
    """Name the arrays. Headings that only count the columns, as pandas' do, are no names."""
    counted = all(not name or name.isdecimal() for name in header.names)
    names = [""] * len(arrays) if counted else header.names
    return list(map(Signal, arrays, header.headings, names, header.units))
