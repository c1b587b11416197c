"""Describing what a table measures: the role, the unit, the name and the bearing of each column."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rulkit.core import units
from rulkit.core.names import feature_name, key, stem
from rulkit.core.roles import OPERATING, SYMPTOMS, Suggestion, suggest_role, suggest_unit
from rulkit.data.description import Column, column_line, merged
from rulkit.data.lives.facts import to_number
from rulkit.data.matching import distinct_names
from rulkit.data.table.guide import FEATURES
from rulkit.data.table.points import (
    FILE,
    POSITION,
    machine_in,
    names_a_place,
    split_heading,
    split_tag,
)
from rulkit.data.table.structure import Structure, words_in
from rulkit.errors import InputError
from rulkit.io.cells import BAD, SWITCH
from rulkit.io.sheet import Sheet, spelt

_QUALITY_WORDS = r"(^|_)(quality|validity|dataintegrity|status|q)(_?(code|flag|detail))?(_|$)"
_OTHER_KINDS = {"velocity": "vel|v_?rms", "acceleration": "acc|[ag]_?rms", "displacement": "disp"}


def describe_headings(shape: Structure, beside_tags: bool) -> None:
    """Describe the columns that do not give the sheet its shape."""
    sheet = shape.sheet
    suggestions = {h: _suggest_by_content(sheet, h, beside_tags) for h in shape.free()}
    for heading in shape.having(*FEATURES, *OPERATING):
        suggestions[heading] = suggest_role(heading)
    shape |= describe_measures(suggestions, shape)
    for heading in shape.having("quality"):
        subject = re.sub(_QUALITY_WORDS, "_", key(heading)).strip("_")
        own = [h for h in shape if f"{stem(h)}_".startswith(f"{subject}_") and h != heading]
        good = shape[heading].good or _good_codes(sheet, heading)
        shape[heading] = merged(shape[heading], Column(good=good, applies_to=own or None))


def _suggest_by_content(sheet: Sheet, heading: str, beside_tags: bool) -> Suggestion:
    """Suggest a column's role from its heading, as far as its cells agree."""
    suggestion = suggest_role(heading)
    is_numeric = sheet.is_numeric(heading)
    is_status = re.search("stat(us|e)", key(heading))
    words = words_in(sheet.frame[heading]) if is_status or not is_numeric else set()
    if is_status and words & {"stop", "stopped", "off", "idle"}:
        return Suggestion("running", "it says when the machine stands still")
    if is_status and any(word.startswith(("good", "bad", "192", "0x8")) for word in words):
        return Suggestion("quality", "it says which values are good")
    if suggestion.role == "quality":
        is_graded = is_numeric and sheet.frame[heading].n_unique() > 16
        return Suggestion("ignore", "it holds a grade, and no codes") if is_graded else suggestion
    # A symptom without numbers keeps its role, since its sensor may come back in a later export.
    is_switch = suggestion.role in OPERATING and words & SWITCH.keys()
    if not (is_numeric or is_switch or suggestion.role in SYMPTOMS):
        return Suggestion("ignore", "it holds no numbers")
    if beside_tags and suggestion.role in FEATURES:
        return Suggestion("ignore", "it stands beside the values of the tags")
    return (
        unless_a_flag(heading, sheet.numbers(heading))
        if suggestion.role == "feature"
        else suggestion
    )


def unless_a_flag(heading: str, values: np.ndarray) -> Suggestion:
    """Suggest a role, but leave out an unknown flag (-1 for unknown) or a count of the rows."""
    suggestion = suggest_role(heading)
    values = values[np.isfinite(values)]
    if suggestion.role != "feature" or len(values) < 20:
        return suggestion
    is_flag = np.isin(values, (-1, 0, 1)).all() or (np.diff(values) == 1).mean() > 0.9
    return Suggestion("ignore", "it is a flag, or counts the rows") if is_flag else suggestion


def _good_codes(sheet: Sheet, heading: str) -> list[float | str] | None:
    """Return None if the cells speak for themselves, as ``Good`` and ``Bad Comm`` do."""
    cells = {spelt(cell).lower() for cell in sheet.frame[heading].unique()}
    codes = sorted(cell for cell in cells if not re.match(f"{BAD}|good|gut|ok|$", cell))
    if any(192 <= to_number(code) <= 255 for code in codes):
        return ["192-255"]  # In OPC, the quality codes from 192 to 255 mean good.
    if {"0", "1", "false", "true"} & cells and re.search("(?<!in)valid|good", key(heading)):
        return [1, "true"]
    if len(codes) > 1:
        raise InputError(
            f"{sheet.path}: the column {heading} holds the codes [{', '.join(codes[:16])}],"
            " and does not say which are good",
            line=f"{column_line(heading, good=codes[:1])}, with the codes that your system calls"
            ' good; or role = "ignore"',
        )
    return None


