"""The store gives the answers of the whole history, at a constant cost, and loses nothing."""

import json
import shutil
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rulkit
from rulkit.core import Bearing, FeatureTable
from rulkit.errors import InputError
from rulkit.predict import NEW_ALARM
from rulkit.serving.fleet import open_store, survey
from rulkit.serving.fleet.readings import merged
from rulkit.serving.model import Model

FORMAT_1 = Path(__file__).with_name("format1")
START_S, HOUR_S = 1.7e9, 3600.0
MODEL = rulkit.load("builtin", "cpu")


@dataclass
class Export:
    """Tables as a reader gives them."""

    tables: list
    root: Path | None = None

    def names(self):
        return [table.bearing.name for table in self.tables]

    def open(self, name):
        return self.tables[self.names().index(name)]


def table(hours, values, name="pump", unit="mm/s"):
    """Its ages count from its own first row."""
    time_s = torch.tensor(START_S + HOUR_S * np.asarray(hours, float))
    values = torch.tensor(np.asarray(values, float)).reshape(len(time_s), -1)
    names = ("rms", "peak")[: values.shape[1]]
    bearing, units = Bearing(name, failed=False), dict.fromkeys(names, unit)
    return FeatureTable(bearing, time_s - time_s[0] + 1, names, values, time_s=time_s, units=units)


def levels(rows, seed=0):
    """Healthy for two thirds of the rows, and then rising to six times that."""
    rise = 6 ** np.linspace(-2, 1, rows).clip(0)
    return np.random.default_rng(seed).lognormal(0, 0.04, (rows, 2)) * rise[:, None] * [1, 3]


def judged(store, *tables, root=None, **options):
    fleet = survey(MODEL, Export(list(tables), root), as_of="newest", store=store, **options)
    return fleet.bearings


def answer(summary):
    row = summary.record() | {"change": None, "previous_status": None}
    rounded = {name: f"{v:.8g}" if isinstance(v, float) else v for name, v in row.items()}
    return rounded, summary.current.changes.tolist(), summary.current.row_count


@pytest.fixture
def steps(monkeypatch):
    """The bearing and the number of rows of each call of the model."""
    calls, step = [], Model.step

    def counted(self, state, rows):
        calls.append((rows.bearing.name, len(rows)))
        return step(self, state, rows)

    monkeypatch.setattr(Model, "step", counted)
    return calls


