"""The charts of a bearing's newest snapshot, by which an analyst can check a call."""

import numpy as np

from rulkit.report.charts import GREY, RED, Axis, Chart, colour
from rulkit.report.fleet import words
from rulkit.serving.fleet import BearingSummary
from rulkit.serving.fleet.schedule import to_datetime
from rulkit.serving.fleet.spectrum import Envelope, newest_snapshot

BLUE = colour(0)
MARKED_HARMONICS = 3


def snapshot_charts(summary: BearingSummary, detail: int) -> list[Chart]:
    """The envelope spectrum where the bearing's facts allow one, the spectrum and the waveform."""
    if not (snapshot := newest_snapshot(summary)):
        return []
    table, count = summary.lives[-1].table, len(snapshot.samples)
    subject = table.channel_labels[snapshot.channel]
    if table.time_s is not None:
        subject += f", {words.minute(to_datetime(float(table.time_s[snapshot.row]), table.zoned))}"
    unit = (table.channels and table.channels[snapshot.channel].unit) or "As recorded"
    rate = table.bearing.sample_rate or 1
    frequency, time = ("Hz", "s") if table.bearing.sample_rate else ("Cycles per sample", "Sample")

    def chart(kind: str, x: Axis, y: Axis) -> Chart:
        return Chart(f"{kind} of {subject}", x, y, detail=detail, keeps_last=False)

    spectrum = chart("Spectrum", Axis(frequency), Axis(f"{unit} (peak)", from_zero=True))
    spectrum.line(np.fft.rfftfreq(count, 1 / rate), snapshot.amplitude, BLUE)
    waveform = chart("Waveform", Axis(time), Axis(unit))
    waveform.line(np.arange(count) / rate, snapshot.samples, BLUE)
    if count > 3 * detail:
        waveform.caption = f"Of {count:,} samples, the extremes of {detail:,} stretches are drawn."
    if not snapshot.envelope:
        return [spectrum, waveform]
    envelope = chart("Envelope spectrum", *_envelope_axes(snapshot.envelope))
    _draw_envelope(envelope, snapshot.envelope, summary.fault)
    return [envelope, spectrum, waveform]


def _envelope_axes(envelope: Envelope) -> tuple[Axis, Axis]:
    top_hz = min(envelope.hz[-1], (MARKED_HARMONICS + 0.3) * max(envelope.impacts_hz.values()))
    # Noise alone must not fill the chart, where it would look like lines.
    height = max(10, 1.3 * envelope.amplitude.max())
    return Axis("Hz", span=(0, top_hz)), Axis("Times the noise floor", span=(0, height))


def _draw_envelope(chart: Chart, envelope: Envelope, fault: str | None) -> None:
    """Each part's frequency is marked, and the named part's harmonics too."""
    chart.line(envelope.hz, envelope.amplitude, BLUE)
    origin = "found in the snapshot" if envelope.speed_found else "as stated"
    chart.caption = f"The marks are for a speed of {60 * envelope.shaft_hz:,.0f} rpm, {origin}."
    chart.rule(envelope.shaft_hz, GREY, "shaft", 1)
    by_frequency = sorted(envelope.impacts_hz.items(), key=lambda pair: pair[1])
    for place, (part, hz) in enumerate(by_frequency):
        chart.rule(hz, RED if part == fault else GREY, part, row=max(place - 1, 0))
    for order in range(2, MARKED_HARMONICS + 1):
        if fault:
            chart.rule(order * envelope.impacts_hz[fault], RED, f"{order} × {fault}")
