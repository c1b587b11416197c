"""Means and paired differences over bearings and seeds.

Methods are compared by a t test, paired by bearing, in which bearings that are held out together
count as one. The variance is the jackknife's over bearings plus that of the seeds, with
Satterthwaite's degrees of freedom. ``rul_factor`` is compared in logarithms, and costs by the delta
method. Holm's correction covers all pairs of methods, for each measure separately.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from rulkit.evaluation import GEOMETRIC

LEVEL = 0.95
ROUNDING = 1e-12
"""A relative difference below this is no evidence."""

Scores = Sequence[Mapping[str, float]]
"""One method's values of one measure: for each seed, by bearing. NaN is no value."""
Groups = Mapping[str, str]
"""By bearing. Those with one group, such as the bearings of a shaft, are one piece of evidence."""


@dataclass(frozen=True)
class Estimate:
    """NaN stands where there is too little to tell: one seed, or one bearing."""

    mean: float
    seed_std: float
    low: float
    high: float
    seeds: int
    bearings: int


@dataclass(frozen=True)
class Difference:
    """The first method minus the second, on the bearings that both have."""

    first: str
    second: str
    mean: float
    low: float
    high: float
    joint_low: float
    joint_high: float
    """The intervals of all pairs hold together (Bonferroni)."""
    p: float
    p_holm: float
    bearings: int

    @property
    def clear(self) -> bool:
        """Whether it stands after the correction for all the pairs that were compared."""
        return self.p_holm < 1 - LEVEL

    def reversed(self) -> "Difference":
        ends = -self.mean, -self.high, -self.low, -self.joint_high, -self.joint_low
        return Difference(self.second, self.first, *ends, self.p, self.p_holm, self.bearings)


class _Variance(NamedTuple):
    """Of a mean."""

    value: float
    freedom: float

    def reach(self, risk: float) -> float:
        return float(stdtrit(self.freedom, 1 - risk / 2)) * math.sqrt(self.value)

    def p(self, mean: float) -> float:
        # Every unit has the same difference, as is common for counts. A t test is then undefined,
        # so use the sign test.
        if self.value == 0:
            return 0.5**self.freedom if mean else 1.0
        return 2 * float(stdtr(self.freedom, -abs(mean) / math.sqrt(self.value)))


def estimate(scores: Scores, groups: Groups | None = None) -> Estimate | None:
    """The mean over bearings, each averaged over its seeds, with a 95% t interval.

    >>> found = estimate([{"a": 1.0, "b": 3.0}, {"a": 3.0, "b": 1.0}])
    >>> found.mean, found.seed_std, found.seeds, found.bearings
    (2.0, 0.0, 2, 2)
    """
    if not (bearings := _bearings(scores)):
        return None
    values = _matrix(scores, bearings)
    by_seed, by_bearing = np.nanmean(values, 1), np.nanmean(values, 0)
    mean = float(by_bearing.mean())
    spread = float(by_seed.std(ddof=1)) if len(by_seed) > 1 else math.nan
    reach = _variance(by_bearing, _units(bearings, groups), values).reach(1 - LEVEL)
    return Estimate(mean, spread, mean - reach, mean + reach, *values.shape)


def compare(
    methods: Mapping[str, Scores], groups: Groups | None = None, against: str | None = None
) -> list[Difference]:
    """Test every pair of methods by a paired t test, with Holm's correction over the pairs.

    With ``against``, only each other method minus that one is worked out. The correction still
    counts all pairs, so that method may be one that was picked by these scores.

    >>> gru, clock = {"a": 0.1, "b": 0.2, "c": 0.3}, {"a": 0.2, "b": 0.31, "c": 0.39}
    >>> (pair,) = compare({"gru": [gru], "clock": [clock]})
    >>> round(pair.mean, 3), round(pair.high, 3), pair.clear
    (-0.1, -0.075, True)
    """
    known = {name: set(_bearings(scores)) for name, scores in methods.items()}
    pairs = []
    wanted = list(combinations(methods, 2)) if against is None else []
    if against is not None and against in methods:
        wanted = [(name, against) for name in methods if name != against]
    for first, second in wanted:
        if bearings := sorted(known[first] & known[second]):
            a, b = _matrix(methods[first], bearings), _matrix(methods[second], bearings)
            gaps = np.nanmean(a, 0) - np.nanmean(b, 0)
            gaps[np.abs(gaps) <= ROUNDING * np.nanmax(np.abs(a), 0)] = 0
            pairs.append((first, second, gaps, _variance(gaps, _units(bearings, groups), a, b)))
    p = [variance.p(float(gaps.mean())) for _, _, gaps, variance in pairs]
    count = len(pairs) if against is None else math.comb(len(pairs) + 1, 2)
    adjusted = holm(p + [1.0] * (count - len(p)))
    found = []
    for (first, second, gaps, variance), raw, corrected in zip(pairs, p, adjusted, strict=False):
        mean = float(gaps.mean())
        alone, joint = variance.reach(1 - LEVEL), variance.reach((1 - LEVEL) / count)
        # Differences without any variance give no confidence interval.
        if variance.value == 0 and mean:
            alone = joint = math.nan
        ends = mean - alone, mean + alone, mean - joint, mean + joint
        found.append(Difference(first, second, mean, *ends, raw, corrected, len(gaps)))
    return found


