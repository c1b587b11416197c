"""Streaming runs' snapshots through a feature set."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from rulkit.core import FeatureTable, Run
from rulkit.devices import resolve_device
from rulkit.errors import InputError, some
from rulkit.extraction.batches import CPU_BATCH_BYTES
from rulkit.extraction.feature_set import Features
from rulkit.extraction.groups import grouped
from rulkit.extraction.job import Job, Pending, measure
from rulkit.files import cache_file, locked
from rulkit.progress import progress

log = logging.getLogger(__name__)

SAVE_EVERY_S = 20
"""The cache is saved this often, so that a killed job loses little work."""


def extract(
    runs: Sequence[Run | FeatureTable],
    features: Features,
    device: str | torch.device = "auto",
    cache_dir: str | Path | None = None,
    inspect: bool = False,
) -> list[FeatureTable]:
    """Return each run's features on the device, reading only what the cache lacks.

    All runs get their channels in one order and unit. A broken snapshot is left out, and named in
    ``skipped``. Ready-made tables pass through. With ``cache_dir=None`` nothing is cached.
    ``inspect`` adds the gauges for diagnosis and severity.
    """
    device = resolve_device(device)
    tables: list[Any] = _with_one_order(runs)
    with progress("Features", sum(len(run.age_s) for run in runs)) as advance:
        for wait in (False, True):  # The runs that another process is on come last.
            for index, run in enumerate(tables):
                if isinstance(run, Run):
                    job = Job(run, features, device, inspect)
                    path = cache_file(cache_dir, "features", job.key, ".safetensors")
                    lock = locked(path.with_suffix(".lock"), wait) if path else nullcontext(True)
                    with lock as is_free:
                        if is_free:
                            tables[index] = _completed(job, path, advance)
    for table in tables:
        if messages := [skipped.message for skipped in table.skipped]:
            log.warning("Left out: %s", some(messages, 5))
    return [table.to(device) for table in grouped(runs, tables)]


def extract_each(
    runs: Sequence[Run], features: Features, device: str | torch.device = "auto"
) -> list[FeatureTable | InputError]:
    """Return each run's features and all its gauges on the CPU, or the error that stopped it.

    This is for a few new snapshots of many bearings (see :meth:`Run.subset`). Like bearings share
    their batches, and nothing is cached. If no snapshot of a run can be read, its table is empty.
    """
    jobs = [Job(run, features, resolve_device(device)) for run in runs]
    waiting: list[Pending] = []
    held_bytes = 0
    for job in jobs:
        for batch in job.read():
            waiting += batch
            held_bytes += sum(one.snapshot.samples.nbytes for one in batch)
            if held_bytes > CPU_BATCH_BYTES:
                measure(waiting)
                waiting = []
                held_bytes = 0
    measure(waiting)
    return [job.error or job.table() for job in jobs]


def extraction_key(run: Run, features: Features, device: str | torch.device = "auto") -> str:
    """Return a text that changes whenever :func:`extract_each` may give a stamp other values."""
    job = Job(run, features, resolve_device(device))
    return job.key + job.code


def _completed(job: Job, path: Path | None, advance: Callable[[int], None]) -> FeatureTable:
    """Measure the snapshots that the cache's file lacks, and save them in it."""
    name = job.run.bearing.name
    rows = job.rows
    if path:
        rows.load(path, job.code)
    advance(cached := int(rows.is_measured.sum()))
    saved = time.monotonic()
    for batch in job.read():
        measure(batch)
        if job.error:
            raise job.error
        advance(len(batch))
        if path and time.monotonic() - saved > SAVE_EVERY_S:
            rows.save(path, job.code)
            saved = time.monotonic()
    if not len(table := job.table()):
        raise InputError(job.lost[0].message if job.lost else f"{name}: has no snapshots")
    if len(table) > cached:
        log.info("%s: extracted %d snapshots", name, len(table) - cached)
        if path:
            rows.save(path, job.code)
    return table


def _with_one_order(runs: Sequence[Run | FeatureTable]) -> list[Run | FeatureTable]:
    """Match the runs to the first with the fewest channels, and to the first units stated."""
    matched = list(runs)
    known = {index: run for index, run in enumerate(runs) if isinstance(run, Run) and run.channels}
    if len(known) < 2:
        return matched
    first = min(known.values(), key=lambda run: (len(run.channels), not run.channels[0].name))
    want = list(first.channels)
    name = first.bearing.name
    for index, run in known.items():
        # Channels that have no names and differ in number cannot be matched here. The setting
        # features.channels picks among them.
        if len(run.channels) == len(want) or (want[0].name and run.channels[0].name):
            matched[index] = run = run.matched(want, name, name)
            pairs = zip(want, run.channels, strict=True)
            want = [replace(ours, unit=ours.unit or its.unit) for ours, its in pairs]
    return matched
