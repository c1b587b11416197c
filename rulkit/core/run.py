"""A bearing's raw recordings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rulkit.core.bearing import Bearing
from rulkit.core.channels import Channel, matching
from rulkit.errors import InputError


class Skipped(NamedTuple):
    """Input that was passed over."""

    message: str
    """Names the file, row or column, and the cause."""
    snapshots: int = 0
    """How many whole snapshots or rows it cost."""
    age_s: float | None = None
    """The age of the newest of those, if known."""


class Snapshot(NamedTuple):
    """One recording."""

    samples: np.ndarray
    """Finite float32 ``(channels, samples)``."""
    operating: Mapping[str, float] = {}
    """The speed, load and run flags during the snapshot."""


class OtherLength(InputError):
    """A sound recording that is longer or shorter than its bearing's others.

    Features that do not depend on the length, such as the forecaster's, use its ``snapshot``.
    """

    def __init__(self, message: str, snapshot: Snapshot) -> None:
        super().__init__(message)
        self.snapshot = snapshot


class Reader:
    """A run's ``read`` that also knows each snapshot's own length, operating data or fault."""

    each: Callable[[Sequence[int]], list[Snapshot | InputError]]
    """Returns each snapshot, or why it cannot be used."""

    def __call__(self, indices: Sequence[int]) -> np.ndarray:
        """Stack the snapshots, cut to the shortest of them."""
        arrays = []
        for snapshot in self.each(indices):
            if isinstance(snapshot, InputError):
                raise snapshot
            arrays.append(snapshot.samples)
        length = min((array.shape[1] for array in arrays), default=0)
        return np.array([array[:, :length] for array in arrays], np.float32)


@dataclass
class View(Reader):
    """Reads through another ``read``, whose code the cache must still see."""

    __wrapped__: Callable[[Sequence[int]], np.ndarray]
    each: Callable[[Sequence[int]], list[Snapshot | InputError]]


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
    channels: tuple[Channel, ...] = ()
    """Empty if nothing is known of them."""
    time_s: np.ndarray | None = None
    """As in a :class:`FeatureTable`, and so are the fields below."""
    zoned: bool = False
    life_s: float | None = None
    skipped: tuple[Skipped, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    """Of the operating data. The features get theirs from their definitions."""
    ignored: Mapping[str, str] = field(default_factory=dict)

    def each(self, indices: Sequence[int]) -> list[Snapshot | InputError]:
        """Return each snapshot, or why it cannot be used: a broken one costs only itself."""
        if isinstance(self.read, Reader):
            return self.read.each(indices)
        try:
            return list(map(Snapshot, np.asarray(self.read(indices))))
        except InputError as error:
            return [error] if len(indices) < 2 else [self.each([index])[0] for index in indices]

    def subset(self, indices: Sequence[int]) -> "Run":
        """Return the run with these snapshots alone. Their ages stay as they are.

        Extract it without a ``cache_dir``, since the cache forgets the snapshots that a run lacks.
        """
        rows = list(indices)
        return replace(
            self,
            age_s=self.age_s[rows],
            stamps=[self.stamps[row] for row in rows],
            read=View(self.read, lambda places: self.each([rows[place] for place in places])),
            time_s=None if self.time_s is None else self.time_s[rows],
        )

    def matched(self, channels: Sequence[Channel], other: str, *owners: str) -> "Run":
        """Return the run with these channels, in their order and units, or refuse.

        ``other`` says whose they are, and ``owners`` name the bearings that they were taken from.
        """
        if not (channels and self.channels):
            return self
        name = self.bearing.name
        order, factors = matching(self.channels, channels, name, other, name, *owners)
        meant = tuple(
            replace(own, unit=own.unit and (theirs.unit or own.unit))
            for own, theirs in zip(map(self.channels.__getitem__, order), channels, strict=True)
        )
        run = self
        if order != list(range(len(self.channels))) or set(factors) != {1}:
            gains = np.array(factors, np.float32)[:, None]
            run = self.converted(lambda samples: samples[order] * gains, f"{order} {factors}")
        return replace(run, channels=meant)

    def converted(self, convert: Callable[[np.ndarray], np.ndarray], key: str) -> "Run":
        """Return the run with each snapshot's samples converted. ``key`` tells the cache how."""

        def one_converted(one: Any) -> Any:
            if isinstance(one, Snapshot):
                return Snapshot(convert(one.samples), one.operating)
            if isinstance(one, OtherLength):
                one.snapshot = one_converted(one.snapshot)
            return one

        read = View(self.read, lambda indices: list(map(one_converted, self.each(indices))))
        return replace(self, origin=f"{self.origin} {key}", read=read)
