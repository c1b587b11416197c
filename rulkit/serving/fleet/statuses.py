"""A status, a reason and an action for every row, from whatever a method gives."""

from dataclasses import replace

import numpy as np
import torch

from rulkit.core import ACTIONS, SPEED, STATUSES, FeatureTable, Prediction
from rulkit.core.prediction import Reasons
from rulkit.evaluation.results import Outcome
from rulkit.methods.limits import unapplied

LATE_IN_LIFE = 0.8
"""The life fraction from which a method that has no status asks for a watch."""
USUAL_ACTION = {"alarm": "plan replacement", "watch": "inspect", "no data": "check data"}
_ACTION_BY_STATUS = np.array([ACTIONS.index(USUAL_ACTION.get(s, "none")) for s in STATUSES])
_WATCH, _ALARM = map(STATUSES.index, ("watch", "alarm"))


def with_statuses(outcome: Outcome) -> Outcome:
    """Fill in the statuses, reasons and actions that the method leaves open."""
    prediction = outcome.prediction
    status, action, state = _codes(outcome, "status", "action", "state")
    if min(status.min(), action.min()) >= 0 and prediction.state is None and prediction.reason:
        return outcome
    holds, statuses, texts = zip(*_rules(outcome), strict=True)
    rule = np.argmax(holds, 0)
    derived = np.array([STATUSES.index(name) for name in statuses])[rule]
    # The inspection's watch must not hide a health state of failure.
    is_derived = (status < 0) | ((status == _WATCH) & (derived == _ALARM))
    status = np.where(is_derived, derived, status)
    action = np.where(is_derived | (action < 0), _ACTION_BY_STATUS[status], action)
    fractions, state_names = prediction.life_fraction.tolist(), (*outcome.fit.state_names, "")

    def reason(row: int) -> str:
        ours = texts[rule[row]].format(fraction=fractions[row], state=state_names[state[row]])
        own = prediction.reason[row] if prediction.reason else ""
        return sentences(ours, own) if is_derived[row] else own

    completed = replace(
        prediction,
        status=torch.from_numpy(status),
        action=torch.from_numpy(action),
        reason=Reasons(len(status), reason),
    )
    return replace(outcome, prediction=completed)


def _codes(outcome: Outcome, *names: str) -> list[np.ndarray]:
    """Return these fields of the prediction as integers, with −1 where the method has none."""
    fields = map(vars(outcome.prediction).get, names)
    absent = np.full(len(outcome.table), -1)
    return [absent if codes is None else codes.long().numpy(force=True) for codes in fields]


def _rules(outcome: Outcome) -> list[tuple[np.ndarray, str, str]]:
    """Return the rows in which each rule holds, its status and its reason. The first one counts."""
    table, fraction = outcome.table, outcome.prediction.life_fraction.numpy(force=True)
    alarm, state, running = _codes(outcome, "alarm", "state", "running")
    is_blank = (table.signal["std"] == 0 if table.signal else table.values.isnan()).all(1)
    in_state = "The health state is {state}"
    at_fraction = "The model puts it at {fraction:.0%} of its life"
    return [
        (alarm == 1, "alarm", "The model's alarm is on"),
        ((state > 0) & (state == len(outcome.fit.state_names) - 1), "alarm", in_state),
        ((running != 0) & is_blank.numpy(force=True), "no data", "No sensor gives a reading"),
        (np.array(outcome.notes, bool) & np.isnan(fraction), "watch", "The model has no estimate"),
        (state > 0, "watch", in_state),
        (state == 0, "ok", in_state),
        (fraction >= LATE_IN_LIFE, "watch", at_fraction),
        (fraction < LATE_IN_LIFE, "ok", at_fraction),
        (alarm == 0, "ok", "The model's alarm is off"),
        (alarm < 0, "learning", "The model has no estimate yet"),
    ]


def missing_checks(table: FeatureTable, prediction: Prediction) -> str:
    """Say which check that the user's facts ask for could not be made, lest ``ok`` hide that."""
    bearing, velocity, gaps = table.bearing, prediction.velocity, unapplied(table)
    if table.signal and (bearing.geometry or bearing.fault_orders):
        if not bearing.sample_rate:
            gaps.append("No fault can be told without the sample rate")
        if not (bearing.shaft_hz or SPEED in table.operating):
            gaps.append("No fault can be told without the shaft speed")
    if bool(bearing.machine_group) != bool(bearing.mounting):
        gaps.append("The ISO zone needs both a machine group and a mounting")
    elif bearing.machine_group and (velocity is None or velocity.isnan().all()):
        gaps.append(
            "The ISO zone needs a unit, a sample rate, and 0.1 s of the running machine"
            " (0.5 s and two turns below 600 rpm)"
            if table.signal
            else "The ISO zone needs a column of RMS velocity with its unit"
        )
    return sentences(*gaps)


def sentences(*parts: str) -> str:
    """Join the parts that are not empty, each ending in one full stop."""
    return " ".join(f"{part.rstrip('.')}." for part in parts if part)
