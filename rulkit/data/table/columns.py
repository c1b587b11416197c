"""Describing what a table measures: the role, the unit, the name and the bearing of each column."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulkit.core import units
from rulkit.core.names import feature_name, key
from rulkit.core.roles import OPERATING, SYMPTOMS, Suggestion, suggest_role, suggest_unit
from rulkit.data.description import Column, Description, column_line, merged
from rulkit.data.matching import distinct_names, is_among, stem
from rulkit.data.table.points import POSITION, machine_in, names_a_part, names_a_place, split_tag
from rulkit.data.table.structure import is_label, words_in
from rulkit.errors import InputError
from rulkit.io.sheet import Sheet

FILE = "{file}"
"""In the name of a bearing or a machine, this stands for the name of the file or worksheet."""
SWITCH = dict.fromkeys(["on", "true", "yes", "run", "running", "active", "ein"], 1.0)
SWITCH |= dict.fromkeys(["off", "false", "no", "stop", "stopped", "idle", "inactive", "aus"], 0.0)
_QUALITY_WORDS = r"(^|_)(quality|validity|dataintegrity|status|q)(_?(code|flag|detail))?(_|$)"
_OTHER_KINDS = {"velocity": "vel|v_?rms", "acceleration": "acc|[ag]_?rms", "displacement": "disp"}
_NOTHING = Column()


@dataclass(frozen=True)
class Guide:
    """What the user has said of the columns, and what earlier data has settled."""

    stated: Description
    remembered: Mapping[str, Column]
    features: Sequence[str]
    operating: Sequence[str]
    """The settings ``columns`` and ``operating``."""

    @cached_property
    def _by_key(self) -> dict[str, Column]:
        columns = {key(heading): column for heading, column in self.stated.columns.items()}
        if self.stated.time.column:
            columns[key(self.stated.time.column)] = Column("time")
        return columns

    def stated_of(self, heading: str) -> Column:
        """Return the user's word on a heading, which they may give in any case or without a unit."""
        found = self.stated.columns.get(heading) or self._by_key.get(key(heading))
        column = found or self._by_key.get(stem(heading), _NOTHING)
        return replace(column, reason="the description says so") if column.role else column

    def given(self, heading: str) -> Column:
        """Return the user's word, and under it what is remembered."""
        earlier = self.remembered.get(heading, _NOTHING)
        # One sensor's name tells no rows apart, but may come to when a second sensor is fitted.
        if not earlier.role or (earlier.role == "ignore" and is_label(heading)):
            return self.stated_of(heading)
        return merged(self.stated_of(heading), replace(earlier, reason="as in earlier data"))

    def is_listed(self, heading: str) -> bool:
        """Whether either list of columns has this one."""
        return is_among(heading, (*self.features, *self.operating))


def suggest_by_content(sheet: Sheet, place: int, is_long: bool) -> Suggestion:
    """Suggest the role of one of a sheet's columns from its heading, as far as its cells agree."""
    heading = sheet.header.headings[place]
    suggestion, is_numeric = suggest_role(heading), sheet.is_numeric(place)
    is_status = re.search("stat(us|e)", key(heading))
    words = words_in(sheet.column(place)) if is_status or not is_numeric else set()
    if is_status and words & {"stop", "stopped", "off", "idle"}:
        return Suggestion("running", "it says when the machine stands still")
    if is_status and any(word.startswith(("good", "bad", "192")) for word in words):
        return Suggestion("quality", "it says which values are good")
    if suggestion.role == "quality":
        is_graded = is_numeric and sheet.column(place).n_unique() > 16
        return Suggestion("ignore", "it holds a grade, and no codes") if is_graded else suggestion
    if not is_numeric and not (suggestion.role in OPERATING and words & SWITCH.keys()):
        return Suggestion("ignore", "it holds no numbers")
    if is_long and suggestion.role not in OPERATING:
        return Suggestion("ignore", "it stands beside the values of the tags")
    return suggestion


def describe_quality(sheet: Sheet, place: int, given: Column) -> Column:
    """Say which codes of a quality column are good, and which columns it speaks of."""
    headings, good = sheet.header.headings, given.good
    subject = re.sub(_QUALITY_WORDS, "_", key(headings[place])).strip("_")
    own = [h for h in headings if h != headings[place] and f"{stem(h)}_".startswith(f"{subject}_")]
    codes = np.unique(sheet.numbers(place)) if good is None else np.empty(0)
    codes = codes[np.isfinite(codes)]
    if ((codes >= 192) & (codes <= 255)).any():
        good = ["192-255"]  # As OPC counts.
    elif re.search("valid", key(headings[place])) and len(codes):
        good = [1]
    elif len(codes) > 1:
        raise InputError(
            f"{sheet.path}: the column {headings[place]} holds the codes"
            f" {', '.join(f'{code:g}' for code in codes)}, and does not say which are good",
            line=f'{column_line(headings[place], good=[int(codes[0])])}, or role = "ignore"',
        )
    return merged(given, Column(good=good, applies_to=own if subject and own else None))


