"""The time left while nothing has risen: a prior from known lives, tilted by the usual levels."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from rulkit.core import FeatureTable, State
from rulkit.core.method import Tables
from rulkit.features.baseline import baseline
from rulkit.methods.clock import LEVELS
from rulkit.methods.folds import FOLDS, inner_folds
from rulkit.methods.forecast.calibration import HeldOut, interval_tail, more_likely
from rulkit.methods.forecast.damaged import Course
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

MOMENTS, FLEET_MOMENTS = 50, 2000
"""The rows that train the reading: so many of each life, and in a large fleet fewer."""
PRECISIONS = (8.0, 32.0, 128.0, 512.0)
"""1/variance of the levels' reading of the life fraction. The first is a very rough reading."""
FOREIGN = math.log(3)
"""How far beyond the training levels' spread a level may lie and still be read."""
HIGHEST_RISE = "(highest rise)"
"""Read beside the columns: wear shows in one of them long before the level follows."""


class Life(NamedTuple):
    """A training run. The table has the running time as its age, and the usual levels as values."""

    table: FeatureTable
    healthy: Tensor
    """Which rows ran with nothing risen."""


@dataclass
class HealthyStage:
    """A log-normal life for each condition, and a reading of how much of it has passed."""

    priors: dict[str, tuple[float, float]]
    scaler: SoftScaler
    posterior: LifePosterior
    tail: float = LEVELS[0]
    """The model's probability beyond each end of the 90% interval."""

    @classmethod
    def fit(cls, lives: Sequence[Life]) -> Self:
        """Trust the levels more for as long as held-out bearings clearly gain by it.

        Fitted along with the weights, the precision would learn to recognise the training bearings.
        """
        count = max(10, min(MOMENTS, FLEET_MOMENTS // len(lives)))
        runs = [_moments(life, count) for life in lives]
        folds = _folds(runs)
        models = [cls._unfitted(train) for train, _ in folds]

        def answers(precision: float) -> list[HeldOut]:
            return [
                answer
                for model, (train, held) in zip(models, folds, strict=True)
                for answer in model._fitted(train, precision)._judge(held)
            ]

        chosen, best = PRECISIONS[0], answers(PRECISIONS[0])
        # Fewer bearings than folds give no standard error worth the name.
        for precision in PRECISIONS[1:] if len(folds) >= FOLDS else ():
            if not more_likely(sharper := answers(precision), than=best):
                break
            chosen, best = precision, sharper
        return replace(cls._unfitted(runs)._fitted(runs, chosen), tail=interval_tail(best))

    def forecast(self, condition: str, running_s: Tensor, levels: Tensor) -> Tensor:
        """``(4, rows)``: the life fraction, and the bounds around the median time left."""
        # Levels unlike any in training are another unit or machine, and leave the prior alone.
        foreign = (levels - self.scaler.centre).abs() > self.scaler.spread + FOREIGN
        levels = levels.masked_fill(
            2 * foreign.sum(1, True) >= max(1, len(levels.T) - 1), torch.nan
        )
        log_prior = lognormal_bins(running_s, *self._prior(condition))
        p = self.posterior(Evidence(log_prior, self.scaler(levels)))
        quantiles = rul_quantiles(p, running_s, p.new_tensor([self.tail, 0.5, 1 - self.tail]))
        return torch.cat([(p @ bin_fractions(p))[None], quantiles])

    def _prior(self, condition: str) -> tuple[float, float]:
        return self.priors.get(condition, self.priors[""])

    @classmethod
    def _unfitted(cls, runs: Tables) -> Self:
        scaler = SoftScaler().fit(torch.cat([run.values for run in runs]))
        return cls(life_priors(runs), scaler, LifePosterior())

    def _gathered(self, runs: Tables) -> tuple[Evidence, Tensor, Tensor, Tensor]:
        """All runs' evidence and true bins, and the share of a whole life that each run shows."""
        age_s = torch.stack([run.age_s for run in runs])
        mu, sigma = age_s.new_tensor([self._prior(run.bearing.condition) for run in runs]).T
        log_prior = lognormal_bins(age_s, mu[:, None, None], sigma[:, None, None]).flatten(0, 1)
        levels = self.scaler(torch.cat([run.values for run in runs]))
        end_s = age_s.new_tensor([run.end_s for run in runs])
        failed = age_s.new_tensor([run.bearing.failed for run in runs]) > 0
        first = bin_of(end_s[:, None] - age_s, age_s)
        last = first.where(failed[:, None], BINS - 1)
        seen = expected_fraction(end_s, mu, sigma).masked_fill(failed, 1)
        return Evidence(log_prior, levels), first.flatten(), last.flatten(), seen

    def _fitted(self, runs: Tables, precision: float) -> Self:
        evidence, first, last, seen = self._gathered(runs)
        count = len(runs[0])
        weight = (seen / count).repeat_interleave(count)
        return replace(self, posterior=LifePosterior(precision).fit(evidence, first, last, weight))

    def _judge(self, runs: Tables) -> list[HeldOut]:
        """Find where each run's true times left rank in the distributions predicted for them."""
        evidence, first, last, seen = self._gathered(runs)
        ranks = cumulative(self.posterior(evidence)).T.gather(0, torch.stack([first, last + 1]))
        return list(map(HeldOut, ranks.chunk(len(runs), 1), seen))


def _moments(life: Life, count: int) -> FeatureTable:
    """Healthy rows, evenly spread in time. Their ``end_s`` is that of the whole run."""
    table = life.table[life.healthy] if life.healthy.any() else life.table[:1]
    age = table.age_s
    shares = (torch.arange(count, dtype=age.dtype, device=age.device) + 0.5) / count
    return table[torch.bucketize(age[0].lerp(age[-1], shares), (age[:-1] + age[1:]) / 2)]


def usual_levels(
    state: State, rows: FeatureTable, logged: dict[str, bool], course: Course
) -> Tensor:
    """The age-weighted mean so far of each of these columns, or of its logarithm."""
    places = {name: place for place, name in enumerate(rows.names)}
    padded = torch.nn.functional.pad(rows.values, (0, 1), value=torch.nan)
    x = padded[:, [places.get(name, -1) for name in logged]]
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
    folds = [
        ([runs[piece.run] for piece in train], [runs[piece.run] for piece in held])
        for train, held in (inner_folds(runs) if len(runs) > 1 else [])
    ]
    return [fold for fold in folds if any(run.bearing.failed for run in fold[0])]


def logged_columns(tables: Sequence[FeatureTable]) -> dict[str, bool]:
    """Every column, with whether it is positive by nature."""
    negative: dict[str, list[float]] = defaultdict(list)
    for table in tables:
        shares = (table.values < 0).double().mean(0).tolist()
        for name, share in zip(table.names, shares, strict=True):
            negative[name].append(share)
    return {name: sum(shares) < 0.01 * len(shares) for name, shares in negative.items()}
