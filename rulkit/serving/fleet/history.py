"""What is kept of a life's predictions: a bounded part that serves its summary and its charts."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load

from rulkit.core import STATUSES, FeatureTable, Prediction
from rulkit.core.prediction import ACTIONS
from rulkit.evaluation.results import Outcome
from rulkit.features import FAULTS, ZONES
from rulkit.serving.fleet import readings, schedule
from rulkit.serving.fleet.positions import Life, Position
from rulkit.serving.fleet.readings import Columns, as_array
from rulkit.serving.fleet.statuses import sentences
from rulkit.serving.fleet.store import packed

_CODES = {"status": STATUSES, "action": ACTIONS, "fault": FAULTS, "zone": ZONES}
_INDICES = (*_CODES, "state", "indicator")


@dataclass
class History:
    """One life, as far as it has been judged.

    ``table`` and ``prediction`` hold all rows of a short life, and a selection of a long one's.
    """

    position: Position = field(repr=False)
    life: Life
    columns: Columns = field(default_factory=dict, repr=False)
    changes: np.ndarray = field(default_factory=lambda: np.empty((0, 5)), repr=False)
    """The key, status, action, fault and zone of each row in which one of those four changed."""
    hours: np.ndarray = field(default_factory=lambda: np.empty((0, 2)), repr=False)
    """See :func:`schedule.hourly_log`."""
    reason: str = ""
    """That of the newest row."""
    age_offset_s: int = 0
    """How far the ages that the files state lie above the bearing's own."""

    @property
    def rows(self) -> np.ndarray:
        """The number of each kept row in the whole life, from 0."""
        return self.columns["row"]

    @property
    def row_count(self) -> int:
        return int(self.rows[-1]) + 1 if self.columns else 0

    @property
    def last_key(self) -> float:
        return float(self.columns["key"][-1]) if self.columns else self.life.start

    @cached_property
    def table(self) -> FeatureTable:
        position = self.position
        return readings.table_of(self.columns, position.form, self.life.bearing, position.zoned)

    @cached_property
    def prediction(self) -> Prediction:
        found: dict[str, Any] = {}
        for name, values in readings.section(self.columns, "prediction/").items():
            if name in _INDICES:
                values = np.where(np.isnan(values), -1, values).astype(int)
            elif name in ("alarm", "running"):
                values = values == 1
            found[name] = torch.from_numpy(values.T)
        return Prediction(**found)

    def newest(self, name: str) -> Any:
        """Return the newest ``status``, ``action``, ``fault`` or ``zone`` in words, or None."""
        code = int(self.changes[-1, 1 + list(_CODES).index(name)])
        return _CODES[name][code] if code >= 0 else None

    def since_key(self, name: str = "status") -> float:
        """Return the key of the row from which the present ``status`` or ``action`` has held."""
        keys, codes = self.changes[:, 0], self.changes[:, 1 + list(_CODES).index(name)]
        return float(keys[np.diff(codes, prepend=-1) != 0][-1])

    def time_of(self, key: float) -> datetime | None:
        position = self.position
        return None if position.clock == "none" else schedule.to_datetime(key, position.zoned)

    def has_worsened_since(self, time_s: float) -> bool:
        """Whether a later row has a more urgent action, a higher zone or another fault."""
        then = max(np.searchsorted(self.changes[:, 0], time_s, "right") - 1, 0)
        actions, faults, zones = self.changes[then:, 2:].T
        other_fault = (faults >= 0) & (faults != faults[0])
        return bool(((actions > actions[0]) | (zones > zones[0]) | other_fault).any())

    def extend(self, keys: np.ndarray, outcome: Outcome, most_rows: int) -> None:
        """Add the next rows, whose prediction has a status, a reason and an action."""
        prediction, note = outcome.prediction, outcome.notes[-1]
        new = readings.columns_of(outcome.table)
        new |= {"key": keys, "row": self.row_count + np.arange(len(keys))}
        for name, values in vars(prediction).items():
            if isinstance(values, torch.Tensor) and name != "trials":
                new[f"prediction/{name}"] = as_array(values).T
        unknown = np.full(len(keys), -1)
        codes = [new.get(f"prediction/{name}", unknown) for name in _CODES]
        rows = np.concatenate([self.changes, np.stack([keys, *codes], 1)])
        self.changes = rows[np.diff(rows[:, 1:], axis=0, prepend=np.nan).any(1)]
        running = new.get("prediction/running", np.ones(len(keys), bool))
        self.hours = schedule.hourly_log(self.hours, new["age_s"], running)
        self.columns = readings.joined([self.columns, new]) if self.columns else new
        if len(self.rows) > most_rows:
            self.columns = readings.taken(self.columns, _telling_rows(self.columns, most_rows))
        reason = prediction.reason[len(keys) - 1] if prediction.reason else ""
        self.reason = sentences(reason, "" if note in reason else f"Note: {note}")

    def to_bytes(self) -> bytes:
        text = np.frombuffer(json.dumps([self.reason, self.age_offset_s]).encode(), np.uint8)
        return packed(self.columns | {"changes": self.changes, "hours": self.hours, "text": text})

    def restore(self, data: bytes) -> None:
        self.columns = load(data)
        self.changes, self.hours = self.columns.pop("changes"), self.columns.pop("hours")
        self.reason, self.age_offset_s = json.loads(self.columns.pop("text").tobytes())


def _telling_rows(columns: Columns, most: int) -> np.ndarray:
    """Choose at most so many rows to draw.

    They are the first, the newest, the lowest and the highest of each stretch, and those on both
    sides of the longest gaps and of the latest stops and changes of status.
    """
    rows, share = columns["row"], most // 10
    level = np.nan_to_num(columns.get("prediction/damage", columns["prediction/life_fraction"]))
    stretch = rows * (2 * share) // (rows[-1] + 1)
    by_level = np.lexsort([level, stretch])
    ends = np.flatnonzero(np.diff(stretch, append=-1))
    gaps = np.diff(columns["age_s"]) * (np.diff(rows) == 1)
    edges = [np.argsort(gaps)[-share // 2 :]]
    for name in ("prediction/status", "prediction/running"):
        edges.append(np.flatnonzero(np.diff(columns.get(name, rows[:1])))[-share // 2 :])
    before = np.concatenate(edges)
    newest = np.arange(len(rows) - 2 * share, len(rows))
    extremes = by_level[np.append(ends, ends[:-1] + 1)]
    return np.unique(np.concatenate([[0], extremes, before, before + 1, newest]))