@given(st.integers(0, 2**32 - 1), st.sampled_from([None, "repaired", "remounted", "replaced"]))
def test_any_series_of_exports_gives_the_answer_of_the_whole(
    tmp_path_factory, monkeypatch, seed, event
):
    monkeypatch.setattr("rulkit.serving.fleet.store.LARGEST_BLOCK_CELLS", 1)  # So there are many.
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("series")
    rows = int(random.integers(40, 500))
    hours, truth = np.cumsum(random.choice([1, 1, 1, 30], rows)), levels(rows, seed)
    truth[random.random(rows) < 0.1] *= 0.02
    if event:
        time = datetime(1970, 1, 1) + timedelta(seconds=START_S + HOUR_S * hours[-rows // 4] + 60)
        (folder / "events.csv").write_text(f"time,bearing,event\n{time},pump,{event}\n")
    known = np.full_like(truth, np.nan)
    for stop in [*sorted(random.integers(2, rows, 5)), rows, random.integers(2, rows)]:
        # Each export repeats rows, and now and then has some too late, wrong or half empty.
        window = np.arange(max(stop - random.integers(2, rows), 0), stop)
        values = truth[window]
        if random.random() < 0.5:
            window = np.union1d(window[random.random(len(window)) > 0.1], window[-1:])
            values = truth[window] * random.choice([1, 9], (len(window), 1), p=[0.97, 0.03])
            values[random.random(len(window)) < 0.05, 1] = np.nan
        known[window] = np.where(np.isnan(values), known[window], values)
        (in_pieces,) = judged(folder / "fleet.db", table(hours[window], values), root=folder)
        seen = np.isfinite(known[:, 0])
        (at_once,) = judged(None, table(hours[seen], known[seen]), root=folder)
        if at_once.current:
            assert answer(in_pieces) == answer(at_once)


def test_only_new_rows_are_judged_and_a_corrected_one_replays_its_bearing(tmp_path, steps):
    store, values = tmp_path / "fleet.db", levels(301)
    judged(store, table(range(300), values[:300]), table(range(300), values[:300], "fan"))
    fan, steps[:] = table(range(200, 301), values[200:], "fan"), []
    judged(store, table(range(301), values), fan)
    assert steps == [("pump", 1), ("fan", 1)]
    values[17], steps[:] = 1.5, []
    judged(store, table(range(301), values), fan)
    assert {name for name, _ in steps} == {"pump"} and sum(rows for _, rows in steps) == 301


def test_an_append_writes_no_more_after_a_long_history(tmp_path):
    def bytes_changed(rows):
        store, values = tmp_path / f"{rows}.db", levels(rows + 1)
        judged(store, table(range(rows), values[:rows]))
        before = np.fromfile(store, np.uint8)
        (pump,) = judged(store, table([rows], values[rows:]))
        after = np.fromfile(store, np.uint8)
        assert pump.current.row_count == rows + 1
        return (after[: len(before)] != before).sum() + len(after) - len(before)

    assert bytes_changed(100_000) < 1.5 * bytes_changed(4000)


def test_the_charts_keep_real_rows_from_all_of_a_long_history(tmp_path):
    rows = 9000
    hours, values = np.arange(rows) + 500 * (np.arange(rows) > 3000), levels(rows)
    values[1234:1240] *= 3
    for stop in range(1000, rows + 1, 1000):
        (pump,) = judged(
            tmp_path / "fleet.db", table(hours[stop - 1000 : stop], values[stop - 1000 : stop])
        )
    history = pump.current
    assert len(history.table) <= 2000 and {0, 3000, 3001, rows - 1} <= set(history.columns["row"])
    assert (
        set(range(1234, 1242)) & set(history.columns["row"])
        and np.diff(history.columns["row"]).max() < 60
    )
    np.testing.assert_array_equal(history.table.values, values[history.columns["row"]])
    whole = MODEL.predict(table(hours, values)).prediction
    torch.testing.assert_close(
        history.prediction.damage, whole.damage[history.columns["row"]], equal_nan=True
    )


def test_a_column_that_comes_and_goes_stays_in_the_history(tmp_path):
    store, values = tmp_path / "fleet.db", levels(90)
    judged(store, table(range(30), values[:30, 0]))
    judged(store, table(range(30, 60), values[30:60]))
    (pump,) = judged(store, table(range(60, 90), values[60:, 0]))
    values[:30, 1] = values[60:, 1] = np.nan
    assert answer(pump) == answer(*judged(None, table(range(90), values)))


@pytest.mark.parametrize("shift_s", [1, -1, 1700, -1799])
def test_an_export_at_shifted_times_takes_the_place_of_the_stored_rows(tmp_path, shift_s):
    store, flat = tmp_path / "fleet.db", levels(360)[:120]
    assert judged(store, table(range(120), flat))[0].status == "ok"
    corrected = table(np.arange(120) + shift_s / HOUR_S, levels(120))
    (pump,) = judged(store, corrected)
    assert (pump.status, pump.change[:6]) == ("alarm", "was ok")
    assert pump.current.table.values[-120:].tolist() == corrected.values.tolist()
    assert pump.current.row_count <= 121


@given(st.integers(0, 2**32 - 1))
def test_a_historian_that_interpolates_to_new_times_piles_up_no_rows(tmp_path_factory, seed):
    random, store = np.random.default_rng(seed), tmp_path_factory.mktemp("days") / "fleet.db"
    for day in range(8):
        hours = 24 * day + random.random() + np.arange(72)
        newest = table(hours, levels(72, day))
        (pump,) = judged(store, newest)
    steps = pump.current.table.time_s.diff() / HOUR_S
    assert steps.min() >= 0.5 and steps.max() <= 1.5 and steps.sum() > 7 * 24 + 69
    assert pump.current.table.values[-72:].tolist() == newest.values.tolist()


@pytest.mark.parametrize("shift_h", [0, 0.01])
@pytest.mark.parametrize("lost", ["end", "start", "scattered", "column", "end of a column"])
def test_a_half_written_export_loses_nothing(tmp_path, lost, shift_h):
    store, hours, values = tmp_path / "fleet.db", np.arange(120.0), levels(120)
    judged(store, table(hours, values))
    rows = {"end": slice(50), "start": slice(70, None), "scattered": slice(0, None, 3)}
    rows, part = rows.get(lost, slice(None)), values.copy()
    part[{"column": 0, "end of a column": 60}.get(lost, 120) :, 1] = np.nan
    (pump,) = judged(store, table(hours[rows] + shift_h, part[rows]))
    assert pump.status == "alarm"
    for kept, whole in zip(pump.current.table.values.T.numpy(), values.T, strict=True):
        assert np.isin(whole, kept).all()


@pytest.mark.parametrize(
    "exported",
    [
        np.arange(0.2, 120, 1.2),
        np.arange(0.2, 120, 1.5),
        np.arange(0.2, 120, 24),
        np.arange(0.5, 120),
        np.arange(0.1, 120, 0.5),
    ],
    ids=["a little sparser", "sparser", "daily", "midway", "denser"],
)
def test_an_export_at_another_spacing_or_midway_only_adds_rows(tmp_path, exported):
    store, values = tmp_path / "fleet.db", levels(120)
    judged(store, table(range(120), values))
    (pump,) = judged(store, table(exported, levels(len(exported), seed=1)))
    is_kept = np.isin(values, pump.current.table.values).all(1)
    has_new_value = np.isin(np.arange(120) * HOUR_S + START_S, exported * HOUR_S + START_S)
    assert (is_kept | has_new_value).all()


def test_one_sparse_export_does_not_make_later_shifted_ones_pile_up(tmp_path):
    exports = np.arange(120), np.arange(0.1, 120, 4), np.arange(0.3, 120), np.arange(0.2, 120)
    found = [judged(tmp_path / "fleet.db", table(h, levels(len(h))))[0] for h in exports]
    assert [pump.current.row_count for pump in found] == [120, 150, 150, 150]


def test_the_stored_rows_in_a_hole_of_a_shifted_export_stay(tmp_path):
    store, values, rows = tmp_path / "fleet.db", levels(120), np.r_[0:40, 80:120]
    judged(store, table(range(120), values))
    (pump,) = judged(store, table(rows + 0.2, 2 * values[rows]))
    values[rows] *= 2
    assert pump.current.table.values.tolist() == values.tolist()


@given(st.integers(0, 2**32 - 1))
def test_no_export_makes_a_column_shorter_and_late_rows_replace_none(seed):
    def rows(keys):
        return {"key": keys, "values/rms": random.random(len(keys))}

    random = np.random.default_rng(seed)
    keys = np.cumsum(random.exponential(1, 400))
    is_late = random.random(400) < random.uniform(0.1, 0.9)
    stored = rows(keys[~is_late])
    assert merged(stored, rows(keys[is_late]))[0]["key"].tolist() == keys.tolist()
    other = np.arange(random.uniform(0, 200), 300, random.uniform(0.3, 5))
    assert np.isfinite(merged(stored, rows(other))[0]["values/rms"]).sum() >= len(stored["key"])


def test_a_few_late_rows_delete_nothing_between_them(tmp_path):
    store, late = tmp_path / "fleet.db", np.arange(5, 120, 10)
    hours, values = np.arange(120), levels(120)
    judged(store, table(np.delete(hours, late), np.delete(values, late, 0)))
    assert answer(*judged(store, table(late, values[late]))) == answer(
        *judged(None, table(hours, values))
    )


def test_an_export_of_other_columns_at_other_times_deletes_no_row(tmp_path):
    store, hours = tmp_path / "fleet.db", np.arange(90.0)
    assert judged(store, table(hours, levels(90)[:, 0]))[0].status == "alarm"
    heat = table(hours + 0.3, 50 + hours % 3)
    heat = replace(heat, names=("heat",), units={"heat": "°C"}, roles={"heat": "temperature"})
    (pump,) = judged(store, heat)
    assert (pump.status, pump.current.row_count) == ("alarm", 180)


def test_the_repeated_hour_of_a_wall_clock_loses_no_row(tmp_path):
    hours = np.array([0, 1, 2, 2.5, 2, 2.5, 3, 4])
    night = replace(
        table(hours, np.arange(1, 9)), age_s=1 + HOUR_S * torch.tensor([0, 1, 2, 2.5, 3, 3.5, 4, 5])
    )
    judged(tmp_path / "fleet.db", night[:5])
    (pump,) = judged(tmp_path / "fleet.db", night[1:])
    assert pump.current.table.values[:, 0].tolist() == list(range(1, 9))


def test_an_hour_counter_gives_the_ages_until_the_bearing_is_replaced(tmp_path):
    counted = replace(table(range(0, 200, 2), levels(100)), age_s=HOUR_S * torch.arange(500.0, 600))
    judged(tmp_path / "fleet.db", counted[:60])
    (pump,) = judged(tmp_path / "fleet.db", counted[50:])
    assert pump.current.table.age_s.tolist() == counted.age_s.tolist()
    time = datetime(1970, 1, 1) + timedelta(seconds=START_S + 159 * HOUR_S)
    (tmp_path / "events.csv").write_text(f"time,bearing,event\n{time},pump,replaced\n")
    (pump,) = judged(tmp_path / "fleet.db", counted[90:], root=tmp_path)
    assert (pump.current.table.age_s / HOUR_S).tolist() == pytest.approx(range(1, 41, 2))


def test_without_times_other_rows_from_the_start_are_another_bearing(tmp_path):
    old, new = (replace(table(range(90), levels(90, seed)), time_s=None) for seed in (1, 2))
    judged(tmp_path / "fleet.db", old)
    assert [
        judged(tmp_path / "fleet.db", part)[0].current.row_count for part in (old[:30], new[:30])
    ] == [90, 30]


@pytest.mark.parametrize(
    ("change", "message"), [({"zoned": True}, "clock is UTC"), ({"units": {"rms": "in/s"}}, "in/s")]
)
def test_another_clock_or_unit_is_taken_only_for_the_whole_history(tmp_path, change, message):
    pump = table(range(90), levels(90))
    judged(tmp_path / "fleet.db", pump)
    corrected = replace(pump, **change)
    (found,) = judged(tmp_path / "fleet.db", corrected[5:])
    assert (found.status, found.action) == ("alarm", "check data") and message in found.reason
    assert answer(*judged(tmp_path / "fleet.db", corrected)) == answer(*judged(None, corrected))


def test_only_new_and_changed_snapshots_are_read(tmp_path, steps):
    def write(day, gain=1):
        samples = np.random.default_rng(day).normal(0, gain, 512)
        np.save(folder / f"2024-03-{day:02}_10-00.npy", samples)

    def job():
        steps.clear()
        source = MODEL.source(folder, sample_rate=6400)
        return survey(MODEL, source, as_of="newest", store=tmp_path / "fleet.db").bearings[0]

    (folder := tmp_path / "pump").mkdir()
    for day in range(1, 21):
        write(day)
    job()
    min(folder.iterdir()).unlink()
    write(21)
    assert job().current.row_count == 21 and steps == [("pump", 1)]
    (folder / "2024-03-22_10-00.npy").write_bytes(b"")
    assert (job().status, steps) == ("no data", [])
    write(22)
    write(5, gain=100)
    pump = job()
    assert pump.status == "ok" and int(pump.current.table.signal["std"].argmax()) == 4


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({}, {"scale": 9.81}, "the scale is 9.81, but 1 in the store"),
        ({"scale": 2, "unit": "g"}, {"scale": 4}, "the scale is 4, but 2 in the store"),
        ({"unit": "g"}, {"unit": "m/s2"}, "but g in the store"),
    ],
)
def test_another_scale_is_not_mixed_with_the_stored_one(tmp_path, before, after, message):
    def job(days, settings):
        shutil.rmtree(folder := tmp_path / "pump", ignore_errors=True)
        folder.mkdir()
        for day in days:
            samples = np.random.default_rng(day).normal(0, 1, 512)
            np.save(folder / f"2024-03-{day:02}_10-00.npy", samples)
        source = MODEL.source(folder, sample_rate=6400, **settings)
        return survey(MODEL, source, as_of="newest", store=tmp_path / "fleet.db").bearings[0]

    stored = job(range(1, 21), before).current.table.values
    refused = job(range(11, 31), after)
    assert refused.action == "check data" and message in refused.reason
    assert torch.equal(refused.current.table.values, stored)
    whole = job(range(1, 31), after)
    assert (whole.status, whole.current.row_count) == ("ok", 30)


