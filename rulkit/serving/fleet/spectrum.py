"""The evidence for a diagnosis: the newest snapshot's envelope spectrum."""

import math
from typing import NamedTuple

import numpy as np
import torch

from rulkit.core import SPEED, FeatureTable, Run
from rulkit.errors import InputError
from rulkit.features import FAULTS, envelope_spectrum, fault_frequencies
from rulkit.serving.fleet.history import History


class Spectrum(NamedTuple):
    hz: np.ndarray
    amplitude: np.ndarray
    """As a multiple of the noise floor."""
    channel: str
    row: int
    """The snapshot's row in the table."""
    shaft_hz: float
    strikes_hz: dict[str, float]
    """How often a defect in each of ``FAULTS`` would strike."""


def newest_spectrum(run: Run | FeatureTable, outcome: History) -> Spectrum | None:
    """Read the last snapshot of the running machine, and take its clearest channel.

    None without raw vibration, a sample rate, a speed and a geometry.
    """
    table, running = outcome.table, outcome.prediction.running
    bearing, speeds = table.bearing, table.operating.get(SPEED)
    rows = range(len(table)) if running is None else running.nonzero()[:, 0]
    if not (isinstance(run, Run) and bearing.sample_rate and bearing.geometry and len(rows)):
        return None
    row = int(rows[-1])
    shaft_hz = math.nan if speeds is None else abs(float(speeds[row])) / 60
    if not (shaft_hz := shaft_hz if shaft_hz > 0 else bearing.shaft_hz or 0):
        return None
    fault_hz = fault_frequencies(shaft_hz, *bearing.geometry)
    try:
        places, own = (
            (run.age_s, table.age_s) if table.time_s is None else (run.time_s, table.time_s)
        )
        if not len(found := np.flatnonzero(places == float(own[row]))):
            return None
        (snapshot,) = run.read([int(found[-1])])
        spectra = envelope_spectrum(torch.from_numpy(snapshot), bearing.sample_rate, fault_hz)
    except InputError:  # The status stands without this picture.
        return None
    hz, amplitudes = (part.numpy() for part in spectra)
    clearest = int(np.nan_to_num(amplitudes).max(1).argmax())
    channel = (run.channels and run.channels[clearest].name) or f"channel {clearest}"
    # A ball's defect strikes both races in each turn.
    strikes = dict(zip(FAULTS, np.multiply(fault_hz, [1, 1, 1, 2]).tolist(), strict=True))
    return Spectrum(hz, amplitudes[clearest], channel, row, shaft_hz, strikes)
