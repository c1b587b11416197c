"""Vibration channels, and telling which of one recording's are which of another's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from rulkit.core import units
from rulkit.errors import InputError

_FILLER = re.compile(r"acc(el(eration|erometer)?)?|vib(ration)?s?|signals?")


@dataclass(frozen=True)
class Channel:
    """One vibration sensor. Its name or unit is empty where the files do not tell it."""

    name: str = ""
    unit: str = ""
    placed: bool = field(default=False, compare=False)
    """Whether its place was chosen, so that it may stand for a sensor of quite another name."""


def _words(text: str) -> str:
    """Spell a name one way, with a space on either side of each word."""
    words = re.findall(r"[^\W\d_]+|\d+", text.casefold())
    return "".join(f" {word} " for word in words if not _FILLER.fullmatch(word))


def _order_by_name(
    have: Sequence[Channel], want: Sequence[Channel], subject: str, other: str, *owners: str
) -> list[int]:
    """Match the names as they are, or else without the bearings' names and words like ``accel``."""
    places = list(range(len(want)))
    is_shared = False
    bearings = re.compile("|".join(map(_words, owners)))
    for spell in (str.casefold, _words, lambda name: bearings.sub("", _words(name))):
        ours, theirs = ([spell(channel.name) for channel in side] for side in (have, want))
        if ours == theirs:
            return places
        if all(ours.count(name) == theirs.count(name) == 1 for name in theirs):
            return list(map(ours.index, theirs))
        is_shared |= any(
            name in theirs and name != facing for name, facing in zip(ours, theirs, strict=False)
        )
    if len(have) == len(want) and any(one.placed for one in (*have, *want)) and not is_shared:
        return places
    had, wanted = (", ".join(channel.name for channel in side) for side in (have, want))
    message = f"{subject} has the channels {had}, but {other} has {wanted}"
    if owners:
        message += "; to say which is which, list them in order under columns in runs.csv"
    raise InputError(message)


def matching(
    have: Sequence[Channel], want: Sequence[Channel], subject: str, other: str, *owners: str
) -> tuple[list[int], list[float]]:
    """Return each wanted channel's place among those at hand, and the factor to its unit.

    Channels go by name, and by place only where one side has no names. The message of a refusal
    starts with ``subject``, and calls the wanted side ``other``. ``owners`` name the
    bearings, if the two sides belong to different ones.

    >>> have = Channel("Rear", "g"), Channel("Front", "g")
    >>> matching(have, [Channel("front", "m/s²"), Channel("rear")], "pump", "the model")
    ([1, 0], [9.80665, 1.0])
    """
    if all(channel.name for channel in (*have, *want)):
        order = _order_by_name(have, want, subject, other, *owners)
    elif len(have) == len(want):
        order = list(range(len(want)))
    else:
        raise InputError(f"{subject} has {len(have)} channels, but {other} has {len(want)}")
    factors = []
    for place, wanted in zip(order, want, strict=True):
        name = have[place].name or "a channel"
        unit = have[place].unit
        if not (change := units.conversion(unit, wanted.unit)):
            raise InputError(f"{subject} has {name} in {unit}, but {other} has it in {wanted.unit}")
        factors.append(change[0])
    return order, factors
