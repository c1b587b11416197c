"""Reading one bearing's files by the form of its usual one, and refusing those that do not fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rulkit.core import Reader, Snapshot, units
from rulkit.core.channels import matching
from rulkit.core.run import OtherLength
from rulkit.data.description import Description
from rulkit.data.snapshots.form import Form
from rulkit.errors import InputError
from rulkit.io.formats import open_recording
from rulkit.io.formats.delimited import text_alike
from rulkit.io.recording import Recording

_GROUP_CELLS = 3 << 19
"""This many in one call to the parser hide the cost of the call. More gain nothing."""
_SHORTEST_RECORD = 256
"""Analysers record no fewer samples, so a file with fewer than that is cut short."""
_UNEVEN_PERCENT = 3
"""How much the lengths of snapshots may differ, since timed loggers stop a little early or late."""
_RATE_TOLERANCE = 0.01
_ROUNDED_RATE_TOLERANCE = 0.03
"""This is for a sample rate that is worked out from rounded times."""


@dataclass
class SnapshotReader(Reader):
    """A run's ``read``. The bearing's usual file sets the channels, length and rate of them all."""

    folder: Path
    files: Sequence[str]
    stated: Description
    listed: Sequence[int | str] = ()
    """The channels, by name or position from 1, if they are chosen."""
    opener: Callable[[Path, Description], Recording] = open_recording
    samples: int | None = None
    """Every file's exact length, if a data set prescribes it."""

    @cached_property
    def usual(self) -> Form:
        """The form of the first file that another one fits, or else of the soundest one seen.

        The files that are tried lie far apart, since broken and trial recordings come in a row.
        """
        count = len(self.files)
        seen: list[Form] = []
        errors = []
        spread = (0, count // 2, count - 1, *(2**power for power in range(count.bit_length())))
        for file in dict.fromkeys(self.files[index % count] for index in spread):
            path = self.folder / file
            # A file without its last line end may be cut, unless others lack theirs too.
            for form in [form for form in seen if form.known.ending] or seen[1:]:
                if isinstance(self._group(form, [path])[0], Snapshot):
                    return form
            try:
                recording = self.opener(path, self.stated)
                self._snapshot(
                    path, recording, form := Form(path, recording, self.stated, self.listed)
                )
                seen.append(form)
            except InputError as error:
                errors.append(error)
        if not seen:
            raise errors[0]
        return max(seen, key=_soundness)

    def each(self, indices: Sequence[int]) -> list[Snapshot | InputError]:
        usual = self.usual
        paths = [self.folder / self.files[index] for index in indices]
        size = _GROUP_CELLS // (usual.length * len(usual.columns)) or 1
        groups = (paths[start : start + size] for start in range(0, len(paths), size))
        return [snapshot for group in groups for snapshot in self._group(usual, group)]

    def _group(self, usual: Form, paths: list[Path]) -> list[Snapshot | InputError]:
        """Read together the files that are just like the usual one, and any other alone."""
        found: list[Snapshot | InputError] = []
        alike = text_alike(
            paths, usual.known, sorted(usual.places + usual.operating + usual.clocks)
        )
        for path in paths:
            try:
                recording = alike.get(path) or self.opener(path, self.stated)
                found.append(self._snapshot(path, recording, usual))
            except InputError as error:
                found.append(error.with_traceback(None))
        return found

    def _snapshot(self, path: Path, recording: Recording, usual: Form) -> Snapshot:
        """Give a file the usual channels and units, or raise the reason why it does not fit."""
        form = usual
        if _outline(recording) != _outline(usual.known):
            form = Form(path, recording, self.stated, self.listed)
        rate = form.rate_in(recording)
        expected = (form.is_in_hz and self.stated.sample_rate) or usual.own_rate
        tolerance = _ROUNDED_RATE_TOLERANCE if form.clocks else _RATE_TOLERANCE
        if rate and expected and abs(rate / expected - 1) > tolerance:
            raise InputError(
                f"{path}: its sample rate is {rate:g} Hz, but {expected:g} Hz is stated or usual"
            )
        if usual.known.ending and not recording.ending:  # Some loggers never write one.
            raise InputError(f"{path}: is cut short in its last number, or lacks its line end")
        operating = {}
        for name, reading in form.readings(recording).items():
            unit = usual.operating_data.get(name, reading).unit
            operating[name] = reading.value * (units.factor(reading.unit, unit) or 1)
        snapshot = Snapshot(self._samples(path, recording, form, usual), operating)
        length = snapshot.samples.shape[1]
        expected = self.samples or usual.length
        if abs(length - expected) <= (0 if self.samples else expected // 100 * _UNEVEN_PERCENT):
            return snapshot
        message = f"{path}: has {length} samples, not the usual {expected}"
        if self.samples or length < min(expected, _SHORTEST_RECORD) or not recording.ending:
            raise InputError(f"{message}: it is cut short, or damaged")
        raise OtherLength(f"{message}; only the forecaster can use it", snapshot)

    @np.errstate(over="ignore")  # A sample that is too large is reported as an error.
    def _samples(self, path: Path, recording: Recording, form: Form, usual: Form) -> np.ndarray:
        order, factors = matching(form.channels, usual.channels, f"{path}:", "the usual file")
        if (unit := form.channels[0].unit) and not usual.channels[0].unit:
            raise InputError(f"{path}: is in {unit}, unlike the others", line=f'unit = "{unit}"')
        channels = [recording.arrays[form.places[place]] for place in order]
        if len(set(map(len, channels))) > 1:
            raise InputError(f"{path}: is damaged: its channels differ in length")
        samples = np.array(channels, np.float32)
        samples *= np.array(factors, np.float32)[:, None] * (self.stated.scale or 1)
        if not np.isfinite(samples).all():
            row = np.isfinite(samples).all(0).argmin()
            raise InputError(
                f"{path}: is damaged or cut short: sample {row + 1} is no finite number"
            )
        return samples


def _soundness(form: Form) -> tuple[bool, bool, int]:
    """Prefer a file that ends its last line, then one that states a unit, and then a long one."""
    return bool(form.known.ending), bool(form.channels[0].unit), form.length


def _outline(recording: Recording) -> tuple[object, ...]:
    """Files that agree in this have one form."""
    return recording.header.headings, recording.header.units, recording.stated.unit
