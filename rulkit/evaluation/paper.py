"""Paper 1's own protocol. It chooses on the test bearing, so its numbers are optimistic."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from rulkit.core import FeatureTable, Method
from rulkit.core.method import Tables
from rulkit.errors import InputError
from rulkit.evaluation import OPTIMISTIC
from rulkit.evaluation.engine import distinct_labels
from rulkit.evaluation.gaps import shared_columns, without_gaps
from rulkit.evaluation.metrics import score
from rulkit.evaluation.protocols import leave_one_out
from rulkit.evaluation.results import Evaluation, Outcome, Row
from rulkit.models.scalers import MinMaxScaler


def paper(methods: Sequence[Method], tables: Tables) -> Evaluation:
    """Train on one bearing, picking it, the feature count and the grid point by the test's R².

    Baselines take the first method's training bearing and feature count. The leave-one-out
    outcomes follow the optimistic ones. No model is kept: scaling a bearing by its own range
    looks into its future.
    """
    recipes: list[Any] = [method for method in methods if hasattr(method, "tuned_on_tests")]
    if len(recipes) < len(methods):
        raise InputError(f"protocol=paper is for method=life_fraction, not {methods[0].label}")
    result = leave_one_out(methods, tables, refit=False)
    fair = {(o.model, o.table.bearing.name): o.metrics.get("r2") for o in result.outcomes}
    failed = [table for table in tables if table.bearing.failed]
    columns = shared_columns(failed)
    measured = {table.bearing.name: without_gaps(table, columns) for table in failed}
    runs = {name: _by_own_range(table) for name, table in measured.items()}
    # The feature count for each pair of a training and a test bearing. The value None means that
    # the count is still to be searched for.
    cases: dict[tuple[str, str], int | None] = {
        (train, test): None
        for train, test in permutations(runs, 2)
        if runs[train].bearing.condition == runs[test].bearing.condition
    }
    optimistic: list[Outcome] = []
    for method, label in zip(recipes, distinct_labels(methods), strict=True):
        start = time.perf_counter()
        fits = method.tuned_on_tests(runs, cases)
        outcomes = [
            _outcome(label, fit, train, measured[test]) for (train, test), fit in fits.items()
        ]
        result.seconds[label + OPTIMISTIC] = time.perf_counter() - start
        ordered = sorted(
            outcomes, key=lambda outcome: np.nan_to_num(outcome.metrics["r2"], nan=-np.inf)
        )
        best = {outcome.table.bearing.name: outcome for outcome in ordered}
        optimistic += [best[name] for name in runs if name in best]
        cases = {(o.trained_on[0], test): o.fit.chosen["n_features"] for test, o in best.items()}
        result.cases += [_case(label, outcome, fair) for outcome in outcomes]
    return replace(result, protocol="paper", outcomes=optimistic + result.outcomes)


def _case(label: str, outcome: Outcome, fair_r2: Mapping[tuple[str, str], Any]) -> Row:
    """One row of the paper's table, beside the leave-one-out R² for the same test bearing."""
    test = outcome.table.bearing.name
    return {
        "model": label,
        "train": outcome.trained_on[0],
        "test": test,
        "r2": outcome.metrics["r2"],
        "r2_std": outcome.metrics.get("r2_std"),
        **outcome.fit.chosen,
        "protocol": "paper" + OPTIMISTIC,
        "fair_r2": fair_r2[label, test],
        "clock_r2": fair_r2["clock", test],
    }


def _by_own_range(table: FeatureTable) -> FeatureTable:
    return replace(table, values=MinMaxScaler().fit(table.values)(table.values))


def _outcome(label: str, fit: Method, train: str, test: FeatureTable) -> Outcome:
    """The stages and stops come from the values as measured. Scaled ones are 0 in a quiet row."""
    prediction = fit.predict(_by_own_range(test))
    notes = [""] * len(test)
    metrics = score(test, prediction)
    return Outcome(label + OPTIMISTIC, fit, test, prediction, notes, test.end_s, metrics, (train,))
