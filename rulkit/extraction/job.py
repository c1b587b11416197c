"""One run's way from snapshots to a feature table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch

from rulkit.core import SPEED, FeatureTable, Run, Skipped, Snapshot
from rulkit.errors import InputError
from rulkit.extraction.batches import read_batches
from rulkit.extraction.cache import Columns, Rows
from rulkit.extraction.code_digest import own_code, users_code, users_settings
from rulkit.extraction.feature_set import Features
from rulkit.extraction.gauges import gauges
from rulkit.io.disk import Unreachable


class Pending(NamedTuple):
    """A snapshot that has been read, and waits to be measured."""

    job: "Job"
    stamp: str
    snapshot: Snapshot


class Job:
    """The extraction of one run."""

    def __init__(
        self, run: Run, features: Features, device: torch.device, inspect: bool = True
    ) -> None:
        self.run, self.features, self.device, self.inspect = run, features, device, inspect
        self.rows, self.has_read = Rows(), False
        self.error: InputError | None = None
        """What stopped the whole run."""
        self.unreachable: dict[str, str] = {}
        """Why these snapshots could not be read. The cause may pass, so it is not cached."""
        bearing, units = run.bearing, [channel.unit for channel in run.channels]
        self.facts = repr(
            (bearing.sample_rate, bearing.shaft_hz, bearing.geometry, bearing.fault_orders, units)
        )
        """All that our features and gauges use besides the samples."""
        self.key = repr(
            (run.origin, self.facts, features, users_settings(features), device.type, inspect)
        )
        """Names the run's entry in the cache."""
        self.users_features, self.users_reader = users_code(features), users_code(run.read)
        self.code = own_code() + self.users_features + self.users_reader

    @cached_property
    def stamps(self) -> list[str]:
        return list(self.run.stamps)

    def read(self) -> Iterator[list[Pending]]:
        """Yield the snapshots that ``rows`` lacks, in batches, and note those that are broken."""
        run, stamps, broken = self.run, self.stamps, self.rows.broken
        absent = np.flatnonzero(self.rows.places(stamps) < 0).tolist()
        missing = [index for index in absent if stamps[index] not in broken]
        for snapshots, errors in read_batches(run, missing, self.device, self.features.any_length):
            self.has_read = True
            for index, error in errors.items():
                # An error from the operating system or from a user's own source may be temporary,
                # so it is not cached.
                may_pass = isinstance(error, Unreachable) or self.users_reader
                (self.unreachable if may_pass else broken)[stamps[index]] = str(error)
            yield [Pending(self, stamps[index], one) for index, one in snapshots.items()]

    def measured(self, snapshots: list[Snapshot]) -> tuple[tuple[str, ...], Columns]:
        """Return the features' names, and the features and gauges of snapshots of one shape."""
        bearing = self.run.bearing
        samples = torch.from_numpy(np.stack([one.samples for one in snapshots]))
        samples = samples.to(self.device, torch.float32)
        if not self.rows.stamps and self.users_features:
            self.features.check_causal(samples[:1], bearing)
        names, values = self.features(samples, bearing)
        speeds = _operating(snapshots).get(SPEED)
        rpm = None if speeds is None else torch.from_numpy(speeds).to(self.device)
        signal = gauges(samples, bearing, self.run.channels, rpm, self.inspect)
        columns = {"values": values} | {f"signal {name}": gauge for name, gauge in signal.items()}
        return names, {name: tensor.cpu().numpy() for name, tensor in columns.items()}

    def add(self, batch: list[Pending], names: tuple[str, ...], columns: Columns) -> None:
        """Keep the measured rows of some snapshots, with their operating data."""
        rows, channels = self.rows, columns["signal std"].shape[1]
        if rows.parts and (names, channels) != (rows.names, rows.parts[0]["signal std"].shape[1]):
            name = self.run.bearing.name
            self.error = InputError(f"{name}: its snapshots differ in channels or features")
        for name, values in _operating([one.snapshot for one in batch]).items():
            columns[f"operating {name}"] = values
        rows.names = names
        rows.stamps += [one.stamp for one in batch]
        rows.parts.append(columns)

    def table(self) -> FeatureTable:
        """Join the rows in the run's order."""
        run, rows, stamps = self.run, self.rows, self.stamps
        known, why = rows.keep(stamps), rows.broken | self.unreachable
        lost = [Skipped(why[stamps[i]], 1, float(run.age_s[i])) for i in np.flatnonzero(~known)]
        sections: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, array in (rows.parts[0] if rows.parts else {}).items():
            section, _, name = key.partition(" ")
            sections[section][name] = torch.from_numpy(array)
        # A life does not get shorter because its last files are broken.
        end_s = float(run.age_s[-1]) if run.bearing.failed and not known[-1:].all() else None
        roles, units = self.features.meanings(rows.names, run.channels)
        return FeatureTable(
            run.bearing,
            torch.from_numpy(run.age_s[known]),
            rows.names,
            sections["values"].get("", torch.empty(0, 0)),
            sections["signal"],
            channels=run.channels,
            units={**units, **run.units},
            operating=sections["operating"],
            time_s=None if run.time_s is None else torch.from_numpy(run.time_s[known]),
            zoned=run.zoned,
            life_s=run.life_s or end_s,
            skipped=(*run.skipped, *lost),
            any_length=self.features.any_length,
            roles={**roles, **run.roles},
            ignored=run.ignored,
        )


def measure(waiting: Iterable[Pending]) -> None:
    """Measure the snapshots in as few batches as they allow, and give each job its rows."""
    batches: dict[object, list[Pending]] = defaultdict(list)
    for one in waiting:
        # A user's features may use anything about their bearing, so they share no batch.
        owner = one.job if one.job.users_features else one.job.facts
        batches[owner, one.snapshot.samples.shape].append(one)
    for batch in batches.values():
        parts = [list(part) for _, part in groupby(batch, lambda one: one.job)]
        try:
            names, columns = batch[0].job.measured([one.snapshot for one in batch])
        except InputError as error:
            # The error names the first bearing of the batch, so the others are measured again.
            batch[0].job.error = error
            for part in parts[1:]:
                measure(part)
            continue
        start = 0
        for part in parts:
            end = start + len(part)
            part[0].job.add(
                part, names, {name: array[start:end] for name, array in columns.items()}
            )
            start = end


def _operating(snapshots: list[Snapshot]) -> Columns:
    """Return an array for each kind of operating data, with NaN where a snapshot lacks it."""
    return {
        name: np.array([one.operating.get(name, np.nan) for one in snapshots], float)
        for name in dict.fromkeys(name for one in snapshots for name in one.operating)
    }
