"""Exact nearest neighbours by Manhattan distance, in bounded memory.

As in a k-d tree, the rows are split into leaves of rows that lie close together. All rows of one
leaf are searched for at once, and are called the queries:

1. Cheap float32 bounds on their distances to the nearest leaves give each query a radius, within
   which its k nearest neighbours must lie.
2. Most other rows are ruled out, because they lie outside every query's radius. The distances to
   the rest are bounded as in step 1.
3. The few pairs that may still lie within the radius are measured exactly, in float64.

With few rows there are no leaves, and ``torch.pdist`` takes the place of steps 1 and 2. The bounds
allow for their own rounding, so they affect the time and never the answer.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rulkit.devices import batch_size
from rulkit.parallel import core_each
from rulkit.selection.bounds import LookupBounds, PairwiseBounds
from rulkit.selection.leaves import LeafIndex, split_into_leaves
from rulkit.selection.pairs import CHUNK_BYTES, PAIR_BYTES, Pairs, candidate_pairs, nearest_of


class Sizes(NamedTuple):
    """How the search is divided up on one kind of device."""

    few_rows: int
    """Up to this many rows, all pairs are compared."""
    leaf_rows: int
    near_leaves: int
    """How many of the nearest leaves set the radius."""
    levels: int
    """How many values each feature is rounded to in ``LookupBounds``."""


# On a CPU, the lookup table must fit the cache. A GPU gains more from launching few kernels than
# from ruling rows out, so its leaves are large.
CPU_SIZES = Sizes(few_rows=4096, leaf_rows=256, near_leaves=6, levels=48)
GPU_SIZES = Sizes(few_rows=1024, leaf_rows=4096, near_leaves=1, levels=256)
TASK_BYTES = 4 << 20

Neighbours = tuple[Tensor, Tensor]


def _sizes(x: Tensor) -> Sizes:
    return CPU_SIZES if x.is_cpu else GPU_SIZES


def _copies(x: Tensor) -> tuple[Tensor, Tensor]:
    """List rows so that copies follow each other, and count each one's earlier copies.

    Rows are matched by a weighted sum. One that differs from the first with its sum is left out.
    """
    mix = torch.arange(2, x.shape[1] + 2, device=x.device, dtype=x.dtype).sqrt()
    keys, order = (x * mix).sum(1).sort(stable=True)
    firsts = order[torch.searchsorted(keys, keys)]
    same = (x.index_select(0, order) == x.index_select(0, firsts)).all(1)
    keys, order = keys[same], order[same]
    return order, torch.arange(len(keys), device=x.device) - torch.searchsorted(keys, keys)


def _among_few(x: Tensor, centred: Tensor, rows: Tensor, k: int) -> Iterator[Pairs]:
    values = centred.index_select(0, rows)
    packed, blocks = torch.pdist(values, p=1), math.ceil(len(rows) / _sizes(x).leaf_rows)
    for start, stop in pairwise(len(rows) * i // blocks for i in range(blocks + 1)):
        yield from candidate_pairs(
            x, rows[start:stop], PairwiseBounds(values, packed, start, stop), rows, k
        )


def _among_many(
    x: Tensor, centred: Tensor, rows: Tensor, k: int, wanted: Tensor | None
) -> Iterator[Neighbours]:
    _, leaf_rows, near_leaves, levels = _sizes(x)
    # The rounding error of a bound grows with the number of features, and the spread of the
    # distances only with its square root. So more features need finer levels.
    levels = round(levels * math.sqrt(max(1, x.shape[1] / 60)))
    leaves = split_into_leaves(centred, rows, max(leaf_rows, 2 * (k + 1)))
    queries = leaves if wanted is None else [leaf[wanted[leaf]] for leaf in leaves]
    # Among few leaves, ruling rows out costs more than it saves.
    index = LeafIndex(x, leaves) if len(leaves) > 3 * near_leaves else None
    block_rows = batch_size(x.device, 4 * x.shape[1] * levels + 8 * len(rows), CHUNK_BYTES)

    def pairs(numbers: list[int]) -> Iterator[Pairs]:
        views = index.surroundings(numbers, near_leaves) if index else None
        for number in numbers:
            among = next(views) if views else rows
            for block in queries[number].split(block_rows):
                yield from candidate_pairs(x, block, LookupBounds(centred, block, levels), among, k)

    # Sorting is cheapest on many pairs at once, so a task takes several leaves.
    leaf_numbers = [number for number, some in enumerate(queries) if len(some)]
    size = batch_size(x.device, PAIR_BYTES * k * len(leaves[0]), TASK_BYTES)
    cores = torch.get_num_threads() if x.is_cpu else 1
    for wave in _batches(leaf_numbers, size * cores):
        tasks = _batches(wave, math.ceil(len(wave) / cores))
        yield from core_each(lambda numbers: nearest_of(pairs(numbers), k), tasks, x)


def _batches(items: list[int], size: int) -> list[list[int]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def nearest_neighbours(x: Tensor, k: int, wanted: Tensor | None = None) -> Iterator[Neighbours]:
    """Yield blocks of row numbers ``(count,)`` with their k nearest other rows ``(count, k)``.

    Neighbours come nearest first, and the earlier of two equally distant rows is the nearer.

    Args:
        x: Float64 ``(rows, features)`` within [0, 1], with more than k rows.
        k: How many neighbours to find.
        wanted: Boolean ``(rows,)``, true for the rows whose neighbours are to be found.

    >>> x = torch.tensor([[0.0], [0.25], [0.5], [1.0]], dtype=torch.float64)
    >>> [(a.tolist(), b.tolist()) for a, b in nearest_neighbours(x, 2, x[:, 0] == 0.5)]
    [([2], [[1, 0]])]
    """
    rows = torch.arange(len(x), device=x.device)
    if len(x) > _sizes(x).leaf_rows:
        # No bound can tell copies of a row apart, so many copies would make the search slow. But
        # a row with more than k earlier copies needs no search: the first k copies are its
        # neighbours, and they come before it as the neighbours of any other row.
        order, earlier = _copies(x)
        if len(late := (earlier > k).nonzero()[:, 0]):
            rows = torch.ones_like(rows).index_fill_(0, order[late], 0).nonzero()[:, 0]
            late = late if wanted is None else late[wanted[order[late]]]
            for places in late.split(batch_size(x.device, 16 * k, CHUNK_BYTES)):
                first = places - earlier[places]
                yield order[places], order[first[:, None] + torch.arange(k, device=x.device)]
    centred = nn.functional.pad((x - x.mean(0)).float(), (0, 0, 0, 1), value=torch.inf)
    if wanted is None and len(rows) <= _sizes(x).few_rows:
        yield nearest_of(_among_few(x, centred, rows, k), k)
    else:
        yield from _among_many(x, centred, rows, k, wanted)
