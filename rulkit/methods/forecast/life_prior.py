"""The forecaster's belief about a bearing's life before it has seen any vibration."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rulkit.core import FeatureTable
from rulkit.methods.clock import Clock, fit_lives

POOLED_BEARINGS = 2
"""The pooled life counts as at most this many bearings of each condition."""
WIDENING = 1.25
"""A few lives understate how far the next one may lie from them."""
MOST_SHIFT = 0.5
"""Unbounded, the shift by σ² would let long survivors, which raise σ, shorten the forecast."""


def life_priors(tables: Sequence[FeatureTable]) -> dict[str, tuple[float, float]]:
    """Return μ and σ of log life by condition, and under the empty name for any other.

    These are the clock's lives, partly pooled: conditions share one σ, and each μ is drawn to the
    pooled one as far as the conditions are alike.

    Every bearing counts the same in training and in the metrics, so one moment of a life T weighs
    1/T. A log-normal law weighted so is again log-normal, with μ lower by σ².
    """
    min_sigma = Clock.min_sigma / WIDENING
    lives = Clock(min_sigma).fit(tables).lives
    pooled_mu, pooled_sigma = lives[""]
    failures = Counter(table.bearing.condition for table in tables if table.bearing.failed)
    within = pooled_sigma**2
    if spare := failures.total() - len(failures):
        scaled = [
            replace(t, life_s=t.end_s / math.exp(lives.get(t.bearing.condition, lives[""])[0]))
            for t in tables
        ]
        _, sigma = fit_lives(scaled, min_sigma)
        within = min(within, sigma**2 * (failures.total() - 1) / spare)
    between = max(pooled_sigma**2 - within, within / POOLED_BEARINGS)
    priors = {}
    for condition, (mu, _) in lives.items():
        count = failures[condition] if condition or len(lives) == 1 else 0
        trust = count / (count + within / between)
        centre = pooled_mu + trust * (mu - pooled_mu) - min(within, MOST_SHIFT)
        priors[condition] = centre, WIDENING * math.sqrt(within + (1 - trust) * between)
    return priors
