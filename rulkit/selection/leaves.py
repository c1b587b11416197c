"""Grouping rows that lie close together, and ruling out the rows far from a block of queries.

For any signs s, s·(x − q) ≤ ‖x − q‖₁. The two are close if s is the sign of (the centre of x's
cell) − (the centre of the queries), so matrix products bound all their pairs at once.
"""

from collections.abc import Callable

import torch
from torch import Tensor

CELL_ROWS = 32


def split_into_leaves(x: Tensor, rows: Tensor, most: int) -> list[Tensor]:
    """Halve the rows along directions of large Manhattan spread, down to at most ``most``."""
    if len(rows) <= most:
        return [rows]
    centred = x.index_select(0, rows)
    centred -= centred.mean(0)
    along = centred.sum(1)
    for _ in range(2):
        along = centred @ (along.sign_() @ centred).sign_()
    # A CPU is fastest on leaves that fill whole vectors of 16 floats.
    halves = rows[along.argsort()].tensor_split([16 * round(len(rows) / 32)])
    return [leaf for half in halves for leaf in split_into_leaves(x, half, most)]


class CellIndex:
    """Cuts ``rows``, in which close ones follow each other, into cells of equal size.

    ``x`` is float64 within [0, 1]. The rows that fill no cell are never ruled out.
    """

    def __init__(self, x: Tensor, rows: Tensor) -> None:
        self.cells = rows.unfold(0, CELL_ROWS, CELL_ROWS)
        self.left_over = rows[self.cells.numel() :]
        self.members = x[self.cells].mT.contiguous()
        self.centres = self.members.mean(2)
        self.rounding = 4 * x.shape[1] ** 2 * torch.finfo(x.dtype).eps

    def around(self, queries: Tensor, near_rows: int) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return the rows nearest to the queries, and a function that finds the rest.

        That function takes each query's radius, and returns the other rows that may lie within it.
        """
        offsets = self.centres - queries.mean(0)
        near = offsets.abs().sum(1).topk(near_rows // CELL_ROWS, largest=False).indices

        def others_within(radius: Tensor) -> Tensor:
            signs = offsets.sign()
            projections = (signs[:, None] @ self.members)[:, 0].index_fill_(0, near, torch.inf)
            limits = torch.addmm(radius.double() + self.rounding, signs, queries.T)
            return self.cells[projections <= limits.amax(1, keepdim=True)]

        return torch.cat([self.cells[near].flatten(), self.left_over]), others_within
