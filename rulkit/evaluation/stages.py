"""How a prediction does in each stage of a life. docs/metrics.md defines every measure."""

import math

from rulkit.core import STATUSES, FeatureTable, Prediction
from rulkit.core.measures import log_rul_error
from rulkit.core.stages import Stages, find_stages

__all__ = ["Stages", "find_stages", "stage_measures"]

GRACE = 3
"""Running rows that an alarm may take to confirm severe damage."""


def stage_measures(table: FeatureTable, prediction: Prediction, stages: Stages) -> dict[str, float]:
    """Score the alarm and, if the bearing failed, the time left. Stopped rows do not count."""
    rows = slice(None) if stages.running is None else stages.running
    age_s = table.age_s[rows]
    healthy = age_s <= stages.healthy_s
    damaged = age_s >= stages.onset_s
    alarm = prediction.or_nan("alarm")[rows]
    starts = alarm.diff(prepend=alarm.new_zeros(1)).relu()
    flagged = alarm.maximum(prediction.or_nan("status")[rows] == STATUSES.index("watch"))
    measures = {
        "silent": 1 - alarm[age_s >= stages.severe_s][GRACE:].mean(),
        "warned": alarm[damaged].mean(),
        "flagged": flagged[damaged].mean(),
        "false_share": alarm[healthy].mean(),
        "false_alarms": (starts * healthy).sum(),
        "episodes": starts.sum(),
    }
    if table.bearing.failed:
        # A method that knows of no stops has learned the time left with the stops in it.
        truth = table if prediction.running is None else stages.without_stops(table)
        used_s = truth.age_s[rows]
        left_s = prediction.rul_s[rows]
        # The failure is known only to within a row.
        true_s = truth.rul_s[rows]
        step_s = used_s.diff().nanmedian()
        # A missing answer is scored as a guess that the bearing is halfway through its life.
        only_warns = prediction.rul_low_s is None and left_s.isnan().all()
        guess_s = left_s if only_warns else left_s.where(left_s.isfinite(), used_s)
        error = log_rul_error(guess_s, true_s, step_s)
        late = covered = age_s * math.nan
        if prediction.rul_low_s is not None and prediction.rul_high_s is not None:
            late = true_s + step_s < prediction.rul_low_s[rows]
            covered = left_s.isfinite() & ~late & ~(true_s - step_s > prediction.rul_high_s[rows])
        measures |= {
            "rul_factor": error[damaged].mean().exp(),
            "too_late": late[damaged].double().mean(),
            "cover_damaged": covered[damaged].double().mean(),
            "cover_healthy": covered[healthy].double().mean(),
        }
    return {name: float(value) for name, value in measures.items()}
