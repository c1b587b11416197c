"""Streaming runs' snapshots through a feature set."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from rulkit.core import FeatureTable, Run
from rulkit.devices import resolve_device
from rulkit.errors import InputError
from rulkit.extraction.batches import CPU_BATCH_BYTES
from rulkit.extraction.cache import Rows, cached_rows
from rulkit.extraction.code_digest import digest
from rulkit.extraction.feature_set import Features
from rulkit.extraction.groups import grouped
from rulkit.extraction.job import Job, Pending, measure
from rulkit.progress import progress

log = logging.getLogger(__name__)

SAVE_EVERY_S = 20
"""The cache is saved this often, so that a killed job loses little work."""
_NAMED_IN_LOG = 5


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
    device, runs = resolve_device(device), _with_one_order(runs)
    tables = {i: run for i, run in enumerate(runs) if isinstance(run, FeatureTable)}
    queue = deque((i, run, False) for i, run in enumerate(runs) if isinstance(run, Run))
    with progress("Features", sum(len(run.age_s) for _, run, _ in queue)) as advance:
        while queue:
            index, run, wait = queue.popleft()
            job = Job(run, features, device, inspect)
            with cached_rows(cache_dir, job.key, job.code, wait) as rows:
                if rows is None:  # Another process is on this run, so take the others first.
                    queue.append((index, run, True))
                else:
                    tables[index] = _completed(job, rows, advance)
    ordered = [tables[index] for index in range(len(runs))]
    for table in ordered:
        for skipped in table.skipped[:_NAMED_IN_LOG]:
            log.warning("Left out: %s", skipped.message)
        if (more := len(table.skipped) - _NAMED_IN_LOG) > 0:
            log.warning("%s: and %d more were left out", table.bearing.name, more)
    return [table.to(device) for table in grouped(runs, ordered)]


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
                waiting, held_bytes = [], 0
    measure(waiting)
    return [job.error or job.table() for job in jobs]


def extraction_key(run: Run, features: Features, device: str | torch.device = "auto") -> str:
    """Return a digest that changes whenever :func:`extract_each` may give a stamp other values."""
    job = Job(run, features, resolve_device(device))
    return digest(job.key + job.code)


def _completed(job: Job, rows: Rows, advance: Callable[[int], None]) -> FeatureTable:
    """Measure the snapshots that the cache lacks, and save them in it."""
    job.rows, saved, measured = rows, time.monotonic(), 0
    for batch in job.read():
        measure(batch)
        if job.error:
            raise job.error
        advance(len(batch))
        measured += len(batch)
        if time.monotonic() - saved > SAVE_EVERY_S:
            rows.keep(job.stamps)
            rows.save()
            saved = time.monotonic()
    advance(len(job.stamps) - measured)
    table, name = job.table(), job.run.bearing.name
    if job.has_read:
        rows.save()
        log.info("%s: extracted %d snapshots", name, measured)
    if not len(table):
        lost = table.skipped[len(job.run.skipped) :]
        raise InputError(lost[0].message if lost else f"{name}: has no snapshots")
    return table


def _with_one_order(runs: Sequence[Run | FeatureTable]) -> list[Run | FeatureTable]:
    """Match the runs to the first with the fewest channels, and to the first units stated."""
    known = {i: run for i, run in enumerate(runs) if isinstance(run, Run) and run.channels}
    if len(known) < 2:
        return list(runs)
    first = min(known.values(), key=lambda run: (len(run.channels), not run.channels[0].name))
    want, name, matched = list(first.channels), first.bearing.name, list(runs)
    for index, run in known.items():
        # Channels that have no names and differ in number cannot be matched here. The setting
        # features.channels picks among them.
        if len(run.channels) == len(want) or (want[0].name and run.channels[0].name):
            matched[index] = run = run.matched(want, name, name)
            pairs = zip(want, run.channels, strict=True)
            want = [replace(ours, unit=ours.unit or its.unit) for ours, its in pairs]
    return matched
