"""What a user says of a bearing in a command's options or a monitor's settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rulkit.data.lives.facts import READERS
from rulkit.errors import InputError


def bearing_fields(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Check the facts that are not None, and return them as the fields of a ``Bearing``.

    >>> bearing_fields({"shaft_rpm": 1500, "mounting": None, "alarm_above": "7 mm/s"})
    {'alarm_above': Limit(value=7.0, unit='mm/s'), 'shaft_hz': 25.0}
    """
    if unknown := facts.keys() - READERS.keys():
        raise InputError(f"{min(unknown)}: there is no such setting")
    # Each is read like a cell of runs.csv. NumPy's numbers would print with their type.
    known = {
        name: READERS[name](str(np.array(value).tolist()), name)
        for name, value in facts.items()
        if value is not None
    }
    if "shaft_rpm" in known:
        known["shaft_hz"] = known.pop("shaft_rpm") / 60
    return known
