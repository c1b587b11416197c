"""Describing one sheet, and cutting it into the rows and columns of each bearing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import feature_name, key, split_unit
from rulkit.core.roles import OPERATING, Suggestion, suggest_role
from rulkit.data.checks import some
from rulkit.data.description import LABELS, Column, merged
from rulkit.data.lives.timeline import Lost
from rulkit.data.matching import Known
from rulkit.data.table import columns as describing
from rulkit.data.table.points import split_point, split_tag
from rulkit.data.table.reading import Reading
from rulkit.data.table.reshape import Stack
from rulkit.data.table.structure import Structure
from rulkit.errors import InputError
from rulkit.io.sheet import spelt

_TOTAL = (
    r"(?i)(grand |sub)?(totals?|sum(me)?|gesamt|average|avg|mean|mittelwert|m(in|ax)(imum)?)\b|#\D"
)
_MEASURED = ("vibration", "shape", "temperature", "feature", *OPERATING)


class Part(NamedTuple):
    """Rows of one sheet that have the same owner and the same columns."""

    reading: Reading
    rows: np.ndarray
    columns: Mapping[Known, int]
    """Where in the sheet each is."""
    owner: str
    machine: str
    file: str
    is_own: bool
    """Whether it makes its owner a bearing. If not, it may be a whole machine's."""


class _Group(NamedTuple):
    """Rows that have the same labels. Each label is empty if the sheet has no such column."""

    rows: np.ndarray
    file: str
    machine: str
    bearing: str
    point: str
    axis: str
    tag: str
    unit: str


