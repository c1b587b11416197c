"""How well a prediction fits one whole run. docs/metrics.md defines every measure."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from rulkit.core import FeatureTable, Prediction
from rulkit.core.measures import covered, interval_score, phm2012_score, squared_error
from rulkit.core.targets import check_cap, piecewise_label
from rulkit.errors import InputError
from rulkit.evaluation.results import Outcome
from rulkit.evaluation.stages import Stages, find_stages, stage_measures

ALPHA = 0.2
"""α-λ accuracy's tolerance, as a share of the true RUL. Our choice is to average over all λ."""
HORIZON_BAND = 0.1
"""The prognostic horizon's tolerance, as a share of the whole life. This band is our choice, and
so is requiring the error to stay within it, rather than to enter it once."""

Measures = dict[str, Tensor | float]


def score(
    table: FeatureTable,
    prediction: Prediction,
    where: Tensor | bool = True,
    stages: Stages | None = None,
    cap_s: float | None = None,
) -> dict[str, float]:
    """Return every measure, NaN where the method gives nothing to compute it from.

    Only rows within the bool mask ``where`` count and, but for the alarm, only answered ones. The
    stage measures count every running row, by ``stages`` or else by those found in the table. A
    run that has not failed gets only those of its alarm. ``cap_s`` adds ``rmse_capped``.

    If the prediction tells running from stopped, the true age and RUL are running time. Otherwise
    they include the stops, so where machines stop, compare methods by shares and factors only.
    """
    if not table.bearing.failed and prediction.alarm is None:
        raise InputError(f"{table.bearing.name} has not failed, so its true RUL is unknown")
    prediction = prediction.checked(table.age_s, table.bearing.name)
    stages = stages or find_stages(table)
    by_stage = stage_measures(table, prediction, stages)
    if not table.bearing.failed:
        return by_stage
    damaged = table.age_s >= stages.onset_s
    # A method that detects stops predicts running time, so the truth must be running time too.
    if prediction.running is not None:
        table = stages.without_stops(table)
    where = torch.ones_like(damaged) & where
    rows = where & ~(prediction.life_fraction.isnan() | prediction.rul_s.isnan())
    measures = (
        _fraction_measures(table, prediction, rows)
        | {"answered": int(rows.sum()) / len(rows)}  # Exactly 1 on CUDA too, unlike a mean.
        | _rul_measures(table, prediction, rows)
        | _alarm_measures(table, prediction, where)
        | by_stage
        | _label_measures(table, prediction, rows, damaged, cap_s)
    )
    return {name: float(value) for name, value in measures.items()}


def add_capped(outcomes: Iterable[Outcome], cap_s: float | None) -> None:
    """Add ``rmse_capped`` to the metrics of the bearings that failed, if there is a cap."""
    for outcome in outcomes:
        if cap_s is not None and outcome.table.bearing.failed:
            table = outcome.table
            prediction = outcome.prediction
            measures = score(table, prediction, outcome.scored_rows, outcome.stages, cap_s)
            outcome.metrics["rmse_capped"] = measures["rmse_capped"]


def challenge_score(true_s: float, predicted_s: float) -> float:
    """The PHM 2012 score of one bearing: it halves for each 5% late, and each 20% early.

    >>> challenge_score(100, 110), challenge_score(100, 80)
    (0.25, 0.5)
    """
    if not true_s > 0:
        raise InputError(f"true_s={true_s}: the challenge score needs a positive true RUL")
    predicted, true = torch.tensor([predicted_s, true_s], dtype=torch.float64, device="cpu")
    return float(phm2012_score(predicted, true))


def _trials(prediction: Prediction) -> Tensor:
    return prediction.life_fraction[None] if prediction.trials is None else prediction.trials


def _fraction_measures(table: FeatureTable, prediction: Prediction, rows: Tensor) -> Measures:
    """MAE, RMSE and R² as means over the trials and, if there are trials, their spread."""
    trials = _trials(prediction)[:, rows]
    truth = table.life_fraction[rows]
    squared = squared_error(trials, truth).mean(1)
    variance = (truth - truth.mean()).square().mean()
    by_trial = {
        "mae": (trials - truth).abs().mean(1),
        "rmse": squared.sqrt(),
        "r2": 1 - squared / variance.where(variance > 0, math.nan),
    }
    measures: Measures = {name: values.mean() for name, values in by_trial.items()}
    if prediction.trials is not None:
        for name, values in by_trial.items():
            measures[f"{name}_std"] = values.std(correction=min(1, len(trials) - 1))
    return measures


def _label_measures(
    table: FeatureTable, prediction: Prediction, rows: Tensor, damaged: Tensor, cap_s: float | None
) -> Measures:
    """The RMSE against the labels that most papers use: flat until the onset, or capped."""
    measures: Measures = {"rmse_onset": math.nan}
    if span_s := table.rul_s[damaged][:1].tolist():
        label = piecewise_label(table.rul_s[rows], span_s[0])
        squared = squared_error(_trials(prediction)[:, rows], label)
        measures["rmse_onset"] = squared.mean(1).sqrt().mean()
    if cap_s is not None:
        check_cap(cap_s)
        labels = (piecewise_label(rul_s[rows], cap_s) for rul_s in (prediction.rul_s, table.rul_s))
        measures["rmse_capped"] = squared_error(*labels).mean().sqrt()
    return measures


def _rul_measures(table: FeatureTable, prediction: Prediction, rows: Tensor) -> Measures:
    life_s = table.end_s
    true_s = table.rul_s[rows]
    error = (prediction.rul_s[rows] - true_s).abs()
    low = prediction.or_nan("rul_low_s")[rows]
    high = prediction.or_nan("rul_high_s")[rows]
    return {
        "rul_mae_s": error.mean(),
        "rul_rmse_s": error.square().mean().sqrt(),
        "rul_mae_life": error.mean() / life_s,
        "rul_mae_life_last_tenth": error[table.life_fraction[rows] > 0.9].mean() / life_s,
        "coverage": covered(low, high, true_s).nanmean(),
        "interval_score": interval_score(low, high, true_s).nanmean() / life_s,
        "alpha_lambda": (error <= ALPHA * true_s).double().mean(),
        "prognostic_horizon_s": _final_stretch_s((error <= HORIZON_BAND * life_s).double(), true_s),
    }


def _alarm_measures(table: FeatureTable, prediction: Prediction, rows: Tensor) -> Measures:
    alarm = prediction.or_nan("alarm")
    return {
        "alarm_lead_s": _final_stretch_s(alarm[rows], table.rul_s[rows]),
        "alarm_last_five": alarm[-5:][rows[-5:]].mean(),
        "alarm_early": alarm[rows & (table.life_fraction <= 0.5)].mean(),
    }


def _final_stretch_s(holds: Tensor, true_s: Tensor) -> float:
    """The true RUL at which the last unbroken stretch of ones starts; 0 if the last row is 0."""
    if not len(true_s):
        return math.nan
    return float((holds.flip(0).cumprod(0) * true_s.flip(0)).max())
