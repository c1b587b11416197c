"""Finding bearings that were damaged before monitoring began, and so took that for normal."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from rulkit.core import SPEED, units
from rulkit.core.roles import VIBRATION
from rulkit.serving.fleet.summary import BearingSummary

LOUDER = 2.2
"""The least multiple of its sisters' level. PRONOSTIA's healthy bearings reach 1.7."""
SPREADS = 4
"""It must also stand this many standard deviations of the sisters' log levels above them."""
UNKNOWN_SPREAD = 0.4
"""That deviation is taken to be at least this, divided by the root of the number of bearings."""
LIKE_SPEED = 1.2


def check_sisters(bearings: Sequence[BearingSummary]) -> None:
    """Put a bearing under watch if its baseline is far above those of its sisters.

    Sisters are named alike, such as ``fan 1`` and ``fan 2``. They share their condition, geometry,
    machine group, sample rate, columns and units, and about their speed.
    """
    groups: dict[Hashable, list[tuple[BearingSummary, float, float]]] = defaultdict(list)
    for summary in bearings:
        if found := _running_level(summary):
            groups[found[0]].append((summary, *found[1:]))
    for group in groups.values():
        levels, speeds = np.array([numbers for _, *numbers in group]).T
        for own, (summary, *_) in enumerate(group):
            is_sister = np.abs(np.log(speeds / speeds[own])) <= math.log(LIKE_SPEED)
            is_sister[own] = False
            gaps = levels[own] - levels[is_sister]
            if not len(gaps) or (excess := np.median(gaps)) < math.log(LOUDER):
                continue
            spread = 1.48 * np.median(np.abs(gaps - excess))
            if excess >= SPREADS * max(spread, UNKNOWN_SPREAD / math.sqrt(len(gaps) + 1)):
                why = f"Its baseline is {math.exp(excess):.1f} times that of its sister bearings"
                summary.raise_to("watch", f"{why}: it may have been damaged from the start")


def _running_level(summary: BearingSummary) -> tuple[Hashable, float, float] | None:
    """Return what its sisters share, the logarithm of its baseline, and its speed.

    None unless a speed, a run flag or ``stopped_below`` shows that the baseline is that of a
    running machine. A standby machine's level tells nothing of one on duty.
    """
    if not summary.current or summary.status == "no data":
        return None
    table, prediction = summary.current.table, summary.current.prediction
    facts, roles = table.bearing, {table.roles[name] for name in table.operating}
    if prediction.baseline is None or not (facts.stopped_below or roles & {"speed", "running"}):
        return None
    columns = {
        (name, unit): place
        for place, name in enumerate(table.names)
        if table.roles[name] == VIBRATION
        and units.kind(unit := table.units.get(name, "")) != "level"
    }
    places = list(columns.values())
    # A bearing that was loud only while it ran in is no longer so.
    levels = np.minimum(prediction.baseline.numpy().T, table.values.numpy())[:, places]
    usable = (levels > 0).all(1) & (
        True if prediction.running is None else prediction.running.numpy()
    )
    if not places or not usable.any():
        return None
    row = np.flatnonzero(usable)[-1]
    rpm = abs(float(table.operating[SPEED][row])) if SPEED in table.operating else 0
    family = re.sub(r"[\W\d_]+", "", facts.position or facts.name).casefold()
    shared = (
        family,
        facts.condition,
        facts.geometry,
        facts.machine_group,
        facts.sample_rate,
        *columns,
    )
    return shared, float(np.log(levels[row]).mean()), rpm if rpm > 0 else 60 * (facts.shaft_hz or 1)
