import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import periodogram

from rulkit.core import Bearing
from rulkit.errors import InputError
from rulkit.extraction import LogSpectrum, RawSnapshots
from rulkit.extraction.spectra import is_waveform

FAN = Bearing("fan")


@given(st.integers(16, 300), st.integers(1, 8))
def test_bands_hold_the_periodograms_power(samples, bands):
    x = np.random.default_rng(samples).normal(5, 2, (3, 2, samples)).astype(np.float32)
    power = periodogram(x.astype(float), scaling="spectrum")[1][..., 1:]
    edges = np.arange(bands) * power.shape[-1] // bands
    expected = np.log10(np.add.reduceat(power, edges, -1)) / 2
    names, values = LogSpectrum(bands)(torch.from_numpy(x), FAN)
    np.testing.assert_allclose(values, expected.reshape(3, -1), atol=1e-4)
    assert names[-1] == f"ch1_spectrum{bands - 1}"
    assert not is_waveform(names)


def test_a_dead_channel_is_finite(device):
    values = LogSpectrum()(torch.full((1, 1, 64), 3.0, device=device), FAN)[1]
    assert values.tolist() == [pytest.approx([-12] * 16)]


def test_raw_snapshots_are_cut_and_centred(device):
    x = torch.arange(24.0, device=device).view(2, 2, 6)
    names, values = RawSnapshots(3, channels=[1])(x, FAN)
    assert is_waveform(names)
    assert values.tolist() == [pytest.approx([-1, 0, 1])] * 2
    assert RawSnapshots(100)(x, FAN)[1].shape == (2, 12)


def test_more_bands_than_lines_are_refused():
    with pytest.raises(InputError, match="only 8 spectral lines"):
        LogSpectrum()(torch.ones(1, 1, 16), FAN)
