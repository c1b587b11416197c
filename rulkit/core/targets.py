"""The labels that a regressor can be trained on.

Each label is 1 − RUL / span, cut off at 0, so that it rises to 1 at the failure. They differ in
the span: the whole life, the time from the onset of damage to the failure, or a fixed cap.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Self

from torch import Tensor

from rulkit.core.prediction import rul_from_fraction
from rulkit.core.stages import find_stages
from rulkit.core.table import FeatureTable
from rulkit.errors import InputError

TARGETS = ("life_fraction", "onset", "capped")


def piecewise_label(rul_s: Tensor, span_s: float) -> Tensor:
    """The label that is 0 until ``span_s`` before the failure, and then rises linearly to 1.

    >>> import torch
    >>> piecewise_label(torch.tensor([30.0, 20.0, 5.0, 0.0]), span_s=20)
    tensor([0.0000, 0.0000, 0.7500, 1.0000])
    """
    # Damage that shows only in the last row has a span of 0, and a label that is a step.
    return 1 - (rul_s / span_s).clamp(0, 1).masked_fill(rul_s == 0, 0)


def check_cap(cap_s: object) -> None:
    """Require a positive number of seconds."""
    if not (isinstance(cap_s, int | float) and 0 < cap_s < math.inf):
        raise InputError(f"cap_s={cap_s}: a capped label needs a positive number of seconds")


@dataclass
class Target:
    """What a regressor learns to predict, and how its output becomes a RUL.

    ``life_fraction`` is age / life. ``onset`` is flat until damage begins. ``capped`` is flat
    until the RUL falls below ``cap_s``.
    """

    name: str = "life_fraction"
    cap_s: float | None = None
    typical_span_s: float = field(init=False, default=0.0)
    """The median span of the training bearings. A test bearing's own is never used."""

    def __post_init__(self) -> None:
        if self.name not in TARGETS:
            raise InputError(f"target={self.name}: expected one of {', '.join(TARGETS)}")
        if self.name == "capped":
            check_cap(self.cap_s)

    def fit(self, tables: Sequence[FeatureTable]) -> Self:
        """Learn the typical span from the training bearings that failed."""
        if self.name != "life_fraction":
            self.typical_span_s = median(self._span_s(t) for t in tables if t.bearing.failed)
        return self

    def labels(self, table: FeatureTable) -> Tensor:
        """Label each row of a whole training run. Slice the labels, and not the table."""
        if self.name == "life_fraction":
            return table.life_fraction
        return piecewise_label(table.rul_s, self._span_s(table))

    def rul_s(self, age_s: Tensor, output: Tensor) -> Tensor:
        """Turn a regressor's output into a RUL. Where the label is flat, that is the span."""
        if self.name == "life_fraction":
            return rul_from_fraction(age_s, output)
        return (1 - output.clamp(0, 1)) * self.typical_span_s

    def _span_s(self, table: FeatureTable) -> float:
        if self.name == "capped" and self.cap_s:
            return self.cap_s
        onset_s = find_stages(table).onset_s
        # A bearing that failed without visible damage has no flat part.
        return table.end_s if math.isnan(onset_s) else table.end_s - onset_s
