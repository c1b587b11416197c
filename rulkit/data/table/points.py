"""Whose a tag or a heading is: ``P-101 Motor DE H`` is an axis of a bearing of a machine."""

import re
from collections.abc import Collection

from rulkit.core.names import split_unit

FILE = "{file}"
"""In the name of a bearing or a machine, this stands for the name of the file or worksheet."""
_EDGE = r"(?:(?<![A-Za-z])|(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
"""Where a word starts or ends, also in camel case."""
# V101 is a machine, and A is more often the first of several machines than the axial direction.
_AXIS = r"[xyzhv](?!-?\d\d)|(?<=\d_)a(?=_)|(?<=de[ _.-])a"
_AXIS += "|horiz[a-z]*|vert[a-z]*|axial|radial|r[hv]|ax"  # French routes end in RH, RV and AX.
_MEASURE = (
    rf"{_EDGE}(?i:{_AXIS}|axis|direction|vib[a-z]*|vel(ocity)?|acc(el[a-z]*)?|disp[a-z]*|[avg]?rms"
    r"|peak|pk|kurt[a-z]*|crest|skew[a-z]*|env[a-z]*|std|overall|band|[hl]f|temp[a-z]*|speed|rpm|hz"
    r"|freq[a-z]*|load|torque|current|amps|power|flow|running|batt[a-z]*|rssi|mean|avg|max|min"
    rf"|schwing[a-z]*|beschleunigung|drehzahl|strom){_EDGE}"
)
_KIND = "fan|pumpe?|motor|gearbox|compressor|blower|mill|turbine|conveyor|machine"
POSITION = (
    rf"{_EDGE}(?i:n?de|[io]b|(non[ _-]?)?drive[ _-]end|(in|out)board|(bearing|brg)[ _-]?\d+"
    rf"|(?-i:(?<= )[AB]S)){_EDGE}"
)
"""Where a bearing sits. German plants write AS and BS for the drive end and the other."""
_NUMBERED_MACHINE = (
    rf"(?i:{_KIND})[ _-]?(\d+[A-Z]?|[A-G])(?![^\W_])"
    r"|(?<![A-Za-z])([A-Z]-?\d{3,}[A-Z]?|[MP]\d)(?![^\W_])"
)
_LABELS = r"(.*?)\s*\{(.*[:=].*)\}"
"""Dashboards head a column ``v_rms {machine="fan"}``."""
_CLEAR_PLACE = (
    rf"{_NUMBERED_MACHINE}|{_LABELS}|(?i:{_KIND}).*{POSITION}|(?i:(bearing|brg)[ _-]?\d)"
    rf"|({POSITION}.*|(?i:{_KIND})[ _.-]){_EDGE}(?i:{_AXIS}){_EDGE}"
)
_ROUTE_CODE = r"[A-Z][IO](?=[HVA]$)|\d+(?=[HVA][VAED]\d?$)"
"""``MIH`` is a motor's inboard bearing, horizontally, and ``1HV`` bearing 1's velocity."""
_INSTRUMENT = r"(?!\d*[-_]?[FIJLPS][IT]C?[-_ ]?\d{3})(\d+[-_]?)?[A-Za-z]{2,}[-_ ]?\d+[A-Z]?"
"""A tag such as ``VT-101``, but not that of a process transmitter, such as ``PT-101``."""


