"""Opening an export, and reading only the snapshots that the store lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rulkit.core import FeatureTable, Run, Source
from rulkit.core.source import open_checked
from rulkit.errors import InputError
from rulkit.extraction import extract, extract_each, extraction_key
from rulkit.progress import progress
from rulkit.serving.fleet import readings
from rulkit.serving.fleet.positions import Delivery, Position, clock_of
from rulkit.serving.fleet.store import Store
from rulkit.serving.model import Model


def read_export(
    model: Model,
    source: Source,
    names: Sequence[str],
    known: Mapping[str, Any],
    positions: dict[str, Position],
    store: Store,
    cache_dir: str | Path | None,
) -> tuple[dict[str, list[Delivery]], dict[str, str]]:
    """Return each position's lives, and why each of the other bearings could not be opened.

    Positions that are new are added to ``positions``, without lives.
    """
    export: dict[str, list[Delivery]] = {}
    failures, numbers = {}, count(1 + max((p.number for p in positions.values()), default=0))
    with progress("Bearings", len(names)) as advance:
        for name in names:
            try:
                run = open_checked(source, name)
                run = model.prepared(replace(run, bearing=replace(run.bearing, **known)))
                place = run.bearing.position or run.bearing.name
                if place not in positions:
                    positions[place] = Position(next(numbers), place, clock_of(run))
                earlier = export.get(place, [])
                keys = readings.row_keys(run, earlier[-1].keys[-1] if earlier else 0)
                delivery = _delivery(model, run, keys, positions[place], store, cache_dir)
                export[place] = [*earlier, delivery]
            except (InputError, OSError) as error:
                failures[name] = str(error)
            advance(1)
    # Many bearings with a few new snapshots each are quickest in shared batches.
    waiting = [
        (delivery, delivery.run.subset(np.flatnonzero(delivery.new).tolist()))
        for deliveries in export.values()
        for delivery in deliveries
        if isinstance(delivery.run, Run) and delivery.table is None and delivery.new.any()
    ]
    tables = extract_each([run for _, run in waiting], model.features, model.device)
    for (delivery, _), table in zip(waiting, tables, strict=True):
        delivery.table = table
    return export, failures


def _delivery(
    model: Model,
    run: Run | FeatureTable,
    keys: np.ndarray,
    position: Position,
    store: Store,
    cache_dir: str | Path | None,
) -> Delivery:
    if isinstance(run, Run):
        settings = extraction_key(run, model.features, model.device)
    else:
        settings = str(readings.form_of(run))
    fingerprints = readings.fingerprints(run, settings)
    stored_keys, stored_fingerprints = store.index(position.number, keys[0], keys[-1])
    new = np.ones(len(keys), bool)
    if len(stored_keys) and position.clock == clock_of(run):
        places = np.searchsorted(stored_keys, keys).clip(max=len(stored_keys) - 1)
        new = (stored_keys[places] != keys) | (stored_fingerprints[places] != fingerprints)
    delivery = Delivery(run, keys, fingerprints, new)
    if isinstance(run, FeatureTable):
        delivery.table = run if new.all() else run[torch.from_numpy(new)]
    elif cache_dir and new.all() and len(new) > 1:
        # The cache spares a job without a store, or one that was killed, from reading all again.
        (delivery.table,) = extract([run], model.features, model.device, cache_dir, inspect=True)
    return delivery
