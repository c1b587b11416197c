import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.signal import find_peaks

from rulkit.data import Pronostia, Xjtu
from rulkit.errors import InputError
from rulkit.features.emd import emd, imf_rms
from tests.oracles import emd as emd_oracle

T = np.arange(2000.0)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def envelope_mean(h):
    """The documented envelopes, from SciPy. None if there are too few extrema."""
    peaks = {sign: find_peaks(sign * h)[0] for sign in (1, -1)}
    if len(peaks[1]) + len(peaks[-1]) < 4:
        return None
    mean = 0
    for sign, at in peaks.items():
        v, other = sign * h, peaks[-sign]
        first = (-1, v[at[0]]) if at[0] < other[0] else (0, max(v[0], v[at[0]]))
        last = (len(h), v[at[-1]]) if at[-1] > other[-1] else (len(h) - 1, max(v[-1], v[at[-1]]))
        knots, heights = np.array([first, *zip(at, v[at], strict=True), last]).T
        mean += sign * CubicSpline(knots, heights, bc_type="clamped")(np.arange(len(h))) / 2
    return mean


def plain_emd(x, imfs):
    residue, modes = x - x.mean(), np.zeros((imfs, len(x)))
    for mode in modes:
        h = residue
        while (mean := envelope_mean(h)) is not None:
            mode[:] = h = h - mean
            if mean @ mean < 0.1 * h @ h:
                break
        residue = residue - mode
    return modes


@pytest.mark.parametrize("samples", [30, 31, 32, 33, 700])
def test_equals_a_plain_loop_over_scipy_splines(device, samples):
    x = noise(5, samples)
    x[1] = x[1].round(1)  # Ties
    x[2] = (3 * np.sin(T[:samples] / 3) + x[2] / 9).clip(-2, 2)
    ours = emd(torch.tensor(x, device=device)).cpu().numpy()
    np.testing.assert_allclose(ours[:, :-1], [plain_emd(row, 9) for row in x], atol=1e-6)


def test_float32_follows_float64(device):
    x = torch.tensor(noise(9, 1000), device=device)
    single, double = emd(x.float(), 3), emd(x, 3)
    assert (single.dtype, double.dtype) == (torch.float32, torch.float64)
    assert (single - double).abs().amax((1, 2)).median() < 2e-3


def test_agrees_with_the_emd_package_on_noise():
    x = noise(12, 2560).astype(np.float32)
    ours = imf_rms(torch.from_numpy(x)).numpy()
    assert emd_oracle.median_difference(ours, emd_oracle.imf_rms(x)).max() < 0.02


@pytest.mark.parametrize(("source", "count"), [(Pronostia, 20), (Xjtu, 3)])
def test_real_snapshots_agree_with_the_emd_package_and_keep_calm_ends(real_data, source, count):
    run = source(str(real_data / source.__name__.lower())).open("Bearing1_1")
    x = run.read(np.linspace(0, len(run.age_s) - 1, count).astype(int).tolist())
    x = torch.from_numpy(x).flatten(0, 1)
    assert (
        emd_oracle.median_difference(imf_rms(x).numpy(), emd_oracle.imf_rms(x.numpy())).max() < 0.02
    )
    assert_calm_ends(emd(x))


def assert_calm_ends(modes):
    late, edge = modes[:, 3:-1].abs(), modes.shape[-1] // 20
    ends = torch.maximum(late[..., :edge].amax(-1), late[..., -edge:].amax(-1))
    ratio = (ends / late[..., edge:-edge].amax(-1))[ends > 0]
    assert ratio.median() < 1
    assert ratio.max() < 4


def test_late_imfs_do_not_swing_at_the_ends():
    assert_calm_ends(emd(torch.tensor(noise(40, 2560)).float()))


def test_separates_two_tones_and_a_trend(device):
    parts = np.stack([np.sin(T / 4), 2 * np.sin(T / 35), 5 + T / 1000])
    modes = emd(torch.tensor(parts.sum(0), device=device).float(), imfs=2).cpu().numpy()
    error = np.sqrt(np.square(modes - parts)[:, 400:-400].mean(1))
    np.testing.assert_array_less(error, [0.01, 0.06, 0.06])


