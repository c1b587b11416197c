"""Manhattan distances between pairs of rows, and picking out the small ones."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rulkit.devices import batch_size

_CACHE_BYTES = 2 << 20


class Pairs(NamedTuple):
    query: Tensor
    row: Tensor
    distance: Tensor

    def take(self, places: Tensor) -> "Pairs":
        return Pairs(*(v.index_select(0, places) for v in self))

    def within(self, limits: Tensor) -> "Pairs":
        """Keep the pairs no farther apart than their query's entry in ``limits``."""
        near = self.distance <= limits.index_select(0, self.query)
        return self.take(near.nonzero()[:, 0])


def measure(x: Tensor, queries: Tensor, rows: Tensor) -> Pairs:
    distances = x.new_empty(len(rows))
    size = batch_size(x.device, 2 * x[0].nbytes, _CACHE_BYTES)
    for i, j, out in zip(*(v.split(size) for v in (queries, rows, distances)), strict=True):
        torch.sum(x.index_select(0, i).sub_(x.index_select(0, j)).abs_(), 1, out=out)
    return Pairs(queries, rows, distances)


def keep_nearest(found: list[Pairs], k: int) -> Pairs:
    """Keep each query's k nearest pairs, sorted by query, distance and row."""
    pairs = Pairs(*map(torch.cat, zip(*found, strict=True)))
    order = pairs.row.int().argsort(stable=True)
    # Non-negative floats are ordered as their bits are, and integers sort faster.
    for key in pairs.distance.view(torch.int64), pairs.query.int():
        ranked, places = key.index_select(0, order).sort(stable=True)
        order = order.index_select(0, places)
    early = torch.ones_like(order, dtype=torch.bool)
    early[k:] = ranked[k:] != ranked[:-k]
    return pairs.take(order[early])


class Triangle:
    """All distances among the rows of x. On a CPU, ``pdist`` is much faster than ``cdist``."""

    def __init__(self, x: Tensor) -> None:
        self.rows, self.packed = len(x), torch.pdist(x, p=1)

    def strip(self, start: int, stop: int, first: int, out: Tensor | None = None) -> Tensor:
        """Distances from ``x[start:stop]`` to ``x[first:]``, with ``first`` above ``start``.

        An entry means nothing unless its second row comes after its first.
        """
        i = torch.arange(start, stop, device=self.packed.device)
        starts = i * (2 * self.rows - i - 3) // 2 + first - 1
        return torch.index_select(self.packed.unfold(0, self.rows - first, 1), 0, starts, out=out)


def distances_among(x: Tensor) -> Tensor:
    """Distances ``(rows, rows − 1)`` from each row to the others."""
    upper = Triangle(x).strip(0, len(x) - 1, 1).triu_()
    table = x.new_zeros(len(x), len(x) - 1)
    table[1:] = upper.T
    table[:-1] += upper
    return table


def distances_between(a: Tensor, b: Tensor) -> Tensor:
    # A triangle of both together wastes least if they are about equally large.
    table, size = a.new_empty(len(a), len(b)), max(len(b), 128)
    for part, out in zip(a.split(size), table.split(size), strict=True):
        Triangle(torch.cat([part, b])).strip(0, len(part), len(part), out)
    return table


def kth_smallest(table: Tensor, k: int) -> Tensor:
    if table.is_cpu:  # NumPy's is several times faster.
        return torch.from_numpy(np.partition(table.numpy(), k - 1)[:, k - 1].copy())
    return table.kthvalue(k).values


def where_at_most(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The row and column numbers at which a ≤ b, broadcast to a matrix."""
    if a.is_cpu:  # NumPy's is several times faster.
        true = a.numpy() <= b.numpy()
        row, column = np.divmod(np.flatnonzero(true), max(1, true.shape[1]))
        return torch.from_numpy(row), torch.from_numpy(column)
    places = (a <= b).nonzero()
    return places[:, 0], places[:, 1]
