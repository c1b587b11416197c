"""A place in a machine, the bearings that followed one another in it, and its stored readings."""

import math
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from rulkit.core import Bearing, FeatureTable, Run, Skipped
from rulkit.core.bearing import Limit
from rulkit.errors import InputError
from rulkit.serving.fleet import readings
from rulkit.serving.fleet.readings import Form, as_array
from rulkit.serving.fleet.store import Store


class Life(NamedTuple):
    """One bearing. Its rows are those whose keys lie above ``start``, up to the next life's."""

    start: float
    bearing: Bearing


@dataclass
class Delivery:
    """What an export holds of one life."""

    run: Run | FeatureTable
    keys: np.ndarray
    fingerprints: np.ndarray
    new: np.ndarray
    """Which rows the store lacks, or holds in another version."""
    table: FeatureTable | InputError | None = None
    """The features of those rows, less any that could not be read."""

    @property
    def life(self) -> Life:
        return Life(float(self.keys[0]) - float(self.run.age_s[0]), self.run.bearing)


@dataclass
class Position:
    """What is remembered of a position besides its readings."""

    number: int
    """Identifies its readings in the store."""
    name: str
    clock: str
    """``UTC``, ``local`` for a logger's wall clock, or ``none`` if its rows have only ages."""
    lives: list[Life] = field(default_factory=list)
    form: Form = field(default_factory=dict)
    stated_ages: bool = False
    """Whether its ages come from the files, as from an hour counter, and not from its times."""
    skipped: list[Skipped] = field(default_factory=list)
    """What the last export lost of the newest life, with keys in place of ages."""

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        lives = [Life(start, _bearing_from_json(facts)) for start, facts in saved["lives"]]
        return replace(cls(**saved), lives=lives, skipped=[Skipped(*s) for s in saved["skipped"]])

    @property
    def zoned(self) -> bool:
        return self.clock == "UTC"

    @property
    def names(self) -> set[str]:
        """Its own name, and those of its bearings."""
        return {self.name, *(life.bearing.name for life in self.lives)}

    def updated(self, deliveries: list[Delivery], store: Store) -> Self:
        """Store an export's new rows, and return the position as it is with that export."""
        first, newest = deliveries[0], deliveries[-1]
        self._require_same("clock", self.clock, clock_of(first.run))
        position = replace(self)
        if self.clock == "none" and first.new.all():
            # Without times, only the rows tell a new bearing from the one that had its name.
            before = store.blocks(self.number, -math.inf, math.nextafter(first.keys[0], 0))
            if not any(before):
                store.forget(self.number)
                position.lives, position.form = [], {}
        for delivery in deliveries:
            position._store_rows(delivery, store)
            position.stated_ages |= _has_stated_ages(delivery.run)
        position.lives = _joined_lives(position.lives, deliveries)
        losses = (newest.table if isinstance(newest.table, FeatureTable) else newest.run).skipped
        last_key, last_age_s = float(newest.keys[-1]), float(newest.run.age_s[-1])
        position.skipped = [
            loss._replace(age_s=loss.age_s and last_key + (loss.age_s - last_age_s))
            for loss in losses
        ]
        if not position.form:
            raise InputError(losses[-1].message)
        return position

    def _store_rows(self, delivery: Delivery, store: Store) -> None:
        table = delivery.table
        if isinstance(table, InputError):
            raise table
        if table is None or not len(table):
            return
        places = np.searchsorted(as_array(delivery.run.age_s), as_array(table.age_s))
        rows = readings.columns_of(table)
        rows |= {"key": delivery.keys[places], "fingerprint": delivery.fingerprints[places]}
        self.form = self._joined_form(readings.form_of(table))
        store.add(self.number, rows, whole_export=bool(delivery.new.all()))

    def _joined_form(self, form: Form) -> Form:
        """Go on using a table's columns that this export lacks, unless more are left out now."""
        if not self.form:
            return form
        self._require_same("number of channels", len(self.form["channels"]), len(form["channels"]))
        for name, unit in form["units"].items():
            self._require_same(f"unit of {name}", self.form["units"].get(name) or unit, unit)
        if not form["channels"] and set(form["ignored"]) <= set(self.form["ignored"]):
            for kind, other in ("names", "operating"), ("operating", "names"):
                kept = [name for name in self.form[kind] if name not in form[other]]
                form[kind] = list(dict.fromkeys([*kept, *form[kind]]))
        return form | {kind: self.form[kind] | form[kind] for kind in ("units", "roles")}

    def _require_same(self, what: str, stored: object, exported: object) -> None:
        if stored != exported:
            raise InputError(
                f"{self.name}: the {what} is {exported}, but {stored} in the store; read the data"
                " as before, or start another store"
            )


def clock_of(run: Run | FeatureTable) -> str:
    if run.time_s is None:
        return "none"
    return "UTC" if run.zoned else "local"


def _has_stated_ages(run: Run | FeatureTable) -> bool:
    if run.time_s is None:
        return True
    steps = np.diff(as_array(run.time_s))
    return bool((np.abs(np.diff(as_array(run.age_s)) - steps) > 1).any(where=steps > 0))


def _joined_lives(stored: list[Life], deliveries: list[Delivery]) -> list[Life]:
    """Take the export's word for the time that it covers, and the store's for the rest."""
    first, exported = deliveries[0], [deliveries[0].life]
    for previous, delivery in pairwise(deliveries):
        start = max(delivery.life.start, float(previous.keys[-1]))
        exported.append(Life(start, delivery.run.bearing))
    start = exported[0].start
    known_start = max((life.start for life in stored if life.start < first.keys[0]), default=start)
    # Unless a start is stated, the reader counts from the export's first row. It gives a row at
    # the very start an age of one second.
    if first.run.bearing.fitted_s is None or abs(known_start - start) <= 1:
        start = min(start, known_start)
    return [
        *(life for life in stored if life.start < start),
        Life(start, first.run.bearing),
        *exported[1:],
        *(life for life in stored[1:] if life.start >= deliveries[-1].keys[-1]),
    ]


def _bearing_from_json(facts: dict[str, Any]) -> Bearing:
    known: dict[str, Any] = {f.name: facts[f.name] for f in fields(Bearing) if f.name in facts}
    for name, value in known.items():
        if isinstance(value, dict):
            known[name] = Limit(**value)
        elif isinstance(value, list):
            known[name] = tuple(value)
    return Bearing(**known)
