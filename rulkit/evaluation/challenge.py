"""The IEEE PHM 2012 challenge: one prediction at the end of each truncated run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import torch

from rulkit.core import Method
from rulkit.core.method import Tables
from rulkit.evaluation.engine import Split, evaluate
from rulkit.evaluation.metrics import challenge_score
from rulkit.evaluation.results import FALLBACK, Evaluation, Outcome


def challenge(
    methods: Sequence[Method], learning: Tables, test: Tables, true_rul_s: Mapping[str, float]
) -> Evaluation:
    """Fit on ``learning``, and score the last prediction for each censored run of ``test``.

    Eleven single predictions say little about a method, so nothing in rulkit is tuned to this.
    """
    result = evaluate("challenge", methods, [Split(table, learning) for table in test], learning)
    clocks = result.outcomes[-len(test) :]
    for outcome, clock in zip(result.outcomes, cycle(clocks)):
        score_last(outcome, clock, true_rul_s[outcome.table.bearing.name])
    return result


def score_last(outcome: Outcome, clock: Outcome, truth: float) -> None:
    """Set the metrics of a run's last prediction, given the true time left."""
    if not (answered := bool(outcome.prediction.rul_s[-1].isfinite())):
        _use_last_of(clock, outcome)
    age = float(outcome.table.age_s[-1])
    guess = float(outcome.prediction.rul_s[-1])
    outcome.life_s = age + truth
    error = abs(float(outcome.prediction.life_fraction[-1]) - age / outcome.life_s)
    outcome.metrics = {
        "mae": error,
        "rmse": error,
        "r2": float("nan"),
        "answered": float(answered),
        "rul_mae_s": abs(guess - truth),
        "true_rul_s": truth,
        "predicted_rul_s": guess,
        "error_percent": 100 * (truth - guess) / truth,
        "challenge_score": challenge_score(truth, guess),
        "note": "" if answered else FALLBACK,
    }


def _use_last_of(clock: Outcome, outcome: Outcome) -> None:
    ours, theirs = outcome.prediction, clock.prediction
    outcome.prediction = replace(
        ours,
        life_fraction=torch.cat([ours.life_fraction[:-1], theirs.life_fraction[-1:]]),
        rul_s=torch.cat([ours.rul_s[:-1], theirs.rul_s[-1:]]),
    )
    outcome.notes[-1] = FALLBACK
