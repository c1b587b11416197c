"""Describing a table's shape: the columns of a row's time, its bearing, and facts of its life."""

import re
from typing import Any

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import key, split_unit, stem
from rulkit.core.roles import is_time, suggest_role
from rulkit.data.description import LABELS, Column, column_line
from rulkit.data.lives import facts, outcomes
from rulkit.data.table.guide import FEATURES, Guide
from rulkit.errors import InputError, some
from rulkit.io.header import NoTable
from rulkit.io.sheet import Sheet, sample_of
from rulkit.io.times import in_either_order

DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
TIME_OF_DAY = r"(?i)(1899-12-3\d |1900-01-01 )?\d\d?:\d\d[\d:.,]*( ?[AP]M)?(Z|[-+][\d:]+)?"
"""A workbook keeps a time of day on the first day of its calendar."""
VALUE = (
    r"((var|tag|int|float|double|numeric|measured|sensor|last|avg|mean)_?)?value|(long|dbl)_v|val"
    r"|reading|(mess)?wert|valeur|valor|payload"
)
_SUFFIX = "_?(id|name|no|nr|number|tag|code|type|path)"
_LABELS = (
    # The headings' keys, their role, and whether the first of them counts even if it never changes.
    ("bearing|lager|roulement|rodamiento|rolamento", "bearing", True),
    ("machine|asset|[eé]quipe?ment|device|motor|pump|fan|turbine|unit|rig|station|maschine|anlage"
     "|m[aá]quina|ac?tivo|equipo|macchina", "machine", True),
    ("tag|variable|parameter|metric|measure(ment)?|signal|feature|quantity|field|key|item"
     "|attribute|var|entity|topic|messgrösse", "tag", True),
    (r"(meas\w*_)?point(_de_mesure)?|location|position|channel|component|mess(stelle|punkt)|punto"
     "|ponto", "point", True),
    (r"sensor|node|serial|mac|host|capteur|(\w+_)?addr(ess)?|dev_?eui|bezeichnung|name|id",
     "point", False),
    ("site|plant|line|area|run|test", "machine", False),
    ("axis|achse|axe|eje|eixo|direction|richtung|orientation|type|description", "axis", False),
)  # fmt: skip
_ANY_LABEL = f"({'|'.join(keys for keys, _, _ in _LABELS)})({_SUFFIX})?"
_NUMBERED = (
    rf"{_LABELS[0][0]}|\w+?{_SUFFIX}|machine|unit|asset|equipment|device|station|turbine|sensor|run"
    r"|node|channel|(\w+_)?addr(ess)?|point|punto|ponto"
)
"""Numbers under these headings are names. Under ``motor``, they are its vibration."""
_UNIT = r"(eng\w*_?)?units?|uom|eu|einheit|unit_of_measure\w*"
_AGE = r"(bearing_)?age(_.*)?"
_ELAPSED = r"((operating|running|run|service)_?)(time|hours)(_\w+)?|betriebsstunden|days?"
_COUNT = r"cycles?|step|(snapshot|sample|file)(_(no|number|index|id))?|index"
_TIME_LINE = 'time.column = "End" # or whichever holds the times'
_DATE = r".*(\d[-./ 年]+\w+[-./ ,月]+\d|\d{8}[T_ -]\d{4}|\d[A-Za-z]{3}\d|\d,? \d{4}).*|\d{10,}.*"


def words_in(cells: pl.Series) -> set[str]:
    """Return some of a column's different cells, in lower case."""
    return {str(cell).strip().lower() for cell in cells.drop_nulls().unique().head(50)}


