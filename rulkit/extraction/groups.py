"""Finding the bearings that would give each other away."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace

from rulkit.data.run import FeatureTable, Run

log = logging.getLogger(__name__)


def grouped(runs: Sequence[Run | FeatureTable], tables: list[FeatureTable]) -> list[FeatureTable]:
    """Give one group to bearings that share their files, and to copies of one bearing.

    Bearings on one shaft are stopped together, so the last age of one is the life of another.
    """
    parent = list(range(len(tables)))

    def root(index: int) -> int:
        while parent[index] != index:
            index = parent[index]
        return index

    first: dict[str, int] = {}
    for index, (run, table) in enumerate(zip(runs, tables, strict=True)):
        values = table.values.cpu().numpy()
        content = (
            hashlib.sha256(values.tobytes()).hexdigest() if (values != values[0]).any() else ""
        )
        for key in filter(None, (run.folder if isinstance(run, Run) else "", content)):
            low, high = sorted((root(index), root(first.setdefault(key, index))))
            parent[high] = low
    members: dict[int, list[str]] = {}
    for index, table in enumerate(tables):
        members.setdefault(root(index), []).append(table.bearing.name)
    for names in members.values():
        if len(names) > 1:
            log.warning("%s share recordings, so they are held out together", ", ".join(names))
    return [
        replace(table, bearing=replace(table.bearing, group=names[0])) if len(names) > 1 else table
        for table, names in zip(tables, (members[root(i)] for i in range(len(tables))), strict=True)
    ]
