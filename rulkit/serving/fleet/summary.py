"""One bearing's row of the summary."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import date, datetime, timedelta
from typing import Any, Self

from rulkit.core import ACTIONS, Skipped
from rulkit.serving.fleet import schedule
from rulkit.serving.fleet.events import Event
from rulkit.serving.fleet.export import Delivery
from rulkit.serving.fleet.history import History
from rulkit.serving.fleet.statuses import USUAL_ACTION, missing_checks, sentences

URGENCY = ("alarm", "watch", "no data", "learning", "ok")
MUCH_LOST = 0.2
"""The share of a bearing's snapshots whose loss deserves a look."""
REPEATS = 4
"""So many equal rows come from a stuck logger."""


@dataclass
class BearingSummary:
    """The condition of the bearing that is now in one position. None means not known.

    docs/monitoring.md describes the fields up to ``note``, which are the columns of the summary.
    """

    bearing: str
    status: str
    reason: str
    last_seen: datetime | None = None
    rul_s: float | None = None
    """Running time left at ``last_seen``, and the bounds of its 90% interval."""
    rul_low_s: float | None = None
    rul_high_s: float | None = None
    replace_by: date | None = None
    fault: str | None = None
    chance_before_stop: float | None = None
    damage: float | None = None
    velocity_mm_s: float | None = None
    zone: str | None = None
    running_share: float | None = None
    position: str | None = None
    skipped: int = 0
    passed_over: list[str] = field(default_factory=list)
    previous_status: str | None = None
    change: str | None = None
    machine: str | None = None
    since: datetime | None = None
    action: str = "none"
    likely_source: str | None = None
    acknowledged: datetime | None = None
    note: str | None = None
    failed: bool = field(default=False, repr=False)
    """Whether it is recorded as failed."""
    events: list[Event] = field(default_factory=list, repr=False)
    lives: list[History] = field(default_factory=list, repr=False)
    """The lives in this position that have readings, oldest first."""
    current: History | None = field(default=None, repr=False)
    """The last of them, unless that bearing has been replaced."""
    delivery: Delivery | None = field(default=None, repr=False)
    """What the export holds of it."""

    @classmethod
    def of(cls, histories: list[History], events: list[Event]) -> Self:
        """Summarise the last of a position's lives by its newest row."""
        history = histories[-1]
        facts = history.life.bearing
        summary = cls(
            facts.name,
            "learning",
            "The bearing was replaced, and there is no reading of the new one yet.",
            position=facts.position or None,
            machine=facts.machine or None,
            since=history.position.time_of(history.life.start),
            failed=facts.failed,
            events=events,
            lives=[life for life in histories if life.columns],
        )
        if history.columns:
            summary._read_newest_row(history)
        if facts.failed:
            summary.remark("It is recorded as failed")
        return summary

    def record(self) -> dict[str, Any]:
        """Return its row of the summary, as JSON values."""
        row = {f.name: getattr(self, f.name) for f in fields(self) if f.repr}
        return {name: v.isoformat() if isinstance(v, date) else v for name, v in row.items()}

    @property
    def urgency(self) -> tuple[int, bool, int, float]:
        """Sorts by status, action and the days left. A bearing that has already failed can wait."""
        left_s = next((s for s in (self.rul_low_s, self.rul_s) if s is not None), math.inf)
        left_s /= self.running_share or 1
        return URGENCY.index(self.status), self.failed, -ACTIONS.index(self.action), left_s

    def remark(self, text: str) -> None:
        """Add a sentence to the reason."""
        self.reason = sentences(self.reason, text)

    def raise_to(self, status: str, why: str) -> None:
        """Make the status at least this urgent. The reason starts with what decided it."""
        if URGENCY.index(status) < URGENCY.index(self.status):
            self.status = status
            self.action = USUAL_ACTION[status]
            self.since = self.last_seen
            self.reason = sentences(why, self.reason)
        else:
            self.remark(why)

    def withhold_order(self, action: str, why: str = "") -> None:
        """Ask for this in place of a replacement, and so give no time left either."""
        self.action, self.rul_s, self.rul_low_s, self.rul_high_s = action, None, None, None
        self.remark(why)

    def lose_sight(self, why: str) -> None:
        """Note that its present condition is unknown: ``no data``, unless it is in alarm."""
        last_known = self.status if self.action == "none" else f"{self.status}, {self.action}"
        self.reason = sentences(why, f"Last known: {last_known}", self.reason)
        self.action = "check data"
        if self.status not in ("alarm", "no data"):
            self.status = "no data"
            self.since = self.last_seen or self.since

    def count_losses(self, losses: list[Skipped], history: History) -> None:
        """Tell of what the export lost. The losses have keys in place of ages."""
        self.skipped = sum(loss.snapshots for loss in losses)
        self.passed_over = [loss.message for loss in losses]
        if self.skipped >= MUCH_LOST * (total := self.skipped + history.row_count):
            self.raise_to("watch", f"{self.skipped:,} of {total:,} snapshots were passed over")
        if newer := [text for text, lost, key in losses if lost and key > history.last_key]:  # type: ignore[operator]
            self.raise_to("no data", f"The newest data was passed over: {newer[-1]}")

    def check_silence(self, as_of: datetime) -> bool:
        """Note, and return, whether nothing has come for longer than is usual."""
        if not (since := self.last_seen or self.since):
            return False
        silent_s = as_of.timestamp() - since.timestamp()
        if silent_s <= schedule.patience_s(self.lives[-1].hours[:, 0]):
            return False
        self.lose_sight(f"No data for {silent_s / schedule.DAY_S:,.0f} days")
        return True

    def apply_last_event(self) -> None:
        """Show an acknowledgement that still holds, or recent work."""
        if not (self.events and self.current):
            return
        event = self.events[-1]
        last_key = self.current.last_key
        work = f"{event.event.capitalize()} on {event.time:%Y-%m-%d}"
        if event.event == "acknowledged":
            began_later = self.since and self.since.timestamp() > event.time.timestamp()
            has_lapsed = began_later or self.current.has_worsened_since(event.key)
            if self.action != "none" and not has_lapsed:
                self.acknowledged = event.time
                self.note = event.note or None
        elif event.key >= last_key and self.action != "none":
            self.withhold_order("check data", f"{work}, with no reading since")
        elif event.key > last_key - schedule.RECENT_S:
            self.remark(work)

    def plan(self, as_of: datetime, next_stop: datetime | None) -> None:
        """Put the time left on the calendar. Data without dates is taken to end at ``as_of``."""
        if self.status in ("watch", "no data") or self.failed:
            self.withhold_order(self.action)
        if self.rul_low_s is None:
            return
        start = self.last_seen or as_of
        share = self.running_share or 1
        if self.last_seen:
            with suppress(OverflowError):  # Beyond the year 9999, there is nothing to plan.
                self.replace_by = (start + timedelta(seconds=self.rul_low_s / share)).date()
        quantiles: tuple[Any, ...] = self.rul_low_s, self.rul_s, self.rul_high_s
        if next_stop and None not in quantiles:
            running_s = share * (next_stop.timestamp() - start.timestamp())
            self.chance_before_stop = schedule.failure_chance(running_s, *quantiles)

    def _read_newest_row(self, history: History) -> None:
        self.current = history
        self.since = history.since()
        self.last_seen = history.position.time_of(history.last_key)
        table = history.table
        prediction = history.prediction
        self.reason = sentences(history.reason, missing_checks(table, prediction))
        vars(self).update(history.newest())
        for column in ("rul_s", "rul_low_s", "rul_high_s", "damage", "velocity_mm_s"):
            values = getattr(prediction, column.removesuffix("_mm_s"))
            if values is not None and math.isfinite(value := float(values[-1])):
                setattr(self, column, value)
        if prediction.running is not None:
            self.running_share = schedule.running_share(history.hours)
        # A method that knows when the machine runs is left to tell a stuck logger from a stop.
        elif len(table) >= REPEATS and (table.values[-REPEATS:] == table.values[-1]).all():
            self.lose_sight("The logger repeats one snapshot")
