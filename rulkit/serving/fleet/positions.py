"""A place in a machine, the bearings that followed one another in it, and its stored readings."""

import math
from collections.abc import Set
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

LARGEST_ZONE_S = 14 * 3600
"""No wall clock lies further from UTC."""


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
        first = self.keys[0] if self.run.time_s is None else self.run.time_s[0]
        return Life(float(first) - float(self.run.age_s[0]), self.run.bearing)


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

    def updated(self, deliveries: list[Delivery], store: Store, headings: Set[str]) -> Self:
        """Store an export's new rows, and return the position as it is with that export.

        ``headings`` are those of the earlier exports.
        """
        first, newest = deliveries[0], deliveries[-1]
        position = replace(self)
        if self._is_superseded(deliveries, store):
            store.forget(self.number)
            position = type(self)(self.number, self.name, clock_of(first.run))
        for delivery in deliveries:
            position._store_rows(delivery, store, headings)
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

    def _is_superseded(self, deliveries: list[Delivery], store: Store) -> bool:
        """Whether the export takes the place of all stored rows, in place of adding to them.

        Rows in other units, channels or times cannot be mixed with the stored ones. They are taken
        only if they cover the whole history, as they do when a user has corrected the description.
        """
        if not (conflict := self._conflict(deliveries[-1])):
            return self.clock == "none" and self._is_another_bearing(deliveries[0], store)
        stored, _ = store.index(self.number, -math.inf, math.inf)
        keys = np.concatenate([delivery.keys for delivery in deliveries])
        if self.clock == clock_of(deliveries[0].run):
            is_whole = bool(np.isin(stored, keys).all())
        else:
            is_whole = len(keys) >= len(stored) and abs(keys[0] - stored[0]) <= LARGEST_ZONE_S
        if is_whole and all(delivery.new.all() for delivery in deliveries):
            return True
        raise InputError(
            f"{self.name}: {conflict} in the store; read the data as before, export its whole"
            " history, or give it a new name and retire the old one"
        )

    def _is_another_bearing(self, delivery: Delivery, store: Store) -> bool:
        """Without times, only other values from the first row on tell it from the stored one.

        A fresh copy of the same files has new fingerprints, but the same values.
        """
        if not (delivery.new.all() and isinstance(delivery.table, FeatureTable)):
            return False
        stored = next(store.blocks(self.number, -math.inf), None)
        if stored is None or delivery.keys[0] > stored["key"][0] or not len(delivery.table):
            return False
        exported = readings.columns_of(delivery.table[:1])
        shared = [name for name in exported if name.startswith("values/") and name in stored]
        return not all(
            np.allclose(exported[name], stored[name][0], rtol=1e-3, equal_nan=True)
            for name in shared
        )

    def _conflict(self, delivery: Delivery) -> str:
        """Say how the export is read differently from the stored rows, if it is."""
        pairs: dict[str, tuple[object, object]] = {"clock": (clock_of(delivery.run), self.clock)}
        if self.form and isinstance(delivery.table, FeatureTable) and len(delivery.table):
            form = readings.form_of(delivery.table)
            pairs["number of channels"] = (len(form["channels"]), len(self.form["channels"]))
            for name, unit in form["units"].items():
                pairs[f"unit of {name}"] = (unit, self.form["units"].get(name) or unit)
        for what, (exported, stored) in pairs.items():
            if exported != stored:
                return f"the {what} is {exported}, but {stored}"
        return ""

    def _store_rows(self, delivery: Delivery, store: Store, headings: Set[str]) -> None:
        table = delivery.table
        if isinstance(table, InputError):
            raise table
        if table is None or not len(table):
            return
        places = np.searchsorted(as_array(delivery.run.age_s), as_array(table.age_s))
        rows = readings.columns_of(table)
        rows |= {"key": delivery.keys[places], "fingerprint": delivery.fingerprints[places]}
        self.form = self._joined_form(readings.form_of(table), headings)
        store.add(self.number, rows)

    def _joined_form(self, form: Form, headings: Set[str]) -> Form:
        """Go on using the columns that this export lacks, unless it leaves out a known one."""
        if not self.form:
            return form
        newly_ignored = set(form["ignored"]) - set(self.form["ignored"])
        if not form["channels"] and headings.isdisjoint(newly_ignored):
            for kind, other in ("names", "operating"), ("operating", "names"):
                kept = [name for name in self.form[kind] if name not in form[other]]
                form[kind] = list(dict.fromkeys([*kept, *form[kind]]))
        return form | {kind: self.form[kind] | form[kind] for kind in ("units", "roles")}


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
