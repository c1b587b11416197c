"""What every method is, and what it predicts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from rulkit.data.run import FeatureTable

State = dict[str, Tensor]
"""What a method remembers of one bearing between steps. Its size is bounded; ``{}`` starts."""


@dataclass(frozen=True)
class Prediction:
    """Float64 ``(rows,)`` tensors. NaN is no answer for a row, and None no answer for any."""

    life_fraction: Tensor
    rul_s: Tensor
    rul_low_s: Tensor | None = None
    rul_high_s: Tensor | None = None
    state: Tensor | None = None
    """Int64 indices into the method's ``state_names``."""
    alarm: Tensor | None = None
    """Bool."""
    trials: Tensor | None = None
    """``(trials, rows)``: the life fractions that ``life_fraction`` is the mean of."""


def rul_from_fraction(age_s: Tensor, life_fraction: Tensor) -> Tensor:
    """RUL = age·(1 − f)/f, with f clipped to [0.01, 1]."""
    fraction = life_fraction.clamp(0.01, 1)
    return age_s * (1 - fraction) / fraction


@dataclass
class Method(ABC):
    """A whole recipe from feature tables to predictions.

    A method is a dataclass. Its settings are ordinary fields, and what it learns goes into fields
    with ``init=False``. Saving walks those fields, so they hold only JSON values, tensors,
    lists, tuples, string-keyed dicts, dataclasses and modules of this package.
    """

    name: ClassVar[str]
    per_condition: ClassVar[bool] = False
    """Whether protocols fit it on each operating condition apart."""
    uses_censored: ClassVar[bool] = False
    """Whether protocols also pass it the runs that have not failed."""

    @property
    def label(self) -> str:
        """Its name in the ``model`` column."""
        return self.name

    @property
    def chosen(self) -> dict[str, Any]:
        """The parameters that ``fit`` chose, for ``parameters.csv``."""
        return {}

    @property
    def state_names(self) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def fit(self, tables: Sequence[FeatureTable]) -> Self:
        """Learn everything, scaling and tuning included, from these whole runs alone."""

    @abstractmethod
    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        """Predict a bearing's next rows, each from itself and earlier rows only."""

    def fit_each(self, sets: Sequence[Sequence[FeatureTable]]) -> list[Self]:
        """Return a fitted copy per training set. Override it to share work between sets."""
        return [replace(self).fit(tables) for tables in sets]

    @torch.no_grad()
    def predict(self, table: FeatureTable) -> Prediction:
        """Predict a run from its start."""
        return self.step({}, table)[0]
