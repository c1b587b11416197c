"""Applying a model to every bearing of a source, and to those that the store remembers."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from rulkit.core import Run, Source
from rulkit.data.description import Description, stated_for
from rulkit.errors import InputError
from rulkit.evaluation.results import Outcome
from rulkit.serving.fleet import news
from rulkit.serving.fleet.events import Event, events_by_position, read_events
from rulkit.serving.fleet.export import read_export
from rulkit.serving.fleet.judging import Judge
from rulkit.serving.fleet.machines import mark_likely_source
from rulkit.serving.fleet.positions import Delivery, Position
from rulkit.serving.fleet.schedule import to_seconds
from rulkit.serving.fleet.sisters import check_sisters
from rulkit.serving.fleet.store import Store, open_store
from rulkit.serving.fleet.summary import BearingSummary
from rulkit.serving.model import Model

log = logging.getLogger(__name__)

MOST_WARNINGS = 5
"""For each bearing. A JSON summary lists all that was passed over."""
CHART_ROWS_IN_ALL = 50_000
FEWEST_CHART_ROWS, MOST_CHART_ROWS = 200, 2000
"""The bearings share the rows that are kept for charts, within these bounds for each."""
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
    ignored_columns: dict[str, str] = field(default_factory=dict)
    """Why each of the export's other columns was left out."""

    @property
    def standings(self) -> list[BearingSummary]:
        """Another name for ``bearings``."""
        return self.bearings

    @property
    def machines(self) -> dict[str, list[BearingSummary]]:
        """The bearings by machine, the most urgent first. The empty name is for the others."""
        machines: dict[str, list[BearingSummary]] = {}
        for summary in self.bearings:
            machines.setdefault(summary.machine or "", []).append(summary)
        return machines

    @property
    def compared(self) -> bool:
        return self.gone is not None

    @property
    def judged_columns(self) -> dict[str, str]:
        """The role of each column that the model was given."""
        forms = (summary.current.position.form for summary in self.bearings if summary.current)
        return {n: form["roles"][n] for form in forms for n in (*form["names"], *form["operating"])}

    @property
    def zoned(self) -> bool:
        return any(life.position.zoned for summary in self.bearings for life in summary.lives)

    @property
    def simulated(self) -> bool:
        return any(summary.facts and summary.facts.simulated for summary in self.bearings)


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
        source, names = _recall(source, store, may_switch=is_whole)
        positions = {p["name"]: Position.from_json(p) for p in store.document("positions") or []}
        export, fleet.failures = read_export(
            model, source, names, known or {}, positions, store, cache_dir
        )
        chart_rows = CHART_ROWS_IN_ALL // max(len(positions), 1)
        chart_rows = min(max(chart_rows, FEWEST_CHART_ROWS), MOST_CHART_ROWS)
        _take_in(fleet, export, positions, store)
        spelling = _remember_description(source, store).time
        entered, fleet.event_faults = read_events(
            getattr(source, "root", None), spelling, fleet.as_of
        )
        events = events_by_position(entered, list(positions.values()))
        judge = Judge(model, store, chart_rows, on_rows)
        missing = _summarise(fleet, judge, export, positions, events, isinstance(as_of, datetime))
        _set_dates(fleet, as_of == "newest", next_stop)
        _plan(fleet)
        _compare(fleet, previous, store)
        if missing and is_whole:
            fleet.gone = [*missing, *(fleet.gone or [])]
    fleet.bearings.sort(key=lambda summary: summary.urgency)
    return fleet


def _recall(source: Any, store: Store, may_switch: bool) -> tuple[Source, list[str]]:
    """Return the source as the store remembers to read it, and its names."""
    remembering = source
    if hasattr(source, "remembered"):
        remembering = replace(source, remembered=_description(store).over(source.remembered))
    names = remembering.names()
    if may_switch and names and store.switch_to(set(names)):
        return _recall(source, store, may_switch=False)
    return remembering, names


def _description(store: Store) -> Description:
    return Description.from_toml(store.document("description") or "")


def _take_in(
    fleet: Fleet, export: dict[str, list[Delivery]], positions: dict[str, Position], store: Store
) -> None:
    """Store the export's rows. A position whose rows are refused stays as it was."""
    headings = _description(store).columns.keys()
    for name, deliveries in export.items():
        run = deliveries[-1].run
        fleet.ignored_columns |= run.ignored
        try:
            with store.all_or_nothing():
                positions[name] = positions[name].updated(deliveries, store, headings)
        except InputError as error:
            fleet.failures[run.bearing.name] = str(error)
        for loss in positions[name].skipped[:MOST_WARNINGS]:
            log.warning("Left out: %s", loss.message)
    for name in [name for name, position in positions.items() if not position.lives]:
        del positions[name]
    store.save_document("positions", list(positions.values()))


