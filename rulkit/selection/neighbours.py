"""Exact nearest neighbours by Manhattan distance, in bounded memory.

Rows are halved into leaves of rows that lie close together, and adjoining leaves form a group.
All distances within a group are computed, which bounds each row's k-th distance from above: its
reach. Other groups' rows are then mostly ruled out unmeasured. For any signs s,

    s·(x − q) ≤ ‖x − q‖₁,

and the two are close if s is the sign of (a point near x) − (a point near q). So matrix products
bound a whole leaf of queries q at once.

These rough figures allow for their own rounding, and only rule pairs out. The pairs that remain
are measured in float64, so the grouping affects the time and never the answer.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rulkit.devices import batch_size
from rulkit.selection.pairs import (
    Pairs,
    Triangle,
    distances_among,
    distances_between,
    keep_nearest,
    kth_smallest,
    measure,
    where_at_most,
)

# The most rows in a leaf and in a group. A GPU gains more from few launches than from pruning.
_CPU_ROWS = (256, 4096)
_GPU_ROWS = (2048, 8192)
_PAIR_BYTES = 128
"""A pair's working memory if nothing is ruled out."""
_CHUNK_BYTES = 64 << 20
_DENSE_SHARE = 0.12
"""Past this share of pairs, computing all of them roughly costs less than picking them out."""


def _halve(x: Tensor, rows: Tensor, times: int) -> list[Tensor]:
    """Halve the rows again and again, each time along a direction of large Manhattan spread."""
    if not times:
        return [rows]
    v = x.index_select(0, rows)
    v -= v.mean(0)
    direction = v.new_ones(v.shape[1])
    for _ in range(3):
        direction = ((v @ direction).sign_() @ v).sign_()
    halves = rows[(v @ direction).argsort()].tensor_split(2)
    return [leaf for half in halves for leaf in _halve(x, half, times - 1)]


