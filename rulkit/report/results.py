"""The one table of results. Every report takes its means, rankings and tests from here."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from rulkit.evaluation import GEOMETRIC
from rulkit.evaluation.comparison import (
    Difference,
    Estimate,
    Groups,
    Scores,
    additive,
    compare,
    estimate,
)
from rulkit.report.wording import UNRANKED, loss

MOST_PAIRED = 30
"""Among more rows, only the pairs with the best one are tested."""

ByMeasure = dict[str, dict[str, float]]
"""One model's scores with one seed, by measure and bearing."""


@dataclass(frozen=True)
class Row:
    """One method with one choice of settings, and its scores."""

    name: str
    """As the tables show it."""
    model: str
    """As ``metrics.csv`` names it."""
    seeds: list[ByMeasure]
    settings: str = ""
    """The overrides that set it apart from the other jobs of a sweep."""
    data_fingerprint: str = ""
    optimistic: bool = False
    """Whether the test bearings had a say in it. It is then shown, but never compared."""
    one_of_several: bool = False
    """Whether other rows have the same method with other settings."""
    chosen_by_validation: bool = False
    """Whether it stands for those rows, by a choice that no test score entered."""

    def scores(self, measure: str) -> Scores:
        """The values of one measure: for each seed, by bearing."""
        return [seed.get(measure, {}) for seed in self.seeds]


@dataclass
class Results:
    """Methods that were scored on the same bearings and snapshots."""

    title: str
    rows: list[Row]
    groups: Groups
    """The bearings that count as one piece of evidence."""
    notes: list[str]
    """What a reader must know before trusting the numbers."""
    cost_note: str
    protocol: str
    simulated: bool
    measures: list[str] = field(default_factory=list)
    """The columns of its main table."""
    unranked: tuple[str, ...] = ()
    """The measures in which the rows were scored against different truths."""
    _rankings: dict[str, "Ranking"] = field(default_factory=dict, repr=False)

    def ranking(self, measure: str) -> "Ranking":
        """Return the rows' means and their order in one measure."""
        if measure not in self._rankings:
            self._rankings[measure] = Ranking(self, measure)
        return self._rankings[measure]

    def has(self, measure: str) -> bool:
        """Whether any row has a value of this measure."""
        return any(any(row.scores(measure)) for row in self.rows)

    def name_of(self, model: str) -> str:
        """The name of a model's first row, which in the table of one job is its only one."""
        return next((row.name for row in self.rows if row.model == model), "")

    def mean(self, model: str, measure: str) -> float | None:
        """The mean of a model's first row."""
        found = self.ranking(measure).means.get(self.name_of(model))
        return found.mean if found else None


class Ranking:
    """The rows of a table in one measure, by their names."""

    def __init__(self, results: Results, measure: str) -> None:
        self.measure, self.groups = measure, results.groups
        self.scores = {row.name: additive(measure, row.scores(measure)) for row in results.rows}
        self.means: dict[str, Estimate] = {
            name: _in_own_scale(measure, mean)
            for name, scores in self.scores.items()
            if (mean := estimate(scores, self.groups))
        }
        comparable = [] if measure in results.unranked else results.rows
        self.fair = [row for row in comparable if row.name in self.means and not row.optimistic]
        # Settings among which validation has chosen do not compete again on their test scores.
        represented = {row.model for row in self.fair if row.chosen_by_validation}
        self.competing = sorted(
            (row for row in self.fair if not (row.one_of_several and row.model in represented)),
            key=self._loss,
        )

    def _loss(self, row: Row) -> float:
        return loss(self.measure, self.means[row.name].mean)

    @cached_property
    def best(self) -> list[str]:
        """The rows with the best mean. There are none if all tie, or if the best is one of several
        settings of a method, since picking that one would be tuning on the test bearings."""
        rows = self.competing
        best = [row for row in rows if math.isclose(self._loss(row), self._loss(rows[0]))]
        if self.measure in UNRANKED or best == rows or any(row.one_of_several for row in best):
            return []
        return [row.name for row in best]

    @cached_property
    def pairs(self) -> list[Difference]:
        """The paired tests between the fair rows."""
        only_with = self.competing[0].name if len(self.fair) > MOST_PAIRED else None
        return compare({r.name: self.scores[r.name] for r in self.fair}, self.groups, only_with)

    @cached_property
    def tied(self) -> list[str]:
        """The other rows that are not significantly different from the best."""
        pairs = self.against(self.best[0]) if self.best else []
        return [pair.first for pair in pairs if not pair.clear and pair.first not in self.best]

    def against(self, name: str) -> list[Difference]:
        """Each other fair row minus this one."""
        pairs = [pair for pair in self.pairs if name in (pair.first, pair.second)]
        return [pair if pair.second == name else pair.reversed() for pair in pairs]


def _in_own_scale(measure: str, mean: Estimate) -> Estimate:
    """Undo the logarithm in which factors are averaged."""
    if measure not in GEOMETRIC:
        return mean
    middle, low, high = map(from_logarithm, (mean.mean, mean.low, mean.high))
    return replace(mean, mean=middle, seed_std=middle * mean.seed_std, low=low, high=high)


def from_logarithm(value: float) -> float:
    """The exponential, without the overflow that an interval from two bearings can cause."""
    return math.exp(min(value, 700))