def describe_measures(
    suggestions: Mapping[str, Suggestion], shape: Structure, tags: str = ""
) -> dict[str, Column]:
    """Describe headings, or else ``tags`` of the kind ``tag`` or ``point``, given likely roles."""
    guide, has_machine, columns, owners = shape.guide, shape.having("machine"), {}, {}
    rows_name_bearing = shape.having("bearing", "point") and tags != "point"
    for heading, suggestion in suggestions.items():
        role, reason = suggestion
        if rows_name_bearing:
            owners[heading] = "", heading
            if re.fullmatch("temp(eratur[ae]?)?(_[cf])?", key(heading)):
                role = "temperature"
                reason = "it is the temperature in a bearing's rows"
        elif tags == "point" or (tags and not has_machine):
            owners[heading] = split_tag(heading, suggestions, tags == "point")
        else:
            owners[heading] = split_heading(heading, suggestions)
        suggested = Column(role, suggest_unit(heading) or None, reason=reason)
        columns[heading] = column = merged(guide.given(heading, owners[heading][1]), suggested)
        is_listed = guide.listed.keys() & {stem(heading), stem(owners[heading][1])}
        if guide.lists_features and not is_listed and column.role in FEATURES:
            columns[heading] = replace(column, role="ignore", reason="it is not listed")
    if guide.stated.unit:
        give_unit(columns, guide.stated.unit)
    _give_owners(columns, owners, bool(tags), "" if tags or has_machine else FILE)
    return columns


def give_unit(columns: dict[str, Column], unit: str) -> None:
    """Give the unit of all vibration to the levels that state none and are not of another kind.

    A table's only feature is such a level too.
    """
    kinds = "|".join(words for kind, words in _OTHER_KINDS.items() if kind != units.kind(unit))
    features = {heading: column for heading, column in columns.items() if column.role in FEATURES}
    for heading, column in features.items():
        is_level = column.role == "vibration" or (column.role, len(features)) == ("feature", 1)
        is_other = re.search(rf"(?<![a-z])({kinds})|env|temp|ratio(?!n)|factor|freq", key(heading))
        if is_level and not (column.unit or is_other):
            columns[heading] = replace(column, role="vibration", unit=suggest_unit(heading, unit))


def _give_owners(
    columns: dict[str, Column], owners: Mapping[str, tuple[str, str]], are_tags: bool, prefix: str
) -> None:
    """Give each column its bearing or its machine, and its name there.

    Only the best evidence in the sheet makes a bearing: vibration, or else a bearing's temperature,
    or else any number. Headings, unlike tags, are split only if they name several bearings.
    ``prefix`` goes before an owner that names no machine of its own.
    """
    by_rank = (("vibration", "shape"), ("temperature",), ("feature",))
    ranked = ([h for h in columns if columns[h].role in roles] for roles in by_rank)
    leaders = next(filter(None, ranked), [])
    bearings = {owners[heading][0] for heading in leaders if are_tags or names_a_place(heading)}
    for heading, name in zip(columns, distinct_names(columns), strict=True):
        column = columns[heading]
        (owner, measure) = owners[heading]
        if owner and (are_tags or len(bearings - {""}) > 1):
            has_position = column.role in SYMPTOMS and re.search(POSITION, owner)
            suggested = _placed(heading, owner, measure, owner in bearings or has_position, prefix)
        elif owner and names_a_place(heading):
            # State that the column belongs to the file's only bearing. The store remembers that, so
            # the column stays there if a later export names a second bearing.
            suggested = Column(name=name, bearing="", machine="")
        else:
            suggested = Column(name=None if are_tags or name == feature_name(heading) else name)
        if column.role != "ignore":
            columns[heading] = merged(column, suggested)
    # Tags such as VT-101 are all called value. Those that the user gives one bearing stay apart.
    nameless = {heading: c.bearing for heading, c in columns.items() if c.name == "value"}
    uses = Counter({stem(heading): bearing for heading, bearing in nameless.items()}.values())
    for heading, bearing in nameless.items():
        if uses[bearing] > 1:
            columns[heading] = replace(columns[heading], name=feature_name(heading))


def _placed(heading: str, owner: str, measure: str, is_bearing: object, prefix: str) -> Column:
    if not (machine := machine_in(heading, owner)):
        owner = f"{prefix} {owner}".strip()
        machine = prefix if prefix and is_bearing else re.sub(rf"[\W_]*{POSITION}$", "", owner)
    if is_bearing:
        return Column(name=feature_name(measure), bearing=owner, machine=machine or None)
    # The rest of the owner tells this column from the machine's others.
    name = f"{key(owner.removeprefix(machine))}_{feature_name(measure)}".lstrip("_")
    return Column(name=name, machine=machine or None)
