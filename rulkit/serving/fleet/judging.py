"""Stepping a model through a position's stored readings, from where the last run stopped."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from safetensors.numpy import load

from rulkit.core import State
from rulkit.core.digests import code_digest, release
from rulkit.errors import InputError
from rulkit.evaluation.results import Outcome
from rulkit.methods import inspection
from rulkit.serving import storage
from rulkit.serving.fleet.events import REMOVALS, Event
from rulkit.serving.fleet.history import History
from rulkit.serving.fleet.positions import Life, Position
from rulkit.serving.fleet.readings import Columns
from rulkit.serving.fleet.schedule import DAY_S
from rulkit.serving.fleet.statuses import with_statuses
from rulkit.serving.fleet.store import Store, packed
from rulkit.serving.model import Model

Work = list[tuple[float, str]]
"""When a bearing was repaired or its sensor remounted, and which of the two it was."""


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
        self, position: Position, events: list[Event], now: float, until: float
    ) -> list[History]:
        """Judge each life up to the key ``until``. The last is that of the bearing now fitted."""
        lives = _lives(position, events, now, until)
        if lives and any(self.store.blocks(position.id, until)):
            # The store has later rows, so a failure was not yet known.
            lives[-1].bearing = replace(lives[-1].bearing, failed=False)
        ends = [*(life.start for life in lives[1:]), until]
        work = [(e.key, e.event) for e in events if e.event in ("repaired", "remounted")]
        return [
            self._judged(History(position, life), end, work)
            for life, end in zip(lives, ends, strict=False)
        ]

    def _judged(self, history: History, end: float, work: Work) -> History:
        position = history.position
        life = history.life
        work = [(key, event) for key, event in work if life.start < key < end]
        # All that the answers depend on, besides the readings.
        inputs = ascii((self._model_digest, position.form, life, work))
        state = self._resume(history, self.store.checkpoint(position.id, life.start, end, inputs))
        resumed_at = history.last_key
        for stop in [*(key for key, _ in work), end]:
            for rows in self.store.blocks(position.id, history.last_key, stop):
                state = self._step(history, state, rows, work)
        if self.store.path and history.last_key > resumed_at:
            # A state that cannot be saved gets no checkpoint, so every run replays its history.
            with suppress(InputError):
                arrays = history.columns | {"changes": history.changes, "hours": history.hours}
                saved = inputs, packed(arrays), storage.dumps([history.reason, state])
                self.store.save_checkpoint(position.id, life.start, history.last_key, *saved)
        return history

    def _resume(self, history: History, checkpoint: tuple[bytes, bytes] | None) -> State:
        """Restore the history from a checkpoint, and return the model's state."""
        if not checkpoint or self.on_rows:
            return {}
        arrays, saved = checkpoint
        try:
            history.reason, state = storage.loads(saved, self.model.device, self.model.trusted)
        except InputError:  # The state holds a class that is not trusted.
            return {}
        columns = history.columns = load(arrays)
        history.changes = columns.pop("changes")
        history.hours = columns.pop("hours")
        return state

    def _step(self, history: History, state: State, rows: Columns, work: Work) -> State:
        keys = rows["key"]
        life = history.life
        for key, event in work:
            if state and history.last_key <= key < keys[0]:
                state = self.model.method.after_event(inspection.after_event(state, event), event)
        if not life.has_counter:
            rows["age_s"] = keys - life.start
        table = history.position.table_of(rows, life.bearing)
        outcome, state = self.model.step(state, table.to(self.model.device))
        outcome = with_statuses(outcome)
        history.extend(keys, outcome, self.chart_rows)
        if self.on_rows:
            self.on_rows(outcome)
        return state

    @cached_property
    def _model_digest(self) -> str:
        return release() + storage.digest(self.model) + code_digest(type(self.model.method))


def _lives(position: Position, events: list[Event], now: float, until: float) -> list[Life]:
    """Add a life for each replacement that the export has no life for, and name them apart."""
    lives = [replace(life) for life in position.lives if life.start < until]
    removals = {event.key for event in events if event.event in REMOVALS}
    # An end that is only a date lies at that day's last moment, but counts all day.
    if lives and (removed := lives[-1].bearing.removed_s) and removed - removed % DAY_S <= now:
        removals.add(removed)
    for start in removals - {life.start for life in lives}:
        if earlier := [life for life in lives if life.start < start]:
            lives.insert(len(earlier), Life(start, replace(earlier[-1].bearing, failed=False)))
    for number, life in enumerate(lives if lives[1:] else [], 1):
        name = life.bearing.name
        if any(later.bearing.name == name for later in lives[number:]):
            name = f"{name} life {number}"
        life.bearing = replace(life.bearing, name=name, position=position.name)
    return lives
