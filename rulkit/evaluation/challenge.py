"""The IEEE PHM 2012 challenge: one prediction at the end of each truncated run."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle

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
        outcome.life_s = outcome.table.end_s + true_rul_s[outcome.table.bearing.name]
        score_last(outcome, clock)
    return result


def score_last(outcome: Outcome, clock: Outcome) -> None:
    """Set the metrics of a truncated run's last prediction, given the outcome's ``life_s``."""
    ages = outcome.table.age_s
    life_s: float = outcome.life_s  # type: ignore[assignment]
    answered = not outcome.fill_from(clock, ages == ages[-1]).any()
    age_s = float(ages[-1])
    guess_s = float(outcome.prediction.rul_s[-1])
    true_s = life_s - age_s
    error = abs(float(outcome.prediction.life_fraction[-1]) - age_s / life_s)
    outcome.metrics = {
        "mae": error,
        "rmse": error,
        "r2": math.nan,
        "answered": float(answered),
        "rul_mae_s": abs(guess_s - true_s),
        "true_rul_s": true_s,
        "predicted_rul_s": guess_s,
        "error_percent": 100 * (true_s - guess_s) / true_s,
        "challenge_score": challenge_score(true_s, guess_s),
        "note": "" if answered else FALLBACK,
    }
