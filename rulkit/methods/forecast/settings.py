"""Every threshold of the detector. docs/forecast.md gives the equations."""

from dataclasses import dataclass

from rulkit.errors import InputError, check_count, positive_number


@dataclass
class DetectorSettings:
    """When a rise is a watch or an alarm, and when a machine stands still.

    These are also the keyword arguments of :class:`Forecast`. A multiple is an indicator's value
    divided by its baseline.
    """

    window: int = 3
    """Readings in the running median, of which at most 32 count. With 3, one spike is ignored."""
    alarm_at: float = 2.4
    """The least multiple that raises the alarm."""
    watch_at: float = 1.25
    """The least multiple that asks for a watch."""
    replace_at: float = 4.0
    """The multiple at which the action is ``replace now``. It is an alarm at any scatter."""
    scatters: float = 2.5
    """Both limits also rise to this many times the indicator's scatter, up to ``replace_at``."""
    watch_degrees: float = 15.0
    """The least rise of a temperature that asks for a watch, in kelvins."""
    alarm_degrees: float = 30.0
    """The least rise of a temperature that raises the alarm."""
    persistence: float = 0.1
    """How far the excess over a limit must add up, in ln multiple, before it counts as lasting."""
    noise_persistence: float = 100.0
    """An alarm's excess must also add up to this many times the indicator's squared noise."""
    ceiling_power: float = 1.1
    """The alarm limit is at least this power of the highest multiple that has come and gone."""
    snapshot_bands: int = 3
    """How many features of raw snapshots must pass a limit together. One alone gives a watch."""
    learning_rows: int = 10
    """Readings before an indicator is judged."""
    reference_share: float = 0.5
    """The oldest share of the history from which the baseline comes."""
    rows_to_clear: int = 40
    """Readings below the limit that end an alarm, or show that a rise has come and gone."""
    enough_days: float = 14.0
    """Readings that span this long are enough to learn, confirm or clear, even if they are few."""
    stop_ratio: float = 3.0
    """A machine stands still when most of its vibration is this many times below the baseline."""
    start_ratio: float = 4.0
    """A leap of most vibration by this factor may be the start of a machine that stood still."""
    run_up_s: float = 900.0
    """The seconds within which a rise from standstill counts as one leap."""
    rows_to_trust: int = 40
    """Readings at one level before a stop, a second start or its unit proves it the running one."""
    new_point: float = 0.1
    """A speed or load this far beyond those seen, as a share, is learned before it is judged."""
    still_mm_s: float = 0.7
    """A velocity below this may be that of a standing machine, and raises no alarm until the
    machine is known to run."""
    sound_mm_s: float = 4.5
    """A leap from standstill to a velocity below this is an ordinary start."""
    still_g: float = 0.05
    """An acceleration below this may be that of a standing machine."""
    warm_celsius: float = 70.0
    """A temperature below this raises no alarm, since any cold machine warms up."""

    def __post_init__(self) -> None:
        for key, kind in DetectorSettings.__annotations__.items():
            check = check_count if kind is int else positive_number
            check(f"method.{key}", getattr(self, key))
        if self.alarm_at < 1.2:
            raise InputError(f"method.alarm_at={self.alarm_at}: expected 1.2 times healthy or more")
