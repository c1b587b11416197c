"""Diagnosis on simulated machines, on recordings, and against NumPy."""

import csv
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rulkit.data import Xjtu
from rulkit.errors import InputError
from rulkit.features import FAULTS, diagnose, envelope_spectrum, fault_frequencies, fault_scores
from rulkit.features.spectral import fault_orders
from tests.oracles import diagnosis as oracle
from tests.oracles.machines import HEALTHY, draw

HZ = fault_frequencies(29.3, 9, 7.94, 39.04)


def impacts(hz, rate=12000, samples=12000, size=8.0):
    t = np.arange(samples) / rate
    ringing = np.exp(-1500 * (t % (1 / hz))) * np.sin(0.5 * np.pi * rate * (t % (1 / hz)))
    noise = np.random.default_rng(0).standard_normal(samples)
    return torch.from_numpy(noise + size * ringing).float()


@pytest.mark.parametrize("part", FAULTS)
def test_each_part_is_named_on_random_machines(part, device):
    part = FAULTS.index(part)
    x, hz = draw(lambda machine: machine.damaged(part, 1.0), 20, 20480, 40960)
    named = diagnose(torch.from_numpy(x).to(device), 20480, torch.from_numpy(hz).to(device))
    assert (named == part).sum() >= 17 and ((named != part) & (named >= 0)).sum() <= 1


@pytest.mark.parametrize("kind", HEALTHY)
@pytest.mark.parametrize("sampling", [(25600, 2560), (12000, 12000)])
def test_healthy_machines_get_none(kind, sampling):
    x, hz = map(torch.from_numpy, draw(kind, 40, *sampling))
    assert (diagnose(x, sampling[0], hz) == -1).all()


@given(slip=st.floats(-0.02, 0.02), scale=st.sampled_from([1e-9, 1, 1e9]))
def test_slip_and_unit_do_not_matter(slip, scale):
    assert diagnose(scale * (impacts(HZ[0] * (1 + slip)) + 50), 12000, HZ) == 0


def test_a_shaft_harmonic_beside_the_fault_frequency_is_no_fault():
    hz = fault_frequencies(25, 8, 6.75, 28.55)  # BPFO is 3.05 times the shaft rate.
    assert diagnose(torch.stack([impacts(75), impacts(hz[0])]), 12000, hz).tolist() == [-1, 0]


def test_tones_without_noise_and_silence_get_none():
    t = torch.arange(12000.0, dtype=torch.float64) / 12000
    tones = [(2 * math.pi * hz * t).sin() for hz in (29.3, HZ[0], 1000, 3333.3)]
    x = torch.stack([*tones, sum(tones), 0 * t, 0 * t + 1])
    for signals in (x, x.float(), (100 * x).short()):
        assert (diagnose(signals, 12000, HZ) == -1).all()


@pytest.mark.parametrize("sampling", [(12000, 12000), (25600, 2560), (5000, 4999), (97656, 48828)])
def test_scores_match_numpy(sampling):
    x = torch.stack([impacts(hz, *sampling) for hz in (HZ[0], HZ[1], 2 * HZ[3], 29.3, 100)])
    expected = oracle.fault_scores(x.numpy(), sampling[0], HZ)
    np.testing.assert_allclose(fault_scores(x, sampling[0], HZ), expected, atol=0.05)


def test_a_signal_does_not_depend_on_its_batch():
    x, hz = map(torch.from_numpy, draw(lambda machine: machine.damaged(1, 0.5), 8, 12000, 6000))
    together = fault_scores(x.view(4, 2, -1), 12000, hz.view(4, 2, 4)).flatten(0, 1)
    alone = torch.stack([fault_scores(s, 12000, f.tolist()) for s, f in zip(x, hz, strict=True)])
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=1e-3, equal_nan=True)
    assert diagnose(x[:0], 12000, hz[:0]).shape == diagnose(x[:0], 12000, HZ).shape == (0,)


