"""Describing a table's shape: which columns give a row's time, its bearing, and facts of its life."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import key, split_unit
from rulkit.core.roles import is_time, suggest_role
from rulkit.data.checks import some
from rulkit.data.description import LABELS, Column, Description, column_line
from rulkit.data.lives import facts, outcomes
from rulkit.errors import InputError
from rulkit.io.header import NoTable
from rulkit.io.sheet import Sheet
from rulkit.io.times import TIME_OF_DAY, parse_times

DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_ID = r"(_?(id|name|no|nr|number|tag|code))?"
_BEARING = rf"(bearing|lager|roulement|rodamiento|rolamento){_ID}"
_LABEL_HEADINGS = (
    # The keys of the headings, their role, and whether the first of them always counts.
    (_BEARING, "bearing", True),
    (
        r"(machine|asset|[eé]quipe?ment|device|motor|pump|fan|turbine|unit|rig|station|maschine"
        rf"|anlage|m[aá]quina|ac?tivo|equipo|macchina){_ID}",
        "machine",
        True,
    ),
    (
        r"(tag|variable|parameter|metric|measure(ment)?|signal|feature|quantity|field|key|item"
        rf"|attribute|var|entity|topic|messgrösse){_ID}(_type|_?path)?",
        "tag",
        True,
    ),
    (
        r"((meas\w*_)?point|location|position|channel|component|mess(stelle|punkt)|punto|ponto)"
        + _ID,
        "point",
        True,
    ),
    (rf"(sensor|node|serial|mac|host|capteur){_ID}|(\w+_)?addr(ess)?|dev_?eui|bezeichnung|name|id", "point", False),
    (rf"(site|plant|line|area|run|test){_ID}", "machine", False),
    (r"axis|achse|axe|eje|eixo|direction|richtung|orientation|type|description", "axis", False),
)  # fmt: skip
_NUMBERED = rf"{_BEARING}|\w+?(id|name|no|nr|number|tag|code)|machine|unit|asset|sensor|run|node|point|punto|ponto"
"""Numbers under these headings are names. Under ``motor``, they are its vibration."""
_VALUE = (
    r"((var|tag|int|float|double|numeric|measured|sensor|last|avg|mean)_?)?value|(long|dbl)_v|val"
    r"|reading|(mess)?wert|valeur|valor|payload"
)
_UNIT = r"(eng\w*_?)?units?|uom|eu|einheit|unit_of_measure\w*"
_AGE = r"(bearing_)?age(_.*)?"
_ELAPSED = r"((operating|running|run|service)_?)(time|hours)(_\w+)?|betriebsstunden|days?"
_COUNT = r"cycles?|step|(snapshot|sample|file)(_(no|number|index|id))?|index"
_DATE = r"\d[-./ 年]+\w+[-./ ,月]+\d|\d{8}[T_ -]\d{4}|\d[A-Za-z]{3}\d|\d,? \d{4}"
_NO_LABEL = r"(.*_)?(shift|schicht|operator|technician|user|by|comments?|notes?|remarks?|condition)"
"""Text that changes from row to row, but is known to name no sensor."""
_NO_FACT = {"warning", "alarm", "alert", "critical", "danger", "0", "no", "false"}
"""A ``condition`` with the first five is a sensor's own judgement, and a ``start`` with the last
three is a flag."""


def is_label(heading: str) -> bool:
    """Whether a heading may be that of a column of names, which must be read as text."""
    return any(re.fullmatch(keys, key(heading)) for keys, _, _ in _LABEL_HEADINGS)


def words_in(cells: pl.Series) -> set[str]:
    """Return some of a column's different cells, in lower case."""
    return {str(cell).strip().lower() for cell in cells.drop_nulls().unique().head(50)}


