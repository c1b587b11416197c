"""One life as the user recorded it, in a row of ``runs.csv`` or in the columns of a table."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from rulkit.data.description import FACTS, Description
from rulkit.data.lives.facts import READERS, Bound, positive
from rulkit.data.lives.outcomes import STRICT, says_failed
from rulkit.errors import InputError, some

log = logging.getLogger(__name__)
_FIELDS = {"shaft_rpm": "shaft_hz", "expected_life": "expected_life_s"}
"""The facts that a ``Bearing`` holds under another name."""


@dataclass(frozen=True)
class Entry:
    """What is recorded of a life. Cells are checked on use, so a bad one stops this life alone."""

    name: str
    folder: Path
    """Where its snapshots lie."""
    cells: Mapping[str, str] = field(default_factory=dict)
    place: str = ""
    """Its row, for messages. Empty if nobody has listed it."""
    outcome: tuple[str, str] = ("", "")
    """The key of the column that says whether it failed, and its cell."""
    bounds: Mapping[str, Bound] = field(default_factory=dict)
    omitted: bool = False
    """A ``runs.csv`` that says who failed leaves it out."""
    tag: str = ""
    """Its name in a table."""

    def interval_s(self, stated: Description) -> float | None:
        """Return the interval in its own cell, or else the one that is stated of all bearings."""
        cell = self.cells.get("interval_s")
        return positive(cell, f"{self.place}: interval_s") if cell else stated.interval_s

    @property
    def columns(self) -> list[int | str]:
        """Its channels in files that several bearings share."""
        return column_list([self.cells.get("columns", "")])

    @property
    def position(self) -> str:
        """Its folder or tag, and its columns if it shares the folder."""
        given = self.cells.get("folder", "").replace("\\", "/").strip("./")
        folder = given if "/" in given else self.folder.name
        return self.tag or f"{folder} {self.cells.get('columns', '')}".strip()

    @property
    def is_judged(self) -> bool:
        """Whether its row says if it failed."""
        return says_failed(*self.outcome) is not None or "failure_date" in self.cells

    def failed(self, setting: str | None) -> bool | None:
        """Whether it failed, by its cells or else by the setting. None if nothing says."""
        (column, cell) = self.outcome
        said = says_failed(*self.outcome)
        has_date = "failure_date" in self.bounds
        if column in STRICT and cell and (said is None or (has_date and not said)):
            raise InputError(
                f"{self.place}: {column} is {cell!r}; write yes or no, and give a failure date only"
                " to a bearing that failed"
            )
        if self.is_judged:
            return bool(has_date or said)
        if setting:
            return setting == "all"
        return False if self.omitted else None

    def facts(self, stated: Description, position: str) -> dict[str, Any]:
        """Return fields of its ``Bearing``.

        Its own cells come first, then what is stated of its position, and then of all bearings.
        """
        facts = {}
        own = stated.bearings.get(position, {})
        for name in (*FACTS, "sample_rate", "shaft_hz", "expected_life"):
            if cell := self.cells.get(name) or own.get(name) or vars(stated).get(name):
                value = READERS[name](str(cell), f"{self.place or self.name}: {name}")
                facts[_FIELDS.get(name, name)] = value / 60 if name == "shaft_rpm" else value
        return facts | {"failed": bool(self.failed(stated.failed))}


def column_list(items: Sequence[int | str] | None) -> list[int | str]:
    """Read a choice of columns: names, positions from 1, and ranges of positions.

    >>> column_list(["1-3 8"]), column_list(["Acc X; Acc Y"]), column_list([2])
    ([1, 2, 3, 8], ['Acc X', 'Acc Y'], [2])
    """
    columns: list[int | str] = []
    for part in re.findall(r"[^,;|\s][^,;|]*", ",".join(map(str, items or ()))):
        if not re.fullmatch(r"(\d{1,4}(-\d{1,4}|\.0)?([ +]+|$))+", part):
            columns.append(part.strip())
            continue
        for first, last in re.findall(r"(\d+)(?:-(\d+)|\.0)?", part):
            columns += range(int(first), int(last or first) + 1) or [part]
    return columns


def warn_if_unsaid(entry: Entry, failed: str | None, root: object) -> None:
    """Tell a program that goes on to fit why it will find no failure."""
    if entry.failed(failed) is None:
        _warn_once(str(root))


@cache
def _warn_once(root: str) -> None:
    log.warning(
        "%s: nothing says which bearings failed, so they count as running. To fit on them,"
        ' pass failed="all" or failed="none" to the source, or add a column failed',
        root,
    )


def check_outcomes(entries: Iterable[Entry], failed: str | None, root: object) -> None:
    """Refuse to train on bearings of which nothing says whether they failed."""
    if unknown := [entry for entry in entries if entry.failed(failed) is None]:
        column, cell = unknown[0].outcome
        clue = f" ({unknown[0].place}: {column} is {cell!r})" if column else ""
        raise InputError(
            f"{root}: nothing says whether {some([entry.name for entry in unknown], 4)} failed"
            f"{clue}. Give each yes or no in a column failed of runs.csv or of the table, or set"
            " data.failed=all if all ran until they failed",
            line='failed = "all" # or "none"',
        )
