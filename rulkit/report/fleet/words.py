"""How a bearing's summary is put into words, in the terminal and on the page alike."""

from collections import defaultdict
from datetime import date, datetime
from typing import Any
from urllib.parse import quote

from rulkit.core.roles import OPERATING, SYMPTOMS
from rulkit.errors import some
from rulkit.report.wording import SIMULATED, SIMULATED_MODEL, duration
from rulkit.serving.fleet import URGENCY, BearingSummary, Fleet

PARTS = {"outer": "outer race", "inner": "inner race", "ball": "ball", "cage": "cage"}
MAX_COLUMNS = 24
"""Further columns of a kind are only counted."""


def grouped(fleet: Fleet) -> list[BearingSummary]:
    """Keep the most urgent first, but put each machine's bearings together.

    Those that need no action come after all that do, so that they push no alarm down the list.
    """
    groups: dict[object, list[BearingSummary]] = {}
    for place, summary in enumerate(fleet.bearings):
        groups.setdefault((summary.machine or place, summary.action == "none"), []).append(summary)
    return [summary for group in groups.values() for summary in group]


def day(moment: date) -> str:
    """A date that reads the same in every country.

    >>> day(date(2024, 3, 1))
    '1 Mar 2024'
    """
    return f"{moment.day} {moment:%b %Y}"


def minute(moment: datetime) -> str:
    """The same with the time of day."""
    return f"{day(moment)}, {moment:%H:%M}"


def anchor(summary: BearingSummary) -> str:
    """The address of a bearing on the page. It stays the same from day to day."""
    return "bearing-" + quote(summary.position or summary.bearing, "", errors="backslashreplace")


def time_left(summary: BearingSummary) -> str:
    """The estimate with its 90% interval, as far as they are known."""
    if summary.rul_s is None:
        return ""
    estimate = duration(summary.rul_s)
    bounds: tuple[Any, ...] = summary.rul_low_s, summary.rul_high_s
    return estimate if None in bounds else f"{estimate} ({' to '.join(map(duration, bounds))})"


def chance(summary: BearingSummary) -> str:
    """The chance of failing before the stop. Three quantiles say little of the tails."""
    if (share := summary.chance_before_stop) is None:
        return ""
    return "< 1%" if share < 0.01 else "> 99%" if share > 0.99 else f"{share:.0%}"


def acknowledgement(summary: BearingSummary) -> str:
    """When the alarm was acknowledged, and with what note."""
    if not summary.acknowledged:
        return ""
    return f"Acknowledged on {day(summary.acknowledged)}: {summary.note or 'no note'}"


def counts(fleet: Fleet) -> dict[str, int]:
    """How many bearings have each status, the most urgent first."""
    return {status: sum(s.status == status for s in fleet.bearings) for status in URGENCY}


def changes(fleet: Fleet) -> str:
    """What is new since the run that is compared with, most urgent first; nothing without one."""
    if fleet.gone is None:
        return ""
    news = [f"{s.bearing}: {s.status} ({s.change})" for s in fleet.bearings if s.change]
    news += [f"{name}: no longer in the data" for name in fleet.gone]
    run = f"the run of {minute(fleet.compared_with)}" if fleet.compared_with else "the last summary"
    return f"Since {run}: {some(news, 10) or 'no change'}."


def columns(fleet: Fleet) -> list[str]:
    """Say which columns were judged, which describe the operation, and which were left out."""
    kinds = defaultdict(set)
    for summary in fleet.bearings:
        if not summary.current:
            continue
        table = summary.current.table
        # A method that has a baseline per column judges other features only in place of symptoms.
        has_baselines = summary.current.prediction.baseline is not None
        skips_features = has_baselines and any(role in SYMPTOMS for role in table.roles.values())
        for name in (*table.names, *table.operating):
            role = table.roles[name]
            kind = f"Read as {role}" if role in OPERATING else f"Judged as {role}"
            if role == "feature" and skips_features:
                kind = "Not judged, because they are no known symptom"
            kinds[kind].add(table.headings.get(name, name))
        for heading, why in summary.delivery.run.ignored.items() if summary.delivery else ():
            kinds["Left out"].add(f"{heading} ({why})")
    return [f"{kind}: {some(sorted(kinds[kind]), MAX_COLUMNS)}." for kind in sorted(kinds)]


def caveats(fleet: Fleet) -> list[str]:
    """What a reader must know before trusting the numbers."""
    judged = [history.life.bearing for summary in fleet.bearings for history in summary.lives]
    subjects = {SIMULATED_MODEL: fleet.model.bearings, SIMULATED: judged}
    return [text for text, bearings in subjects.items() if any(b.simulated for b in bearings)]
