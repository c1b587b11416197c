"""Describing one sheet: the only step of reading a table that guesses."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from rulkit.core import Skipped, units
from rulkit.core.names import key, split_unit
from rulkit.core.roles import Suggestion, suggest_role
from rulkit.data.checks import some
from rulkit.data.description import LABELS, STRUCTURE, Column
from rulkit.data.lives.timeline import Lost
from rulkit.data.table.guide import Guide
from rulkit.data.table.measures import (
    FEATURES,
    suggest_by_content,
    unless_a_flag,
    with_good_codes,
    with_owners,
    with_role,
    with_unit,
)
from rulkit.data.table.points import split_heading, split_tag
from rulkit.data.table.reading import Reading
from rulkit.data.table.stack import Stack
from rulkit.data.table.structure import Structure
from rulkit.errors import InputError
from rulkit.io.sheet import spelt

FILE = "{file}"
"""In the name of a bearing or a machine, this stands for the name of the file or worksheet."""
_TOTAL = r"(?i)(grand |sub)?(totals?|sum(me)?|gesamt|average|avg|mean|mittelwert|min|max)\b|#\D"


class Group(NamedTuple):
    """Rows that have the same labels. Each label is empty if the sheet has no such column."""

    rows: np.ndarray
    file: str
    machine: str
    bearing: str
    point: str
    axis: str
    tag: str
    """In a long table, the heading that the rows' value would have in a wide one."""
    unit: str


class Described(NamedTuple):
    """A sheet with the meaning of each heading and of each tag."""

    reading: Reading
    groups: list[Group]
    tags: dict[str, Column]
    columns: dict[str, Column]
    """The headings, in the sheet's order, and then the tags."""
    ignored: dict[str, str]
    """The reason for each of those that is left out."""
    notes: list[Skipped]


def describe(sheet: Stack, guide: Guide, in_folder: bool) -> Described:
    """Find a sheet's shape, then its groups of rows, and then what its columns and tags measure."""
    columns = Structure(sheet, guide)
    columns.find_facts()
    columns.find_times()
    reading = Reading(sheet, columns)
    columns.find_labels(reading.seconds)
    values, is_labelled = (
        columns.having("value"),
        columns.having("machine", "bearing", "point", "tag"),
    )
    # Without tags, the name of the measuring point is all that is known of a value.
    by_point = bool(values and columns.having("point") and not columns.having("tag", "bearing"))
    _describe_headings(columns, beside_tags=by_point or bool(columns.having("tag")))
    groups, remarks, suggestions = [], [], {}
    for group in _groups(sheet, columns):
        if is_labelled and _is_remark(group, reading):
            remarks += group.rows.tolist()
        else:
            groups.append(_tagged(group, values[0], by_point, in_folder) if values else group)
    for tag, rows in {group.tag: group.rows for group in groups if values}.items():
        suggestions[tag] = suggest_role(tag)
        if suggestions[tag].role == "feature":
            suggestions[tag] = unless_a_flag(suggestions[tag], reading.values(values[0])[rows])
    tags = _measures(suggestions, columns, True, by_point)
    every = {heading: columns[heading] for heading in sheet.frame.columns} | tags
    ignored = {h: column.reason or "" for h, column in every.items() if column.role == "ignore"}
    notes = [f"{sheet.path}: not taken as features: {some(ignored, 20)}"] if ignored else []
    if remarks:
        notes.append(
            Lost(np.array(remarks), "a total, a remark, or no bearing's row").message(sheet.place)
        )
    return Described(reading, groups, tags, every, ignored, list(map(Skipped, notes)))