def holm(p: Sequence[float]) -> list[float]:
    """Adjust p-values so that the chance of any false finding among them is at most the level.

    >>> holm([0.04, 0.01, 0.03])
    [0.06, 0.03, 0.06]
    """
    values = np.array(p, float)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return values.tolist()


def additive(measure: str, scores: Scores) -> Scores:
    """Factors are averaged and subtracted as logarithms."""
    if measure not in GEOMETRIC:
        return scores
    return [{bearing: math.log(value) for bearing, value in seed.items()} for seed in scores]


def cost_scores(rows: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, dict[str, float]]]:
    """From the rows of ``costs.csv``: values to compare, by model, measure and bearing.

    A cost per hour is a ratio of sums over the bearings, and no mean of their own figures.
    """
    bills: dict[tuple[str, str], list[Mapping[str, Any]]] = {}
    for row in rows:
        bills.setdefault((row["model"], row["measure"]), []).append(row)
    scores: dict[str, dict[str, dict[str, float]]] = {}
    for (model, measure), bill in bills.items():
        terms = ([float(row[key]) for row in bill] for key in ("share", "life_s", "service_s"))
        own, bearings = scores.setdefault(model, {}), [row["bearing"] for row in bill]
        own[measure] = dict(zip(bearings, linearised(*terms), strict=True))
        if measure == "cost_ratio":
            own["unplanned"] = {row["bearing"]: float(row["unplanned"]) for row in bill}
    return scores


def linearised(
    ratio: Sequence[float], above: Sequence[float], below: Sequence[float]
) -> list[float]:
    """Values by bearing whose mean is that of ``ratio``, and whose spread is its uncertainty.

    For a ratio that was scaled by Σ above / Σ below: those sums are uncertain too (delta method).
    """
    own, up, down = (np.asarray(values, float) for values in (ratio, above, below))
    return (own + own.mean() * (up / up.mean() - down / down.mean())).tolist()


def _bearings(scores: Scores) -> list[str]:
    return sorted({name for seed in scores for name, v in seed.items() if math.isfinite(v)})


def _matrix(scores: Scores, bearings: Sequence[str]) -> np.ndarray:
    """``(seeds, bearings)``, without the seeds that have no value."""
    values = np.array([[seed.get(name, math.nan) for name in bearings] for seed in scores], float)
    known = np.isfinite(values)
    return np.where(known, values, np.nan)[known.any(1)]


def _units(bearings: Sequence[str], groups: Groups | None) -> np.ndarray:
    keys = [(groups or {}).get(name) or (name,) for name in bearings]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys])


def _variance(by_bearing: np.ndarray, units: np.ndarray, *methods: np.ndarray) -> _Variance:
    """The jackknife over the units, plus what each method's seeds add. Satterthwaite's freedom."""
    sizes = np.bincount(units)
    if (count := len(sizes)) < 2:
        return _Variance(math.nan, math.nan)
    without = -np.bincount(units, by_bearing - by_bearing.mean()) / (len(units) - sizes)
    without *= np.ptp(by_bearing) > ROUNDING * np.abs(by_bearing).max()
    # Units of unequal size tell no more than fewer equal ones would (Kish).
    freedom = max(1.0, len(units) ** 2 / float(sizes @ sizes) - 1)
    parts = [_Variance(float((count - 1) * without.var()), freedom), *map(_of_seeds, methods)]
    total = sum(part.value for part in parts)
    if not total:
        return _Variance(0.0, freedom)
    return _Variance(total, 1 / sum((part.value / total) ** 2 / part.freedom for part in parts))


def _of_seeds(values: np.ndarray) -> _Variance:
    """A seed's luck with all bearings at once. Its luck with single ones is in their spread."""
    values = values[:, ~np.isnan(values).any(0)]
    seeds, bearings = values.shape
    if min(seeds, bearings) < 2:
        return _Variance(0.0, 1)
    centred = values - values.mean(0)
    by_seed = centred.mean(1, keepdims=True)
    noise = np.square(centred - by_seed).sum() / ((seeds - 1) * (bearings - 1))
    return _Variance(max(0.0, float(by_seed.var(ddof=1) - noise / bearings)) / seeds, seeds - 1)
