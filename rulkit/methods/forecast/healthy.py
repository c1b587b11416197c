"""The time left while nothing has risen: a prior from known lives, tilted by the usual levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from rulkit.core import FeatureTable, State
from rulkit.core.method import Tables
from rulkit.features.baseline import baseline
from rulkit.methods.clock import LEVELS
from rulkit.methods.folds import FOLDS, inner_folds
from rulkit.methods.forecast.calibration import interval_tail, more_likely
from rulkit.methods.forecast.damaged import Course, running_end_s
from rulkit.methods.forecast.life_prior import life_priors
from rulkit.models.evidence import SoftScaler
from rulkit.models.lognormal import expected_fraction
from rulkit.models.posterior import (
    BINS,
    Evidence,
    LifePosterior,
    bin_fractions,
    bin_of,
    cumulative,
    lognormal_bins,
    rul_quantiles,
)

MOMENTS = 50
"""The rows of each life that train the reading."""
FLEET_MOMENTS = 2000
"""A large fleet gives fewer of each life, and about this many in all."""
PRECISIONS = (8.0, 32.0, 128.0, 512.0)
"""1/variance of the levels' reading of the life fraction. The first is a very rough reading."""
FOREIGN = math.log(3)
"""How far beyond the training levels' spread a level may lie and still be read."""
HIGHEST_RISE = "(highest rise)"
"""Read beside the columns: wear shows in one of them long before the level follows."""


