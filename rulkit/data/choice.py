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
from rulkit.io.formats import DATED_SUFFIXES
from rulkit.io.sheet import read_sheets
from rulkit.io.times import in_either_order

_TREND = re.compile(r"bearing(_id|_name)?|tag_?(name)?|age(_\w+)?|(.*_)?(rms|kurtosis|crest)(_.*)?")
_FILES_TRIED = 9


def source_for(root: str | Path) -> str:
    """Return ``table``, ``pronostia``, ``xjtu`` or ``folder``."""
    root = Path(root).expanduser()
    stated = stated_for(SimpleNamespace(root=root, description=None))
    if root.is_dir() and (stated.waveform or stated.sample_rate or stated.pattern):
        return "folder"
    folders = snapshot_folders(root, None) if root.is_dir() else []
    files = (
        path for folder in folders for path in folder.glob("*") if is_snapshot(path.name, None)
    )
    for path in islice(files, _FILES_TRIED) if folders else table_files(root):
        if path.suffix.lower() in (".npy", ".wav", *DATED_SUFFIXES) or layout_of_lines(
            path, stated
        ):
            break
        with suppress(InputError):
            return _by_content(path, stated) if folders else "table"
    return "folder"


def _by_content(path: Path, stated: Description) -> str:
    sheet = read_sheets(path, (), stated.decimal, stated.delimiter, stated.header_line)[0]
    keys = list(map(key, sheet.header.headings))
    if BEARING_NAME.fullmatch(path.absolute().parent.name):
        if re.fullmatch(r"acc_\d{5}", path.stem) and sheet.frame.shape == (2560, 6):
            return "pronostia"
        if "horizontal_vibration_signals" in keys:
            return "xjtu"
    spans_s = [
        np.ptp(in_either_order(cells[[0, -1]], stated.time.format))
        for name, cells in zip(sheet.header.names, sheet.frame, strict=True)
        if (is_time(name) or not sheet.is_numeric(cells.name))
        and not (cells.dtype.is_nested() or cells.dtype.to_python() is timedelta)
    ]
    # Trends are logged every second at the most, and samples much faster.
    if span_s := max(np.nan_to_num(spans_s), default=0):
        return "table" if 2 * span_s >= len(sheet.frame) - 1 else "folder"
    is_labelled = any(column.role in ("age", *LABELS) for column in stated.columns.values())
    return "table" if is_labelled or any(map(_TREND.fullmatch, keys)) else "folder"