class Described:
    """One sheet with the description of each heading and tag, from which its parts follow."""

    def __init__(self, sheet: Stack, guide: describing.Guide, in_folder: bool) -> None:
        self.sheet, self.guide, headings = sheet, guide, sheet.header.headings
        given = [guide.given(heading) for heading in headings]
        self.structure = structure = Structure(sheet, given, list(map(guide.is_listed, headings)))
        structure.find_facts()
        structure.find_times(guide.stated)
        self.reading = reading = Reading(sheet, structure, guide.stated)
        self.seconds = reading.age_s if reading.step_s else reading.times.wall
        structure.find_labels(self.seconds)
        self.value = next(iter(structure.having("value")), None)
        """The column of a long table's values."""
        # Without tags, the name of the measuring point is all that is known of a value.
        self.points_are_tags = self.value is not None and not structure.having("tag", "bearing")
        self.remarks: list[str] = []
        self.groups = list(self._groups(in_folder))
        self.places = self._measured_places()
        self.headings = self._describe_headings()
        self.tags = self._describe_tags()
        for place in structure.having("quality"):
            structure.columns[place] = describing.describe_quality(
                sheet, place, structure.columns[place]
            )
        shape = {headings[place]: column for place, column in structure.columns.items()}
        self.columns = {
            h: c for h in headings if (c := self.headings.get(h) or shape.get(h))
        } | self.tags
        """The description of each heading and tag."""
        self.ignored = {h: c.reason or "" for h, c in self.columns.items() if c.role == "ignore"}
        if unused := [h for h in self.ignored if h in self.headings or h in self.tags]:
            self.remarks.append(f"{sheet.path}: not taken as features: {some(unused, 20)}")

    def _groups(self, in_folder: bool) -> Iterator[_Group]:
        """Group the rows by their labels, and pass over totals and rows without a name."""
        sheet, having, passed = self.sheet, self.structure.having, []
        labels = [_filled_down(sheet.column(place)) for place in having(*LABELS, "unit")]
        files = list(dict.fromkeys(sheet.files))
        if len(files) > 1 and not having("machine", "bearing", "point"):
            numbers = [*map({name: i for i, name in enumerate(files)}.get, sheet.files)]
            labels.append(pl.Series("file", np.repeat(numbers, np.diff(sheet.starts))))
        places = [[*map(str, having(role))] for role in (*LABELS, "unit")]
        for cells, rows in _grouped(pl.DataFrame(labels), len(sheet.lines)):
            texts = (" ".join([spelt(cells[place]) for place in own]).strip() for own in places)
            group = _Group(rows, files[cells.get("file", 0)], *texts)
            if having("machine", "bearing", "point", "tag") and self._is_remark(group):
                passed.append(rows)
            else:
                yield group._replace(tag=self._tag(group, in_folder))
        if passed:
            lost = Lost(np.concatenate(passed), "a total, a remark, or no bearing's row")
            self.remarks.append(lost.message(sheet.place))

    def _is_remark(self, group: _Group) -> bool:
        """Whether rows hold no name, a total, a repeated header, or WinCC's marks of its stops."""
        label = group.bearing or group.machine or group.point or group.tag
        if len(group.rows) == 1 or label in self.sheet.header.headings:
            return bool(re.match(rf"{_TOTAL}|$", label) or np.isnan(self.seconds[group.rows]).all())
        return not label or label.startswith("$RT_")

    def _tag(self, group: _Group, in_folder: bool) -> str:
        """Return the heading that a long table's value would have in a wide one."""
        if self.value is None:
            return ""
        name, unit = split_unit(self.sheet.header.headings[self.value])
        tag = group.point if self.points_are_tags else group.tag
        if owner := group.bearing or group.machine:
            tag = re.sub(rf"(?i)^{re.escape(owner)}[\W_]+(?=.)", "", tag)
        elif in_folder and not tag and split_tag(group.file)[0]:  # Each tag has a file.
            tag = group.file
        tag, unit = tag or name, group.unit or unit
        return (
            f"{tag} [{units.canonical(unit)}]"
            if units.kind(unit) and not split_unit(tag)[1]
            else tag
        )

    def _measured_places(self) -> dict[str, int]:
        places: dict[str, int] = {}
        for place, heading in enumerate(self.sheet.header.headings):
            role, cells = self.structure.columns.get(place, Column()).role, self.sheet.column(place)
            if role in (None, *_MEASURED, "ignore") and cells.null_count() < len(cells):
                if role != "ignore" and feature_name(heading) and key(heading) in map(key, places):
                    raise InputError(f"{self.sheet.path}: has two columns named {heading.lower()}")
                places[heading] = place
        return places

    def _describe_headings(self) -> dict[str, Column]:
        is_long, suggestions = bool(self.structure.having("tag")), {}
        for heading, place in self.places.items():
            if taken := self.structure.columns.get(place):
                suggestions[heading] = Suggestion(taken.role or "", taken.reason or "")
            else:
                suggestions[heading] = describing.suggest_by_content(self.sheet, place, is_long)
        columns = self._describe(suggestions, lambda h: self.reading.values(self.places[h]), False)
        for heading in [h for h in columns if columns[h].role == "quality"]:
            self.structure.columns[self.places[heading]] = columns.pop(heading)
        return columns

    def _describe_tags(self) -> dict[str, Column]:
        if (value := self.value) is None:
            return {}
        rows = {group.tag: group.rows for group in self.groups}
        suggestions = {tag: suggest_role(tag) for tag in rows}
        return self._describe(suggestions, lambda tag: self.reading.values(value)[rows[tag]], True)

    def _describe(self, suggestions, values, are_tags: bool) -> dict[str, Column]:  # type: ignore[no-untyped-def]
        having, headings = self.structure.having, list(suggestions)
        is_point = are_tags and self.points_are_tags and bool(having("point"))
        as_tags = is_point or (are_tags and not having("machine"))
        if having("bearing") or (having("point") and not is_point):
            owners = {heading: ("", heading) for heading in headings}
            # In the rows of a bearing, a temperature that names nothing else is that bearing's.
            for heading in headings:
                if re.fullmatch("temp(eratur[ae]?)?(_[cf])?", key(heading)):
                    suggestions[heading] = Suggestion("temperature", "it is in a bearing's rows")
        else:
            owners = describing.find_owners(headings, as_tags, is_point)
        columns = describing.describe_measures(suggestions, values, self.guide, owners)
        prefix = "" if are_tags or having("machine") else describing.FILE
        return describing.with_owners(
            columns,
            owners,
            self.guide,
            as_tags or are_tags and not any(o for o, _ in owners.values()),
            prefix,
        )

    def parts(self) -> Iterator[Part]:
        """Cut the sheet up as its description says."""
        wide = {h: c for h, c in self.headings.items() if c.role in _MEASURED}
        is_sparse = self._is_sparse(wide)
        plans: dict[tuple[str, ...], list[tuple[Column, dict[Known, int]]]] = {}
        for group, name, axis in self._named_groups():
            if (kind := (group.tag, group.unit, axis)) not in plans:
                plans[kind] = list(self._plan(wide, *kind))
            for column, columns in plans[kind]:
                own = (column.bearing or column.machine or "").replace(describing.FILE, group.file)
                machine = group.machine or (column.machine or "").replace(
                    describing.FILE, group.file
                )
                is_own = any(c.role in ("vibration", "shape") for c in columns) or bool(
                    column.bearing and any(c.role not in OPERATING for c in columns)
                )
                owner = f"{name} {own}".strip() or group.file
                part = Part(self.reading, group.rows, columns, owner, machine, group.file, is_own)
                yield from self._by_column(part) if is_sparse else [part]

    def _named_groups(self) -> Iterator[tuple[_Group, str, str]]:
        """Yield each group with the name that its labels give it, and its axis.

        A machine's name goes before a bearing's only if that is in use on several machines, and a
        measuring point's follows its machine's only if that has several.
        """
        cells = set() if self.points_are_tags else {group.point for group in self.groups}
        points = defaultdict(lambda: ("", ""), {cell: split_point(cell, cells) for cell in cells})
        machines = Counter(
            b for _, b in {(g.machine.lower(), g.bearing.lower()) for g in self.groups}
        )
        places = Counter(m for m, _ in {(g.machine, points[g.point][0]) for g in self.groups})
        for group in self.groups:
            place, axis = points[group.point]
            if group.machine and places[group.machine] == 1:
                place = ""
            machine = (
                group.machine if not group.bearing or machines[group.bearing.lower()] > 1 else ""
            )
            yield (
                group,
                " ".join(filter(None, (machine, group.bearing, place))),
                f"{axis} {group.axis}",
            )

    def _plan(
        self, wide: Mapping[str, Column], tag: str, unit: str, axis: str
    ) -> Iterator[tuple[Column, dict[Known, int]]]:
        """Yield each owner of a group's columns, with their names there and their positions."""
        columns = [(h, column, self.places[h]) for h, column in wide.items()]
        if self.value is not None:
            if (tagged := self.tags[tag]).role not in _MEASURED:
                return
            owner = Column(bearing=tagged.bearing or "", machine=tagged.machine or "")
            columns = [(h, merged(owner, c), place) for h, c, place in columns] + [
                (tag, tagged, self.value)
            ]
        elif len(
            symptoms := [c for c in columns if c[1].role not in OPERATING]
        ) == 1 and units.kind(unit):
            heading, column, place = symptoms[0]
            role = column.role if column.role != "feature" else suggest_role(heading, unit).role
            columns[columns.index(symptoms[0])] = (
                heading,
                replace(column, role=role, unit=units.canonical(unit)),
                place,
            )
        owners: dict[Column, dict[Known, int]] = defaultdict(dict)
        for heading, column, place in columns:
            name = column.name or feature_name(heading)
            if column.role not in OPERATING:
                name = f"{key(axis)}_{name}".lstrip("_") if key(axis) else name
            elif column.role == "running" and column.inverted is not None:
                name = "stopped" if column.inverted else "running"
            known = Known(name, units.canonical(column.unit or ""), column.role or "")
            owners[Column(bearing=column.bearing or None, machine=column.machine or None)][
                known
            ] = place
        yield from owners.items()

    def _is_sparse(self, wide: Mapping[str, Column]) -> bool:
        """Whether each tag has a column, but rows of its own."""
        cells = self.sheet.frame[:, [self.places[heading] for heading in wide]]
        if cells.width < 2 or self.structure.having(*LABELS) or not all(cells.null_count().row(0)):
            return False
        return 2 * len(cells.drop_nulls()) < len(cells)

    def _by_column(self, part: Part) -> Iterator[Part]:
        for column, place in part.columns.items():
            values = self.reading.values(place, column.role in OPERATING)[part.rows]
            if len(rows := part.rows[~np.isnan(values)]):
                yield part._replace(rows=rows, columns={column: place})


def _grouped(labels: pl.DataFrame, count: int) -> Iterator[tuple[dict[str, int], np.ndarray]]:
    """Yield each different row of labels, with the rows that have it."""
    if not labels.width:
        yield {}, np.arange(count)
        return
    groups = labels.with_row_index().group_by(labels.columns, maintain_order=True).agg("index")
    rows = groups.drop_in_place("index")
    ends = rows.list.len().cum_sum().to_numpy()
    pieces = np.split(rows.explode().to_numpy().astype(np.intp), ends[:-1])
    yield from zip(groups.rows(named=True), pieces, strict=True)


def _filled_down(cells: pl.Series) -> pl.Series:
    """A name that stands once, as in merged cells, holds for the rows below it."""
    if cells.has_nulls() and cells.drop_nulls().is_unique().all():
        return cells.fill_null(strategy="forward")
    return cells
