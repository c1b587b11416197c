"""Finding the table among a sheet's rows: below titles, names and units, and above comments."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, takewhile, zip_longest

from rulkit.core import units
from rulkit.core.names import key, split_unit, tidy
from rulkit.errors import InputError
from rulkit.io.cells import NUMBER, plain_number

Row = Sequence[str]
MAX_HEADER_ROWS = 1000
_ONES = str.maketrans("23456789", "1" * 8)
"""Cells that differ in these digits alone are of one kind."""
_CLOCK = re.compile(
    r"(\d+([-:/.]\w+[-:/.]| [A-Za-z]{3,9} )|[A-Za-z]{3,9} \d+, )\d[-+:/.,\dTZUC APM]*"
    r"|\d+:\d+([.,]\d+)?"
)
_MISSING = re.compile(r"#?n/?a|null|none|#\S+[!?]", re.IGNORECASE)
_DAMAGED = re.compile(rf"{_MISSING.pattern}|-*|.*\d[.,]\d.*", re.IGNORECASE)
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
        uses = Counter(key(split_unit(heading)[0]) for heading in headings)
        names, found = [], []
        for heading, apart in zip_longest(headings, stated[: len(headings)], fillvalue=""):
            name, unit = split_unit(heading)
            if name and uses[key(name)] > 1:
                # Here these letters more likely stand for directions than for units.
                name, unit = heading, "" if unit in ("V", "A", "h", "N") else unit
            names.append(name)
            found.append(units.canonical(apart) or unit)
        return cls(headings, tuple(names), tuple(found), tuple(titles), height)


def kinds_of(row: Row) -> str:
    """Return a letter per cell, up to the last filled one: number, clock, text or empty."""
    return "".join([_kind(cell.translate(_ONES)) for cell in row]).rstrip("e")


@lru_cache(maxsize=1024)
def _kind(cell: str) -> str:
    cell = plain_number(cell)
    if NUMBER.fullmatch(cell):
        return "n"
    return "c" if _CLOCK.fullmatch(cell) else "t" if cell else "e"


def usual_kinds(rows: Iterable[Row]) -> tuple[int, str]:
    """Return how many of the rows have the commonest kinds that hold a number, and those kinds."""
    counts = Counter(kinds for kinds in map(kinds_of, rows) if "n" in kinds)
    widths = Counter(map(len, counts.elements()))
    usual = max(counts, key=lambda k: (counts[k], widths[len(k)], -k.count("t")), default="")
    return counts[usual], usual


def known_count(row: Row, known: Collection[str]) -> int:
    """Count the cells whose key, with or without its unit, is among these."""
    words = [cell for cell in row if not cell[:1].isdigit()]
    return len({c for c in words if key(c) in known or key(split_unit(c)[0]) in known})


def find_header(
    top: Iterable[Row],
    kinds: str,
    known: Collection[str],
    where: object,
    wider: bool = True,
    header_line: int | None = None,
) -> Header:
    """Read the rows above a table whose own rows have these ``kinds``.

    The names are at ``header_line``, or else in the row with the most ``known`` ones, or else in
    the last row of text. With ``wider``, that row may name more columns than the table fills.
    """
    rows: list[Row] = []
    for row in islice(top, header_line + 4 if header_line else MAX_HEADER_ROWS):
        is_sound = kinds and kinds_of(row) == kinds and (rows or not _is_positions(row))
        rows.append(row)
        if is_sound and not header_line:
            break
    filled = [index for index, row in enumerate(rows) if any(row)]
    if 0 < (line := header_line or _line_of_known_names(rows, kinds, known)) <= len(rows):
        titles = filter(any, rows[: line - 1])
        for index in [index for index in filled if index >= line][:1]:
            if 0 < len(kinds) <= len(rows[index]) and _is_units(rows[index]):
                return Header.of(rows[line - 1], rows[index], titles, index + 1)
        return Header.of(rows[line - 1], (), titles, line)
    if not kinds:
        wanted = f"no header names any of the columns {', '.join(list(known)[:4])}"
        raise NoTable(f"{where}: {wanted if known else 'holds no rows of numbers'}")
    # Damaged rows may lead up to the first sound one.
    data = list(takewhile(lambda index: _is_data(rows[index], kinds), reversed(filled)))
    if data[-1:] == [0] and _is_positions(rows[0]):
        data.pop()
    if not data:
        raise InputError(f"{where}: no row of numbers starts in its first {len(rows)} lines")
    return _named(rows[: data[-1]], rows[data[-1]], len(kinds), wider)


def _line_of_known_names(rows: list[Row], kinds: str, known: Collection[str]) -> int:
    """Return the line, from 1, of the row with the most known names; 0 if none is a header."""
    scores = {}
    for line, row in enumerate(rows[:24] if known else (), 1):
        count = known_count(row, known)
        # The first row counts even if the rows below have cells to spare.
        if count and (len(row) >= len(kinds) or (line == 1 and 1 < len(row) == count)):
            scores[line] = count, "n" not in kinds_of(row)
    best = max(scores, key=scores.__getitem__, default=0)
    return 0 if best and _is_data(rows[best - 1], kinds) else best


def _named(above: list[Row], first: Row, width: int, wider: bool) -> Header:
    """Tell the rows of names and of units from the titles."""
    # Some instruments head each row with a label, in a column that the table lacks.
    labelled = width > 1 and "t" + "n" * width in map(kinds_of, above)
    rows = {
        i: row[labelled:] for i, row in enumerate(above) if _heads(row[labelled:], width, wider)
    }
    alone = len(rows) == 1 and all(len(set(row)) < len(row) for row in rows.values())
    units_at = max((i for i in list(rows)[not alone :] if _is_units(rows[i])), default=-1)
    stated = rows.pop(units_at, ())

    def likelihood(index: int) -> tuple[bool, bool, int]:
        """Below the names, instruments list each channel's settings, which often repeat."""
        cells = [cell for cell in rows[index] if cell]
        return set(kinds_of(cells)) == {"t"}, len(set(cells[1:])) > 1 or len(cells) < 3, index

    names_at = max(list(rows)[-8:], key=likelihood, default=-1)
    headings = [
        cell.lstrip("#% ") if i == 0 else cell for i, cell in enumerate(rows.get(names_at, ()))
    ]
    if len(headings) == width - 1 and first[0] in ("0", "1"):  # R leaves its index unnamed.
        headings.insert(0, "")
    headings += [""] * (max(width, len(first)) - len(headings))
    titles = [row for i, row in enumerate(above) if any(row) and i not in (names_at, units_at)]
    return Header.of(headings, stated, titles, len(above))


