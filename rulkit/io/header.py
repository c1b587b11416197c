"""Finding the names and the units among the rows above a table."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, zip_longest

from rulkit.core import units
from rulkit.core.names import key, split_unit, stem, tidy
from rulkit.errors import InputError
from rulkit.io.cells import NUMBER

Row = Sequence[str]
MAX_HEADER_ROWS = 1000
MISSING = re.compile(r"#?n/?a|null|none|#\S+[!?]", re.IGNORECASE)
_ONES = str.maketrans("023456789", "111111111")
"""Rows that differ in their digits alone have the same kinds."""
_CLOCK = re.compile(
    r"(\d+([-:/.]\w+[-:/.]| [A-Za-z]{3,9} )|[A-Za-z]{3,9} \d+, )\d[-+:/.,\dTZUC APM]*"
    r"|\d+:\d+([.,]\d+)?"
)
_POSITIONS = re.compile(r",?0(,1(,2(,\d+)*)?)?")
"""pandas heads unnamed columns with their positions, and its index with nothing."""
_UNIT_LIKE = re.compile(r"[(\[].*[)\]]|units?:?|-|[ymdhs]{2,4}[-:/.].*", re.IGNORECASE)


class NoTable(InputError):
    """A sheet holds something else than measurements, such as notes."""


@dataclass(frozen=True)
class Header:
    """What stands above a table's first row. Each tuple has an entry per column, maybe empty."""

    headings: tuple[str, ...]
    """As they are written."""
    names: tuple[str, ...]
    """Without their units."""
    units: tuple[str, ...]
    titles: tuple[Row, ...] = ()
    """The cells of the other rows above the table."""
    height: int = 0
    """How many rows lie above the table."""

    @classmethod
    def of(
        cls, headings: Row, stated: Row = (), titles: Iterable[Row] = (), height: int = 0
    ) -> "Header":
        """``stated`` holds units that are given apart from the headings.

        Headings that only their units tell apart keep them in their names.

        >>> header = Header.of(["Vib (V)", "Vib (A)", "DE [g]", "DE [mm/s]", "NDE [g]"])
        >>> header.names, header.units
        (('Vib (V)', 'Vib (A)', 'DE [g]', 'DE [mm/s]', 'NDE'), ('', '', 'g', 'mm/s', 'g'))
        """
        headings = tuple(map(tidy, headings))
        uses = Counter(map(stem, headings))
        names = []
        found = []
        for heading, apart in zip_longest(headings, stated[: len(headings)], fillvalue=""):
            name, unit = split_unit(heading)
            if name and uses[key(name)] > 1:
                # Here these letters more likely stand for directions than for units.
                name = heading
                unit = "" if unit in ("V", "A", "h", "N") else unit
            names.append(name)
            found.append(units.canonical(apart) or unit)
        return cls(headings, tuple(names), tuple(found), tuple(titles), height)


def kinds_of(row: Row) -> str:
    """Return a letter per cell, up to the last filled one: number, clock, text or empty.

    >>> kinds_of(["fan", "2024-03-01 10:00", "", "2,5", ""])
    'tcen'
    """
    return _kinds("\0".join(row).translate(_ONES))


@lru_cache(maxsize=256)
def _kinds(row: str) -> str:
    return "".join(map(_kind, row.split("\0"))).rstrip("e")


@lru_cache(maxsize=1024)
def _kind(cell: str) -> str:
    if NUMBER.fullmatch(cell):
        return "n"
    return "c" if _CLOCK.fullmatch(cell) else "t" if cell else "e"


def usual_kinds(rows: Iterable[Row]) -> tuple[str, int]:
    """Return the commonest kinds of a row that holds a number, and how many rows have them."""
    counts = Counter(kinds for kinds in map(kinds_of, rows) if "n" in kinds)
    usual = max(counts, key=lambda kinds: (counts[kinds], kinds.count("n")), default="")
    return usual, counts[usual]


def known_count(row: Row, known: Collection[str]) -> int:
    """Count the cells whose key, with or without its unit, is among these."""
    return sum(key(cell) in known or stem(cell) in known for cell in set(row))