@dataclass
class HealthyStage:
    """A log-normal life for each condition, and a reading of how much of it has passed."""

    priors: dict[str, tuple[float, float]]
    scaler: SoftScaler
    posterior: LifePosterior
    tail: float = LEVELS[0]
    """The model's probability beyond each end of the 90% interval."""

    @classmethod
    def fit(cls, lives: Sequence[tuple[FeatureTable, Course]], logged: dict[str, bool]) -> Self:
        """Trust the levels more for as long as held-out bearings clearly gain by it.

        Fitted along with the weights, the precision would learn to recognise the training bearings.
        """
        count = max(10, min(MOMENTS, FLEET_MOMENTS // len(lives)))
        runs = [_moments(table, course, logged, count) for table, course in lives]
        chosen, *sharper = PRECISIONS
        if not (folds := _folds(runs)):
            return cls._fitted(runs, chosen)

        def held_out(precision: float) -> tuple[Tensor, Tensor]:
            each = [cls._fitted(train, precision)._ranks(held) for train, held in folds]
            ranks, weights = zip(*each, strict=True)
            return torch.cat(ranks, 1), torch.cat(weights)

        best, weight = held_out(chosen)
        # Fewer bearings than folds give no standard error worth the name.
        for precision in sharper if len(folds) >= FOLDS else ():
            ranks, _ = held_out(precision)
            if not more_likely(ranks, best, weight):
                break
            chosen = precision
            best = ranks
        stage = cls._fitted(runs, chosen)
        stage.tail = interval_tail(best, weight)
        return stage

    def forecast(self, condition: str, running_s: Tensor, levels: Tensor) -> Tensor:
        """``(4, rows)``: the life fraction, and the bounds around the median time left."""
        # Levels unlike any in training are another unit or machine, and leave the prior alone.
        foreign = (levels - self.scaler.centre).abs() > self.scaler.spread + FOREIGN
        levels = levels.masked_fill(foreign.sum(1, True) >= max(1, len(levels.T) // 2), torch.nan)
        log_prior = lognormal_bins(running_s, *self._prior(condition))
        p = self.posterior(Evidence(log_prior, self.scaler(levels)))
        quantiles = rul_quantiles(p, running_s, p.new_tensor([self.tail, 0.5, 1 - self.tail]))
        return torch.vstack([p @ bin_fractions(p), quantiles])

    def _prior(self, condition: str) -> tuple[float, float]:
        return self.priors.get(condition, self.priors[""])

    @classmethod
    def _fitted(cls, runs: Tables, precision: float) -> Self:
        scaler = SoftScaler().fit(torch.cat([run.values for run in runs]))
        stage = cls(life_priors(runs), scaler, LifePosterior(precision))
        evidence, first, last, seen = stage._gathered(runs)
        count = len(runs[0])
        stage.posterior.fit(evidence, first, last, seen.repeat_interleave(count) / count)
        return stage

    def _gathered(self, runs: Tables) -> tuple[Evidence, Tensor, Tensor, Tensor]:
        """All runs' evidence and true bins, and the share of a whole life that each run shows."""
        age_s = torch.stack([run.age_s for run in runs])
        facts = [(*self._prior(r.bearing.condition), r.end_s, r.bearing.failed) for r in runs]
        mu, sigma, end_s, failed = age_s.new_tensor(facts).split(1, 1)
        log_prior = lognormal_bins(age_s, mu.unsqueeze(1), sigma.unsqueeze(1)).flatten(0, 1)
        levels = self.scaler(torch.cat([run.values for run in runs]))
        first = bin_of(end_s - age_s, age_s)
        last = first.where(failed > 0, BINS - 1)
        seen = expected_fraction(end_s, mu, sigma).maximum(failed)
        return Evidence(log_prior, levels), first.flatten(), last.flatten(), seen.flatten()

    def _ranks(self, runs: Tables) -> tuple[Tensor, Tensor]:
        """Find where each run's true times left rank in the distributions predicted for them."""
        evidence, first, last, seen = self._gathered(runs)
        ranks = cumulative(self.posterior(evidence)).T.gather(0, torch.stack([first, last + 1]))
        return ranks.view(2, len(runs), -1), seen


def _moments(
    table: FeatureTable, course: Course, logged: dict[str, bool], count: int
) -> FeatureTable:
    """Healthy rows, evenly spread in running time, with the usual levels as their values."""
    levels = usual_levels({}, table, logged, course)
    run = FeatureTable(
        table.bearing, course.running_s, (), levels, life_s=running_end_s(table, course)
    )
    healthy = course.running & ~course.risen
    run = run[healthy] if healthy.any() else run[:1]
    age = run.age_s
    shares = (age.new_tensor(range(count)) + 0.5) / count
    return run[torch.bucketize(age[0].lerp(age[-1], shares), (age[:-1] + age[1:]) / 2)]


def usual_levels(
    state: State, rows: FeatureTable, logged: dict[str, bool], course: Course
) -> Tensor:
    """The age-weighted mean so far of each of these columns, or of its logarithm."""
    columns = dict(zip(rows.names, rows.values.T, strict=True))
    missing = rows.age_s * torch.nan
    x = torch.stack([columns.get(name, missing) for name in logged], 1)
    x = x.log().where(x.new_tensor(list(logged.values())) > 0, x)
    x = x.where(x.isfinite() & course.running[:, None], torch.nan)
    usual, state["sums"] = baseline(x, rows.age_s, state.get("sums"))
    # The mean of equal values is off by rounding, which scaling would blow up into a trend.
    usual = x.where(torch.isclose(x, usual, rtol=1e-11, atol=0), usual)
    if HIGHEST_RISE in logged:
        usual[:, list(logged).index(HIGHEST_RISE)] = course.highest_rise
    return usual


def _folds(runs: Tables) -> list[tuple[Tables, Tables]]:
    """The splits by bearing that leave a failure to train on."""
    splits = inner_folds(runs) if len(runs) > 1 else []
    folds = [[[runs[piece.run] for piece in side] for side in split] for split in splits]
    return [(train, held) for train, held in folds if any(run.bearing.failed for run in train)]


def logged_columns(tables: Sequence[FeatureTable]) -> dict[str, bool]:
    """Every column, with whether it is positive by nature."""
    logged: dict[str, bool] = {}
    for table in tables:
        for name, values in zip(table.names, table.values.T, strict=True):
            logged[name] = logged.get(name, True) and bool((values < 0).double().mean() < 0.01)
    return logged
