"""Numbers as people and spreadsheets spell them."""

import re
from collections.abc import Iterable, Sequence
from statistics import mode
from typing import TYPE_CHECKING

from rulkit.errors import InputError

if TYPE_CHECKING:
    import polars as pl

SWITCH = dict.fromkeys(["on", "true", "yes", "run", "running", "active", "ein"], 1.0)
SWITCH |= dict.fromkeys(["off", "false", "no", "stop", "stopped", "idle", "inactive", "aus"], 0.0)
NO_READING = (-999.0, -9999.0, -99999.0, -999999.0, -32768.0, 32767.0, 65535.0)
"""Loggers write these for a missing value, or when a register is full."""
BAD = r"bad|uncertain|questionable|invalid|error|fail|comm|stale|no.?data|not|schlecht"
"""How the words for a value of bad quality begin."""
NUMBER = re.compile(
    r"(?i)[-+−–－]?(([1-9]\d{0,2}([ ’',.\xa0\u202f]\d{3})+|\d+)([.,．]\d+|\.)?"
    r"|[.,]\d+|nan|inf|infinity)(e[-+]?\d+)?"
)
"""A number, with any decimal mark and thousands marks."""
_DECIMAL_MARK = re.compile(
    r"(?mi)^[-+−]?(?![1-9]\d{0,2}((,\d{3})+|(\.\d{3})+)$)"
    r"([1-9]\d{0,2}([ ’',.\xa0\u202f]\d{3})+|\d*)(?P<mark>[.,])\d+(e[-+]?\d+)?$"
)
"""A line with a number whose mark cannot be one of thousands, as that of ``1,234`` can."""


def shown_decimal(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of most of these cells, if any shows it beyond doubt.

    >>> shown_decimal(["15.03.2024", "1.200,5"]), shown_decimal(["1,200", "7"])
    (',', None)
    """
    marks = [match["mark"] for match in _DECIMAL_MARK.finditer("\n".join(cells))]
    return mode(marks) if marks else None


def decimal_mark(cells: Iterable[str], delimiter: str, where: object) -> str:
    """Tell the decimal mark from a sample of cells, and refuse to guess at ``1,234``."""
    mark = shown_decimal(cells := list(cells))
    if mark or not (unclear := re.search(r"(?m)^[-+−]?\d+,\d{3}$", "\n".join(cells))):
        return mark or "."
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
    if (numbers := _floats(cells, decimal)).null_count() == cells.null_count():
        return numbers
    group = "[ '’,]" if decimal == "." else "[ '’.]"
    text = cells.cast(str).str.normalize("NFKC").str.strip_chars().str.replace("^[−–]", "-")
    is_grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d+)?$")
    return _floats(text.str.replace_all(group, "").zip_with(is_grouped, text), decimal)


def _floats(cells: "pl.Series", decimal: str) -> "pl.Series":
    if decimal == "," and cells.dtype.to_python() is str:
        # With a decimal comma, a cell that still holds a point is no number.
        cells = cells.str.replace_many({".": "?", ",": "."})
    return cells.cast(float, strict=False)


def is_good(cell: str, good: Sequence[float | str] | None = None) -> bool:
    """Whether a quality flag marks a good value. An empty one does.

    Without a list of ``good`` codes and ranges, only words such as ``Bad Comm`` count.

    >>> [is_good(cell, ["192-255", "fine"]) for cell in ("216.0", "Fine", "24", "")]
    [True, True, False, True]
    """
    cell = cell.lower().removesuffix(".0")
    if good is None or not cell:
        return not re.match(BAD, cell)
    spans = re.findall(r"(\d+)-(\d+)", str(good)) if cell.isdecimal() else []
    in_span = any(int(low) <= int(cell) <= int(high) for low, high in spans)
    return in_span or cell in [str(code).lower().removesuffix(".0") for code in good]
