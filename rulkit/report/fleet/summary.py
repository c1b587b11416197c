"""The summary of a fleet as CSV or JSON, written and read back."""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from rulkit.core import STATUSES
from rulkit.errors import InputError, some
from rulkit.io.sheet import read_sheet
from rulkit.report.spreadsheet import guarded, write_rows
from rulkit.serving.fleet import Fleet
from rulkit.serving.fleet.news import COMPARED, Report
from rulkit.serving.fleet.store import Store

VERSION = 1
MOST_NAMED = 20
"""The most files that one cell names as passed over."""


def write_summary(path: Path, fleet: Fleet, suffix: str) -> None:
    """Write a row per bearing: as JSON if the suffix says so, and else as CSV."""
    rows = [summary.record() for summary in fleet.bearings]
    if suffix.lower() != ".json":
        write_rows(path, [r | {"passed_over": some(r["passed_over"], MOST_NAMED)} for r in rows])
        return
    content = {
        "rulkit_summary": VERSION,
        "as_of": fleet.as_of,
        "next_stop": fleet.next_stop,
        "compared_with": fleet.compared_with,
        "new_alarms": [summary.bearing for summary in fleet.new_alarms],
        "gone": fleet.gone,
        "bearings": rows,
    }
    text = json.dumps(content, indent=1, allow_nan=False, default=_iso)
    path.write_text(text, "utf-8", newline="\n")


def read_summary(path: Path) -> Report:
    """Return what a summary reported, also after a spreadsheet has saved it."""
    as_of, rows = _content(path)
    return as_of, {
        row["bearing"]: {key: row[key] or None for key in COMPARED if key in row} for row in rows
    }


def is_summary(path: Path) -> bool:
    """Whether a summary may replace this file: it is empty, or an earlier summary."""
    try:
        return not path.stat().st_size or {"reason", "last_seen"} <= _content(path)[1][0].keys()
    except (InputError, IndexError):
        return False


def last_summary(paths: Sequence[Path], store: Store) -> Report | None:
    """Return the summary that is about to be replaced, unless the store says what was reported.

    A new store trusts only a summary without actions, which is older than stores. Any other may
    have been left by a run that failed.
    """
    path = next((path for path in paths if path.is_file() and path.stat().st_size), None)
    if path is None or (store.path and store.document("runs", None)):
        return None
    _, rows = report = read_summary(path)
    return None if store.path and any("action" in row for row in rows.values()) else report


def _content(path: Path) -> tuple[str, list[dict[str, Any]]]:
    """Return a summary's date and rows. That of a CSV file is the time when it was written."""
    try:
        if path.suffix.lower() == ".json":
            content = json.loads(path.read_bytes())
            as_of = content["as_of"]
            rows = content["bearings"]
        else:
            as_of = _iso(datetime.fromtimestamp(path.stat().st_mtime))
            rows = _sheet_rows(path)
        return as_of, [row for row in rows if row["bearing"] and row["status"] in STATUSES]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: is no summary, which has a bearing and a status") from None


def _sheet_rows(path: Path) -> list[dict[str, str]]:
    keys = ("bearing", "reason", "last_seen", *COMPARED)
    sheet = read_sheet(path, keys)
    columns = {key: sheet.texts(place) for key in keys if (place := sheet.find(key)) is not None}
    columns["bearing"] = [
        name[1:] if guarded(name[1:]) == name else name for name in columns["bearing"]
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="seconds")
