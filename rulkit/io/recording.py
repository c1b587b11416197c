"""What a snapshot file holds, whatever its format."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from rulkit.io.header import Header
from rulkit.io.stated import Stated
from rulkit.io.text import TextLayout

MAX_SNAPSHOT_BYTES = 256 << 20
MAX_CHANNELS = 64
NO_VALUES = np.empty(0)


@dataclass(frozen=True, match_args=False)
class Spelling(Protocol):
    """What a description says of how text files are written. The rest is worked out."""

    decimal: str | None
    delimiter: str | None
    header_line: int | None
    waveform: str | None


class Recording(NamedTuple):
    """A file's columns, or the channels of an instrument's file, before they are given roles."""

    header: Header
    arrays: Sequence[np.ndarray]
    """Real numbers for each column, with NaN for a bad cell. One that holds none is empty."""
    stated: Stated = Stated()
    layout: TextLayout | None = None
    """This and the fields below are for delimited text."""
    waveform: str | None = None
    """How it holds the samples: in ``columns``, ``rows`` or ``lines``, or ``folded``."""
    top: bytes = b""
    ending: bytes = b"\n"
    """The bytes before the first row of samples, and after the last."""


def unnamed(arrays: Sized) -> Header:
    """Return the header of so many columns without headings."""
    return Header.of([""] * len(arrays))


@np.errstate(invalid="ignore")  # Infinite samples are reported later.
def ticks_evenly(times: np.ndarray) -> bool:
    """Whether values rise as a clock does: in even steps or, if it is rounded, in many."""
    steps = np.diff(times[~np.isnan(times)].astype(float))
    return len(steps) > 16 and 0 <= steps.min() <= steps.max() < max(
        3 * steps.min(), steps.sum() / 100
    )
