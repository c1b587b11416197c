"""What the detector remembers of one bearing, and what it reports for each row.

Each class declares the fields of a NumPy record, which is what the compiled loop works on. The
records are saved as bytes, so a change of their fields needs a new file format and a migration.

A *level* is a set of baselines: that at which the log opened, or that after a possible start.
A *reading* is a cell on the scale on which it is judged: its logarithm, for most indicators. A
*rise* is a reading's distance from its baseline, on the scale of ln(value / baseline).
"""

from enum import IntEnum
from functools import cache
from math import inf, nan
from typing import Any, NamedTuple, Self, get_type_hints

import numpy as np
import torch

from rulkit.core import State

SAMPLES = 64
"""The size of the even sample that stands for a history of any length."""
LONGEST_WINDOW = 32
MOST_OPERATING = 4
"""The operating variables that are used: the speed, and then the first loads."""
STOPPED, WATCH, ALARM = range(3)
"""A column's grades, and the places of its limits. Place 0 holds the baseline or, among the user's
own limits, ``stopped_below``."""


class Kind(IntEnum):
    """How a column is judged."""

    AMPLITUDE = 0
    """By its multiple. It also tells whether the machine runs."""
    SHAPE = 1
    """By its multiple."""
    TEMPERATURE = 2
    SIGNED = 3
    """A column that takes both signs has no multiple, so it is judged against its own range."""
    OPERATING = 4
    UNUSED = 5


class Finding(IntEnum):
    """What a row says of the bearing."""

    LEARNING = 0
    OK = 1
    LOST_COLUMN = 2
    POSSIBLE_START = 3
    RAISED = 4
    ALARM = 5


class Problem(IntEnum):
    """Why a row cannot be judged."""

    NONE = 0
    BLANK = 1
    QUIET_AT_SPEED = 2
    LOUD_AT_REST = 3


class Motion(IntEnum):
    """What is known of a row's motion before its vibration is compared with anything."""

    UNKNOWN = 0
    STOPPED = 1
    TURNING = 2
    """By a speed or a run flag."""
    LOUD_ENOUGH = 3
    """By the user's ``stopped_below``."""


class Silence:
    """For how many rows there has been nothing to judge, now and the last time."""

    silent_rows: int
    last_silence: int


class Column(Silence):
    """One column of the table. The first fields come from its role and unit."""

    key: int
    """A checksum of its name, by which it is found again when the table's columns change."""
    kind: int
    logarithmic: bool
    may_be_signed: bool
    tells_motion: bool
    """Whether it is a speed or a run flag."""
    step: float = 1.0
    """The change of its reading that is a rise of 1."""
    still_below: float = nan
    """The reading below which the machine may be standing."""
    sound_below: float = nan
    """The reading below which a running machine is in good order."""
    harmless_below: float = -inf
    """The reading below which there is no alarm."""

    cell: float = nan
    reading: float = nan
    fresh: bool
    """Whether those two are from the current row."""
    finest_change: float = inf

    samples: np.ndarray = np.zeros(SAMPLES) + nan
    learned_rows: int
    baseline: float = nan
    """The median reading of the reference samples, at the usual operating point."""
    scatter: float
    """The rise from there to their 90th percentile."""
    lowest: float
    highest: float
    slopes: np.ndarray = np.zeros(MOST_OPERATING)
    """Against the operating variables, from the last column backwards."""
    expected: float
    """The baseline at the current operating point."""

    latest: float
    """The rise of the current row alone."""
    recent: np.ndarray = np.zeros(LONGEST_WINDOW)
    rise: float = nan
    """The running median of ``recent``."""
    noise: float
    """The mean change of ``latest`` from one row to the next."""
    limits: np.ndarray = np.zeros(3)
    evidence: np.ndarray = np.zeros(3)
    """The cumulative sum of the excess over each limit."""
    passed: np.ndarray = np.zeros(3)
    grade: int
    """The highest limit that has been passed for long enough."""
    peak: float
    calm_rows: int
    """The rows with no grade since that peak."""
    ceiling: float
    """The highest peak that has come and gone."""


class History:
    """How much has been learned of one level of the machine."""

    rows: int
    sound_rows: int
    """The rows before the current rise."""
    count: int
    """The places of ``Column.samples`` that are in use."""
    doublings: int
    """How often the stride between samples has doubled."""
    next_review: int


