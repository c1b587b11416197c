"""Float32 bounds on the Manhattan distances from many rows to a block of queries.

PyTorch has no kernel for many such distances that is fast on a GPU, and broadcasting writes out
every difference. But if each feature of a row is rounded to one of a few levels, its differences
from all the queries are a line of a small table, and ``embedding_bag`` sums lines in one pass.
"""

import torch
from torch import Tensor, nn

GROUP_ROWS = 16
"""The bounds of this many rows are reduced to their minimum, which rules most of them out."""


class DistanceTable:
    """The distance of each query from evenly spaced levels of each feature, within their box."""

    def __init__(self, queries: Tensor, levels: int) -> None:
        columns = queries.T.contiguous()
        float32 = torch.finfo(torch.float32)
        self.low, self.high = columns.aminmax(dim=1)
        self.step = ((self.high - self.low) / (levels - 1)).clamp_(min=float32.tiny)
        lines = torch.arange(len(columns) * levels, dtype=torch.int32, device=queries.device)
        self.first_lines = lines[::levels]
        points = torch.addcmul(self.low[:, None], self.step[:, None], lines[:levels])
        self.table = (points[..., None] - columns[:, None]).abs_().flatten(0, 1)
        self.rounding = 4 * (len(columns) + 8) * float32.eps
        self.slack = self.rounding * points[:, :: levels - 1].abs().sum()

    def lower_bounds(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the bounds ``(rows, queries)``, and how far rounding moved each row.

        A distance exceeds its bound by at most twice that. ``values`` is overwritten.
        """
        inside = values.clamp(self.low, self.high)
        # The part of a row that lies outside the box adds the same to each of its distances.
        outside = values.sub_(inside).abs_().sum(1, keepdim=True)
        position = inside.sub_(self.low).div_(self.step)
        level = torch.round(position, out=values)
        moved = position.sub_(level).abs_().mul_(self.step).sum(1, keepdim=True)
        lines = level.int().add_(self.first_lines)
        distances = nn.functional.embedding_bag(lines, self.table, mode="sum")
        return distances.add_(outside - moved), moved

    def radius(self, upper: Tensor, k: int) -> Tensor:
        """Return a distance within which each query has k rows besides itself, despite rounding."""
        return self.slack.add(upper.kthvalue(k + 1).values, alpha=1 + self.rounding)


class Bounds:
    """Bounds on the distances from some rows to a table's queries.

    ``centred`` holds all rows in float32, and then one that is infinitely far, for padding.
    """

    def __init__(self, table: DistanceTable, centred: Tensor, rows: Tensor, k: int) -> None:
        size = GROUP_ROWS if len(rows) > 4 * GROUP_ROWS * (k + 1) else 1
        self.rows = nn.functional.pad(rows, (0, -len(rows) % size), value=len(centred) - 1)
        lower, moved = table.lower_bounds(centred.index_select(0, self.rows))
        # A group takes every so-many-th row, so that close rows fall into different groups.
        self.lower = lower.view(size, -1)
        self.minima = self.lower.amin(0).view(-1, lower.shape[1])
        upper = self.minima.add(moved.view(size, -1, 1).amax(0), alpha=2)
        # Merging the groups into a few makes the least bounds cheaper to find.
        merged = min(len(upper), 3 * (k + 1))
        self.upper = upper.unfold(0, merged, merged).mT.amin(0).T
        """``(queries, a few)``: upper bounds on the distances to as many different rows."""

    def pairs_within(self, radius: Tensor) -> tuple[Tensor, Tensor]:
        """Return each pair that may lie within the radius: the query's place, and the row."""
        group, query = (self.minima <= radius).nonzero(as_tuple=True)
        cells = query.add(group, alpha=len(radius)).expand(len(self.lower), -1)
        member, pair = (self.lower.gather(1, cells) <= radius.take(query)).nonzero(as_tuple=True)
        return query.take(pair), self.rows.view(len(self.lower), -1)[member, group.take(pair)]