def test_half_of_a_fresh_copy_of_numbered_snapshots_deletes_no_row(tmp_path):
    def rows_after_copying(count):
        shutil.rmtree(folder := tmp_path / "pump", ignore_errors=True)
        folder.mkdir()
        for number in range(1, count + 1):
            np.save(folder / f"{number}.npy", np.random.default_rng(number).normal(0, 1, 512))
        source = MODEL.source(folder, sample_rate=6400, interval_s=600)
        return survey(MODEL, source, store=tmp_path / "fleet.db").bearings[0].current.row_count

    assert [rows_after_copying(count) for count in (20, 5, 21)] == [20, 20, 21]


def test_a_killed_job_loses_nothing(plant):
    plant.levels = {"pump": [1] * 30 + [2, 3, 4, 5, 6]}
    plant.job(30)
    script = """if True:
        import os, sqlite3, sys
        database = sqlite3.connect(sys.argv[1], isolation_level=None)
        database.execute("PRAGMA cache_size = 1")
        database.execute("BEGIN IMMEDIATE")
        database.execute("UPDATE readings SET data = zeroblob(500000)")
        os._exit(9)"""
    before = plant.store.read_bytes()
    subprocess.run([sys.executable, "-c", script, plant.store], check=False)
    assert plant.store.read_bytes() != before
    assert plant.job(35, window=5) == NEW_ALARM


