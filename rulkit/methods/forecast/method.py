"""An alarm, and the time left with an interval. docs/forecast.md gives the reasons."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from rulkit.core import STATUSES, FeatureTable, Method, Prediction, State
from rulkit.core.prediction import ACTIONS, Reasons
from rulkit.methods.clock import LEVELS
from rulkit.methods.forecast.damaged import Course, DamageLaw, Ending, course_of
from rulkit.methods.forecast.healthy import (
    HIGHEST_RISE,
    HealthyStage,
    logged_columns,
    usual_levels,
)
from rulkit.methods.forecast.inputs import Track, follow
from rulkit.methods.forecast.reasons import reason
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import DetectorState, Finding
from rulkit.models.lognormal import expected_fraction, remaining_quantiles

BUILTIN_LAW = DamageLaw((-0.008, -0.41, -1.047, -0.326), (-2.581, 3.182))
"""The law that benchmarks/forecast.py fits to the public rigs, and prints."""
EXPECTED_SIGMA = 0.8
"""The scatter of ln life around the life that an owner expects."""
BATCH_ROWS = 32768
"""The rows whose time left is forecast at once, which bounds the memory."""
_STATUS = np.array([*map(STATUSES.index, ("learning", "ok", "watch", "watch", "watch", "alarm"))])
_ACTION = np.array(
    [*map(ACTIONS.index, ("none", "none", "check data", "inspect", "inspect", "plan replacement"))]
)
"""The status and the action for each ``Finding``."""


@dataclass
class Forecast(DetectorSettings, Method):
    """Judges a bearing against its own past, in whatever columns its table has.

    ``fit([])`` gives the builtin model. Lives that ended in failure refine it, and give healthy
    bearings a time left too. :class:`DetectorSettings` lists the keyword arguments.

    >>> from rulkit.core import Bearing
    >>> hour = torch.arange(1.0, 101).double()
    >>> rms = 2 + 0.1 * hour.sin() + 0.3 * (hour - 80).relu()
    >>> table = FeatureTable(Bearing("pump"), 3600 * hour, ("rms",), rms[:, None])
    >>> Forecast().fit([]).predict(table).reason[-1]
    'rms is 7.6, 3.8 times its baseline of 1.99.'
    """

    name: ClassVar[str] = "forecast"
    uses_censored: ClassVar[bool] = True
    needs_failures: ClassVar[bool] = False
    takes_missing: ClassVar[bool] = True
    self_referenced: ClassVar[bool] = True

    prior: DamageLaw = field(default=BUILTIN_LAW, repr=False)
    """The law that ``fit`` starts from."""

    law: DamageLaw = field(init=False, default=BUILTIN_LAW)
    healthy: HealthyStage | None = field(init=False, default=None)
    """None until a bearing has failed."""
    logged: dict[str, bool] = field(init=False, default_factory=dict)
    """The columns that the healthy stage reads, and whether as logarithms."""

    def with_alarm_at(self, multiple: float) -> Self:
        """Return the same fit with another ``alarm_at``."""
        other = copy.copy(self)
        other.alarm_at = multiple
        other.__post_init__()
        return other

    def course(self, table: FeatureTable) -> Course:
        """Follow a whole run with the detector alone."""
        track, _ = follow(self, DetectorState.of({}), table)
        return course_of(track.results, table.age_s.device)

    @torch.no_grad()
    def fit(self, tables: Sequence[FeatureTable]) -> Self:
        tables = list(filter(len, tables))
        lives = [(table, self.course(table)) for table in tables]
        self.law = self.prior.refined(list(starmap(Ending.of, lives)))
        self.healthy = None
        if any(table.bearing.failed for table in tables):
            self.logged = logged_columns(tables) | {HIGHEST_RISE: False}
            self.healthy = HealthyStage.fit(lives, self.logged)
        return self

    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        track, detector = follow(self, DetectorState.of(state), rows)
        state = state | detector.as_dict()
        estimates = rows.age_s.new_full((4, len(rows)), math.nan)
        if self.healthy or rows.bearing.expected_life_s or track.results["risen"].any():
            for start in range(0, len(rows), BATCH_ROWS):
                batch = slice(start, start + BATCH_ROWS)
                course = course_of(track.results[batch], estimates.device)
                estimates[:, batch] = self._time_left(state, rows[batch], course)
        fraction, low, median, high = estimates.unbind()
        graded = self._graded(track, estimates.device)
        reasons = Reasons(len(rows), partial(reason, track, rows))
        return Prediction(fraction, median, low, high, reason=reasons, **graded), state

    def after_event(self, state: State, event: str) -> State:
        if event not in ("repaired", "remounted"):
            return state
        return state | getattr(DetectorState.of(state), event)().as_dict()

    def _graded(self, track: Track, device: torch.device) -> dict[str, Any]:
        """The detector's part of a prediction."""
        results = track.results
        finding = results["finding"]
        status = _STATUS[finding]
        action = _ACTION[finding]
        alarm = finding == Finding.ALARM.value
        far_along = (results["peak"] >= math.log(self.replace_at)) & (results["calm_rows"] == 0)
        action[alarm & results["risen"] & far_along] = ACTIONS.index("replace now")
        unreadable = results["problem"] > 0
        status[unreadable & ~alarm] = STATUSES.index("no data")
        action[unreadable] = ACTIONS.index("check data")
        indicator = results["indicator"]
        baseline, watch_limit, alarm_limit = track.limits
        arrays = {
            "status": status,
            "action": action,
            "alarm": alarm,
            "running": results["running"].copy(),
            "indicator": np.where(indicator < len(baseline), indicator, -1),
            "damage": results["damage"].copy(),
            "baseline": baseline,
            "watch_limit": watch_limit,
            "alarm_limit": alarm_limit,
        }
        return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}

    def _time_left(self, state: State, rows: FeatureTable, course: Course) -> Tensor:
        """``(4, rows)``: the life fraction, and the bounds around the median time left."""
        left_s = self.law.quantiles(course)
        # The mean of age/(age + time left), from three of its quantiles (Pearson and Tukey).
        fraction = left_s.new_tensor([0.185, 0.63, 0.185]) @ (1 / (1 + left_s / course.running_s))
        damaged = torch.vstack([fraction, left_s])
        healthy = self._while_healthy(state, rows, course)
        if healthy is None:
            return damaged.where(course.risen, math.nan)
        # A rise that is no alarm yet may pass, and leave the bearing its healthy life.
        may_pass = course.finding != Finding.ALARM
        damaged[0] = damaged[0].lerp(healthy[0], 2 / 3).where(may_pass, damaged[0])
        damaged[3] = damaged[3].maximum(healthy[3] * may_pass)
        return damaged.where(course.risen, healthy)

    def _while_healthy(self, state: State, rows: FeatureTable, course: Course) -> Tensor | None:
        """As from :meth:`HealthyStage.forecast`, if anything is known of the bearing's life."""
        if expected_s := rows.bearing.expected_life_s:
            life = math.log(expected_s), EXPECTED_SIGMA
            left = remaining_quantiles(course.running_s, *life, rows.age_s.new_tensor(LEVELS))
            return torch.vstack([expected_fraction(course.running_s, *life), left])
        if self.healthy is None:
            return None
        levels = usual_levels(state, rows, self.logged, course)
        return self.healthy.forecast(rows.bearing.condition, course.running_s, levels)
