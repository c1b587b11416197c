"""Float32 bounds on the Manhattan distances from many rows to a block of queries.

``centred`` is always the centred rows in float32, followed by one that is infinitely far from all
others. Lists of rows are padded with it.
"""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Bounds(NamedTuple):
    """Each distance lies between ``lower`` and ``lower + 2·rounding_error``."""

    lower: Tensor
    """``(rows, queries)``"""
    rounding_error: Tensor | None
    """``(rows, 1)``: how far each row was moved, if at all."""


class BoundsFinder(ABC):
    """Bounds the distances to a block of queries, which lie within ``extent`` of the origin."""

    def __init__(self, features: int, extent: Tensor) -> None:
        self.rounding = 4 * (features + 8) * torch.finfo(torch.float32).eps
        self.slack = extent * self.rounding

    @abstractmethod
    def bounds(self, rows: Tensor) -> Bounds: ...

    def widened(self, distances: Tensor) -> Tensor:
        """Allow for the most that float32 can have rounded bounds on these distances."""
        return self.slack.add(distances, alpha=1 + self.rounding)


@lru_cache(maxsize=8)
def _numbering(features: int, levels: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The levels' numbers, and each feature's first line in the table."""
    lines = torch.arange(features * levels, dtype=torch.int32, device=device)
    return lines[:levels].float(), lines[::levels].contiguous()


class LookupBounds(BoundsFinder):
    """Looks distances up, over evenly spaced levels in the box around the queries.

    PyTorch has no kernel for many such distances that is fast on a GPU, and broadcasting writes
    out every difference. But if each feature of a row is rounded to a level, its differences from
    all the queries are a line of a small table, and ``embedding_bag`` sums lines in one pass.
    """

    def __init__(self, centred: Tensor, queries: Tensor, levels: int) -> None:
        self.centred, columns = centred, centred.index_select(0, queries).T.contiguous()
        self.low, self.high = columns.aminmax(dim=1)
        self.step = (
            (self.high - self.low).div_(levels - 1).clamp_(min=torch.finfo(centred.dtype).tiny)
        )
        counts, self.first_lines = _numbering(len(columns), levels, centred.device)
        points = torch.addcmul(self.low[:, None], self.step[:, None], counts)
        self.table = (points[..., None] - columns[:, None]).abs_().flatten(0, 1)
        super().__init__(len(columns), points[:, :: levels - 1].abs().sum())

    def bounds(self, rows: Tensor) -> Bounds:
        values = self.centred.index_select(0, rows)
        inside = values.clamp(self.low, self.high)
        # The part of a row that lies outside the range adds the same to each of its distances.
        outside = values.sub_(inside).abs_().sum(1, keepdim=True)
        position = inside.sub_(self.low).div_(self.step)
        level = torch.round(position, out=values)
        rounding_error = position.sub_(level).abs_().mul_(self.step).sum(1, keepdim=True)
        lines = level.int().add_(self.first_lines)
        found = nn.functional.embedding_bag(lines, self.table, mode="sum")
        return Bounds(found.add_(outside.sub_(rounding_error)), rounding_error)


class PairwiseBounds(BoundsFinder):
    """Reads distances from ``pdist``, which measures few rows sooner than a table is built.

    ``packed`` holds those among ``values``, and the queries are the rows ``start:stop`` of them.
    """

    def __init__(self, values: Tensor, packed: Tensor, start: int, stop: int) -> None:
        self.count, self.packed, self.start, self.stop = len(values), packed, start, stop
        super().__init__(values.shape[1], values[start:stop].abs().sum(1))

    def _strip(self, start: int, stop: int, first: int, last: int) -> Tensor:
        """Return the distances from the rows ``start:stop`` to the rows ``first:last``.

        ``pdist`` holds only the upper triangle, so an entry (i, j) is valid only if j > i.
        """
        i = torch.arange(start, stop, device=self.packed.device)
        places = (i * (2 * self.count - 3 - i)).div_(2, rounding_mode="floor").add_(first - 1)
        return self.packed.unfold(0, last - first, 1).index_select(0, places)

    def bounds(self, rows: Tensor) -> Bounds:
        """``rows`` must be all of ``values``, and any padding."""
        start, stop, count = self.start, self.stop, self.count
        lower = self.packed.new_empty(len(rows), stop - start)
        ahead = self._strip(start, min(stop, count - 1), start + 1, count).triu_()
        if start:
            lower[:start] = self._strip(0, start, start, stop)
        lower[start], lower[start + 1 : count, len(ahead) :], lower[count:] = 0, 0, torch.inf
        lower[start + 1 : count, : len(ahead)] = ahead.T
        lower[start : stop - 1, 1:] += ahead[: stop - start - 1, : stop - start - 1]
        return Bounds(lower, None)
