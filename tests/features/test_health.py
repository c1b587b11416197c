import numpy as np
import pytest
import torch

from rulkit.errors import InputError
from rulkit.features.health import (
    HEALTH_FEATURES,
    health_features,
    run_feature_names,
    run_features,
)
from tests.oracles import emd as emd_oracle
from tests.oracles import health as health_oracle

FAULT_HZ = (168.3, 221.7, 12.9, 107.7)
IMFS = slice(14, 23)
NAMES = [f"ch{channel}_{name}" for channel in range(2) for name in HEALTH_FEATURES]


def test_equals_numpy_scipy_and_emd(device):
    x = np.random.default_rng(0).laplace(0.1, 1, (10, 2560)).astype(np.float32)
    ours = health_features(torch.tensor(x, device=device).view(5, 2, -1), 25600, FAULT_HZ)
    assert (ours.shape, ours.dtype) == ((5, 2, 33), torch.float64)
    ours = ours.flatten(0, 1).cpu().numpy()
    theirs = health_oracle.snapshot_features(x, 25600, FAULT_HZ)
    np.testing.assert_allclose(np.delete(ours, IMFS, 1), np.delete(theirs, IMFS, 1), rtol=2e-4)
    assert emd_oracle.median_difference(ours[:, IMFS], theirs[:, IMFS]).max() < 0.02


def test_without_fault_frequencies_the_last_four_are_left_out():
    x = torch.arange(512.0).square().sin()
    assert torch.equal(health_features(x, 25600), health_features(x, 25600, FAULT_HZ)[:29])
    assert HEALTH_FEATURES[29:] == ("bpfo", "bpfi", "ftf", "bsf")


def test_dead_channels_and_empty_batches(device):
    x = torch.zeros(2, 64, device=device)
    x[1] = 0.3
    assert health_features(x, 25600, FAULT_HZ).isfinite().all()
    assert health_features(x[:0], 25600).shape == (0, 29)


def test_two_channels_make_the_136_features(device):
    values = np.random.default_rng(0).uniform(-1, 9, (30, 66))
    ours, _ = run_features(torch.tensor(values, device=device), NAMES)
    np.testing.assert_allclose(ours.cpu(), health_oracle.run_features(values, [0, 33]))
    names = run_feature_names(NAMES)
    assert len(set(names)) == ours.shape[1] == 136
    assert names[66:69] == ("overall_peak", "history_index", "log_ch0_peak")


def test_columns_without_peaks_gain_only_their_logarithms():
    ours, _ = run_features(torch.tensor([[-1.0, 1.0]]), ["temperature", "ch0_peak_to_peak"])
    assert ours.tolist() == [[-1, 1, 0, 0]]
    assert run_feature_names(["temperature"]) == ("temperature", "log_temperature")


def test_refuses():
    with pytest.raises(InputError, match="expected BPFO, BPFI, FTF and BSF"):
        health_features(torch.ones(64), 25600, [100])
    with pytest.raises(InputError, match=r"expected \(rows, 66\)"):
        run_features(torch.ones(3, 2), NAMES)
