"""Choosing the source for a path by what lies there."""

import re
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from rulkit.core.names import key
from rulkit.core.roles import is_time
from rulkit.data.description import LABELS, Description, stated_for
from rulkit.data.folder.file_names import is_snapshot
from rulkit.data.folder.search import snapshot_folders
from rulkit.data.public.published import BEARING_NAME
from rulkit.data.snapshots.lines import layout_of_lines
from rulkit.data.table.files import table_files
from rulkit.errors import InputError
from rulkit.io.disk import entries, split_name
from rulkit.io.formats import SUFFIXES
from rulkit.io.sheet import EXCEL_SUFFIXES, PARQUET_SUFFIXES, TEXT_SUFFIXES, Sheet, read_sheets
from rulkit.io.times import parse_times

_TREND = re.compile(r"bearing(_id|_name)?|tag_?(name)?|age(_\w+)?|(.*_)?(rms|kurtosis|crest)(_.*)?")
_SHEETS = (*TEXT_SUFFIXES, *EXCEL_SUFFIXES, *PARQUET_SUFFIXES)
_RECORDINGS = set(SUFFIXES) - set(_SHEETS)
_LARGEST_PROBE = 32 << 20


def source_for(root: str | Path) -> str:
    """Return ``table``, ``pronostia``, ``xjtu`` or ``folder``."""
    root = Path(root).expanduser()
    stated = stated_for(SimpleNamespace(root=root, description=None))
    if root.is_dir() and (stated.waveform or stated.sample_rate or stated.pattern):
        return "folder"
    if not (root.is_dir() and (folders := snapshot_folders(root, None))):
        for path in table_files(root)[:1]:
            if path.suffix.lower() not in _RECORDINGS and not layout_of_lines(path, stated):
                return "table"
        return "folder"
    for folder in folders[:3]:
        with suppress(InputError):
            for name in islice((e.name for e in entries(folder) if is_snapshot(e.name, None)), 3):
                with suppress(InputError):
                    return _by_content(folder / name, stated)
    return "folder"


def _by_content(path: Path, stated: Description) -> str:
    if split_name(path.name)[1] not in _SHEETS or layout_of_lines(path, stated):
        return "folder"
    spelling = stated.decimal, stated.delimiter, stated.header_line
    sheet = read_sheets(path, (), *spelling)[0]
    keys = [key(heading) for heading in sheet.header.headings]
    if BEARING_NAME.fullmatch(path.absolute().parent.name):
        if re.fullmatch(r"acc_\d{5}", path.stem) and sheet.frame.shape == (2560, 6):
            return "pronostia"
        if "horizontal_vibration_signals" in keys:
            return "xjtu"
    steps = [_step_s(sheet, column, stated) for column in range(len(keys))]
    if steps := [step for step in steps if np.isfinite(step)]:
        return "table" if max(steps) >= 0.5 else "folder"
    is_trend = any(map(_TREND.fullmatch, keys)) or any(
        column.role in ("age", *LABELS) for column in stated.columns.values()
    )
    return "table" if is_trend else "folder"


def _step_s(sheet: Sheet, column: int, stated: Description) -> float:
    """Return the seconds from one of a column's dates to the next, or NaN if it holds none."""
    cells = sheet.column(column)
    if len(cells) < 2 or cells.dtype.is_nested() or cells.dtype.to_python() is timedelta:
        return np.nan
    if sheet.is_numeric(column) and not is_time(sheet.header.names[column]):
        return np.nan
    ends = (
        parse_times(cells[[0, -1]], order, stated.time.format, zone="UTC")
        for order in (False, True)
    )
    # A historian's export of one day may have the date in a column of its own.
    return float(np.fmin(*(np.ptp(times.wall) for times in ends)) / (len(cells) - 1)) or np.nan
