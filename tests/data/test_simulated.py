import json
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.signal import hilbert

from rulkit.data import SOURCES, Folder, Simulated, write_fleet
from rulkit.errors import InputError

TINY = Simulated(min_snapshots=4, max_snapshots=8, samples=64)


def test_a_snapshot_depends_on_the_settings_and_its_index_alone():
    run = TINY.open("simulated1_2")
    np.testing.assert_array_equal(run.read([3, 1]), run.read(range(4))[[3, 1]])
    larger = replace(TINY, conditions=3, bearings_per_condition=4).open("simulated1_2")
    np.testing.assert_array_equal(larger.read([2]), run.read([2]))
    reseeded = replace(TINY, seed=1).open("simulated1_2")
    assert reseeded.origin != run.origin
    assert not np.array_equal(reseeded.read([2]), run.read([2]))


@pytest.mark.parametrize(("name", "sign"), [("simulated1_1", -1), ("simulated2_2", 1)])
def test_the_envelope_beats_at_the_fault_frequency(name, sign):
    run = Simulated(samples=25600).open(name)
    envelope = np.abs(hilbert(run.read([len(run.age_s) - 1])[0, 0]))
    peak_hz = np.abs(np.fft.rfft(envelope - envelope.mean()))[:200].argmax()  # Below the harmonics.
    balls, ball, pitch, _ = run.bearing.geometry
    expected = run.bearing.shaft_hz * balls / 2 * (1 + sign * ball / pitch)
    assert peak_hz == pytest.approx(expected, abs=1)


def test_lives_differ_and_run_in_and_end_gradually_or_abruptly():
    source = Simulated(samples=1024)
    runs = [source.open(name) for name in source.names()]
    assert len({len(run.age_s) for run in runs}) == len(runs) == 6
    levels = []
    for run in runs:
        life = len(run.age_s)
        levels.append(run.read([0, life // 4, life * 88 // 100, life - 1])[:, 0].std(-1))
    new, settled, late, last = np.transpose(levels)
    assert new.mean() > 1.1 * settled.mean()
    assert (last > 3 * settled).all()
    assert set(late < 1.4 * settled) == {True, False}


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
def test_a_written_fleet_reads_back_and_grows(tmp_path, suffix):
    write_fleet(tmp_path, TINY, {"simulated2_1": 0.5}, suffix)
    folder = Folder(tmp_path, interval_s=TINY.interval_s)
    assert folder.names() == TINY.names()
    before, truth = folder.open("simulated2_1"), TINY.open("simulated2_1")
    assert not before.bearing.failed
    write_fleet(tmp_path, TINY, suffix=suffix)
    after = folder.open("simulated2_1")
    assert after.bearing == replace(truth.bearing, sample_rate=None, geometry=None)
    assert len(before.stamps) < len(after.stamps)
    assert after.stamps[: len(before.stamps)] == before.stamps
    assert after.origin == before.origin
    np.testing.assert_array_equal(after.age_s, truth.age_s)
    every = range(len(truth.age_s))
    np.testing.assert_array_equal(after.read(every), truth.read(every))


@pytest.mark.parametrize(
    "setting", [{"seed": -1}, {"samples": 2.5}, {"max_snapshots": 5}, {"interval_s": 0}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"data.{next(iter(setting))}="):
        Simulated(**setting)


@pytest.mark.parametrize("kind", SOURCES)
def test_settings_survive_json(kind, tmp_path):
    source = SOURCES[kind](
        **({} if kind == "simulated" else {"root": tmp_path, "bearings": ("a",)})
    )
    assert SOURCES[kind](**json.loads(json.dumps(asdict(source)))) == source


def test_reading_loads_no_slow_library(tmp_path):
    write_fleet(tmp_path, TINY, suffix=".csv")
    script = (
        "import sys; from rulkit.data import Folder;"
        "Folder(sys.argv[1], interval_s=1).open('simulated1_1').read([0, 1, 2]);"
        "print({'pandas', 'scipy', 'lightning', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).strip() == b"set()"
