"""What acting on predictions costs, after Kamariotis, Tatsis, Chatzi, Goebel and Straub (2024).

A bearing is replaced as planned, at a cost of 1, or fails first, at a higher one. In the long run a
fleet pays Σ cost / Σ service time per hour. With perfect foresight it pays 1 per whole life.
The rules for when to order are rulkit's own. Bearings that still run are not priced, so in a fleet
where most outlive the record, the figures speak for the short lives.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from rulkit.core import ACTIONS, FeatureTable, Prediction
from rulkit.errors import InputError


class Bill(NamedTuple):
    """What one policy did to each bearing of a fleet."""

    life_s: np.ndarray
    service_s: np.ndarray
    unplanned: np.ndarray
    """Bool: it failed in service."""
    shares: np.ndarray
    """Its cost times the fleet's mean life over its mean service. Their mean is the ratio."""

    @property
    def ratio(self) -> float:
        """The cost per hour, as a multiple of that of perfect foresight."""
        return float(self.shares.mean())


@dataclass(frozen=True)
class Costs:
    """A plant's circumstances.

    >>> Costs(failure=10).bill(life_s=[100, 300], planned_s=[150, 150]).ratio
    8.8
    """

    failure: float = 10.0
    """What a failure costs, in planned replacements."""
    notice: float = 0.005
    """The time from an order to the replacement, as a share of the fleet's median life."""
    notice_s: float | None = None
    """That time in seconds. It takes the place of ``notice``."""

    def __post_init__(self) -> None:
        for key, least in ("failure", 1), ("notice", 0), ("notice_s", 0):
            if (value := getattr(self, key)) is not None and not least <= value < math.inf:
                raise InputError(f"cost.{key}={value}: expected a number, at least {least}")

    def bill(self, life_s: ArrayLike, planned_s: ArrayLike) -> Bill:
        """Price replacements planned for these ages, or all for one. Infinity is no plan."""
        life = np.asarray(life_s, float)
        planned = np.asarray(planned_s, float)
        service = np.minimum(life, planned)
        unplanned = planned > life
        cost = np.where(unplanned, self.failure, 1.0)
        return Bill(life, service, unplanned, cost * life.sum() / service.sum())

    def notice_for(self, life_s: Sequence[float]) -> float:
        """The notice in seconds, for a fleet with these lives."""
        return self.notice * float(np.median(life_s)) if self.notice_s is None else self.notice_s

    def on_advice(self, tables: Sequence[FeatureTable], predictions: Sequence[Prediction]) -> Bill:
        """Price a method's own advice, on whole runs that failed. Nothing is tuned.

        The order is placed at the first ``replace now`` or, for a method without actions, at the
        first alarm. For one with neither, it is placed in the predicted second half of the life,
        once the time left (its lower bound, if any) is at most the notice plus one interval.
        """
        lives = [table.end_s for table in tables]
        notice_s = self.notice_for(lives)
        ordered = [
            _order_age(_host(table.age_s), prediction, notice_s)
            for table, prediction in zip(tables, predictions, strict=True)
        ]
        return self.bill(lives, np.add(ordered, notice_s))

    def in_hindsight(
        self, tables: Sequence[FeatureTable], predictions: Sequence[Prediction]
    ) -> Bill:
        """The least that one threshold on one of the method's outputs costs on these very runs."""
        lives = [table.end_s for table in tables]
        due = [_host(table.age_s) + self.notice_for(lives) for table in tables]
        bills = [self.on_advice(tables, predictions)]
        for name, sign in ("rul_low_s", -1), ("rul_s", -1), ("life_fraction", 1), ("damage", 1):
            outputs = [getattr(prediction, name) for prediction in predictions]
            if all(output is not None for output in outputs):
                bills.append(self._at_best_level(lives, due, [sign * _host(o) for o in outputs]))
        return min(bills, key=lambda bill: bill.ratio)

    def _at_best_level(
        self, lives: Sequence[float], due: Sequence[np.ndarray], urgency: Sequence[np.ndarray]
    ) -> Bill:
        """The cheapest bill when an order is placed as soon as ``urgency`` reaches one level.

        A higher level lengthens service until it misses a bearing, so only one level per bearing
        is worth trying: the highest that still saves it. ``due`` is each row's age plus the notice.
        """
        peaks = [np.maximum.accumulate(np.where(np.isnan(u), -np.inf, u)) for u in urgency]
        runs = list(zip(lives, due, peaks, strict=True))
        levels = np.array([peak[ages <= life].max(initial=-np.inf) for life, ages, peak in runs])
        levels = np.append(levels[np.isfinite(levels)], np.inf)
        planned = np.array([np.append(ages, np.inf)[p.searchsorted(levels)] for _, ages, p in runs])
        return min((self.bill(lives, ages) for ages in planned.T), key=lambda bill: bill.ratio)

    def best_age(self, tables: Sequence[FeatureTable]) -> float:
        """The fixed age of replacement that would have cost these bearings least, or infinity.

        Their survival is Kaplan and Meier's estimate, so that running bearings count too.
        """
        lives = sorted((table.end_s, not table.bearing.failed) for table in tables)
        ends, running = np.array(lives, float).reshape(-1, 2).T
        # If a failure costs no more than a replacement, it never pays to replace early.
        if running.all() or self.failure == 1:
            return math.inf
        survival_after = np.cumprod(1 - (1 - running) / np.arange(len(ends), 0, -1))
        # This is the Kaplan-Meier chance of surviving until just before each end.
        survival = np.append(1.0, survival_after[:-1])
        mean_service = np.cumsum(survival * np.diff(ends, prepend=0))
        rates = (survival + self.failure * (1 - survival)) / mean_service
        return float(ends[rates.argmin()])


def _host(values: Tensor) -> np.ndarray:
    return values.numpy(force=True)


def _order_age(age: np.ndarray, prediction: Prediction, notice_s: float) -> float:
    """The age at which a method first advises a replacement, in the plainest way that it has."""
    if prediction.action is not None:
        act = _host(prediction.action) == ACTIONS.index("replace now")
    elif prediction.alarm is not None:
        act = _host(prediction.alarm)
    else:
        act = _is_late(age, prediction, notice_s)
    return float(age[act.argmax()]) if act.any() else math.inf


def _is_late(age: np.ndarray, prediction: Prediction, notice_s: float) -> np.ndarray:
    """Where waiting for one more snapshot might leave less than the notice.

    The time left is its lower bound, if there is one. It counts only where the method puts the
    bearing in the second half of its life: at the start, any time left taken from the age is short.
    """
    left = _host(prediction.rul_s.fmin(prediction.or_nan("rul_low_s")))
    # The interval is the shorter of the last two steps, so that a gap in the record is not used.
    steps = np.diff(age, prepend=age[:1])
    step = np.minimum(steps, np.append(0, steps[:-1]))
    return (left <= notice_s + step) & (_host(prediction.life_fraction) > 0.5)
