"""Leaves of rows that lie close together, and ruling out the rows far from a leaf.

For any signs s, s·(x − q) ≤ ‖x − q‖₁. The two are close if s is the sign of (the centre of x's
leaf) − (the centre of q's), so matrix products bound all pairs of two leaves at once.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rulkit.devices import batch_size

CPU_BATCH_BYTES = 8 << 20


def split_into_leaves(x: Tensor, rows: Tensor, most: int) -> list[Tensor]:
    """Halve the rows along directions of large Manhattan spread, down to at most ``most``."""
    if len(rows) <= most:
        return [rows]
    v = x.index_select(0, rows)
    v -= v.mean(0)
    along = v.sum(1)
    for _ in range(2):
        along = v @ (along.sign_() @ v).sign_()
    halves = rows[along.argsort()].tensor_split(2)
    return [leaf for half in halves for leaf in split_into_leaves(x, half, most)]


class Surroundings(NamedTuple):
    """All rows, as seen from one leaf. Leaves are padded with the row number ``len(x)``."""

    near: Tensor
    """The rows of the nearest leaves."""
    rows: Tensor
    """``(leaves, rows)``"""
    signs: Tensor
    """``(leaves, features)``"""
    projections: Tensor
    """s·x for each of ``rows``, but infinite in the nearest leaves."""

    def others_within(self, queries: Tensor, radius: Tensor) -> Tensor:
        """The rows beyond ``near`` that may lie within the radius of one of the queries."""
        limits = torch.addmm(radius.double(), self.signs, queries.T).amax(1, keepdim=True)
        return self.rows[self.projections <= limits]


class LeafIndex:
    """Where the leaves of x lie. ``x`` is float64 within [0, 1]."""

    def __init__(self, x: Tensor, leaves: list[Tensor]) -> None:
        self.rows = pad_sequence(leaves, batch_first=True, padding_value=len(x))
        self.members = x[self.rows.clamp(max=len(x) - 1)]
        self.centres = self.members[:, : min(map(len, leaves))].mean(1)
        self.rounding = 4 * x.shape[1] ** 2 * torch.finfo(x.dtype).eps

    def surroundings(self, numbers: list[int], near: int) -> Iterator[Surroundings]:
        """Yield those of these leaves."""
        leaf_bytes = self.rows.nbytes + self.centres.nbytes
        for centres in self.centres[numbers].split(
            batch_size(self.rows.device, leaf_bytes, CPU_BATCH_BYTES)
        ):
            offsets = self.centres - centres[:, None]
            nearest = offsets.abs().sum(2).topk(near, largest=False).indices
            projections = (offsets.sign_().transpose(0, 1) @ self.members.mT).transpose(0, 1)
            projections -= self.rounding
            projections.scatter_(
                1, nearest[..., None].expand(-1, -1, self.rows.shape[1]), torch.inf
            )
            for rows, signs, own in zip(self.rows[nearest], offsets, projections, strict=True):
                yield Surroundings(rows.flatten(), self.rows, signs, own)
