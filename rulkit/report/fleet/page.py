"""The page that ``predict`` writes: what to do, and then each bearing's evidence."""

from pathlib import Path
from typing import Any

from rulkit.report.fleet import words
from rulkit.report.fleet.spectra import snapshot_charts
from rulkit.report.fleet.trends import trend_charts
from rulkit.report.page import write_page
from rulkit.serving.fleet import BearingSummary, Fleet

MAX_OPEN = 20
"""How many bearings that need action show their charts without a click, and so get printed."""
OPEN_DETAIL, CLOSED_DETAIL = 1600, 200
"""The detail of a snapshot's charts for those bearings and for the others."""
MAX_SNAPSHOTS = 100
"""Further down the list, only a bearing that needs action has its newest snapshot read."""


def write_fleet_page(path: Path, fleet: Fleet) -> None:
    """Write one self-contained page."""
    bearings = _grouped(fleet.bearings)
    write_page(
        path,
        "fleet.html",
        fleet=fleet,
        bearings=bearings,
        words=words,
        today=fleet.as_of.date(),
        caveats=words.caveats(fleet),
        sections=(_section(fleet, place, summary) for place, summary in enumerate(bearings)),
    )


def _grouped(bearings: list[BearingSummary]) -> list[BearingSummary]:
    """Keep the most urgent first, but put each machine's bearings together.

    Those that need no action come after all that do, so that they push no alarm down the page.
    """
    groups: dict[object, list[BearingSummary]] = {}
    for place, summary in enumerate(bearings):
        groups.setdefault((summary.machine or place, summary.action == "none"), []).append(summary)
    return [summary for group in groups.values() for summary in group]


def _section(fleet: Fleet, place: int, summary: BearingSummary) -> dict[str, Any]:
    needs_action = summary.action != "none"
    is_open = (needs_action and place < MAX_OPEN) or len(fleet.bearings) <= 3
    detail = OPEN_DETAIL if is_open else CLOSED_DETAIL
    has_snapshot = needs_action or place < MAX_SNAPSHOTS
    charts = snapshot_charts(summary, detail) if has_snapshot else []
    # One snapshot is no trend.
    if sum(life.row_count for life in summary.lives) > (1 if charts else 0):
        charts = [*trend_charts(fleet, summary), *charts]
    return {"summary": summary, "open": is_open, "charts": charts, "has_snapshot": has_snapshot}
