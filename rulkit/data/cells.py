"""Column names and numbers, as people and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from rulkit.errors import InputError

NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ '’,.])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_TYPOGRAPHY = str.maketrans("−–－．\xa0\u202f０１２３４５６７８９", "---.  0123456789")

_UNIT = r"(_?(s|ms|us|μs|ns|secs?|seconds?|min|minutes?|h|hrs?|hours?|d|days?|utc))?"
TIME_NAME = re.compile(
    rf"t(_[muμ]?s)?|(time|time_?stamp|date|date_?time|(elapsed|zeit)(_time)?|age)(_in)?{_UNIT}"
)
INDEX_NAME = re.compile(
    r"unnamed_\d+|index_level_\d+|index|idx|i|n|no|nr|id|row|(sample|snapshot|row)_(no|number|index|id)"
)
LABEL_NAME = re.compile(
    r"(.*_)?(rul|ttf|remaining|(time|life|hours|days|cycles)_(left|to_fail\w*|until_fail\w*)"
    r"|life_?(fraction|time|pct|percent\w*)|(total|whole|useful)_life|end_of_life|eol"
    r"|failure_(time|date|age))(_.*)?"
    r"|life(_[shd]|_hours|_days)?|labels?|target|class|(health_)?(state|status)"
    r"|((has|is|did)_)?fail(ed|ure)?(_flag|_yes_no)?"
)
"""Columns that give the answer away."""


def tidy(text: str) -> str:
    """Remove the differences that nobody sees: outer and repeated spaces, and Unicode forms."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def key(name: str) -> str:
    """The form in which column names are recognised.

    >>> key(" Age (s)"), key("Shaft RPM")
    ('age_s', 'shaft_rpm')
    """
    return re.sub(r"[\W_]+", "_", tidy(name).casefold()).strip("_")


def plain_number(cell: str) -> str:
    """Undo a number's typography, and thousands marks that can be nothing else. Text stays.

    >>> [plain_number(cell) for cell in ("−0.5", "1.200,5", "1 200", "1,200", "m/s²")]
    ['-0.5', '1200,5', '1200', '1,200', 'm/s²']
    """
    text = cell if cell.isascii() else cell.translate(_TYPOGRAPHY)
    if match := _GROUPED.fullmatch(text):
        mark, more_groups, decimals = match.groups()
        if mark not in ",." or decimals or (mark == "," and more_groups):
            return text.replace(mark, "")
    return text if text is cell or NUMBER.fullmatch(text) else cell


def decimal_mark(cells: Iterable[str], delimiter: str, path: Path) -> str:
    """Tell the decimal mark from a sample of cells, and refuse to guess at ``1,234``."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    certain = [cell for cell in numbers if not _MAYBE_THOUSANDS.fullmatch(cell)]
    commas, points = (sum(mark in cell for cell in certain) for mark in ",.")
    if commas or points:
        return "," if commas > points else "."
    if not (doubtful := [cell for cell in numbers if "," in cell]):
        return "."
    if delimiter == ";":  # Spreadsheets use semicolons where the comma is the decimal mark.
        return ","
    raise InputError(
        f"{path}: the comma in {doubtful[0]} may mark decimals or thousands;"
        " for decimals, pass data.decimal=comma"
    )


def to_number(cell: str, decimal: str) -> float:
    """Return NaN for anything but a plain number with this decimal mark."""
    if NUMBER.fullmatch(cell) and ("," if decimal == "." else ".") not in cell:
        return float(cell.replace(",", "."))
    return float("nan")


def not_a_number(cell: str, decimal: str) -> str:
    """Say why ``to_number`` gave no finite value."""
    if not cell:
        return "is empty"
    if NUMBER.fullmatch(cell) and ("," if decimal == "." else ".") in cell:
        return f"is {cell!r}, but the file's decimal mark is {decimal!r}"
    return f"is {cell[:40]!r}, not a finite number"
