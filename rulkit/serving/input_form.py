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
from rulkit.core.names import feature_name, key
from rulkit.core.roles import OPERATING, ROLES, VIBRATION, suggest_role, suggest_unit
from rulkit.core.units import kind
from rulkit.data.description import Column, Description
from rulkit.data.matching import Known, Match, as_trained, is_among, match_headings
from rulkit.data.snapshots.columns import described
from rulkit.data.snapshots.operating import of_signal
from rulkit.errors import InputError
from rulkit.extraction.gauges import gauges
from rulkit.io.cells import NO_READING, SWITCH
from rulkit.io.header import Header
from rulkit.io.recording import signals_of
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

    def read(
        self, stamp: RowStamp, snapshot: Any, operating: Mapping[str, Any], model: Predictor
    ) -> tuple[FeatureTable, "InputForm"]:
        """Return a snapshot as a table of one row, and what is then known of the input."""
        if snapshot is None:
            snapshot = np.full((len(self.channels), self.samples), np.nan) if self.channels else {}
        channels: tuple[Channel, ...] = ()
        if hasattr(snapshot, "keys"):
            cells = {str(name): value for name, value in dict(snapshot).items()}
            if all(isinstance(v, float | int) or not np.ndim(v) for v in cells.values()):
                if cells and self.channels:
                    raise InputError("snapshot: expected samples, as before")
                return self._row_of_cells(stamp, cells, operating, model)
            snapshot, channels, recorded = self._split_signals(cells, stamp.bearing, model)
            operating = {**operating, **recorded}
        if self.columns:
            raise InputError("snapshot: expected a mapping of numbers, as before")
        row, known = self._row_of_cells(stamp, {}, operating, model)
        return known._with_samples(row, _samples(snapshot, model.device), channels, model)

    def _operating_keys(self, model: Predictor) -> tuple[str, ...]:
        return (*self.operating, *(model.reader.get("operating") or ()))

    def _row_of_cells(
        self,
        stamp: RowStamp,
        cells: Mapping[str, Any],
        operating: Mapping[str, Any],
        model: Predictor,
    ) -> tuple[FeatureTable, "InputForm"]:
        """Read a mapping of numbers. The row has every column so far, with NaN for those absent."""
        trained = model.columns if model.channels is None else ()
        units, roles = {**self.units, **model.units}, {**model.roles, **self.roles}
        for name in {*units, *trained, *self.columns}.difference(roles):
            roles[name] = suggest_role(name, units.get(name, "")).role
        known = tuple((name, units.get(name, ""), role) for name, role in roles.items())
        operating = {str(name): value for name, value in operating.items()}
        given, named = {**operating, **cells}, (*self._operating_keys(model), *operating)
        matches = _matches(tuple(given), known, named, model.description, self.unit)

        features, context = {}, dict.fromkeys(self.operating_columns, math.nan)
        takes_others = not (trained and model.reader.get("columns"))
        for (name, unit, role, scale, offset), cell in zip(matches, given.values(), strict=True):
            if name in trained or (takes_others and role not in (*OPERATING, "ignore", "quality")):
                features[name] = _number(cell) * scale + offset
            if role in OPERATING:
                flag = SWITCH.get(cell.strip().lower(), cell) if isinstance(cell, str) else cell
                context[name] = _number(flag) * scale + offset
            roles[name] = role
            if unit:
                units[name] = unit
        if context and not features.keys() >= set(trained):
            # A model may have been trained with the speed as a feature, under another name.
            row = _table(stamp, features, context, units, roles, model.device)
            row = as_trained(row, trained, units, roles)
            features = dict(zip(row.names, row.values[0].tolist(), strict=True))
        if cells and trained and features.keys().isdisjoint(trained):
            raise InputError(f"snapshot: expected a mapping with the keys {', '.join(trained)}")

        features = dict.fromkeys((*trained, *self.columns), math.nan) | features
        row = _table(stamp, features, context, units, roles, model.device)
        before = self.columns, self.operating_columns, self.units, self.roles
        if (row.names, tuple(context), units, roles) == before:
            return row, self
        return row, replace(
            self, columns=row.names, operating_columns=tuple(context), units=units, roles=roles
        )

    def _split_signals(
        self, arrays: Mapping[str, Any], bearing: Bearing, model: Predictor
    ) -> tuple[np.ndarray, tuple[Channel, ...], dict[str, float]]:
        """Tell the vibration from the operating data and the rest, as in a file with a header."""
        signals = signals_of(Header.of(list(arrays)), [_signal(*pair) for pair in arrays.items()])
        stated = {c.name: Column(VIBRATION) for c in self.channels or model.channel_meanings}
        stated |= {name: Column(role) for name, role in self.roles.items()}
        for name in self._operating_keys(model):
            role = suggest_role(name).role
            stated[name] = Column(role if role in OPERATING else "load")
        vibration, operating = [], {}
        for signal, column in zip(signals, described(signals, stated, (), "snapshot"), strict=True):
            if column.role == VIBRATION:
                vibration.append(signal)
            elif column.role in OPERATING:
                column = replace(column, unit=signal.unit)
                reading = of_signal(signal.name, column, signal.values, bearing.sample_rate)
                operating[reading.name] = reading.value
        if len({len(signal.values) for signal in vibration}) != 1:
            raise InputError("snapshot: expected vibration channels of one length")
        channels = tuple(Channel(signal.name, signal.unit) for signal in vibration)
        return np.stack([signal.values for signal in vibration]), channels, operating

    def _with_samples(
        self, row: FeatureTable, x: Tensor, named: tuple[Channel, ...], model: Predictor
    ) -> tuple[FeatureTable, "InputForm"]:
        """Put the channels in the order and units of the earlier ones, and extract the features."""
        given = [replace(c, unit=c.unit or self.unit) for c in named or [Channel()] * len(x)]
        wanted = self.channels or model.channel_meanings or tuple(given)
        other = "the model" if model.bearings else "the first snapshot"
        order, factors = matching(given, wanted, "snapshot", other)
        x = x[order] * x.new_tensor(factors)[:, None]
        model.check(row.bearing, len(x))
        channels = tuple(
            replace(channel, unit=channel.unit or given[place].unit)
            for channel, place in zip(wanted, order, strict=True)
        )
        # A channel with a missing sample counts as dead, and its features as missing.
        lost = ~x.isfinite().all(1)
        x = x.masked_fill(lost[:, None], 0)[None]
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
def _matches(
    keys: tuple[str, ...],
    known: tuple[tuple[str, str, str], ...],
    operating: tuple[str, ...],
    description: str,
    vibration_unit: str,
) -> tuple[Match, ...]:
    """Match a mapping's keys with the known columns, after what the user has stated of them."""
    stated = {key(h): column for h, column in Description.from_toml(description).columns.items()}
    columns, headings = {name: Known(name, unit, role) for name, unit, role in known}, []
    for heading in keys:
        column = stated.get(key(heading), Column())
        name = column.name or feature_name(heading)
        if column.inverted is not None:
            name = "stopped" if column.inverted else "running"
        if column.role and name not in columns and not is_among(heading, operating):
            columns[name] = Known(name, "", column.role if column.role in ROLES else "ignore")
        role = columns[name].role if name in columns else suggest_role(heading).role
        unit = column.unit or suggest_unit(heading) or (vibration_unit if role == VIBRATION else "")
        if name != feature_name(heading) or unit != suggest_unit(heading):
            heading = f"{name} [{unit}]" if kind(unit) else name
        headings.append(heading)
    return match_headings(tuple(headings), tuple(columns.values()), operating)


