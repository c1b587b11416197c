"""Finding the bearings that would give each other away."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rulkit.core import FeatureTable, Run

log = logging.getLogger(__name__)

TELLING_ROWS = 10
"""With fewer different rows, a rounded trend may be the start of another by chance."""


def _marks(table: FeatureTable) -> set[bytes]:
    """The snapshots that a copy would share."""
    if table.signal is None or ((std := table.signal["std"].cpu().numpy()) == std[0]).all():
        return set()
    both = np.ascontiguousarray(np.c_[std, table.signal["peak"].cpu().numpy()])
    return set(both.view(f"V{both[0].nbytes}").ravel().tolist())


def _copied_trends(tables: Sequence[FeatureTable]) -> Iterator[tuple[int, int]]:
    """Pairs of ready-made tables of which one is the other, or an earlier export of it.

    Single rows of rounded trends tell nothing. The order of the columns does not matter.
    """
    rows = {i: np.sort(t.values.cpu().numpy()) for i, t in enumerate(tables) if t.signal is None}
    texts = sorted((own.tobytes(), i) for i, own in rows.items() if (own != own[0]).any())
    for (start, first), (whole, second) in pairwise(texts):
        if whole.startswith(start) and (
            whole == start or len(np.unique(rows[first], axis=0)) >= TELLING_ROWS
        ):
            yield first, second


def _shared_recordings(
    runs: Sequence[Run | FeatureTable], tables: Sequence[FeatureTable]
) -> Iterator[tuple[int, int]]:
    """Pairs of runs that have a file in common, or most of whose snapshots are copies."""
    first_with: dict[object, int] = {}
    marks = [_marks(table) for table in tables]
    for index, (run, own) in enumerate(zip(runs, marks, strict=True)):
        for other, count in Counter(first_with.setdefault(mark, index) for mark in own).items():
            if 2 * count > min(len(own), len(marks[other])):
                yield index, other
        if isinstance(run, Run) and run.folder:
            for other in {first_with.setdefault((run.folder, s), index) for s in run.stamps}:
                yield index, other


def grouped(runs: Sequence[Run | FeatureTable], tables: list[FeatureTable]) -> list[FeatureTable]:
    """Give one group to bearings that share their files, and to copies, whole or in part.

    Bearings on one shaft are stopped together, so the last age of one is the life of another.
    """
    if len(tables) < 2:
        return tables
    groups = np.arange(len(tables))  # A group goes by the index of its first member.
    for pair in (*_copied_trends(tables), *_shared_recordings(runs, tables)):
        low, high = sorted(groups[[*pair]])
        groups[groups == high] = low
    tables = list(tables)
    for group in np.flatnonzero(np.bincount(groups) > 1):
        members = np.flatnonzero(groups == group)
        names = [tables[index].bearing.name for index in members]
        log.warning("%s share recordings, so they are held out together", ", ".join(names))
        for index in members:
            bearing = replace(tables[index].bearing, group=names[0])
            tables[index] = replace(tables[index], bearing=bearing)
    return tables
