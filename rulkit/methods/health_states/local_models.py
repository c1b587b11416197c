"""The health-state method's support vector machines, each with its own features and grid point.

Every inner fold selects and scales its features anew, from its own training rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from rulkit.models.scalers import MinMaxScaler, StandardScaler
from rulkit.models.svm import SVC, SVR, svc_grid, svr_grid
from rulkit.selection.rrelieff import rrelieff
from rulkit.selection.separability import analytic_gamma, separability

LEAST_ROWS = 12
"""A state with fewer training rows gets no SVR. RReliefF compares each row with ten others."""


@dataclass(frozen=True)
class LocalModel:
    """A support vector machine on a few scaled columns."""

    columns: Tensor
    """Indices into ``feature_names``, the best first."""
    scaler: StandardScaler | MinMaxScaler
    machine: SVC | SVR
    unit: float = 1
    """The seconds of RUL that an output of 1 stands for."""
    bounds: Tensor | None = None
    """``(2, columns)``: the range that inputs are clipped to. Far from every training row, a
    Gaussian kernel is 0, and all inputs would get one answer, the bias."""

    def inputs(self, x: Tensor) -> Tensor:
        x = x[:, self.columns]
        return self.scaler(x if self.bounds is None else x.clamp(*self.bounds))

    def __call__(self, x: Tensor) -> Tensor:
        return self.machine(self.inputs(x)) * self.unit


class TrainingRows(NamedTuple):
    """Training rows of all bearings."""

    x: Tensor
    state: Tensor
    rul_s: Tensor
    fold: Tensor
    """The inner fold that holds each row out."""

    def where(self, mask: Tensor) -> "TrainingRows":
        kept = mask.nonzero()[:, 0]
        return TrainingRows(*(part[kept] for part in self))

    def in_state(self, state: int) -> "TrainingRows":
        return self.where(self.state == state)

    def can_regress(self) -> bool:
        return len(self.x) >= LEAST_ROWS and bool(self.rul_s.max() > self.rul_s.min())

    def splits(self) -> Iterator[tuple["TrainingRows", "TrainingRows"]]:
        """Yield each inner fold's training and validation rows."""
        for fold in self.fold.unique():
            yield self.where(self.fold != fold), self.where(self.fold == fold)


def fit_classifier(rows: TrainingRows, features: int, C: Sequence[float]) -> LocalModel:
    """Keep the most separable features, take the analytic γ, and choose C by error rate."""

    def prepare(train: TrainingRows) -> tuple[Tensor, StandardScaler, Tensor, float]:
        columns = _best_columns(train.x, separability(train.x, train.state), features)
        scaler = StandardScaler().fit(train.x[:, columns])
        z = scaler(train.x[:, columns])
        return columns, scaler, z, analytic_gamma(z, train.state)

    errors = []
    for train, validation in rows.splits():
        if len(train.state.unique()) > 1:
            columns, scaler, z, gamma = prepare(train)
            held = scaler(validation.x[:, columns]), validation.state
            errors.append(svc_grid(z, train.state, *held, C, [gamma]))
    columns, scaler, z, gamma = prepare(rows)
    return LocalModel(columns, scaler, SVC(*_best(errors, C, [gamma])).fit(z, rows.state))


@dataclass(frozen=True)
class RegressorRecipe:
    """How a state's SVR is made. :class:`HealthStates` explains the fields."""

    scaling: str
    selector: str
    width: str
    beyond: str
    C: Sequence[float]
    gamma: Sequence[float]
    epsilon: float

    def fit(self, rows: TrainingRows, state: int, features: int) -> LocalModel:
        """Keep the best features, and choose the grid point by RMSE in seconds."""
        errors = []
        for train, validation in rows.splits():
            own = train.in_state(state)
            held = validation.in_state(state)
            if own.can_regress() and len(held.x):
                model, gamma = self._prepare(train, own, features)
                pairs = [(model.inputs(part.x), part.rul_s / model.unit) for part in (own, held)]
                errors.append(
                    model.unit * svr_grid(*pairs[0], *pairs[1], self.C, gamma, self.epsilon)
                )
        own = rows.in_state(state)
        model, gamma = self._prepare(rows, own, features)
        machine = SVR(*_best(errors, self.C, gamma), self.epsilon)
        return replace(model, machine=machine.fit(model.inputs(own.x), own.rul_s / model.unit))

    def _prepare(
        self, rows: TrainingRows, own: TrainingRows, features: int
    ) -> tuple[LocalModel, list[float]]:
        """Return a model that lacks only its fitted machine, and the values of γ to try."""
        # The paper's selector and analytic width need classes, and it does not say which.
        thirds = 3 * own.rul_s.argsort(stable=True).argsort() // len(own.x)
        by_class = self.selector == "separability"
        scores = separability(own.x, thirds) if by_class else rrelieff(own.x, own.rul_s)
        columns = _best_columns(own.x, scores, features)
        scaler = MinMaxScaler() if self.scaling == "range" else StandardScaler()
        scaler.fit((own if self.scaling == "state" else rows).x[:, columns])
        bounds = torch.stack(own.x[:, columns].aminmax(dim=0)) if self.beyond == "edge" else None
        model = LocalModel(columns, scaler, SVR(1.0, 1.0), float(own.rul_s.max()), bounds)
        if self.width == "analytic":
            return model, [analytic_gamma(model.inputs(own.x), thirds)]
        return model, [value / len(columns) for value in self.gamma]


def _best_columns(x: Tensor, scores: Tensor, count: int) -> Tensor:
    """Constant columns come last."""
    scores = torch.where((x != x[0]).any(0), scores, -torch.inf)
    return scores.argsort(descending=True, stable=True)[:count]


def _best(errors: list[Tensor], C: Sequence[float], gamma: Sequence[float]) -> tuple[float, float]:
    """The grid point with the least mean error, or the middle one if no fold could be scored."""
    if not errors:
        return C[len(C) // 2], gamma[len(gamma) // 2]
    row, column = divmod(int(torch.stack(errors).mean(0).argmin()), len(gamma))
    return C[row], gamma[column]
