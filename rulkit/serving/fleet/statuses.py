"""A status, a reason and an action for every row, from whatever a method gives."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from rulkit.core import ACTIONS, SPEED, STATUSES, FeatureTable, Prediction
from rulkit.evaluation.results import Outcome, Row
from rulkit.methods.limits import unapplied

LATE_IN_LIFE = 0.8
"""The life fraction from which a method that has no status asks for a watch."""
USUAL_ACTION = {
    "alarm": "plan replacement",
    "watch": "inspect",
    "no data": "check data",
    "learning": "none",
    "ok": "none",
}


def with_statuses(outcome: Outcome) -> Outcome:
    """Fill in the statuses, reasons and actions that the method leaves open."""
    prediction = outcome.prediction
    table = outcome.table
    codes = prediction.status, prediction.action
    has_codes = all(values is not None and values.min() >= 0 for values in codes)
    if has_codes and prediction.reason and prediction.state is None:
        return outcome
    is_blank = (table.signal["std"] == 0 if table.signal else table.values.isnan()).all(1)
    columns = outcome.columns() | {"is_blank": is_blank.tolist()}
    statuses = []
    actions = []
    reasons = []
    for cells in zip(*columns.values(), strict=True):
        row = dict(zip(columns, cells, strict=True))
        status, why = _derived_status(row, outcome.fit.state_names)
        # The inspection's watch must not hide a health state of failure.
        if not row["status"] or (row["status"], status) == ("watch", "alarm"):
            row |= {"status": status, "action": None, "reason": sentences(why, row["reason"])}
        statuses.append(STATUSES.index(row["status"]))
        actions.append(ACTIONS.index(row["action"] or USUAL_ACTION[row["status"]]))
        reasons.append(row["reason"])
    completed = replace(
        prediction, status=torch.tensor(statuses), action=torch.tensor(actions), reason=reasons
    )
    return replace(outcome, prediction=completed)


def _derived_status(row: Row, state_names: Sequence[str]) -> tuple[str, str]:
    """Return the status and the reason that follow from the rest of a row of the output."""
    state = row["state"]
    fraction = row["life_fraction"]
    in_state = f"The health state is {state}"
    if row["alarm"]:
        return "alarm", "The model's alarm is on"
    if state in state_names[1:][-1:]:
        return "alarm", in_state
    if row["is_blank"] and row["running"] != 0:
        return "no data", "No sensor gives a reading"
    if row["note"] and fraction is None:
        return "watch", "The model has no estimate"
    if state:
        return "ok" if state == state_names[0] else "watch", in_state
    if fraction is not None:
        status = "watch" if fraction >= LATE_IN_LIFE else "ok"
        return status, f"The model puts it at {fraction:.0%} of its life"
    if row["alarm"] is None:
        return "learning", "The model has no estimate yet"
    return "ok", "The model's alarm is off"


def missing_checks(table: FeatureTable, prediction: Prediction) -> str:
    """Say which check that the user's facts ask for could not be made, lest ``ok`` hide that."""
    bearing = table.bearing
    velocity = prediction.velocity
    gaps = unapplied(table)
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
