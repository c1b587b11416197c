"""The charts of a bearing's newest snapshot, by which an analyst can check a call."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from rulkit.core import Run
from rulkit.errors import InputError
from rulkit.features import FAULTS, amplitude_spectrum, envelope_spectrum
from rulkit.features.diagnosis import IMPACTS_PER_CYCLE
from rulkit.features.envelope import MIN_SAMPLES, STEPS
from rulkit.features.shaft import true_speed
from rulkit.features.spectral import fault_orders
from rulkit.report.charts import GREY, RED, Axis, Chart, colour
from rulkit.report.fleet import words
from rulkit.serving.fleet import BearingSummary

BLUE = colour(0)
MAX_SAMPLES = 1 << 20
"""Of a longer recording, only the end is shown."""


def snapshot_charts(summary: BearingSummary, detail: int) -> list[Chart]:
    """Draw the last snapshot in which the machine ran, if the export holds it.

    There is an envelope spectrum where the bearing's facts allow one. The channel is that with the
    strongest line in it, or else the loudest.
    """
    if not (summary.delivery and isinstance(summary.delivery.run, Run)):
        return []
    life = summary.lives[-1]
    table = life.table
    row = life.last_running_row
    key = life.columns["key"][row]
    places = np.flatnonzero(summary.delivery.keys == key).tolist()
    snapshot = summary.delivery.run.each(places)[0] if places else None
    # A recording of an unusual length comes as an error that still holds its snapshot.
    snapshot = getattr(snapshot, "snapshot", snapshot)
    if snapshot is None or isinstance(snapshot, InputError):
        return []
    x = torch.from_numpy(snapshot.samples[:, -MAX_SAMPLES:])
    rate = table.bearing.sample_rate
    channel = int(x.std(1).argmax())
    count = x.shape[1]
    envelope = []
    blank = partial(Chart, detail=detail, keeps_last=False)
    orders = fault_orders(table.bearing.geometry, table.bearing.fault_orders)
    if rate and orders and (rpm := life.rpm(row)) and count >= MIN_SAMPLES:
        envelope = [blank("Envelope spectrum", Axis(), Axis())]
        channel = _draw_envelope(envelope[0], x, rate, rpm / 60, np.array(orders), summary.fault)
    unit = (table.channels and table.channels[channel].unit) or "As recorded"
    frequency, time = ("Hz", "s") if rate else ("Cycles per sample", "Sample")
    # Under this window, a sine shows its own amplitude.
    signal = x[channel]
    window = 2 * torch.hann_window(count, device=x.device)
    amplitude = amplitude_spectrum((signal - signal.mean()) * window)
    spectrum = blank("Spectrum", Axis(frequency), Axis(f"{unit} (peak)", from_zero=True))
    spectrum.line(np.fft.rfftfreq(count, 1 / (rate or 1)), amplitude, BLUE)
    waveform = blank("Waveform", Axis(time), Axis(unit))
    waveform.line(np.arange(count) / (rate or 1), signal, BLUE)
    charts = [*envelope, spectrum, waveform]
    moment = life.position.time_of(key)
    for chart in charts:
        chart.title += f" of {table.channel_labels[channel]}"
        chart.title += f", {words.minute(moment)}" if moment else ""
    return charts


def _draw_envelope(
    chart: Chart, x: Tensor, rate: float, stated_hz: float, orders: np.ndarray, fault: str | None
) -> int:
    """Mark each part's frequency and the named part's harmonics, and return the channel drawn."""
    hz, amplitudes = envelope_spectrum(x, rate, list(stated_hz * orders))
    channel = int(amplitudes.amax(1).argmax())
    power = amplitudes[channel, None].square()
    noise = power[:, ::STEPS].median(1, keepdim=True).values
    ratio, is_found = true_speed(x[channel, None], power, noise, stated_hz / hz[None, 1:2])
    shaft_hz = stated_hz * float(ratio)
    impacts_hz = shaft_hz * orders * IMPACTS_PER_CYCLE
    chart.x = Axis("Hz", span=(0, min(float(hz[-1]), 3.3 * impacts_hz.max())))
    # Noise alone must not fill the chart, where it would look like lines.
    chart.y = Axis("Times the noise floor", span=(0, max(10, 1.3 * float(amplitudes.max()))))
    chart.line(hz, amplitudes[channel], BLUE)
    origin = "found in the snapshot" if is_found else "as stated"
    chart.caption = f"The marks are for a speed of {60 * shaft_hz:,.0f} rpm, {origin}."
    chart.rule(shaft_hz, GREY, "shaft", 1)
    for place, (impact_hz, part) in enumerate(sorted(zip(impacts_hz, FAULTS, strict=True))):
        chart.rule(impact_hz, RED if part == fault else GREY, part, row=max(place - 1, 0))
        for order in (2, 3) if part == fault else ():
            chart.rule(order * impact_hz, RED, f"{order} × {part}")
    return channel
