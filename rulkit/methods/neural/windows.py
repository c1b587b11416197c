"""Causal windows over bearings' lives."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.data import Dataset

from rulkit.core import FeatureTable
from rulkit.core.targets import Target
from rulkit.errors import InputError, check_count
from rulkit.methods.folds import Piece
from rulkit.methods.neural.inputs import Inputs

MAX_WINDOW = 4096
MAX_VALUES = 300_000
"""In one window. Hundreds of windows are held at once."""


def check_window(window: int, features: int = 1) -> None:
    """Refuse a window that is past the limits."""
    check_count("window", window)
    if window > MAX_WINDOW:
        raise InputError(f"window={window}: the limit is {MAX_WINDOW:,} snapshots")
    if window * features > MAX_VALUES:
        raise InputError(
            f"window={window} of {features:,} inputs: the limit is {MAX_VALUES:,} values in all; "
            "lower the window, or features.samples"
        )


def padded(series: Tensor, window: int, past: Tensor | None = None) -> Tensor:
    """Put the ``window − 1`` rows before ``series`` in front; at a life's start, its first row."""
    return torch.cat([series[:1].expand(window - 1, -1) if past is None else past, series])


class Windows(Dataset[tuple[Tensor, Tensor]]):
    """An item per snapshot: ``(window, features)`` ending with it, and its label.

    Items follow the tables and their rows. The label is the life fraction unless ``target`` says
    otherwise, and NaN for a bearing that has not failed. A list or tensor of indices gives a batch.
    Each row is stored once, whatever the window.
    """

    def __init__(
        self,
        tables: Sequence[FeatureTable],
        inputs: Inputs,
        window: int = 32,
        target: Target | None = None,
    ) -> None:
        check_window(window, inputs.features)
        self.series = torch.cat([padded(inputs(table, {})[0], window) for table in tables])
        target = target or Target()
        self.labels = torch.cat(
            [target.labels(t) if t.bearing.failed else t.age_s * torch.nan for t in tables]
        ).float()
        device = self.series.device
        self.lengths = torch.tensor([len(table) for table in tables], device=device)
        self.bearings = torch.repeat_interleave(self.lengths)
        """Each item's place among the tables."""
        self._starts = torch.arange(len(self), device=device) + self.bearings * (window - 1)
        self._steps = torch.arange(window, device=device)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int | list[int] | Tensor) -> tuple[Tensor, Tensor]:
        rows = self._starts[index][..., None] + self._steps
        return torch.embedding(self.series, rows), self.labels[index]

    def items(self, pieces: Sequence[Piece]) -> Tensor:
        """Return a bool per item: whether it lies in one of these stretches of the tables."""
        within = torch.zeros_like(self.bearings, dtype=torch.bool)
        tables = within.split(self.lengths.tolist())
        for piece in pieces:
            tables[piece.run][piece.rows] = True
        return within

    @property
    def weights(self) -> Tensor:
        """Sampling weights under which each bearing counts the same, however long it lived."""
        return 1 / self.lengths[self.bearings].double()
