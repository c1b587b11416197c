"""What an engineer adds to any method's answer: which fault it is, and how bad the vibration.

Nothing here is learned, so it holds from a bearing's first snapshot. The findings can raise the
status, and they lower it only where a method has taken unbalance for bearing damage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rulkit.core import SPEED, STATUSES, FeatureTable, Prediction, State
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
SMOOTH_MM_S, ROUGH_MM_S = zone_limits(2, "rigid")[1], zone_limits(1, "flexible")[2]
"""Below the first, no machine is in zone C. Above the second, every machine is in zone D."""
_PARTS = ("the outer race", "the inner race", "the cage", "a ball or roller")
_WATCH, _ALARM, _NO_DATA = map(STATUSES.index, ("watch", "alarm", "no data"))
_INSPECT, _PLAN = map(ACTIONS.index, ("inspect", "plan replacement"))
_ZONE_C = ZONES.index("C")
_BASELINE_KEYS = (f"{PREFIX}baseline", f"{PREFIX}quietest")


def step(state: State, rows: FeatureTable, prediction: Prediction) -> tuple[Prediction, State]:
    """Add the fault, velocity and zone to a method's prediction, and amend its status by them.

    Where the method has no status, −1 marks the rows to which there is nothing to add.
    """
    if prediction.alarm_limit is None and (rows.bearing.watch_above or rows.bearing.alarm_above):
        prediction = _with_stated_limits(rows, prediction)
    columns = velocity_columns(rows) if rows.signal is None else {}
    if not (columns or "velocity" in (rows.signal or ())) or not (count := len(rows)):
        return prediction, state
    state, bearing = dict(state), rows.bearing
    found = find(state, rows, columns, _running(rows, prediction, count))
    limits: Sequence[float] = ()
    zone = np.full(count, -1)
    if bearing.machine_group and bearing.mounting:
        limits = zone_limits(bearing.machine_group, bearing.mounting)
        zone = np.where(found.velocity < 0, -1, np.searchsorted(limits, found.velocity))
    rough = (zone >= _ZONE_C) | (found.velocity > ROUGH_MM_S)
    changes = {"zone": zone, "velocity": np.where(found.velocity < 0, np.nan, found.velocity)}
    reasons = prediction.reason
    # A smooth row of a table changes nothing in an answer that is already complete.
    is_complete = reasons and prediction.status is not None and prediction.alarm is not None
    if not (columns and is_complete) or rough.any():
        answer = _Answer.of(prediction, count)
        before = answer.status.copy()
        if not columns:
            found = _judge_faults(state, found, answer, prediction)
            found, prediction = _judge_unbalance(found, answer, prediction, rows)
        answer.ask_for_watch(rough)
        answer.raise_alarm(zone > _ZONE_C, _INSPECT)
        answer.raise_alarm((zone > _ZONE_C) & (found.has_lines > 0), _PLAN)
        changes["status"] = answer.status
        if limits or prediction.alarm is not None:
            changes["alarm"] = answer.alarm
        if prediction.action is not None:
            changes["action"] = answer.action
        reasons = _reasons(reasons, found, zone, answer.withdrawn, answer.status != before)
    changes["fault"] = found.fault.astype(np.int64)
    return _amended(prediction, reasons, changes), state


def after_event(state: State, event: str) -> State:
    """Forget the evidence from before a repair. A remounted sensor gets a new baseline too."""
    kept = _BASELINE_KEYS if event == "repaired" else ()
    return {key: v for key, v in state.items() if not key.startswith(PREFIX) or key in kept}


def _with_stated_limits(rows: FeatureTable, prediction: Prediction) -> Prediction:
    """Apply the user's own limits for a method that has no limits of its own."""
    watch_above, alarm_above = rows.bearing.watch_above, rows.bearing.alarm_above
    over_watch, over_alarm = stated.passed(watch_above, rows), stated.passed(alarm_above, rows)
    answer, own = _Answer.of(prediction, len(rows)), prediction.reason
    answer.ask_for_watch(over_watch)
    answer.raise_alarm(over_alarm, _PLAN)

    def reason(row: int) -> str:
        limit, theirs = alarm_above if over_alarm[row] else watch_above, own[row] if own else ""
        if not (limit and (over_alarm[row] or over_watch[row])):
            return theirs
        return f"A reading is above the stated limit of {stated.in_words(limit)}. {theirs}".strip()

    changes = {"status": answer.status}
    if alarm_above or prediction.alarm is not None:
        changes["alarm"] = answer.alarm
    if prediction.action is not None:
        changes["action"] = answer.action
    return _amended(prediction, Reasons(len(rows), reason), changes)


def _amended(
    prediction: Prediction, reasons: Sequence[str] | None, changes: dict[str, np.ndarray]
) -> Prediction:
    device = prediction.rul_s.device
    tensors: dict[str, Any] = {name: torch.from_numpy(v).to(device) for name, v in changes.items()}
    return replace(prediction, reason=reasons, **tensors)


def _running(rows: FeatureTable, prediction: Prediction, count: int) -> np.ndarray:
    running = _host_copy(prediction.running, count, True)
    for name, values in rows.operating.items():
        if name == SPEED or rows.roles[name] == "running":
            running &= values.numpy(force=True) != 0
    return running


def _host_copy(values: Tensor | None, rows: int, default: int) -> np.ndarray:
    return np.full(rows, default) if values is None else values.numpy(force=True).copy()


