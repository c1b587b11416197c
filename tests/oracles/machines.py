"""Simulated snapshots of random machines, with and without a damaged part."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter, resample_poly

from rulkit.features import fault_frequencies

GEOMETRIES = [
    (9, 7.94, 39.04),
    (8, 6.75, 28.55),  # Both races within 2% of a shaft harmonic.
    (8, 0.235, 1.245),
    (13, 3.5, 25.6),
    (16, 0.331, 2.815, 15.17),
]
SAMPLINGS = [(5000, 10000), (12000, 12000), (25600, 2560), (20480, 20480), (100_000, 50000)]
"""Rates in Hz, and samples."""


@dataclass
class Machine:
    """Its true speed is from 5% below the stated one to 2% above, and its noise has an RMS of 1."""

    random: np.random.Generator
    rate: float
    samples: int

    def __post_init__(self) -> None:
        stated = self.random.uniform(15, 50)
        self.fault_hz = fault_frequencies(stated, *GEOMETRIES[self.random.integers(5)])
        self.error = 1 + self.random.choice([0, self.random.uniform(-0.05, 0.02)])
        self.shaft_hz = stated * self.error
        self.t = np.arange(self.samples) / self.rate

    def noise(self) -> np.ndarray:
        return self.random.standard_normal(self.samples)

    def _tones(self, hz: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
        turns = np.outer(hz, self.t) + self.random.random((len(hz), 1))
        waves = np.sin((2 * np.pi * (turns % 1)).astype(np.float32))
        return (amplitudes * (hz < self.rate / 2)) @ waves

    def _rung(self, times: np.ndarray, forces: np.ndarray) -> np.ndarray:
        """Impacts ring a resonance; the result has an RMS of 1."""
        at = (8 * self.rate * times).round().astype(int)
        inside = (at >= 0) & (at < 8 * self.samples)
        angle = self.random.uniform(0.2, 0.8) * np.pi
        radius = np.exp(-self.random.uniform(0.03, 0.1) * angle)
        impacts = resample_poly(np.bincount(at[inside], forces[inside], 8 * self.samples), 1, 8)
        ringing = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], impacts)
        return ringing / (ringing.std() or 1)

    def _knocks(self, hz: float, jitter: float = 0.0, modulation_hz: float = 0.0) -> np.ndarray:
        count = int(hz * self.t[-1]) + 2
        times = (np.cumsum(self.random.normal(1, jitter, count)) - self.random.random()) / hz
        load = 1 + 0.8 * np.cos(2 * np.pi * modulation_hz * times)
        return self._rung(times, load * self.random.lognormal(0, 0.2, count))

    def coloured_noise(self) -> np.ndarray:
        swell = 1 + 0.5 * self._tones(self.random.uniform(0.1, 3, 1), np.ones(1))
        return self.noise() + 3 * swell * lfilter([1], [1, -1.2, 0.8], self.noise())

    def stray_impacts(self) -> np.ndarray:
        count = self.random.integers(1, 100)
        times, forces = (
            self.random.uniform(0, self.t[-1], count),
            self.random.lognormal(0, 1, count),
        )
        return self.noise() + 2 * self._rung(times, forces)

    def shaft_harmonics(self) -> np.ndarray:
        orders = np.arange(1, self.random.integers(3, 40))
        amplitudes = 10 * self.random.lognormal(0, 1, len(orders)) / orders**0.5
        return self.noise() + self._tones(orders * self.shaft_hz, amplitudes)

    def shaft_knocks(self) -> np.ndarray:
        """Looseness or a rub."""
        return self.noise() + self.random.uniform(0.2, 3) * self._knocks(self.shaft_hz)

    def half_speed_knocks(self) -> np.ndarray:
        """A rub, or an engine's firing."""
        return self.noise() + self.random.uniform(0.2, 3) * self._knocks(self.shaft_hz / 2)

    def vane_passing(self) -> np.ndarray:
        """Flow noise swells with each vane. The shaft shows as a tone, but not in the envelope."""
        vanes = self.random.integers(3, 10, 1) * self.shaft_hz
        flow = self.noise() * (1 + self._tones(vanes, np.array([0.6]))) ** 2
        return self.noise() + flow + self._tones(self.shaft_hz * np.arange(1, 3), np.array([3, 1]))

    def gear_tones(self) -> np.ndarray:
        """Three harmonics of a mesh, with sidebands of both of its shafts."""
        teeth, other = self.random.integers(13, 70, 2)
        sidebands = np.outer([1, teeth / other], [-3, -2, -1, 1, 2, 3]).ravel()
        orders = np.add.outer(teeth * np.arange(1, 4), [0, *sidebands])
        amplitudes = self.random.lognormal(0, 0.7, orders.shape) * [10, *[2] * len(sidebands)]
        return self.noise() + self._tones(orders.ravel() * self.shaft_hz, amplitudes.ravel())

    def electrical_noise(self) -> np.ndarray:
        """Hum, and a rectifier's spikes at one, two or six times the mains frequency."""
        mains = self.random.choice([50, 60]) * self.random.normal(1, 0.0005)
        hum = self._tones(mains * np.arange(1, 8), 5 / np.arange(1, 8))
        spikes = self._knocks(mains * self.random.choice([1, 2, 6]))
        return self.noise() + hum + self.random.uniform(0.2, 3) * spikes

    def damaged(self, part: int, rms: float) -> np.ndarray:
        """Impacts of one of ``FAULTS``, which slip by up to 1% and wander, among shaft tones."""
        hz = self.fault_hz[part] * (2 if part == 3 else 1)
        hz *= self.error * self.random.uniform(0.99, 1.01)
        modulation_hz = (0, self.shaft_hz, 0, self.fault_hz[2] * self.error)[part]
        tones = self._tones(self.shaft_hz * np.arange(1, 4), np.array([3, 1, 0.5]))
        return self.noise() + tones + rms * self._knocks(hz, 0.005, modulation_hz)


HEALTHY = [
    Machine.noise,
    Machine.coloured_noise,
    Machine.stray_impacts,
    Machine.shaft_harmonics,
    Machine.shaft_knocks,
    Machine.half_speed_knocks,
    Machine.vane_passing,
    Machine.gear_tones,
    Machine.electrical_noise,
]


def draw(
    kind: Callable[[Machine], np.ndarray], count: int, rate: float, samples: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the snapshots ``kind(machine)`` of ``count`` machines, and their fault frequencies."""
    random = np.random.default_rng([seed, samples])
    machines = [Machine(random, rate, samples) for _ in range(count)]
    x = np.array([kind(machine) for machine in machines], np.float32)
    return x, np.array([machine.fault_hz for machine in machines])
