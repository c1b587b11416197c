"""The table that ``predict`` closes with."""

from rulkit.report.fleet import words
from rulkit.report.terminal import print_table
from rulkit.report.wording import listing, printable
from rulkit.serving.fleet import BearingSummary, Fleet

MOST_ROWS = 40
"""Beyond these, bearings that need nothing are only counted."""


def print_fleet(fleet: Fleet) -> None:
    """Print the bearings, with those of one machine together, and then the reasons and the news."""
    shown = [s for i, s in enumerate(fleet.bearings) if i < MOST_ROWS or s.action != "none"]
    machines = [s.machine or s.bearing for s in shown]
    shown.sort(key=lambda s: machines.index(s.machine or s.bearing))
    columns = {
        "Bearing": [s.bearing for s in shown],
        "Status": ["ALARM" if s.status == "alarm" else s.status for s in shown],
        "Since": [f"{s.since:%Y-%m-%d}" if s.since else "" for s in shown],
        "Action": ["" if s.action == "none" else s.action for s in shown],
        "Fault": [words.PARTS.get(s.fault or "", "") for s in shown],
        "Time left": [words.time_left(s) if s.rul_s is not None else "" for s in shown],
        "Replace by": [str(s.replace_by or "") for s in shown],
        "Fails before stop": [words.chance(s) for s in shown],
    }
    used = {name: cells for name, cells in columns.items() if any(cells)}
    title = f"Most urgent first, as of {words.day(fleet.as_of)}"
    print_table(title, list(used), zip(*used.values(), strict=True), left=len(used))
    # Even the reason for an ok matters: it may say that a fault could not have been told.
    by_reason: dict[str, list[str]] = {}
    for summary in shown:
        by_reason.setdefault(_reason(summary), []).append(summary.bearing)
    losses = [f"{s.skipped:,} of {s.bearing}" for s in fleet.bearings if s.skipped]
    lines = [
        *(f"{listing(names, MOST_ROWS)}: {reason}" for reason, names in by_reason.items()),
        ", ".join(f"{count} {status}" for status, count in words.counts(fleet).items() if count),
        words.changes(fleet),
        f"Snapshots passed over: {listing(losses, 10)}" if losses else "",
        *words.columns(fleet),
        *words.caveats(fleet),
    ]
    print(*(printable(line) for line in lines if line), sep="\n")


def _reason(summary: BearingSummary) -> str:
    if not summary.acknowledged:
        return summary.reason
    return (
        f"{summary.reason} Acknowledged on {words.day(summary.acknowledged)}. {summary.note or ''}"
    )
