"""The contract that makes the ELM, the SVR and the MLP interchangeable."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from torch import Tensor, nn


class Fold(NamedTuple):
    """One training set, and the validation sets ``(x, y)`` that share it."""

    x: Tensor
    y: Tensor
    validation: Sequence[tuple[Tensor, Tensor]]


class Grid(Protocol):
    """A regressor's two-dimensional search space."""

    @property
    def axes(self) -> dict[str, Sequence[Any]]:
        """The two parameters, named as in the regressor's constructor, and their values."""

    def search(self, folds: Iterable[Fold], seed: int) -> Iterator[Tensor]:
        """Yield each fold's RMSE, ``(validation sets, *axes)``.

        A validation set's scores depend on its fold's training set and on itself alone.
        """

    def fit(self, x: Tensor, y: Tensor, point: dict[str, Any], seed: int) -> nn.Module:
        """Return the regressor fitted at one point of the grid."""


class Region(NamedTuple):
    """Some places along each of a grid's two axes."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]


class WeightedRows(NamedTuple):
    """A sample of rows, each of which stands for ``weight`` rows. None means one each."""

    x: Tensor
    y: Tensor
    weight: Tensor | None
    total_weight: int
    """The number of rows that were sampled from. It is known without waiting for a GPU."""


@runtime_checkable
class RacedGrid(Grid, Protocol):
    """A grid whose cheap parts tell where the costly ones are worth scoring."""

    def rounds(self, features: int) -> int:
        """Count the rounds of successive halving for up to so many features; 0 scores all."""

    def first_region(self) -> Region:
        """Return the part that the first round scores for every feature count."""

    def next_regions(self, done: int, scores: Tensor) -> list[Region | None]:
        """Say what to score next for each feature count, after ``done`` rounds.

        ``scores`` holds the last round's results as ``(feature counts, *axes)``, NaN elsewhere.
        """

    def search_regions(
        self,
        train: WeightedRows,
        validation: Sequence[WeightedRows],
        regions: Sequence[Region],
        seed: int,
    ) -> list[Tensor]:
        """Return each validation set's RMSE over its own region, whatever the others' are."""
