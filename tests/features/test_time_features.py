import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from rulkit.errors import InputError
from rulkit.features import time
from rulkit.features.time import TIME_FEATURES, TimeFeatures, time_features
from tests.oracles.features import assert_features_close, numpy_features


def noise(*shape):
    """Skewed, heavy-tailed and correlated."""
    v = np.random.default_rng(0).standard_t(5, shape)
    return v + 0.5 * np.roll(v, 2, -1) + 0.1 * v**2


def features(x, device, names=TIME_FEATURES):
    found = time_features(torch.from_numpy(x).to(device), names)
    assert (found.device.type, found.dtype) == (device.type, torch.float64)
    return found.cpu().numpy()


def named(x, device):
    return dict(zip(TIME_FEATURES, features(x, device), strict=True))


def assert_same(found, expected, device):
    if device.type == "cpu":
        np.testing.assert_array_equal(found, expected)
    else:  # The order of a GPU's sums depends on the shape.
        assert_features_close(found.reshape(-1, 60), expected.reshape(-1, 60))


@pytest.mark.parametrize("samples", [16, 31, 2560, 40_001])
@pytest.mark.parametrize(
    ("offset", "scale"), [(0, 1), (1e4, 1), (-3e4, 100), (1, 1e-4), (0, 1e-30), (0, 1e12)]
)
def test_float32_matches_numpy(device, samples, offset, scale):
    x = (offset + scale * noise(3, samples)).astype(np.float32)
    assert_features_close(features(x, device), numpy_features(x))


def test_float64_keeps_its_precision(device):
    x = noise(3, 1000) + np.array([[0], [100], [-100]])
    assert_features_close(features(x, device), numpy_features(x), tolerance=1e-9)


def test_matches_scipy_and_the_plain_formulas(device):
    x = np.round(noise(500), 1).astype(np.float32).astype(float)  # With ties and zeros.
    d, z = np.diff(x), x - x.mean()
    orders = np.argsort(np.lib.stride_tricks.sliding_window_view(x, 3), kind="stable")
    expected = {
        "median": np.median(x),
        "p05": np.percentile(x, 5),
        "p95": np.percentile(x, 95),
        "iqr": stats.iqr(x),
        "root_amplitude": stats.pmean(abs(x), 0.5),
        "cubic_mean": stats.pmean(abs(x), 3),
        "log_detector": stats.gmean(1 + abs(x)) - 1,
        **{f"moment{k}": stats.moment(x, k) for k in range(3, 7)},
        "skewness": stats.skew(x),
        "kurtosis": stats.kurtosis(x, fisher=False),
        "modulation": stats.variation([np.sqrt(np.mean(v**2)) for v in np.split(z[:496], 16)]),
        "diff_kurtosis": stats.kurtosis(d, fisher=False),
        "complexity": (np.diff(d).std() / d.std()) / (d.std() / x.std()),
        "teager_kurtosis": stats.kurtosis(x[1:-1] ** 2 - x[:-2] * x[2:], fisher=False),
        "energy_operator": stats.kurtosis(np.diff(x**2), fisher=False),
        "over_3std_rate": np.mean(abs(stats.zscore(x)) > 3),
        "histogram_entropy": stats.entropy(np.histogram(x, 32)[0]),
        "energy_entropy": stats.entropy(x**2),
        "permutation_entropy": stats.entropy(np.unique(orders, axis=0, return_counts=True)[1]),
        "autocorr2": np.correlate(z, z, "full")[501] / (z @ z),
        "katz_dimension": math.log(499) / math.log(abs(x - x[0]).max() / abs(d).mean()),
    }
    found = named(x.astype(np.float32), device)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_recordings_match_numpy(real_data):
    files = sorted(real_data.glob("pronostia/Learning_set/*/acc_*00.csv"))
    x = np.concatenate([np.loadtxt(f, "float32", delimiter=",", usecols=(4, 5)).T for f in files])
    assert_features_close(features(x, torch.device("cpu")), numpy_features(x))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.int32, np.int64, np.float16])
def test_other_types_are_read_exactly(device, dtype):
    offset = 2**24 if np.dtype(dtype).itemsize > 2 else 100
    x = (offset + np.clip(8 * noise(3, 333), -99, 99)).astype(dtype)
    names = [name for name in TIME_FEATURES if name != "atan_std"]
    expected = numpy_features(x)
    found = expected.copy()  # Under the large offset NumPy's own atan x has no digits left.
    found[:, [TIME_FEATURES.index(name) for name in names]] = features(x, device, names)
    assert_features_close(found, expected)


def test_atan_std_under_an_offset_that_float64_cannot_resolve(device):
    x = (1e9 + 1e3 * noise(500)).astype(np.float32)
    assert named(x, device)["atan_std"] == pytest.approx(np.std(1 / x.astype(float)), 1e-5, 0)


@pytest.mark.parametrize("samples", [37, 2560, 70_000])
def test_a_row_does_not_depend_on_its_batch(device, samples):
    x = (noise(5, samples) + np.array([[0], [500], [0], [-500], [0]])).astype(np.float32)
    assert_same(np.stack([features(row, device) for row in x]), features(x, device), device)


