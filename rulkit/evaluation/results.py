"""What a protocol finds, and its rows in the output files."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
from torch import Tensor

from rulkit.core import ACTIONS, STATUSES, FeatureTable, Method, Prediction
from rulkit.evaluation import GEOMETRIC
from rulkit.evaluation.screening import merged
from rulkit.evaluation.stages import Stages
from rulkit.features import FAULTS

FALLBACK = "no answer, so the clock's is used"

Row = dict[str, Any]


@dataclass
class Outcome:
    """One model's predictions for one bearing."""

    model: str
    fit: Method
    """The fitted method that made the prediction."""
    table: FeatureTable
    prediction: Prediction
    notes: list[str]
    """A remark per row, mostly empty."""
    life_s: float | None = None
    """The true whole life, if known."""
    metrics: Row = field(default_factory=dict)
    """Empty if the life is unknown."""
    trained_on: tuple[str, ...] = ()
    stages: Stages | None = None
    """The stages of life that the prediction was scored against."""
    scored_rows: Tensor | bool = True
    """A bool mask of the rows that counted. True is all."""

    def fill_from(self, clock: "Outcome", where: Tensor | bool = True) -> Tensor:
        """Put the clock's answer wherever there is none, and return those rows.

        Passing over the hard snapshots then gains a method nothing that the clock does not have.
        The same goes for passing over the interval.
        """
        ours = self.prediction
        gaps = (ours.life_fraction.isnan() | ours.rul_s.isnan()) & where
        rows = dict.fromkeys(("life_fraction", "rul_s", "trials"), gaps)
        if ours.rul_low_s is not None and ours.rul_high_s is not None:
            no_interval = (ours.rul_low_s + ours.rul_high_s).isnan() & where
            rows["rul_low_s"] = rows["rul_high_s"] = gaps | no_interval
        theirs = vars(clock.prediction) | {"trials": clock.prediction.life_fraction}
        filled: Row = {
            name: theirs[name].where(rows[name], values)
            for name, values in vars(ours).items()
            if name in rows and values is not None
        }
        self.prediction = replace(ours, **filled)
        self.notes = merged(self.notes, [FALLBACK if gap else "" for gap in gaps.tolist()])
        return gaps

    def columns(self) -> dict[str, list[Any]]:
        """Return the columns of ``predictions.csv`` without the truth. None is no answer."""
        prediction = self.prediction
        age_s = self.table.age_s.tolist()
        rows = len(age_s)
        return {
            "model": [self.model] * rows,
            "bearing": [self.table.bearing.name] * rows,
            "age_s": age_s,
            "life_fraction": _numbers(prediction.life_fraction, rows),
            "rul_s": _numbers(prediction.rul_s, rows),
            "rul_low_s": _numbers(prediction.rul_low_s, rows),
            "rul_high_s": _numbers(prediction.rul_high_s, rows),
            "state": _words(prediction.state, self.fit.state_names, rows),
            "alarm": _words(prediction.alarm, (0, 1), rows),
            "note": self.notes,
            "time": iso_times(self.table),
            "running": _words(prediction.running, (0, 1), rows),
            "damage": _numbers(prediction.damage, rows),
            "fault": _words(prediction.fault, FAULTS, rows),
            "status": _words(prediction.status, STATUSES, rows),
            "reason": [""] * rows if prediction.reason is None else list(prediction.reason[:]),
            "action": _words(prediction.action, ACTIONS, rows),
        }

    def truth(self) -> dict[str, list[Any]]:
        """Return the true columns of ``predictions.csv``. They are None if the life is unknown."""
        table = replace(self.table, life_s=self.life_s)
        if self.life_s and self.stages and self.prediction.running is not None:
            table = self.stages.without_stops(table)
        ages = table.age_s.tolist()
        life = table.life_s
        return {
            "true_life_fraction": [life and age / life for age in ages],
            "true_rul_s": [life and life - age for age in ages],
        }


