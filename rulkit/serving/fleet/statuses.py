"""A status, a reason and an action for every row, from whatever a method gives."""

from dataclasses import replace

import numpy as np
import torch

from rulkit.core import SPEED, STATUSES, FeatureTable, Prediction
from rulkit.core.prediction import ACTIONS, Reasons
from rulkit.evaluation.results import Outcome
from rulkit.methods.limits import unapplied
from rulkit.serving.fleet.readings import Columns, as_array
from rulkit.serving.fleet.schedule import DAY_S

LATE_IN_LIFE = 0.8
"""The life fraction from which a method that has no status asks for a watch."""
REPEATS = 4
"""So many equal snapshots in a row come from a stuck logger."""
USUAL_ACTION = {"alarm": "plan replacement", "watch": "inspect", "no data": "check data"}
_ACTION_BY_STATUS = np.array([ACTIONS.index(USUAL_ACTION.get(s, "none")) for s in STATUSES])
_WATCH, _ALARM = STATUSES.index("watch"), STATUSES.index("alarm")


def with_statuses(outcome: Outcome, earlier: Columns) -> Outcome:
    """Fill in what the method leaves open. ``earlier`` ends with the rows just before these.

    An alarm without an action of its own means ``replace now`` once less than a day may be left.
    """
    prediction = outcome.prediction
    status, action = (
        _or_minus_one(prediction.status, outcome),
        _or_minus_one(prediction.action, outcome),
    )
    if min(status.min(), action.min()) >= 0 and prediction.state is None and prediction.reason:
        return outcome
    holds, statuses, texts = zip(*_rules(outcome, earlier), strict=True)
    rule = np.stack(holds).argmax(0)
    derived = np.array([STATUSES.index(name) for name in statuses])[rule]
    # The inspection's watch must not hide a health state of failure.
    is_derived = (status < 0) | ((status == _WATCH) & (derived == _ALARM))
    status = np.where(is_derived, derived, status)
    left_s = prediction.rul_s if prediction.rul_low_s is None else prediction.rul_low_s
    usual = _ACTION_BY_STATUS[status]
    usual[(status == _ALARM) & (as_array(left_s) < DAY_S)] = ACTIONS.index("replace now")
    action = np.where(is_derived | (action < 0), usual, action)
    fractions, states = as_array(prediction.life_fraction), _or_minus_one(prediction.state, outcome)
    state_names = (*outcome.fit.state_names, "")

    def reason(row: int) -> str:
        ours = texts[rule[row]].format(fraction=fractions[row], state=state_names[states[row]])
        own = prediction.reason[row] if prediction.reason else ""
        return sentences(ours, own) if is_derived[row] else own

    completed = replace(
        prediction,
        status=torch.from_numpy(status),
        action=torch.from_numpy(action),
        reason=Reasons(len(status), reason),
    )
    return replace(outcome, prediction=completed)


def _or_minus_one(values: torch.Tensor | None, outcome: Outcome) -> np.ndarray:
    return np.full(len(outcome.table), -1) if values is None else as_array(values).astype(int)


def _rules(outcome: Outcome, earlier: Columns) -> list[tuple[np.ndarray, str, str]]:
    """Return the rows in which each rule holds, its status and its reason. The first one counts."""
    table, prediction = outcome.table, outcome.prediction
    alarm, state = (
        _or_minus_one(prediction.alarm, outcome),
        _or_minus_one(prediction.state, outcome),
    )
    running = _or_minus_one(prediction.running, outcome) != 0
    fraction, values = as_array(prediction.life_fraction), as_array(table.values)
    has_note = np.array(list(map(bool, outcome.notes)))
    has_signal = as_array(table.signal["std"]).any(1) if table.signal else running
    in_state, at_fraction = (
        "The health state is {state}",
        "The model puts it at {fraction:.0%} of its life",
    )
    return [
        (alarm == 1, "alarm", "The model's alarm is on"),
        ((state > 0) & (state == len(outcome.fit.state_names) - 1), "alarm", in_state),
        (running & np.isnan(values).all(1), "no data", "The newest row has no values"),
        (running & ~has_signal, "no data", "No sensor gives a signal"),
        (running & _is_stuck(table, earlier), "no data", "The logger repeats one snapshot"),
        (has_note & np.isnan(fraction), "watch", "The model gives no estimate"),
        (state > 0, "watch", in_state),
        (state == 0, "ok", in_state),
        (fraction >= LATE_IN_LIFE, "watch", at_fraction),
        (fraction < LATE_IN_LIFE, "ok", at_fraction),
        (alarm == 0, "ok", "The model's alarm is off"),
        (np.ones(len(table), bool), "learning", "The model gives no estimate yet"),
    ]


def _is_stuck(table: FeatureTable, earlier: Columns) -> np.ndarray:
    before = [earlier.get(f"values/{name}", np.empty(0))[1 - REPEATS :] for name in table.names]
    rows = np.concatenate([np.stack(before, 1), as_array(table.values)])
    repeats = np.isclose(rows[1:], rows[:-1], 0, 0, equal_nan=True).all(1)
    in_a_row = np.convolve(np.append(0, repeats), np.ones(REPEATS - 1))[: len(rows)]
    return in_a_row[-len(table) :] == REPEATS - 1


def missing_checks(table: FeatureTable, prediction: Prediction) -> str:
    """Say which check that the user's facts ask for could not be made, lest ``ok`` hide that."""
    bearing, velocity, gaps = table.bearing, prediction.velocity, []
    if table.signal is not None and (bearing.geometry or bearing.fault_orders):
        facts = {
            "sample rate": bearing.sample_rate,
            "shaft speed": bearing.shaft_hz or SPEED in table.operating,
        }
        if missing := " and ".join(name for name, known in facts.items() if not known):
            gaps.append(f"No fault can be told without the {missing}")
    if bool(bearing.machine_group) != bool(bearing.mounting):
        gaps.append("The ISO zone needs both a machine group and a mounting")
    elif bearing.machine_group and table.signal is None and velocity is None:
        gaps.append("The ISO zone needs a column of RMS velocity with its unit")
    elif bearing.machine_group and (velocity is None or velocity.isnan().all()):
        gaps.append(
            "The ISO zone needs a unit, a sample rate, and 0.1 s of the running machine"
            " (0.5 s and two turns below 600 rpm)"
        )
    return sentences(*gaps, *unapplied(table))


def sentences(*parts: str) -> str:
    return " ".join(f"{part.rstrip('.')}." for part in parts if part)
