"""Following one bearing live."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from rulkit.core import Bearing, State
from rulkit.core.names import feature_name
from rulkit.core.roles import ROLES
from rulkit.errors import InputError
from rulkit.serving import storage
from rulkit.serving.facts import bearing_fields
from rulkit.serving.input_form import InputForm, RowStamp
from rulkit.serving.migrations.states import upgraded_state
from rulkit.serving.predictor import Predictor

LONGEST_GAP_S = 25 * 365.25 * 86400
"""No bearing waits this long for a snapshot, and every Unix time since 1995 is larger."""
FIRST_AGE_S = 1.0
Moment = datetime | str | float
"""A date and time, its ISO 8601 text, or Unix seconds."""


@dataclass
class Monitor:
    """Predicts one bearing a snapshot at a time, with the same code as ``predict``.

    Its state is bounded, so the cost of a snapshot does not grow with the history.
    """

    model: Predictor = field(repr=False)
    bearing: Bearing
    age_s: float = 0.0
    """The age at the last snapshot."""
    state: State = field(default_factory=dict, repr=False)
    start_s: float | None = None
    """When the bearing was fitted, in seconds since 1970."""
    zoned: bool = False
    input_form: InputForm = field(default_factory=InputForm, repr=False)

    @classmethod
    def started(
        cls,
        model: Predictor,
        name: str,
        condition: str = "",
        shaft_rpm: float | None = None,
        *,
        start: Moment | None = None,
        unit: str = "",
        operating: Sequence[str] = (),
        roles: Mapping[str, str] | None = None,
        **known: Any,
    ) -> Self:
        """Start following a bearing.

        ``start`` is when it was fitted, and ``unit`` is that of the vibration that states none.
        ``operating`` names keys that are operating data, and ``roles`` gives any key its role. The
        other settings are facts, as in ``runs.csv``: ``sample_rate``, ``geometry``,
        ``fault_orders``, ``machine``, ``machine_group``, ``mounting``, ``expected_life_s``, and
        ``stopped_below``, ``watch_above`` and ``alarm_above``, each as text such as ``"4.5 mm/s"``.
        """
        facts = bearing_fields({"sample_rate": model.sample_rate, **known, "shaft_rpm": shaft_rpm})
        bearing = model.completed(Bearing(name, str(condition), failed=False, **facts))
        start_s, zoned = (None, False) if start is None else _seconds(start)
        if unknown := set((roles or {}).values()) - set(ROLES):
            raise InputError(f"roles: {unknown.pop()} is none of {', '.join(ROLES)}")
        stated = {feature_name(key): role for key, role in (roles or {}).items()}
        input_form = InputForm(unit, operating, roles=stated)
        return cls(model, bearing, start_s=start_s, zoned=zoned, input_form=input_form)

    def update(
        self,
        snapshot: Any,
        age_s: float | None = None,
        *,
        time: Moment | None = None,
        operating: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Return the next row of ``predictions.csv``, with its ``status`` and ``reason``.

        A snapshot is an array ``(channels, samples)``, or a mapping from column names to numbers.
        What is None or NaN is passed over, and so is what a quality flag such as ``Bad`` speaks of.
        A flag in numbers counts only if the model's description lists its ``good`` codes. Give the
        snapshot's age, its time, or both. One that is refused leaves the monitor as it was.
        """
        age_s, time_s, zoned = self._moment(age_s, time)
        stamp = RowStamp(self.bearing, age_s, time_s, zoned)
        row, input_form = self.input_form.read(stamp, snapshot, operating or {}, self.model)
        outcome, self.state = self.model.step(self.state, row)
        if time_s is not None:
            self.start_s, self.zoned = time_s - age_s, zoned
        self.age_s, self.input_form = age_s, input_form
        return {name: cells[0] for name, cells in outcome.columns().items()}

    def _moment(self, age_s: float | None, time: Moment | None) -> tuple[float, float | None, bool]:
        """Complete an age and a time from each other, as far as the start is known."""
        time_s, zoned = (None, self.zoned) if time is None else _seconds(time)
        if self.start_s is not None and zoned != self.zoned:
            raise InputError(
                f"time={time}: give a zone with every time and the start, or with none"
            )
        if age_s is not None:
            if not self.age_s < age_s < math.inf:
                raise InputError(f"age_s={age_s}: expected a finite age after {self.age_s:g}")
            if age_s - self.age_s > LONGEST_GAP_S:
                raise InputError(
                    f"age_s={age_s}: that is a Unix time, not the seconds since the bearing was "
                    "fitted; pass it as time="
                )
            if time_s is None and self.start_s is not None:
                time_s = self.start_s + age_s
            return float(age_s), time_s, zoned
        if time_s is None:
            raise InputError("give the snapshot's age_s, or its time")
        if self.start_s is None:
            return self.age_s + (self.model.reader.get("interval_s") or FIRST_AGE_S), time_s, zoned
        if not 0 < time_s - self.start_s - self.age_s <= LONGEST_GAP_S:
            raise InputError(f"time={time}: expected one after the start and the last snapshot")
        return time_s - self.start_s, time_s, zoned

    def save(self, path: str | Path) -> None:
        """Write the state, for :meth:`Model.restore_monitor`. A crash leaves the old file whole."""
        storage.write(Path(path), "monitor", vars(self) | {"model": self.model.identifier})

    @classmethod
    def restored(cls, model: Predictor, path: Path) -> Self:
        content = storage.read(path, "monitor", model.device, model.trusted)
        old_format = content.pop("old_format", None)
        monitor = cls(**content | {"model": model})
        if content["model"] != model.identifier:
            raise InputError(f"{path}: this state belongs to another model")
        if old_format:
            monitor.state = upgraded_state(monitor, old_format)
        return monitor


def _seconds(moment: Moment) -> tuple[float, bool]:
    """Return the seconds since 1970, and whether they are UTC rather than a wall clock."""
    if isinstance(moment, int | float) and math.isfinite(moment):
        return float(moment), True
    try:
        parsed = moment if isinstance(moment, datetime) else datetime.fromisoformat(str(moment))
    except ValueError:
        raise InputError(f"{moment!r}: expected a datetime, ISO 8601 or Unix seconds") from None
    zoned = parsed.utcoffset() is not None
    return (parsed if zoned else parsed.replace(tzinfo=UTC)).timestamp(), zoned
