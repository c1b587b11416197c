"""A fit per operating condition."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

from rulkit.core import FeatureTable, Method, Prediction, State

_TRAITS = ("uses_censored", "needs_failures", "takes_missing", "reads_features", "self_referenced")


def condition_sets(tables: Sequence[FeatureTable]) -> dict[str, list[FeatureTable]]:
    """Group the tables by condition. All of them stand under the empty name."""
    conditions = sorted({table.bearing.condition for table in tables} | {""})
    return {c: [t for t in tables if c in ("", t.bearing.condition)] for c in conditions}


@dataclass
class ByCondition(Method):
    """Answers with the fit of the bearing's condition, or the pooled fit if it has none."""

    name: ClassVar[str] = "by_condition"

    method: Method
    fits: dict[str, Method] = field(init=False, default_factory=dict)

    @property
    def label(self) -> str:
        return self.method.label

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.fits.get("", self.method).state_names

    def __post_init__(self) -> None:
        for trait in _TRAITS:
            setattr(self, trait, getattr(self.method, trait))

    @property
    def reads_levels(self) -> bool:
        return any(fit.reads_levels for fit in self.fits.values())

    def after_event(self, state: State, event: str) -> State:
        return self.fits[""].after_event(state, event)

    def fit(self, tables: Sequence[FeatureTable]) -> Self:
        sets = condition_sets(tables)
        self.fits = dict(zip(sets, self.method.fit_each(list(sets.values())), strict=True))
        return self

    def step(self, state: State, rows: FeatureTable) -> tuple[Prediction, State]:
        return self.fits.get(rows.bearing.condition, self.fits[""]).step(state, rows)