def _heads(row: Row, width: int, wider: bool) -> bool:
    """Whether a row has a cell for each column, unlike a title or a setting."""
    kinds = kinds_of(row)
    if len(kinds) > width:
        return wider and "n" not in kinds
    if not kinds or ": " in row[0] or len(kinds) == 1 < width:
        return False
    if len(kinds) == 2 and kinds[1] in "nc":
        return _is_positions(row)
    return len(row) >= width or (len(row) == width - 1 and "n" not in kinds)


def _is_positions(row: Row) -> bool:
    """pandas heads unnamed columns with their positions, and its index with nothing."""
    named = list(row[1:] if row and not row[0] else row)
    return bool(named) and named == [str(i) for i in range(len(named))]


def _is_units(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    alike = sum(bool(units.kind(cell) or _UNIT_LIKE.fullmatch(cell)) for cell in cells)
    are_directions = {"H", "V"} <= set(cells)
    return 2 * alike >= len(cells) > 0 and not (set(kinds_of(row)) & set("nc") or are_directions)


def _is_data(row: Row, kinds: str) -> bool:
    """Whether a row is like the table's. A damaged one must not pass for a header."""
    found = kinds_of(row).ljust(len(kinds), "e")
    cells = [cell for cell in zip(row, found, kinds, strict=False) if cell[2] in "nc"]
    if len(row) < len(kinds) or not cells:
        return False
    if len(cells) > 1 and cells[0][1] == cells[0][2]:
        return True
    damaged = _DAMAGED if "n" in found else _MISSING
    return all(kind == usual or damaged.fullmatch(cell) for cell, kind, usual in cells)


def is_comment(row: Row, kinds: str) -> bool:
    """Whether a row at the end is a remark or a total, rather than a whole or a cut row."""
    if not any(row) or _MISSING.fullmatch(row[0]):
        return False
    found = kinds_of(row)
    if kinds[:1] in ("n", "c"):
        words = re.search(r"[^\W\d_]{2}|^[#*=/%]|^--", next(filter(None, row)))
        return found.lstrip("e")[0] == "t" and bool(words)
    return bool(re.match(r"[#;*%]\s|//|[-=*#]{3}", row[0])) and not set(found) & set("nc")