def _groups(sheet: Stack, columns: Structure) -> Iterator[Group]:
    """Group the rows by their labels and, if those name no machine, by their files."""
    headings = [columns.having(role) for role in (*LABELS, "unit")]
    labels = [_filled_down(sheet.frame[heading]) for own in headings for heading in own]
    if len(set(sheet.files)) > 1 and not columns.having("machine", "bearing", "point"):
        labels.append(pl.Series(FILE, sheet.files, pl.Categorical).gather(sheet.sheet_of_row))
    if not labels:
        yield Group(np.arange(len(sheet.lines)), sheet.files[0], *[""] * len(headings))
        return
    numbered = pl.DataFrame(labels).with_row_index("{row}")
    groups = numbered.group_by(pl.exclude("{row}"), maintain_order=True).all()
    listed = groups.drop_in_place("{row}")
    pieces = np.split(listed.explode().to_numpy().astype(np.intp), np.cumsum(listed.list.len()))
    for rows, cells in zip(pieces, groups.rows(named=True), strict=False):
        texts = [
            " ".join([spelt(cells[h]) for h in own]).strip() if own else "" for own in headings
        ]
        yield Group(rows, cells.get(FILE, sheet.files[0]), *texts)


def _filled_down(cells: pl.Series) -> pl.Series:
    """A name that stands once, as in merged cells, holds for the rows below it."""
    if cells.has_nulls() and cells.drop_nulls().is_unique().all():
        return cells.fill_null(strategy="forward")
    return cells


def _is_remark(group: Group, reading: Reading) -> bool:
    """Whether rows hold no name, a total, a repeated header, or WinCC's marks of its own stops."""
    label = group.bearing or group.machine or group.point or group.tag
    if not label or label.startswith("$RT_"):
        return True
    if len(group.rows) > 1 and label not in reading.sheet.header.headings:
        return False
    return bool(re.match(_TOTAL, label) or np.isnan(reading.seconds[group.rows]).all())


def _tagged(group: Group, value: str, by_point: bool, in_folder: bool) -> Group:
    """Give a long table's group its whole tag: without its owner's name, and with its unit."""
    if by_point:
        group = group._replace(tag=group.point, point="")
    tag, (name, unit) = group.tag, split_unit(value)
    if (owner := group.bearing or group.machine) and tag.lower().startswith(owner.lower()):
        tag = re.sub(rf"^.{{{len(owner)}}}[\W_]+(?=.)", "", tag)
    elif in_folder and not (owner or tag) and split_tag(group.file)[0]:  # Each tag has a file.
        tag = group.file
    tag, unit = tag or name, group.unit or unit
    if units.kind(unit) and not split_unit(tag)[1]:
        tag = f"{tag} [{units.canonical(unit)}]"
    return group._replace(tag=tag)


def _describe_headings(columns: Structure, beside_tags: bool) -> None:
    """Describe the columns that do not give the sheet its shape."""
    sheet, suggestions = columns.sheet, {}
    for heading in sheet.frame.columns:
        if heading not in columns:
            suggestions[heading] = suggest_by_content(sheet, heading, beside_tags)
        elif columns[heading].role not in STRUCTURE:
            suggestions[heading] = Suggestion(columns[heading].role, columns[heading].reason)  # type: ignore[arg-type]
    for heading, column in _measures(suggestions, columns, False, False).items():
        is_quality = column.role == "quality"
        columns[heading] = with_good_codes(sheet, heading, column) if is_quality else column
    for name, count in Counter(map(str.lower, columns.having(*FEATURES))).most_common(1):
        if count > 1:
            raise InputError(f"{sheet.path}: has two columns named {name}")


def _measures(
    suggestions: Mapping[str, Suggestion], shape: Structure, are_tags: bool, by_point: bool
) -> dict[str, Column]:
    """Describe headings or tags, given their likely roles."""
    guide, has_machine, columns, owners = shape.guide, shape.having("machine"), {}, {}
    rows_name_bearing = shape.having("bearing", "point") and not by_point
    for heading, suggested in suggestions.items():
        if rows_name_bearing:
            owners[heading] = "", heading
        elif by_point or (are_tags and not has_machine):
            owners[heading] = split_tag(heading, suggestions, by_point)
        else:
            owners[heading] = split_heading(heading, suggestions)
        suggestion = suggested
        if rows_name_bearing and re.fullmatch("temp(eratur[ae]?)?(_[cf])?", key(heading)):
            suggestion = Suggestion("temperature", "it is the temperature in a bearing's rows")
        columns[heading] = with_role(heading, owners[heading][1], suggestion, guide)
    if guide.stated.unit:
        columns = with_unit(columns, guide.stated.unit)
    return with_owners(columns, owners, are_tags, "" if are_tags or has_machine else FILE)
