"""The table that ``predict`` closes with."""

from collections import defaultdict

from rulkit.errors import some
from rulkit.report.fleet import words
from rulkit.report.terminal import print_table
from rulkit.report.wording import printable
from rulkit.serving.fleet import BearingSummary, Fleet
from rulkit.serving.fleet.statuses import sentences

HEADINGS = (
    "Bearing", "Status", "Since", "Action", "Fault",
    "Time left", "May fail from", "Fails before stop",
)  # fmt: skip
MOST_ROWS = 40
"""Beyond these, bearings that need nothing are only counted."""


def print_fleet(fleet: Fleet) -> None:
    """Print the bearings, and then their reasons and the news."""
    shown = [s for i, s in enumerate(words.grouped(fleet)) if i < MOST_ROWS or s.action != "none"]
    columns = zip(HEADINGS, *map(_cells, shown), strict=True)
    header, *rows = zip(*(column for column in columns if any(column[1:])), strict=True)
    print_table(f"Most urgent first, as of {words.day(fleet.as_of)}", header, rows, len(header))
    # Even the reason for an ok matters: it may say that a fault could not have been told.
    by_reason = defaultdict(list)
    for summary in shown:
        by_reason[sentences(summary.reason, words.acknowledgement(summary))].append(summary.bearing)
    lines = [
        *(f"{some(names, MOST_ROWS)}: {reason}" for reason, names in by_reason.items()),
        ", ".join(f"{count} {status}" for status, count in words.counts(fleet).items() if count),
        words.changes(fleet),
        *words.columns(fleet),
        *words.caveats(fleet),
    ]
    print(*map(printable, filter(None, lines)), sep="\n")


def _cells(summary: BearingSummary) -> list[str]:
    return [
        summary.bearing,
        summary.status.replace("alarm", "ALARM"),
        f"{summary.since:%Y-%m-%d}" if summary.since else "",
        summary.action.replace("none", ""),
        words.PARTS.get(summary.fault or "", ""),
        words.time_left(summary),
        str(summary.replace_by or ""),
        words.chance(summary),
    ]
