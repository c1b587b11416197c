"""What the detector remembers of one bearing, and what it reports for each row.

Each class declares the fields of a NumPy record, which is what the compiled loop works on. The
records are saved as bytes, so a change of their fields needs a new file format and a migration.

A *reading* is a cell on the scale on which it is judged: its logarithm, for most indicators. A
*rise* is a reading's distance from its baseline, on the scale of ln(value / baseline).
"""

from enum import IntEnum
from functools import cache
from math import inf, nan
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from rulkit.core import State

SAMPLES = 64
"""The size of the even sample that stands for a history of any length."""
LONGEST_WINDOW = 32
MOST_OPERATING = 4
"""The operating variables that are used: the speed, and then the first loads."""


class Kind(IntEnum):
    """How a column is judged."""

    AMPLITUDE = 0
    """By its multiple. It also tells whether the machine runs."""
    SHAPE = 1
    """By its multiple."""
    TEMPERATURE = 2
    SIGNED = 3
    """By its distance from the baseline in either direction, against its own scatter."""
    OPERATING = 4
    UNUSED = 5


class Finding(IntEnum):
    """What a row says of the bearing."""

    OK = 0
    LEARNING = 1
    LOST_COLUMN = 2
    POSSIBLE_START = 3
    RAISED = 4
    ALARM = 5


class Problem(IntEnum):
    """Why a row cannot be judged."""

    NONE = 0
    BLANK = 1
    ZERO = 2
    REPEATED = 3
    QUIET_AT_SPEED = 4
    LOUD_AT_REST = 5


class Said(IntEnum):
    """What is known of a row's motion before its vibration is compared with anything."""

    NOTHING = 0
    STOPPED = 1
    TURNING = 2
    """By a speed or a run flag."""
    LOUD_ENOUGH = 3
    """By the user's ``stopped_below``."""


class Facts:
    """What a column's role and unit say of it. The levels are readings, or NaN if unknown."""

    key: int = 0
    """A checksum of its name, by which it is found again when the table's columns change."""
    kind: int = 0
    may_be_signed: bool = False
    is_speed: bool = False
    linear_step: float = 0.0
    """If the reading is the cell itself, the change that counts as a rise of 1. Else zero."""
    still_below: float = nan
    """Below this, the machine may be standing."""
    sound_below: float = nan
    """Below this, a running machine is in good order."""
    harmless_below: float = nan
    """Below this, there is no alarm."""


class Silence:
    """For how many rows there has been nothing to judge, now and the last time."""

    silent_rows: int = 0
    last_silence: int = 0


class Column(Silence, Facts):
    """One column of the table."""

    cell: float = nan
    """The last cell that was not blank."""
    reading: float = nan
    fresh: bool = False
    """Whether the current row has a reading."""
    finest_change: float = inf
    samples: np.ndarray = np.full(SAMPLES, nan)
    learned_rows: int = 0
    baseline: float = nan
    """The median reading of the reference samples, at the usual operating point."""
    scatter: float = 0.0
    """The rise from there to their 90th percentile."""
    slopes: np.ndarray = np.zeros(MOST_OPERATING)
    lowest: float = nan
    highest: float = nan
    """The range in which an operating variable has been seen."""
    expected: float = nan
    """The baseline at the current operating point."""
    latest: float = nan
    """The rise of the current row alone."""
    recent: np.ndarray = np.zeros(LONGEST_WINDOW)
    judged_rows: int = 0
    rise: float = nan
    """The running median of ``recent``."""
    noise: float = 0.0
    """The mean change of ``latest`` from one row to the next."""
    watch_rise: float = nan
    alarm_rise: float = nan
    """The limits."""
    watch_evidence: float = 0.0
    alarm_evidence: float = 0.0
    """The cumulative sums of the excess over each limit."""
    watch: bool = False
    alarm: bool = False
    """Whether each limit has been passed for long enough."""
    calm_rows: int = 0
    peak: float = 0.0
    ceiling: float = 0.0
    """The highest ``peak`` that has come and gone."""


class Context:
    """What comes with a row besides its cells."""

    age_s: float = 0.0
    said: int = Said.NOTHING
    stated: int = Finding.OK
    """The finding by the user's own limits."""
    quorum: int = 1
    """How many columns must pass a limit."""


class History:
    """How much has been learned of one level of the machine."""

    rows: int = 0
    sound_rows: int = 0
    """The rows before the current rise."""
    count: int = 0
    """The places of ``Column.samples`` that are in use."""
    stride: int = 1
    """One row in so many is sampled."""
    next_review: int = 0


