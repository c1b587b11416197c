"""The page that ``predict`` writes: what to do, and then each bearing's evidence."""

from itertools import starmap
from pathlib import Path
from typing import Any

from rulkit.report.fleet import words
from rulkit.report.fleet.spectra import snapshot_charts
from rulkit.report.fleet.trends import trend_charts
from rulkit.report.page import write_page
from rulkit.serving.fleet import BearingSummary, Fleet

MAX_OPEN = 20
"""How many bearings that need action show their charts without a click, and so get printed."""
OPEN_DETAIL = 1600
"""The detail of a snapshot's charts for those bearings."""
CLOSED_DETAIL = 200
MAX_SNAPSHOTS = 100
"""In an export of more bearings, only those that need action have their newest snapshot read."""


def write_fleet_page(path: Path, fleet: Fleet) -> None:
    """Write one self-contained page."""
    bearings = words.grouped(fleet)
    is_small = sum(summary.delivery is not None for summary in bearings) <= MAX_SNAPSHOTS

    def section(place: int, summary: BearingSummary) -> dict[str, Any]:
        needs_action = summary.action != "none"
        is_open = (needs_action and place < MAX_OPEN) or len(bearings) <= 3
        charts = trend_charts(summary) if summary.lives else []
        if has_snapshot := needs_action or is_small:
            charts += snapshot_charts(summary, OPEN_DETAIL if is_open else CLOSED_DETAIL)
        return {"summary": summary, "open": is_open, "charts": charts, "has_snapshot": has_snapshot}

    write_page(
        path,
        "fleet.html",
        fleet=fleet,
        bearings=bearings,
        sections=starmap(section, enumerate(bearings)),
        words=words,
        caveats=words.caveats(fleet),
    )