@given(samples=st.integers(64, 700), shaft_hz=st.floats(0.1, 2000))
def test_what_a_snapshot_cannot_show_is_nan(samples, shaft_hz):
    hz = np.array(fault_frequencies(shaft_hz, 9, 7.94, 39.04))
    scores = fault_scores(impacts(100, samples=samples, size=0), 12000, hz)
    period = 12000 / (hz * [1, 1, 1, 2])
    assert scores.isnan().tolist() == list((period < 8) | (period > samples / 4))


def test_the_envelope_spectrum_peaks_at_the_impacts(device):
    hz, amplitude = envelope_spectrum(impacts(105.3).to(device).expand(2, 3, -1), 12000, HZ)
    assert amplitude.shape == (2, 3, len(hz)) and hz[-1] > 5 * HZ[1]
    lines = amplitude[0, 0] > 5
    assert set((hz[lines] / 105.3).round().tolist()) >= {1, 2, 3}
    assert ((hz[lines] + 50) % 105.3 - 50).abs().max() < 2
    assert 1 < amplitude.median() < 2


@pytest.mark.parametrize(
    ("x", "rate", "hz", "message"),
    [
        (torch.ones(63), 1000, HZ, "64 or more"),
        (torch.ones(99), 0, HZ, "sample_rate=0"),
        (torch.ones(99), 1000, HZ[:3], "BPFO, BPFI"),
        (torch.ones(99), 1000, (0, 1, 1, 1), "positive"),
        (torch.ones(2, 99), 1000, torch.ones(3, 4), "does not fit"),
        (torch.full((99,), math.nan), 1000, HZ, "NaN"),
        (torch.full((99,), -math.nan), 1000, HZ, "NaN"),
    ],
)
def test_bad_arguments_are_named(x, rate, hz, message):
    with pytest.raises(InputError, match=message):
        diagnose(x, rate, hz)


@given(stated=st.floats(0.98, 1.05), part=st.sampled_from([0, 1]))
def test_a_nameplate_speed_names_the_right_race(stated, part):
    shaft_tone = 3 * (2 * math.pi * 29.3 * torch.arange(12000) / 12000).sin()
    for x in (impacts(HZ[part]), impacts(HZ[part]) + shaft_tone):
        assert diagnose(x, 12000, [stated * hz for hz in HZ]) == part


def test_a_catalogue_with_a_rounded_cage_order_gives_the_geometry_s_orders():
    exact = fault_orders((9, 7.94, 39.04), None)
    assert fault_orders((1, 2, 3), (3.585, 5.415, 0.4, 2.357)) == pytest.approx(exact, rel=1e-3)
    assert fault_orders(None, None) is None
    with pytest.raises(InputError, match="BPFO, BPFI, FTF and BSF in this order"):
        fault_orders(None, (5.415, 3.585, 2.357, 0.4))


@pytest.mark.parametrize("stated", [0.98, 1, 1.02, 1500 / 1440, 1.05])
def test_seeded_faults(shared_data, stated):
    named = {"inner": [], "outer": [], "ball": [], "none": []}
    with (
        (shared_data / "faults/cwru.csv").open() as index,
        np.load(shared_data / "faults/cwru.npz") as records,
    ):
        for row in csv.DictReader(index):
            hz = fault_frequencies(stated * float(row["shaft_rpm"]) / 60, 9, 0.3126, 1.537)
            part = diagnose(torch.from_numpy(records[row["record"]]), int(row["sample_rate"]), hz)
            named[row["fault"]].append((*FAULTS, "none")[part])
    assert named["inner"].count("inner") + named["outer"].count("outer") >= 36
    assert set(named["inner"]) <= {"inner", "none"} and set(named["outer"]) <= {"outer", "none"}
    assert named["ball"].count("ball") >= 4 and named["none"] == ["none"]


@pytest.mark.parametrize(("name", "least"), [("1_1", 20), ("1_2", 20), ("1_3", 10)])
def test_worn_outer_races(real_data, name, least):
    run = Xjtu(str(real_data / "xjtu")).open(f"Bearing{name}")
    x = torch.from_numpy(run.read(list(range(len(run.age_s)))[-40::4]))
    named = diagnose(x, 25600, fault_frequencies(run.bearing.shaft_hz, *run.bearing.geometry))
    assert (named <= 0).all() and (named == FAULTS.index("outer")).sum() >= least
