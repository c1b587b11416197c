"""What a method says of a bearing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from rulkit.errors import InputError

STATUSES = ("ok", "watch", "alarm", "learning", "no data")
ACTIONS = ("none", "check data", "inspect", "plan replacement", "replace now")
"""What to do about a bearing, the least urgent first."""
_WITH_TWO_AXES = ("trials", "baseline", "watch_limit", "alarm_limit")
_ESTIMATES = ("life_fraction", "rul_s", "rul_low_s", "rul_high_s", "trials")
_NOT_FLOATS = dict.fromkeys(("alarm", "running"), torch.bool) | dict.fromkeys(
    ("state", "status", "fault", "zone", "action", "indicator"), torch.int64
)


class Reasons(Sequence[str]):
    """A reason per row, each put into words only when it is asked for. It compares like a list.

    >>> Reasons(10_000_000, lambda row: f"Row {row}.")[-1]
    'Row 9999999.'
    """

    def __init__(self, count: int, reason: Callable[[int], str]) -> None:
        self._rows = range(count)
        self._reason = reason

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return [self._reason(row) for row in self._rows[rows]]
        return self._reason(self._rows[rows])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self[:] == list(other)

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        """A copy or a pickle is a plain list, which does not keep the table alive."""
        return list, (self[:],)


@dataclass(frozen=True)
class Prediction:
    """A method's answers, as float64 tensors whose last axis is the rows.

    NaN means that a row has no answer. None means that the method does not give that field.
    """

    life_fraction: Tensor
    """The age divided by the whole life: 0 when new, and 1 at failure."""
    rul_s: Tensor
    """Running time left: the median, where there is an interval."""
    rul_low_s: Tensor | None = None
    rul_high_s: Tensor | None = None
    """The bounds of a 90% interval."""
    state: Tensor | None = None
    """Int64 indices into the method's ``state_names``; -1 is no answer."""
    alarm: Tensor | None = None
    """Bool: whether the bearing is in alarm."""
    trials: Tensor | None = None
    """``(trials, rows)``: the life fractions that ``life_fraction`` is the mean of."""
    running: Tensor | None = None
    """Bool: false while the machine stands still."""
    damage: Tensor | None = None
    """The deciding indicator as a multiple of its baseline."""
    baseline: Tensor | None = None
    """``(columns, rows)``: what is healthy for each of the table's columns, in its own unit."""
    status: Tensor | None = None
    """Int64 indices into ``STATUSES``."""
    reason: Sequence[str] | None = None
    """The status in words, per row."""
    fault: Tensor | None = None
    """Int64 indices into ``rulkit.features.FAULTS``: outer, inner, cage, ball. -1 is none."""
    velocity: Tensor | None = None
    """RMS from 10 to 1,000 Hz in mm/s, of the channel or column where it is highest."""
    zone: Tensor | None = None
    """Int64 indices into ``rulkit.features.ZONES``, A to D of ISO 20816-3. -1 is unknown."""
    action: Tensor | None = None
    """Int64 indices into ``ACTIONS``."""
    indicator: Tensor | None = None
    """Int64: the place of the table's column that decides the status. -1 is none."""
    watch_limit: Tensor | None = None
    alarm_limit: Tensor | None = None
    """``(columns, rows)``: the values from which each column gives that status, in its own unit."""

    def checked(self, age_s: Tensor, label: str) -> Self:
        """Return what a method gave for these ages, NumPy arrays too, in the types stated above."""
        converted: dict[str, Any] = {}
        rows = age_s.shape[0]
        device = age_s.device
        for name, values in vars(self).items():
            if values is None or name == "reason":
                continue
            dtype = _NOT_FLOATS.get(name, torch.float64)
            fits = isinstance(values, Tensor) and values.dtype == dtype and values.device == device
            if not fits or values.requires_grad:
                values = converted[name] = torch.as_tensor(
                    values, dtype=dtype, device=device
                ).detach()
            shape = values.shape
            if len(shape) != (2 if name in _WITH_TWO_AXES else 1) or shape[-1] != rows:
                raise InputError(f"{label}: {name} has the shape {tuple(shape)} for {rows} rows")
        return replace(self, **converted) if converted else self

    def or_nan(self, name: str) -> Tensor:
        """Return a field of one axis as floats, which are NaN if the method does not give it."""
        values = getattr(self, name)
        return self.rul_s * math.nan if values is None else values.double()

    def withheld(self, rows: Tensor) -> Self:
        """Return it with no estimate of the life in the rows that are true."""
        estimates: dict[str, Any] = {
            name: values.masked_fill(rows, math.nan)
            for name in _ESTIMATES
            if (values := getattr(self, name)) is not None
        }
        return replace(self, **estimates)


def rul_from_fraction(age_s: Tensor, life_fraction: Tensor) -> Tensor:
    """RUL = age·(1 − f)/f, with f clipped to [0.01, 1]."""
    fraction = life_fraction.clamp(0.01, 1)
    return age_s * (1 - fraction) / fraction
