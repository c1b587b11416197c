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
from rulkit.io.sheet import Sheet, sample_of
from rulkit.io.times import TIME_OF_DAY, parse_times

DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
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
ANY_LABEL = f"({'|'.join(keys for keys, _, _ in _LABELS)})({_SUFFIX})?"
_NUMBERED = rf"{_LABELS[0][0]}|\w+?{_SUFFIX}|machine|unit|asset|sensor|run|node|point|punto|ponto"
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


def words_in(cells: pl.Series) -> set[str]:
    """Return some of a column's different cells, in lower case."""
    return {str(cell).strip().lower() for cell in cells.drop_nulls().unique().head(50)}


class Structure(dict[str, Column]):
    """The description of a sheet's columns, by heading. Each step takes some that are still free.

    What is free in the end is measured, or is left out.
    """

    def __init__(self, sheet: Sheet, guide: Guide) -> None:
        self.sheet, self.frame, self.guide = sheet, sheet.frame, guide
        for cells in sheet.frame:
            column = guide.given(heading := cells.name)
            # A column of labels may have been ignored because it held only one name. It is looked
            # at again, since a later export may have a second sensor.
            if column.role == "ignore" and re.fullmatch(ANY_LABEL, key(heading)):
                column = guide.said(heading)
            if column.role:
                self[heading] = column
            elif cells.dtype.is_nested():
                self.take(heading, "ignore", "its cells are lists")

    def free(self, keys: str = ".*") -> list[str]:
        """Return the headings that match, have no role yet, and are not the user's features."""
        found = (h for h in self.frame.columns if h not in self and re.fullmatch(keys, key(h)))
        return [h for h in found if not is_among(h, (*self.guide.features, *self.guide.operating))]

    def having(self, *roles: str) -> list[str]:
        """Return the headings with any of these roles, from left to right."""
        return [h for h in self.frame.columns if h in self and self[h].role in roles]

    def take(self, heading: str, role: str, reason: str = "by its heading", **keys: Any) -> None:
        """Give a column its role."""
        self[heading] = Column(role, reason=reason, **keys)

    def find_facts(self) -> None:
        """Find the columns that say when a life began and ended, who failed, and the like."""
        for heading in self.free():
            if (name := facts.fact_named(heading)) and _holds_a_fact(name, self.frame[heading]):
                self.take(heading, "fact", name=name)
        # A column called running is a run flag here, and does not say who failed.
        if heading := outcomes.outcome_column(self.free("(?!running$).*")):
            in_words = re.fullmatch(outcomes.IN_WORDS, key(heading))
            if not in_words or outcomes.tells_of_an_end(words_in(self.frame[heading])):
                self.take(heading, "fact", "it says who failed", name=key(heading))
        absent = {"failed", "condition"} - {*map(key, self.frame.columns)}
        facts.refuse_misspelt(absent, self.free(), self.sheet.path)

    def find_times(self) -> None:
        """Find the rows' times or their ages, or both."""
        if not self.having("time"):
            self._find_dates()
        candidates = self.free("(bearing_)?age(_.*)?")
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
            raise NoTable(f"{wanted}; it has {some(self.frame.columns)}")

    def _find_dates(self) -> None:
        samples = {heading: sample_of(self.frame[heading], 15) for heading in self.free()}
        times_of_day = [h for h in samples if _mostly(TIME_OF_DAY, samples[h])]
        ranks = {h: _rank(samples[h], self.guide.stated.time.format) for h in samples}
        parts = self.free("|".join(DATE_PARTS))
        if dated := [
            heading for heading in samples if ranks[heading] and heading not in times_of_day
        ]:
            best = max(dated, key=ranks.__getitem__)
            for heading in dated + parts:
                self.take(heading, "ignore", f"the time is read from {best}")
            self.take(best, "time", "it holds dates")
            if times_of_day and not _mostly(r".*([1-9]\d?:|:\d?[1-9]).*", samples[best]):
                self.take(times_of_day[0], "time", "it holds times of day")
        elif len(self.free("year|month|day")) == 3:
            for heading in parts:
                self.take(heading, "time", name=key(heading))

    def find_labels(self, seconds: np.ndarray) -> None:
        """Find the columns that say whose a row is, and those of a long table's value and unit."""
        texts = [heading for heading in self.free() if not self.sheet.is_numeric(heading)]
        for heading in self.free():
            known = filter(units.kind, words_in(self.frame[heading]) if heading in texts else ())
            if re.fullmatch(VALUE, key(split_unit(heading)[0])):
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
        for heading in texts:
            if heading not in self and suggest_role(heading).role == "feature":
                self._ask_if_label(heading, seconds)

    def _take_label(self, heading: str, role: str, always: bool, seconds: np.ndarray) -> None:
        """The first of its kind counts. Another does if its names are in use side by side."""
        if role == "point" and self.having("bearing"):
            role, always = "axis", False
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
        values = [
            h for h in numbers if suggest_role(h).role not in (*OPERATING, "ignore", "quality")
        ] or self.free("state")
        if len(values) == 1 and (
            self.having("unit") or suggest_role(values[0]).role in ("feature", "ignore")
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
            is_tag = self.having("value") and not self.having("tag", "machine")
            role = "tag" if is_tag else "point"
            raise InputError(
                f"{self.sheet.path}: the column {heading} alternates between"
                f" {some(sorted(words_in(cells)), 3)}, so it may name what each row measures",
                line=f'{column_line(heading, role=role)}; or role = "ignore"',
            )

    def _alternations(self, heading: str, seconds: np.ndarray) -> int:
        """Count the rows at which a column returns to an earlier name, or changes within one time.

        A sensor that replaces another does neither, while two that log side by side do.
        """
        label, moment = pl.col("label"), pl.col("seconds")
        owner = self.frame[labels].to_struct() if (labels := self.having(*LABELS)) else 0
        rows = pl.DataFrame({"label": self.frame[heading], "seconds": seconds, "owner": owner})
        returns = ~label.is_first_distinct() | (moment == moment.shift())
        alternates = ((label != label.shift()) & returns).over("owner")
        return rows.drop_nans("seconds").drop_nulls().sort(moment).select(alternates.sum()).item()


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
    # A column that is refused for ambiguous dates is still a column of dates.
    with suppress(InputError):
        times = parse_times(sample, None, time_format)
        # An age in seconds may lie where a spreadsheet's day numbers do.
        is_age = _unit_of_time(sample) and not (is_text or times.zoned)
        if is_age or np.isfinite(times.wall).mean() < 0.5:
            return 0
    return 2 * varied + 2 * is_named + is_text + bool(re.search("measur|utc", key(sample.name))) / 2


def _mostly(pattern: str, sample: pl.Series) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, str(cell).strip())) for cell in sample) >= len(sample)
