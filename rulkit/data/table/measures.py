"""Describing what a table measures: the role, the unit, the name and the bearing of each column."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rulkit.core import units
from rulkit.core.names import feature_name, key
from rulkit.core.roles import OPERATING, SYMPTOMS, Suggestion, suggest_role, suggest_unit
from rulkit.data.description import Column, column_line, merged
from rulkit.data.lives.facts import to_number
from rulkit.data.matching import distinct_names, is_among, stem
from rulkit.data.table.guide import Guide
from rulkit.data.table.points import POSITION, machine_in, names_a_place
from rulkit.data.table.reading import BAD
from rulkit.data.table.structure import words_in
from rulkit.errors import InputError
from rulkit.io.cells import SWITCH
from rulkit.io.sheet import Sheet, spelt

FEATURES = (*SYMPTOMS, "feature")
_QUALITY_WORDS = r"(^|_)(quality|validity|dataintegrity|status|q)(_?(code|flag|detail))?(_|$)"
_OTHER_KINDS = {"velocity": "vel|v_?rms", "acceleration": "acc|[ag]_?rms", "displacement": "disp"}


def suggest_by_content(sheet: Sheet, heading: str, beside_tags: bool) -> Suggestion:
    """Suggest a column's role from its heading, as far as its cells agree."""
    suggestion, is_numeric = suggest_role(heading), sheet.is_numeric(heading)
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
    if suggestion.role == "feature":
        return unless_a_flag(suggestion, sheet.numbers(heading))
    return suggestion


def unless_a_flag(suggestion: Suggestion, values: np.ndarray) -> Suggestion:
    """Leave out an unknown column that is a flag (-1 for unknown), or that counts the rows."""
    has_decimals = (np.floor(values[:20]) < values[:20]).any()
    if has_decimals or len(values := values[np.isfinite(values)]) < 20:
        return suggestion
    if np.isin(values, (-1, 0, 1)).all() or (np.diff(values) == 1).mean() > 0.9:
        return Suggestion("ignore", "it is a flag, or counts the rows")
    return suggestion


def with_good_codes(sheet: Sheet, heading: str, column: Column) -> Column:
    """Say which codes of a quality column are good, and which columns it speaks of."""
    subject = re.sub(_QUALITY_WORDS, "_", key(heading)).strip("_")
    own = [
        h for h in sheet.frame.columns if f"{stem(h)}_".startswith(f"{subject}_") and h != heading
    ]
    good = column.good if column.good is not None else _good_codes(sheet, heading)
    return merged(column, Column(good=good, applies_to=own or None))


def _good_codes(sheet: Sheet, heading: str) -> list[float | str] | None:
    """Return None if the cells speak for themselves, as ``Good`` and ``Bad Comm`` do."""
    cells = {spelt(cell).lower() for cell in sheet.frame[heading].unique()}
    codes = sorted(cell for cell in cells if cell and not re.match(f"{BAD}|good|gut|ok", cell))
    if any(192 <= to_number(code) <= 255 for code in codes):
        return ["192-255"]  # In OPC, the quality codes from 192 to 255 mean good.
    if {"0", "1", "false", "true"} & set(codes) and re.search("(?<!in)valid|good", key(heading)):
        return [1, "true"]
    if len(codes) > 1:
        raise InputError(
            f"{sheet.path}: the column {heading} holds the codes [{', '.join(codes[:16])}],"
            " and does not say which are good",
            line=f'{column_line(heading, good=codes[:1])}; or role = "ignore"',
        )
    return None


def with_role(heading: str, measure: str, suggestion: Suggestion, guide: Guide) -> Column:
    """Give a column its role and its unit.

    The lists of columns come first, then the description, and then the suggestion. The lists may
    name the whole heading, or the ``measure`` that is left of it without its owner.
    """
    role, reason = suggestion
    column = merged(
        guide.given(heading), Column(role, suggest_unit(heading) or None, reason=reason)
    )
    if is_among(heading, guide.operating) or is_among(measure, guide.operating):
        role = column.role if column.role in OPERATING else "load"
        return replace(column, role=role, reason="it is listed as operating data")
    is_listed = is_among(heading, guide.features) or is_among(measure, guide.features)
    if is_listed and column.role not in FEATURES:
        role = role if role in FEATURES else "feature"
        return replace(column, role=role, reason="it is listed as a feature")
    if guide.features and not is_listed and column.role in FEATURES:
        return replace(column, role="ignore", reason="it is not among the listed columns")
    return column


def with_unit(columns: Mapping[str, Column], unit: str) -> dict[str, Column]:
    """Give the unit of all vibration to the levels that state none and are not of another kind.

    A table's only feature is such a level too.
    """
    kinds = "|".join(words for kind, words in _OTHER_KINDS.items() if kind != units.kind(unit))
    features = [heading for heading in columns if columns[heading].role in FEATURES]
    roles = ("vibration", "feature") if len(features) == 1 else ("vibration",)
    return dict(columns) | {
        heading: replace(column, role="vibration", unit=suggest_unit(heading, unit))
        for heading, column in columns.items()
        if column.role in roles
        and not column.unit
        and not re.search(rf"(?<![a-z])({kinds})|env|temp|ratio(?!n)|factor|freq", key(heading))
    }


def with_owners(
    columns: Mapping[str, Column],
    owners: Mapping[str, tuple[str, str]],
    are_tags: bool,
    prefix: str,
) -> dict[str, Column]:
    """Give each column its bearing or its machine, and its name there.

    Only the best evidence in the sheet makes a bearing: vibration, or else a bearing's temperature,
    or else any number. Headings, unlike tags, are split only if they name several bearings.
    ``prefix`` goes before an owner that names no machine of its own.
    """
    by_rank = (("vibration", "shape"), ("temperature",), ("feature",))
    ranked = ([h for h in columns if columns[h].role in roles] for roles in by_rank)
    leaders = next(filter(None, ranked), [])
    bearings = {owners[heading][0] for heading in leaders if are_tags or names_a_place(heading)}
    found = dict(columns)
    for heading, name in zip(columns, distinct_names(columns), strict=True):
        column, (owner, measure) = columns[heading], owners[heading]
        if owner and (are_tags or len(bearings - {""}) > 1):
            is_bearing = owner in bearings or (
                column.role in SYMPTOMS and re.search(POSITION, owner)
            )
            suggested = _placed(heading, owner, feature_name(measure), bool(is_bearing), prefix)
        elif owner and names_a_place(heading):
            # State that the column belongs to the file's only bearing. The store remembers that, so
            # the column stays there if a later export names a second bearing.
            suggested = Column(name=name, bearing="", machine="")
        else:
            suggested = Column(name=None if are_tags or name == feature_name(heading) else name)
        if column.role != "ignore":
            found[heading] = merged(column, suggested)
    return found


def _placed(heading: str, owner: str, name: str, is_bearing: bool, prefix: str) -> Column:
    if not (machine := machine_in(heading, owner)):
        owner = f"{prefix} {owner}".strip()
        machine = prefix if prefix and is_bearing else re.sub(rf"[\W_]*{POSITION}$", "", owner)
    if is_bearing:
        return Column(name=name, bearing=owner, machine=machine or None)
    # The rest of the owner tells this column from the machine's others.
    name = f"{key(owner.removeprefix(machine))}_{name}".lstrip("_")
    return Column(name=name, machine=machine or None)