@dataclass
class Evaluation:
    """What a protocol found: every model's outcome for every test bearing."""

    protocol: str
    outcomes: list[Outcome] = field(default_factory=list)
    """They are grouped by model, and those of the age-only baseline come last."""
    final: dict[str, Method] = field(default_factory=dict)
    """The methods to save, by model."""
    final_tables: list[FeatureTable] = field(default_factory=list)
    """The tables that the methods in ``final`` were fitted on."""
    seconds: dict[str, float] = field(default_factory=dict)
    """Each model's search time: ranking, grids and refits, over all folds."""
    cases: list[Row] = field(default_factory=list)
    """The paper protocol's table."""
    costs: list[Row] = field(default_factory=list)
    """What each policy does to each bearing, once it has been priced."""
    priced_at: Row | None = None
    """The settings with which the costs were worked out."""
    absent: dict[str, str] = field(default_factory=dict)
    """Why, by the methods of a leaderboard that could not run."""
    folds: int | None = None
    tests_train: bool = True
    """Whether a test bearing trains in another split. If so, a setting that is chosen by the mean
    validation error has been chosen on the test bearings too."""
    remark: str = ""
    """A sentence that the protocol adds to the caption of its tables."""

    def of(self, model: str) -> list[Outcome]:
        """One model's outcomes."""
        return [outcome for outcome in self.outcomes if outcome.model == model]

    def about(self) -> Row:
        """What a table's caption and its tests need to know, besides the scores."""
        bearings = [outcome.table.bearing for outcome in self.outcomes]
        groups = {bearing.name: bearing.group for bearing in bearings if bearing.group}
        return {
            "protocol": self.protocol,
            "folds": self.folds,
            "cost": self.priced_at,
            "groups": groups,
            "simulated": any(bearing.simulated for bearing in bearings),
            "absent": self.absent,
            "tests_train": self.tests_train,
            "remark": self.remark,
        }

    def scores(self, measure: str) -> dict[str, Sequence[Mapping[str, float]]]:
        """One measure by model and bearing, as the tables compare it: a factor in logarithms."""
        from rulkit.evaluation import comparison  # Imported late, as serving needs no SciPy.

        found = comparison.scores_by_model(self.metrics(), self.costs, self.priced_at)
        return {
            model: comparison.additive(measure, [own[measure]])
            for model, own in found.items()
            if measure in own
        }

    def means(self) -> dict[str, dict[str, float]]:
        """Each model's metrics as means over the bearings that have them."""
        from rulkit.evaluation.comparison import scores_by_model

        return {
            model: {
                name: (geometric_mean if name in GEOMETRIC else fmean)(by_bearing.values())
                for name, by_bearing in own.items()
            }
            for model, own in scores_by_model(self.metrics()).items()
        }

    def metrics(self) -> list[Row]:
        """The rows of ``metrics.csv``. A validation error owes nothing to its row's bearing."""
        return [
            _head(outcome) | outcome.metrics | {"validation_error": outcome.fit.validation_error}
            for outcome in self.outcomes
            if outcome.metrics
        ]

    def parameters(self) -> list[Row]:
        """What was chosen for each test bearing."""
        return [
            _head(o)
            | {"train": " ".join(o.trained_on), "model_search_s": self.seconds.get(o.model)}
            | o.fit.chosen
            for o in self.outcomes
            if o.fit.chosen
        ]


def iso_times(table: FeatureTable) -> list[Any]:
    """Each row's time in ISO 8601: UTC with a Z, or else the logger's wall clock."""
    if table.time_s is None:
        return [None] * len(table)
    milliseconds = [round(1000 * seconds) for seconds in table.time_s.tolist()]
    unit: Any = "ms" if any(value % 1000 for value in milliseconds) else "s"
    moments = np.array(milliseconds, "datetime64[ms]")
    return np.datetime_as_string(moments, unit, "UTC" if table.zoned else "naive").tolist()


def _numbers(values: Tensor | None, rows: int) -> list[Any]:
    if values is None:
        return [None] * rows
    return [None if math.isnan(value) else value for value in values.tolist()]


def _words(indices: Tensor | None, words: Sequence[Any], rows: int) -> list[Any]:
    """Look each index up. A negative one is no answer."""
    if indices is None:
        return [None] * rows
    return [None if index < 0 else words[index] for index in indices.tolist()]


def _head(outcome: Outcome) -> Row:
    return {"model": outcome.model, "bearing": outcome.table.bearing.name}
