"""What a column is used for. This is the only place that reads meaning from a column's name."""

import re
from functools import lru_cache
from typing import NamedTuple

from rulkit.core import units

VIBRATION, SHAPE, TEMPERATURE = "vibration", "shape", "temperature"
SYMPTOMS = (VIBRATION, SHAPE, TEMPERATURE)
"""The roles of the columns that can show damage."""
OPERATING = ("speed", "load", "running")
"""The roles of the columns that say how the machine is run. They are never symptoms."""
ROLES = (*SYMPTOMS, *OPERATING, "quality", "feature", "ignore")

_WORDS = {
    SHAPE: r"kurt|crest|impulse|clearance",
    VIBRATION: r"rms|vib|\bvel|\bacc|peak|band|env",
    TEMPERATURE: r"temp",
    "speed": r"speed|rpm",
    "running": r"^running$",
    "load": r"load|torque|current|power",
}


class Suggestion(NamedTuple):
    """A column's likely role, and the reason in words."""

    role: str
    reason: str


@lru_cache(maxsize=4096)
def suggest_role(name: str, unit: str = "") -> Suggestion:
    """Suggest the role of a column that has none, from its unit and then from its name.

    >>> suggest_role("Outside RMS", "mm/s").role, suggest_role("h_kurtosis").role
    ('vibration', 'shape')
    """
    if units.kind(unit) in units.VIBRATION:
        return Suggestion(VIBRATION, f"its unit is {unit}")
    for role, words in _WORDS.items():
        if found := re.search(words, name.replace("_", " ").casefold()):
            return Suggestion(role, f"its name has the word {found[0]}")
    return Suggestion("feature", "neither its unit nor its name says what it measures")
