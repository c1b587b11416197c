"""The costs of an evaluation's models, beside those of the two policies that need no model."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache

import numpy as np

from rulkit.core import FeatureTable
from rulkit.evaluation.cost import Bill, Costs
from rulkit.evaluation.results import Evaluation, Outcome, Row
from rulkit.evaluation.stages import find_stages

MEASURES = ("cost_ratio", "cost_ratio_hindsight", "unplanned")


def price(result: Evaluation, tables: Sequence[FeatureTable], costs: Costs) -> None:
    """Add the cost measures to the metrics, and the bills to ``result.costs``.

    ``tables`` are the bearings that were trained on. A bearing's fixed age is the best one for
    those that the clock was fitted on when it was tested.
    """
    if not (clocks := _failed(result.of("clock"))):
        return
    by_name = {table.bearing.name: find_stages(table).without_stops(table) for table in tables}

    @cache
    def best_age(names: tuple[str, ...]) -> float:
        return costs.best_age([by_name[name] for name in names if name in by_name])

    result.costs = []
    result.priced_at = asdict(costs)
    for model in dict.fromkeys(outcome.model for outcome in result.outcomes):
        result.costs += price_model(result.of(model), costs)
    tested = list(map(_running, clocks))
    lives = [table.end_s for table in tested]
    fair = costs.bill(lives, [best_age(outcome.trained_on) for outcome in clocks])
    hindsight = costs.bill(lives, costs.best_age(tested))
    result.costs += _rows("fixed_age", clocks, cost_ratio=fair, cost_ratio_hindsight=hindsight)
    result.costs += _rows("run_to_failure", clocks, cost_ratio=costs.bill(lives, math.inf))


def price_model(outcomes: Sequence[Outcome], costs: Costs) -> list[Row]:
    """Add the cost measures to one model's metrics, and return its rows of ``costs.csv``.

    A bearing's figure is its cost times Σ life / Σ service time, so that their mean is the ratio.
    """
    failed = _failed(outcomes)
    runs = list(map(_running, failed)), [outcome.prediction for outcome in failed]
    advice = costs.on_advice(*runs)
    hindsight = costs.in_hindsight(*runs)
    figures = np.c_[advice.shares, hindsight.shares, advice.unplanned].tolist()
    for outcome, own in zip(failed, figures, strict=True):
        outcome.metrics.update(zip(MEASURES, own, strict=True))
    return _rows(failed[0].model, failed, cost_ratio=advice, cost_ratio_hindsight=hindsight)


def _running(outcome: Outcome) -> FeatureTable:
    """The run with its stops taken out of the age, because costs are per running hour."""
    return (outcome.stages or find_stages(outcome.table)).without_stops(outcome.table)


def _failed(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.table.bearing.failed]


def _rows(model: str, outcomes: Sequence[Outcome], **bills: Bill) -> list[Row]:
    return [
        {
            "model": model,
            "measure": measure,
            "bearing": outcome.table.bearing.name,
            "life_s": life_s,
            "service_s": service_s,
            "unplanned": int(unplanned),
            "share": share,
        }
        for measure, bill in bills.items()
        for outcome, life_s, service_s, unplanned, share in zip(outcomes, *bill, strict=True)
    ]
