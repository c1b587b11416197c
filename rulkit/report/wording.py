"""How measures, times and caveats are put, in the terminal and on the pages alike."""

import math
import re

MEASURES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "rmse_onset": "RMSE against a label that is flat until damage begins",
    "rmse_capped": "RMSE against a label that is capped",
    "validation_error": "Validation RMSE",
    "answered": "Answered",
    "rul_mae_s": "RUL MAE",
    "rul_rmse_s": "RUL RMSE",
    "rul_mae_life": "RUL MAE / life",
    "rul_mae_life_last_tenth": "RUL MAE / life, last tenth",
    "coverage": "Share of true RULs within the 90% interval",
    "interval_score": "Interval score",
    "alpha_lambda": "α-λ accuracy",
    "prognostic_horizon_s": "Prognostic horizon",
    "alarm_lead_s": "Alarm lead",
    "alarm_last_five": "Alarm on, last five snapshots",
    "alarm_early": "Alarm on, first half of life",
    "silent": "Severe damage without an alarm",
    "warned": "Damage with an alarm",
    "flagged": "Damage under watch or with an alarm",
    "false_alarms": "False alarms per life",
    "false_share": "Healthy time in alarm",
    "episodes": "Alarm episodes per life",
    "rul_factor": "RUL error once damaged, as a factor",
    "too_late": "Failed before the lower bound, once damaged",
    "cover_damaged": "Coverage once damaged",
    "cover_healthy": "Coverage while healthy",
    "cost_ratio": "Cost per hour of replacing on its advice, over that of perfect foresight",
    "cost_ratio_hindsight": "The least cost at a threshold chosen on the test bearings",
    "unplanned": "Failures that its advice does not prevent",
    "predicted_rul_s": "Predicted RUL",
    "true_rul_s": "True RUL",
    "error_percent": "Error, %",
    "challenge_score": "Score",
}
SHORT = {
    "rmse_onset": "RMSE, onset",
    "rmse_capped": "RMSE, capped",
    "rul_mae_life_last_tenth": "Last tenth",
    "coverage": "Coverage",
    "prognostic_horizon_s": "Horizon",
    "alarm_last_five": "Last five",
    "alarm_early": "Early alarm",
    "silent": "Silent",
    "warned": "Warned",
    "flagged": "Flagged",
    "false_alarms": "False alarms",
    "false_share": "False share",
    "episodes": "Episodes",
    "rul_factor": "RUL factor",
    "too_late": "Too late",
    "cost_ratio": "Cost",
    "cost_ratio_hindsight": "Cost, hindsight",
    "unplanned": "Unplanned",
}
"""Headings, where a measure's title is too long for one. The caption spells them out."""
SCORES = [n for n in MEASURES if n not in ("predicted_rul_s", "true_rul_s", "error_percent")]
"""The measures whose mean says something about a model."""
HIGHER_IS_BETTER = (
    "r2",
    "alpha_lambda",
    "prognostic_horizon_s",
    "alarm_lead_s",
    "alarm_last_five",
    "warned",
    "flagged",
    "challenge_score",
)
UNRANKED = (
    "validation_error",
    "answered",
    "coverage",
    "cover_damaged",
    "cover_healthy",
    "episodes",
    "cost_ratio_hindsight",
)
"""The measures in which neither the highest nor the lowest value makes a method the best."""
NAMES = {
    "elm": "ELM",
    "svr": "SVR",
    "mlp": "ANN",
    "gru": "GRU",
    "tcn": "TCN",
    "transformer": "Transformer",
    "source_only": "Source only",
    "dann": "DANN",
    "mmd": "MMD",
    "health_states": "Health states",
    "forecast": "Forecaster",
    "threshold": "Threshold rule",
    "clock": "Clock",
    "pooled_clock": "Pooled clock",
    "fixed_age": "Best fixed age",
    "run_to_failure": "Run to failure",
    "pronostia": "PRONOSTIA",
    "simulated": "Simulated data",
    "xjtu": "XJTU-SY",
}
"""Our methods and data sets, as a paper would name them."""
PROTOCOLS = {
    "leave_one_out": "Leave-one-out: each bearing is predicted by a fit that never saw it.",
    "k_fold": "Grouped {folds}-fold: each bearing is predicted by a fit to the other folds.",
    "cross_dataset": "Across data sets: fitted on one, and tested on the other.",
    "cross_condition": "Cross-condition: each condition is predicted by a fit to the others.",
    "transfer": "Transfer: fitted on a source, and tested on a target.",
    "challenge": "The PHM 2012 challenge: fitted on the learning set, tested on truncated runs.",
    "paper": "The paper's optimistic protocol, with the fair leave-one-out figures beside it.",
}