def test_batching_and_layout_change_nothing(device, monkeypatch):
    x = noise(3, 7, 100).astype(np.float32)
    whole = features(x.reshape(21, 100), device).reshape(3, 7, 60)
    assert_same(features(np.asfortranarray(x), device), whole, device)
    for rows in 1, 5, 15:
        monkeypatch.setattr(time, "batch_size", lambda *_, rows=rows: rows)
        assert_same(features(x, device), whole, device)


def test_each_feature_alone_equals_its_column(device):
    x = noise(2, 100).astype(np.float32)
    alone = [features(x, device, [name])[:, 0] for name in TIME_FEATURES]
    assert len(set(TIME_FEATURES)) == 60
    np.testing.assert_array_equal(np.stack(alone, 1), features(x, device))


def test_the_module_gives_its_features_in_their_order():
    module = TimeFeatures(["peak", "rms"])
    assert module(torch.tensor([3.0, -4.0]).repeat(8)).tolist() == pytest.approx(
        [4, math.sqrt(12.5)]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("level", [0, 0.1, -48.148, 32_767])
def test_a_constant_has_a_level_and_no_shape(device, level, dtype):
    x = np.full(1001, level, dtype)
    level, live = float(x[0]), level != 0
    expected = {
        **dict.fromkeys(TIME_FEATURES, 0),
        **dict.fromkeys(["mean", "median", "max", "min", "p05", "p95"], level),
        **dict.fromkeys(["peak", "mean_abs", "rms", "root_amplitude"], abs(level)),
        **dict.fromkeys(["log_detector", "cubic_mean"], abs(level)),
        **{f"{name}_factor": float(live) for name in ("shape", "crest", "impulse", "clearance")},
        "mean_square": level**2,
        "log_energy": math.log1p(level**2),
        "energy_entropy": live * math.log(1001),
    }
    assert named(x, device) == pytest.approx(expected, rel=1e-5, abs=0)


def test_ratios_over_zero_are_zero(device):
    alternating = named(np.tile(np.float32([0.1, -0.2]), 50), device)
    assert alternating["katz_dimension"] == pytest.approx(0)
    ramp = named(np.arange(100, dtype=np.float32), device)
    assert (ramp["complexity"], ramp["diff_kurtosis"], ramp["teager_mean"]) == pytest.approx(
        (0, 0, 1)
    )
    rare = named(np.repeat(np.float32([0, 1]), [90, 10]), device)
    assert (rare["iqr"], rare["tail_ratio"], rare["quartile_skewness"]) == pytest.approx((0, 0, 0))


@given(
    st.sampled_from([32, 64]).flatmap(
        lambda width: arrays(
            f"float{width}",
            st.tuples(st.just(8), st.integers(16, 40)),
            elements=st.floats(width=width, allow_nan=False, allow_infinity=False),
        )
    )
)
def test_any_finite_signal_has_finite_features(x):
    assert np.isfinite(features(x, torch.device("cpu"))).all()


@given(st.integers(-100, 100))
def test_shape_features_ignore_the_unit(exponent):
    names = ["kurtosis", "hyperkurtosis", "crest_factor", "complexity", "teager_kurtosis"]
    x = torch.from_numpy(noise(2, 64)).float()
    torch.testing.assert_close(time_features(x * 2.0**exponent, names), time_features(x, names))


@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf, -np.inf])
def test_a_missing_sample_spoils_only_its_row(device, bad):
    x = noise(3, 64).astype(np.float32)
    clean = features(x, device)
    x[1, 7], clean[1] = bad, np.nan
    np.testing.assert_array_equal(features(x, device), clean)


def test_no_value_is_read_back_from_an_accelerator():
    """Meta tensors have no values, so any read, which would stall a GPU, raises."""
    assert time_features(torch.empty(3, 64, device="meta")).shape == (3, 60)


def test_empty_results(device):
    assert features(np.zeros((0, 2, 64)), device).shape == (0, 2, 60)
    assert features(np.zeros((3, 64)), device, []).shape == (3, 0)


def test_the_input_is_kept_and_the_result_can_be_trained_on():
    x = torch.from_numpy(noise(2, 64)).requires_grad_()
    found, weight = time_features(x), torch.ones(60, requires_grad=True)
    (found * weight).sum().backward()
    np.testing.assert_array_equal(x.detach(), noise(2, 64))
    torch.testing.assert_close(weight.grad, found.detach().sum(0).float())


@pytest.mark.parametrize(
    ("x", "names", "message"),
    [
        (torch.zeros(2, 15), ["rms"], "16 or more samples"),
        (torch.tensor(1.0), ["rms"], "16 or more samples"),
        (np.zeros(20), ["rms"], "x: expected a real torch.Tensor"),
        (torch.zeros(20, dtype=torch.complex64), ["rms"], "x: expected a real torch.Tensor"),
        (torch.zeros(20), ["rsm"], "unknown time feature 'rsm'; expected a list from mean, median"),
        (torch.zeros(20), "rms", "expected a list"),
    ],
)
def test_bad_input(x, names, message):
    with pytest.raises(InputError, match=message):
        time_features(x, names)