def _remember_description(source: Any, store: Store) -> Description:
    """Store and return how the source was read. A user's own source has no description."""
    description = Description()
    if hasattr(source, "remembered"):
        # This error has already been reported for each bearing that it concerns.
        with suppress(InputError):
            description = source.describe()
        if store.path:
            # Facts about the machines are not kept, so that deleting one takes effect. Nor is it
            # kept that a column was left out, unless the user's description says so.
            known, stated = description.over(source.remembered), stated_for(source).columns
            columns = source.remembered.columns | {
                heading: column
                for heading, column in known.columns.items()
                if column.role != "ignore" or heading in stated
            }
            meanings = Description(
                columns=columns, unit=known.unit, scale=known.scale, time=known.time
            )
            store.save_document("description", meanings.to_toml())
    return description


def _summarise(
    fleet: Fleet,
    judge: Judge,
    export: dict[str, list[Delivery]],
    positions: dict[str, Position],
    events: dict[str, list[Event]],
    stop_at_as_of: bool,
) -> list[str]:
    """Give the fleet its bearings, and return the names of those that the export lacks."""
    missing = []
    for name, position in positions.items():
        now_s = to_seconds(fleet.as_of, position.zoned)
        until_s = now_s if stop_at_as_of and position.clock != "none" else math.inf
        try:
            histories = judge.histories(position, events[name], now_s, until_s)
        except InputError as error:
            fleet.failures[position.lives[-1].bearing.name] = str(error)
            continue
        if not any(history.row_count for history in histories):
            continue
        summary = BearingSummary.of(histories, events[name])
        if name in export and isinstance(run := export[name][-1].run, Run) and summary.current:
            summary.run = run
        # If the newest life could not be read, an earlier one must not stand in for it.
        if not summary.is_retired and (summary.bearing == name or name not in fleet.failures):
            fleet.bearings.append(summary)
            if name not in export and summary.current and summary.bearing not in fleet.failures:
                missing.append(summary.bearing)
    listed = {summary.bearing for summary in fleet.bearings}
    for name, error_text in fleet.failures.items():
        if name not in listed:
            reason = f"Could not be read: {error_text}"
            fleet.bearings.append(BearingSummary(name, "no data", reason, action="check data"))
    if not fleet.bearings:
        raise InputError(f"nothing was recorded up to {fleet.as_of:%Y-%m-%d}")
    return missing


def _set_dates(fleet: Fleet, at_newest: bool, next_stop: datetime | timedelta | None) -> None:
    seen = [summary.last_seen for summary in fleet.bearings if summary.last_seen]
    if at_newest and seen:
        fleet.as_of = max(seen, key=datetime.timestamp)
    stop = fleet.as_of + next_stop if isinstance(next_stop, timedelta) else next_stop
    if stop and stop.date() < fleet.as_of.date():
        raise InputError(f"the next stop, {stop:%Y-%m-%d}, is before {fleet.as_of:%Y-%m-%d}")
    fleet.next_stop = stop


def _plan(fleet: Fleet) -> None:
    """Hold each bearing against its sisters, its neighbours, the events and the calendar."""
    check_sisters(fleet.bearings)
    _check_silence(fleet)
    for summary in fleet.bearings:
        if summary.facts and summary.bearing in fleet.failures:
            summary.lose_sight(f"Could not be read: {fleet.failures[summary.bearing]}")
        summary.apply_last_event()
    for machine, bearings in fleet.machines.items():
        if machine:
            mark_likely_source(bearings)
    for summary in fleet.bearings:
        summary.plan(fleet.as_of, fleet.next_stop)


def _check_silence(fleet: Fleet) -> None:
    silent = [summary for summary in fleet.bearings if summary.check_silence(fleet.as_of)]
    if len(silent) >= sum(summary.last_seen is not None for summary in fleet.bearings):
        for summary in silent:
            summary.reason += " To judge an old export, use --as-of newest."


def _compare(fleet: Fleet, previous: news.Rows | news.Report | None, store: Store) -> None:
    """Find the news, and record this run in the store. A repeated run shows its news again."""
    runs = [news.Report(**run) for run in store.document("runs") or []]
    if previous is not None and not isinstance(previous, news.Report):
        previous = news.Report(None, previous)
    last = previous or (runs[-1] if runs and store.path else None)
    _mark(fleet, last)
    fleet.new_alarms = news.new_alarms(fleet.bearings, last.rows if last else {})
    report = news.Report.of(fleet.bearings, fleet.as_of, last)
    if last and not previous and report.repeats(last):
        _mark(fleet, runs[0])
    else:
        store.save_document("runs", [last, report] if last else [report])


def _mark(fleet: Fleet, earlier: news.Report | None) -> None:
    if earlier:
        fleet.gone = news.mark_changes(fleet.bearings, earlier.rows)
        fleet.compared_with = datetime.fromisoformat(earlier.as_of) if earlier.as_of else None
