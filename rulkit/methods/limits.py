"""The limits that the user states, in the units of the columns to which they apply."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from rulkit.core import FeatureTable, Limit, units
from rulkit.core.bearing import LIMITS
from rulkit.core.roles import SYMPTOMS, TEMPERATURE, VIBRATION

GAUGE = "gauge"
"""The role of a raw snapshot's overall levels, to which only the user's own limits apply."""

Heading = tuple[str, str, str]
"""A column's name, role and unit."""


def feature_headings(table: FeatureTable) -> list[Heading]:
    """Return the heading of each of a table's features."""
    return [(name, table.roles[name], table.units.get(name, "")) for name in table.names]


def overall_levels(table: FeatureTable) -> dict[Heading, Tensor]:
    """Return each raw snapshot's RMS and velocity, from its loudest channel."""
    signal = table.signal or {}
    gauges = {"std": table.channels[0].unit if table.channels else "", "velocity": "mm/s"}
    return {
        (f"The overall {gauge}", GAUGE, unit): signal[gauge].nan_to_num().amax(1)
        for gauge, unit in gauges.items()
        if gauge in signal
    }


def per_column(limit: Limit | None, headings: Sequence[Heading]) -> list[float]:
    """Return a limit in the unit of each column that it applies to, and NaN for the others.

    It applies to the columns whose unit it converts to, or else to those with no unit.

    >>> per_column(Limit(212, "°F"), [("rms", "vibration", ""), ("shell", "temperature", "K")])
    [nan, 373.15]
    """
    values = [math.nan] * len(headings)
    if limit is None:
        return values
    roles = {role for _, role, _ in headings}
    if limit.unit and units.conversion(limit.unit, "K"):
        wanted = TEMPERATURE
    elif GAUGE in roles:
        wanted = GAUGE
    else:
        wanted = "feature" if roles.isdisjoint(SYMPTOMS) else VIBRATION
    unit_at = {place: unit for place, (_, role, unit) in enumerate(headings) if role == wanted}
    exact = {place: unit for place, unit in unit_at.items() if unit and limit.unit}
    for candidates in exact, unit_at:
        for place, unit in candidates.items():
            scale, offset = units.conversion(limit.unit, unit) or (math.nan, 0)
            values[place] = limit.value * scale + offset
        if not all(map(math.isnan, values)):
            break
    return values


def passed(limit: Limit | None, table: FeatureTable) -> np.ndarray:
    """Mark the rows in which any column is above a limit."""
    levels = overall_levels(table)
    cells = np.column_stack([x.numpy(force=True) for x in (table.values, *levels.values())])
    limits = np.array(per_column(limit, [*feature_headings(table), *levels]))
    return np.asarray((cells > limits).any(1))


def unapplied(table: FeatureTable) -> list[str]:
    """Return a sentence for each of the bearing's limits that applies to no column."""
    headings = [*feature_headings(table), *overall_levels(table)]
    return [
        f"The limit {name} of {in_words(limit)} is not applied, as no column has such a unit"
        for name in LIMITS
        if (limit := getattr(table.bearing, name)) and np.isnan(per_column(limit, headings)).all()
    ]


def in_words(limit: Limit) -> str:
    """Return a limit as the user would write it."""
    return f"{limit.value:g} {limit.unit}".strip()
