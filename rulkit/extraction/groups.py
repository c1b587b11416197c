"""Finding the bearings that would give each other away."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from uuid import uuid4

import numpy as np
import torch

from rulkit.core import FeatureTable, Run

log = logging.getLogger(__name__)

TELLING_ROWS = 10
"""With fewer different rows, a rounded trend may be the start of another by chance."""


def _marks(table: FeatureTable) -> set[bytes]:
    """The snapshots that a copy would share."""
    if table.signal is None:
        return set()
    levels = torch.cat([table.signal["std"], table.signal["peak"]], 1)
    marks = set(map(bytes, levels.numpy(force=True)))
    return marks if len(marks) > 1 else set()  # Any two dead sensors are alike.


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


def _shared_snapshots(tables: Sequence[FeatureTable]) -> Iterator[tuple[int, int]]:
    """Pairs of tables that share over half the snapshots of the shorter one."""
    first_owner: dict[bytes, int] = {}
    marks = [_marks(table) for table in tables]
    for index, own in enumerate(marks):
        for other, count in Counter(first_owner.setdefault(mark, index) for mark in own).items():
            if 2 * count > min(len(own), len(marks[other])):
                yield index, other


def copies(tables: Sequence[FeatureTable]) -> Iterator[tuple[int, int]]:
    """Pairs of tables that hold the same recordings. A table may be paired with itself."""
    return chain(_copied_trends(tables), _shared_snapshots(tables))


def _shared_files(runs: Sequence[Run | FeatureTable]) -> Iterator[tuple[int, int]]:
    """Pairs of runs that read one file. Lives that follow each other in a folder do not."""
    first_reader: dict[tuple[str, str], int] = {}
    for index, run in enumerate(runs):
        if isinstance(run, Run) and run.folder:
            for other in {first_reader.setdefault((run.folder, s), index) for s in run.stamps}:
                yield index, other


def connected(count: int, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """For each index below ``count``, return the lowest one that a chain of pairs links it to.

    >>> connected(4, [(3, 2), (2, 0)])
    [0, 1, 0, 0]
    """
    lowest = np.arange(count)
    for first, second in pairs:
        low, high = sorted(lowest[[first, second]])
        lowest[lowest == high] = low
    return lowest.tolist()


def grouped(runs: Sequence[Run | FeatureTable], tables: list[FeatureTable]) -> list[FeatureTable]:
    """Give one group and one origin to bearings that share their files, and to copies.

    Bearings on one shaft are stopped together, so the last age of one is the life of another.
    """
    pairs = chain(copies(tables), _shared_files(runs))
    roots = connected(len(tables), pairs if len(tables) > 1 else ())
    members = defaultdict(list)
    for root, table in zip(roots, tables, strict=True):
        members[root].append(table.bearing.name)
    for names in members.values():
        if len(names) > 1:
            log.warning("%s share recordings, so they are held out together", ", ".join(names))
    marked = []
    extraction = uuid4()
    for root, table in zip(roots, tables, strict=True):
        group, *others = members[root]
        if others:
            table = replace(table, bearing=replace(table.bearing, group=group))
        marked.append(replace(table, origin=table.origin or f"{extraction} {root}"))
    return marked