class RowResult:
    """What the detector reports of a row. A row that cannot be judged repeats the last."""

    finding: int
    problem: int
    """Set once the problem has lasted for longer than is usual."""
    running: bool = True
    running_s: float
    """The age without the stops."""
    indicator: int = -1
    """The column that decides."""
    value: float
    """Its running median, in its own unit."""
    damage: float = nan
    """That as a multiple of its baseline."""
    stated_limit: float
    """The user's own limit that it has passed, or NaN."""
    highest_rise: float
    calm_rows: int
    """Rows towards the end of the alarm."""
    risen: bool
    """Whether there is a rise to forecast from. The remaining fields give its course."""
    since_s: float
    rise_rows: float
    peak: float
    growth: float
    """The rise less its mean since it began."""
    flat_s: float
    """The running time since it last grew clearly."""


class Machine(Silence, RowResult):
    """One bearing as a whole. Its record begins with that of its last result."""

    rows: int
    age_s: float
    spacing_s: float
    """The mean time between recent rows."""
    enough_rows: int = 1000
    """The rows that span ``enough_days``. No count of rows needs to be higher than this."""
    level: int
    """0 for the level at which the log opened, and 1 for that after a possible start."""
    rows_at_level: int
    known_to_run: bool
    """Whether that level is known to be the running one."""
    last_overall: float = nan
    """The overall rise above level 0 in the last row that was no stop."""
    quiet_rows: int
    alarm: bool
    repaired: bool
    """Whether a repair has been recorded during this alarm."""
    rise_sum: float
    plateau: float
    """The rise when ``flat_s`` began."""


@cache
def blank(kind: type) -> Any:
    """Return a record with a class's fields, at their defaults or else zero. Do not change it."""
    types = get_type_hints(kind)
    defaults = {name: np.asarray(getattr(kind, name, types[name](0))) for name in types}
    fields = [(name, value.dtype, value.shape) for name, value in defaults.items()]
    return np.array(tuple(defaults.values()), fields)


class DetectorState(NamedTuple):
    """Arrays of records. ``histories`` and ``levels`` have a row for each ``Machine.level``."""

    machine: Any
    histories: Any
    levels: Any
    """``(2, columns)`` of :class:`Column`."""

    @classmethod
    def of(cls, state: State) -> Self:
        """Return a copy of the detector's part of a method's state, or a new one if it has none."""
        return cls._make(
            state[key].numpy(force=True).copy().view(new.dtype) if key in state else new.copy()
            for key, new in _NEW.items()
        )

    def as_dict(self) -> State:
        return {
            key: torch.from_numpy(records.view(np.uint8))
            for key, records in zip(_NEW, self, strict=True)
        }

    def with_columns(self, described: Any) -> Self:
        """Lay the state out for these columns, keeping what is known of those seen before."""
        keys = described["key"]
        known = self.levels["key"][0]
        if keys.tolist() == known.tolist():
            return self
        levels = np.tile(described, (2, 1))
        new, old = np.nonzero(keys[:, None] == known)
        levels[:, new] = self.levels[:, old]
        return self._replace(levels=levels)

    def repaired(self) -> Self:
        """Forget the fault, so that it shapes no limit. The next sound row ends the alarm."""
        histories = self.histories
        self.machine["repaired"] = self.machine["alarm"]
        self.levels[["recent", "evidence", "peak", "ceiling"]] = 0
        sound_rows = histories["sound_rows"]
        if not self.machine["known_to_run"]:  # What looked like a start may have been this fault.
            sound_rows[1] = 0
        histories["count"] = histories["count"] * sound_rows / histories["rows"].clip(1)
        histories["rows"] = sound_rows
        histories["next_review"] = 0
        return self

    def remounted(self) -> Self:
        """Forget all but the time."""
        fresh = self.of({})
        timing = ["rows", "age_s", "spacing_s", "running_s"]
        fresh.machine[timing] = self.machine[timing]
        return fresh


_NEW = {
    "forecast.machine": np.tile(blank(Machine), 1),
    "forecast.histories": np.tile(blank(History), 2),
    "forecast.levels": np.tile(blank(Column), (2, 0)),
}