@dataclass
class _Answer:
    """The parts of a prediction that the findings may change."""

    status: np.ndarray
    alarm: np.ndarray
    action: np.ndarray
    withdrawn: np.ndarray
    """Where the method's own reason no longer holds."""

    @classmethod
    def of(cls, prediction: Prediction, rows: int) -> "_Answer":
        return cls(
            _host_copy(prediction.status, rows, -1),
            _host_copy(prediction.alarm, rows, False),
            _host_copy(prediction.action, rows, 0),
            np.zeros(rows, bool),
        )

    def ask_for_watch(self, rows: np.ndarray) -> None:
        """Raise these rows to ``watch``. Older findings must not hide that the data has stopped."""
        self.status[rows & self.alarm] = _ALARM
        raised = rows & (self.status != _ALARM) & (self.status != _NO_DATA)
        self.status[raised], self.action[raised] = _WATCH, _INSPECT

    def raise_alarm(self, rows: np.ndarray, action: int) -> None:
        """Put these rows in alarm, with at least this action."""
        self.status[rows], self.alarm[rows] = _ALARM, True
        self.action[rows] = np.maximum(self.action[rows], action)


def _judge_faults(
    state: State, found: Findings, answer: _Answer, prediction: Prediction
) -> Findings:
    """Fault lines ask for a watch, and with a lasting rise they are an alarm."""
    has_lines = found.has_lines > 0
    if prediction.damage is not None and prediction.alarm is not None:
        has_risen = prediction.damage.numpy(force=True) >= RISE_WITH_FAULT_LINES
        begins = has_lines & has_risen & (answer.status == _WATCH)
        lasts = (answer.status == _WATCH) | (answer.status == _ALARM) | (answer.status == _NO_DATA)
        in_alarm = held(state, "alarm", np.where(begins, 1, np.where(lasts, np.nan, 0))) > 0
        answer.raise_alarm(in_alarm, _PLAN)
    # Spreading damage smears the lines, so in alarm a part that has been named stays named.
    fault = held(state, "fault", np.where(answer.alarm & (found.fault < 0), np.nan, found.fault))
    answer.ask_for_watch(has_lines | (fault >= 0))
    return found._replace(fault=fault)


def _judge_unbalance(
    found: Findings, answer: _Answer, prediction: Prediction, rows: FeatureTable
) -> tuple[Findings, Prediction]:
    """A rise at the shaft frequency alone needs an inspection, and no new bearing."""
    noticed = (answer.status == _WATCH) | (answer.status == _ALARM) | answer.alarm
    is_smooth = (found.velocity >= 0) & (found.velocity < SMOOTH_MM_S)
    sound = (found.fault < 0) & (found.has_lines <= 0)
    unbalanced = (found.shaft_rise > 0) & sound & (noticed | ~is_smooth)
    if unbalanced.any() and prediction.alarm is not None and prediction.damage is not None:
        # The method saw the same rise, and took it for damage. A limit of the user's still holds.
        mistaken = torch.from_numpy(noticed & unbalanced).to(rows.age_s.device)
        prediction = prediction.withheld(mistaken)
        answer.action[unbalanced] = _INSPECT
        if not rows.bearing.alarm_above:
            answer.status[unbalanced], answer.alarm[unbalanced] = _WATCH, False
            answer.withdrawn = unbalanced
    answer.ask_for_watch(unbalanced)
    return found._replace(shaft_rise=np.where(unbalanced, found.shaft_rise, NOTHING)), prediction


def _reasons(
    own: Sequence[str] | None,
    found: Findings,
    zone: np.ndarray,
    withdrawn: np.ndarray,
    decided: np.ndarray,
) -> Reasons:
    """Join the method's reasons and the findings, which come first where they have decided."""

    def reason(row: int) -> str:
        ours = _in_words(Findings._make(column[row] for column in found), zone[row])
        theirs = own[row] if own and not withdrawn[row] else ""
        if not ours:
            return theirs
        parts = [*ours, theirs] if decided[row] else [theirs, *ours]
        return ". ".join(part.rstrip(".") for part in parts if part)

    return Reasons(len(zone), reason)


def _in_words(found: Findings, zone: int) -> list[str]:
    """Put the findings of one row into sentences."""
    sentences = []
    if zone >= _ZONE_C or found.velocity > ROUGH_MM_S:
        # One decimal would put 4.51 mm/s on the limit that it has passed.
        velocity = f"{found.velocity:.2f} mm/s"
        if found.shaft_share > 0.5 and found.fault < 0:
            velocity += ", mostly at the shaft frequency,"
        judgement = f"in zone {ZONES[zone]} of" if zone >= 0 else "too high for any machine in"
        sentences.append(f"{velocity} is {judgement} ISO 20816-3")
    if found.shaft_rise > 0:
        sentences.append(
            f"Vibration at the shaft frequency alone has risen {found.shaft_rise:.1f} times: "
            "look for unbalance or a bent shaft"
        )
    if found.fault >= 0:
        sentences.append(f"The envelope spectrum shows a fault of {_PARTS[int(found.fault)]}")
    elif found.has_lines > 0:
        sentences.append("The envelope spectrum shows fault lines of more than one part")
    elif found.too_few_turns > 0:
        turns = f"{found.too_few_turns:.1f} shaft turns"
        sentences.append(f"Snapshots of {turns} are too short to tell a fault")
    elif found.too_few_turns == 0:
        sentences.append("The sample rate is too low to tell a fault")
    return sentences