def find_header(
    top: Iterable[Row], kinds: str, known: Collection[str], where: object, line: int | None = None
) -> Header:
    """Read the rows above a table whose own rows have these ``kinds``.

    The names are at ``line``, or else in the row with the most ``known`` ones, or else in the last
    row of text that has a cell for each column.
    """
    rows: list[Row] = []
    is_sound: object = False
    for row in islice(top, MAX_HEADER_ROWS):
        rows.append(row)
        least_height = line or bool(_POSITIONS.fullmatch(",".join(rows[0])))
        if is_sound := kinds and kinds_of(row) == kinds and len(rows) > least_height:
            break
    filled = {number: row for number, row in enumerate(rows, 1) if any(row)}
    line = line or _line_of_known_names(filled, len(kinds), known)
    if line in filled and not _is_data(filled[line], kinds):
        # Whatever follows the names is data, except for a row of units.
        height = min((number for number in filled if number > line), default=line)
        height = height if kinds and _is_units(filled[height]) else line
    elif is_sound:
        line = 0
        height = len(rows) - 1
        # Damaged rows may lead up to the first sound one.
        while height > least_height and _is_data(rows[height - 1], kinds):
            height -= 1
    else:
        wanted = f"no header names any of the columns {', '.join(list(known)[:4])}"
        raise NoTable(f"{where}: {wanted if known else 'holds no rows of numbers'}")
    return _named({n: row for n, row in filled.items() if n <= height}, len(kinds), height, line)


def _line_of_known_names(rows: dict[int, Row], width: int, known: Collection[str]) -> int:
    """Return the line of the row with the most known names, or 0 if none has any."""
    scores = {}
    for line, row in rows.items() if known else ():
        count = known_count(row, known)
        # A title such as "Machine, P1" has a known name too, but fewer cells than the table.
        if count > 1 or (count and len(row) >= width):
            scores[line] = count, "n" not in kinds_of(row)
    return max(scores, key=scores.__getitem__, default=0)


def _named(above: dict[int, Row], width: int, height: int, line: int) -> Header:
    """Tell the rows of names and of units from the titles. ``above`` has them by their lines."""
    # Some instruments begin each of these rows with a label, in a column that the table lacks.
    if width > 1 and "t" + "n" * width in map(kinds_of, above.values()):
        above = {n: row[1:] if len(kinds_of(row)) > width else row for n, row in above.items()}
    fitting = [number for number, row in above.items() if _heads(row, width)]

    def likelihood(number: int) -> tuple[bool, bool, bool, int]:
        """Below the names, instruments list each channel's settings, which often repeat."""
        cells = list(filter(None, above[number]))
        is_varied = len(set(cells[1:])) > 1 or len(cells) < 3
        return not _is_units(cells), set(kinds_of(cells)) == {"t"}, is_varied, number

    line = line or max(fitting, key=likelihood, default=0)
    headings = [*above.pop(line, [""] * width)]
    headings[0] = headings[0].lstrip("#% ")
    units_line = max((n for n in fitting if n != line and _is_units(above[n])), default=0)
    stated = above.pop(units_line, ())
    return Header.of(headings, stated, above.values(), height)


def _heads(row: Row, width: int) -> bool:
    """Whether a row has a cell for each column, unlike a title or a setting."""
    kinds = kinds_of(row)
    is_title = ": " in row[0] or kinds in ("tn", "tc") or len(kinds) == 1 < width
    return len(row) >= width and not is_title and not ("n" in kinds and len(kinds) > width)


def _is_units(row: Row) -> bool:
    cells = list(filter(None, row))
    alike = sum(bool(units.kind(cell) or _UNIT_LIKE.fullmatch(cell)) for cell in cells)
    are_directions = {"H", "V"} <= set(cells)
    return 2 * alike >= len(cells) and set(kinds_of(cells)) == {"t"} and not are_directions


def _is_data(row: Row, kinds: str) -> bool:
    """Whether a row is one of the table's, by the first cell that should be a number or a time."""
    place = len(kinds) - len(kinds.lstrip("te"))
    if not 0 < len(kinds) <= len(row):
        return not any(row)
    has_number = re.search("[nc]|^$", kinds_of(row))
    is_word = kinds_of([row[place]]) == "t" and not re.match(r"[-\d]", row[place])
    return bool(MISSING.fullmatch(row[place]) or (has_number and not is_word))
