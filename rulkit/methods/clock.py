"""The age-only baselines, which see no vibration. Tables call them the clock."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import torch

from rulkit.core import FeatureTable, Method, Prediction, State
from rulkit.methods.by_condition import condition_sets
from rulkit.models.lognormal import expected_fraction, fit_lognormal, remaining_quantiles

LEVELS = (0.05, 0.5, 0.95)
"""The quantiles of RUL that a method reports: the median and a 90% interval."""


@dataclass
class Clock(Method):
    """A log-normal life, conditioned on the bearing having reached its age.

    Each operating condition with a failure has its own fit. Any other uses the pooled one.
    """

    name: ClassVar[str] = "clock"
    uses_censored: ClassVar[bool] = True
    reads_features: ClassVar[bool] = False
    takes_missing: ClassVar[bool] = True

    min_sigma: float = 0.5
    lives: dict[str, tuple[float, float]] = field(init=False, default_factory=dict)
    """μ and σ of log life by condition; the pooled fit stands under the empty name."""

    def fit(self, tables: Sequence[FeatureTable]) -> Self:
        conditions = {t.bearing.condition for t in tables if t.bearing.failed}
        self.lives = {
            condition: fit_lives(group, self.min_sigma)
            for condition, group in condition_sets(tables).items()
            if not condition or condition in conditions
        }
        return self

    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        age = rows.age_s
        mu, sigma = self.lives.get(rows.bearing.condition, self.lives[""])
        low, median, high = remaining_quantiles(age, mu, sigma, age.new_tensor(LEVELS))
        return Prediction(expected_fraction(age, mu, sigma), median, low, high), state


@dataclass
class PooledClock(Clock):
    """One log-normal life for all conditions, for scores in which every bearing counts the same.

    In a mean over bearings, a snapshot of a life T weighs 1/T. A log-normal density times 1/T is
    log-normal again, with μ lower by σ².
    """

    name: ClassVar[str] = "pooled_clock"

    def fit(self, tables: Sequence[FeatureTable]) -> Self:
        mu, sigma = fit_lives(tables, self.min_sigma)
        self.lives = {"": (mu - sigma**2, sigma)}
        return self


def fit_lives(tables: Sequence[FeatureTable], min_sigma: float) -> tuple[float, float]:
    """Return μ and σ of these bearings' log life."""
    life = torch.tensor([t.end_s for t in tables], dtype=torch.double, device="cpu")
    failed = torch.tensor([t.bearing.failed for t in tables], dtype=torch.bool, device="cpu")
    return fit_lognormal(life, failed, min_sigma)
