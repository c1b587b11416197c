"""Turning what a user hands to a monitor into a row of features."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rulkit.core import SPEED, Bearing, Channel, FeatureTable
from rulkit.core.channels import matching
from rulkit.core.names import split_unit
from rulkit.core.roles import OPERATING, rpm_factor, suggest_role, suggest_unit
from rulkit.core.units import canonical, conversion
from rulkit.data.description import Column, Description, merged
from rulkit.data.matching import Known, Match, distinct_names, matched
from rulkit.data.table.guide import FEATURES, Guide
from rulkit.errors import InputError
from rulkit.extraction.gauges import gauges
from rulkit.io.cells import NO_READING, SWITCH, is_good
from rulkit.serving.predictor import Predictor


class RowStamp(NamedTuple):
    """Whose a row is, and when it was recorded. The fields are those of a ``FeatureTable``."""

    bearing: Bearing
    age_s: float
    time_s: float | None
    zoned: bool


@dataclass(frozen=True)
class InputForm:
    """What a monitor knows of the form of its input. Every row may add to it."""

    unit: str = ""
    """The unit of the vibration that states none."""
    operating: Sequence[str] = ()
    """The keys that the user has named as operating data."""
    columns: tuple[str, ...] = ()
    """The features that mappings of numbers have brought so far."""
    units: Mapping[str, str] = field(default_factory=dict)
    channels: tuple[Channel, ...] = ()
    samples: int = 0
    """The length of the last raw snapshot."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """By name: as the user stated them, or as they were suggested when a key first came."""
    operating_columns: tuple[str, ...] = ()
    """The operating data that has come so far."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """By name: the key as the user last wrote it, without its unit."""

    def read(
        self, stamp: RowStamp, snapshot: Any, operating: Mapping[str, Any], model: Predictor
    ) -> tuple[FeatureTable, "InputForm"]:
        """Return a snapshot as a table of one row, and what is then known of the input."""
        if snapshot is None:
            snapshot = np.full((len(self.channels), self.samples), np.nan) if self.channels else {}
        is_mapping = hasattr(snapshot, "keys")
        if self.channels if is_mapping else self.columns:
            raise InputError("snapshot: expected an array or a mapping, whichever came before")
        cells = dict(snapshot) if is_mapping else {}
        row, known = self._row_of_cells(stamp, cells, operating, model)
        if not is_mapping:
            return known._with_samples(row, snapshot, model)
        if not row.names:
            raise InputError("snapshot: expected a key that names a measurement")
        return row, known

    def _row_of_cells(
        self,
        stamp: RowStamp,
        cells: Mapping[str, Any],
        operating: Mapping[str, Any],
        model: Predictor,
    ) -> tuple[FeatureTable, "InputForm"]:
        """Read a mapping of numbers. The row has every column so far, with NaN for those absent."""
        trained = model.columns if model.channels is None else ()
        units = {**dict.fromkeys(trained, ""), **self.units, **model.units}
        roles = {**model.roles, **self.roles}
        headings = {**self.headings}
        given = {**operating, **cells}
        named = (*self.operating, *(model.reader.get("operating") or ()), *operating)
        keys, units = _understood(
            tuple(map(str, given)),
            tuple(units.items()),
            tuple(roles.items()),
            named,
            model.description,
            self.unit,
        )

        features = {}
        context = dict.fromkeys(self.operating_columns, math.nan)
        bad_flags = []
        takes_others = not (trained and model.reader.get("columns"))
        for (heading, good, match), cell in zip(keys, given.values(), strict=True):
            name, _, role, scale, offset = match
            role = roles.setdefault(name, role)
            headings[name] = heading
            value = _number(cell, role) * scale + offset
            if name in trained or (takes_others and role in FEATURES):
                features[name] = value
            if role in OPERATING:
                context[name] = value
            if role == "quality" and not is_good(str(cell), good):
                bad_flags.append(name)
        for flag in bad_flags:  # It speaks of the columns that it is named after, or else of all.
            features |= dict.fromkeys([*filter(flag.startswith, features)] or features, math.nan)
        # A model may have been trained with the speed as a feature, under another name.
        for name in set(trained).difference(features):
            if SPEED in context and (to_rpm := rpm_factor(name, units[name])):
                features[name] = context[SPEED] / to_rpm
        if cells and trained and features.keys().isdisjoint(trained):
            raise InputError(f"snapshot: expected a mapping with the keys {', '.join(trained)}")

        features = dict.fromkeys((*trained, *self.columns), math.nan) | features
        meanings: dict[str, Any] = {"units": units, "roles": roles, "headings": headings}
        # A table's reader sorts these too, and the forecaster goes by the first of two speeds.
        row = _table(stamp, features, dict(sorted(context.items())), model.device, **meanings)
        return row, replace(self, columns=row.names, operating_columns=tuple(context), **meanings)

    def _with_samples(
        self, row: FeatureTable, snapshot: Any, model: Predictor
    ) -> tuple[FeatureTable, "InputForm"]:
        """Put the channels in the model's units, and extract the features."""
        x = _samples(snapshot, model.device)
        given = [Channel(unit=self.unit)] * len(x)
        wanted = self.channels or model.channel_meanings or given
        other = "the model" if model.bearings else "the first snapshot"
        _, factors = matching(given, wanted, "snapshot", other)
        channels = tuple(replace(channel, unit=channel.unit or self.unit) for channel in wanted)
        # A channel with a missing sample counts as dead, and its features as missing.
        lost = ~x.isfinite().all(1)
        x = (x * x.new_tensor(factors)[:, None]).masked_fill(lost[:, None], 0)[None]
        names, values = model.features(x, row.bearing)
        used = lost[model.features.channels or slice(None)]
        roles, units = model.features.meanings(names, channels)
        row = replace(
            row,
            names=names,
            values=values.masked_fill(used.repeat_interleave(len(names) // len(used)), torch.nan),
            signal=gauges(x, row.bearing, channels, row.operating.get(SPEED), inspect=True),
            channels=channels,
            units={**row.units, **units},
            roles={**row.roles, **roles},
        )
        return row, replace(self, channels=channels, samples=x.shape[-1])


@lru_cache(maxsize=256)
def _understood(
    headings: tuple[str, ...],
    units: tuple[tuple[str, str], ...],
    roles: tuple[tuple[str, str], ...],
    operating: tuple[str, ...],
    description: str,
    vibration_unit: str,
) -> tuple[list[tuple[str, Any, Match]], dict[str, str]]:
    """Read a mapping's keys as the headings of a table, beside the columns that are known.

    For each key, return its words without the unit, its good codes if it is a quality flag, and its
    column. Also return the units of all columns that are then known.
    """
    guide = Guide(Description.from_toml(description), Description(), operating=operating)
    unit_of = {name: suggest_unit(name, unit) for name, unit in units}
    role_of = dict(roles)
    columns: dict[str, Any] = {}
    for heading, name in zip(headings, distinct_names(headings), strict=True):
        suggested = Column(suggest_role(heading).role, suggest_unit(heading), name)
        column: Any = merged(guide.given(heading), suggested)
        columns[heading] = merged(Column(role_of.get(column.name)), column)
    if vibration_unit:
        from rulkit.data.table.measures import give_unit  # It imports Polars, which is slow.

        give_unit(columns, vibration_unit)
    given = [_known(column, unit_of) for column in columns.values()]
    matches = matched(given, unit_of)
    return [
        (split_unit(heading)[0], column.good, matches[known])
        for (heading, column), known in zip(columns.items(), given, strict=True)
    ], unit_of


def _known(column: Any, unit_of: Mapping[str, str]) -> Known:
    """Refuse a column whose unit does not convert to the one that its name has had."""
    name = column.name
    unit = canonical(column.unit)
    if column.inverted is not None:
        name = "stopped" if column.inverted else "running"
    if not conversion(unit, unit_of.get(name, "")):
        raise InputError(f"{name} is in {unit}, but the model's is in {unit_of[name]}")
    return Known(name, unit, column.role)


def _table(
    stamp: RowStamp,
    features: Mapping[str, float],
    operating: Mapping[str, float],
    device: torch.device,
    **meanings: Any,
) -> FeatureTable:
    """Build a table of one row. Its tensors are views of one, which is copied to a GPU once."""
    numbers = [stamp.age_s, stamp.time_s or 0, *operating.values(), *features.values()]
    cells = torch.from_numpy(np.array(numbers, float)).to(device)
    age_s, time_s, *context, values = cells.split([1] * (2 + len(operating)) + [len(features)])
    return FeatureTable(
        stamp.bearing,
        age_s,
        tuple(features),
        values[None],
        operating=dict(zip(operating, context, strict=True)),
        time_s=None if stamp.time_s is None else time_s,
        zoned=stamp.zoned,
        **meanings,
    )


def _number(cell: Any, role: str) -> float:
    """Read a cell. Text such as ``Bad Input`` is a missing value, and so is a full register."""
    if not isinstance(cell, float) and np.ndim(cell):
        raise InputError("snapshot: a mapping holds single numbers; give samples as one array")
    try:
        number = float(SWITCH.get(str(cell).strip().lower(), cell) if role in OPERATING else cell)
    except (TypeError, ValueError):
        return math.nan
    return number if abs(number) <= 1e30 and number not in NO_READING else math.nan


def _samples(values: Any, device: torch.device) -> Tensor:
    if not isinstance(values, Tensor):
        try:
            values = torch.from_numpy(np.array(values, dtype=np.float32))
        except (TypeError, ValueError) as error:
            raise InputError(f"snapshot: expected numbers ({error})") from None
    x = torch.atleast_2d(values.detach().to(device, torch.float32))
    if x.ndim != 2 or x.shape[0] >= x.shape[1]:
        raise InputError(f"snapshot: expected (channels, samples), not {tuple(x.shape)}")
    return x.contiguous()
