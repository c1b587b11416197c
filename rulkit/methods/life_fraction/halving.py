"""Finding a grid's best point by successive halving, without scoring all of it.

The first round scores a cheap part of the grid for every feature count. Each later round scores a
costlier part, but only for the few candidates that have done best. All rounds work on a weighted
sample of the rows. The chosen point is then fitted on all rows.
"""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from rulkit.methods.life_fraction.tuning import (
    Plan,
    Rank,
    Scores,
    Training,
    Trial,
    grouped,
    joined,
    mean,
    search,
)
from rulkit.models.grid import Grid, RacedGrid, Region, WeightedRows
from rulkit.parallel import core_each
from rulkit.progress import progress
from rulkit.selection.sampling import leverage_sample

TRAINING_ROWS = 4000
VALIDATION_ROWS = 600
"""The sizes of the samples: of a whole training set, and of each validation bearing."""


def successive_halving(
    grid: Grid, plans: Sequence[Plan], rank: Rank, seeds: Sequence[int], features: int
) -> Iterator[Scores]:
    """Yield each plan's scores like ``search``, but skip points if the grid allows that.

    ``features`` is the largest count in the method's settings, so it tells of no other plan.
    """
    if not (isinstance(grid, RacedGrid) and grid.rounds(features)):
        yield from search(grid, plans, rank, seeds)
        return
    halving = _Halving(grid, plans, rank, seeds)
    with progress("Grid search", len(plans)) as advance:
        for number, plan in enumerate(plans):
            rounds = [halving.scores(number, done) for done in range(grid.rounds(features))]
            yield dict(zip(plan, reduce(torch.fmin, rounds), strict=True))
            advance(1)


class _Halving:
    """Plans share their solves, but a plan's scores depend on its own trials alone.

    A plan is known by its ``number``, and a round by how many were ``done`` before it.
    """

    def __init__(
        self, grid: RacedGrid, plans: Sequence[Plan], rank: Rank, seeds: Sequence[int]
    ) -> None:
        self.grid, self.plans, self.rank, self.seeds = grid, plans, rank, seeds
        self.groups = grouped(plans)
        self.errors: dict[tuple[Trial, Region], Tensor] = {}
        self.regions = cache(self._regions)
        self.scores = cache(self._scores)
        self.sample = cache(_sample)

    def _regions(self, number: int, done: int) -> dict[int, Region | None]:
        """Say which part of the grid a round scores for each of a plan's feature counts."""
        if not done:
            return dict.fromkeys(self.plans[number], self.grid.first_region())
        regions = self.grid.next_regions(done, self.scores(number, done - 1))
        return dict(zip(self.plans[number], regions, strict=True))

    def _scores(self, number: int, done: int) -> Tensor:
        """Return a round's mean RMSE as ``(feature counts, *axes)``, NaN outside its regions."""
        plan = self.plans[number]
        regions = self.regions(number, done)
        needed = [(trial, regions[count]) for count in plan for trial in plan[count]]
        self._solve_all([t for t, r in needed if r and (t, r) not in self.errors], done)
        like = needed[0][0].validation.y.double()
        scores = like.new_full((len(plan), *map(len, self.grid.axes.values())), torch.nan)
        for own, (count, region) in zip(scores, regions.items(), strict=True):
            if region:
                own[np.ix_(*region)] = mean(self.errors[t, region] for t in plan[count])
        return scores

    def _solve_all(self, trials: Sequence[Trial], done: int) -> None:
        """Solve these trials, and with them those of other plans that share their Gram matrix."""
        if not trials:
            return
        tasks = []
        for group in dict.fromkeys(trial.group for trial in trials):
            pairs = [(t, self.regions(n, done)[t.n_features]) for n, t in self.groups[group]]
            tasks.append([(trial, region) for trial, region in dict.fromkeys(pairs) if region])
        like = trials[0].validation.x
        core_each(self.rank, list(dict.fromkeys(trial.train for trial in trials)), like)
        solved = core_each(self._solve, tasks, like)
        self.errors.update(zip(chain(*tasks), chain(*solved), strict=True))

    def _solve(self, task: Sequence[tuple[Trial, Region]]) -> list[Tensor]:
        """Return the errors of trials that have one training set and one feature count."""
        trials, regions = zip(*task, strict=True)
        train, count = trials[0].group
        samples = [self.sample(train, TRAINING_ROWS)]
        samples += [self.sample((trial.validation,), VALIDATION_ROWS) for trial in trials]
        ranking = self.rank(train)
        training, *validation = (rows._replace(x=ranking.best(rows.x, count)) for rows in samples)
        by_seed = [self.grid.search_regions(training, validation, regions, s) for s in self.seeds]
        return [mean(errors) for errors in zip(*by_seed, strict=True)]


def _sample(blocks: Training, size: int) -> WeightedRows:
    rows = joined(blocks)
    if len(rows.x) <= size:
        return WeightedRows(rows.x, rows.y, None, len(rows.x))
    chosen, weights = leverage_sample(rows.x, size)
    return WeightedRows(rows.x[chosen], rows.y[chosen], weights, len(rows.x))
