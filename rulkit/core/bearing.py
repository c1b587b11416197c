"""What is known of a bearing besides its measurements."""

from dataclasses import dataclass

LIMITS = ("stopped_below", "watch_above", "alarm_above")
"""The fields of a ``Bearing`` that hold the user's own limits."""


@dataclass(frozen=True)
class Limit:
    """A level that the user states, such as 4.5 mm/s."""

    value: float
    unit: str = ""


@dataclass(frozen=True)
class Bearing:
    """One life of one bearing."""

    name: str
    condition: str = ""
    """Its operating condition; empty if unknown."""
    failed: bool = True
    """Whether its life ended in failure. If not, the life is censored."""
    sample_rate: float | None = None
    shaft_hz: float | None = None
    geometry: tuple[float, ...] | None = None
    """Ball count, ball diameter, pitch diameter (same unit) and contact angle in degrees."""
    group: str = ""
    """Shared by bearings that ran in one recording. One is never tested on a fit to another."""
    position: str = ""
    """The folder or tag under which this life follows or precedes others; else empty."""
    machine_group: int | None = None
    """The machine's group in ISO 20816-3: 1 (large) or 2 (medium)."""
    mounting: str | None = None
    """``rigid`` or ``flexible``."""
    expected_life_s: float | None = None
    """The running time that its owner expects of it."""
    machine: str = ""
    """The machine that it belongs to; empty if unknown."""
    stopped_below: Limit | None = None
    """The vibration under which the machine stands still."""
    watch_above: Limit | None = None
    alarm_above: Limit | None = None
    """The user's own limits. Each applies to the columns whose unit converts to its own."""
    fault_orders: tuple[float, ...] | None = None
    """BPFO, BPFI, FTF and BSF as multiples of the shaft rate, in place of the geometry."""
    fitted_s: float | None = None
    removed_s: float | None = None
    """When it was fitted and removed, where that is stated, on the axis of a table's ``time_s``."""

    @property
    def simulated(self) -> bool:
        """The simulator's names say so, also once its bearings are written as files."""
        return self.name.startswith("simulated")
