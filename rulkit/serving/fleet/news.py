"""What has changed since an earlier run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rulkit.core.names import tidy
from rulkit.core.prediction import ACTIONS
from rulkit.serving.fleet.summary import BearingSummary

Row = Mapping[str, Any]
Rows = Mapping[str, Row]
"""Rows of a summary by bearing, as ``BearingSummary.record`` gives them. Each has a ``status``."""
COMPARED = ("status", "action", "fault", "zone", "last_seen")


@dataclass
class Report:
    """What one run reported."""

    as_of: str | None
    """In ISO 8601, if it is known."""
    rows: Rows

    @classmethod
    def of(
        cls, bearings: Sequence[BearingSummary], as_of: datetime, last: "Report | None"
    ) -> "Report":
        """An acknowledged bearing keeps its last row until it has news, so that getting a little
        better and then as bad as before is none.
        """
        rows = {}
        for summary in bearings:
            row = summary.record()
            if last and summary.acknowledged and not summary.change:
                row = {**row, **last.rows.get(summary.bearing, {}), "last_seen": row["last_seen"]}
            rows[summary.bearing] = {key: row[key] for key in COMPARED}
        return cls(as_of.isoformat(timespec="seconds"), rows)

    def repeats(self, last: "Report") -> bool:
        """Whether it is of the same day as the last run, and has found just the same."""
        return str(self.as_of)[:10] == str(last.as_of)[:10] and self.rows == last.rows


def mark_changes(bearings: Sequence[BearingSummary], previous: Rows) -> list[str]:
    """Fill in ``previous_status`` and ``change``, and return the names that are no longer there."""
    # Reading a CSV file evens out the spaces and accents in a name.
    names = {tidy(name): name for name in previous}
    for summary in bearings:
        before = previous.get(names.pop(tidy(summary.bearing), summary.bearing))
        summary.previous_status = before["status"] if before else None
        if summary.previous_status == "alarm" and summary.facts is None:
            summary.raise_to("alarm", "In alarm when it was last read")
            summary.action = "check data"
        summary.change = ", ".join(_changes(summary, before)) or None if before else "new bearing"
    return list(names.values())


def _changes(now: BearingSummary, before: Row) -> list[str]:
    """A summary of an earlier release has no action, which then counts as unchanged."""
    action, fault, zone = (
        before.get("action", now.action),
        before.get("fault"),
        before.get("zone", now.zone),
    )
    if now.acknowledged and now.status == before["status"]:
        is_worse = ACTIONS.index(now.action) > ACTIONS.index(action) or (now.zone or "") > (
            zone or ""
        )
        fell_silent = now.action == "check data" != action
        if not (is_worse or fell_silent or now.fault not in (None, fault)):
            return []
    changes = []
    if now.status != before["status"]:
        changes.append(f"was {before['status']}")
    elif _alarmed_again(now, before):
        changes.append("new alarm")
    elif now.action != action:
        changes.append(f"action was {action}")
    if now.fault != fault:
        changes.append("new fault" if now.fault else f"fault was {fault}")
    if now.zone != zone:
        changes.append(f"zone was {zone or 'unknown'}")
    return changes


def _alarmed_again(now: BearingSummary, before: Row) -> bool:
    """Whether the alarm began after the last reading that the earlier run had seen."""
    seen = before.get("last_seen")
    return bool(now.status == "alarm" and now.since and seen and now.since.isoformat() > seen)


def _stepped_up(now: BearingSummary, before: Row) -> bool:
    """Whether it came to ``replace now``, even if its readings have stopped since then."""
    history, seen = now.current, before.get("last_seen")
    if now.action == "check data" and history and seen and now.last_work_s < history.last_key:
        since = history.time_of(history.since_key("action"))
        is_unseen = since is not None and since.isoformat() > seen and not now.acknowledged
        return is_unseen and history.newest("action") == "replace now"
    return now.action == "replace now" != before.get("action", now.action)


def new_alarms(bearings: Sequence[BearingSummary], previous: Rows) -> list[BearingSummary]:
    """Return those that came into alarm or stepped up to ``replace now``, unknown to the user."""
    rows = {tidy(name): row for name, row in previous.items()}
    found = []
    for now in bearings:
        before = rows.get(tidy(now.bearing), {})
        began = now.status == "alarm" and (
            before.get("status") != "alarm" or _alarmed_again(now, before)
        )
        if (began and not now.acknowledged) or (not began and _stepped_up(now, before)):
            found.append(now)
    return found
