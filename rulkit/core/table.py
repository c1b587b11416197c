"""A bearing's features, with what they mean."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from rulkit.core.bearing import Bearing
from rulkit.core.channels import Channel
from rulkit.core.roles import OPERATING, suggest_role, suggest_unit
from rulkit.core.run import Skipped
from rulkit.errors import WHO_FAILED, InputError

SPEED = "speed_rpm"
"""The key of ``operating`` that holds the shaft speed, where its unit is known."""


@dataclass(frozen=True)
class FeatureTable:
    """A row per snapshot, in time order. Tensors are float64, and a missing value is NaN."""

    bearing: Bearing
    age_s: Tensor
    """Time since the bearing was fitted, stops included."""
    names: tuple[str, ...]
    values: Tensor
    """``(rows, len(names))``"""
    signal: Mapping[str, Tensor] | None = None
    """Gauges of the raw signal, each ``(rows, channels)``: at least ``peak``, ``std``, ``clipped``
    (a share) and ``length``. None for ready-made features."""
    channels: tuple[Channel, ...] = ()
    """What those channels are; empty if nothing is known of them."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By the name of a feature or of operating data, where known."""
    operating: Mapping[str, Tensor] = field(default_factory=dict)
    """Speed, load and the like, each ``(rows,)``. They are context, and never symptoms."""
    time_s: Tensor | None = None
    """Seconds since 1970, where known."""
    zoned: bool = False
    """Whether ``time_s`` is UTC. If not, it is the logger's wall clock."""
    life_s: float | None = None
    """The age at failure, if that came after the last row."""
    skipped: tuple[Skipped, ...] = ()
    any_length: bool = False
    """Whether the features are the same for snapshots of any length."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """The role of each feature and of the operating data, by name: one of
    ``rulkit.core.roles.ROLES``. A column that is left out gets the suggested role."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """What the user's file calls a feature, without its unit. Messages use these words."""
    ignored: Mapping[str, str] = field(default_factory=dict)
    """The file's other columns, each with the reason why it was left out."""
    origin: str = field(default="", compare=False, repr=False)
    """Set by extraction, and kept by every slice, copy and renaming. Tables with one origin come
    from the same recordings, so a protocol never trains on one to test another."""
    blinded: bool = False
    """Whether ``blind`` has hidden its outcome. No baseline takes it for a bearing that runs on."""

    def __post_init__(self) -> None:
        roles = dict(self.roles)
        units = dict(self.units)
        for name in (*self.names, *self.operating):
            if name not in roles:
                unit = units.get(name, "")
                roles[name] = suggest_role(name, unit).role
                if name in self.operating and roles[name] not in OPERATING:
                    roles[name] = "load"
                if unit := suggest_unit(name, unit):
                    units[name] = unit
        vars(self).update(roles=roles, units=units)  # The class is frozen.

    def __len__(self) -> int:
        return self.age_s.shape[0]

    def __getitem__(self, rows: slice | Tensor) -> "FeatureTable":
        return self._mapped(lambda column: column[rows])

    def to(self, device: torch.device | str) -> "FeatureTable":
        return self._mapped(lambda column: column.to(device))

    def copy(self) -> "FeatureTable":
        """Return it with values and ages of its own, which may be changed in place."""
        return replace(self, age_s=self.age_s.clone(), values=self.values.clone())

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "FeatureTable":
        return replace(
            self,
            age_s=change(self.age_s),
            values=change(self.values),
            signal=self.signal and {name: change(v) for name, v in self.signal.items()},
            operating={name: change(v) for name, v in self.operating.items()},
            time_s=None if self.time_s is None else change(self.time_s),
        )

    def columns(self, names: Sequence[str]) -> Tensor:
        """Return the values of these columns, in this order."""
        places = {name: place for place, name in enumerate(self.names)}
        if missing := [name for name in names if name not in places]:
            raise InputError(f"{self.bearing.name} lacks the features {', '.join(missing[:8])}")
        return self.values[:, [places[name] for name in names]]

    @property
    def channel_labels(self) -> list[str]:
        """How messages name the channels: by name, or else by their place from 0."""
        count = self.signal["std"].shape[1] if self.signal else 0
        names = [channel.name for channel in self.channels] or [""] * count
        return [name or f"channel {place}" for place, name in enumerate(names)]

    def blind(self) -> "FeatureTable":
        """Return the table as a prediction may see it: without a sign of how the life ends."""
        bearing = replace(self.bearing, failed=False, group="")
        return replace(self, bearing=bearing, life_s=None, skipped=(), blinded=True)

    @property
    def end_s(self) -> float:
        """The age at failure or, if the life is censored, at the last row."""
        return self.life_s or float(self.age_s[-1])

    @property
    def life_fraction(self) -> Tensor:
        """The truth for a whole, failed run. Slice this, not the table."""
        return self.age_s / self._life()

    @property
    def rul_s(self) -> Tensor:
        """The truth for a whole, failed run. Slice this, not the table."""
        return self._life() - self.age_s

    def _life(self) -> Tensor | float:
        if not self.bearing.failed:
            raise InputError(
                f"{self.bearing.name}: its life is unknown, because it has not failed or is "
                f"being predicted; {WHO_FAILED}"
            )
        return self.life_s or self.age_s[-1]
