"""Vibration severity: velocity RMS, and its zone in ISO 20816-3."""

import math

import torch
from torch import Tensor

from rulkit.errors import InputError, positive_number
from rulkit.tensors import at_least_float32, check_signals, root, squared_magnitude

ZONES = ("A", "B", "C", "D")
BAND_HZ = (10.0, 1000.0)
SLOW_SHAFT_HZ = 10.0
SLOW_BAND_START_HZ = 2.0
"""Below 600 rpm, the standard's band starts at 2 Hz."""
MIN_TURNS = 2
"""In fewer turns, the shaft's own line cannot be told from the sensor's offset."""
SPEED_ERROR = 0.06
"""How far the shaft may turn from its stated speed."""
_LIMITS = {
    (1, "rigid"): (2.3, 4.5, 7.1),
    (1, "flexible"): (3.5, 7.1, 11.0),
    (2, "rigid"): (1.4, 2.8, 4.5),
    (2, "flexible"): (2.3, 4.5, 7.1),
}
# Each unit's size in millimetres, and how often it is integrated to give a velocity.
_UNITS = {
    "g": (9806.65, 1),
    "m/s²": (1000.0, 1),
    "m/s2": (1000.0, 1),
    "mm/s": (1.0, 0),
    "m/s": (1000.0, 0),
    "in/s": (25.4, 0),
    "mm": (1.0, -1),
    "µm": (0.001, -1),
    "um": (0.001, -1),
}


def velocity_rms(
    x: Tensor, sample_rate: float, unit: str = "g", band_hz: tuple[float, float] = BAND_HZ
) -> Tensor:
    """The RMS velocity within a band in mm/s, ``(..., samples) -> (...,)``.

    ``x`` is an acceleration (``g``, ``m/s2``), a velocity (``mm/s``, ``m/s``, ``in/s``) or a
    displacement (``mm``, ``um``). A sine of 1 g at 100 Hz has 9806.65 / (2π·100·√2) mm/s:

    >>> t = torch.arange(5000) / 5000
    >>> round(velocity_rms((2 * math.pi * 100 * t).sin(), 5000, "g").item(), 2)
    11.04
    """
    low, high = band_hz
    if not 0 <= low < high:
        raise InputError(f"band_hz={band_hz}: expected a lower and a higher frequency")
    hz, power = _velocity_power(x, sample_rate, unit)
    return root((power * ((hz >= low) & (hz <= high))).sum(-1))


def shaft_severity(x: Tensor, sample_rate: float, unit: str, shaft_hz: Tensor) -> Tensor:
    """Four measures of ``(rows, samples)`` at each row's speed, as ``(rows, 4)``.

    They are the velocity in mm/s in the standard's band for that speed; the signal's amplitude at
    the shaft frequency and elsewhere, on one scale; and the shaft frequency's share of the
    velocity's power. NaN marks an unknown speed, and what a snapshot is too short to show.
    """
    seconds = x.shape[-1] / sample_rate
    shaft = shaft_hz[:, None]
    hz, power = (values[..., 1:] for values in _velocity_power(x, sample_rate, unit))
    # The stated speed may be off, and the window spreads a line over two bins on either side.
    at_shaft = (hz - shaft.to(hz)).abs() < (2 / seconds + SPEED_ERROR * shaft).to(hz)
    start = torch.where((shaft > 0) & (shaft < SLOW_SHAFT_HZ), SLOW_BAND_START_HZ, BAND_HZ[0])
    # The shaft's line always counts, so that the band's edge cannot cut it.
    in_band = power * (((hz >= start) | at_shaft) & (hz <= BAND_HZ[1]))
    mean_square = in_band.sum(1)
    as_measured = power * hz ** (2 * _UNITS[unit][1])
    of_shaft = [
        (as_measured * at_shaft).sum(1).sqrt(),
        (as_measured * ~at_shaft).sum(1).sqrt(),
        (in_band * at_shaft).sum(1) / mean_square,
    ]
    turns = shaft * seconds
    too_short = (seconds * start < 0.99) | ((turns > 0) & (turns < MIN_TURNS))
    of_shaft_known = torch.stack(of_shaft, 1).where(turns >= MIN_TURNS, math.nan)
    return torch.cat([mean_square.sqrt()[:, None], of_shaft_known], 1).where(~too_short, math.nan)


def _velocity_power(x: Tensor, sample_rate: float, unit: str) -> tuple[Tensor, Tensor]:
    """Return frequencies, and the velocity's mean square at each in (mm/s)², ``(..., bins)``.

    The velocity is found before the window is applied. Dividing a windowed spectrum by 2πf would
    overstate a line of two cycles by a fifth, since the window spreads it towards 0 Hz.
    """
    if unit not in _UNITS:
        raise InputError(f"unit={unit}: expected one of {', '.join(_UNITS)}")
    positive_number("sample_rate", sample_rate)
    check_signals(x, 4)
    size, integrations = _UNITS[unit]
    x = at_least_float32(x)
    samples = x.shape[-1]
    window = torch.hann_window(samples, dtype=x.dtype, device=x.device)

    def centred(v: Tensor) -> Tensor:
        return v - (v * window).sum(-1, keepdim=True) / window.sum()

    x = centred(x.diff(prepend=x[..., :1]) if integrations < 0 else x)
    if integrations > 0:
        x = centred(x.cumsum(-1))
    spectrum = torch.fft.rfft(x * window, norm="forward")
    cycles = torch.arange(spectrum.shape[-1], dtype=x.dtype, device=x.device)
    # Sums and differences of samples fall short of integrals and derivatives by this sinc.
    gain = size * (torch.sinc(cycles / samples) / sample_rate) ** integrations
    weight = gain.square() * (2 / window.square().mean())
    return cycles * (sample_rate / samples), squared_magnitude(spectrum) * weight


def zone_limits(machine_group: int, mounting: str) -> tuple[float, float, float]:
    """The velocities in mm/s at which zones A, B and C of ISO 20816-3 end.

    Group 1 is machines above 300 kW, and group 2 those from 15 to 300 kW. Centrifugal pumps
    have a standard of their own, ISO 10816-7, with other limits.

    >>> zone_limits(2, "rigid")
    (1.4, 2.8, 4.5)
    """
    if (limits := _LIMITS.get((machine_group, str(mounting).strip().lower()))) is None:
        raise InputError(
            f"machine_group={machine_group}, mounting={mounting}: "
            "expected 1 or 2, and rigid or flexible"
        )
    return limits


def severity_zone(velocity: Tensor, machine_group: int, mounting: str) -> Tensor:
    """Velocities in mm/s -> int64 indices into ``ZONES``, and −1 for NaN.

    >>> severity_zone(torch.tensor([1.0, 2.8, 3.0, 20.0, math.nan]), 2, "rigid").tolist()
    [0, 1, 2, 3, -1]
    """
    passed = torch.stack([velocity > limit for limit in zone_limits(machine_group, mounting)])
    return passed.sum(0).masked_fill(velocity.isnan(), -1)
