"""The batches that each member of an ensemble trains and validates on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from rulkit.core.method import Tables
from rulkit.core.targets import Target
from rulkit.methods.folds import Piece, inner_folds
from rulkit.methods.neural.inputs import Inputs
from rulkit.methods.neural.settings import NeuralSettings
from rulkit.methods.neural.windows import Windows

VALIDATION_ROWS = 128
"""Of each member's held-out bearings, evenly spaced in their lives."""


class TrainingSet:
    """One fold's windows, and which of them each member of its ensemble may learn from.

    There is a member for each trial and inner fold, in that order. An item is an index into
    ``windows``.
    """

    def __init__(self, settings: NeuralSettings, tables: Tables, unlabelled: Tables = ()) -> None:
        self.settings = settings
        self.tables = tables
        self.inputs = Inputs(settings.inputs).fit(tables)
        self.target = Target(settings.target, settings.cap_s).fit(tables)
        self.windows = Windows(tables, self.inputs, settings.window, self.target)
        self.unlabelled = Windows(unlabelled, self.inputs, settings.window) if unlabelled else None
        folds = inner_folds(tables) * settings.trials
        self.members = len(folds)
        self.device = self.windows.series.device
        self.training_chances = self._chances([fold.train for fold in folds])
        held_out = self._chances([fold.validation for fold in folds])
        places = torch.arange(0.5, VALIDATION_ROWS, device=self.device) / VALIDATION_ROWS
        self.held_out_items = torch.searchsorted(held_out, places.repeat(self.members, 1))
        """``(members, VALIDATION_ROWS)``"""

    @property
    def age_s(self) -> Tensor:
        """The age at each item."""
        return torch.cat([table.age_s for table in self.tables])

    @property
    def sample(self) -> Tensor:
        """Four held-out windows that lie far apart, on which to try a network."""
        return self.windows[self.held_out_items[0, :: VALIDATION_ROWS // 3]][0]

    @property
    def nbytes(self) -> int:
        """The memory of its series and its held-out windows."""
        series = sum(own.series.nbytes for own in (self.windows, self.unlabelled) if own)
        return series + self.held_out_items.numel() * self.windows[0][0].nbytes

    def _chances(self, by_member: Sequence[Sequence[Piece]]) -> Tensor:
        """Return ``(members, items)`` cumulative chances, which are equal for every bearing."""
        allowed = torch.stack([self.windows.items(pieces) for pieces in by_member])
        return _cumulative(self.windows.weights * allowed)


class Trained(NamedTuple):
    """An ensemble that was trained on a :class:`TrainingSet`."""

    fold: TrainingSet
    weights: dict[str, Tensor]
    """With the members along the first dimension."""
    chosen: dict[str, Any]
    first_member: nn.Module | None = None
    """The trained object itself, if its hooks may have changed more than its weights."""


def _cumulative(weights: Tensor) -> Tensor:
    """The chance of drawing each item or an earlier one."""
    totals = weights.cumsum(-1)
    return totals / totals[..., -1:]


def _draw(cumulative: Tensor, shape: Sequence[int], generator: Generator) -> Tensor:
    places = torch.rand(*shape, generator=generator, device="cpu")
    return torch.searchsorted(cumulative, places.to(cumulative), right=True)


@dataclass
class Batches:
    """A loader of ``count`` batches an epoch, for rows that lie on the device already."""

    count: int
    make: Callable[[], Sequence[Tensor]]

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Sequence[Tensor]]:
        return (self.make() for _ in range(self.count))


class BatchSource:
    """Draws a fold's batches: ``(x, y)``, followed by the ``extras`` that are asked for by name.

    Its random numbers are its own, so no other fold changes them. Unlabelled windows have separate
    ones, so a method that adapts gets the same labelled batches as one that does not. All are drawn
    on the CPU, so that they are the same for every device.
    """

    def __init__(self, fold: TrainingSet, extras: Sequence[str]) -> None:
        self.fold = fold
        self.extras = extras
        self.generator = Generator("cpu").manual_seed(fold.settings.seed)
        self.unlabelled_generator = Generator("cpu").manual_seed(~fold.settings.seed)
        conditions = [table.bearing.condition for table in fold.tables]
        names = sorted(set(conditions))
        bearings = fold.windows.bearings
        self.by_item = {
            "bearing": bearings,
            "age_s": fold.age_s.float(),
            "condition": bearings.new_tensor([names.index(own) for own in conditions])[bearings],
        }

    def training(self, members: int | slice = slice(None)) -> tuple[Tensor, ...]:
        """Return the next batch of one member, or those of all along a first axis."""
        shape = self.fold.members, self.fold.settings.batch_size
        items = _draw(self.fold.training_chances, shape, self.generator)
        return self.batch(items[members], self.fold.settings.jitter or 0)

    def batch(self, items: Tensor, jitter: float = 0) -> tuple[Tensor, ...]:
        """Return the batch of these items, with each window shifted at random by ``jitter``."""
        x, y = self.fold.windows[items]
        extras = [
            self._unlabelled(items.shape, jitter)
            if name == "unlabelled"
            else self.by_item[name][items]
            for name in self.extras
        ]
        return self._jittered(x, jitter, self.generator), y, *extras

    def _unlabelled(self, shape: Sequence[int], jitter: float) -> Tensor:
        """Draw windows of the unlabelled runs. Every run is equally likely."""
        windows = self.fold.unlabelled
        generator = self.unlabelled_generator
        assert windows is not None
        x, _ = windows[_draw(_cumulative(windows.weights), shape, generator)]
        return self._jittered(x, jitter, generator)

    def _jittered(self, x: Tensor, jitter: float, generator: Generator) -> Tensor:
        # With few bearings, a network would learn to tell them apart by their exact levels.
        inputs = self.fold.inputs
        shifted = x[..., len(inputs.names) :] if inputs.raw else x
        shape = *x.shape[:-2], 1, shifted.shape[-1]
        shifted.add_(torch.randn(shape, generator=generator, device="cpu").to(x), alpha=jitter)
        return x
