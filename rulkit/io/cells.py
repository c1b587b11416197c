"""Numbers as people and spreadsheets spell them."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rulkit.errors import InputError

if TYPE_CHECKING:
    import polars as pl

SWITCH = dict.fromkeys(["on", "true", "yes", "run", "running", "active", "ein"], 1.0)
SWITCH |= dict.fromkeys(["off", "false", "no", "stop", "stopped", "idle", "inactive", "aus"], 0.0)
NO_READING = (-999.0, -9999.0, -99999.0, -999999.0, -32768.0, 32767.0, 65535.0)
"""Loggers write these for a missing value, or when a register is full."""
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ '’,.])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_TYPOGRAPHY = dict(zip("−–－．\xa0\u202f０１２３４５６７８９", "---.  0123456789", strict=True))
_PLAIN = str.maketrans(_TYPOGRAPHY)


def plain_number(cell: str) -> str:
    """Undo a number's typography, and thousands marks that can be nothing else. Text stays.

    >>> [plain_number(cell) for cell in ("−0.5", "1.200,5", "1 200", "1,200", "m/s²")]
    ['-0.5', '1200,5', '1200', '1,200', 'm/s²']
    """
    text = cell if cell.isascii() else cell.translate(_PLAIN)
    if match := _GROUPED.fullmatch(text):
        mark, more_groups, decimals = match.groups()
        if mark not in ",." or decimals or more_groups:
            return text.replace(mark, "")
    return text if text is cell or NUMBER.fullmatch(text) else cell


def decimal_mark(cells: Iterable[str], delimiter: str, where: object) -> str:
    """Tell the decimal mark from a sample of cells, and refuse to guess at ``1,234``."""
    numbers = [cell for cell in map(plain_number, cells) if NUMBER.fullmatch(cell)]
    certain = [cell for cell in numbers if not _MAYBE_THOUSANDS.fullmatch(cell)]
    commas, points = (sum(mark in cell for cell in certain) for mark in ",.")
    if commas or points:
        return "," if commas > points else "."
    if not (unclear := [cell for cell in numbers if "," in cell]):
        return "."
    if delimiter == ";":  # Spreadsheets use semicolons where the comma is the decimal mark.
        return ","
    raise InputError(
        f"{where}: the comma in {unclear[0]} may mark decimals or thousands",
        line='decimal = "," # or "." for thousands',
    )


def to_numbers(cells: "pl.Series", decimal: str) -> "pl.Series":
    """Return Float64, with null for whatever is no number with this decimal mark.

    A duration is given in seconds.
    """
    import polars as pl

    if cells.dtype == pl.Duration:
        return cells.dt.total_seconds(fractional=True)
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64, strict=False)
    if (numbers := _floats(cells, decimal)).null_count() == cells.null_count():
        return numbers
    group = "[ '’,]" if decimal == "." else "[ '’.]"
    text = cells.str.strip_chars().str.replace_many(_TYPOGRAPHY)
    is_grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d+)?$")
    return _floats(text.str.replace_all(group, "").zip_with(is_grouped, text), decimal)


def _floats(cells: "pl.Series", decimal: str) -> "pl.Series":
    if decimal == ",":  # With a decimal comma, a cell that still holds a point is no number.
        cells = cells.str.replace_many({".": "?", ",": "."})
    return cells.cast(float, strict=False)


def not_a_number(cell: str, decimal: str) -> str:
    """Say why a cell gave no finite value."""
    if not cell:
        return "is empty"
    if NUMBER.fullmatch(cell) and ("," if decimal == "." else ".") in cell:
        return f"is {cell!r}, but the file's decimal mark is {decimal!r}"
    return f"is {cell[:40]!r}, which is no reading"
