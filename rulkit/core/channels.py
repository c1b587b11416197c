"""Vibration channels, and telling which of one recording's are which of another's."""

import re
import unicodedata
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


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", unicodedata.normalize("NFKC", text).casefold())


def _keys(channels: Sequence[Channel], owners: Sequence[str], loose: bool) -> list[str]:
    """Spell names one way. ``loose`` drops the bearing's own name, and words like ``accel``."""
    keys = [" ".join(_words(channel.name)) for channel in channels]
    for owner in owners if loose else ():
        keys = [f" {key} ".replace(f" {' '.join(_words(owner))} ", " ") for key in keys]
    return [
        " ".join(w for w in key.split() if not (loose and _FILLER.fullmatch(w))) for key in keys
    ]


def _order(have: Sequence[Channel], want: Sequence[Channel], owners: Sequence[str]) -> list[int]:
    named = all(channel.name for channel in (*have, *want))
    shared = False
    for loose in (False, True) if named else ():
        ours, theirs = _keys(have, owners, loose), _keys(want, owners, loose)
        if ours == theirs:
            return list(range(len(want)))
        if len(set(theirs)) == len(theirs) and all(ours.count(key) == 1 for key in theirs):
            return [ours.index(key) for key in theirs]
        shared |= any(k in theirs and theirs[i : i + 1] != [k] for i, k in enumerate(ours))
    placed = any(channel.placed for channel in (*have, *want))
    by_place = not named or (placed and not shared)
    return list(range(len(want))) if by_place and len(have) == len(want) else []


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
    if have == want:
        return list(range(len(want))), [1.0] * len(want)
    if not (order := _order(have, want, owners)):
        if not all(channel.name for channel in (*have, *want)):
            raise InputError(f"{subject} has {len(have)} channels, but {other} has {len(want)}")
        ours, theirs = (", ".join(channel.name for channel in side) for side in (have, want))
        message = f"{subject} has the channels {ours}, but {other} has {theirs}"
        if owners:
            message += "; to say which is which, list them in order under columns in runs.csv"
        raise InputError(message)
    factors = []
    for place, wanted in zip(order, want, strict=True):
        unit = have[place].unit
        if (factor := units.factor(unit, wanted.unit) if unit and wanted.unit else 1.0) is None:
            raise InputError(
                f"{subject} has {have[place].name or 'a channel'} in {unit}, but {other} has it"
                f" in {wanted.unit}"
            )
        factors.append(factor)
    return order, factors
