"""Which features are taken from which channels of a snapshot."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rulkit.data.run import Bearing
from rulkit.errors import InputError, check_count
from rulkit.features.health import HEALTH_FEATURES, health_features
from rulkit.features.spectral import fault_frequencies
from rulkit.features.time import TIME_FEATURES, time_features
from rulkit.features.trend import TREND_FEATURES, trend_features


@dataclass(frozen=True)
class FeatureSet:
    """``time`` (paper 1), ``health`` (paper 2) or ``trend`` (the forecaster).

    ``channels`` count from 0, and None takes all. Columns are named like ``ch0_rms``.
    """

    name: str = "time"
    channels: list[int] | None = None

    def __post_init__(self) -> None:
        if self.name not in ("time", "health", "trend"):
            raise InputError(f"features.name={self.name}: expected time, health or trend")
        if self.channels is not None:
            channels = self.channels if isinstance(self.channels, list | tuple) else [self.channels]
            if not channels:
                raise InputError("features.channels is empty; null takes all")
            for channel in channels:
                check_count("features.channels", channel, least=0)
            object.__setattr__(self, "channels", list(dict.fromkeys(channels)))

    def __call__(self, snapshots: Tensor, bearing: Bearing) -> tuple[tuple[str, ...], Tensor]:
        """``(rows, channels, samples)`` -> the columns' names, and float64 ``(rows, columns)``."""
        present = range(snapshots.shape[1])
        channels = self.channels or present
        if not set(channels) <= set(present):
            raise InputError(
                f"features.channels={channels}: {bearing.name} has channels {list(present)}"
            )
        names, values = self._of(snapshots[:, channels] if self.channels else snapshots, bearing)
        return tuple(f"ch{c}_{name}" for c in channels for name in names), values.flatten(
            1
        ).double()

    def _of(self, x: Tensor, bearing: Bearing) -> tuple[tuple[str, ...], Tensor]:
        if self.name == "time":
            return TIME_FEATURES, time_features(x)
        if bearing.sample_rate is None:
            raise InputError(f"{bearing.name}: the {self.name} features need data.sample_rate")
        if self.name == "trend":
            return TREND_FEATURES, trend_features(x, bearing.sample_rate)
        fault_hz = None
        if bearing.shaft_hz and bearing.geometry:
            fault_hz = fault_frequencies(bearing.shaft_hz, *bearing.geometry)
        values = health_features(x, bearing.sample_rate, fault_hz)
        return HEALTH_FEATURES[: values.shape[-1]], values


def signal_summary(snapshots: Tensor) -> Tensor:
    """``(..., samples)`` -> float64 ``(..., 4)``: peak, std, clipped share and length.

    The clipped share counts repeats of the largest and of the smallest value.
    """
    low, high = snapshots.amin(-1, keepdim=True), snapshots.amax(-1, keepdim=True)
    above, below = snapshots - low, high - snapshots
    repeats = snapshots.shape[-1] - 2 - torch.minimum(above, below).sign_().sum(-1)
    spread = above.sub_(above.mean(-1, keepdim=True)).square_().mean(-1).sqrt()
    peak = torch.maximum(high, -low)[..., 0]
    length = torch.full_like(peak, snapshots.shape[-1])
    return torch.stack([peak, spread, repeats / length, length], -1).double()
