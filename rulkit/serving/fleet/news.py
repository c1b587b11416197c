"""What has changed since an earlier run."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from rulkit.core.names import tidy
from rulkit.serving.fleet.history import ACTION
from rulkit.serving.fleet.summary import BearingSummary

Row = Mapping[str, Any]
Rows = Mapping[str, Row]
"""Rows of a summary by bearing, as ``BearingSummary.record`` gives them. Each has a ``status``."""
COMPARED = ("status", "action", "fault", "zone")
Report = tuple[str | None, Rows]
"""What one run reported: its time in ISO 8601, if that is known, and its rows."""


def report_of(bearings: Sequence[BearingSummary], as_of: datetime) -> Report:
    """Return what the next run needs to know of this one."""
    rows = {
        row["bearing"]: {key: row[key] for key in (*COMPARED, "last_seen")}
        for row in map(BearingSummary.record, bearings)
    }
    return as_of.isoformat(timespec="seconds"), rows


def mark_changes(
    bearings: Sequence[BearingSummary], previous: Rows
) -> tuple[list[BearingSummary], list[str]]:
    """Fill in ``previous_status`` and ``change``.

    Return the bearings with a new alarm or a step up to ``replace now``, and the names that are no
    longer there.
    """
    # Reading a CSV file evens out the spaces and accents in a name.
    names = {tidy(name): name for name in previous}
    new_alarms = []
    for now in bearings:
        before = previous.get(names.pop(tidy(now.bearing), now.bearing), {})
        now.previous_status = before.get("status")
        if now.previous_status == "alarm" and not now.lives:
            now.raise_to("alarm", "In alarm when it was last read")
            now.action = "check data"
        now.change = _changes(now, before) if before else "new bearing"
        if now.status == "alarm" and not now.acknowledged and _has_escalated(now, before):
            new_alarms.append(now)
    return new_alarms, list(names.values())


def _changes(now: BearingSummary, before: Row) -> str | None:
    # An acknowledgement ends when the bearing worsens, so while it holds only silence is news.
    if now.acknowledged and now.status == before["status"] and now.action != "check data":
        return None
    # What a summary of an earlier release lacks counts as unchanged.
    changes = {
        name: f"{name} was {before[name] or 'unknown'}".removeprefix("status ")
        for name in COMPARED
        if name in before and before[name] != getattr(now, name)
    }
    if "status" in changes:
        changes.pop("action", None)
    elif now.status == "alarm" and _is_unseen(now.since, before):
        changes["action"] = "new alarm"
    if now.fault and "fault" in changes:
        changes["fault"] = "new fault"
    return ", ".join(changes.values()) or None


def _has_escalated(now: BearingSummary, before: Row) -> bool:
    """Whether an alarm is new, or has come to ``replace now``, even if its logger then stopped."""
    if before.get("status") != "alarm" or _is_unseen(now.since, before):
        return True
    if now.action == "check data" and (history := now.current):
        is_urgent = history.newest()["action"] == "replace now"
        return is_urgent and _is_unseen(history.since(ACTION), before)
    return now.action == "replace now" != before.get("action", now.action)


def _is_unseen(time: datetime | None, before: Row) -> bool:
    """Whether a time lies after the last reading that the earlier run had seen."""
    seen = before.get("last_seen")
    return time is not None and isinstance(seen, str) and time.isoformat() > seen
