"""Applying a model to every bearing of a source, and to those that the store remembers."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from rulkit.core import Source
from rulkit.core.units import canonical
from rulkit.data.description import Description, stated_for
from rulkit.errors import InputError
from rulkit.evaluation.results import Outcome
from rulkit.serving.fleet import news
from rulkit.serving.fleet.events import REMOVALS, Event, read_events, with_events
from rulkit.serving.fleet.export import Delivery, read_export
from rulkit.serving.fleet.judging import Judge
from rulkit.serving.fleet.machines import mark_likely_source
from rulkit.serving.fleet.positions import Position
from rulkit.serving.fleet.sisters import check_sisters
from rulkit.serving.fleet.store import Store, open_store
from rulkit.serving.fleet.summary import BearingSummary
from rulkit.serving.model import Model

log = logging.getLogger(__name__)

MOST_WARNINGS = 5
"""For each bearing. A JSON summary lists all that was passed over."""
CHART_ROWS_IN_ALL = 50_000
"""The bearings share the rows that are kept for charts, within the next two bounds for each."""
FEWEST_CHART_ROWS = 200
MOST_CHART_ROWS = 2000
AsOf = datetime | Literal["newest"] | None


@dataclass
class Fleet:
    """What :func:`survey` finds."""

    model: Model = field(repr=False)
    as_of: datetime
    next_stop: datetime | None = None
    bearings: list[BearingSummary] = field(default_factory=list)
    """One per position, most urgent first."""
    failures: dict[str, str] = field(default_factory=dict)
    """The cause, for each bearing that could not be read."""
    event_faults: list[str] = field(default_factory=list)
    """What is wrong with each row of ``events.csv`` that could not be used."""
    gone: list[str] | None = None
    """The bearings that the export no longer has. None if there is no run to compare with."""
    compared_with: datetime | None = None
    """The time of the run that ``change`` refers to, if it is known."""
    new_alarms: list[BearingSummary] = field(default_factory=list)
    """The alarms, and the steps up to ``replace now``, that no earlier run has reported."""

    @property
    def standings(self) -> list[BearingSummary]:
        """Another name for ``bearings``."""
        return self.bearings


def is_another_day(as_of: AsOf) -> bool:
    """Whether ``as_of`` lies in the past or after today, so that the store must not change."""
    if not isinstance(as_of, datetime):
        return False
    now = datetime.now(as_of.tzinfo)
    return as_of < now or as_of.date() > now.date()


def survey(
    model: Model,
    source: Source,
    *,
    as_of: AsOf = None,
    next_stop: datetime | timedelta | None = None,
    previous: news.Rows | news.Report | None = None,
    known: Mapping[str, Any] | None = None,
    cache_dir: str | Path | None = None,
    store: Store | str | Path | None = None,
    on_rows: Callable[[Outcome], None] | None = None,
) -> Fleet:
    """Return the condition of each bearing. One that cannot be read costs only itself.

    Args:
        as_of: Now by default. Data after a given time is left out. ``"newest"`` is the time of the
            newest reading.
        next_stop: The time by which the chance of failing is wanted.
        previous: The summary to compare with. By default, the store's last run.
        known: Fields to set on every ``Bearing``.
        cache_dir: Where the features of snapshots are cached.
        store: The file that remembers earlier exports. To keep this run's changes only if your own
            work succeeds too, do that work inside :func:`open_store`, and pass what it yields.
        on_rows: Is called with the predictions for all rows of every life, a piece at a time.
    """
    fleet = Fleet(model, as_of if isinstance(as_of, datetime) else datetime.now())
    with ExitStack() as stack:
        if not isinstance(store, Store):
            store = stack.enter_context(open_store(store, is_another_day(as_of)))
        is_whole = not getattr(source, "bearings", None)
        given = source
        source = _recall(source, store)
        names = source.names()
        if is_whole and store.switch_to(set(names)):
            source = _recall(given, store)
            names = source.names()
        export, fleet.failures = read_export(model, source, names, known or {}, store, cache_dir)
        description = _remember_description(source, store)
        positions = _take_in(export, description.scale or 1, store, fleet.failures)

        root = getattr(source, "root", "")
        entered, fleet.event_faults = read_events(root, description.time, fleet.as_of)
        chart_rows = CHART_ROWS_IN_ALL // max(len(positions), 1)
        chart_rows = min(max(chart_rows, FEWEST_CHART_ROWS), MOST_CHART_ROWS)
        judge = Judge(model, store, chart_rows, on_rows)
        for position, events in with_events(positions, entered):
            deliveries = export.get(position.name)
            _add_summary(fleet, judge, position, events, deliveries, as_of == fleet.as_of)
        _add_failures(fleet)

        _set_dates(fleet, as_of == "newest", next_stop)
        _plan(fleet)
        _compare(fleet, previous, store)
        if fleet.gone is not None and is_whole:
            fleet.gone += [s.bearing for s in fleet.bearings if s.bearing not in names]
    fleet.bearings.sort(key=lambda summary: summary.urgency)
    return fleet


def _take_in(
    export: dict[str, list[Delivery]], scale: float, store: Store, failures: dict[str, str]
) -> list[Position]:
    """Store the export and return all positions. One whose rows are refused stays as it was."""
    positions = store.document("positions", {})
    for name, deliveries in export.items():
        try:
            position = positions.get(name) or Position(name)
            position.take_in(deliveries, scale, store)
            positions[name] = position
        except InputError as error:
            failures[deliveries[-1].run.bearing.name] = str(error)
    store.save_document("positions", positions)
    store.save_document("names", {name for p in positions.values() for name in p.names})
    return list(positions.values())


def _recall(source: Any, store: Store) -> Source:
    """Return the source as the store remembers to read it."""
    if not hasattr(source, "remembered"):
        return source
    description = Description.from_toml(store.document("description", ""))
    return replace(source, remembered=description.over(source.remembered))


def _remember_description(source: Any, store: Store) -> Description:
    """Store and return how the source was read. A user's own source has no description."""
    if not hasattr(source, "remembered"):
        return Description()
    known = source.remembered
    with suppress(InputError):  # It has been reported for each bearing that it concerns.
        known = source.describe().over(known)
    # Facts about the machines are not kept, so that deleting one takes effect.
    stated = stated_for(source).columns
    columns = dict(source.remembered.columns)
    for heading, column in known.columns.items():
        if heading in stated:
            columns[heading] = column
        elif column.role != "ignore":  # It may have been left out for this run alone.
            # A unit that came from the setting must change with the setting.
            is_general = column.unit == canonical(known.unit or "")
            columns[heading] = replace(column, unit=None) if is_general else column
    meanings = Description(columns=columns, unit=known.unit, scale=known.scale, time=known.time)
    store.save_document("description", meanings.to_toml())
    return meanings


