"""How a bearing's summary is put into words, in the terminal and on the page alike."""

from collections import Counter
from datetime import date, datetime
from urllib.parse import quote

from rulkit.core.roles import OPERATING, SYMPTOMS
from rulkit.report.wording import SIMULATED, SIMULATED_MODEL, duration, listing
from rulkit.serving.fleet import URGENCY, BearingSummary, Fleet

PARTS = {"outer": "outer race", "inner": "inner race", "ball": "ball", "cage": "cage"}
MAX_COLUMNS = 24
"""Further columns of a kind are only counted."""


def day(moment: date) -> str:
    """A date that reads the same in every country.

    >>> day(date(2024, 3, 1))
    '1 Mar 2024'
    """
    return f"{moment.day} {moment:%b %Y}"


def days_from(today: date, other: date) -> str:
    """Say how far off a day is.

    >>> [days_from(date(2024, 3, 4), date(2024, 3, n)) for n in (1, 4, 5)]
    ['3 days ago', 'today', 'tomorrow']
    """
    days = (other - today).days
    near = {-1: "yesterday", 0: "today", 1: "tomorrow"}
    return near.get(days, f"in {days:,} days" if days > 0 else f"{-days:,} days ago")


def minute(moment: datetime) -> str:
    """The same with the time of day."""
    return f"{day(moment)}, {moment:%H:%M}"


def anchor(summary: BearingSummary) -> str:
    """The address of a bearing on the page. It stays the same from day to day."""
    return "bearing-" + quote(summary.position or summary.bearing, "", errors="backslashreplace")


def time_left(summary: BearingSummary) -> str:
    """The estimate, or nothing where none is to be expected."""
    if summary.rul_s is not None:
        return duration(summary.rul_s)
    return "not yet known" if summary.status in ("ok", "learning") and not summary.failed else ""


def interval(summary: BearingSummary) -> str:
    """The 90% interval of the time left."""
    if summary.rul_low_s is None or summary.rul_high_s is None:
        return ""
    return f"{duration(summary.rul_low_s)} to {duration(summary.rul_high_s)}"


def chance(summary: BearingSummary) -> str:
    """The chance of failing before the stop. Three quantiles say little of the tails."""
    if (share := summary.chance_before_stop) is None:
        return ""
    return "< 1%" if share < 0.01 else "> 99%" if share > 0.99 else f"{share:.0%}"


def facts(summary: BearingSummary) -> list[str]:
    """What else is known of the bearing that is now fitted."""
    if not (life := summary.current):
        return []
    bearing = life.table.bearing
    known = [f"Age {duration(float(life.table.age_s[-1]))}", f"readings: {life.row_count:,}"]
    if summary.running_share and summary.running_share < 1:
        known.append(f"runs {summary.running_share:.0%} of the time")
    if summary.velocity_mm_s:
        zone = f"zone {summary.zone}" if summary.zone else "no ISO zone"
        known.append(f"{summary.velocity_mm_s:.2f} mm/s ({zone})")
    if life.table.signal and not (bearing.geometry or bearing.fault_orders):
        known.append("a fault can be named only with the geometry or the fault orders")
    return known


def counts(fleet: Fleet) -> dict[str, int]:
    """How many bearings have each status, the most urgent first."""
    found = Counter(summary.status for summary in fleet.bearings)
    return {status: found[status] for status in URGENCY}


def changes(fleet: Fleet) -> str:
    """What is new since the run that is compared with, most urgent first; nothing without one."""
    if fleet.gone is None:
        return ""
    news = [f"{s.bearing}: {s.status} ({s.change})" for s in fleet.bearings if s.change]
    news += [f"{name}: no longer in the data" for name in fleet.gone]
    run = f"the run of {minute(fleet.compared_with)}" if fleet.compared_with else "the last summary"
    return f"Since {run}: {listing(news, 10) or 'no change'}."


def columns(fleet: Fleet) -> list[str]:
    """Say which columns were judged, which describe the operation, and which were left out."""
    roles = fleet.judged_columns
    # A method that has a baseline per column judges other features only in place of symptoms.
    newest = next((summary.current for summary in fleet.bearings if summary.current), None)
    has_baselines = newest is not None and newest.prediction.baseline is not None
    skips_features = has_baselines and any(role in SYMPTOMS for role in roles.values())
    kinds: dict[str, list[str]] = {}
    for name, role in roles.items():
        if role in OPERATING:
            kinds.setdefault("Read as the operating point", []).append(f"{name} ({role})")
        elif role in SYMPTOMS or not skips_features:
            kinds.setdefault(f"Judged as {role}", []).append(name)
        else:
            kinds.setdefault("Not judged, because they are no known symptom", []).append(name)
    kinds["Left out"] = [f"{name} ({why})" for name, why in fleet.ignored_columns.items()]
    return sorted(
        f"{kind}: {listing(named, MAX_COLUMNS)}." for kind, named in kinds.items() if named
    )


def caveats(fleet: Fleet) -> list[str]:
    """What a reader must know before trusting the numbers."""
    applies = {SIMULATED_MODEL: fleet.model.simulated, SIMULATED: fleet.simulated}
    return [text for text, holds in applies.items() if holds]
