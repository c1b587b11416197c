"""What an engineer adds to any method's answer: which fault it is, and how bad the vibration.

Nothing here is learned, so it holds from a bearing's first snapshot. The findings can raise the
status, and they lower it only where a method has taken unbalance for bearing damage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from rulkit.core import SPEED, STATUSES, FeatureTable, Prediction, State, units
from rulkit.core.bearing import Limit
from rulkit.core.prediction import ACTIONS, Reasons
from rulkit.features.severity import ZONES, zone_limits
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
_BASELINE_KEYS = (f"{PREFIX}baseline", f"{PREFIX}quietest")


def step(state: State, rows: FeatureTable, prediction: Prediction) -> tuple[Prediction, State]:
    """Add the fault, velocity and zone to a method's prediction, and amend its status by them.

    Where the method has no status, −1 marks the rows to which there is nothing to add.
    """
    columns = velocity_columns(rows) if rows.signal is None else {}
    if not (columns or "velocity" in (rows.signal or ())) or not (count := len(rows)):
        return prediction, state
    state, device = dict(state), rows.age_s.device
    found = find(state, rows, columns, _running(rows, prediction, count))
    answer = _Answer.of(prediction, count)
    before = answer.status.copy()
    if rows.signal is not None:
        found = _judge_faults(state, found, answer, prediction)
        found, prediction = _judge_unbalance(found, answer, prediction, rows)
    severity = _Severity.of(rows, prediction)
    zone = severity.judge(found, answer)

    own_reasons, withdrawn, decided = prediction.reason, answer.withdrawn, answer.status != before

    def reason(row: int) -> str:
        values = Findings._make(column[row] for column in found)
        ours = [severity.in_words(values, zone[row]), *_in_words(values)]
        own = own_reasons[row] if own_reasons and not withdrawn[row] else ""
        if not any(ours):
            return own
        parts = [*ours, own] if decided[row] else [own, *ours]
        return ". ".join(part.rstrip(".") for part in parts if part)

    def tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(device)

    gives_alarm = prediction.alarm is not None or severity.can_alarm
    amended = replace(
        prediction,
        status=tensor(answer.status),
        alarm=tensor(answer.alarm) if gives_alarm else None,
        action=None if prediction.action is None else tensor(answer.action),
        reason=Reasons(count, reason),
        fault=tensor(found.fault.astype(np.int64)),
        velocity=tensor(np.where(found.velocity < 0, np.nan, found.velocity)),
        zone=tensor(zone),
    )
    return amended, state


def after_event(state: State, event: str) -> State:
    """Forget the evidence from before a repair. A remounted sensor gets a new baseline too."""
    kept = _BASELINE_KEYS if event == "repaired" else ()
    return {key: v for key, v in state.items() if not key.startswith(PREFIX) or key in kept}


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


@dataclass
class _Severity:
    """The velocities in mm/s above which a bearing gets a status."""

    zone_limits: Sequence[float]
    """Where zones A, B and C end; empty without a machine group and a mounting."""
    stated_watch: float
    stated_alarm: float
    """The user's own limits, or infinity."""

    @classmethod
    def of(cls, rows: FeatureTable, prediction: Prediction) -> "_Severity":
        bearing = rows.bearing
        limits: Sequence[float] = ()
        if bearing.machine_group and bearing.mounting:
            limits = zone_limits(bearing.machine_group, bearing.mounting)
        if prediction.alarm_limit is not None:
            return cls(limits, np.inf, np.inf)  # A method that has limits applies the user's too.
        return cls(limits, _in_mm_s(bearing.watch_above), _in_mm_s(bearing.alarm_above))

    @property
    def can_alarm(self) -> bool:
        return bool(self.zone_limits) or self.stated_alarm < np.inf

    def judge(self, found: Findings, answer: _Answer) -> np.ndarray:
        """Amend the answer by the velocity, and return each row's zone."""
        velocity = found.velocity
        _, zone_c, zone_d = self.zone_limits or (0, ROUGH_MM_S, np.inf)
        if (rough := velocity > min(zone_c, self.stated_watch, self.stated_alarm)).any():
            answer.ask_for_watch(rough)
            severe = velocity > min(zone_d, self.stated_alarm)
            answer.raise_alarm(severe, _INSPECT)
            answer.raise_alarm(severe & (found.has_lines > 0), _PLAN)
        if not self.zone_limits:
            return np.full(len(velocity), -1)
        return np.where(velocity < 0, -1, np.searchsorted(self.zone_limits, velocity))

    def in_words(self, found: Findings, zone: int) -> str:
        """Say which limit one row's velocity has passed, if any."""
        if found.velocity > self.stated_alarm:
            passed = f"above the stated alarm limit of {self.stated_alarm:.3g} mm/s"
        elif zone >= ZONES.index("C"):
            passed = f"in zone {ZONES[zone]} of ISO 20816-3"
        elif found.velocity > self.stated_watch:
            passed = f"above the stated watch limit of {self.stated_watch:.3g} mm/s"
        elif found.velocity > ROUGH_MM_S:
            passed = "too high for any machine in ISO 20816-3"
        else:
            return ""
        # One decimal would put 4.51 mm/s on the limit that it has passed.
        if found.shaft_share > 0.5 and found.fault < 0:
            return f"{found.velocity:.2f} mm/s, mostly at the shaft frequency, is {passed}"
        return f"{found.velocity:.2f} mm/s is {passed}"


def _in_mm_s(limit: Limit | None) -> float:
    factor = limit and units.factor(limit.unit, "mm/s")
    return limit.value * factor if limit and factor else np.inf


def _in_words(found: Findings) -> list[str]:
    """Say what the spectra of one row show."""
    sentences = []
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
