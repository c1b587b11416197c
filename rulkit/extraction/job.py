"""One run's way from snapshots to a feature table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from rulkit.core import SPEED, FeatureTable, Run, Skipped, Snapshot
from rulkit.core.digests import release
from rulkit.errors import InputError
from rulkit.extraction.batches import read_batches
from rulkit.extraction.cache import Rows
from rulkit.extraction.code_digest import users_code, users_settings
from rulkit.extraction.feature_set import Features
from rulkit.extraction.gauges import GAUGES, gauges

# The keys of two of a job's arrays. Each of the others holds one kind of operating data.
_FEATURES = "all features"
_GAUGES = "all gauges"


class Pending(NamedTuple):
    """A snapshot that has been read, and waits to be measured."""

    job: "Job"
    row: int
    snapshot: Snapshot


class Job:
    """The extraction of one run."""

    error: InputError | None = None
    """What stopped the whole run."""

    def __init__(
        self, run: Run, features: Features, device: torch.device, inspect: bool = True
    ) -> None:
        self.run, self.features, self.device, self.inspect = run, features, device, inspect
        self.rows = Rows(run.stamps)
        self.lost: list[Skipped] = []
        """The snapshots that could not be read. The cause may pass, so it is never cached."""
        bearing = run.bearing
        self.users_features = users_code(features)
        rates = bearing.sample_rate, bearing.shaft_hz, bearing.geometry, bearing.fault_orders
        units = [channel.unit for channel in run.channels]
        self.facts = repr((bearing if self.users_features else rates, units))
        """All that is measured besides the samples. A user's features may use the whole bearing."""
        settings = features, users_settings(features), device.type, inspect
        self.key = repr((run.origin, self.facts, settings))
        """Names the run's entry in the cache."""
        self.code = release() + self.users_features + users_code(run.read)

    def read(self) -> Iterator[list[Pending]]:
        """Yield the snapshots that have not been measured in batches, and note the broken ones."""
        missing = np.flatnonzero(~self.rows.is_measured).tolist()
        for batch in read_batches(self.run, missing, self.device, self.features.any_length):
            waiting = []
            for index, one in batch.items():
                if isinstance(one, Snapshot):
                    waiting.append(Pending(self, index, one))
                else:
                    self.lost.append(Skipped(str(one), 1, float(self.run.age_s[index])))
            yield waiting

    def measured(
        self, snapshots: Sequence[Snapshot]
    ) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
        """Return the features' names, and the features and gauges of snapshots of one shape."""
        bearing = self.run.bearing
        arrays, operating = zip(*snapshots, strict=True)
        samples = torch.from_numpy(np.stack(arrays)).to(self.device, torch.float32)
        if self.users_features and not self.rows.names:
            self.features.check_causal(samples[:1], bearing)
        names, values = self.features(samples, bearing)
        rpm = values.new_tensor([one.get(SPEED, np.nan) for one in operating])
        signal = gauges(samples, bearing, self.run.channels, rpm, self.inspect)
        stacked = torch.stack([*signal.values()], -1)
        return names, values.numpy(force=True), stacked.numpy(force=True)

    def add(
        self, one: Pending, names: tuple[str, ...], values: np.ndarray, signal: np.ndarray
    ) -> None:
        """Keep what was measured of a snapshot."""
        rows = self.rows
        if rows.names and (rows.names, rows.arrays[_GAUGES].shape[1:]) != (names, signal.shape):
            name = self.run.bearing.name
            self.error = InputError(f"{name}: its snapshots differ in channels or features")
        else:
            rows.names = names
            rows.put(one.row, {_FEATURES: values, _GAUGES: signal, **one.snapshot.operating})

    def table(self) -> FeatureTable:
        """Return the measured rows as a table."""
        run = self.run
        names = self.rows.names
        known = self.rows.is_measured
        arrays = {key: torch.from_numpy(array) for key, array in self.rows.measured().items()}
        nothing = torch.empty(0, 0)
        values = arrays.pop(_FEATURES, nothing)
        signal = arrays.pop(_GAUGES, nothing)
        # A life does not get shorter because its last files are broken.
        end_s = float(run.age_s[-1]) if run.bearing.failed and not known[-1:].all() else None
        roles, units = self.features.meanings(names, run.channels)
        return FeatureTable(
            run.bearing,
            torch.from_numpy(run.age_s[known]).double(),
            names,
            values,
            dict(zip(GAUGES, signal.unbind(-1), strict=False)),
            channels=run.channels,
            units={**units, **run.units},
            operating=arrays,
            time_s=None if run.time_s is None else torch.from_numpy(run.time_s[known]).double(),
            zoned=run.zoned,
            life_s=run.life_s or end_s,
            skipped=(*run.skipped, *self.lost),
            any_length=self.features.any_length,
            roles={**roles, **run.roles},
            ignored=run.ignored,
        )


def measure(waiting: list[Pending]) -> None:
    """Measure the snapshots in as few batches as they allow, and give each job its rows."""
    batches: dict[object, list[Pending]] = defaultdict(list)
    for one in waiting:
        batches[one.job.facts, one.snapshot.samples.shape].append(one)
    for batch in batches.values():
        jobs, _, snapshots = zip(*batch, strict=True)
        try:
            names, values, signals = jobs[0].measured(snapshots)
        except InputError as error:
            # The error names the first bearing of the batch, so the others are measured again.
            jobs[0].error = error
            for job in set(jobs) - {jobs[0]}:
                measure([one for one in batch if one.job is job])
            continue
        for one, row, signal in zip(batch, values, signals, strict=True):
            one.job.add(one, names, row, signal)