class Structure:
    """The roles of a sheet's columns, by position. Each step takes some of those that are free.

    What is still free in the end is measured, or is left out.
    """

    def __init__(self, sheet: Sheet, given: Sequence[Column], listed: Sequence[bool]) -> None:
        """``given`` is what is stated of each column, and ``listed`` marks the user's features."""
        self.sheet, self.headings = sheet, sheet.header.headings
        self.columns = {place: column for place, column in enumerate(given) if column.role}
        self._listed = listed
        for place in self.free():
            if sheet.column(place).dtype.is_nested():
                self._take(place, "ignore", "its cells are lists")

    def free(self, keys: str = ".*") -> list[int]:
        """Return the columns that have no role yet, and whose headings match."""
        return [
            place
            for place, heading in enumerate(self.headings)
            if not (place in self.columns or self._listed[place] or self._is_empty(place))
            and re.fullmatch(keys, key(heading))
        ]

    def having(self, *roles: str) -> list[int]:
        """Return the columns with any of these roles, from left to right."""
        return sorted(place for place, column in self.columns.items() if column.role in roles)

    def _is_empty(self, place: int) -> bool:
        cells = self.sheet.column(place)
        return cells.null_count() == len(cells)

    def _take(
        self, place: int, role: str, reason: str = "its heading says so", **keys: str
    ) -> None:
        self.columns[place] = Column(role, reason=reason, **keys)  # type: ignore[arg-type]

    def _changes_often(self, place: int) -> bool:
        cells = self.sheet.column(place)
        return cells.n_unique() > max(3, min(len(cells) // 2, 50_000))

    def find_facts(self) -> None:
        """Find the columns that say when a life began and ended, and the like."""
        for place, heading in enumerate(self.headings):
            if (
                place in self.columns
                or self._listed[place]
                or not (name := facts.fact_named(heading))
            ):
                continue
            signs = words_in(self.sheet.column(place)) & _NO_FACT
            # A historian gives each average a start and an end, and InfluxDB each query a _start.
            if name in facts.BOUNDS:
                is_fact = not (signs or heading == "_start" or self._changes_often(place))
            else:
                is_fact = not signs - {"0", "no", "false"}
            if is_fact:
                self._take(place, "fact", name=name)
        keys = {key(self.headings[place]): place for place in self.free()}
        named = {column.name for column in self.columns.values()}
        if outcome := outcomes.outcome_column([*keys], per_life=False):
            in_words = re.fullmatch(outcomes.IN_WORDS, outcome)
            if not in_words or outcomes.tells_of_an_end(words_in(self.sheet.column(keys[outcome]))):
                self._take(keys[outcome], "fact", "it says who failed", name=outcome)
        absent = {"failed", "condition"} - named - {outcome, *keys}
        facts.refuse_misspelt(absent, [self.headings[p] for p in self.free()], self.sheet.path)

    def find_times(self, stated: Description) -> None:
        """Find the rows' times or ages, or both."""
        if not self.having("time"):
            self._find_dates(stated.time.format)
        if self.having("age"):
            return
        candidates = self.free(_AGE)
        if not self.having("time"):
            candidates += [p for p in self.free() if is_time(self.headings[p])] + self.free(
                _ELAPSED
            )
        for place in candidates:
            if unit := self._unit_of_time(place):
                return self._take(place, "age", unit=unit)
        if self.having("time"):
            return
        if stated.interval_s and (counts := self.free(_COUNT)):
            return self._take(counts[0], "age", "it counts intervals")
        wanted = f"{self.sheet.path}: needs a column age_s, age_h, age_days or timestamp"
        for place in candidates:
            raise InputError(
                f"{wanted}, but {self.headings[place]} is {self.sheet.column(place)[0]!r}",
                line=f"{column_line(self.headings[place], role='age', unit='h')}, or time.format",
            )
        raise NoTable(f"{wanted}; it has {some(self.headings)}")

    def _unit_of_time(self, place: int) -> str:
        heading = self.headings[place]
        unit = split_unit(heading)[1] or key(heading).split("_")[-1].replace("betriebsstunden", "h")
        if self.sheet.column(place).dtype == pl.Duration:
            return "s"
        return units.canonical(unit) if units.kind(unit) == "time" else ""

    def _find_dates(self, time_format: str | None) -> None:
        samples = {place: _sample(self.sheet.column(place)) for place in self.free()}
        clocks = [place for place in samples if _mostly(TIME_OF_DAY, samples[place])]
        ranks = {p: self._rank(p, samples[p], time_format) for p in samples if p not in clocks}
        parts = [place for part in DATE_PARTS for place in self.free(part)]
        if ranks := {place: rank for place, rank in ranks.items() if rank}:
            best = max(ranks, key=ranks.__getitem__)
            for place in (*ranks, *parts):
                self._take(place, "ignore", f"the time is read from {self.headings[best]}")
            self._take(best, "time", "it holds dates")
            # A workbook keeps a time of day as a share of the day.
            clocks += [p for p in self.free("time") if _mostly(r"0\.\d+", samples[p])]
            if clocks and not _mostly(r".*([1-9]\d?:|:\d?[1-9]).*", samples[best]):
                self._take(clocks[0], "time", "it holds times of day")
        elif len(parts) >= 3 and self.free("year") and self.free("month"):
            for place in parts:
                self._take(place, "time", name=key(self.headings[place]))

    def _rank(self, place: int, sample: pl.Series, time_format: str | None) -> float:
        """Return how likely a column is the rows' time; 0 if it holds none."""
        heading, is_text = self.headings[place], _mostly(f".*({_DATE}).*", sample)
        is_named = is_time(heading) or bool(re.search("time_?stamp|^ts$", key(heading)))
        if not (is_named or is_text or time_format or _mostly(r"\d{10,}(\.\d+)?", sample)):
            return 0
        with suppress(InputError):  # What is refused as ambiguous does hold dates.
            times = parse_times(sample, None, time_format)
            if 2 * np.isfinite(times.wall).sum() < len(sample):
                return 0
            if not (is_text or times.zoned) and self._unit_of_time(place):
                return 0  # These are seconds that lie where a spreadsheet's days do.
        varied = sample.n_unique() / len(sample)
        if not is_named and varied < 0.1:  # The day of the export, or of a repair.
            return 0
        is_preferred = bool(re.search("measur|utc", key(heading)))
        return 2 * varied + 2 * is_named + is_text + 0.5 * is_preferred

    def find_labels(self, seconds: np.ndarray) -> None:
        """Find the columns that say whose a row is, and those of a long table's value and unit."""
        for place in self.free(_UNIT):
            if any(map(units.kind, words_in(self.sheet.column(place)))):
                self._take(place, "unit")
        for place in self.free(f"({_VALUE})(_.*)?"):
            if re.fullmatch(_VALUE, key(split_unit(self.headings[place])[0])):
                self._take(place, "value")
        for keys, role, always in _LABEL_HEADINGS:
            for place in self.free(keys):
                if re.fullmatch(_NUMBERED, key(self.headings[place])) or not self.sheet.is_numeric(
                    place
                ):
                    self._take_label(place, role, always, seconds)
        if self.having("tag") and not self.having("value"):
            self._find_value()
        self._ask_about_text(seconds)

    def _take_label(self, place: int, role: str, always: bool, seconds: np.ndarray) -> None:
        """The first of its kind counts. Another does if its names are in use side by side."""
        if role == "point" and self.having("bearing"):
            role = "axis"
        is_first = always and not self.having(role) and role != "axis"
        is_first |= role == "point" and not self.having(*LABELS)
        if role == "point" and self._changes_often(place) and not always:
            self._take(place, "ignore", "nearly every row has its own")
        elif is_first or self._alternations(place, seconds):
            self._take(place, role)
        else:
            self._take(place, "ignore", "it tells no rows of one time apart")

    def _find_value(self) -> None:
        """Beside tags, one column of numbers whose heading says nothing is their value.

        Without one, the tags name machines, or else tell one bearing's rows apart.
        """
        numbers = [place for place in self.free() if self.sheet.is_numeric(place)]
        roles = {place: suggest_role(self.headings[place]).role for place in numbers}
        unsaid = [p for p in self.free("(?!(min|max|std)).*") if roles.get(p) == "feature"]
        if values := self.free("state") or (len(unsaid) == 1 and unsaid):
            if not set(roles.values()) & {"vibration", "shape"}:
                return self._take(values[0], "value", "it holds the numbers beside the tags")
        role = "axis" if self.having("bearing", "machine", "point") else "point"
        for place in self.having("tag"):
            self._take(place, role, "no column holds a value for its tags")

    def _ask_about_text(self, seconds: np.ndarray) -> None:
        """Refuse to mix the rows of what may be several sensors, named under an unknown heading."""
        for place in self.free(f"(?!{_NO_LABEL}$).*"):
            heading = self.headings[place]
            if self.sheet.is_numeric(place) or suggest_role(heading).role != "feature":
                continue
            if 3 * self._alternations(place, seconds) > len(seconds) and not self._changes_often(
                place
            ):
                role = "tag" if self.having("value") and not self.having("tag") else "bearing"
                raise InputError(
                    f"{self.sheet.path}: the column {heading} alternates between"
                    f" {some(sorted(words_in(self.sheet.column(place))), 3)}, so it may name what"
                    " each row measures",
                    line=f'{column_line(heading, role=role)}, or role = "ignore"',
                )

    def _alternations(self, place: int, seconds: np.ndarray) -> int:
        """Count the rows at which a column returns to an earlier name, or changes within one time.

        A sensor that replaces another does neither, while two that log side by side do.
        """
        if self.sheet.column(place).drop_nulls().n_unique() < 2:
            return 0
        label, moment, groups = pl.col(str(place)), pl.col("t"), map(str, self.having(*LABELS))
        rows = self.sheet.frame.with_columns(t=seconds).drop_nans("t").drop_nulls(str(place))
        returns = ~label.is_first_distinct() | (moment == moment.shift())
        alternates = ((label != label.shift()) & returns).over(*groups, pl.lit(0))
        return rows.sort("t").select(alternates.sum()).item()


def _sample(cells: pl.Series) -> pl.Series:
    return (cells := cells.drop_nulls()).gather_every(1 + len(cells) // 15)


def _mostly(pattern: str, sample: pl.Series) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, str(cell).strip())) for cell in sample) >= len(sample)