def _table(
    stamp: RowStamp,
    features: Mapping[str, float],
    operating: Mapping[str, float],
    units: Mapping[str, str],
    roles: Mapping[str, str],
    device: torch.device,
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
        units=units,
        operating=dict(zip(operating, context, strict=True)),
        time_s=None if stamp.time_s is None else time_s,
        zoned=stamp.zoned,
        roles={name: roles[name] for name in (*features, *operating)},
    )


def _number(cell: Any) -> float:
    """Read a cell. Text such as ``Bad Input`` is a missing value, and so is a full register."""
    try:
        number = float(cell)
    except (TypeError, ValueError):
        return math.nan
    return number if abs(number) <= 1e30 and number not in NO_READING else math.nan


def _signal(name: str, values: Any) -> np.ndarray:
    """Read the samples of one key. One that is of no use, such as a time, may hold text."""
    try:
        samples = _floats(values, torch.device("cpu")).squeeze()
    except InputError:
        if suggest_role(name).role in ("ignore", "quality"):
            return np.empty(0)
        raise
    if samples.ndim > 1:
        raise InputError(f"snapshot: expected one channel as {name}, not {tuple(samples.shape)}")
    return samples.numpy().ravel()


def _floats(values: Any, device: torch.device) -> Tensor:
    if not isinstance(values, Tensor):
        try:
            values = torch.from_numpy(np.array(values, dtype=np.float32, order="C"))
        except (TypeError, ValueError) as error:
            raise InputError(f"snapshot: expected numbers ({error})") from None
    return values.detach().to(device, torch.float32)


def _samples(values: Any, device: torch.device) -> Tensor:
    x = torch.atleast_2d(_floats(values, device))
    if x.ndim != 2 or x.shape[0] >= x.shape[1]:
        raise InputError(f"snapshot: expected (channels, samples), not {tuple(x.shape)}")
    return x.contiguous()
