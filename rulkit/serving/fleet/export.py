"""Opening an export, and reading only the snapshots that the store lacks."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rulkit.core import FeatureTable, Run, Skipped, Source
from rulkit.core.source import open_checked
from rulkit.errors import InputError
from rulkit.extraction import extract, extract_each, extraction_key
from rulkit.progress import progress
from rulkit.serving.fleet.readings import Columns, columns_of
from rulkit.serving.fleet.store import Store
from rulkit.serving.model import Model


@dataclass
class Delivery:
    """What an export holds of one life."""

    run: Any
    """A ``Run`` or a ``FeatureTable``."""
    keys: np.ndarray
    start: float
    """The key at which the life began, going by the export's ages."""
    table: Any = None
    """The features of a table's rows, or of the snapshots that the store lacks. It is the
    ``InputError`` if they cannot be worked out, and None if there are no such snapshots."""
    fingerprints: np.ndarray | None = None
    """A number per snapshot, which changes whenever its features may have."""

    def rows(self) -> Columns:
        """Return ``table`` as the store keeps it."""
        rows = columns_of(self.table)
        if self.fingerprints is None:
            return rows | {"key": self.keys}
        places = self.run.age_s.searchsorted(rows["age_s"])
        return rows | {"key": self.keys[places], "fingerprint": self.fingerprints[places]}

    def losses(self) -> list[Skipped]:
        """Return what was passed over, with keys in place of the ages."""
        shift = self.keys[-1] - float(self.run.age_s[-1])
        losses = getattr(self.table, "skipped", self.run.skipped)
        return [loss._replace(age_s=(loss.age_s or -math.inf) + shift) for loss in losses]


def read_export(
    model: Model,
    source: Source,
    names: Sequence[str],
    known: Mapping[str, Any],
    store: Store,
    cache_dir: str | Path | None,
) -> tuple[dict[str, list[Delivery]], dict[str, str]]:
    """Return each position's lives, and why each of the other bearings could not be opened."""
    export: dict[str, list[Delivery]] = {}
    failures = {}
    waiting = []
    unread = []
    with progress("Bearings", len(names)) as advance:
        for name in names:
            try:
                run = open_checked(source, name)
                run = model.prepared(replace(run, bearing=replace(run.bearing, **known)))
                place = run.bearing.position or run.bearing.name
                earlier = export.get(place, [])
                delivery = _delivery(run, earlier[-1].keys[-1] if earlier else 0)
                if isinstance(run, FeatureTable):
                    delivery.table = run
                elif new := _new_snapshots(delivery, model, store, place):
                    # The cache spares a job without a store from reading all files again.
                    if cache_dir and len(new) == len(run.age_s) > 1:
                        (delivery.table,) = extract(
                            [run], model.features, model.device, cache_dir, inspect=True
                        )
                    else:
                        waiting.append(delivery)
                        unread.append(run.subset(new))
                export[place] = [*earlier, delivery]
            except (InputError, OSError) as error:
                failures[name] = str(error)
            advance(1)
    # Many bearings with a few new snapshots each are quickest in shared batches.
    tables = extract_each(unread, model.features, model.device)
    for delivery, table in zip(waiting, tables, strict=True):
        delivery.table = table
    return export, failures


def _delivery(run: Run | FeatureTable, after: float) -> Delivery:
    """Give each row its key: the time or, without times, the age counted on from the last life."""
    if run.time_s is None:
        return Delivery(run, after + np.asarray(run.age_s), float(after))
    # A wall clock repeats an hour in autumn. Those rows follow the latest one a millisecond apart.
    latest = np.maximum.accumulate(np.asarray(run.time_s))
    keys = latest + 1e-3 * (np.arange(len(latest)) - latest.searchsorted(latest))
    return Delivery(run, keys, float(max(keys[0] - run.age_s[0], after or -math.inf)))


def _new_snapshots(delivery: Delivery, model: Model, store: Store, place: str) -> list[int]:
    """Give the snapshots their fingerprints, and list those that the store lacks."""
    run = delivery.run
    keys = delivery.keys
    seed = zlib.crc32(f"{extraction_key(run, model.features, model.device)} {run.zoned}".encode())
    hashes = [zlib.crc32(stamp.encode("utf-8", "replace"), seed) for stamp in run.stamps]
    # The key is part of the number, so that two snapshots whose hashes collide still differ.
    delivery.fingerprints = np.array(hashes) * 2.0**20 + keys % 2**20
    is_stored = np.isin(delivery.fingerprints, store.fingerprints(ascii(place), keys[0]))
    return np.flatnonzero(~is_stored).tolist()
