"""What an engineer adds to any method's answer: which fault it is, and how bad the vibration.

Nothing here is learned, so it holds from a bearing's first snapshot. The findings can raise the
status, and they lower it only where a method has taken unbalance for bearing damage.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from rulkit.core import STATUSES, FeatureTable, Prediction, State
from rulkit.core.prediction import ACTIONS, Reasons
from rulkit.features.severity import ZONES, zone_limits
from rulkit.methods import limits as stated
from rulkit.methods.inspection.findings import (
    NOTHING,
    PREFIX,
    Findings,
    find,
    held,
    velocity_columns,
)

__all__ = ["PREFIX", "after_event", "step"]

RISE_WITH_FAULT_LINES = 1.3
"""From this multiple of healthy, a method's ``watch`` is an alarm if fault lines are clear."""
SMOOTH_MM_S = 2.8
"""Below this, no machine is in zone C."""
ROUGH_MM_S = 11.0
"""Above this, every machine is in zone D."""
_PARTS = ("the outer race", "the inner race", "the cage", "a ball or roller")
_WATCH, _ALARM, _NO_DATA = map(STATUSES.index, ("watch", "alarm", "no data"))
_INSPECT, _PLAN = map(ACTIONS.index, ("inspect", "plan replacement"))
_ZONE_C = ZONES.index("C")


def step(state: State, rows: FeatureTable, prediction: Prediction) -> tuple[Prediction, State]:
    """Add the fault, velocity and zone to a method's prediction, and amend its status by them.

    Where the method has no status, −1 marks the rows to which there is nothing to add.
    """
    bearing = rows.bearing
    if prediction.alarm_limit is None and (bearing.watch_above or bearing.alarm_above):
        prediction = _with_stated_limits(rows, prediction)
    columns = {} if rows.signal else velocity_columns(rows)
    if not (columns or "velocity" in (rows.signal or ())):
        return prediction, state
    state = dict(state)
    found = find(state, rows, columns, _running(rows, prediction))
    velocity = np.where(found.velocity < 0, np.nan, found.velocity)
    zone = np.full(len(rows), -1)
    if has_zones := bearing.machine_group and bearing.mounting:
        limits = zone_limits(bearing.machine_group, bearing.mounting)
        zone = np.where(found.velocity < 0, zone, np.searchsorted(limits, velocity))
    rough = (zone >= _ZONE_C) | (velocity > ROUGH_MM_S)
    # A smooth row of a table changes nothing in an answer that is already complete.
    is_complete = prediction.reason and prediction.action is not None
    if rows.signal or not is_complete or rough.any():
        answer = _Answer(prediction)
        if rows.signal:
            _judge_faults(state, found, answer)
            _judge_unbalance(found, answer, rows)
        answer.ask_for_watch(rough)
        answer.raise_alarm(zone > _ZONE_C, np.where(found.has_lines > 0, _PLAN, _INSPECT))
        prediction = answer.amended(partial(_in_words, found, zone, rough), has_zones)
    fault = found.fault.astype(np.int64)
    return _with_arrays(prediction, zone=zone, velocity=velocity, fault=fault), state


def after_event(state: State, event: str) -> State:
    """Forget the evidence from before a repair. A remounted sensor gets a new baseline too."""
    kept = (f"{PREFIX}baseline", f"{PREFIX}quietest") if event == "repaired" else ()
    return {key: v for key, v in state.items() if not key.startswith(PREFIX) or key in kept}


def _with_stated_limits(rows: FeatureTable, prediction: Prediction) -> Prediction:
    """Apply the user's own limits for a method that has no limits of its own."""
    watch_above = rows.bearing.watch_above
    alarm_above = rows.bearing.alarm_above
    over_watch = stated.passed(watch_above, rows)
    over_alarm = stated.passed(alarm_above, rows)
    answer = _Answer(prediction)
    answer.ask_for_watch(over_watch)
    answer.raise_alarm(over_alarm, _PLAN)

    def sentences(row: int) -> list[str]:
        for limit, is_over in (alarm_above, over_alarm), (watch_above, over_watch):
            if limit and is_over[row]:
                return [f"A reading is above the stated limit of {stated.in_words(limit)}"]
        return []

    return answer.amended(sentences, alarm_above)


def _with_arrays(prediction: Prediction, **arrays: np.ndarray) -> Prediction:
    device = prediction.rul_s.device
    tensors: dict[str, Any] = {name: torch.from_numpy(v).to(device) for name, v in arrays.items()}
    return replace(prediction, **tensors)


def _running(rows: FeatureTable, prediction: Prediction) -> np.ndarray:
    running = _host_copy(prediction, "running", True)
    for name, values in rows.operating.items():
        if rows.roles[name] != "load":
            running &= values.numpy(force=True) != 0
    return running


def _host_copy(prediction: Prediction, field: str, default: int) -> np.ndarray:
    if (values := getattr(prediction, field)) is None:
        return np.full(prediction.rul_s.shape, default)
    return values.numpy(force=True).copy()


