"""Exact nearest neighbours by Manhattan distance, in bounded memory.

As in a k-d tree, the rows are split into leaves of rows that lie close together. All rows of one
leaf are searched for at once, and are called the queries:

1. Cheap float32 bounds on their distances to the nearest rows give each query a radius, within
   which its k nearest neighbours must lie.
2. Most rows are ruled out, because they lie outside every query's radius. The distances to the
   rest are bounded as in step 1, which narrows the radius.
3. The few pairs that may still lie within the radius are measured exactly, in float64.

The bounds allow for their own rounding, so they affect the time and never the answer.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rulkit.devices import batch_size
from rulkit.parallel import core_each
from rulkit.selection.bounds import Bounds, DistanceTable
from rulkit.selection.leaves import CellIndex, split_into_leaves


class Sizes(NamedTuple):
    """How the search is divided up on one kind of device."""

    leaf_rows: int
    near_rows: int
    """How many of the nearest rows set the first radius."""
    levels: int
    """How many values each feature is rounded to in a ``DistanceTable``."""


# On a CPU, the lookup table must fit the cache. A GPU gains more from launching few kernels than
# from ruling rows out, so its leaves are large.
CPU_SIZES = Sizes(leaf_rows=256, near_rows=512, levels=64)
GPU_SIZES = Sizes(leaf_rows=4096, near_rows=4096, levels=256)
CACHE_BYTES = 1 << 20
MOST_BYTES = 512 << 20
PAIR_BYTES = 64
"""A block of queries needs this much for each row, if ties keep every pair in the running."""


def _is_spare_copy(x: Tensor, k: int) -> Tensor:
    """Mark the rows that have more than k earlier copies, and so are nobody's neighbours.

    No bound can tell copies apart, so many of them would make the search slow.
    """
    mix = torch.arange(2, x.shape[1] + 2, device=x.device, dtype=x.dtype).sqrt()
    order = (x * mix).sum(1).argsort(stable=True)  # Copies follow each other.
    ordered = x.index_select(0, order)
    repeats = nn.functional.pad((ordered[1:] == ordered[:-1]).all(1), (k + 1, 0))
    spare = repeats.unfold(0, k + 1, 1).all(1)
    return spare.scatter(0, order, spare)


def _nearest_of(x: Tensor, queries: Tensor, parts: list[Bounds], radius: Tensor, k: int) -> Tensor:
    """Measure the pairs that the bounds leave, and return each query's k nearest rows."""
    places, rows = map(torch.cat, zip(*(part.pairs_within(radius) for part in parts), strict=True))
    query_rows = queries.take(places)
    size = batch_size(x.device, x[0].nbytes, CACHE_BYTES)
    batches = zip(query_rows.split(size), rows.split(size), strict=True)
    distances = torch.cat(
        [x.index_select(0, i).sub_(x.index_select(0, j)).abs_().sum(1) for i, j in batches]
    )
    kept = ((distances <= radius.take(places)) & (query_rows != rows)).nonzero()[:, 0]
    # Non-negative floats are ordered as their bits are, and integers sort faster.
    for key in rows, distances.view(torch.int64), places:
        ranked, order = key.take(kept).sort(stable=True)
        kept = kept.take(order)
    firsts = torch.searchsorted(ranked, torch.arange(len(queries), device=x.device))
    return rows.take(kept).unfold(0, k, 1)[firsts]


def nearest_neighbours(x: Tensor, k: int, wanted: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the rising row numbers ``(count,)``, and their k nearest other rows ``(count, k)``.

    Neighbours come nearest first, and the earlier of two equally distant rows is the nearer.

    Args:
        x: Float64 ``(rows, features)`` within [0, 1], with more than k rows.
        k: How many neighbours to find.
        wanted: Boolean ``(rows,)``, true for the rows whose neighbours are to be found.

    >>> x = torch.tensor([[0.0], [0.25], [0.5], [1.0]], dtype=torch.float64)
    >>> nearest_neighbours(x, 2, x[:, 0] == 0.5)
    (tensor([2]), tensor([[1, 0]]))
    """
    leaf_rows, near_rows, levels = CPU_SIZES if x.is_cpu else GPU_SIZES
    # The rounding error of a bound grows with the number of features, and the spread of the
    # distances only with its square root. So more features need finer levels.
    levels = round(levels * math.sqrt(max(1, x.shape[1] / 60)))
    near_rows = max(near_rows, 4 * k)
    centred = nn.functional.pad((x - x.mean(0)).float(), (0, 0, 0, 1), value=torch.inf)
    leaves = split_into_leaves(centred, torch.arange(len(x), device=x.device), leaf_rows)
    candidates = torch.cat(leaves)
    if len(leaves) > 1:
        candidates = candidates[~_is_spare_copy(x, k)[candidates]]
    # Among few rows, ruling some out costs more than it saves.
    index = CellIndex(x, candidates) if len(candidates) > 3 * near_rows else None

    def search(queries: Tensor) -> Tensor:
        table = DistanceTable(centred.index_select(0, queries), levels)
        near, others_within = index.around(x[queries], near_rows) if index else (candidates, None)
        parts = [Bounds(table, centred, near, k)]
        radius = table.radius(parts[0].upper, k)
        if others_within and len(others := others_within(radius)):
            parts.append(Bounds(table, centred, others, k))
            radius = table.radius(torch.cat([part.upper for part in parts], 1), k)
        return _nearest_of(x, queries, parts, radius, k)

    if wanted is not None:
        leaves = [leaf[wanted[leaf]] for leaf in leaves]
    size = batch_size(x.device, 4 * x.shape[1] * levels + PAIR_BYTES * len(x), MOST_BYTES)
    blocks = [block for leaf in leaves for block in leaf.split(size) if len(block)]
    rows, order = torch.cat(blocks).sort()
    return rows, torch.cat(core_each(search, blocks, x))[order]
