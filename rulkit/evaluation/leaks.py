"""Finding the tables that would give each other away, whatever a protocol has done to them."""

from collections.abc import Hashable, Iterator

import numpy as np
import torch

from rulkit.core import FeatureTable
from rulkit.core.method import Tables
from rulkit.extraction.groups import connected

HASH_FACTOR = 0x2545F4914F6CDD1D
"""A large odd number. Products with it wrap around, which mixes their bits."""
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
    checksums = [_row_checksums(table) for table in tables]
    # Three rows rule out nearly all pairs, which spares comparing every table with every other.
    samples = np.array([own[[0, len(own) // 2, -1]] for own in checksums])
    for other, theirs in enumerate(checksums):
        for index in np.flatnonzero(np.isin(samples, theirs).all(1)).tolist():
            falls = (tables[index].values.diff(dim=0) < 0).sum()
            if falls >= LEAST_FALLS and np.isin(checksums[index], theirs).all():
                yield index, other


def _row_checksums(table: FeatureTable) -> np.ndarray:
    """Hash each row's age and values, whatever the order of the columns."""
    age_bits, bits = (own.double().view(torch.int64) for own in (table.age_s, table.values))
    # Round numbers differ only in their high bits, which the shift brings down.
    return (age_bits + ((bits ^ bits >> 32) * HASH_FACTOR).sum(1)).cpu().numpy()