class Verdict:
    """What the detector reports of a row. A row that cannot be judged repeats the last."""

    finding: int = Finding.LEARNING
    problem: int = Problem.NONE
    """Set once the problem has lasted for longer than is usual."""
    running: bool = True
    running_s: float = 0.0
    """The age without the stops."""
    indicator: int = -1
    """The column that decides."""
    value: float = nan
    """Its running median, in its own unit."""
    damage: float = nan
    """That as a multiple of its baseline."""
    highest_rise: float = 0.0
    """Of any one column."""
    calm_rows: int = 0
    """Rows towards the end of the alarm."""
    risen: bool = False
    """Whether there is a rise to forecast from. The remaining fields give its course."""
    since_s: float = 0.0
    rise_rows: float = 0.0
    peak: float = 0.0
    growth: float = 0.0
    """The rise less its mean since it began."""
    flat_s: float = 0.0
    """The running time since it last grew clearly."""


class Machine(Silence, Verdict):
    """The bearing as a whole. Its record begins with that of its last verdict."""

    layout: int = 0
    """A checksum of the columns' facts."""
    rows: int = 0
    age_s: float = 0.0
    spacing_s: float = 0.0
    """The mean time between rows."""
    unjudged_s: float = 0.0
    """The running time since the last row that was judged, without long gaps in the record."""
    level: int = 0
    """0 for the level at which the log opened, and 1 for that after a possible start."""
    rows_at_level: int = 0
    known_to_run: bool = False
    """Whether that level is known to be the running one."""
    last_overall: float = nan
    """The last row's overall rise above level 0."""
    quiet_rows: int = 0
    alarm: bool = False
    repaired: bool = False
    rise_sum: float = 0.0
    plateau: float = 0.0
    """The rise when ``flat_s`` began."""


@cache
def blank(kind: type) -> Any:
    """Return a record with the fields and defaults that a class declares. Do not change it."""
    names = [name for base in kind.__mro__[-2::-1] for name in base.__annotations__]
    defaults = {name: np.asarray(getattr(kind, name)) for name in names}
    fields = [(name, value.dtype, value.shape) for name, value in defaults.items()]
    return np.array(tuple(defaults.values()), fields)


class DetectorState(NamedTuple):
    """Arrays of records. ``histories`` and ``columns`` have a row for each ``Machine.level``."""

    machine: Any
    histories: Any
    columns: Any

    @classmethod
    def new(cls) -> Self:
        """The state before any row or column is known."""
        return cls(*(np.tile(blank(kind), shape) for kind, shape in _NEW))

    @classmethod
    def of(cls, state: State) -> Self:
        """Return a copy of the detector's part of a method's state."""
        if _KEYS[0] not in state:
            return cls.new()
        parts = zip(_KEYS, _NEW, strict=True)
        return cls(*(state[k].numpy(force=True).copy().view(blank(r).dtype) for k, (r, _) in parts))

    def as_dict(self) -> State:
        pairs = zip(_KEYS, self, strict=True)
        return {key: torch.from_numpy(records.view(np.uint8)) for key, records in pairs}

    def with_columns(self, described: Any, layout: int) -> Self:
        """Lay the state out for these columns, keeping what is known of those seen before."""
        if self.machine["layout"][0] == layout:
            return self
        columns, facts = np.tile(described, (2, 1)), list(Facts.__annotations__)
        new, old = np.nonzero(described["key"][:, None] == self.columns["key"][0])
        columns[:, new] = self.columns[:, old]
        for level in columns:  # A column that has proved to be signed stays so.
            unsigned = level["kind"] != Kind.SIGNED
            level[facts][unsigned] = described[facts][unsigned]
        self.machine["layout"], self.histories["next_review"] = layout, 0
        return self._replace(columns=columns)

    def repaired(self) -> Self:
        """Forget the fault, so that it shapes no limit. The next sound row ends the alarm."""
        self.machine["repaired"] = self.machine["alarm"]
        self.columns[["recent", "watch_evidence", "alarm_evidence", "peak", "ceiling"]] = 0
        histories = self.histories
        histories["count"] = (
            histories["count"] * histories["sound_rows"] / histories["rows"].clip(1)
        )
        histories["rows"], histories["next_review"] = histories["sound_rows"], 0
        return self

    def remounted(self) -> Self:
        """Forget all but the time."""
        fresh, clock = self.new(), ["rows", "age_s", "spacing_s", "running_s"]
        fresh.machine[clock] = self.machine[clock]
        return fresh


_KEYS = [f"forecast.{name}" for name in DetectorState._fields]
_NEW = (Machine, 1), (History, 2), (Column, (2, 0))
