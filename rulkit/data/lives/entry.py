"""One life as the user recorded it, in a row of ``runs.csv`` or in the columns of a table."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rulkit.core import Bearing, units
from rulkit.data.checks import check_geometry
from rulkit.data.description import FACTS, Description
from rulkit.data.lives.facts import LIMITS, Bound, label, to_limit, to_number, to_numbers
from rulkit.data.lives.outcomes import STRICT, says_failed
from rulkit.errors import InputError

_GEOMETRY = ("balls", "ball_diameter", "pitch_diameter", "contact_angle")


@dataclass(frozen=True)
class Entry:
    """What is recorded of a life. Cells are checked on use, so a bad one stops this life alone."""

    name: str
    folder: Path
    """Where its snapshots lie. For a table, only the name counts: it is the tag."""
    cells: Mapping[str, str] = field(default_factory=dict)
    place: str = ""
    """Its row, for messages. Empty if nobody has listed it."""
    outcome: tuple[str, str] = ("", "")
    """The key of the column that says whether it failed, and its cell."""
    bounds: Mapping[str, Bound] = field(default_factory=dict)
    omitted: bool = False
    """A ``runs.csv`` that says who failed leaves it out."""

    def number(self, column: str) -> float | None:
        """Return the positive number in a cell, or None if the cell is empty."""
        if not (cell := self.cells.get(column)):
            return None
        # 1.800 rpm is 1800 rpm to some and 1.8 to others.
        is_unclear = column in ("shaft_rpm", "sample_rate") and re.fullmatch(
            r"\d\d?[.,]\d{3}", cell
        )
        if is_unclear or not 0 < to_number(cell) < math.inf:
            raise self._refusal(column, "a positive number, without a unit or a thousands mark")
        return to_number(cell)

    def _refusal(self, column: str, expected: str) -> InputError:
        return InputError(f"{self._where(column)} is {self.cells[column]!r}; write {expected}")

    def _where(self, column: str) -> str:
        return f"{self.place or self.name}: {column}"

    @property
    def columns(self) -> list[int | str] | None:
        """Its channels in files that several bearings share."""
        return column_list([self.cells.get("columns", "")])

    @property
    def position(self) -> str:
        """Its folder or tag, and its columns if it shares the folder."""
        given = self.cells.get("folder", "").replace("\\", "/").strip("./")
        folder = given if "/" in given else self.folder.name
        return self.cells.get("tag") or f"{folder} {self.cells.get('columns', '')}".strip()

    @property
    def is_judged(self) -> bool:
        """Whether its row says if it failed."""
        return says_failed(*self.outcome) is not None or "failure_date" in self.cells

    def failed(self, setting: str | None) -> bool | None:
        """Whether it failed, by its cells or else by the setting ``failed``. None if nothing says."""
        (column, cell), said = self.outcome, says_failed(*self.outcome)
        has_date = "failure_date" in self.bounds
        if column in STRICT and cell and (said is None or (has_date and not said)):
            advice = ", but it has a failure date" if has_date else "; write yes or no"
            raise InputError(f"{self.place}: {column} is {cell!r}{advice}")
        if self.is_judged:
            return bool(has_date or said)
        if setting:
            return setting == "all"
        return False if self.omitted else None

    def bearing(self, stated: Description, **known: Any) -> Bearing:
        """Build the bearing. Its own cells come first, then what is stated of it, then of all."""
        facts = {name: vars(stated)[name] for name in FACTS} | dict(
            stated.bearings.get(known.get("position") or self.name, {})
        )
        cells = {name: str(value) for name, value in facts.items() if value is not None}
        cells |= {name: cell for name, cell in self.cells.items() if cell or name not in cells}
        return replace(self, cells=cells)._bearing(stated, known)

    def _bearing(self, stated: Description, known: Mapping[str, Any]) -> Bearing:
        cells, rpm = self.cells, self.number("shaft_rpm")
        limits = {n: to_limit(cells[n], self._where(n)) for n in LIMITS if cells.get(n)}
        return Bearing(
            self.name,
            label(cells.get("condition", "")),
            bool(self.failed(stated.failed)),
            self.number("sample_rate") or stated.sample_rate,
            self.number("shaft_hz") or (rpm and rpm / 60),
            self._geometry(),
            machine_group=int(self._choice("machine_group", "1", "2") or 0) or None,
            mounting=self._choice("mounting", "rigid", "flexible") or None,
            expected_life_s=self._expected_life_s() or self.number("expected_life_s"),
            fault_orders=self._fault_orders(),
            **{**known, **limits, "machine": cells.get("machine") or known.get("machine", "")},
        )

    def _choice(self, column: str, *choices: str) -> str:
        word = label(self.cells.get(column, "").lower().removeprefix("group").strip())
        if word and word not in choices:
            raise self._refusal(column, " or ".join(choices))
        return word

    def _geometry(self) -> tuple[float, ...] | None:
        parts = " ".join(self.cells.get(column, "") for column in _GEOMETRY)
        if geometry := to_numbers(parts) or to_numbers(self.cells.get("geometry", "")):
            check_geometry(geometry, self._where("geometry"))
            return (*geometry, 0.0)[:4]
        return None

    def _fault_orders(self) -> tuple[float, ...] | None:
        if not (orders := to_numbers(self.cells.get("fault_orders", ""))):
            return None
        # The cage turns slower than the shaft, and balls pass the inner race the more often.
        if len(orders) != 4 or not (0 < orders[2] < 1 < orders[0] < orders[1] and orders[3] > 0):
            raise self._refusal("fault_orders", "BPFO, BPFI, FTF and BSF, as in 3.58 5.42 0.4 2.36")
        return orders

    def _expected_life_s(self) -> float | None:
        if not (cell := self.cells.get("expected_life")):
            return None
        life = to_limit(cell, self._where("expected_life"))
        size = 365.25 * 86400 if life.unit[:1] == "y" else units.factor(life.unit, "s")
        if not size or life.value <= 0 or re.match(r"\d\d?[.,]\d00\b", cell):
            raise self._refusal("expected_life", "a number with a unit and no thousands mark")
        return life.value * size


def column_list(items: Sequence[int | str] | None) -> list[int | str] | None:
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
            step = -1 if int(last or first) < int(first) else 1
            columns += range(int(first), int(last or first) + step, step)
    return columns or None
