"""Simulated run-to-failure bearings, for demonstrations and tests. Never evidence of accuracy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rulkit.core import Bearing, Run
from rulkit.data.checks import check_name
from rulkit.errors import check_count, positive_number

GEOMETRY = (9.0, 7.94, 39.04, 0.0)
"""A 6205 deep-groove ball bearing."""


@dataclass(frozen=True)
class Simulated:
    """Bearings whose spalled race strikes the balls and rings a resonance, over noise.

    The noise falls during run-in and creeps up with wear. Every third bearing fails abruptly,
    in the last tenth of its life; the others degrade from about mid-life.

    >>> source = Simulated(conditions=1, bearings_per_condition=2, samples=256)
    >>> source.names()
    ['simulated1_1', 'simulated1_2']
    >>> source.open("simulated1_1").read([0, 5, 9]).shape
    (3, 2, 256)
    """

    seed: int = 0
    conditions: int = 2
    bearings_per_condition: int = 3
    min_snapshots: int = 100
    max_snapshots: int = 300
    samples: int = 2560
    channels: int = 2
    sample_rate: float = 25600.0
    interval_s: float = 600.0

    def __post_init__(self) -> None:
        least = {"seed": 0, "min_snapshots": 2, "max_snapshots": self.min_snapshots, "samples": 16}
        for name, value in vars(self).items():
            if name not in ("sample_rate", "interval_s"):
                check_count(f"data.{name}", value, least.get(name, 1))
            else:
                positive_number(f"data.{name}", value)

    def names(self) -> list[str]:
        return [
            f"simulated{condition + 1}_{number + 1}"
            for condition in range(self.conditions)
            for number in range(self.bearings_per_condition)
        ]

    def open(self, name: str) -> Run:
        names = self.names()
        check_name(name, names, "the simulator")
        condition, number = divmod(names.index(name), self.bearings_per_condition)
        key = self.seed, condition, number
        random = np.random.default_rng([*key, 0])
        life = int(random.integers(self.min_snapshots, self.max_snapshots, endpoint=True))
        is_abrupt = (condition + number) % 3 == 2
        # The life fraction at which a spall opens.
        onset = random.uniform(0.9, 0.94) if is_abrupt else random.uniform(0.35, 0.65)
        severity = random.uniform(7, 11)
        noise_g = random.uniform(0.27, 0.33) * (1 + 0.1 * condition)
        resonance = random.uniform(0.12, 0.18)
        shaft_hz = 30 / (1 + 0.2 * condition)
        is_inner = number % 2 == 1

        def snapshot(index: int) -> np.ndarray:
            random = np.random.default_rng([*key, index + 1])
            fraction = (index + 1) / life
            damage = growth((fraction - onset) / (1 - onset))
            run_in = 0.3 * math.exp(-index / (0.05 * self.min_snapshots))
            level = noise_g * (1 + run_in + 0.25 * fraction + 1.5 * damage)
            level *= random.lognormal(0, 0.03)
            noise = level * random.standard_normal((self.channels, self.samples))
            turns = shaft_hz * np.arange(self.samples) / self.sample_rate + random.random()
            shaft = 0.08 * np.sin(2 * np.pi * turns) + 0.03 * np.sin(4 * np.pi * turns)
            ringing = race_ringing(turns, self.sample_rate, shaft_hz, is_inner, resonance, random)
            ringing *= severity * damage
            return noise + np.outer(0.7 ** np.arange(self.channels), shaft + ringing)

        def read(indices: Sequence[int]) -> np.ndarray:
            return np.array([snapshot(range(life)[index]) for index in indices], np.float32)

        return Run(
            Bearing(name, str(condition + 1), True, self.sample_rate, shaft_hz, GEOMETRY),
            age_s=np.arange(1.0, life + 1) * self.interval_s,
            origin=f"{self} {name}",
            stamps=list(map(str, range(life))),
            read=read,
        )


def growth(progress: float) -> float:
    """Return the share of its full size that a fault has after this share of its time to grow."""
    return math.expm1(2.5 * max(0, progress)) / math.expm1(2.5)


def race_ringing(
    turns: np.ndarray,
    sample_rate: float,
    shaft_hz: float,
    inner_race: bool,
    resonance: float,
    random: np.random.Generator,
) -> np.ndarray:
    """Impacts at the race's ball-pass frequency, convolved with a damped sinusoid.

    ``turns`` is the shaft's angle at each sample, and ``resonance`` is in cycles per sample.
    """
    balls, ball, pitch, _ = GEOMETRY
    ball_pass = balls / 2 * (1 + (ball if inner_race else -ball) / pitch)
    period = sample_rate / (ball_pass * shaft_hz)
    samples = len(turns)
    count = math.ceil(samples / period)
    slip = random.normal(0, 0.01, count)
    at = np.round(period * (np.arange(count) + random.random() + slip)).astype(int)
    at = at[(at >= 0) & (at < samples)]
    force = random.lognormal(0, 0.2, len(at))
    if inner_race:  # The spall turns with the shaft, in and out of the load zone.
        force *= 1 + 0.6 * np.cos(2 * np.pi * turns[at])
    phase = 2 * np.pi * resonance * np.arange(128)
    response = np.exp(-0.06 * phase) * np.sin(phase)
    return np.convolve(np.bincount(at, force, samples), response)[:samples]


def write_fleet(
    root: str | Path,
    source: Simulated = Simulated(),
    running: Mapping[str, float] = {},
    suffix: str = ".npy",
) -> Path:
    """Write simulated bearings as a tree for ``data=folder``, with its ``runs.csv``.

    ``running`` maps bearings that have not failed yet to the share of their life to write.
    Any ``suffix`` but ``.npy`` gives text. Files that exist are left alone, so a second call with
    larger shares grows the fleet as a logger would. Returns ``root``.
    """
    root = Path(root).expanduser()
    rows = "bearing,condition,shaft_rpm,failed\n"
    header = ",".join(f"channel{channel + 1}" for channel in range(source.channels))
    for name in source.names():
        run = source.open(name)
        (root / name).mkdir(parents=True, exist_ok=True)
        for index in range(math.ceil(len(run.age_s) * running.get(name, 1))):
            if (path := root / name / f"{index + 1:05d}{suffix}").exists():
                continue
            samples = run.read([index])[0].T
            if suffix == ".npy":
                np.save(path, samples)
            else:
                np.savetxt(path, samples, "%.9g", ",", header=header, comments="")
        failed = "no" if name in running else "yes"
        rows += f"{name},{run.bearing.condition},{60 * (run.bearing.shaft_hz or 0)},{failed}\n"
    (root / "runs.csv").write_text(rows)
    return root
