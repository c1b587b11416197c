"""Finding the tables that would give each other away, whatever a protocol has done to them."""

from collections.abc import Hashable, Iterator

import numpy as np
import torch
from torch import Tensor

from rulkit.core.method import Tables
from rulkit.extraction.groups import connected

COMPARED_COLUMNS = 8
"""Rows are compared in their age and in this many columns, which is enough to tell them apart."""
LEAST_FALLS = 10
"""A measured trend goes up and down. Values that fall less often may match others by chance."""


def families(tables: Tables) -> dict[int, int]:
    """Number the tables, by their ``id``, so that those of one bearing or shaft share a number.

    A bearing is never tested on a fit to its own family. Two tables are related if they have the
    same ``origin`` or group, or if all rows of one are rows of the other. A table without an
    origin, which was built by hand, is also related to every table of the same name.
    """
    tables = list({id(table): table for table in tables}.values())
    roots = connected(len(tables), [*_same_identity(tables), *_same_rows(tables)])
    return dict(zip(map(id, tables), roots, strict=True))


def _same_identity(tables: Tables) -> Iterator[tuple[int, int]]:
    hand_built = {table.bearing.name for table in tables if not table.origin}
    first: dict[Hashable, int] = {}
    for index, table in enumerate(tables):
        keys = {"origin": table.origin, "group": table.bearing.group}
        if table.bearing.name in hand_built:
            keys["name"] = table.bearing.name
        for kind, key in keys.items():
            if key:
                yield index, first.setdefault((kind, key), index)


def _same_rows(tables: Tables) -> Iterator[tuple[int, int]]:
    """Yield each table together with any other that has all of its rows."""
    if not tables:
        return
    lengths = [len(table) for table in tables]
    rows = torch.cat([_leading_columns(t.age_s, t.values) for t in tables]).cpu().numpy()
    as_bytes = rows.view(f"V{rows.strides[0]}").ravel()
    _, row_ids, counts = np.unique(as_bytes, return_inverse=True, return_counts=True)
    # The tables that hold a row stand side by side in ``owners``, up to that row's ``end``.
    owners, end = np.repeat(np.arange(len(tables)), lengths)[row_ids.argsort()], counts.cumsum()
    for index, own in enumerate(np.split(np.arange(len(rows)), np.cumsum(lengths)[:-1])):
        if (np.diff(rows[own], axis=0) < 0).sum() < LEAST_FALLS:
            continue
        holders: set[int] = set()
        for row in row_ids[own]:
            here = set(owners[end[row] - counts[row] : end[row]].tolist())
            holders = holders & here if holders else here
            if len(holders) == 1:  # Only the table itself is left, mostly after one row.
                break
        yield from ((index, other) for other in holders)


def _leading_columns(age_s: Tensor, values: Tensor) -> Tensor:
    """``(rows, 1 + COMPARED_COLUMNS)``, filled up with zeros."""
    values = values[:, :COMPARED_COLUMNS]
    zeros = values.new_zeros(len(values), COMPARED_COLUMNS - values.shape[1])
    return torch.cat([age_s[:, None], values, zeros], 1)
