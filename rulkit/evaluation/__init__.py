"""Protocols, which say who trains and who is tested; metrics; and comparisons."""

GEOMETRIC = ("rul_factor",)
"""The measures whose means are geometric."""
BY_STAGE = (
    "silent",
    "warned",
    "flagged",
    "false_share",
    "false_alarms",
    "rul_factor",
    "too_late",
    "cover_damaged",
    "cover_healthy",
    "rmse_onset",
)
"""The measures that depend on where the stages of a life are placed."""
BASELINES = ("clock", "fixed_age", "run_to_failure")
"""The rows that every table has, and that come last in it."""
OPTIMISTIC = " (optimistic)"
"""Ends the name of a model whose numbers were chosen on the test bearing."""
