import errno
import fcntl
import importlib
import multiprocessing
import os
import queue
import signal
import time
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from rulkit.core import Channel
from rulkit.data import Bearing, Folder, Run, Xjtu
from rulkit.data.description import Description
from rulkit.errors import InputError
from rulkit.extraction import (
    Features,
    FeatureSet,
    batches,
    cut_at_20g,
    extract,
    extract_each,
    job,
    stream,
)
from rulkit.features import TIME_FEATURES, time_features

SIGNALS = np.random.default_rng(0).normal(size=(20, 2, 64)).astype(np.float32)
TIME = FeatureSet("time", [0])


def logged_run(log, rows=20, name="a", before_read=lambda indices: None):
    def read(indices):
        before_read(indices)
        with log.open("a") as file:
            file.write("".join(f"{name}{i} " for i in indices))
        return SIGNALS[list(indices)]

    stamps = [str(i) for i in range(rows)]
    return Run(Bearing(name, sample_rate=1e3), np.arange(1.0, rows + 1), name, stamps, read)


def taken(log):
    """The snapshots read since the last call."""
    words = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return words


def room_for(count):
    """The budget in bytes that gives batches of so many snapshots."""
    return (count - 1) * (SIGNALS[0].nbytes + batches.OVERHEAD_BYTES)


def test_batches_are_bounded_and_change_nothing(tmp_path, device, monkeypatch):
    for budget in ("CPU_BATCH_BYTES", "GPU_BATCH_BYTES"):
        monkeypatch.setattr(batches, budget, room_for(3))
    sizes = []
    run = logged_run(tmp_path / "log", before_read=lambda indices: sizes.append(len(indices)))
    (table,) = extract([run], FeatureSet("time", [1]), device)
    assert max(sizes) == 3
    assert table.names == tuple(f"ch1_{name}" for name in TIME_FEATURES)
    expected = time_features(torch.from_numpy(SIGNALS[:, 1]).to(device)).double()
    torch.testing.assert_close(table.values, expected, rtol=1e-5, atol=1e-6)
    summary = np.stack(
        [abs(SIGNALS).max(-1), SIGNALS.std(-1), np.zeros((20, 2)), np.full((20, 2), 64)], -1
    )
    np.testing.assert_allclose(
        torch.stack(list(table.signal.values()), -1).cpu(), summary, rtol=1e-5
    )


def test_the_cache_reads_only_what_changed(tmp_path, monkeypatch):
    log = tmp_path / "log"

    def reads(run, features=TIME):
        (table,) = extract([run], features, "cpu", tmp_path)
        count = len(taken(log))
        torch.testing.assert_close(table.values, extract([run], features, "cpu")[0].values)
        taken(log)
        return count

    run = logged_run(log)
    assert [reads(logged_run(log, 15)), reads(run), reads(run)] == [15, 5, 0]
    assert reads(replace(run, stamps=["edited", *run.stamps[1:]])) == 1
    assert reads(run, FeatureSet("time", [1])) == 20
    assert reads(replace(run, bearing=replace(run.bearing, sample_rate=2e3))) == 20
    for damage in (lambda b: b[:100], lambda b: b[:-1], lambda b: b""):
        for path in tmp_path.glob("features/*.safetensors"):
            path.write_bytes(damage(path.read_bytes()))
        assert reads(run) == 20
    monkeypatch.setattr(job, "release", lambda: "edited")
    assert [reads(run), reads(run)] == [20, 0]


def test_a_broken_file_counts_as_soon_as_it_is_mended(tmp_path):
    (folder := tmp_path / "pump").mkdir()
    for number in range(1, 9):
        np.save(folder / f"{number}.npy", SIGNALS[number, :, : 30 if number == 3 else 64])

    def lost():
        (table,) = extract([Folder(folder, interval_s=1).open("pump")], TIME, "cpu", tmp_path)
        return [skipped.age_s for skipped in table.skipped]

    assert [lost(), lost()] == [[3], [3]]
    np.save(folder / "3.npy", SIGNALS[3])
    assert lost() == []


