"""How a bearing's standing is put, in the terminal and on the page alike."""

from collections import Counter
from datetime import date

from rulkit.report.wording import SIMULATED, SIMULATED_MODEL, duration, listing
from rulkit.serving.fleet import BearingSummary, Fleet
from rulkit.serving.fleet.summary import URGENCY

PARTS = {"outer": "outer race", "inner": "inner race", "ball": "ball", "cage": "cage"}
WEEK_DAYS = 7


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


def time_left(standing: BearingSummary) -> str:
    if standing.rul_s is not None:
        return duration(standing.rul_s)
    return "" if standing.status == "no data" else "not yet known"


def interval(standing: BearingSummary) -> str:
    if standing.rul_low_s is None or standing.rul_high_s is None:
        return ""
    return f"{duration(standing.rul_low_s)} to {duration(standing.rul_high_s)}"


def chance(standing: BearingSummary) -> str:
    """Three quantiles say little of the tails, so those get no figure."""
    if (share := standing.chance_before_stop) is None:
        return ""
    return "< 1%" if share < 0.01 else "> 99%" if share > 0.99 else f"{share:.0%}"


def action(standing: BearingSummary, today: date) -> str:
    """What to do about it; nothing for a bearing that is ok or learning."""
    return "" if standing.action == "none" else standing.action.capitalize()


def facts(standing: BearingSummary) -> list[str]:
    """What else is known of the bearing."""
    if not standing.lives:
        return []
    table, share = standing.lives[-1].table, standing.running_share
    zone = f" (zone {standing.zone})" if standing.zone else ""
    known = {
        f"Age {duration(float(table.age_s[-1]))}": True,
        f"{standing.lives[-1].row_count:,} snapshots": True,
        f"condition {table.bearing.condition}": table.bearing.condition,
        f"runs {share or 0:.0%} of the time": share and share < 1,
        f"{standing.velocity_mm_s or 0:.2f} mm/s{zone}": standing.velocity_mm_s,
        "the zone needs both a machine group and a mounting": (
            standing.velocity_mm_s and not (table.bearing.machine_group or table.bearing.mounting)
        ),
        f"life {len(standing.lives)} in this position": len(standing.lives) > 1,
        "the envelope spectrum needs a sample rate, a shaft speed and a geometry": (
            table.signal and not table.bearing.geometry
        ),
    }
    return [text for text, holds in known.items() if holds]


def counts(fleet: Fleet) -> dict[str, int]:
    found = Counter(standing.status for standing in fleet.bearings)
    return {status: found[status] for status in URGENCY}


def changes(fleet: Fleet) -> str:
    """What is new since the last summary, most urgent first; nothing without one."""
    if fleet.gone is None:
        return ""
    news = [f"{s.bearing}: {s.status} ({s.change})" for s in fleet.bearings if s.change]
    news += [f"{name}: no longer in the data" for name in fleet.gone]
    run = f"the run of {day(fleet.compared_with)}" if fleet.compared_with else "the last summary"
    return f"Since {run}: {listing(news, 10) or 'no change'}."


def caveats(fleet: Fleet) -> list[str]:
    simulated = fleet.simulated
    applies = {
        SIMULATED_MODEL: fleet.model.simulated,
        SIMULATED: simulated,
    }
    return [text for text, holds in applies.items() if holds]