class _Search:
    """The search among ``rows`` of x, for those that are ``wanted``."""

    def __init__(self, x: Tensor, rows: Tensor, k: int, wanted: Tensor) -> None:
        self.x, self.k, self.wanted = x, k, wanted
        # The bounds allow for true float32 rounding, which a float32 matrix product on a GPU, or
        # on a CPU told to be less precise, may exceed.
        precision = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
        single = x.is_cpu and precision in ("none", "ieee")
        self.rough = (x - x.mean(0)).to(torch.float32 if single else torch.float64)
        self.norms = self.rough.abs().sum(1)
        self.reach = torch.empty_like(self.norms)
        leaf_rows, group_rows = _CPU_ROWS if x.is_cpu else _GPU_ROWS
        leaf_rows = max(leaf_rows, 2 * (k + 1))
        self.leaves = _halve(self.rough, rows, ((len(rows) - 1) // leaf_rows).bit_length())
        self.group_leaves = max(1, group_rows // leaf_rows)
        members = [self.rough.index_select(0, leaf) for leaf in self.leaves]
        self.centres = torch.stack([v.mean(0) for v in members])
        # No comparison with NaN holds, so the padding is never a candidate.
        self.members = pad_sequence(members, batch_first=True, padding_value=torch.nan)
        self.member_rows = pad_sequence(self.leaves, batch_first=True)

    def _padded(self, queries: Tensor, reach: Tensor, shift: Tensor | float = 0) -> Tensor:
        """Widen a reach by the worst rounding, after moving the origin by a norm of ``shift``."""
        info, size = torch.finfo(self.rough.dtype), self.norms[queries] + shift + reach
        margin = 8 * (self.x.shape[1] + 4) * (info.eps * size + info.tiny)
        return (reach + margin).to(self.rough.dtype)

    def _inside(self, leaves: list[Tensor]) -> Iterator[Pairs]:
        """Yield the pairs of a group that are as near as a row's k-th neighbour in its leaf."""
        group = torch.cat(leaves)
        reach = torch.cat([kth_smallest(distances_among(self.rough[v]), self.k) for v in leaves])
        self.reach[group] = reach = torch.where(self.wanted[group], self._padded(group, reach), -1)
        triangle, last = Triangle(self.rough.index_select(0, group)), len(group) - 1
        for start in range(0, last, len(leaves[0])):
            stop = min(start + len(leaves[0]), last)
            table = triangle.strip(start, stop, start + 1)
            i, j = where_at_most(table, reach[start:stop, None].maximum(reach[start + 1 :]))
            above = (j >= i).nonzero()[:, 0]
            pairs = measure(self.x, group[start:][i[above]], group[start + 1 :][j[above]])
            yield pairs.within(self.reach)
            yield Pairs(pairs.row, pairs.query, pairs.distance).within(self.reach)

    def _outside(self, number: int, group: slice) -> Iterator[Pairs]:
        """Yield the pairs within reach between a leaf and the rows of other groups."""
        queries, centre = self.leaves[number], self.centres[number]
        queries = queries[self.wanted[queries]]
        if not len(queries):
            return
        q = self.rough.index_select(0, queries)
        reach = self._padded(queries, self.reach[queries], centre.abs().sum())
        # First with one s for each other leaf: x is possible if s·x ≤ s·q + reach for some q.
        signs = (self.centres - centre).sign_()
        limits = (signs @ q.T).add_(reach).amax(1, keepdim=True)
        limits[group] = -torch.inf
        rows = self.member_rows[where_at_most((signs[:, None] @ self.members.mT)[:, 0], limits)]
        # Then with s = sign(x − c) for this leaf's centre c: ‖x − c‖₁ ≤ s·(q − c) + reach.
        size = batch_size(q.device, _PAIR_BYTES * len(q) + 3 * q[0].nbytes, _CHUNK_BYTES)
        # If hardly any row is out yet, this bound may fail too, and a few rows will show it.
        outside = (len(self.leaves) - len(self.leaves[group])) * len(self.leaves[number])
        first = min(len(q), size) if len(rows) > 0.95 * outside else size
        dense = False
        for part in rows.tensor_split(list(range(first, len(rows), size))):
            others = self.rough.index_select(0, part)
            if not dense:
                offsets = others - centre
                scores = torch.addmm(reach, offsets.sign(), (q - centre).T)
                j, i = where_at_most(offsets.abs_().sum(1, keepdim=True), scores)
                dense = len(i) > _DENSE_SHARE * len(q) * max(len(part), len(q))
            if dense:
                j, i = where_at_most(distances_between(others, q), reach)
            yield measure(self.x, queries[i], part[j]).within(self.reach)

    def _gather(self, found: list[Pairs], more: Iterator[Pairs], rows: int) -> Pairs:
        """Keep the nearest of all these pairs, thinning them out whenever they pile up."""
        held = 0
        for pairs in more:
            found.append(pairs)
            if (held := held + len(pairs.row)) > (self.k + 96) * rows:
                found, held = [keep_nearest(found, self.k)], 0
        return keep_nearest(found, self.k)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        k, numbers = self.k, range(len(self.leaves))
        for start in numbers[:: self.group_leaves]:
            group = slice(start, start + self.group_leaves)
            if not (count := int(self.wanted[torch.cat(self.leaves[group])].sum())):
                continue
            nearest = self._gather([], self._inside(self.leaves[group]), count)
            queries = nearest.query[::k]
            if len(numbers) > self.group_leaves:
                self.reach[queries] = self._padded(queries, nearest.distance[k - 1 :: k])
                more = (pairs for n in numbers[group] for pairs in self._outside(n, group))
                nearest = self._gather([nearest], more, count)
            yield queries, nearest.row.view(-1, k)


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


def nearest_neighbours(x: Tensor, k: int, wanted: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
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
    # A row with over k earlier copies is nobody's neighbour, and its own are the first k copies.
    # No bound could tell such rows apart, so they stay out of the search.
    order, earlier = _copies(x)
    if len(late := ((earlier > k) & wanted[order]).nonzero()[:, 0]):
        for places in late.split(batch_size(x.device, 16 * k, _CHUNK_BYTES)):
            first = places - earlier[places]
            yield order[places], order[first[:, None] + torch.arange(k, device=x.device)]
    searched = torch.ones_like(wanted).index_fill_(0, order[earlier > k], False)
    yield from _Search(x, searched.nonzero()[:, 0], k, wanted)