@pytest.mark.parametrize(
    "edit",
    [
        'columns.n = { role = "speed", unit = "Hz" }',
        'columns.n = { role = "ignore" }',
        'columns.aux = { role = "speed" }',
        'columns.aux = { role = "vibration" }',
        'columns.de = { unit = "mg" }',
        'columns.de = { name = "front" }\ncolumns.drive = { name = "front" }',
        'columns.drive = { name = "de" }',
        'columns.late = { role = "load" }',
        "scale = 2",
        "sample_rate = 2000",
        "shaft_rpm = 900",
        "geometry = [9, 8, 39]",
        "interval_s = 7",
        'pattern = "[12].csv"',
    ],
)
def test_the_cache_follows_the_description(tmp_path, edit):
    (folder := tmp_path / "pump").mkdir()
    pulses = 5 * (np.arange(1280) % 80 < 8)
    columns = np.c_[SIGNALS[:, 0].ravel(), np.full(1280, 25), pulses, SIGNALS[:, 1].ravel()]
    usual = "de [g],n,aux,other"
    for number, header in enumerate([usual] * 3 + ["drive [g],n,aux,other", "de [g],n,aux,late"]):
        np.savetxt(folder / f"{number + 1}.csv", columns, "%g", ",", header=header, comments="")
    first = Description.from_toml(
        "interval_s = 1\nsample_rate = 1000\nshaft_rpm = 1200\ngeometry = [8, 8, 35]\n"
        'columns.n = { role = "speed", unit = "rpm" }\ncolumns.aux = { role = "load" }'
    )

    def numbers(description, cache_dir):
        run = Folder(folder, description=description).open("pump")
        (table,) = extract([run], TIME, "cpu", cache_dir, inspect=True)
        return {"values": table.values, "age": table.age_s, **table.signal, **table.operating}

    numbers(first, tmp_path)
    edited = Description.from_toml(edit).over(first)
    torch.testing.assert_close(numbers(edited, tmp_path), numbers(edited, None), equal_nan=True)


@dataclass(frozen=True)
class ByCondition(Features):
    def measure(self, x, bearing):
        return ["load"], x.new_full((*x.shape[:2], 1), float(bearing.condition))


def test_the_cache_follows_all_that_a_users_features_may_know_of_a_bearing(tmp_path):
    for load in (1, 2):
        run = replace(logged_run(tmp_path / "log"), bearing=Bearing("a", str(load)))
        assert extract([run], ByCondition(), "cpu", tmp_path)[0].values.unique().tolist() == [load]


def test_a_users_source_loses_only_the_snapshots_that_it_refuses(tmp_path):
    def refuse(indices):
        if {0, 7} & set(indices):
            raise InputError("the logger is busy")

    (table,) = extract([logged_run(tmp_path / "log", before_read=refuse)], TIME, "cpu", tmp_path)
    assert (len(table), [skipped.age_s for skipped in table.skipped]) == (18, [1, 8])
    assert len(extract([logged_run(tmp_path / "log")], TIME, "cpu", tmp_path)[0]) == 20


def test_the_cache_follows_a_users_source(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    for gain in (1, 20):
        code = f"import numpy\nread = lambda i: numpy.full((len(i), 1, 64), {gain}, 'f4')"
        (tmp_path / "my_reader.py").write_text(code)
        module = importlib.reload(importlib.import_module("my_reader"))
        (table,) = extract([replace(logged_run(None), read=module.read)], TIME, "cpu", tmp_path)
        assert table.signal["peak"].unique().tolist() == [gain]


@pytest.mark.parametrize("trouble", ["full", "no folder", "no flock"])
def test_trouble_with_the_cache_stops_nothing(tmp_path, monkeypatch, caplog, trouble):
    def fail(*_):
        raise OSError(errno.ENOSPC if trouble == "full" else errno.ENOSYS, "refused")

    if trouble == "no folder":
        (tmp_path / "features").touch()
    else:
        monkeypatch.setattr(
            *((type(tmp_path), "write_bytes") if trouble == "full" else (fcntl, "flock")), fail
        )
    for _ in range(2):
        assert len(extract([logged_run(tmp_path / "log")], TIME, "cpu", tmp_path)[0]) == 20
    assert len(taken(tmp_path / "log")) == (20 if trouble == "no flock" else 40)
    assert (f"{tmp_path}/features: the cache cannot be" in caplog.text) == (trouble != "no flock")


def killed_job(folder):
    def die_late(indices):
        if 13 in indices:
            os.kill(os.getpid(), signal.SIGKILL)

    stream.SAVE_EVERY_S, batches.CPU_BATCH_BYTES = 0, room_for(4)
    extract([logged_run(folder / "log", before_read=die_late)], TIME, "cpu", folder)


def parallel_job(folder):
    runs = [logged_run(folder / "log", 20, name, lambda _: time.sleep(0.1)) for name in "abc"]
    extract(runs, TIME, "cpu", folder)


def in_processes(work, folder, count):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    jobs = [
        multiprocessing.get_context("fork").Process(target=work, args=[folder])
        for _ in range(count)
    ]
    for process in jobs:
        process.start()
    for process in jobs:
        process.join(60)
    torch.set_num_threads(threads)
    return [process.exitcode for process in jobs]


def test_a_killed_job_leaves_its_work_and_no_lock(tmp_path):
    assert in_processes(killed_job, tmp_path, 1) == [-signal.SIGKILL]
    taken(tmp_path / "log")
    (table,) = extract([logged_run(tmp_path / "log")], TIME, "cpu", tmp_path)
    assert taken(tmp_path / "log") == [f"a{i}" for i in range(13, 20)]
    np.testing.assert_allclose(table.columns(["ch0_max"])[:, 0], SIGNALS[:, 0].max(-1), rtol=1e-6)


def test_parallel_jobs_extract_each_snapshot_once(tmp_path):
    assert in_processes(parallel_job, tmp_path, 3) == [0, 0, 0]
    assert sorted(taken(tmp_path / "log")) == sorted(f"{n}{i}" for n in "abc" for i in range(20))


def test_an_absent_channel_is_named(tmp_path):
    with pytest.raises(InputError, match=r"features.channels=\[2\]: a has channels \[0, 1\]"):
        extract([logged_run(tmp_path / "log")], FeatureSet("time", [2]))


def test_xjtu_check_values(real_data, cache_dir):
    source = Xjtu(str(real_data / "xjtu"))
    tables = extract([source.open(f"Bearing1_{i}") for i in (1, 2, 3)], TIME, "cpu", cache_dir)
    assert tables[0].columns(["ch0_rms"])[[0, -1], 0].tolist() == pytest.approx(
        [0.564, 7.268], abs=1e-3
    )
    assert [len(cut_at_20g(table)) for table in tables] == [90, 73, 148]


def test_off_the_cpu_the_next_batch_is_read_during_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "GPU_BATCH_BYTES", room_for(8))
    asked = queue.Queue()
    run = logged_run(tmp_path / "log", before_read=asked.put)
    found = batches.read_batches(run, list(range(20)), torch.device("meta"))
    first = next(found)
    assert [asked.get(timeout=10), asked.get(timeout=10)] == [[0], list(range(1, 9))]
    snapshots = [one.samples for batch in (first, *found) for one in batch.values()]
    np.testing.assert_array_equal(snapshots, SIGNALS)