class Structure(dict[str, Column]):
    """The description of a sheet's columns, by heading. Each step takes some that are still free.

    What is free in the end is measured, or is left out.
    """

    def __init__(self, sheet: Sheet, guide: Guide) -> None:
        """Take what is stated, and find the facts of a life, and the rows' times or ages."""
        self.sheet = sheet
        self.frame = sheet.frame
        self.guide = guide
        for cells in sheet.frame:
            column = guide.given(heading := cells.name)
            # A column of labels may have been ignored because it held only one name. It is looked
            # at again, since a later export may have a second sensor.
            if column.role == "ignore" and re.fullmatch(_ANY_LABEL, key(heading)):
                column = guide.said(heading)
            if column.role:
                self[heading] = column
            elif cells.dtype.is_nested():
                self.take(heading, "ignore", "its cells are lists")
        self._find_facts()
        if not self.having("time"):
            self._find_dates()
        self._find_ages()

    def free(self, keys: str = ".*") -> list[str]:
        """Return the headings that have no role yet, and whose keys match."""
        return [h for h in self.frame.columns if h not in self and re.fullmatch(keys, key(h))]

    def having(self, *roles: str) -> list[str]:
        """Return the headings with any of these roles, in the order in which they were found."""
        return [heading for heading, column in self.items() if column.role in roles]

    def take(self, heading: str, role: str, reason: str = "by its heading", **keys: Any) -> None:
        """Give a column its role."""
        self[heading] = Column(role, reason=reason, **keys)

    def _find_facts(self) -> None:
        # If a row's time is the end of an average, its start is not that of a life.
        are_spans = any(
            facts.fact_named(heading) in facts.BOUNDS for heading in self.having("time")
        )
        for heading in self.free():
            name = facts.fact_named(heading)
            if name and _holds_a_fact(name, self.frame[heading], are_spans):
                self.take(heading, "fact", name=name)
        # A column called running is a run flag here, and does not say who failed.
        if heading := outcomes.outcome_column(self.free("(?!running$).*")):
            in_words = re.fullmatch(outcomes.IN_WORDS, key(heading))
            if not in_words or outcomes.tells_of_an_end(words_in(self.frame[heading])):
                self.take(heading, "fact", "it says who failed", name=key(heading))

    def _find_dates(self) -> None:
        times_of_day = [h for h in self.free() if _mostly(TIME_OF_DAY, self.frame[h])]
        ranks = {h: self._likelihood(self.frame[h]) for h in self.free() if h not in times_of_day}
        if dated := [heading for heading in ranks if ranks[heading]]:
            best = max(dated, key=ranks.__getitem__)
            for heading in dated:
                self.take(heading, "ignore", f"the time is read from {best}")
            self.take(best, "time", "it holds dates")
            if times_of_day and not _mostly(r".*([1-9]\d?:|:\d?[1-9]).*", self.frame[best]):
                self.take(times_of_day[0], "time", "it holds times of day")
        elif len(self.free("year|month|day")) == 3:
            for heading in self.free("|".join(DATE_PARTS)):
                self.take(heading, "time")

    def _likelihood(self, cells: pl.Series) -> float:
        """Return how likely a column is the rows' time; 0 if it holds none."""
        sample = pl.Series(sample_of(cells, 15))
        name = key(cells.name)
        is_named = is_time(cells.name) or bool(re.search("time_?stamp|^ts$", name))
        time_format = self.guide.stated.time.format
        varied = sample.n_unique() / len(sample)
        # A date that hardly changes is that of the export. And an age in seconds may lie where a
        # spreadsheet's day numbers do.
        is_written = (time_format or _mostly(_DATE, sample)) and (is_named or varied > 0.1)
        if not (is_written or (is_named and not _unit_of_time(cells))):
            return 0
        are_dates = np.isfinite(in_either_order(sample, time_format)).mean() >= 0.5
        return varied + is_named + len(re.findall("measur|utc", name)) / 4 if are_dates else 0

    def _find_ages(self) -> None:
        candidates = self.free(_AGE)
        if not self.having("time"):
            candidates += [*filter(is_time, self.free()), *self.free(_ELAPSED)]
        for heading in candidates:
            if not self.having("age") and (unit := _unit_of_time(self.frame[heading])):
                self.take(heading, "age", unit=unit)
        if self.having("time", "age"):
            return
        wanted = f"{self.sheet.path}: needs a column age_s, age_h, age_days or timestamp"
        if self.guide.stated.interval_s and (counts := self.free(_COUNT)):
            self.take(counts[0], "age", "it counts intervals")
        elif candidates:
            raise InputError(
                f"{wanted}, but {candidates[0]} is {self.frame[0, candidates[0]]!r}",
                line=f"{column_line(candidates[0], role='age', unit='h')}; or state time.format",
            )
        else:
            raise NoTable(f"{wanted}; it has {some(self.frame.columns)}", line=_TIME_LINE)

    def find_labels(self, seconds: np.ndarray) -> None:
        """Find the columns that say whose a row is, and those of a long table's value and unit."""
        texts = [heading for heading in self.free() if not self.sheet.is_numeric(heading)]
        for heading in self.free():
            known = filter(units.kind, words_in(self.frame[heading]) if heading in texts else ())
            if re.fullmatch(VALUE, stem(heading)):
                self.take(heading, "value")
            # Under another heading, a lone letter is more often an axis or a name than a unit.
            elif any("/" in unit or re.fullmatch(_UNIT, key(heading)) for unit in known):
                self.take(heading, "unit", "it holds units")
        for keys, role, always in _LABELS:
            for heading in self.free(f"({keys})({_SUFFIX})?"):
                if heading in texts or re.fullmatch(_NUMBERED, key(heading)):
                    self._take_label(heading, role, always, seconds)
        if self.having("tag", "unit") and not self.having("value"):
            self._find_value()
        for heading in self.free():
            if heading in texts and suggest_role(heading).role == "feature":
                self._ask_if_label(heading, seconds)

    def _take_label(self, heading: str, role: str, always: bool, seconds: np.ndarray) -> None:
        """The first of its kind counts. Another does if its names are in use side by side."""
        if role == "point" and self.having("bearing"):
            role = "axis"
            always = False
        is_first = not self.having(role) if always else role == "point" and not self.having(*LABELS)
        if not always and _changes_often(self.frame[heading]):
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
        values = [h for h in numbers if suggest_role(h).role in FEATURES or h == "state"]
        if len(values) == 1 and (
            self.having("unit") or suggest_role(values[0]).role != "vibration"
        ):
            self.take(values[0], "value", "it is the only column of readings")
            return
        role = "axis" if self.having("bearing", "machine", "point") else "point"
        for heading in self.having("tag"):
            self.take(heading, role, "no column holds a value for its tags")

    def _ask_if_label(self, heading: str, seconds: np.ndarray) -> None:
        """Refuse to mix the rows of what may be several sensors, named under an unknown heading."""
        cells = self.frame[heading]
        if not _changes_often(cells) and 3 * self._alternations(heading, seconds) > len(cells):
            raise InputError(
                f"{self.sheet.path}: the column {heading} alternates between"
                f" {some(sorted(words_in(cells)), 3)}, so it may name what each row measures",
                line=f'{column_line(heading, role="point")}; or role = "tag" if it names the'
                ' quantity of a value; or role = "ignore" if it names a product or the like',
            )

    def _alternations(self, heading: str, seconds: np.ndarray) -> int:
        """Count the rows at which a column returns to an earlier name, or changes within one time.

        A sensor that replaces another does neither, while two that log side by side do.
        """
        label = pl.col(heading)
        moment = pl.col("{seconds}")
        rows = self.frame.with_columns(pl.Series("{seconds}", seconds)).sort(moment)
        returns = ~label.is_first_distinct() | (moment == moment.shift())
        alternates = (label != label.shift()) & returns
        owners = self.having(*LABELS)
        return rows.select((alternates.over(owners) if owners else alternates).sum()).item()


def _holds_a_fact(name: str, cells: pl.Series, are_spans: bool) -> bool:
    if name not in facts.BOUNDS:  # A column called condition may hold a sensor's own judgement.
        return not words_in(cells) & {"warning", "alarm", "alert", "critical", "danger"}
    # A historian gives each average a start and an end, and InfluxDB each query a _start.
    is_flag = _mostly("(?i)[01]|yes|no|true|false", cells)
    return not (are_spans or is_flag or cells.name == "_start" or _changes_often(cells))


def _changes_often(cells: pl.Series) -> bool:
    return cells.n_unique() > max(3, min(len(cells) // 2, 50_000))


def _unit_of_time(cells: pl.Series) -> str:
    last_word = key(cells.name).split("_")[-1].replace("betriebsstunden", "h")
    unit = "s" if cells.dtype == pl.Duration else split_unit(cells.name)[1] or last_word
    return units.canonical(unit) if units.kind(unit) == "time" else ""


def _mostly(pattern: str, cells: pl.Series) -> bool:
    sample = sample_of(cells, 15)
    return 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in sample) >= len(sample)
