"""The pairs of rows that may be neighbours: finding them, measuring them, and keeping the best."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rulkit.devices import batch_size
from rulkit.selection.bounds import BoundsFinder
from rulkit.selection.leaves import Surroundings

GROUP_ROWS = 16
"""The bounds of this many rows are reduced to their minimum, which rules most of them out."""
CACHE_BYTES = 1 << 20
CHUNK_BYTES = 128 << 20
PAIR_BYTES = 128


class Pairs(NamedTuple):
    query: Tensor
    row: Tensor
    distance: Tensor

    def take(self, places: Tensor) -> "Pairs":
        return Pairs(*(v.index_select(0, places) for v in self))


def _keep_nearest(found: list[Pairs], k: int) -> Pairs:
    """Keep each query's k nearest pairs, sorted by query, distance and row."""
    pairs = Pairs(*map(torch.cat, zip(*found, strict=True))) if len(found) > 1 else found[0]
    order = pairs.row.argsort(stable=True)
    # Non-negative floats are ordered as their bits are, and integers sort faster.
    for key in pairs.distance.view(torch.int64), pairs.query:
        ranked, places = key.index_select(0, order).sort(stable=True)
        order = order.index_select(0, places)
    early = torch.ones_like(order, dtype=torch.bool)
    torch.ne(ranked[k:], ranked[:-k], out=early[k:])
    return pairs.take(order[early])


def nearest_of(found: Iterable[Pairs], k: int) -> tuple[Tensor, Tensor]:
    """Return the queries, and their k nearest rows.

    Many ties can give a great many pairs, so those in hand are cut down whenever they fill a batch.
    """
    held, count = [], 0
    for pairs in found:
        held.append(pairs)
        count += len(pairs.row)
        if count > batch_size(pairs.row.device, PAIR_BYTES, CHUNK_BYTES):
            held, count = [_keep_nearest(held, k)], 0
    kept = _keep_nearest(held, k)
    return kept.query[::k], kept.row.view(-1, k)


def _measure(x: Tensor, queries: Tensor, rows: Tensor) -> Tensor:
    distances = x.new_empty(len(rows))
    size = batch_size(x.device, x[0].nbytes, CACHE_BYTES)
    for i, j, out in zip(*(v.split(size) for v in (queries, rows, distances)), strict=True):
        torch.sum(x.index_select(0, i).sub_(x.index_select(0, j)).abs_(), 1, out=out)
    return distances


class _GroupedBounds:
    """Lower bounds from some rows to the queries, and their minima over groups of rows."""

    def __init__(self, finder: BoundsFinder, rows: Tensor, far: int, k: int) -> None:
        self.size = GROUP_ROWS if len(rows) > 4 * GROUP_ROWS * (k + 1) else 1
        if padding := -len(rows) % self.size:
            rows = nn.functional.pad(rows, (0, padding), value=far)
        lower, rounding_error = finder.bounds(rows)
        # A group takes every so-many-th row, so that close rows fall into different groups.
        self.rows, self.lower = rows, lower.view(self.size, -1)
        self.minima = self.lower.amin(0).view(-1, lower.shape[1])
        # Each group gives an upper bound for one of its rows. So the k + 1 least bounds cover k
        # rows besides the query itself.
        upper = self.minima
        if rounding_error is not None:
            upper = upper.add(rounding_error.view(self.size, -1, 1).amax(0), alpha=2)
        each = max(1, len(upper) // (3 * (k + 1)))
        self.upper = upper[: len(upper) // each * each].unflatten(0, (each, -1)).amin(0)

    def within(self, radius: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the places of queries, and the rows that may lie within their radius."""
        close = (self.minima <= radius).nonzero()
        for part in close.split(batch_size(radius.device, GROUP_ROWS * PAIR_BYTES, CHUNK_BYTES)):
            group, query = part.T
            cells = query.add(group, alpha=len(radius))
            near = self.lower.gather(1, cells.expand(self.size, -1)) <= radius.index_select(
                0, query
            )
            member, place = near.nonzero(as_tuple=True)
            row = group.index_select(0, place).add_(member, alpha=len(self.minima))
            yield query.index_select(0, place), self.rows.index_select(0, row)


def candidate_pairs(
    x: Tensor, queries: Tensor, finder: BoundsFinder, among: Surroundings | Tensor, k: int
) -> Iterator[Pairs]:
    """Yield pairs that include each query's k nearest."""
    parts = [_GroupedBounds(finder, among if isinstance(among, Tensor) else among.near, len(x), k)]
    radius = finder.widened(parts[0].upper.kthvalue(k + 1, 0).values)
    others = queries[:0] if isinstance(among, Tensor) else among.others_within(x[queries], radius)
    if len(others):
        parts.append(_GroupedBounds(finder, others, len(x), k))
        upper = torch.cat([part.upper for part in parts])
        radius = finder.widened(upper.kthvalue(k + 1, 0).values)
    for part in parts:
        for places, rows in part.within(radius):
            query_rows = queries.index_select(0, places)
            pairs = Pairs(query_rows, rows, _measure(x, query_rows, rows))
            kept = (pairs.distance <= radius.index_select(0, places)) & (query_rows != rows)
            yield pairs.take(kept.nonzero()[:, 0])
