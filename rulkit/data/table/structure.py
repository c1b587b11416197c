"""Describing a table's shape: the columns of a row's time, its bearing, and facts of its life."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import key, split_unit
from rulkit.core.roles import OPERATING, is_time, suggest_role
from rulkit.data.checks import some
from rulkit.data.description import LABELS, Column, column_line
from rulkit.data.lives import facts, outcomes
from rulkit.data.matching import is_among
from rulkit.data.table.guide import Guide
from rulkit.errors import InputError
from rulkit.io.header import NoTable
from rulkit.io.sheet import Sheet
from rulkit.io.times import TIME_OF_DAY, parse_times

DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_BEARING = "bearing|lager|roulement|rodamiento|rolamento"
_SUFFIX = "_?(id|name|no|nr|number|tag|code|type|path)"
_LABELS = (
    # The headings' keys, their role, and whether the first of them counts even if it never changes.
    (_BEARING, "bearing", True),
    ("machine|asset|[eé]quipe?ment|device|motor|pump|fan|turbine|unit|rig|station|maschine|anlage"
     "|m[aá]quina|ac?tivo|equipo|macchina", "machine", True),
    ("tag|variable|parameter|metric|measure(ment)?|signal|feature|quantity|field|key|item"
     "|attribute|var|entity|topic|messgrösse", "tag", True),
    (r"(meas\w*_)?point|location|position|channel|component|mess(stelle|punkt)|punto|ponto",
     "point", True),
    (r"sensor|node|serial|mac|host|capteur|(\w+_)?addr(ess)?|dev_?eui|bezeichnung|name|id",
     "point", False),
    ("site|plant|line|area|run|test", "machine", False),
    ("axis|achse|axe|eje|eixo|direction|richtung|orientation|type|description", "axis", False),
)  # fmt: skip
_NUMBERED = rf"{_BEARING}|\w+?{_SUFFIX}|machine|unit|asset|sensor|run|node|point|punto|ponto"
"""Numbers under these headings are names. Under ``motor``, they are its vibration."""
VALUE = (
    r"((var|tag|int|float|double|numeric|measured|sensor|last|avg|mean)_?)?value|(long|dbl)_v|val"
    r"|reading|(mess)?wert|valeur|valor|payload"
)
_UNIT = r"(eng\w*_?)?units?|uom|eu|einheit|unit_of_measure\w*"
_ELAPSED = r"((operating|running|run|service)_?)(time|hours)(_\w+)?|betriebsstunden|days?"
_COUNT = r"cycles?|step|(snapshot|sample|file)(_(no|number|index|id))?|index"
_DATE = r".*(\d[-./ 年]+\w+[-./ ,月]+\d|\d{8}[T_ -]\d{4}|\d[A-Za-z]{3}\d|\d,? \d{4}).*"
_JUDGEMENTS = {"warning", "alarm", "alert", "critical", "danger"}
"""A column ``condition`` with these holds a sensor's own judgement."""


def is_label(heading: str) -> bool:
    """Whether a heading may be that of a column of names."""
    return any(re.fullmatch(f"({keys})({_SUFFIX})?", key(heading)) for keys, _, _ in _LABELS)


def words_in(cells: pl.Series) -> set[str]:
    """Return some of a column's different cells, in lower case."""
    return {str(cell).strip().lower() for cell in cells.drop_nulls().unique().head(50)}