class _Answer:
    """A prediction, and copies of the parts of it that the findings may change."""

    def __init__(self, prediction: Prediction) -> None:
        self.prediction = prediction
        self.status = _host_copy(prediction, "status", -1)
        self.alarm = _host_copy(prediction, "alarm", False)
        self.action = _host_copy(prediction, "action", 0)
        self.own_status = self.status.copy()
        self.withdrawn = np.zeros_like(self.alarm)
        """Where the method's own reason no longer holds."""

    def ask_for_watch(self, rows: np.ndarray) -> None:
        """Raise these rows to ``watch``. Older findings must not hide that the data has stopped."""
        self.status[rows & self.alarm] = _ALARM
        raised = rows & (self.status != _ALARM) & (self.status != _NO_DATA)
        self.status[raised] = _WATCH
        self.action[raised] = _INSPECT

    def raise_alarm(self, rows: np.ndarray, action: np.ndarray | int) -> None:
        """Put these rows in alarm, with at least this action."""
        self.status[rows] = _ALARM
        self.alarm |= rows
        np.maximum(self.action, action, out=self.action, where=rows)

    def amended(self, sentences: Callable[[int], list[str]], can_alarm: object) -> Prediction:
        """Return the prediction with the changes, and with these sentences in each row's reason.

        It gains an alarm only if ``can_alarm``, and never an action.
        """
        prediction = self.prediction

        def reason(row: int) -> str:
            own = prediction.reason[row] if prediction.reason and not self.withdrawn[row] else ""
            if not (ours := sentences(row)):
                return own
            parts = [own, *ours] if self.status[row] == self.own_status[row] else [*ours, own]
            return ". ".join(part.rstrip(".") for part in parts if part)

        arrays = {"status": self.status}
        if can_alarm or prediction.alarm is not None:
            arrays["alarm"] = self.alarm
        if prediction.action is not None:
            arrays["action"] = self.action
        return _with_arrays(replace(prediction, reason=Reasons(len(self.status), reason)), **arrays)

    @property
    def judges_level(self) -> bool:
        """Whether the method raises an alarm by the level of the vibration."""
        return self.prediction.damage is not None and self.prediction.alarm is not None


def _judge_faults(state: State, found: Findings, answer: _Answer) -> None:
    """Fault lines ask for a watch, and with a lasting rise they are an alarm."""
    has_lines = found.has_lines > 0
    if answer.judges_level:
        has_risen = _host_copy(answer.prediction, "damage", 1) >= RISE_WITH_FAULT_LINES
        begins = has_lines & has_risen & (answer.status == _WATCH)
        changes = begins | ~np.isin(answer.status, (_WATCH, _ALARM, _NO_DATA))
        answer.raise_alarm(held(state, "alarm", begins[changes], changes) > 0, _PLAN)
    # Spreading damage smears the lines, so in alarm a part that has been named stays named.
    changes = ~answer.alarm | (found.fault >= 0)
    found.fault[:] = held(state, "fault", found.fault[changes], changes)
    answer.ask_for_watch(has_lines | (found.fault >= 0))


def _judge_unbalance(found: Findings, answer: _Answer, rows: FeatureTable) -> None:
    """A rise at the shaft frequency alone needs an inspection, and no new bearing."""
    noticed = (answer.status == _WATCH) | (answer.status == _ALARM) | answer.alarm
    is_smooth = (found.velocity >= 0) & (found.velocity < SMOOTH_MM_S)
    sound = (found.fault < 0) & (found.has_lines <= 0)
    unbalanced = (found.shaft_rise > 0) & sound & (noticed | ~is_smooth)
    if unbalanced.any() and answer.judges_level:
        # The method saw the same rise, and took it for damage. A limit of the user's still holds.
        mistaken = torch.from_numpy(noticed & unbalanced).to(rows.age_s.device)
        answer.prediction = answer.prediction.withheld(mistaken)
        answer.action[unbalanced] = _INSPECT
        if not rows.bearing.alarm_above:
            answer.status[unbalanced] = _WATCH
            answer.alarm[unbalanced] = False
            answer.withdrawn = unbalanced
    answer.ask_for_watch(unbalanced)
    found.shaft_rise[~unbalanced] = NOTHING


def _in_words(found: Findings, zone: np.ndarray, rough: np.ndarray, row: int) -> list[str]:
    """Put the findings of one row into sentences."""
    fault, has_lines, too_few_turns, velocity, shaft_share, shaft_rise = (x[row] for x in found)
    sentences = []
    if rough[row]:
        origin = ", mostly at the shaft frequency," if shaft_share > 0.5 and fault < 0 else ""
        grade = (
            f"in zone {ZONES[zone[row]]} of" if zone[row] >= 0 else "too high for any machine in"
        )
        # One decimal would put 4.51 mm/s on the limit that it has passed.
        sentences.append(f"{velocity:.2f} mm/s{origin} is {grade} ISO 20816-3")
    if shaft_rise > 0:
        sentences.append(
            f"Vibration at the shaft frequency alone has risen {shaft_rise:.1f} times: "
            "look for unbalance or a bent shaft"
        )
    if fault >= 0:
        sentences.append(f"The envelope spectrum shows a fault of {_PARTS[int(fault)]}")
    elif has_lines > 0:
        sentences.append("The envelope spectrum shows fault lines of more than one part")
    elif too_few_turns > 0:
        sentences.append(
            f"Snapshots of {too_few_turns:.1f} shaft turns are too short to tell a fault"
        )
    elif too_few_turns == 0:
        sentences.append("The sample rate is too low to tell a fault")
    return sentences