def _add_summary(
    fleet: Fleet,
    judge: Judge,
    position: Position,
    events: list[Event],
    deliveries: list[Delivery] | None,
    stop_at_as_of: bool,
) -> None:
    """Judge a position, and list its bearing unless that is retired or has no reading yet."""
    now = position.key_of(fleet.as_of)
    until = now if stop_at_as_of and position.is_dated else math.inf
    try:
        histories = judge.histories(position, events, now, until)
    except InputError as error:
        fleet.failures[position.lives[-1].bearing.name] = str(error)
        return
    if not any(history.columns for history in histories):
        return
    summary = BearingSummary.of(histories, events)
    if deliveries and summary.current:
        summary.delivery = deliveries[-1]
        losses = [loss for loss in summary.delivery.losses() if loss.age_s <= until]  # type: ignore[operator]
        summary.count_losses(losses, summary.current)
        for loss in losses[:MOST_WARNINGS]:
            log.warning("Left out: %s", loss.message)
    removals = [event.event for event in events if event.event in REMOVALS]
    is_retired = not summary.current and removals[-1:] == ["retired"]
    # If the newest life could not be read, an earlier one must not stand in for it.
    if not is_retired and (summary.bearing == position.name or position.name not in fleet.failures):
        fleet.bearings.append(summary)


def _add_failures(fleet: Fleet) -> None:
    listed = {summary.bearing: summary for summary in fleet.bearings}
    for name, error in fleet.failures.items():
        reason = f"Could not be read: {error}"
        if name in listed:
            listed[name].lose_sight(reason)
        else:
            fleet.bearings.append(BearingSummary(name, "no data", reason, action="check data"))
    if not fleet.bearings:
        raise InputError(f"nothing was recorded up to {fleet.as_of:%Y-%m-%d}")


def _set_dates(fleet: Fleet, at_newest: bool, next_stop: datetime | timedelta | None) -> None:
    if at_newest:
        seen = [summary.last_seen for summary in fleet.bearings if summary.last_seen]
        fleet.as_of = max(seen, key=datetime.timestamp, default=fleet.as_of)
    stop = fleet.as_of + next_stop if isinstance(next_stop, timedelta) else next_stop
    if stop and stop.date() < fleet.as_of.date():
        raise InputError(f"the next stop, {stop:%Y-%m-%d}, is before {fleet.as_of:%Y-%m-%d}")
    fleet.next_stop = stop


def _plan(fleet: Fleet) -> None:
    """Hold each bearing against the calendar, its sisters, the events and its neighbours."""
    silent = [summary for summary in fleet.bearings if summary.check_silence(fleet.as_of)]
    if len(silent) >= sum(summary.last_seen is not None for summary in fleet.bearings):
        for summary in silent:
            summary.remark("To judge an old export, use --as-of newest")
    check_sisters([summary for summary in fleet.bearings if summary.status != "no data"])
    for summary in fleet.bearings:
        summary.apply_last_event()
    for machine in {summary.machine for summary in fleet.bearings} - {None}:
        mark_likely_source([summary for summary in fleet.bearings if summary.machine == machine])
    for summary in fleet.bearings:
        summary.plan(fleet.as_of, fleet.next_stop)


def _compare(fleet: Fleet, previous: news.Rows | news.Report | None, store: Store) -> None:
    """Find the news, and record this run in the store. A repeated run shows its news again."""
    before_last, last = store.document("runs", (None, None)) if store.path else (None, None)
    if previous is not None:
        last = previous if isinstance(previous, tuple) else (None, previous)
    fleet.new_alarms = _mark(fleet, last)
    as_of, rows = report = news.report_of(fleet.bearings, fleet.as_of)
    if last and previous is None and rows == last[1] and str(as_of)[:10] == last[0][:10]:
        _mark(fleet, before_last or last)
    else:
        store.save_document("runs", (last, report))


def _mark(fleet: Fleet, earlier: news.Report | None) -> list[BearingSummary]:
    """Compare with an earlier run, and return the new alarms. Without one, every alarm is new."""
    if not earlier:
        return [s for s in fleet.bearings if s.status == "alarm" and not s.acknowledged]
    as_of, rows = earlier
    fleet.compared_with = datetime.fromisoformat(as_of) if as_of else None
    new_alarms, fleet.gone = news.mark_changes(fleet.bearings, rows)
    return new_alarms