def split_tag(tag: str, others: Collection[str] = (), is_point: bool = False) -> tuple[str, str]:
    """Return whose a tag is, if it says, and what it measures.

    A final ``A`` is the axial direction if the ``others`` have an ``H`` or a ``V`` in its place.
    The name of a measuring point is always that of a bearing, up to the measure at its end.

    >>> [split_tag(t) for t in ("fan.vel.rms", "Site/P101_DE_RMS.PV", "h_rms (mm/s)", "VT-101")]
    [('fan', 'vel.rms'), ('Site/P101_DE', 'RMS'), ('', 'h_rms (mm/s)'), ('VT-101', 'value')]
    >>> split_tag("Inlet A", ["Inlet H"], is_point=True), split_tag('rms {machine="fan"}')
    (('Inlet', 'A'), ('fan', 'rms'))
    """
    if is_point and (code := re.match(_ROUTE_CODE, split_unit(tag)[0])):
        return code[0], tag[code.end() :]
    if labelled := re.match(_LABELS, tag):
        return " ".join(re.findall(r"[:=]\s*\"?([^\",]+)", labelled[2])), labelled[1] or "value"
    twins = (re.sub(rf"(.*){_EDGE}A{_EDGE}", rf"\g<1>{axis}", tag) for axis in "HV")
    twin = next((twin for twin in twins if twin != tag and twin in others), tag)
    name = re.sub(r"(?i)(?<=.)[./:](pv|cv|f_cv|val|value)$", "", split_unit(twin)[0])
    cut = re.search(rf"({_MEASURE}[\W_]*)*$", name).start()  # type: ignore[union-attr]
    if not is_point:
        cut = _end_of_owner(name, cut)
    measure = tag[cut : len(name)].lstrip("./\\:|_- ") or "value"
    return tag[:cut].rstrip("./\\:|_- "), measure + tag[len(split_unit(tag)[0]) :]


def _end_of_owner(name: str, last_measures: int) -> int:
    """The owner is the path up to its last step, and what that step says of a place."""
    path = len(re.findall(r"(?s)^(?:.*[./\\:|](?=.))?", name[: last_measures + 1])[0])
    step = name[path:]
    if measure := re.search(_MEASURE, step):
        place = rf"\d|{POSITION}" if path else rf"\d|{POSITION}|(?i:{_KIND}|bearing)"
        return path + measure.start() if re.search(place, step[: measure.start()]) else path
    if places := list(re.finditer(f"{_NUMBERED_MACHINE}|{POSITION}", step)):
        return path + places[-1].end()
    # VT-101 measures a bearing of its own, but fan.ch1 does not.
    is_instrument = re.fullmatch(_INSTRUMENT, step) and (not path or re.search(r"\d{3}", step))
    return len(name) if is_instrument else path


def names_a_place(heading: str) -> bool:
    """Whether a heading clearly names a machine or a measuring point, unlike ``ch1_rms``.

    >>> [names_a_place(h) for h in ("Pump 2", "Motor DE rms", "NDE V", "ch1_rms", "de_rms")]
    [True, True, True, False, False]
    """
    return bool(re.search(_CLEAR_PLACE, heading))


def split_heading(heading: str, others: Collection[str]) -> tuple[str, str]:
    """Split a heading like a tag, but only if it names a machine or a part of one."""
    owner, measure = split_tag(heading, others)
    is_owned = names_a_place(heading) or re.search(f"(?i:{_KIND})|{POSITION}", owner)
    return (owner, measure) if is_owned else ("", heading)


def machine_in(heading: str, owner: str) -> str:
    """Return the start of an owner's name that names one machine among others, if any does.

    >>> machine_in("ID FAN A BEARING X", "ID FAN A BEARING"), machine_in("Motor DE H", "Motor DE")
    ('ID FAN A', '')
    """
    if re.match(_LABELS, heading):
        return owner
    return owner[: machine.end()] if (machine := re.search(_NUMBERED_MACHINE, owner)) else ""


def split_point(point: str, others: Collection[str]) -> tuple[str, str]:
    """Return the bearing and the axis of a measuring point. Either may be empty.

    >>> [split_point(point, ["1H"]) for point in ("Motor DE V", "1A", "Load side", "X")]
    [('Motor DE', 'V'), ('1', 'A'), ('Load side', ''), ('', 'X')]
    """
    bearing, axis = split_tag(point, others, is_point=True)
    return (bearing, axis) if re.match(rf"(?i)({_AXIS}|a|[hva][vaed]\d?)\b", axis) else (point, "")