def test_new_snapshots_of_many_bearings_share_their_batches(tmp_path, monkeypatch):
    runs = [logged_run(tmp_path / "log", name=name) for name in "abcde"]
    whole = extract(runs[:1], TIME, "cpu", inspect=True)[0]
    taken(tmp_path / "log")
    sizes, measure = [], FeatureSet.measure
    monkeypatch.setattr(FeatureSet, "measure", lambda *a: sizes.append(len(a[1])) or measure(*a))
    tables = extract_each([run.subset([i, 19]) for i, run in enumerate(runs)], TIME, "cpu")
    assert (sizes, taken(tmp_path / "log")[:4]) == ([10], ["a0", "a19", "b1", "b19"])
    for place, table in enumerate(tables):
        assert table.age_s.tolist() == [place + 1, 20]
        torch.testing.assert_close(table.values, whole.values[[place, 19]], rtol=1e-5, atol=1e-6)
        assert set(table.signal) == set(whole.signal)


def test_one_bearings_trouble_stops_no_other(tmp_path):
    def refuse(indices):
        raise InputError("the logger is busy")

    good, busy = logged_run(tmp_path / "log"), logged_run(None, before_read=refuse)
    rateless = [replace(good, bearing=Bearing(name)) for name in "xy"]
    runs = [run.subset([3]) for run in (*rateless, busy, good)]
    x, y, empty, table = extract_each(runs, FeatureSet("health"), "cpu")
    assert (str(x)[:2], str(y)[:2], len(empty), len(table)) == ("x:", "y:", 0, 1)
    assert empty.skipped == (("the logger is busy", 1, 4),)


@pytest.mark.parametrize("name", ["time", "health", "trend"])
def test_roles_and_units_follow_from_how_features_scale(name):
    signal = np.random.default_rng(0).standard_t(5, size=(1, 1, 2048)).astype(np.float32)
    bearing = Bearing("a", sample_rate=2048, shaft_hz=30, fault_orders=(3.6, 5.4, 0.4, 2.4))
    snapshots = np.concatenate([signal, 4 * signal])
    run = Run(bearing, np.array([1.0, 2.0]), "a", "12", lambda rows: snapshots[list(rows)])
    (table,) = extract([replace(run, channels=(Channel("de", "g"),))], FeatureSet(name), "cpu")
    expected = {"vibration": 4, "shape": 1}
    for column, (once, fourfold) in zip(table.names, table.values.T.tolist(), strict=True):
        role = table.roles[column]
        assert table.units.get(column) == ("g" if role == "vibration" else None)
        if role in expected:
            assert once >= 0
            assert fourfold == pytest.approx(expected[role] * once, rel=1e-3), column
    assert table.roles["ch0_band0_rms" if name == "trend" else "ch0_rms"] == "vibration"
    assert table.roles.get("ch0_kurtosis", "shape") == "shape"
