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

RISK = 0.05
"""The tests' level of significance. Intervals miss this often."""
ROUNDING = 1e-12
"""A relative difference below this is no evidence."""

Scores = Sequence[Mapping[str, float]]
"""One method's values of one measure: for each seed, by bearing. NaN is no value."""
Groups = Mapping[str, str]
"""By bearing. Those with one group, such as the bearings of a shaft, are one piece of evidence."""
ByMeasure = dict[str, dict[str, float]]
"""One model's scores with one seed, by measure and bearing."""
Rows = Sequence[Mapping[str, Any]]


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
        return self.p_holm < RISK

    def reversed(self) -> "Difference":
        ends = -self.mean, -self.high, -self.low, -self.joint_high, -self.joint_low
        return Difference(self.second, self.first, *ends, self.p, self.p_holm, self.bearings)


class _Mean(NamedTuple):
    """A mean over bearings, with the variance and the degrees of freedom of its t distribution."""

    value: float
    bearings: int
    variance: float = math.nan
    freedom: float = math.nan

    def interval(self, risk: float) -> tuple[float, float]:
        reach = float(stdtrit(self.freedom, 1 - risk / 2)) * math.sqrt(self.variance)
        return self.value - reach, self.value + reach

    def p(self) -> float:
        # Every unit has the same difference, as is common for counts. A t test is then undefined,
        # so use the sign test.
        if self.variance == 0:
            return 0.5**self.freedom if self.value else 1.0
        return 2 * float(stdtr(self.freedom, -abs(self.value) / math.sqrt(self.variance)))


def estimate(scores: Scores, groups: Groups | None = None) -> Estimate | None:
    """The mean over bearings, each averaged over its seeds, with a 95% t interval.

    >>> found = estimate([{"a": 1.0, "b": 3.0}, {"a": 3.0, "b": 1.0}])
    >>> found.mean, found.seed_std, found.seeds, found.bearings
    (2.0, 0.0, 2, 2)
    """
    if not (bearings := _bearings(scores)):
        return None
    values = _matrix(scores, bearings)
    spread = float(np.nanmean(values, 1).std(ddof=1)) if len(values) > 1 else math.nan
    mean = _mean(np.nanmean(values, 0), _units(bearings, groups), values)
    return Estimate(mean.value, spread, *mean.interval(RISK), *values.shape)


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
    wanted = [(name, against) for name in methods if name != against] if against else None
    means = {}
    for first, second in wanted or combinations(methods, 2):
        if bearings := sorted(known[first] & known[second]):
            a = _matrix(methods[first], bearings)
            b = _matrix(methods[second], bearings)
            gaps = np.nanmean(a, 0) - np.nanmean(b, 0)
            gaps[np.abs(gaps) <= ROUNDING * np.nanmax(np.abs(a), 0)] = 0
            means[first, second] = _mean(gaps, _units(bearings, groups), a, b)
    count = math.comb(len(means) + 1, 2) if against else len(means)
    p = [mean.p() for mean in means.values()]
    p_holm = holm(p + [1.0] * (count - len(p)))
    found = []
    for (names, mean), raw, corrected in zip(means.items(), p, p_holm, strict=False):
        # Differences without any variance give no confidence interval.
        if mean.value and not mean.variance:
            mean = _Mean(mean.value, mean.bearings)
        ends = *mean.interval(RISK), *mean.interval(RISK / count)
        found.append(Difference(*names, mean.value, *ends, raw, corrected, mean.bearings))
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


def scores_by_model(
    metrics: Rows, costs: Rows = (), priced_at: Mapping[str, Any] | None = None
) -> dict[str, ByMeasure]:
    """Sort the rows of ``metrics.csv`` and ``costs.csv`` by model, measure and bearing."""
    scores: dict[str, ByMeasure] = {}
    for row in metrics:
        for name, value in row.items():
            if isinstance(value, int | float) and not math.isnan(value):
                scores.setdefault(row["model"], {}).setdefault(name, {})[row["bearing"]] = value
    bills: dict[tuple[str, str], dict[str, Any]] = {}
    for row in costs:
        bill = bills.setdefault((row["model"], row["measure"]), {})
        bill[row["bearing"]] = row["unplanned"], row["life_s"], row["service_s"]
    for (model, measure), bill in bills.items():
        unplanned, life_s, service_s = np.array(list(bill.values())).T
        prices = np.where(unplanned, priced_at["failure"], 1)  # type: ignore[index]
        own = scores.setdefault(model, {})
        own[measure] = dict(zip(bill, linearised(prices, life_s, service_s), strict=True))
        if measure == "cost_ratio":
            own["unplanned"] = dict(zip(bill, unplanned, strict=True))
    return scores


def linearised(prices: np.ndarray, life_s: np.ndarray, service_s: np.ndarray) -> np.ndarray:
    """Values by bearing whose mean is the cost ratio, and whose spread is its uncertainty.

    That ratio is the mean price times Σ life / Σ service time, and those sums are uncertain too.
    This is the delta method.
    """
    shares = prices * life_s.sum() / service_s.sum()
    return shares + shares.mean() * (life_s / life_s.mean() - service_s / service_s.mean())


def _bearings(scores: Scores) -> list[str]:
    return sorted({name for seed in scores for name, v in seed.items() if math.isfinite(v)})


def _matrix(scores: Scores, bearings: Sequence[str]) -> np.ndarray:
    """``(seeds, bearings)``, without the seeds that have no value."""
    values = np.array([[seed.get(name, math.nan) for name in bearings] for seed in scores], float)
    known = np.isfinite(values)
    return np.where(known, values, np.nan)[known.any(1)]


def _units(bearings: Sequence[str], groups: Groups | None) -> np.ndarray:
    """Number the bearings so that those of one group share a number."""
    keys = [repr((groups or {}).get(name) or [name]) for name in bearings]
    return np.unique(keys, return_inverse=True)[1]


def _mean(by_bearing: np.ndarray, units: np.ndarray, *methods: np.ndarray) -> _Mean:
    """Its variance is the jackknife's over the units, plus what each method's seeds add."""
    mean = float(by_bearing.mean())
    sizes = np.bincount(units)
    if len(sizes) < 2:
        return _Mean(mean, len(units))
    without = np.bincount(units, mean - by_bearing) / (len(units) - sizes)
    varies = np.ptp(by_bearing) > ROUNDING * np.abs(by_bearing).max()
    jackknife = (len(sizes) - 1) * without.var() if varies else 0
    # Units of unequal size tell no more than fewer equal ones would (Kish).
    freedom: float = max(1, len(units) ** 2 / float(sizes @ sizes) - 1)
    variances, freedoms = np.array([(jackknife, freedom), *map(_of_seeds, methods)]).T
    if total := variances.sum():
        freedom = 1 / ((variances / total) ** 2 / freedoms).sum()  # Satterthwaite's.
    return _Mean(mean, len(units), total, freedom)


def _of_seeds(values: np.ndarray) -> tuple[float, int]:
    """The variance and freedom of a seed's luck with all bearings at once.

    Its luck with single ones is in their spread already.
    """
    values = values[:, ~np.isnan(values).any(0)]
    seeds, bearings = values.shape
    if min(seeds, bearings) < 2:
        return 0, 1
    centred = values - values.mean(0)
    by_seed = centred.mean(1, keepdims=True)
    noise = np.square(centred - by_seed).sum() / ((seeds - 1) * (bearings - 1))
    return max(0, by_seed.var(ddof=1) - noise / bearings) / seeds, seeds - 1
