"""One run's way from snapshots to a feature table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rulkit.core import SPEED, FeatureTable, Run, Skipped, Snapshot
from rulkit.core.digests import release
from rulkit.errors import InputError
from rulkit.extraction.batches import read_batches
from rulkit.extraction.cache import Row, Rows
from rulkit.extraction.code_digest import users_code, users_settings
from rulkit.extraction.feature_set import Features
from rulkit.extraction.gauges import GAUGES, gauges
from rulkit.io.disk import Unreachable


class Pending(NamedTuple):
    """A snapshot that has been read, and waits to be measured."""

    job: "Job"
    stamp: str
    snapshot: Snapshot


@dataclass(eq=False)
class Job:
    """The extraction of one run."""

    run: Run
    features: Features
    device: torch.device
    inspect: bool = True
    rows: Rows = field(default_factory=Rows)
    error: InputError | None = None
    """What stopped the whole run."""
    unreachable: dict[str, str] = field(default_factory=dict)
    """Why these snapshots could not be read. The cause may pass, so it is not cached."""

    def __post_init__(self) -> None:
        run, features = self.run, self.features
        bearing = run.bearing
        rates = bearing.sample_rate, bearing.shaft_hz, bearing.geometry, bearing.fault_orders
        self.facts = repr((rates, [channel.unit for channel in run.channels]))
        """All that our features and gauges use besides the samples."""
        settings = features, users_settings(features), self.device.type, self.inspect
        self.key = repr((run.origin, self.facts, settings))
        """Names the run's entry in the cache."""
        self.users_features = users_code(features)
        self.users_reader = users_code(run.read)
        self.code = release() + self.users_features + self.users_reader

    @cached_property
    def stamps(self) -> list[str]:
        return list(self.run.stamps)

    def missing(self) -> list[int]:
        """Return the indices of the snapshots that have not been looked at."""
        seen = {*self.rows.measured, *self.rows.broken}
        return [index for index, stamp in enumerate(self.stamps) if stamp not in seen]

    def read(self, indices: list[int]) -> Iterator[list[Pending]]:
        """Yield these snapshots in batches, and note those that are broken."""
        for batch in read_batches(self.run, indices, self.device, self.features.any_length):
            waiting = []
            for index, one in batch.items():
                stamp = self.stamps[index]
                if isinstance(one, Snapshot):
                    waiting.append(Pending(self, stamp, one))
                elif isinstance(one, Unreachable) or self.users_reader:
                    self.unreachable[stamp] = str(one)
                else:
                    self.rows.broken[stamp] = str(one)
            yield waiting

    def measured(self, snapshots: Sequence[Snapshot]) -> tuple[tuple[str, ...], Iterator[Row]]:
        """Return the features' names, and a row for each of some snapshots of one shape."""
        bearing = self.run.bearing
        arrays, operating = zip(*snapshots, strict=True)
        samples = torch.from_numpy(np.stack(arrays)).to(self.device, torch.float32)
        if self.users_features and not self.rows.measured:
            self.features.check_causal(samples[:1], bearing)
        names, values = self.features(samples, bearing)
        rpm = values.new_tensor([one.get(SPEED, np.nan) for one in operating])
        signal = gauges(samples, bearing, self.run.channels, rpm, self.inspect)
        stacked = torch.stack([*signal.values()], -1)
        return names, map(Row, values.numpy(force=True), stacked.numpy(force=True), operating)

    def add(self, stamp: str, names: tuple[str, ...], row: Row) -> None:
        """Keep a measured snapshot."""
        rows = self.rows
        first = next(iter(rows.measured.values()), None)
        if first and (names != rows.names or len(row.gauges) != len(first.gauges)):
            name = self.run.bearing.name
            self.error = InputError(f"{name}: its snapshots differ in channels or features")
        rows.names = names
        rows.measured[stamp] = row

    def table(self) -> FeatureTable:
        """Join the rows in the run's order."""
        run, names = self.run, self.rows.names
        found = list(map(self.rows.measured.get, self.stamps))
        known = np.array(list(map(bool, found)), bool)
        rows = list(filter(None, found))
        why = self.rows.broken | self.unreachable
        lost = [
            Skipped(why[self.stamps[index]], 1, float(run.age_s[index]))
            for index in np.flatnonzero(~known)
        ]
        # A life does not get shorter because its last files are broken.
        end_s = float(run.age_s[-1]) if run.bearing.failed and not known[-1:].all() else None
        roles, units = self.features.meanings(names, run.channels)
        signal = _joined([row.gauges for row in rows]).unbind(-1)
        return FeatureTable(
            run.bearing,
            _joined(run.age_s[known]),
            names,
            _joined([row.values for row in rows]).view(len(rows), len(names)),
            dict(zip(GAUGES, signal, strict=False)),
            channels=run.channels,
            units={**units, **run.units},
            operating={
                name: _joined([row.operating.get(name, np.nan) for row in rows])
                for name in dict.fromkeys(name for row in rows for name in row.operating)
            },
            time_s=None if run.time_s is None else _joined(run.time_s[known]),
            zoned=run.zoned,
            life_s=run.life_s or end_s,
            skipped=(*run.skipped, *lost),
            any_length=self.features.any_length,
            roles={**roles, **run.roles},
            ignored=run.ignored,
        )


def measure(waiting: list[Pending]) -> None:
    """Measure the snapshots in as few batches as they allow, and give each job its rows."""
    batches: dict[object, list[Pending]] = defaultdict(list)
    for one in waiting:
        # A user's features may use anything about their bearing, so they share no batch.
        owner = one.job if one.job.users_features else one.job.facts
        batches[owner, one.snapshot.samples.shape].append(one)
    for batch in batches.values():
        jobs, stamps, snapshots = zip(*batch, strict=True)
        try:
            names, rows = jobs[0].measured(snapshots)
        except InputError as error:
            # The error names the first bearing of the batch, so the others are measured again.
            jobs[0].error = error
            for job in set(jobs) - {jobs[0]}:
                measure([one for one in batch if one.job is job])
            continue
        for job, stamp, row in zip(jobs, stamps, rows, strict=True):
            job.add(stamp, names, row)


def _joined(rows: Sequence[object] | np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(rows, float))