def describe_measures(
    suggestions: Mapping[str, Suggestion],
    values: Callable[[str], np.ndarray],
    guide: Guide,
    owners: Mapping[str, tuple[str, str]],
) -> dict[str, Column]:
    """Describe the measured headings or tags of one sheet, given their likely roles.

    ``values`` returns the numbers of one, and ``owners`` has whose each is and what it measures.
    """
    roles = {
        heading: _with_role(heading, suggestion, values, guide, owners[heading][1])
        for heading, suggestion in suggestions.items()
    }
    unsaid = [h for h, column in roles.items() if column.role in (*SYMPTOMS, "feature")]
    return {
        h: _with_unit(h, column, guide.stated.unit, unsaid == [h]) for h, column in roles.items()
    }


def _with_role(
    heading: str,
    suggestion: Suggestion,
    values: Callable[[str], np.ndarray],
    guide: Guide,
    measure: str,
) -> Column:
    """The lists of columns come first, then the description, and then the suggestion."""
    column, (role, reason) = guide.given(heading), suggestion
    if not column.role and role == "feature" and _is_flag_or_count(values(heading)):
        role, reason = "ignore", "it is a flag of 0 and 1, or counts the rows"
    column = merged(column, Column(role, suggest_unit(heading) or None, reason=reason))
    is_feature = is_among(heading, guide.features) or is_among(measure, guide.features)
    is_symptom = column.role in (*SYMPTOMS, "feature")
    if is_among(heading, guide.operating) or is_among(measure, guide.operating):
        role = column.role if column.role in OPERATING else "load"  # type: ignore[assignment]
        return replace(column, role=role, reason="it is listed as operating data")
    if is_feature and not is_symptom:
        role = suggestion.role if suggestion.role in SYMPTOMS else "feature"
        return replace(column, role=role, reason="it is listed as a feature")
    if guide.features and is_symptom and not is_feature:
        return replace(column, role="ignore", reason="it is not among the listed columns")
    return column


def _is_flag_or_count(values: np.ndarray) -> bool:
    if (values[:20] % 1 > 0).any() or len(values := values[np.isfinite(values)]) < 20:
        return False
    return bool(np.isin(values, (0, 1)).all() or (np.diff(values) == 1).mean() > 0.9)


def _with_unit(heading: str, column: Column, unit: str | None, is_alone: bool) -> Column:
    """Give the unit of all vibration to a level that states none and is not of another kind."""
    if column.unit or not unit:
        return column
    others = "|".join(words for kind, words in _OTHER_KINDS.items() if kind != units.kind(unit))
    if re.search(rf"(?<![a-z])({others})|env|temp|ratio(?!n)|factor|freq", key(heading)):
        return column
    if is_alone and column.role == "feature":
        column = replace(column, role="vibration", reason=f"its unit is stated as {unit}")
    return (
        replace(column, unit=suggest_unit(heading, unit)) if column.role == "vibration" else column
    )


def find_owners(
    headings: Sequence[str], as_tags: bool, is_point: bool
) -> dict[str, tuple[str, str]]:
    """Split each heading into whose it is and what it measures.

    Any tag may name its owner. A heading does only if it clearly names a machine or a part.
    """
    others = set(headings)
    owners = {heading: split_tag(heading, others, is_point) for heading in headings}
    return {
        heading: pair
        if as_tags or names_a_place(heading) or names_a_part(pair[0])
        else ("", heading)
        for heading, pair in owners.items()
    }


def with_owners(
    columns: Mapping[str, Column],
    owners: Mapping[str, tuple[str, str]],
    guide: Guide,
    as_tags: bool,
    prefix: str,
) -> dict[str, Column]:
    """Give each column its bearing or its machine, and its name there.

    Only the best evidence in the sheet makes a bearing: vibration, or else a bearing's temperature,
    or else any number. Headings, unlike tags, are split only if they name several bearings.
    ``prefix`` goes before an owner that names no machine of its own.
    """
    by_rank = (("vibration", "shape"), ("temperature",), ("feature",))
    leading = ([h for h in columns if columns[h].role in roles] for roles in by_rank)
    leaders = next(filter(None, leading), [])
    if not as_tags and len({owners[h][0] for h in leaders if names_a_place(h)} - {""}) < 2:
        owners = {heading: ("", heading) for heading in columns}
    bearings, found = {owners[heading][0] for heading in leaders}, {}
    whole_names = dict(zip(columns, distinct_names(columns), strict=True))
    for heading, column in columns.items():
        owner, measure = owners[heading]
        # What is remembered is complete, so a later heading cannot move it to another bearing.
        if column.role != "ignore" and not guide.remembered.get(heading, _NOTHING).role:
            is_bearing = owner in bearings or (
                column.role in SYMPTOMS and re.search(POSITION, owner)
            )
            name = feature_name(measure) if as_tags or owner else whole_names[heading]
            column = merged(column, _placed(heading, owner, name, bool(is_bearing), prefix))
        found[heading] = column
    return found


def _placed(heading: str, owner: str, name: str, is_bearing: bool, prefix: str) -> Column:
    machine = machine_in(heading, owner)
    if owner and not machine:
        machine = prefix or (re.sub(rf"[\W_]*{POSITION}$", "", owner) if is_bearing else "")
        owner = f"{prefix} {owner}".strip()
    if is_bearing:
        return Column(
            name=None if name == feature_name(heading) else name,
            bearing=owner or None,
            machine=machine if machine not in ("", owner) else None,
        )
    if machine not in ("", prefix):  # The rest of the owner tells it from the machine's others.
        owner, name = machine, f"{key(owner.removeprefix(machine))}_{name}".lstrip("_")
    return Column(name=None if name == feature_name(heading) else name, machine=owner or None)
