"""Which features are taken from which channels of a snapshot."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from rulkit.core import Bearing, Channel
from rulkit.core.roles import SHAPE, VIBRATION
from rulkit.errors import InputError
from rulkit.features.health import HEALTH_FEATURES, health_features
from rulkit.features.spectral import FAULT_FEATURES, fault_orders
from rulkit.features.time import TIME_FEATURES, time_features
from rulkit.features.trend import TREND_FEATURES, trend_features

_AMPLITUDES = {
    "peak",
    "peak_to_peak",
    "mean_abs",
    "rms",
    "root_amplitude",
    "cubic_mean",
    "std",
    "mean_abs_deviation",
    "iqr",
    "diff_mean_abs",
    "diff_rms",
    "diff_peak",
    "spectrum_mean",
    *(name for name in HEALTH_FEATURES if name.startswith("imf")),
    *FAULT_FEATURES,
    *TREND_FEATURES,
}
"""The features that are positive and grow in proportion to the signal, so they have its unit."""
_SHAPES = {
    "kurtosis",
    "hyperkurtosis",
    "diff_kurtosis",
    "teager_kurtosis",
    "energy_operator",
    "shape_factor",
    "crest_factor",
    "impulse_factor",
    "clearance_factor",
    "range_factor",
}
"""The features that do not depend on the signal's level, and that impacts raise."""


@dataclass(frozen=True)
class Features(ABC):
    """A feature set: a frozen dataclass whose fields are its settings.

    ``channels`` count from 0, and None takes all. Columns are named like ``ch0_rms``.
    """

    channels: list[int] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.channels is not None:
            channels = np.ravel(self.channels).tolist()
            object.__setattr__(self, "channels", list(dict.fromkeys(channels)))

    @property
    def any_length(self) -> bool:
        """Whether its values are the same for snapshots of any length."""
        return False

    @abstractmethod
    def measure(self, x: Tensor, bearing: Bearing) -> tuple[Sequence[str], Tensor]:
        """Float32 ``(rows, channels, samples)`` -> names, and ``(rows, channels, len(names))``."""

    def role(self, name: str) -> str | None:
        """Return the role of one of the names that ``measure`` gives, or None to have it suggested.

        A feature with the role ``vibration`` has the unit of its channel.
        """
        return None

    def meanings(
        self, columns: Sequence[str], channels: Sequence[Channel]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """Return the roles and the units of this set's columns, where they are known."""
        roles = {}
        units = {}
        channel_units = {f"ch{place}": channel.unit for place, channel in enumerate(channels)}
        for column in columns:
            channel, _, name = column.partition("_")
            if role := self.role(name):
                roles[column] = role
            if role == VIBRATION and (unit := channel_units.get(channel)):
                units[column] = unit
        return roles, units

    def __call__(self, snapshots: Tensor, bearing: Bearing) -> tuple[tuple[str, ...], Tensor]:
        """``(rows, channels, samples)`` -> the columns' names, and float64 ``(rows, columns)``."""
        present = range(snapshots.shape[1])
        channels = self.channels or present
        if not set(channels) <= set(present):
            raise InputError(
                f"features.channels={channels}: {bearing.name} has channels {list(present)}"
            )
        names, values = self.measure(
            snapshots[:, channels] if self.channels else snapshots, bearing
        )
        values = torch.as_tensor(values, device=snapshots.device)
        if values.shape != (shape := (len(snapshots), len(channels), len(names))):
            raise InputError(
                f"{type(self).__name__}.measure gave the shape {tuple(values.shape)}, not {shape}"
            )
        columns = tuple(f"ch{channel}_{name}" for channel in channels for name in names)
        return columns, values.detach().flatten(1).double()

    def check_causal(self, x: Tensor, bearing: Bearing) -> None:
        """Refuse features of the one snapshot ``x`` that depend on the others in its batch."""
        other = 3 * x.flip(-1)
        names, alike = self(torch.cat([x, x, x]), bearing)
        unlike = self(torch.cat([other, x, other / 9]), bearing)[1]
        same = torch.isclose(alike[1], unlike[1], rtol=1e-4, equal_nan=True).tolist()
        if not all(same):
            raise InputError(
                f"{type(self).__name__}: {names[same.index(False)]} is random, or depends on other "
                "snapshots, later ones too; measure each on its own, and scale in the method"
            )


@dataclass(frozen=True, init=False)
class FeatureSet(Features):
    """``time`` (paper 1), ``health`` (paper 2) or ``trend`` (the forecaster)."""

    name: str = "time"

    def __init__(self, name: str = "time", channels: list[int] | None = None) -> None:
        if name not in ("time", "health", "trend"):
            raise InputError(
                f"features.name={name}: expected time, health or trend; "
                "give a class of your own as features._target_"
            )
        super().__init__(channels=channels)
        object.__setattr__(self, "name", name)

    @property
    def any_length(self) -> bool:
        return self.name == "trend"

    def role(self, name: str) -> str:
        if name in _AMPLITUDES:
            return VIBRATION
        return SHAPE if name in _SHAPES else "feature"

    def measure(self, x: Tensor, bearing: Bearing) -> tuple[Sequence[str], Tensor]:
        if self.name == "time":
            return TIME_FEATURES, time_features(x)
        if self.name == "trend":
            return TREND_FEATURES, trend_features(x)
        if bearing.sample_rate is None:
            raise InputError(
                f"{bearing.name}: the health features need the sample rate in Hz",
                line="sample_rate = 25600",
            )
        shaft_hz = bearing.shaft_hz
        orders = fault_orders(bearing.geometry, bearing.fault_orders)
        fault_hz = [shaft_hz * order for order in orders] if shaft_hz and orders else None
        values = health_features(x, bearing.sample_rate, fault_hz)
        return HEALTH_FEATURES[: values.shape[-1]], values
