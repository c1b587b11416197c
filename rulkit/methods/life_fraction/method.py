"""Paper 1: min-max scaling, RReliefF, and a regressor for the life fraction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from rulkit.core import FeatureTable, Method, Prediction, Search, State
from rulkit.core.targets import Target
from rulkit.errors import InputError, check_count
from rulkit.methods.folds import Piece, inner_folds, shared_columns, thinned
from rulkit.methods.life_fraction.halving import successive_halving
from rulkit.methods.life_fraction.tuning import (
    Block,
    Plan,
    Ranking,
    Scores,
    Training,
    Trial,
    joined,
    ranker,
    search,
)
from rulkit.models.checks import positive_numbers
from rulkit.models.elm import ELMGrid
from rulkit.models.grid import Grid
from rulkit.models.scalers import MinMaxScaler

TRIAL_STRIDE = 1_000_003
"""Between the seeds of two trials, so that runs with nearby seeds share no trial."""
Case = tuple[str, str]
"""The names of a training bearing and of a test bearing."""


@dataclass
class LifeFraction(Method):
    """The feature count and the grid point with the least RMSE on held-out training bearings."""

    name: ClassVar[str] = "life_fraction"
    per_condition: ClassVar[bool] = True

    grid: Grid = field(default_factory=ELMGrid)
    feature_counts: Sequence[int] = (10, 20, 30, 40, 50, 60)
    k: int = 10
    """RReliefF's neighbours."""
    rank_sigma: float | None = None
    """Weigh neighbours by exp(−(rank/σ)²) instead of equally."""
    max_rows: int | None = None
    """Thin each training bearing to this many evenly spaced snapshots."""
    trials: int = 1
    """Random regressors fitted at the chosen point. The prediction is their mean."""
    search_trials: int = 10
    """The most of those that the search averages over. One would pick its own lucky point."""
    seed: int = 0
    target: str = "life_fraction"
    cap_s: float | None = None
    """What the regressor is trained on: see :class:`rulkit.core.targets.Target`."""

    names: tuple[str, ...] = field(init=False, default=())
    scaler: MinMaxScaler = field(init=False, repr=False, default_factory=MinMaxScaler)
    weights: Tensor | None = field(init=False, repr=False, default=None)
    """RReliefF's, one per name."""
    scores: dict[str, Tensor] = field(init=False, repr=False, default_factory=dict)
    """The validation RMSE over the grid, by feature count. NaN marks a skipped point."""
    n_features: int = field(init=False, default=0)
    point: dict[str, Any] = field(init=False, default_factory=dict)
    regressors: list[nn.Module] = field(init=False, repr=False, default_factory=list)
    fitted_target: Target = field(init=False, repr=False, default_factory=Target)

    def __post_init__(self) -> None:
        self.feature_counts = positive_numbers("feature_counts", self.feature_counts)
        for count in self.feature_counts:
            check_count("feature_counts", count)
        self.fitted_target = Target(self.target, self.cap_s)
        check_count("k", self.k)
        check_count("trials", self.trials)
        check_count("search_trials", self.search_trials)
        if self.max_rows is not None:
            check_count("max_rows", self.max_rows, least=2)

    @property
    def label(self) -> str:
        return type(self.grid).__name__.removesuffix("Grid").lower()

    @property
    def chosen(self) -> dict[str, Any]:
        return {"n_features": self.n_features, **self.point}

    @property
    def validation_error(self) -> float | None:
        least = [float(grid.nan_to_num(torch.inf).min()) for grid in self.scores.values()]
        return min(least, default=None)

    @property
    def findings(self) -> dict[str, Any]:
        assert self.weights is not None
        found = self.names, self.weights, self.n_features, self.grid.axes, self.scores, self.point
        return {"search": Search(*found)}

    def counts(self, columns: int) -> list[int]:
        return sorted({min(count, columns) for count in self.feature_counts})

    @property
    def seeds(self) -> list[int]:
        return [self.seed + trial * TRIAL_STRIDE for trial in range(self.trials)]

    @property
    def search_seeds(self) -> list[int]:
        return self.seeds[: self.search_trials]

    def _labelled(self, table: FeatureTable, most_rows: int | None) -> Block:
        """Label a whole run, and then thin it to evenly spaced rows."""
        rows = thinned(len(table), most_rows, table.values.device)
        return Block(table.values[rows], self.fitted_target.labels(table)[rows])

    def fit(self, tables: Sequence[FeatureTable]) -> Self:
        (fit,) = self.fit_each([tables])
        vars(self).update(vars(fit))
        return self

    def fit_each(
        self, sets: Sequence[Sequence[FeatureTable]], counts: Sequence[int] | None = None
    ) -> Iterator[Self]:
        """Yield a fit to each set, as if alone. ``counts`` fixes each one's feature count."""
        if not sets:
            return
        names = _checked_names(sets)
        whole = {id(table): self._labelled(table, self.max_rows) for table in chain(*sets)}

        @cache  # Equal blocks must be one object, so that the sets can share their solves.
        def block(key: int, start: int, stop: int) -> Block:
            return Block(whole[key].x[start:stop], whole[key].y[start:stop])

        def blocks(tables: Sequence[FeatureTable], pieces: Sequence[Piece]) -> Training:
            return tuple(block(id(tables[run]), start, stop) for run, start, stop in pieces)

        plans: list[Plan] = []
        for number, tables in enumerate(sets):
            pairs = [
                (blocks(tables, fold.train), held_out)
                for fold in inner_folds([table[: self.max_rows] for table in tables])
                for held_out in blocks(tables, fold.validation)
            ]
            tried = [counts[number]] if counts else self.counts(len(names))
            plans.append({n: [Trial(train, n, held) for train, held in pairs] for n in tried})
        rank = ranker(self.k, self.rank_sigma)
        most_features = max(self.counts(len(names)))
        found = successive_halving(self.grid, plans, rank, self.search_seeds, most_features)
        for tables, scores in zip(sets, found, strict=True):
            train = tuple(block(id(table), 0, len(whole[id(table)].x)) for table in tables)
            yield self._fitted_at_best(scores, tables, train, rank(train))

    def fit_beside(
        self, leaders: Sequence[Method], sets: Sequence[Sequence[FeatureTable]]
    ) -> Iterator[Self]:
        """Use as many features as the leaders chose, if they chose any."""
        counts = [
            leader.chosen["n_features"] for leader in leaders if "n_features" in leader.chosen
        ]
        return self.fit_each(sets, counts)

    def tuned_on_tests(
        self, runs: Mapping[str, FeatureTable], cases: Mapping[Case, int | None]
    ) -> dict[Case, Self]:
        """Fit each case at the point that is best for its test bearing, as paper 1 does.

        This leaks, and only ``protocol=paper`` uses it. A case may fix the feature count.
        """
        method = self
        if hasattr(self.grid, "patience"):  # The paper trains its ANN to the last epoch.
            method = replace(self, grid=replace(self.grid, patience=None))  # type: ignore[type-var]
        trains = {name: (self._labelled(table, self.max_rows),) for name, table in runs.items()}
        tests = {name: self._labelled(table, None) for name, table in runs.items()}
        plans = []
        for (train, test), fixed in cases.items():
            counts = [fixed] if fixed else self.counts(len(runs[train].names))
            plans.append({count: [Trial(trains[train], count, tests[test])] for count in counts})
        rank = ranker(self.k, self.rank_sigma)
        found = search(method.grid, plans, rank, self.search_seeds)
        return {
            (train, test): method._fitted_at_best(
                scores, [runs[train]], trains[train], rank(trains[train])
            )
            for (train, test), scores in zip(cases, found, strict=True)
        }

    def _fitted_at_best(
        self, scores: Scores, tables: Sequence[FeatureTable], train: Training, ranking: Ranking
    ) -> Self:
        """Return a copy fitted at the least of these grids of RMSE, given by feature count."""
        fit = replace(self)
        stacked = torch.stack(list(scores.values()))
        fit.fitted_target.fit(tables)
        best = int(stacked.nan_to_num(torch.inf).argmin())
        count, *place = map(int, np.unravel_index(best, stacked.shape))
        fit.names = tables[0].names
        (fit.scaler, fit.weights) = ranking
        fit.scores = {str(n): grid.float() for n, grid in scores.items()}
        fit.n_features = list(scores)[count]
        fit.point = {
            name: axis[i] for (name, axis), i in zip(self.grid.axes.items(), place, strict=True)
        }
        rows = joined(train)
        x = ranking.best(rows.x, fit.n_features)
        fit.regressors = [self.grid.fit(x, rows.y, fit.point, s) for s in self.seeds]
        return fit

    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        if self.weights is None:
            raise InputError("this method is not fitted: call fit(tables) first")
        x = Ranking(self.scaler, self.weights).best(rows.columns(self.names), self.n_features)
        trials = torch.stack([regressor(x) for regressor in self.regressors]).clamp(0, 1)
        fraction = trials.mean(0)
        rul_s = self.fitted_target.rul_s(rows.age_s, fraction)
        return Prediction(fraction, rul_s, trials=trials if len(trials) > 1 else None), state


def _checked_names(sets: Sequence[Sequence[FeatureTable]]) -> tuple[str, ...]:
    """Return the feature columns, which all runs must share, since the sets share their solves."""
    names = shared_columns(min(sets, key=len))
    for table in chain(*sets):
        if table.names != names:
            raise InputError(f"{table.bearing.name} and the others have different feature columns")
    return names