class Structure(dict[str, Column]):
    """The description of a sheet's columns, by heading. Each step takes some that are still free.

    What is free in the end is measured, or is left out.
    """

    def __init__(self, sheet: Sheet, guide: Guide) -> None:
        self.sheet, self.guide = sheet, guide
        self._having: dict[tuple[str, ...], list[str]] = {}
        for cells in sheet.frame:
            column = guide.given(heading := cells.name)
            # One sensor's name tells no rows apart, but comes to when a second sensor is fitted.
            if column.role == "ignore" and is_label(heading):
                column = guide.said(heading)
            if column.role:
                self[heading] = column
            elif cells.dtype.is_nested():
                self.take(heading, "ignore", "its cells are lists")
        listed = (*guide.features, *guide.operating)
        self._unlisted = [h for h in sheet.frame.columns if not is_among(h, listed)]

    def free(self, keys: str = ".*") -> list[str]:
        """Return the headings that match, have no role yet, and are not the user's features."""
        return [h for h in self._unlisted if h not in self and re.fullmatch(keys, key(h))]

    def having(self, *roles: str) -> list[str]:
        """Return the headings with any of these roles, from left to right."""
        if roles not in self._having:
            headings = self.sheet.frame.columns
            self._having[roles] = [h for h in headings if h in self and self[h].role in roles]
        return self._having[roles]

    def __setitem__(self, heading: str, column: Column) -> None:
        self._having = {}
        super().__setitem__(heading, column)

    def take(self, heading: str, role: str, reason: str = "by its heading", **keys: Any) -> None:
        """Give a column its role."""
        self[heading] = Column(role, reason=reason, **keys)

    def find_facts(self) -> None:
        """Find the columns that say when a life began and ended, who failed, and the like."""
        frame = self.sheet.frame
        for heading in self.free():
            if (name := facts.fact_named(heading)) and _holds_a_fact(name, frame[heading]):
                self.take(heading, "fact", name=name)
        headings = {key(heading): heading for heading in self.free()}
        if name := outcomes.outcome_column(headings, per_life=False):
            heading, in_words = headings[name], re.fullmatch(outcomes.IN_WORDS, name)
            if not in_words or outcomes.tells_of_an_end(words_in(frame[heading])):
                self.take(heading, "fact", "it says who failed", name=name)
        absent = {"failed", "condition"} - {*map(key, frame.columns)}
        facts.refuse_misspelt(absent, self.free(), self.sheet.path)

    def find_times(self) -> None:
        """Find the rows' times or their ages, or both."""
        if not self.having("time"):
            self._find_dates()
        candidates = self.free("(bearing_)?age(_.*)?")
        if not self.having("time"):
            candidates += [*filter(is_time, self.free()), *self.free(_ELAPSED)]
        for heading in candidates:
            if not self.having("age") and (unit := _unit_of_time(self.sheet.frame[heading])):
                self.take(heading, "age", unit=unit)
        if self.having("time", "age"):
            return
        wanted = f"{self.sheet.path}: needs a column age_s, age_h, age_days or timestamp"
        if self.guide.stated.interval_s and (counts := self.free(_COUNT)):
            self.take(counts[0], "age", "it counts intervals")
        elif candidates:
            raise InputError(
                f"{wanted}, but {candidates[0]} is {self.sheet.frame[0, candidates[0]]!r}",
                line=f"{column_line(candidates[0], role='age', unit='h')}; or state time.format",
            )
        else:
            raise NoTable(f"{wanted}; it has {some(self.sheet.frame.columns)}")

    def _find_dates(self) -> None:
        samples = {heading: _sample(self.sheet.frame[heading]) for heading in self.free()}
        clocks = [h for h in samples if _mostly(TIME_OF_DAY, samples[h])]
        ranks = {h: _rank(samples[h], self.guide.stated.time.format) for h in samples}
        parts = self.free("|".join(DATE_PARTS))
        if dated := [heading for heading in samples if ranks[heading] and heading not in clocks]:
            best = max(dated, key=ranks.__getitem__)
            for heading in dated + parts:
                self.take(heading, "ignore", f"the time is read from {best}")
            self.take(best, "time", "it holds dates")
            if clocks and not _mostly(r".*([1-9]\d?:|:\d?[1-9]).*", samples[best]):
                self.take(clocks[0], "time", "it holds times of day")
        elif [*filter(self.free, DATE_PARTS[:3])] == [*DATE_PARTS[:3]]:
            for heading in parts:
                self.take(heading, "time", name=key(heading))

    def find_labels(self, seconds: np.ndarray) -> None:
        """Find the columns that say whose a row is, and those of a long table's value and unit."""
        for heading in self.free(_UNIT):
            if any(map(units.kind, words_in(self.sheet.frame[heading]))):
                self.take(heading, "unit")
        for heading in self.free():
            if re.fullmatch(VALUE, key(split_unit(heading)[0])):
                self.take(heading, "value")
        for keys, role, always in _LABELS:
            for heading in self.free(f"({keys})({_SUFFIX})?"):
                self._take_label(heading, role, always, seconds)
        if self.having("tag", "unit") and not self.having("value"):
            self._find_value()
        for heading in self.free():
            if suggest_role(heading).role == "feature" and not self.sheet.is_numeric(heading):
                self._ask_if_label(heading, seconds)

    def _take_label(self, heading: str, role: str, always: bool, seconds: np.ndarray) -> None:
        """The first of its kind counts. Another does if its names are in use side by side."""
        if self.sheet.is_numeric(heading) and not re.fullmatch(_NUMBERED, key(heading)):
            return
        if role == "point" and self.having("bearing"):
            role, always = "axis", False
        is_first = not self.having(role) if always else role == "point" and not self.having(*LABELS)
        if not always and _changes_often(self.sheet.frame[heading]):
            self.take(heading, "ignore", "nearly every row has its own")
        elif is_first or self._alternations(heading, seconds):
            self.take(heading, role)
        else:
            self.take(heading, "ignore", "it tells no rows of one time apart")

    def _find_value(self) -> None:
        """The only column of readings is the value, beside units or if its heading says nothing.

        Without a value, tags name machines, or else tell one bearing's rows apart.
        """
        numbers = filter(self.sheet.is_numeric, self.free("(?!(min|max|std)[a-z]*$).*"))
        roles = {heading: suggest_role(heading).role for heading in numbers}
        readings = [h for h in roles if roles[h] not in (*OPERATING, "ignore", "quality")]
        values = readings or self.free("state")
        if len(values) == 1 and (
            self.having("unit") or roles.get(values[0]) in ("feature", "ignore")
        ):
            self.take(values[0], "value", "it is the only column of readings")
            return
        role = "axis" if self.having("bearing", "machine", "point") else "point"
        for heading in self.having("tag"):
            self.take(heading, role, "no column holds a value for its tags")

    def _ask_if_label(self, heading: str, seconds: np.ndarray) -> None:
        """Refuse to mix the rows of what may be several sensors, named under an unknown heading."""
        cells = self.sheet.frame[heading]
        if not _changes_often(cells) and 3 * self._alternations(heading, seconds) > len(cells):
            role = "tag" if self.having("value") and not self.having("tag") else "bearing"
            raise InputError(
                f"{self.sheet.path}: the column {heading} alternates between"
                f" {some(sorted(words_in(cells)), 3)}, so it may name what each row measures",
                line=f'{column_line(heading, role=role)}; or role = "ignore"',
            )

    def _alternations(self, heading: str, seconds: np.ndarray) -> int:
        """Count the rows at which a column returns to an earlier name, or changes within one time.

        A sensor that replaces another does neither, while two that log side by side do.
        """
        frame, label, moment = self.sheet.frame, pl.col("label"), pl.col("seconds")
        if frame[heading].drop_nulls().n_unique() < 2:
            return 0
        owner = frame[labels].to_struct() if (labels := self.having(*LABELS)) else 0
        rows = pl.DataFrame({"label": frame[heading], "seconds": seconds, "owner": owner})
        returns = ~label.is_first_distinct() | (moment == moment.shift())
        alternates = ((label != label.shift()) & returns).over("owner")
        return (
            rows.drop_nans("seconds").drop_nulls().sort("seconds").select(alternates.sum()).item()
        )


