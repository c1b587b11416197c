"""What is kept of a life's predictions: a bounded part that serves its summary and its charts."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import torch

from rulkit.core import ACTIONS, SPEED, STATUSES, FeatureTable, Prediction
from rulkit.evaluation.results import Outcome
from rulkit.features import FAULTS, ZONES
from rulkit.serving.fleet import readings, schedule
from rulkit.serving.fleet.positions import Life, Position
from rulkit.serving.fleet.readings import Columns
from rulkit.serving.fleet.statuses import sentences

_WORDS = {"status": STATUSES, "action": ACTIONS, "fault": FAULTS, "zone": ZONES}
# Columns of ``History.changes``.
STATUS = 1
ACTION = 2


@dataclass(repr=False)
class History:
    """One life, as far as it has been judged.

    ``table`` and ``prediction`` hold all rows of a short life, and a selection of a long one's.
    """

    position: Position
    life: Life
    columns: Columns = field(default_factory=dict)
    """The rows that are kept. ``row`` is the number of each in the whole life, from 0."""
    changes: np.ndarray = field(default_factory=lambda: np.empty((0, 5)))
    """The key, status, action, fault and zone of each row in which one of those four changed."""
    hours: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    """See :func:`schedule.hourly_log`."""
    reason: str = ""
    """That of the newest row."""

    @property
    def row_count(self) -> int:
        """How many rows have been judged."""
        return int(self.columns["row"][-1]) + 1 if self.columns else 0

    @property
    def last_key(self) -> float:
        """The key up to which it has been judged."""
        return self.columns["key"][-1] if self.columns else self.life.start

    @cached_property
    def table(self) -> FeatureTable:
        """The readings of the rows that are kept."""
        return self.position.table_of(self.columns, self.life.bearing)

    @cached_property
    def prediction(self) -> Prediction:
        """The answers for those rows. A field that only some of them have is float, with NaN."""
        arrays = readings.section(self.columns, "prediction/")
        tensors: dict[str, Any] = {name: torch.from_numpy(a.T) for name, a in arrays.items()}
        return Prediction(**tensors)

    @property
    def last_running_row(self) -> int:
        """The place in ``table`` of the newest row in which the machine ran, or else the last."""
        return -1 - int(np.argmax(np.flip(self.columns.get("prediction/running", [1]))))

    def rpm(self, row: int) -> float:
        """Return the shaft's speed in a row of ``table``: as logged, as stated, or else 0."""
        logged = abs(self.table.operating[SPEED][row]) if SPEED in self.table.operating else 0
        return float(logged) if logged > 0 else 60 * (self.life.bearing.shaft_hz or 0)

    def newest(self) -> dict[str, Any]:
        """Return the newest ``status``, ``action``, ``fault`` and ``zone`` in words, or None."""
        codes = zip(_WORDS, self.changes[-1, 1:].astype(int), strict=True)
        return {name: _WORDS[name][code] if code >= 0 else None for name, code in codes}

    def since(self, column: int = STATUS) -> datetime | None:
        """Return the time from which the present status or action has held."""
        has_changed = np.diff(self.changes[:, column], prepend=-1) != 0
        return self.position.time_of(self.changes[has_changed][-1, 0])

    def has_worsened_since(self, key: float) -> bool:
        """Whether a later row has a more urgent action, a higher zone or another fault."""
        then = max(self.changes[:, 0].searchsorted(key, "right") - 1, 0)
        actions, faults, zones = self.changes[then:, ACTION:].T
        other_fault = (faults >= 0) & (faults != faults[0])
        return ((actions > actions[0]) | (zones > zones[0]) | other_fault).any()

    def extend(self, keys: np.ndarray, outcome: Outcome, most_rows: int) -> None:
        """Add the next rows, whose prediction has a status, a reason and an action."""
        new = readings.columns_of(outcome.table)
        new |= {"key": keys, "row": self.row_count + np.arange(len(keys))}
        for name, values in vars(outcome.prediction).items():
            if isinstance(values, torch.Tensor) and name != "trials":
                new[f"prediction/{name}"] = values.numpy(force=True).T
        codes = [new.get(f"prediction/{name}", np.full(len(keys), -1)) for name in _WORDS]
        rows = np.concatenate([self.changes, np.stack([keys, *codes], 1)])
        self.changes = rows[np.diff(rows[:, 1:], axis=0, prepend=np.nan).any(1)]
        self.hours = schedule.hourly_log(self.hours, new["age_s"], new.get("prediction/running", 1))
        self.columns = readings.joined([self.columns, new] if self.columns else [new])
        if len(self.columns["key"]) > most_rows:
            self._thin(most_rows // 10)
        reason, note = outcome.prediction.reason[-1], outcome.notes[-1]  # type: ignore[index]
        self.reason = sentences(reason, "" if note in reason else f"Note: {note}")

    def _thin(self, share: int) -> None:
        """Keep at most ten shares of rows, which draw much the same chart as all would.

        They are the first and the newest, the lowest and the highest of each stretch, those on both
        sides of the longest gaps, and those of the latest changes.
        """
        rows = self.columns["row"]
        keys = self.columns["key"]
        level = self.columns.get("prediction/damage", self.columns["prediction/life_fraction"])
        stretch = rows * 2 * share // self.row_count
        by_level = np.lexsort([np.nan_to_num(level), stretch])
        ends = np.flatnonzero(np.diff(stretch, append=-1))
        gaps = np.argsort(np.diff(keys) * (np.diff(rows) == 1))[-share:]
        is_kept = np.isin(keys, self.changes[-share:, 0]) | (rows >= self.row_count - 2 * share)
        is_kept[np.r_[0, by_level[ends], by_level[ends[:-1] + 1], gaps, gaps + 1]] = True
        self.columns = readings.taken(self.columns, is_kept)
