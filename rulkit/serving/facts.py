"""What a user says of a bearing in a command's options or a monitor's settings."""

from collections.abc import Mapping
from typing import Any

from rulkit.data.checks import check_geometry, is_positive
from rulkit.data.lives.facts import to_limit
from rulkit.errors import InputError


def bearing_fields(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Check the facts that are not None, and return them as the fields of a ``Bearing``.

    >>> bearing_fields({"shaft_rpm": 1500, "mounting": None, "alarm_above": "7 mm/s"})
    {'alarm_above': Limit(value=7.0, unit='mm/s'), 'shaft_hz': 25.0}
    """
    known = {name: value for name, value in facts.items() if value is not None}
    check_geometry(known.get("geometry"))
    for name, value in known.items():
        if name in ("shaft_rpm", "sample_rate", "expected_life_s") and not is_positive(value):
            raise InputError(f"{name}={value}: expected a positive number")
        if name in ("stopped_below", "watch_above", "alarm_above"):
            known[name] = to_limit(str(value), name)
        if name in ("geometry", "fault_orders"):
            known[name] = (*map(float, value), 0.0)[:4]  # The contact angle may be left out.
    if "shaft_rpm" in known:
        known["shaft_hz"] = known.pop("shaft_rpm") / 60
    return known
