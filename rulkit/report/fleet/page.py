"""The page that ``predict`` writes: what to do this week, and then each bearing's evidence."""

from pathlib import Path
from typing import Any

from rulkit.report.charts import DETAIL
from rulkit.report.fleet import history, words
from rulkit.report.page import write_page
from rulkit.serving.fleet import BearingSummary, Fleet

MOST_OPEN = 20
"""Bearings whose charts show without a click, and so get printed."""
DETAIL_IN_ALL = 12_000
LEAST_DETAIL = 30
"""The other bearings share that much detail, but get at least this. It keeps a large page light."""


def write_fleet_page(path: Path, fleet: Fleet) -> None:
    """Write one self-contained page."""
    standings, today = fleet.bearings, fleet.as_of.date()
    write_page(
        path,
        "fleet.html",
        fleet=fleet,
        words=words,
        today=today,
        caveats=words.caveats(fleet),
        estimated=any(standing.rul_s is not None for standing in standings),
        diagnosed=any(standing.fault for standing in standings),
        dated=any(standing.last_seen for standing in standings),
        zoned=fleet.zoned,
        sections=(_section(fleet, place, standing) for place, standing in enumerate(standings)),
    )


def _section(fleet: Fleet, place: int, standing: BearingSummary) -> dict[str, Any]:
    urgent = place < MOST_OPEN and bool(words.action(standing, fleet.as_of.date()))
    share = max(LEAST_DETAIL, DETAIL_IN_ALL // len(fleet.bearings))
    detail = DETAIL if urgent else min(DETAIL, share)
    return {
        "standing": standing,
        "open": urgent or len(fleet.bearings) <= 3,
        "charts": history.charts(fleet, standing, detail) if standing.lives else [],
        "notes": [],
    }
