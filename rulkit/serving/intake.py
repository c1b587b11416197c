"""Turning what a user hands to a monitor into a row of features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from rulkit.core import SPEED, Channel, FeatureTable
from rulkit.core.channels import matching
from rulkit.data.matching import as_trained
from rulkit.data.table import with_cells
from rulkit.errors import InputError
from rulkit.extraction.gauges import gauges
from rulkit.io.names import is_operating, role, split_units

if TYPE_CHECKING:
    from rulkit.serving.model import Model


@dataclass(frozen=True)
class Intake:
    """What a monitor has been told, and has seen, of its input's form."""

    unit: str = ""
    operating: Sequence[str] = ()
    columns: tuple[str, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    channels: tuple[Channel, ...] = ()
    samples: int = 0
    """In the last raw snapshot."""

    def filled(
        self, row: FeatureTable, snapshot: Any, operating: Mapping[str, Any], model: "Model"
    ) -> tuple[FeatureTable, "Intake"]:
        """Give an empty row its features. Return it with what is now known of the input."""
        units = {**self.units, **model.units}
        context = {str(name): _cell(value, row) for name, value in operating.items()}
        row = with_cells(replace(row, units=units), context, (), tuple(context))
        row = replace(row, units=units | dict(row.units))
        if snapshot is None:
            blank = np.full((len(self.channels), self.samples), np.nan)
            snapshot = blank if self.channels else {}
        if not hasattr(snapshot, "keys"):
            row, intake = self._from_samples(row, _samples(snapshot, row), (), model)
        elif any(np.ndim(value) for value in dict(snapshot).values()):
            row, intake = self._from_named_samples(row, dict(snapshot), model)
        else:
            row, intake = self._from_cells(row, dict(snapshot), model)
        return row, replace(intake, units={**self.units, **row.units})

    def _operating(self, model: "Model") -> tuple[str, ...]:
        return (*self.operating, *(model.reader.get("operating") or ()))

    def _from_cells(
        self, row: FeatureTable, cells: Mapping[Any, Any], model: "Model"
    ) -> tuple[FeatureTable, "Intake"]:
        trained = model.columns if model.channels is None else ()
        known = tuple(dict.fromkeys([*trained, *self.columns]))
        given = {str(name): _cell(value, row) for name, value in cells.items()}
        units = row.units
        row = as_trained(with_cells(row, given, trained, self._operating(model)), known, units)
        given = dict(zip(row.names, row.values.T, strict=True))
        if cells and trained and not given.keys() & set(trained):
            raise InputError(f"snapshot: expected a mapping with the keys {', '.join(trained)}")
        if cells and self.channels:
            raise InputError("snapshot: expected samples, as before")
        names = tuple(dict.fromkeys([*known, *given]))
        if not names:
            return row, self
        values = torch.stack([given.get(name, _cell(None, row)) for name in names], 1)
        row = replace(row, names=names, values=values, units={**units, **row.units})
        return row, replace(self, columns=names)

    def _from_named_samples(
        self, row: FeatureTable, columns: Mapping[Any, Any], model: "Model"
    ) -> tuple[FeatureTable, "Intake"]:
        """Tell the channels from the operating data and the rest, as in a file with a header."""
        named = self._operating(model)
        context = {
            str(name): _cell(
                torch.as_tensor(np.asarray(values, float), device="cpu").nanmedian(), row
            )
            for name, values in columns.items()
            if name in named or is_operating(str(name))
        }
        row = with_cells(row, context, (), tuple(context))
        used = [name for name in columns if name not in context and not role(str(name))]
        channels = tuple(Channel(*pair) for pair in split_units([str(name) for name in used]))
        if len({np.shape(columns[name]) for name in used}) != 1:
            raise InputError("snapshot: expected vibration channels of one length")
        x = torch.cat([_samples(columns[name], row) for name in used])
        return self._from_samples(row, x, channels, model)

    def _from_samples(
        self, row: FeatureTable, x: Tensor, named: tuple[Channel, ...], model: "Model"
    ) -> tuple[FeatureTable, "Intake"]:
        if self.columns:
            raise InputError("snapshot: expected a mapping of numbers, as before")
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
        lost = ~x.isfinite().all(1)
        x = x.masked_fill(lost[:, None], 0)[None]
        names, values = model.features(x, row.bearing)
        used = lost[model.features.channels or slice(None)]
        values = values.masked_fill(used.repeat_interleave(len(names) // len(used)), torch.nan)
        signal = gauges(x, row.bearing, channels, row.operating.get(SPEED), inspect=True)
        row = replace(row, names=names, values=values, signal=signal, channels=channels)
        return row, replace(self, channels=channels, samples=x.shape[-1])


def _cell(value: Any, row: FeatureTable) -> Tensor:
    """A number as a column of one row. Text such as ``Bad Input`` is a missing value."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = torch.nan
    return torch.full_like(row.age_s, number if np.isfinite(number) else torch.nan)


def _samples(values: Any, row: FeatureTable) -> Tensor:
    if not isinstance(values, Tensor):
        try:
            values = torch.from_numpy(np.array(values, dtype=np.float32, order="C"))
        except (TypeError, ValueError) as error:
            raise InputError(f"snapshot: expected numbers ({error})") from None
    x = torch.atleast_2d(values.detach().to(row.age_s.device, torch.float32))
    if x.ndim != 2 or x.shape[0] >= x.shape[1]:
        raise InputError(f"snapshot: expected (channels, samples), not {tuple(x.shape)}")
    return x.contiguous()
