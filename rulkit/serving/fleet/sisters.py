"""Finding bearings that were damaged before monitoring began, and so took that for normal."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from rulkit.core import units
from rulkit.core.roles import VIBRATION
from rulkit.serving.fleet.history import History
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
        if summary.current and (found := _running_level(summary.current)):
            shared, level, rpm = found
            groups[shared].append((summary, level, rpm))
    for group in groups.values():
        levels, speeds = np.array([numbers for _, *numbers in group]).T
        for own, (summary, level, rpm) in enumerate(group):
            is_sister = np.abs(np.log(speeds / rpm)) <= math.log(LIKE_SPEED)
            is_sister[own] = False
            gaps = level - levels[is_sister]
            if not len(gaps) or (excess := np.median(gaps)) < math.log(LOUDER):
                continue
            spread = 1.48 * np.median(np.abs(gaps - excess))
            if excess >= SPREADS * max(spread, UNKNOWN_SPREAD / math.sqrt(len(gaps) + 1)):
                why = f"Its baseline is {math.exp(excess):.1f} times that of its sister bearings"
                summary.raise_to("watch", f"{why}: it may have been damaged from the start")


def _running_level(life: History) -> tuple[Hashable, float, float] | None:
    """Return what its sisters share, the logarithm of its baseline, and its speed.

    None unless a speed, a run flag or ``stopped_below`` shows that the baseline is that of a
    running machine. A standby machine's level tells nothing of one on duty.
    """
    table = life.table
    baseline = life.prediction.baseline
    facts = life.life.bearing
    if baseline is None or not (
        facts.stopped_below or {"speed", "running"} & {*table.roles.values()}
    ):
        return None
    columns = {
        (name, unit): place
        for place, name in enumerate(table.names)
        if table.roles[name] == VIBRATION
        and units.kind(unit := table.units.get(name, "")) != "level"
    }
    # A bearing that was loud only while it ran in is no longer so.
    row = life.last_running_row
    level = float(baseline[:, row].minimum(table.values[row])[[*columns.values()]].log().mean())
    if not math.isfinite(level):
        return None
    family = re.sub(r"[\W\d_]+", "", life.position.name).casefold()
    shared = family, facts.condition, facts.geometry, facts.machine_group, facts.sample_rate
    return (*shared, *columns), level, life.rpm(row) or 1
