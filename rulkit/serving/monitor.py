"""Following one bearing live."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rulkit.core import Bearing, State
from rulkit.errors import InputError
from rulkit.serving import storage
from rulkit.serving.input_form import InputForm, RowStamp
from rulkit.serving.predictor import Predictor

LONGEST_GAP_S = 25 * 365.25 * 86400
"""No bearing waits this long for a snapshot, and every Unix time since 1995 is larger."""
FIRST_AGE_S = 1.0
Moment = datetime | str | float
"""A date and time, its ISO 8601 text, or Unix seconds."""


@dataclass
class Monitor:
    """Predicts one bearing a snapshot at a time, with the same code as ``predict``.

    Get one from :meth:`Model.monitor`. Its state is bounded, so the cost of a snapshot does not
    grow with the history.
    """

    model: Predictor = field(repr=False)
    bearing: Bearing
    age_s: float = 0.0
    """The age at the last snapshot."""
    state: State = field(default_factory=dict, repr=False)
    start_s: float | None = None
    """When the bearing was fitted, in seconds since 1970."""
    zoned: bool = False
    input_form: InputForm = field(default_factory=InputForm, repr=False)

    def update(
        self,
        snapshot: Any,
        age_s: float | None = None,
        *,
        time: Moment | None = None,
        operating: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Return the next row of ``predictions.csv``, with its ``status`` and ``reason``.

        A snapshot is an array ``(channels, samples)``, or a mapping from column names to numbers.
        What is None or NaN is passed over, and so is what a quality flag such as ``Bad`` speaks of.
        A flag in numbers counts only if the model's description lists its ``good`` codes. Give the
        snapshot's age, its time, or both. One that is refused leaves the monitor as it was.
        """
        stamp = self._stamp(age_s, time)
        row, input_form = self.input_form.read(stamp, snapshot, operating or {}, self.model)
        outcome, self.state = self.model.step(self.state, row)
        if stamp.time_s is not None:
            self.start_s = stamp.time_s - stamp.age_s
        self.age_s = stamp.age_s
        self.zoned = stamp.zoned
        self.input_form = input_form
        return {name: cells[0] for name, cells in outcome.columns().items()}

    def _stamp(self, age_s: float | None, time: Moment | None) -> RowStamp:
        """Complete an age and a time from each other, as far as the start is known."""
        time_s, zoned = seconds_of(time, self.zoned)
        if self.start_s is not None and zoned != self.zoned:
            raise InputError(
                f"time={time}: give a zone with every time and the start, or with none"
            )
        if age_s is None:
            if time_s is None:
                raise InputError("give the snapshot's age_s, or its time")
            if self.start_s is None:
                age_s = self.age_s + (self.model.reader.get("interval_s") or FIRST_AGE_S)
            else:
                age_s = time_s - self.start_s
        elif time_s is None and self.start_s is not None:
            time_s = self.start_s + age_s
        if not 0 < age_s - self.age_s <= LONGEST_GAP_S:
            raise InputError(
                f"age_s={age_s}: expected an age after {self.age_s:g}, or a time after the start"
                " and the last snapshot. Ages count from the fitting, so pass a Unix time as time="
            )
        return RowStamp(self.bearing, float(age_s), time_s, zoned)

    def save(self, path: str | Path) -> None:
        """Write the state, for :meth:`Model.restore_monitor`. A crash leaves the old file whole."""
        storage.write(path, "monitor", vars(self) | {"model": self.model.identifier})


def seconds_of(moment: Moment | None, zoned: bool = False) -> tuple[float | None, bool]:
    """Return the seconds since 1970, and whether they are UTC rather than a wall clock.

    Without a moment, ``zoned`` stays as it is.
    """
    if moment is None:
        return None, zoned
    if isinstance(moment, int | float) and math.isfinite(moment):
        return float(moment), True
    try:
        parsed = datetime.fromisoformat(str(moment))
    except ValueError:
        raise InputError(f"{moment!r}: expected a datetime, ISO 8601 or Unix seconds") from None
    zoned = parsed.utcoffset() is not None
    return (parsed if zoned else parsed.replace(tzinfo=UTC)).timestamp(), zoned
