import numpy as np
import pytest
import torch
from scipy import signal

from rulkit.errors import InputError
from rulkit.features.spectral import (
    amplitude_spectrum,
    fault_amplitudes,
    fault_frequencies,
    hilbert_envelope,
    spectral_features,
)

SECONDS = np.arange(2560) / 25600


def tone(hz):
    return np.cos(2 * np.pi * hz * SECONDS)


@pytest.mark.parametrize("samples", [255, 256])
def test_envelope_equals_scipy(device, samples):
    x = np.random.default_rng(0).normal(1, 2, (2, 3, samples))
    ours = hilbert_envelope(torch.tensor(x, device=device))
    np.testing.assert_allclose(ours.cpu(), np.abs(signal.hilbert(x)), atol=1e-12)


def test_spectrum_shows_each_amplitude(device):
    expected = np.zeros(1281)
    expected[[0, 100, 1280]] = 1, 2, 3
    x = torch.tensor(1 + 2 * tone(1000) + 3 * tone(12800), device=device)
    np.testing.assert_allclose(amplitude_spectrum(x).cpu(), expected, atol=1e-9)


def test_features_of_two_equal_tones_and_of_silence(device):
    x = torch.tensor(np.stack([tone(1000) + tone(3000), 0 * SECONDS]), device=device)
    tones, silence = spectral_features(x, 25600).cpu()
    np.testing.assert_allclose(tones[:5], [2 / 1281, 2000, 5e6**0.5, 1000, np.log(2)], rtol=1e-6)
    assert not silence.any()


def test_fault_frequencies_of_a_thrust_bearing():
    assert fault_frequencies(10, 8, 5, 50, 90) == pytest.approx((40, 40, 5, 50))


def test_fault_amplitudes_reach_one_bin_and_skip_the_offset(device):
    x = torch.tensor(9 + 2 * tone(170) + 5 * tone(240), device=device)
    amplitudes = fault_amplitudes(x, 25600, [168.3, 178, 221.7, 231, 4])
    np.testing.assert_allclose(amplitudes.cpu(), [2, 2, 0, 5, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: spectral_features(torch.ones(8), 0), "sample_rate=0"),
        (lambda: fault_amplitudes(torch.ones(8), 100, [51]), "51 Hz.*up to 50 Hz"),
        (lambda: fault_frequencies(0, 13, 3.5, 25.6), "shaft_hz=0"),
        (lambda: fault_frequencies(30, 13, 25.6, 3.5), "below the pitch diameter"),
    ],
)
def test_refuses(call, message):
    with pytest.raises(InputError, match=message):
        call()
