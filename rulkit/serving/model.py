"""A fitted method with all that it takes to apply it to raw recordings."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import torch

from rulkit.core import Bearing, Channel, FeatureTable, Method, Run, Source, State
from rulkit.core.registry import Registry, Trusted
from rulkit.data.matching import as_trained
from rulkit.devices import resolve_device
from rulkit.errors import InputError
from rulkit.evaluation.answering import Screen, answer
from rulkit.evaluation.engine import usable
from rulkit.evaluation.results import Outcome
from rulkit.evaluation.screening import TrainingRange
from rulkit.extraction import Features, FeatureSet, extract
from rulkit.methods import Forecast
from rulkit.serving import format1, readers, storage
from rulkit.serving.monitor import Monitor
from rulkit.serving.packing import NOT_SAVED

log = logging.getLogger(__name__)

BUILTIN = "builtin"


@dataclass(frozen=True)
class Model:
    """What ``model.safetensors`` holds. Get one from :func:`rulkit.load`."""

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
    """These three make its :class:`Screen`."""
    channel_meanings: tuple[Channel, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    """Of the features and the operating data, by name."""
    ages_from_first_gap: bool = False
    """Whether it was trained by release 0.1, and so keeps that release's ages."""
    identity: str = ""
    """How monitor states know it. Set when it is first saved, so that no migration changes it."""
    device: torch.device = field(default=torch.device("cpu"), metadata=NOT_SAVED)
    trusted: Trusted = field(default=(), metadata=NOT_SAVED, repr=False)

    @classmethod
    def of(
        cls, method: Method, features: Features, source: Source, tables: Sequence[FeatureTable]
    ) -> Self:
        """Wrap a method that was fitted on these tables of this source."""
        if not (tables := usable(method, tables)):
            raise InputError(f"{method.label} can have learned from none of these bearings")
        first, screen = tables[0], Screen.of(tables)
        return cls(
            method,
            features,
            *readers.described(source),
            bearings=[table.bearing for table in tables],
            channels=None if first.signal is None else first.signal["std"].shape[1],
            **screen._asdict(),
            channel_meanings=first.channels,
            units={name: unit for table in tables[::-1] for name, unit in table.units.items()},
            device=first.values.device,
            trusted=[type(source)],
        )

    @classmethod
    def load(cls, path: str | Path, device: str = "auto", trusted: Trusted = ()) -> "Model":
        """See :func:`rulkit.load`."""
        place, trusted = resolve_device(device), Registry(trusted).listed
        if str(path) == BUILTIN:
            return cls(Forecast().fit([]), FeatureSet("trend"), identity=BUILTIN, device=place)
        model = storage.read(Path(path), "model", place, trusted)
        return replace(model, device=place, trusted=trusted)

    def save(self, path: str | Path) -> None:
        storage.write(Path(path), "model", replace(self, identity=self.identify()))

    def identify(self) -> str:
        return self.identity or storage.digest(self)

    @property
    def sample_rate(self) -> float | None:
        return self.bearings[0].sample_rate if self.bearings else None

    @property
    def simulated(self) -> bool:
        return any(bearing.simulated for bearing in self.bearings)

    def source(
        self,
        root: str | Path,
        data: str | None = None,
        cache_dir: str | Path | None = None,
        **settings: Any,
    ) -> Source:
        """Return the training reader pointed at ``root``, or the reader named ``data``."""
        data = data or readers.default_for(self.data, Path(root).expanduser(), settings)
        known = self.reader if data == self.data else {}
        if data == "folder" and self.data != data:
            known = {"sample_rate": self.sample_rate, "interval_s": self.reader.get("interval_s")}
        if data == self.data == "table" and not self.method.takes_missing:
            known = known | {"columns": list(self.columns)}  # Later columns cannot get in the way.
        if data in ("table", "folder"):  # Predicting needs no outcome.
            known = known | {"failed": "none"}
        if cache_dir and data == "folder":
            known = known | {"cache_dir": cache_dir}
        return readers.opened(data, root, known, settings, self.trusted)

    def completed(self, bearing: Bearing) -> Bearing:
        """Spell the condition as in training, and fill in a geometry or speed that all shared."""
        conditions = {known.condition for known in self.bearings}
        alike = [c for c in conditions if c.casefold() == bearing.condition.casefold()]
        if len(alike) == 1:
            bearing = replace(bearing, condition=alike[0])
        elif conditions and bearing.condition not in (*conditions, ""):
            log.warning(
                "%s: the condition %r is none of the model's %s, so the pooled fit answers",
                *(bearing.name, bearing.condition, sorted(conditions)),
            )
        geometries = {known.geometry for known in self.bearings}
        speeds = {known.shaft_hz for known in self.bearings if known.condition == bearing.condition}
        return replace(
            bearing,
            geometry=bearing.geometry or (geometries.pop() if len(geometries) == 1 else None),
            shaft_hz=bearing.shaft_hz or (speeds.pop() if len(speeds) == 1 else None),
        )

    def check(self, bearing: Bearing, channels: int | None) -> None:
        """Refuse recordings of another kind than the training ones."""
        if not self.bearings:
            return
        if (channels is None) != (self.channels is None):
            kind = "ready-made features" if self.channels is None else "raw vibration"
            raise InputError(f"{bearing.name}: the model was trained on {kind}, and needs the same")
        if channels != self.channels:
            raise InputError(
                f"{bearing.name} has {channels} channels, but the model has {self.channels}"
            )
        # A rate that comes from a column of times is not exact.
        if self.sample_rate and abs((bearing.sample_rate or 0) / self.sample_rate - 1) > 0.01:
            rates = bearing.sample_rate, self.sample_rate
            its, ours = (f"{rate:g} Hz" if rate else "none stated" for rate in rates)
            raise InputError(f"{bearing.name} has a sample rate of {its}, but the model has {ours}")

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
            run = as_trained(run, self.columns, self.units)
        if isinstance(run, Run):
            run = run.matched(self.channel_meanings, "the model", *(b.name for b in self.bearings))
        return format1.with_first_gap(run) if self.ages_from_first_gap else run

    def step(self, state: State, rows: FeatureTable) -> tuple[Outcome, State]:
        """Predict a bearing's next rows, exactly as the protocols do when they score."""
        self.check(rows.bearing, None if rows.signal is None else rows.signal["std"].shape[1])
        return answer(self.method, Screen(self.columns, self.lengths, self.levels), state, rows)

    def monitor(
        self,
        name: str = "bearing",
        condition: str = "",
        shaft_rpm: float | None = None,
        **known: Any,
    ) -> Monitor:
        """Start following one bearing, a snapshot at a time. See :meth:`Monitor.started`."""
        return Monitor.started(self, name, condition, shaft_rpm, **known)

    def restore_monitor(self, path: str | Path) -> Monitor:
        """Go on from where :meth:`Monitor.save` left off."""
        return Monitor.restored(self, Path(path))
