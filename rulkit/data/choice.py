"""Choosing the source for a path by what lies there."""

import re
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path

import numpy as np

from rulkit.core.names import key
from rulkit.core.roles import is_time
from rulkit.data.folder.file_names import is_snapshot
from rulkit.data.folder.search import snapshot_folders
from rulkit.data.public.published import BEARING_NAME
from rulkit.data.table.files import table_files
from rulkit.errors import InputError
from rulkit.io.disk import entries, split_name
from rulkit.io.formats import SUFFIXES
from rulkit.io.sheet import EXCEL_SUFFIXES, PARQUET_SUFFIXES, TEXT_SUFFIXES, Sheet, read_sheet
from rulkit.io.times import parse_times

_TREND = re.compile(r"bearing(_id|_name)?|tag_?(name)?|age(_\w+)?|(.*_)?(rms|kurtosis|crest)(_.*)?")
_SHEETS = (*TEXT_SUFFIXES, *EXCEL_SUFFIXES, *PARQUET_SUFFIXES)
_LARGEST_PROBE = 32 << 20


def source_for(root: str | Path) -> str:
    """Return ``table``, ``pronostia``, ``xjtu`` or ``folder``."""
    root = Path(root).expanduser()
    if not root.is_dir():
        return "folder" if split_name(root.name)[1] in set(SUFFIXES) - set(_SHEETS) else "table"
    if not (folders := snapshot_folders(root, None)):
        return "table" if table_files(root) else "folder"
    for folder in folders[:3]:
        with suppress(InputError):
            for name in islice((e.name for e in entries(folder) if is_snapshot(e.name, None)), 3):
                with suppress(InputError):
                    return _by_content(folder / name)
    return "folder"


def _by_content(path: Path) -> str:
    if split_name(path.name)[1] not in _SHEETS:
        return "folder"
    sheet = read_sheet(path, limit=_LARGEST_PROBE)
    keys = [key(heading) for heading in sheet.header.headings]
    if BEARING_NAME.fullmatch(path.absolute().parent.name):
        if re.fullmatch(r"acc_\d{5}", path.stem) and sheet.frame.shape == (2560, 6):
            return "pronostia"
        if "horizontal_vibration_signals" in keys:
            return "xjtu"
    steps = [_step_s(sheet, column) for column in range(len(keys))]
    if steps := [step for step in steps if np.isfinite(step)]:
        return "table" if max(steps) >= 0.5 else "folder"
    return "table" if any(map(_TREND.fullmatch, keys)) else "folder"


def _step_s(sheet: Sheet, column: int) -> float:
    """Return the seconds from one of a column's dates to the next, or NaN if it holds none."""
    cells = sheet.column(column)
    if len(cells) < 2 or cells.dtype.is_nested() or cells.dtype.to_python() is timedelta:
        return np.nan
    if sheet.is_numeric(column) and not is_time(sheet.header.names[column]):
        return np.nan
    first, last = parse_times(cells[[0, -1]], day_first=False).wall
    if np.isnan(first + last):
        first, last = parse_times(cells[[0, -1]], day_first=True).wall
    # A historian's export of one day may have the date in a column of its own.
    return float(abs(last - first) / (len(cells) - 1)) or np.nan
