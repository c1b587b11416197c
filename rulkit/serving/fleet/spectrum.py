"""The evidence for a call: the newest snapshot of the running machine, and its spectra."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rulkit.core import SPEED
from rulkit.errors import InputError
from rulkit.features import FAULTS, amplitude_spectrum, envelope_spectrum
from rulkit.features.diagnosis import IMPACTS_PER_CYCLE
from rulkit.features.envelope import MIN_SAMPLES, STEPS
from rulkit.features.shaft import true_speed
from rulkit.features.spectral import fault_orders
from rulkit.serving.fleet.summary import BearingSummary

MAX_SAMPLES = 1 << 20
"""Of a longer recording, only the end is shown."""


class Envelope(NamedTuple):
    """An envelope spectrum, and the frequencies to look for in it."""

    hz: np.ndarray
    amplitude: np.ndarray
    """As a multiple of the noise floor."""
    shaft_hz: float
    speed_found: bool
    """Whether ``shaft_hz`` was found in the snapshot. If not, it is the stated speed."""
    impacts_hz: dict[str, float]
    """How often a defect in each of ``FAULTS`` would strike at that speed."""


class NewestSnapshot(NamedTuple):
    """One channel of a snapshot."""

    row: int
    """Its row in the table of the bearing's current life."""
    channel: int
    samples: np.ndarray
    amplitude: np.ndarray
    """The plain spectrum under a Hann window, in which a sine shows its own amplitude."""
    envelope: Envelope | None
    """None without a sample rate, a speed and the fault frequencies."""


def newest_snapshot(summary: BearingSummary) -> NewestSnapshot | None:
    """Read the last snapshot in which the machine ran. None if the export does not hold it.

    The channel is that with the strongest line in its envelope spectrum, or else the loudest.
    """
    if not (summary.run and summary.current):
        return None
    run, table, running = summary.run, summary.current.table, summary.current.prediction.running
    rows = np.arange(len(table)) if running is None else running.numpy().nonzero()[0]
    row = int(rows[-1]) if len(rows) else len(table) - 1
    if run.time_s is None or table.time_s is None:
        distances = run.age_s - summary.current.age_offset_s - float(table.age_s[row])
    else:
        distances = run.time_s - float(table.time_s[row])
    index = int(np.abs(distances).argmin())
    if abs(distances[index]) > 1e-3:
        return None
    (snapshot,) = run.each([index])
    # A recording of an unusual length comes as an error that still holds its snapshot.
    snapshot = getattr(snapshot, "snapshot", snapshot)
    if isinstance(snapshot, InputError):  # The status stands without this picture.
        return None
    x, bearing = torch.from_numpy(snapshot.samples[:, -MAX_SAMPLES:]), table.bearing
    logged_hz = abs(float(table.operating[SPEED][row])) / 60 if SPEED in table.operating else 0
    shaft_hz = logged_hz if logged_hz > 0 else bearing.shaft_hz
    orders = fault_orders(bearing.geometry, bearing.fault_orders)
    channel, envelope = int(x.std(1).argmax()), None
    if bearing.sample_rate and shaft_hz and orders and x.shape[1] >= MIN_SAMPLES:
        channel, envelope = _clearest_envelope(x, bearing.sample_rate, shaft_hz, np.array(orders))
    window = 2 * torch.hann_window(x.shape[1], device=x.device)
    amplitude = amplitude_spectrum((x[channel] - x[channel].mean()) * window)
    return NewestSnapshot(row, channel, x[channel].numpy(), amplitude.numpy(), envelope)


def _clearest_envelope(
    x: Tensor, sample_rate: float, stated_hz: float, orders: np.ndarray
) -> tuple[int, Envelope]:
    hz, amplitudes = envelope_spectrum(x, sample_rate, list(stated_hz * orders))
    channel = int(amplitudes.amax(1).argmax())
    power = amplitudes[channel, None].square()
    noise = power[:, ::STEPS].median(1, keepdim=True).values
    ratio, found = true_speed(x[channel, None], power, noise, stated_hz / hz[None, 1:2])
    shaft_hz = stated_hz * float(ratio)
    impacts = dict(zip(FAULTS, (shaft_hz * orders * IMPACTS_PER_CYCLE).tolist(), strict=True))
    return channel, Envelope(
        hz.numpy(), amplitudes[channel].numpy(), shaft_hz, bool(found), impacts
    )
