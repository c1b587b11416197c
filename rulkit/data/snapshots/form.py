"""What one file settles for all that are written like it: its channels, rate and length."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rulkit.core import SPEED, Channel, units
from rulkit.core.roles import OPERATING, VIBRATION
from rulkit.data.description import Description, column_line
from rulkit.data.snapshots.columns import described, find, labels
from rulkit.data.snapshots.operating import Reading, summed_up
from rulkit.errors import InputError, some
from rulkit.io.recording import MAX_CHANNELS, NO_VALUES, Recording
from rulkit.io.stated import rate_of
from rulkit.io.times import unix_seconds

_SLOWEST_HZ = 100
"""Times without a unit count as seconds if that gives at least this rate."""


class Form:
    """The meaning of a file's columns. ``listed`` picks the channels, by name or position."""

    def __init__(
        self,
        path: Path,
        recording: Recording,
        stated: Description,
        listed: Sequence[int | str],
    ) -> None:
        header, arrays, facts = recording[:3]
        chosen = [place for item in listed if (place := find(header, item)) is not None]
        if len(set(chosen)) < len(listed):
            raise InputError(
                f"{path}: needs the columns {some(listed)}, but has {some(labels(header))}"
            )
        self.columns = described(recording, stated.columns, chosen, path)
        self.places = chosen or self._with_role(VIBRATION)
        """Where the channels stand among the columns."""
        self.operating = self._with_role(*OPERATING)
        self.clocks = [] if facts.rate else self._with_role("time")[:1]
        """Where the samples' times stand, if the rate comes from them."""
        # A unit that the user gives with a scale is that of the scaled samples.
        unit = facts.unit or (stated.scale in (None, 1) and stated.unit) or ""
        self.channels = tuple(
            Channel(str(column.name), units.canonical(column.unit or unit))
            for column in map(self.columns.__getitem__, self.places)
        )
        lengths = {len(arrays[place]) for place in self.places}
        self.length = min(lengths, default=0)
        if len(lengths) > 1 or self.length < 2 or len(self.places) > MAX_CHANNELS:
            raise InputError(
                f"{path}: {len(self.places)} columns look like vibration; expected 1 to"
                f" {MAX_CHANNELS}, of one length and not cut short",
                line=column_line("2", role="ignore" if lengths else VIBRATION),
            )
        self.own_rate = self.rate_in(recording)
        self.is_in_hz = all(
            self.columns[place].unit or self.own_rate >= _SLOWEST_HZ for place in self.clocks
        )
        """If not, the file's own rate serves only to compare it with the others."""
        self.rate = stated.sample_rate or (self.is_in_hz and self.own_rate) or None
        self.operating_data = self.readings(recording)
        # Runs stay open, so the samples must not be kept.
        self.known = recording._replace(arrays=[NO_VALUES] * len(arrays))

    def _with_role(self, *roles: str) -> list[int]:
        return [place for place, column in enumerate(self.columns) if column.role in roles]

    def rate_in(self, recording: Recording) -> float:
        """Return the sample rate that a file of this form gives, or else 0."""
        for place in self.clocks:
            times = recording.arrays[place]
            unit = self.columns[place].unit or ""
            if len(times) > 1 and 0 < (span := times[-1] - times[0]) < np.inf:
                if times[0] > 1e9 and (seconds := unix_seconds(times[:1])[0]) > 0:
                    span, unit = span * (seconds / times[0]), "s"  # Its size tells its unit.
                return rate_of(span / (len(times) - 1), unit)
        return recording.stated.rate or 0

    def readings(self, recording: Recording) -> dict[str, Reading]:
        """Return the operating data of such a file. Of two with one name, the first counts."""
        found = []
        for place in self.operating:
            values = recording.arrays[place]
            column = self.columns[place]
            if len(values := values[np.isfinite(values)]):
                found.append(
                    summed_up(column.name or f"column {place + 1}", column, values, self.rate)
                )
        if (rpm := recording.stated.rpm) is not None:
            found.append(Reading(SPEED, rpm, "rpm", "speed"))
        return {reading.name: reading for reading in reversed(found)}
