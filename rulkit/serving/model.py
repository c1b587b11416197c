"""Building, saving and opening a model, and pointing it at new data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from rulkit.core import Bearing, FeatureTable, Method, Source
from rulkit.core.names import feature_name
from rulkit.core.registry import Registry, Trusted
from rulkit.core.roles import ROLES
from rulkit.devices import resolve_device
from rulkit.errors import InputError
from rulkit.evaluation.answering import Screen
from rulkit.evaluation.engine import usable
from rulkit.extraction import Features, FeatureSet
from rulkit.methods import Forecast
from rulkit.serving import readers, storage
from rulkit.serving.facts import bearing_fields
from rulkit.serving.input_form import InputForm
from rulkit.serving.migrations.states import upgraded_state
from rulkit.serving.monitor import Moment, Monitor, seconds_of
from rulkit.serving.predictor import Predictor

BUILTIN = "builtin"


@dataclass(frozen=True)
class Model(Predictor):
    """What ``model.safetensors`` holds. Get one from :func:`rulkit.load`."""

    @classmethod
    def of(
        cls, method: Method, features: Features, source: Source, tables: Sequence[FeatureTable]
    ) -> Self:
        """Wrap a method that was fitted on these tables of this source."""
        if not (tables := usable(method, tables)):
            raise InputError(f"{method.label} can have learned from none of these bearings")
        first = tables[0]
        return cls(
            method,
            features,
            *readers.described(source),
            bearings=[table.bearing for table in tables],
            channels=None if first.signal is None else first.signal["std"].shape[1],
            **Screen.of(tables)._asdict(),
            channel_meanings=first.channels,
            units={name: unit for table in tables[::-1] for name, unit in table.units.items()},
            roles={name: role for table in tables[::-1] for name, role in table.roles.items()},
            description=readers.stated_description(source),
            device=first.values.device,
            trusted=[type(source)],
        )

    @classmethod
    def load(cls, path: str | Path, device: str = "auto", trusted: Trusted = ()) -> "Model":
        """See :func:`rulkit.load`."""
        place = resolve_device(device)
        trusted = Registry(trusted).listed
        if str(path) == BUILTIN:
            return cls(Forecast().fit([]), FeatureSet("trend"), identity=BUILTIN, device=place)
        model = storage.read(path, "model", place, trusted)
        return replace(model, device=place, trusted=trusted)

    def save(self, path: str | Path) -> None:
        storage.write(path, "model", replace(self, identity=self.identifier))

    def source(
        self,
        root: str | Path,
        data: str | None = None,
        cache_dir: str | Path | None = None,
        **settings: Any,
    ) -> Source:
        """Return the training reader pointed at ``root``, or the reader named ``data``."""
        data = data or readers.default_for(self.data, Path(root).expanduser(), settings)
        is_as_trained = data == self.data
        known = {**self.reader} if is_as_trained else {}
        if data == "folder" and not is_as_trained:
            known = {"sample_rate": self.sample_rate, "interval_s": self.reader.get("interval_s")}
        if data == "table" and is_as_trained and not self.method.takes_missing:
            # Read only the trained columns, so that a column added since then has no effect.
            known["columns"] = list(self.columns)
        if data in ("table", "folder"):  # Predicting needs no outcome.
            known["failed"] = "none"
        if cache_dir and data == "folder":
            known["cache_dir"] = cache_dir
        source = readers.opened(data, {**known, **settings, "root": str(root)}, self.trusted)
        return readers.remembering(source, self.description if is_as_trained else "", settings)

    def monitor(
        self,
        name: str = "bearing",
        condition: str = "",
        shaft_rpm: float | None = None,
        *,
        start: Moment | None = None,
        unit: str = "",
        operating: Sequence[str] = (),
        roles: Mapping[str, str] | None = None,
        **known: Any,
    ) -> Monitor:
        """Start following one bearing, a snapshot at a time.

        ``start`` is when it was fitted, and ``unit`` is that of the vibration that states none.
        ``operating`` names keys that are operating data, and ``roles`` gives any key its role. The
        other settings are facts, as in ``runs.csv``: ``sample_rate``, ``geometry``,
        ``fault_orders``, ``machine``, ``machine_group``, ``mounting``, ``expected_life_s``, and
        ``stopped_below``, ``watch_above`` and ``alarm_above``, each as text such as ``"4.5 mm/s"``.
        """
        facts = bearing_fields({"sample_rate": self.sample_rate, **known, "shaft_rpm": shaft_rpm})
        bearing = self.completed(Bearing(name, str(condition), failed=False, **facts))
        stated = {feature_name(key): role for key, role in (roles or {}).items()}
        if unknown := set(stated.values()).difference(ROLES):
            raise InputError(f"roles: {unknown.pop()} is none of {', '.join(ROLES)}")
        operating = [operating] if isinstance(operating, str) else operating
        input_form = InputForm(unit, operating, roles=stated)
        start_s, zoned = seconds_of(start)
        return Monitor(self, bearing, start_s=start_s, zoned=zoned, input_form=input_form)

    def restore_monitor(self, path: str | Path) -> Monitor:
        """Go on from where :meth:`Monitor.save` left off."""
        content = storage.read(path, "monitor", self.device, self.trusted)
        if content.pop("model") != self.identifier:
            raise InputError(f"{path}: this state belongs to another model")
        monitor = Monitor(self, **content)
        return replace(monitor, state=upgraded_state(monitor))
