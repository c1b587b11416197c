"""Scale, rank and search: paper 1's steps, done once per distinct training set.

Testing A and validating on B trains on the same bearings as testing B and validating on A. Such
trials share one solve, which sees neither A nor B. Nothing is solved before a fit needs it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from rulkit.models.grid import Fold, Grid
from rulkit.models.scalers import MinMaxScaler
from rulkit.progress import progress
from rulkit.selection.rrelieff import rrelieff


@dataclass(frozen=True, eq=False)
class Block:
    """Features and labels of one run. Blocks compare by identity, so they can be keys."""

    x: Tensor
    y: Tensor


Training = tuple[Block, ...]
"""A training set."""
Group = tuple[Training, int]
"""A training set and a feature count. The trials that have these in common share one solve."""


class Trial(NamedTuple):
    """Train on the best ``n_features`` of some blocks, and score on another."""

    train: Training
    n_features: int
    validation: Block

    @property
    def group(self) -> Group:
        return self.train, self.n_features


Plan = Mapping[int, Sequence[Trial]]
"""One fit's trials, by feature count."""
Scores = dict[int, Tensor]
"""One fit's mean RMSE over the grid, by feature count. NaN marks a skipped point."""


class Ranking(NamedTuple):
    """What one training set says of the features: their ranges and RReliefF's weights."""

    scaler: MinMaxScaler
    weights: Tensor

    def best(self, x: Tensor, count: int) -> Tensor:
        """Scale ``x`` and keep the ``count`` columns of greatest weight."""
        order = self.weights.argsort(descending=True, stable=True)
        return self.scaler(x).index_select(1, order[:count])


def joined(train: Training) -> Block:
    return Block(torch.cat([block.x for block in train]), torch.cat([block.y for block in train]))


Rank = Callable[[Training], Ranking]


def ranker(k: int, sigma: float | None) -> Rank:
    """Return a function that scales and ranks each training set's features, once."""

    @cache
    def rank(train: Training) -> Ranking:
        rows = joined(train)
        scaler = MinMaxScaler().fit(rows.x)
        return Ranking(scaler, rrelieff(scaler(rows.x), rows.y, k, sigma=sigma))

    return rank


def _fold(trials: Sequence[Trial], rank: Rank) -> Fold:
    """The rows of some trials of one group."""
    train, count = trials[0].group
    rows = joined(train)
    best = rank(train).best
    sets = [(best(trial.validation.x, count), trial.validation.y) for trial in trials]
    return Fold(best(rows.x, count), rows.y, sets)


def mean(errors: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(errors)).mean(0)


def grouped(plans: Sequence[Plan]) -> dict[Group, list[tuple[int, Trial]]]:
    """List each group's trials with their plans' numbers, in the order that plans need them."""
    groups = defaultdict(list)
    for number, plan in enumerate(plans):
        for trial in chain(*plan.values()):
            groups[trial.group].append((number, trial))
    return groups


def search(grid: Grid, plans: Sequence[Plan], rank: Rank, seeds: Sequence[int]) -> Iterator[Scores]:
    """Score every point. The grid gets all folds as one stream, and may batch as it likes."""
    groups = [list(dict.fromkeys(trial for _, trial in group)) for group in grouped(plans).values()]
    searches = (grid.search((_fold(trials, rank) for trials in groups), seed) for seed in seeds)
    solved = zip(groups, *searches, strict=True)
    errors: dict[Trial, Tensor] = {}
    with progress("Grid search", len(groups)) as advance:
        for plan in plans:
            for trial in chain(*plan.values()):
                while trial not in errors:
                    trials, *by_seed = next(solved)
                    errors.update(zip(trials, mean(by_seed), strict=True))
                    advance(1)
            yield {count: mean(errors[t] for t in trials) for count, trials in plan.items()}
