"""What every reader gives: a bearing, and its snapshots or its ready-made features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from torch import Tensor

from rulkit.errors import InputError


@dataclass(frozen=True)
class Bearing:
    """What is known of a bearing besides its vibration."""

    name: str
    condition: str = ""
    """Its operating condition; empty if unknown."""
    failed: bool = True
    """Whether its last snapshot is the end of its life. If not, the life is censored."""
    sample_rate: float | None = None
    shaft_hz: float | None = None
    geometry: tuple[float, ...] | None = None
    """Ball count, ball diameter, pitch diameter (same unit) and contact angle in degrees."""
    group: str = ""
    """Shared by bearings that ran in one recording. One is never tested on a fit to another."""

    def tells_of(self, other: "Bearing") -> bool:
        return bool(self.group) and self.group == other.group

    @property
    def simulated(self) -> bool:
        """The simulator's names say so, also once its bearings are written as files."""
        return self.name.startswith("simulated")


@dataclass(frozen=True)
class Run:
    """One bearing's snapshots in time order, read on demand."""

    bearing: Bearing
    age_s: np.ndarray
    """Float64, positive and increasing."""
    origin: str
    """Tells this run from every other: where it lies, and which columns are read."""
    stamps: Sequence[str]
    """One per snapshot. A stamp changes whenever its snapshot may have."""
    read: Callable[[Sequence[int]], np.ndarray]
    """Snapshot indices -> finite float32 ``(snapshots, channels, samples)``, or an InputError."""
    folder: str = ""
    """Where its files lie, if other bearings may be in the same ones."""


@dataclass(frozen=True)
class FeatureTable:
    """One bearing's features, a row per snapshot in time order. Tensors are float64."""

    bearing: Bearing
    age_s: Tensor
    names: tuple[str, ...]
    values: Tensor
    """``(rows, len(names))``"""
    signal: Tensor | None = None
    """``(rows, channels, 4)``: the raw signal's peak, standard deviation, clipped share and length.
    None for ready-made features."""

    def __len__(self) -> int:
        return len(self.age_s)

    def __getitem__(self, rows: slice | Tensor) -> "FeatureTable":
        signal = None if self.signal is None else self.signal[rows]
        return replace(self, age_s=self.age_s[rows], values=self.values[rows], signal=signal)

    def columns(self, names: Sequence[str]) -> Tensor:
        """Return the values of these columns, in this order."""
        places = {name: place for place, name in enumerate(self.names)}
        if missing := [name for name in names if name not in places]:
            raise InputError(f"{self.bearing.name} lacks the features {', '.join(missing[:8])}")
        return self.values[:, [places[name] for name in names]]

    @property
    def life_fraction(self) -> Tensor:
        """The truth for a whole, failed run. Slice this, not the table."""
        return self.age_s / self.age_s[-1]

    @property
    def rul_s(self) -> Tensor:
        """The truth for a whole, failed run. Slice this, not the table."""
        return self.age_s[-1] - self.age_s


class Source(Protocol):
    """A data set: a frozen dataclass whose fields are its JSON-ready reader settings."""

    def names(self) -> list[str]:
        """List the bearings present, without reading their snapshots."""

    def open(self, name: str) -> Run | FeatureTable:
        """Open one bearing. A fault in another bearing does not matter here."""
