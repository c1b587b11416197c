"""A simulated plant, as its loggers would write it. Never evidence of accuracy."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from rulkit.core.units import G
from rulkit.data.simulated import GEOMETRY, growth, race_ringing
from rulkit.errors import InputError

SAMPLE_RATE = 6400
SAMPLES = 4096
DAYS = 60
HOURS_APART = 6
RESONANCE = 0.3
"""In cycles per sample."""
NOISE_G = 0.12
"""A healthy bearing's, at 1,500 rpm."""


@dataclass(frozen=True)
class _Life:
    """One bearing's story. Days count back from the plant's last snapshot."""

    name: str
    machine: str = ""
    first_day: float = DAYS
    last_day: float = 0
    replaced: bool = False
    rpm: tuple[int, ...] = (1480,)
    """Its speeds, which take turns every two days."""
    weekdays_only: bool = False
    standby: bool = False
    """It stands still, but for one day in ten."""
    race: str = ""
    """``outer`` or ``inner``, if one is spalled. Without one, the bearing only lacks grease."""
    fault_days: float = 1
    """For so long, the fault grows."""
    repair_day: float = 0
    """The day on which the fault has its full size and is removed, if it is."""
    severity: float = 0
    """The full size of the impacts in g. Each g adds 40% to the noise."""
    unbalance_mm_s: float = 0
    """The full size of the unbalance."""


_LIVES = (
    _Life("pump 1", "simulated pump set 1", race="outer", fault_days=24, severity=7),
    _Life("motor 1", "simulated pump set 1", race="outer", fault_days=24, severity=2.5),
    _Life("pump 2", last_day=24, replaced=True, race="outer", fault_days=14, severity=6),
    _Life("pump 2", first_day=23),
    _Life("pump 3", standby=True),
    _Life("fan 1", rpm=(1180, 1480, 1780)),
    _Life("fan 2", fault_days=30, unbalance_mm_s=3),
    _Life("conveyor", weekdays_only=True, race="inner", fault_days=20, severity=2),
    _Life(
        "mixer",
        rpm=(980,),
        weekdays_only=True,
        fault_days=16,
        repair_day=14,
        severity=8,
    ),
    _Life("compressor", last_day=11),
    _Life("blower", first_day=0.5),
)
_RUNS_HEADER = "bearing,machine,start,end,failed,sample_rate,geometry,machine_group,mounting\n"


def write_plant(root: str | Path, until: datetime | None = None) -> Path:
    """Write 60 days of ten simulated bearings, up to now, into a new folder. Return ``root``.

    Their machines stop at weekends, change speed, or wait on standby. There are two race faults,
    of which one is acknowledged and one is heard by a neighbour, and an unbalance. One bearing is
    greased and one replaced, one machine is new, and one logger falls silent.
    """
    import polars as pl  # Slow to import, and few need it.

    root = Path(root).expanduser()
    if any(root.glob("*")):
        raise InputError(f"{root}: is not empty; name a new folder")
    until = (until or datetime.now()).replace(minute=0, second=0, microsecond=0)
    runs = _RUNS_HEADER
    geometry = " ".join(f"{size:g}" for size in GEOMETRY)

    def days_ago(days: float) -> datetime:
        return until - timedelta(days=days)

    for number, life in enumerate(_LIVES):
        folder = root / f"simulated {life.name}"
        folder.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng([0, number])
        step = HOURS_APART / 24
        for day in np.arange(life.last_day, life.first_day, step):
            time = days_ago(day)
            stopped = (life.weekdays_only and time.weekday() >= 5) or (
                life.standby and not 4 <= day % 10 < 5
            )
            rpm = 0 if stopped else life.rpm[int(day / 2) % len(life.rpm)]
            columns = {"acceleration (g)": _snapshot(life, day, rpm, random), "speed (rpm)": rpm}
            snapshot = pl.DataFrame(columns).cast(pl.Float32)
            snapshot.write_parquet(folder / f"{time:%Y-%m-%d_%H-%M-%S}.parquet")
        start = days_ago(life.first_day)
        end = days_ago(life.last_day) if life.replaced else ""
        runs += f"{folder.name},{life.machine},{start},{end},no,{SAMPLE_RATE},{geometry},2,rigid\n"
    (root / "runs.csv").write_text(runs)
    (root / "events.csv").write_text(
        "time,bearing,event,note\n"
        f"{days_ago(14)},simulated mixer,repaired,Greased\n"
        f"{until},simulated conveyor,acknowledged,A new bearing is on order\n"
    )
    return root


def _snapshot(life: _Life, day: float, rpm: float, random: np.random.Generator) -> np.ndarray:
    noise = random.lognormal(0, 0.03) * random.standard_normal(SAMPLES)
    if not rpm:
        return 0.02 * NOISE_G * noise
    days_left = day - max(life.last_day, life.repair_day)
    grown = growth(1 - days_left / life.fault_days) if days_left >= 0 else 0
    size = life.severity * grown
    shaft_hz = rpm / 60
    turns = shaft_hz * np.arange(SAMPLES) / SAMPLE_RATE + random.random()
    shaft_mm_s = 0.5 + life.unbalance_mm_s * grown
    shaft_g = shaft_mm_s / 1000 * math.sqrt(2) * 2 * math.pi * shaft_hz / G
    healthy = NOISE_G * rpm / 1500 * noise
    shaft = shaft_g * np.sin(2 * np.pi * turns)
    if life.race:
        is_inner = life.race == "inner"
        shaft += size * race_ringing(turns, SAMPLE_RATE, shaft_hz, is_inner, RESONANCE, random)
    return shaft + healthy * (1 + 0.4 * size)
