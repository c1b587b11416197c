"""Grouping a sheet's rows by the labels that say whose they are."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rulkit.core.names import split_unit
from rulkit.data.description import LABELS
from rulkit.data.table.headings import with_unit
from rulkit.data.table.points import FILE, split_tag
from rulkit.data.table.structure import Structure
from rulkit.io.sheet import spelt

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


def find_groups(
    shape: Structure, files: Sequence[str], seconds: np.ndarray
) -> tuple[list[Group], list[int]]:
    """Group the rows by their labels and, if those name no machine, by their ``files``.

    Also return the rows that are no bearing's, such as totals.
    """
    headings = [shape.having(role) for role in (*LABELS, "unit")]
    labels = [_filled_down(shape.frame[heading]) for own in headings for heading in own]
    if len(files) > 1 and not shape.having("machine", "bearing", "point"):
        labels.append(pl.Series(FILE, files, pl.Categorical)[shape.sheet.file_of(slice(None))])
    is_labelled = shape.having("machine", "bearing", "point", "tag")
    text_of = cache(spelt)
    groups = []
    remarks = []
    for cells, rows in _rows_by_label(labels, len(seconds)):
        texts = [" ".join([text_of(cells[h]) for h in own]).strip() for own in headings]
        group = Group(rows, cells.get(FILE, files[0]), *texts)
        if is_labelled and _is_remark(group, shape, seconds):
            remarks += rows.tolist()
        else:
            groups.append(group)
    return groups, remarks


def _rows_by_label(
    labels: list[pl.Series], count: int
) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """Yield each combination of labels, by heading, with the rows that have it."""
    if all(cells.eq_missing(cells[0]).all() for cells in labels):
        yield {cells.name: cells[0] for cells in labels}, np.arange(count)
        return
    numbered = pl.DataFrame(labels).with_row_index("{row}")
    groups = numbered.group_by(pl.exclude("{row}"), maintain_order=True).all()
    listed = groups.drop_in_place("{row}")
    pieces = np.split(listed.explode().to_numpy().astype(np.intp), np.cumsum(listed.list.len()))
    yield from zip(groups.rows(named=True), pieces, strict=False)


def _filled_down(cells: pl.Series) -> pl.Series:
    """A name that heads a block, as in merged cells, holds for the rows below it.

    That is so if most cells are empty, or if no name stands twice.
    """
    empty = cells.null_count()
    is_merged = empty and (empty >= cells.count() or cells.drop_nulls().is_unique().all())
    return cells.fill_null(strategy="forward") if is_merged else cells


def _is_remark(group: Group, shape: Structure, seconds: np.ndarray) -> bool:
    """Whether rows hold no name, a total, a repeated header, or WinCC's marks of its own stops."""
    label = group.bearing or group.machine or group.point or group.tag
    if not label or label.startswith("$RT_"):
        return True
    if len(group.rows) > len(shape.sheet.paths) and label not in shape:
        return False
    is_total = len(group.rows) == 1 and re.match(_TOTAL, label)
    return bool(is_total or np.isnan(seconds[group.rows]).all())


def tagged(group: Group, value: str, by_point: bool, in_folder: bool) -> Group:
    """Give a long table's group its whole tag: without its owner's name, and with its unit."""
    if by_point:
        group = group._replace(tag=group.point, point="")
    tag = group.tag
    (name, unit) = split_unit(value)
    if (owner := group.bearing or group.machine) and tag.lower().startswith(owner.lower()):
        tag = re.sub(rf"^.{{{len(owner)}}}[\W_]+(?=.)", "", tag)
    elif in_folder and not (owner or tag) and split_tag(group.file)[0]:  # Each tag has a file.
        tag = group.file
    return group._replace(tag=with_unit(tag or name, group.unit or unit))
