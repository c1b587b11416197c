"""A place in a machine, the bearings that followed one another in it, and its stored readings."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import torch

from rulkit.core import Bearing, FeatureTable
from rulkit.data.matching import is_among
from rulkit.errors import InputError
from rulkit.serving.fleet.export import Delivery
from rulkit.serving.fleet.readings import Columns, section
from rulkit.serving.fleet.store import Store

LARGEST_ZONE_S = 14 * 3600
"""No wall clock lies further from UTC."""


@dataclass
class Life:
    """One bearing. Its rows are those whose keys lie above ``start``, up to the next life's."""

    start: float
    bearing: Bearing
    has_counter: bool = False
    """Whether its ages come from the files, as from an hour counter, and not from its keys."""


@dataclass
class Position:
    """What is remembered of a position besides its readings."""

    name: str
    lives: list[Life] = field(default_factory=list)
    form: dict[str, Any] = field(default_factory=dict)
    """The fields of its ``FeatureTable`` that describe the columns. ``operating`` has names."""
    basis: dict[str, Any] = field(default_factory=dict)
    """What its readings must share to be comparable: the clock, scale, channels and units."""

    @property
    def id(self) -> str:
        """Its name in the store. SQLite refuses a file's name that is not valid UTF-8."""
        return ascii(self.name)

    @property
    def is_dated(self) -> bool:
        """Whether its keys are times. If not, they are ages."""
        return self.basis["clock"] != "none"

    @property
    def names(self) -> set[str]:
        """Its own name, and those of its bearings."""
        return {self.name, *(life.bearing.name for life in self.lives)}

    def time_of(self, key: float) -> datetime | None:
        """Turn a key into UTC or, if the data has no zone, the logger's wall clock."""
        epoch = datetime(1970, 1, 1, tzinfo=UTC if self.form["zoned"] else None)
        return epoch + timedelta(seconds=round(key)) if self.is_dated else None

    def key_of(self, time: datetime) -> float:
        """The reverse. A time without a zone, and a logger without one, are taken to be local."""
        return (time if self.form["zoned"] else time.astimezone().replace(tzinfo=UTC)).timestamp()

    def table_of(self, columns: Columns, bearing: Bearing) -> FeatureTable:
        """Return stored rows as a table, with NaN for any column that they lack."""
        tensors = {name: torch.from_numpy(array) for name, array in columns.items()}
        missing = torch.full_like(tensors["key"], math.nan)
        form = self.form
        operating = {name: tensors.get(f"operating/{name}", missing) for name in form["operating"]}
        form = form | {"operating": operating}
        return FeatureTable(
            bearing,
            tensors["age_s"],
            values=torch.stack([tensors.get(f"values/{n}", missing) for n in form["names"]], 1),
            signal=section(tensors, "signal/") or None,
            time_s=tensors.get("time_s"),
            **form,
        )

    def take_in(self, deliveries: list[Delivery], scale: float, store: Store) -> None:
        """Store an export's rows and lives. One that is refused changes nothing."""
        for delivery in deliveries:
            if isinstance(delivery.table, InputError):
                raise delivery.table
        with_rows = [delivery for delivery in deliveries if delivery.table]
        if not (with_rows or self.lives):
            raise InputError(deliveries[-1].losses()[-1].message)
        if with_rows and self.lives and self._is_superseded(with_rows, scale, store):
            store.forget(self.id)
            self.lives = []
            self.form = {}
            self.basis = {}
        for delivery in with_rows:
            self.basis |= _basis(delivery.table, scale)
            self._join_columns(delivery.table)
            store.add(self.id, delivery.rows())
        self._join_lives(deliveries)

    def _is_superseded(self, deliveries: list[Delivery], scale: float, store: Store) -> bool:
        """Whether the export takes the place of all stored rows, in place of adding to them.

        Rows on another basis cannot be mixed with the stored ones. They are taken only if they
        cover the whole history, as they do when a user has corrected the description.
        """
        exported = _basis(deliveries[-1].table, scale)
        changed = [
            what for what in exported.keys() & self.basis if exported[what] != self.basis[what]
        ]
        if self.is_dated and not changed:
            return False
        first = deliveries[0]
        oldest = next(store.blocks(self.id, -math.inf))
        lag_s = first.keys[0] - oldest["key"][0]
        if not changed:
            # Without times, only other values in the first row tell a new bearing from the old one.
            starts_again = lag_s <= 0 and len(first.table) == len(first.keys)
            return starts_again and any(
                abs(value / oldest.get(f"values/{name}", [value])[0] - 1) > 1e-3
                for name, value in zip(first.table.names, first.table.values[0], strict=True)
            )
        count = sum(len(delivery.table) for delivery in deliveries)
        if count >= store.row_count(self.id) and lag_s <= LARGEST_ZONE_S:
            return True
        what = min(changed)
        raise InputError(
            f"{self.name}: the {what} is {exported[what]}, but {self.basis[what]} in the store;"
            " read the data as before, export its whole history, or give it a new name and retire"
            " the old one"
        )

    def _join_columns(self, table: FeatureTable) -> None:
        """Go on using a table's columns that this export lacks, unless it leaves them out."""
        old = self.form
        form = {name: vars(table)[name] for name in _FORM}
        for kind in ("units", "roles", "headings"):
            form[kind] = {**old.get(kind, {}), **form[kind]}
        for kind in ("names", "operating"):
            kept = [
                name
                for name in ([] if table.signal else old.get(kind, []))
                if name in form[kind]
                or not (
                    name in table.roles or is_among(form["headings"].get(name, name), table.ignored)
                )
            ]
            form[kind] = tuple(dict.fromkeys([*kept, *form[kind]]))
        self.form = form

    def _join_lives(self, deliveries: list[Delivery]) -> None:
        """Take the export's word for the time that it covers, and the store's for the rest."""
        exported = [Life(d.start, d.run.bearing, _has_counter(d.run)) for d in deliveries]
        first = exported[0]
        keys = deliveries[0].keys
        if begun := [life for life in self.lives if life.start < keys[0]]:
            first.has_counter |= begun[-1].has_counter
            # Unless a start is stated, the reader counts from the export's first row. It gives a
            # row at the very start an age of one second.
            if first.bearing.fitted_s is None or abs(begun[-1].start - first.start) <= 1:
                first.start = min(first.start, begun[-1].start)
        earlier = [life for life in self.lives if life.start < first.start]
        later = [life for life in self.lives[1:] if life.start >= deliveries[-1].keys[-1]]
        self.lives = earlier + exported + later


_FORM = ("names", "operating", "units", "roles", "headings", "channels", "any_length", "zoned")


def _basis(table: FeatureTable, scale: float) -> dict[str, Any]:
    clock = "UTC" if table.zoned else "local"
    return {
        "clock": "none" if table.time_s is None else clock,
        "scale": scale,
        "number of channels": len(table.channel_labels),
        **{f"unit of {name}": unit for name, unit in table.units.items() if unit},
    }


def _has_counter(run: Any) -> bool:
    if run.time_s is None:
        return False
    steps = np.diff(run.time_s)
    return bool((np.abs(np.diff(run.age_s) - steps) > 1).any(where=steps > 0))
