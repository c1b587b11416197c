"""The one table of results. Every report takes its means, rankings and tests from here."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from rulkit.evaluation import GEOMETRIC
from rulkit.evaluation.comparison import (
    ByMeasure,
    Difference,
    Estimate,
    Groups,
    additive,
    compare,
    estimate,
)
from rulkit.report.wording import HIGHER_IS_BETTER, SCORES, UNRANKED

MOST_PAIRED = 30
"""Among more rows, only the pairs with the best one are tested."""


@dataclass(frozen=True)
class Row:
    """One method with one choice of settings, and its scores."""

    name: str
    """As the tables show it."""
    model: str
    """As ``metrics.csv`` names it."""
    seeds: list[ByMeasure]
    settings: str = ""
    """What sets it apart from the method's other rows, if there are any."""
    optimistic: bool = False
    """Whether the test bearings had a say in it. It is then shown, but never compared."""
    chosen_by_validation: bool = False
    """Whether it stands for the method's other rows, by a choice that no test score entered."""

    @property
    def one_of_several(self) -> bool:
        """Whether picking this row would be picking a setting by its test score."""
        return bool(self.settings) and not self.chosen_by_validation


class Ranking:
    """The rows of a table in one measure, by their names."""

    def __init__(self, rows: list[Row], measure: str, groups: Groups, comparable: bool) -> None:
        self.measure = measure
        self.groups = groups
        self.scores = {
            row.name: additive(measure, [seed.get(measure, {}) for seed in row.seeds])
            for row in rows
        }
        self.means = {
            name: _in_own_scale(measure, mean)
            for name, scores in self.scores.items()
            if (mean := estimate(scores, groups))
        }
        self.fair = [r for r in rows if comparable and r.name in self.means and not r.optimistic]
        # Settings among which validation has chosen do not compete again on their test scores.
        represented = {row.model for row in self.fair if row.chosen_by_validation}
        self.competing = sorted(
            (row for row in self.fair if row.chosen_by_validation or row.model not in represented),
            key=self._mean,
            reverse=measure in HIGHER_IS_BETTER,
        )
        """The best comes first."""

    def _mean(self, row: Row) -> float:
        return self.means[row.name].mean

    @cached_property
    def best(self) -> list[str]:
        """The rows with the best mean. There are none if all tie, or if the best is one of several
        settings of a method, since picking that one would be tuning on the test bearings."""
        rows = self.competing
        best = [row for row in rows if math.isclose(self._mean(row), self._mean(rows[0]))]
        if self.measure in UNRANKED or best == rows or any(row.one_of_several for row in best):
            return []
        return [row.name for row in best]

    @cached_property
    def pairs(self) -> list[Difference]:
        """The paired tests between the fair rows."""
        only_with = self.competing[0].name if len(self.fair) > MOST_PAIRED else None
        return compare({r.name: self.scores[r.name] for r in self.fair}, self.groups, only_with)

    def against(self, name: str) -> dict[str, Difference]:
        """Each other fair row minus this one."""
        pairs = [pair.reversed() if pair.first == name else pair for pair in self.pairs]
        return {pair.first: pair for pair in pairs if pair.second == name}


@dataclass
class Results:
    """Methods that were scored on the same bearings and snapshots."""

    title: str
    rows: list[Row]
    record: dict
    """The ``run.json`` of one of the jobs, for all that they have in common."""
    notes: list[str]
    """What a reader must know before trusting the numbers."""
    incomparable: tuple[str, ...] = ()
    """The measures in which the rows were scored against different truths."""
    measures: list[str] = field(default_factory=list)
    """The columns of its main table."""

    def __post_init__(self) -> None:
        self.clock = next((row.name for row in self.rows if row.model == "clock"), "")
        """The name of the age-only baseline's row."""
        self.rankings = {
            name: Ranking(self.rows, name, self.record["groups"], name not in self.incomparable)
            for name in SCORES
            if any(name in seed for row in self.rows for seed in row.seeds)
        }
        """By each measure that a row has."""


def _in_own_scale(measure: str, mean: Estimate) -> Estimate:
    """Undo the logarithm in which factors are averaged."""
    if measure not in GEOMETRIC:
        return mean
    middle, low, high = map(from_logarithm, (mean.mean, mean.low, mean.high))
    return replace(mean, mean=middle, seed_std=middle * mean.seed_std, low=low, high=high)


def from_logarithm(value: float) -> float:
    """The exponential, without the overflow that an interval from two bearings can cause."""
    return math.exp(min(value, 700))
