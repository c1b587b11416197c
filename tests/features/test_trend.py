import numpy as np
import pytest
import torch
from scipy import signal

from rulkit.features.trend import TREND_FEATURES, trend_features


@pytest.mark.parametrize("samples", [16, 333, 2560])
def test_bands_match_scipys_periodogram_and_add_up_to_the_variance(samples, device):
    x = np.random.default_rng(0).normal(3, 2, (4, 2, samples))
    hz, power = signal.periodogram(x, fs=samples, scaling="spectrum")
    band = np.digitize(hz.round(), samples / 2.0 ** np.arange(6, 1, -1), right=True)
    expected = np.stack([power[..., band == b].sum(-1) for b in range(len(TREND_FEATURES))], -1)
    result = trend_features(torch.tensor(x, device=device), 25600).square().cpu()
    np.testing.assert_allclose(result, expected, atol=1e-12)
    np.testing.assert_allclose(result.sum(-1), x.var(-1))


def test_a_stuck_sensor_gives_exact_zeros(device):
    assert not trend_features(torch.full((2, 1001), 0.3, device=device)).any()


def test_a_long_recording_has_the_bands_of_its_tones():
    t = torch.arange(2_500_001, dtype=torch.float64)
    x = (3 * (2.5 * t).sin() + 4 * (0.01 * t).sin() + 9).float()
    expected = torch.tensor([4.0, 0, 0, 0, 0, 3]) / 2**0.5
    torch.testing.assert_close(trend_features(x), expected, atol=0.01, rtol=0)
