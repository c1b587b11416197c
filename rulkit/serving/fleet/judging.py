"""Stepping a model through a position's stored readings, from where the last run stopped."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from rulkit.core import State
from rulkit.core.digests import code_digest, release
from rulkit.errors import InputError
from rulkit.evaluation.results import Outcome
from rulkit.methods import inspection
from rulkit.serving import storage
from rulkit.serving.fleet import readings
from rulkit.serving.fleet.events import Event
from rulkit.serving.fleet.history import History
from rulkit.serving.fleet.positions import Life, Position
from rulkit.serving.fleet.schedule import DAY_S
from rulkit.serving.fleet.statuses import with_statuses
from rulkit.serving.fleet.store import Store
from rulkit.serving.model import Model
from rulkit.serving.packing import CannotSave


@dataclass
class Judge:
    """Applies one model to the positions of one store."""

    model: Model
    store: Store
    chart_rows: int
    """The most rows that a life's history keeps."""
    on_rows: Callable[[Outcome], None] | None = None
    """Is given the prediction for every row, so that every life is judged from its start."""

    def histories(
        self, position: Position, events: Sequence[Event], now_s: float, until_s: float
    ) -> list[History]:
        """Judge each life up to ``until_s``. The last is that of the bearing that is now fitted."""
        lives = _lives(position, events, now_s, until_s)
        if lives and any(self.store.blocks(position.number, until_s)):
            # The store has rows after until_s. A failure or a loss among them was not yet known.
            lives[-1] = Life(lives[-1].start, replace(lives[-1].bearing, failed=False))
            earlier = [loss for loss in position.skipped if (loss.age_s or 0) <= until_s]
            position = replace(position, skipped=earlier)
        ends = [*(life.start for life in lives[1:]), until_s]
        work = [event for event in events if event.event in ("repaired", "remounted")]
        return [
            self._judged(History(position, life), end, work)
            for life, end in zip(lives, ends, strict=False)
        ]

    def _judged(self, history: History, end: float, work: list[Event]) -> History:
        state = self._resume(history, end, work)
        number, resumed_at = history.position.number, history.last_key
        for block in self.store.blocks(number, resumed_at, end):
            cuts = np.searchsorted(block["key"], [event.time_s for event in work], "right").tolist()
            for first, stop in pairwise(sorted({0, *cuts, len(block["key"])})):
                state = self._step(history, state, readings.taken(block, slice(first, stop)), work)
        last = history.last_key
        if self.store.path and last > resumed_at:
            # A state that cannot be saved gets no checkpoint, so every run replays its history.
            with suppress(CannotSave):
                saved = self._inputs(history, last, work), history.to_bytes(), storage.dumps(state)
                self.store.save_checkpoint(number, history.life.start, last, *saved)
        return history

    def _resume(self, history: History, end: float, work: list[Event]) -> State:
        """Restore the history and return the state, if all that they came from is as it was."""
        checkpoint = self.store.checkpoint(history.position.number, history.life.start)
        if checkpoint is None or self.on_rows:
            return {}
        last, inputs, saved_history, state = checkpoint
        # If the checkpoint holds a class that cannot be saved or trusted, the history is replayed.
        with suppress(InputError):
            if last <= end and inputs == self._inputs(history, last, work):
                restored: State = storage.loads(state, self.model.device, self.model.trusted)
                history.restore(saved_history)
                return restored
        return {}

    def _step(
        self, history: History, state: State, rows: readings.Columns, work: list[Event]
    ) -> State:
        position, keys = history.position, rows["key"]
        for event in work:
            if state and history.last_key <= event.time_s < keys[0]:
                state = inspection.after_event(state, event.event)
                state = self.model.method.after_event(state, event.event)
        since_start_s = keys - history.life.start
        if position.stated_ages and not history.columns:
            # An hour counter goes on counting when a bearing is replaced.
            history.age_offset_s = max(0, round(rows["age_s"][0] - since_start_s[0] - 1))
        rows["age_s"] = (
            rows["age_s"] - history.age_offset_s if position.stated_ages else since_start_s
        )
        table = readings.table_of(rows, position.form, history.life.bearing, position.zoned)
        outcome, state = self.model.step(state, table.to(self.model.device))
        outcome = with_statuses(outcome, history.columns)
        history.extend(keys, outcome, self.chart_rows)
        if self.on_rows:
            self.on_rows(outcome)
        return state

    def _inputs(self, history: History, last: float, work: list[Event]) -> str:
        """Digest all that the answers up to the key ``last`` depend on, besides the readings."""
        position = history.position
        bearing = replace(history.life.bearing, name="", position="", failed=False, removed_s=None)
        applied = [(event.time_s, event.event) for event in work if event.time_s < last]
        inputs = self._model_digest, position.form, position.stated_ages, bearing, applied
        return hashlib.sha256(json.dumps(inputs, default=vars, sort_keys=True).encode()).hexdigest()

    @cached_property
    def _model_digest(self) -> str:
        return release() + storage.digest(self.model) + code_digest(type(self.model.method))


def _lives(position: Position, events: Sequence[Event], now_s: float, until_s: float) -> list[Life]:
    """Add a life for each replacement that the export has no life for, and name them apart."""
    lives = [life for life in position.lives if life.start < until_s]
    removals = [event.time_s for event in events if event.event in ("replaced", "retired")]
    # An end that is only a date lies at that day's last moment, but counts all day.
    if lives and (removed_s := lives[-1].bearing.removed_s):
        removals += [removed_s] if removed_s - removed_s % DAY_S <= now_s else []
    for start in set(removals) - {life.start for life in lives}:
        if earlier := [life for life in lives if life.start < start]:
            old = earlier[-1].bearing
            lives.insert(len(earlier), Life(start, replace(old, failed=False, fitted_s=start)))
    named = []
    for number, life in enumerate(lives, 1):
        name = life.bearing.name
        if any(later.bearing.name == name for later in lives[number:]):
            name = f"{name} life {number}"
        place = position.name if len(lives) > 1 else life.bearing.position
        named.append(Life(life.start, replace(life.bearing, name=name, position=place)))
    return named