def test_a_full_disk_loses_nothing(tmp_path):
    path, values = tmp_path / "fleet.db", levels(5000)
    judged(path, table(range(100), values[:100]))
    before = path.read_bytes()
    with pytest.raises(InputError, match="disk is full"), open_store(path) as store:
        store.database.execute("PRAGMA max_page_count = 1")
        judged(store, table(range(100, 5000), values[100:]))
    assert path.read_bytes() == before
    assert judged(path, table(range(100, 5000), values[100:]))[0].current.row_count == 5000


def test_two_jobs_at_once_take_turns(tmp_path):
    path, values, found = tmp_path / "fleet.db", levels(90), []
    later = threading.Thread(
        target=lambda: found.extend(judged(path, table(range(60, 90), values[60:])))
    )
    with open_store(path) as store:
        later.start()
        judged(store, table(range(60), values[:60]))
        later.join(0.2)
        assert later.is_alive()
    later.join()
    assert (found[0].current.row_count, found[0].change) == (90, "was ok")


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 2", "upgrade"), ("PRAGMA user_version = 0", "no rulkit store")],
)
def test_other_files_are_refused_and_left_alone(tmp_path, statement, message):
    pump, path, text = table(range(9), levels(9)), tmp_path / "fleet.db", tmp_path / "notes.db"
    judged(path, pump)
    with closing(sqlite3.connect(path)) as database:
        database.execute(statement)
    text.write_text("Greased on Monday. " * 20)
    for file, expected in (path, message), (text, "not a database"):
        before = file.read_bytes()
        with pytest.raises(InputError, match=expected):
            judged(file, pump)
        assert file.read_bytes() == before


def test_a_store_of_format_1_opens_whole(tmp_path, run, read_csv):
    """The folder is never regenerated. Its export holds only the newest rows of one bearing."""
    folder = shutil.copytree(FORMAT_1, tmp_path / "plant")
    job = "--summary", folder / "fleet.json", "--output", folder / "rows.csv", "--as-of", "newest"
    assert run(folder / "trends.csv", *job, "--fail-on-alarm") == 0
    content = json.loads((folder / "fleet.json").read_text())
    found = {row["bearing"]: (row["status"], row["machine"]) for row in content["bearings"]}
    assert found == {"pump": ("alarm", "set"), "fan": ("ok", None), "mill": ("ok", None)}
    assert content["compared_with"] == "2024-02-14T18:00:00"
    assert content["bearings"][0]["velocity_mm_s"] == pytest.approx(6, rel=0.1)
    names = [row["bearing"] for row in read_csv(folder / "rows.csv")]
    assert Counter(names) == {"pump": 184, "fan life 1": 60, "fan": 120, "mill": 30}