def _holds_a_fact(name: str, cells: pl.Series) -> bool:
    if name not in facts.BOUNDS:
        return not words_in(cells) & _JUDGEMENTS
    # A historian gives each average a start and an end, and InfluxDB each query a _start.
    is_flag = words_in(cells) <= {"0", "1", "yes", "no", "true", "false"}
    return not (is_flag or cells.name == "_start" or _changes_often(cells))


def _changes_often(cells: pl.Series) -> bool:
    return cells.n_unique() > max(3, min(len(cells) // 2, 50_000))


def _unit_of_time(cells: pl.Series) -> str:
    last_word = key(cells.name).split("_")[-1].replace("betriebsstunden", "h")
    unit = "s" if cells.dtype == pl.Duration else split_unit(cells.name)[1] or last_word
    return units.canonical(unit) if units.kind(unit) == "time" else ""


def _rank(sample: pl.Series, time_format: str | None) -> float:
    """Return how likely a column is the rows' time; 0 if it holds none."""
    is_named = is_time(sample.name) or bool(re.search("time_?stamp|^ts$", key(sample.name)))
    is_text, varied = _mostly(_DATE, sample), sample.n_unique() / len(sample)
    # A date that hardly changes is that of the export, or of a repair.
    if not (
        is_named or (varied > 0.1 and (is_text or time_format or _mostly(r"\d{10,}.*", sample)))
    ):
        return 0
    with suppress(InputError):  # What is refused as ambiguous does hold dates.
        times = parse_times(sample, None, time_format)
        # An age in seconds may lie where a spreadsheet's day numbers do.
        is_age = _unit_of_time(sample) and not (is_text or times.zoned)
        if is_age or 2 * np.isfinite(times.wall).sum() < len(sample):
            return 0
    return 2 * varied + 2 * is_named + is_text + bool(re.search("measur|utc", key(sample.name))) / 2


def _sample(cells: pl.Series) -> pl.Series:
    return (cells := cells.drop_nulls()).gather_every(1 + len(cells) // 15)


def _mostly(pattern: str, sample: pl.Series) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, str(cell).strip())) for cell in sample) >= len(sample)
