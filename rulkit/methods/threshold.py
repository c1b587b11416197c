"""The baseline for alarms: a fixed multiple of the level at the start."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import torch

from rulkit.core import FeatureTable, Method, Prediction, State
from rulkit.errors import InputError, check_count


@dataclass
class Threshold(Method):
    """Alarms while the level has been above ``factor`` times its first value for some rows.

    The level is the RMS of the channel that has risen most. For ready-made features it is the
    median rise over the columns. The rule learns nothing, and gives no time left.
    """

    name: ClassVar[str] = "threshold"
    needs_failures: ClassVar[bool] = False
    takes_missing: ClassVar[bool] = True
    self_referenced: ClassVar[bool] = True

    factor: float = 2.0
    reference_rows: int = 20
    """The first value is the median of so many rows. There is no alarm before they are over."""
    confirm_rows: int = 3

    def __post_init__(self) -> None:
        if not self.factor > 1:
            raise InputError(f"method.factor={self.factor}: expected a number above 1")
        check_count("method.reference_rows", self.reference_rows)
        check_count("method.confirm_rows", self.confirm_rows)

    def fit(self, tables: Sequence[FeatureTable]) -> Self:
        return self

    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        levels = rows.values if rows.signal is None else rows.signal["std"]
        levels = levels.where(levels > 0, torch.nan)
        seen = state.get("first", levels[:0])
        first = torch.cat([seen, levels[: self.reference_rows - len(seen)]])
        rise = levels / first.nanmedian(0).values
        rise[: len(first) - len(seen)] = torch.nan  # The reference is not complete before then.
        damage = rise.nanquantile(0.5 if rows.signal is None else 1.0, 1)
        before = state.get("recent", damage.new_zeros(self.confirm_rows))
        recent = torch.cat([before, damage])
        alarm = (recent > self.factor).unfold(0, self.confirm_rows, 1)[1:].all(1)
        unknown = torch.full_like(damage, torch.nan)
        state = {"first": first, "recent": recent[-self.confirm_rows :].clone()}
        return Prediction(unknown, unknown, alarm=alarm, damage=damage), state