SIMULATED = "These bearings are simulated: the numbers are no evidence of accuracy."
SIMULATED_MODEL = "The model was trained on simulated bearings: it says nothing about real ones."
OPTIMISTIC = (
    "Optimistic numbers follow the paper: the training bearing, the feature count and the grid "
    "point are chosen on the test bearing. The others are leave-one-out."
)
OFFICIAL = (
    "Scores use the official remaining lives. For Bearing1_4 that is 339 s, though its files "
    "give 2,890 s."
)
PARTIAL = (
    "Only the snapshots that the method answers are scored, for the clock too. A leaderboard "
    "scores all methods on the same snapshots."
)
FILLED = "Where a method gives no answer, the clock's is scored."
OUTSIDE = "‡: outside predictions, whose training was not checked."
OTHER_STAGES = (
    "These jobs' features place the onset of damage differently, so the measures by stage of life "
    "are not compared. A leaderboard scores all its methods on the same stages."
)
SEVERAL_SETTINGS = (
    "No single one of a method's settings is marked as the best, since picking it by its test "
    "score would be optimistic."
)
CHOSEN = (
    "Chosen by validation: for each test bearing, the setting with the least error on held-out "
    "training bearings. This is the figure to report."
)
WINNER = (
    "The sweeper's winner has the least mean validation error, and optimization_results.yaml "
    "lists its settings."
)
OTHER_CODE = (
    "These jobs ran different code, and only those with the same code are averaged. If no result "
    "depends on the change, pass --ignore-code."
)
OPTIMISTIC_WINNER = (
    "Its scores are optimistic, because each test bearing is a validation bearing in other folds."
)


def time_unit(seconds: float) -> tuple[str, int]:
    """Return the unit that suits a span of time, and its length in seconds."""
    return ("d", 86400) if seconds >= 3 * 86400 else ("h", 3600)


def duration(seconds: float) -> str:
    """Put a time in minutes, hours or days.

    >>> duration(90), duration(5400), duration(1e6), duration(1e8)
    ('1.5 min', '1.5 h', '11.6 d', '1,157 d')
    """
    size = abs(seconds)
    unit, length = ("min", 60) if size < 3600 else time_unit(size)
    decimals = 1 if size < 100 * length else 0
    return f"{seconds / length:,.{decimals}f} {unit}"


def measure(name: str, value: float | None) -> str:
    """Put a measure's value. A time carries its own unit, so no other value costs it digits.

    >>> measure("rul_mae_s", 5120.4), measure("rul_mae_s", 1e6), measure("rmse", 0.12345)
    ('5,120 s', '11.57 d', '0.123')
    """
    if value is None or math.isnan(value):
        return ""
    if name.endswith("_s"):
        return f"{value:,.0f} s" if abs(value) < 1e5 else f"{value / 86400:,.2f} d"
    if name == "error_percent":
        return f"{value:+,.1f}"
    if abs(value) >= 100:
        return f"{value:,.0f}"
    if name in ("cost_ratio", "cost_ratio_hindsight", "rul_factor", "false_alarms", "episodes"):
        return f"{value:.2f}"
    return f"{value:.3f}"


def printable(text: str) -> str:
    r"""Spell out what would steer a terminal, reorder a line, or not encode.

    >>> print(printable("Pumpe ä\x1b[2J"))
    Pumpe ä\x1b[2J
    """
    unsafe = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(unsafe, lambda found: ascii(found[0])[1:-1], text)
