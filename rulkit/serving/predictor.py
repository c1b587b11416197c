"""A fitted method with all that it takes to apply it to raw recordings."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from rulkit.core import Bearing, Channel, FeatureTable, Method, Run, State
from rulkit.core.registry import Trusted
from rulkit.data.matching import as_trained
from rulkit.errors import InputError
from rulkit.evaluation.answering import Screen, answer
from rulkit.evaluation.results import Outcome
from rulkit.evaluation.screening import TrainingRange
from rulkit.extraction import Features, extract
from rulkit.serving import storage
from rulkit.serving.migrations import format1
from rulkit.serving.packing import NOT_SAVED

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictor:
    """The part of a ``Model`` that predicts: what was learned, and what the data was like."""

    method: Method
    features: Features
    data: str = ""
    """The name of the reader that it was trained through."""
    reader: dict[str, Any] = field(default_factory=dict)
    """That reader's settings."""
    bearings: list[Bearing] = field(default_factory=list)
    """The training bearings. A model without any takes recordings of every kind."""
    channels: int | None = None
    """None if it was trained on ready-made features."""
    lengths: Sequence[int] = ()
    levels: TrainingRange | None = None
    columns: tuple[str, ...] = ()
    """The snapshots' lengths, their levels and the columns in training, as in a ``Screen``."""
    channel_meanings: tuple[Channel, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    """Of the features and the operating data, by name."""
    ages_from_first_gap: bool = False
    """Whether it was trained by release 0.1, and so keeps that release's ages."""
    identity: str = ""
    """How monitor states know it. Set when it is first saved, so that no migration changes it."""
    roles: dict[str, str] = field(default_factory=dict)
    """What each column was used for in training, by name."""
    description: str = ""
    """What the user stated of the training data, as TOML."""
    device: torch.device = field(default=torch.device("cpu"), metadata=NOT_SAVED)
    trusted: Trusted = field(default=(), metadata=NOT_SAVED, repr=False)

    @cached_property
    def identifier(self) -> str:
        """How monitor states know it, whether it has been saved or not."""
        return self.identity or storage.digest(self)

    @property
    def sample_rate(self) -> float | None:
        return self.bearings[0].sample_rate if self.bearings else None

    def completed(self, bearing: Bearing) -> Bearing:
        """Spell the condition as in training, and fill in a geometry or speed that all shared."""
        conditions = {known.condition for known in self.bearings}
        alike = [c for c in conditions if c.casefold() == bearing.condition.casefold()]
        if len(alike) == 1:
            bearing = replace(bearing, condition=alike[0])
        elif conditions and bearing.condition not in (*conditions, ""):
            log.warning(
                "%s: the condition %r is none of the model's %s, so the pooled fit answers",
                bearing.name,
                bearing.condition,
                sorted(conditions),
            )
        geometries = {known.geometry for known in self.bearings}
        speeds = {known.shaft_hz for known in self.bearings if known.condition == bearing.condition}
        return replace(
            bearing,
            geometry=bearing.geometry or (geometries.pop() if len(geometries) == 1 else None),
            shaft_hz=bearing.shaft_hz or (speeds.pop() if len(speeds) == 1 else None),
        )

    def predict(self, run: Run | FeatureTable, cache_dir: str | Path | None = None) -> Outcome:
        """Predict every snapshot of a run, each from itself and the earlier ones."""
        (table,) = extract(
            [self.prepared(run)], self.features, self.device, cache_dir, inspect=True
        )
        return self.step({}, table)[0]

    def prepared(self, run: Run | FeatureTable) -> Run | FeatureTable:
        """Give a run the facts, columns, channels and ages that the model was trained on."""
        run = replace(run, bearing=self.completed(run.bearing))
        if isinstance(run, FeatureTable) and self.bearings and self.channels is None:
            run = as_trained(run, self.columns, self.units, self.roles)
        if isinstance(run, Run):
            run = run.matched(self.channel_meanings, "the model", *(b.name for b in self.bearings))
        return format1.with_first_gap(run) if self.ages_from_first_gap else run

    def step(self, state: State, rows: FeatureTable) -> tuple[Outcome, State]:
        """Predict a bearing's next rows, exactly as the protocols do when they score."""
        if self.bearings:
            self._check(rows)
        return answer(self.method, Screen(self.columns, self.lengths, self.levels), state, rows)

    def _check(self, rows: FeatureTable) -> None:
        """Refuse recordings of another kind than the training ones."""
        channels = None if rows.signal is None else rows.signal["std"].shape[1]
        if channels != self.channels:
            raise InputError(
                f"{rows.bearing.name} has {channels or 'no raw'} channels, but the model has"
                f" {self.channels or 'only ready-made features'}"
            )
        # A rate that comes from a column of times is not exact.
        rate = rows.bearing.sample_rate or 0
        if self.sample_rate and abs(rate / self.sample_rate - 1) > 0.01:
            raise InputError(
                f"{rows.bearing.name} has a sample rate of {rate:g} Hz, but the model has"
                f" {self.sample_rate:g} Hz. Where the files do not tell it, give --sample-rate"
            )