@pytest.mark.parametrize(
    "x", [0 * T, 0 * T + 0.1, T / 7, T // 300, (T - 900) ** 2, T == 500, T[:2], T[:3]]
)
def test_a_signal_that_does_not_oscillate_is_all_residue(device, x):
    x = torch.tensor(x, device=device).float()
    modes = emd(x)
    assert modes.shape == (10, len(x))
    assert not modes[:-1].any()
    assert torch.equal(modes[-1], x)


@pytest.mark.parametrize("limit", [1, 0.5])
def test_a_sinusoid_is_one_imf_even_when_clipped(device, limit):
    x = torch.tensor(np.sin(T * np.pi / 50).clip(-limit, limit), device=device).float()
    modes = emd(x)
    torch.testing.assert_close(modes[0], x, atol=1e-5, rtol=0)
    assert not modes[1:-1].any()


@pytest.mark.parametrize(
    ("gaps", "fill"),
    [
        ([(880, 1680)], 0),
        ([(1000, 1100)], 0),
        ([(0, 900)], 0),
        ([(1660, 2560)], 0),
        ([(0, 1200), (1300, 2560)], 0),
        ([(880, 1680)], 3),
        ([(880, 1680)], np.linspace(-1, 1, 800)),
    ],
)
def test_a_stretch_without_extrema_throws_no_imf_out(device, gaps, fill):
    x = noise(9, 2560)
    for start, stop in gaps:
        x[1:, start:stop] = fill
    x = torch.tensor(x, device=device).float()
    modes = emd(x)
    assert (modes[:, :-1].square().mean(-1).sqrt() < 1.2 * x.std(1, keepdim=True)).all()
    assert modes[1:, 0, start + 20 : stop - 20].square().mean().sqrt() < 0.1
    assert torch.equal(modes[0], emd(x[0]))


def test_integers_count_as_floats(device):
    x = torch.tensor((9000 * noise(3, 500)).clip(-32768, 32767), device=device).short()
    assert torch.equal(emd(x), emd(x.float()))
    assert torch.equal(imf_rms(x.long()), imf_rms(x.float()))


@pytest.mark.parametrize("factor", [-1.0, 2.0**-80, 2.0**80])
def test_sign_and_unit_pass_through(factor):
    x = torch.tensor(noise(3, 500).round(1)).float()
    assert torch.equal(emd(x * factor), emd(x) * factor)


@given(st.integers(0, 999), st.integers(2, 400), st.integers(0, 3))
def test_modes_sum_to_the_signal_and_ignore_the_batch(seed, samples, decimals):
    x = torch.tensor(noise(4, samples, seed=seed).round(decimals)).float()
    x[1], x[2] = 3, 1e6 * x[2].cumsum(0)
    modes = emd(x)
    assert ((modes.sum(1) - x).abs().amax(1) <= 1e-5 * x.abs().amax(1)).all()
    assert torch.equal(modes, torch.stack([emd(row) for row in x]))


def test_internal_batches_shapes_and_rms(device, monkeypatch):
    x = torch.tensor(noise(200, 3, 2), device=device).float().permute(2, 1, 0)
    modes = emd(x, imfs=4)
    assert modes.shape == (2, 3, 5, 200)
    assert emd(x[:0], imfs=4).shape == (0, 3, 5, 200)
    torch.testing.assert_close(imf_rms(x, 4), modes[..., :4, :].square().mean(-1).sqrt())
    monkeypatch.setitem(emd.__wrapped__.__globals__, "batch_size", lambda *_: 4)
    assert torch.equal(emd(x, imfs=4), modes)


@pytest.mark.parametrize(
    ("x", "imfs", "message"),
    [
        ([1.0, 2.0], 0, "imfs=0"),
        ([1.0], 9, "2 or more samples"),
        ([1.0, np.nan, 2.0], 9, "NaN or infinite"),
        ([1.0, np.inf, 2.0], 9, "NaN or infinite"),
    ],
)
def test_refuses(x, imfs, message):
    with pytest.raises(InputError, match=message):
        emd(torch.tensor(x), imfs)
