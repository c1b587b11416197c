"""Who failed, and where one life ends and the next begins."""

import numpy as np
import pandas as pd
import pytest

from rulkit.data import Folder, Table
from rulkit.errors import InputError
from rulkit.methods import HealthStates, LifeFraction

DAY = 86400
TIMES = pd.date_range("2025-03-01 12:00", periods=10, freq="D")


def rows(bearing="pump", **columns):
    return pd.DataFrame({"bearing": bearing, "timestamp": TIMES, "rms": 1.5} | columns)


@pytest.fixture(params=["table", "folder"])
def plant(request, tmp_path):
    """Make a source with the pump and the fan, each measured at noon on ten days."""

    def make(runs=None, name="runs.csv", encoding="utf-8", **settings):
        if runs:
            (tmp_path / name).write_text(runs, encoding)
        if request.param == "folder":
            for bearing in ("fan", "pump"):
                (tmp_path / bearing).mkdir(exist_ok=True)
                for time in TIMES:
                    np.save(
                        tmp_path / bearing / f"{time:%Y-%m-%d_%H-%M}.npy", np.sin(np.arange(64))
                    )
            return Folder(tmp_path, **settings)
        pd.concat([rows(), rows("fan")]).to_csv(tmp_path / "trends.csv", index=False)
        return Table(tmp_path / "trends.csv", **settings)

    return make


def outcomes(source):
    source.check_outcomes()
    return {name: source.open(name).bearing.failed for name in source.names()}


def spans(source):
    """Each life of the pump: its rows, first age in days, failure, and life in days."""
    runs = [source.open(name) for name in source.names() if name != "fan"]
    assert {run.bearing.position for run in runs} == {"pump"}
    return {
        run.bearing.name: (
            len(run.age_s),
            round(run.age_s[0].item() / DAY, 3),
            run.bearing.failed,
            run.life_s and round(run.life_s / DAY, 3),
        )
        for run in runs
    }


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("failed", "Yes", "no"),
        ("Failed (yes/no)", "y", "n"),
        ("has_failed", "1.0", "0.0"),
        ("Ausgefallen", "ja", "nein"),
        ("censored", "false", "true"),
        ("running", "no", "yes"),
        ("event", "1", "0"),
        ("outcome", "failure", "suspended"),
        ("Status", "Failed", "In service"),
        ("failure_date", "2025-03-10", ""),
        ("Date of failure", "2025-03-10", "n/a"),
    ],
)
def test_who_failed_by_runs_csv(plant, column, yes, no):
    source = plant(f"bearing,{column}\nfan,{yes}\npump,{no}\n", failed="all")
    assert outcomes(source) == {"fan": True, "pump": False}


@pytest.mark.parametrize(
    ("runs", "clue"),
    [
        (None, ""),
        ("bearing,status\nfan,1\npump,0\n", "line 2: status is '1'"),
        ("bearing,outcome\nfan,failed\npump,replaced\n", "line 3: outcome is 'replaced'"),
        ("bearing,failed\nfan,yes\npump,\n", "line 3: failed is ''"),
        ("bearing,kaputt\nfan,ja\npump,nein\n", ""),
    ],
)
def test_training_needs_an_outcome_and_reading_does_not(plant, caplog, runs, clue):
    source = plant(runs)
    assert not source.open("pump").bearing.failed
    assert 'failed="all"' in caplog.text
    with pytest.raises(InputError, match=f"{clue}.*data.failed=all"):
        source.check_outcomes()
    assert outcomes(plant(runs, failed="all"))["pump"]
    assert not outcomes(plant(runs, failed="none"))["pump"]


def test_a_bearing_that_the_outcomes_omit_is_running(plant):
    assert outcomes(plant("bearing,failed\nfan,yes\n")) == {"fan": True, "pump": False}


@pytest.mark.parametrize("name", ["RUNS.CSV", "runs.csv.txt", "Runs.xlsx"])
def test_runs_as_windows_saves_it(plant, tmp_path, name):
    frame = pd.DataFrame({"Bearing": ["FAN", "pump"], "Condition": "Überlast", "Failed": [1, 0]})
    if name.endswith("xlsx"):
        frame.to_excel(tmp_path / name, index=False)
    source = plant(None if name.endswith("xlsx") else frame.to_csv(sep=";"), name, "cp1252")
    assert outcomes(source) == {"fan": True, "pump": False}
    assert source.open("pump").bearing.condition == "Überlast"


def test_runs_csv_describes_each_bearing(plant):
    source = plant(
        "bearing;Speed (rpm);geometry;machine_group;mounting;expected_life_h\n"
        "fan;1480;9 7,94 39,04;2;Rigid;20000\n",
        shaft_rpm=600,
        machine_group=1,
    )
    fan, pump = source.open("fan").bearing, source.open("pump").bearing
    assert (fan.geometry, fan.machine_group, fan.mounting) == ((9, 7.94, 39.04, 0), 2, "rigid")
    assert (fan.shaft_hz, fan.expected_life_s) == pytest.approx((1480 / 60, 7.2e7))
    assert (pump.shaft_hz, pump.machine_group, pump.geometry) == (10, 1, None)


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        (
            "bearing,start,end,failed\npump,2025-03-06 06:00,,no\n"
            "pump,2025-02-28 12:00,2025-03-04 18:00,yes\n",
            {"pump life 1": (4, 1, True, 4.25), "pump": (5, 0.25, False, None)},
        ),
        (
            "bearing,failure_date\npump,2025-03-04\n",
            {"pump life 1": (4, 0, True, None), "pump": (6, 0.5, False, None)},
        ),
        (
            "bearing,folder,end,failed\nA7,pump,2025-03-03 12:00,yes\n"
            "B8,pump,2025-03-07 06:00,no\n",
            {"A7": (3, 0, True, None), "B8": (3, 1, False, None), "pump": (4, 0.25, False, None)},
        ),
        (
            "bearing,start,failed\npump,2024-01-01,yes\npump,2025-03-01,yes\npump,2025-03-08,no\n",
            {"pump life 1": (7, 0.5, True, None), "pump": (3, 0.5, False, None)},
        ),
        (
            "bearing,start,end,failed\npump,2025-03-01 12:00,2025-03-05 12:00,yes\n"
            "pump,2025-03-05 12:00,,no\n",
            {"pump life 1": (4, 0, True, 4), "pump": (6, 0, False, None)},
        ),
    ],
)
def test_several_lives_by_runs_csv(plant, runs, expected):
    assert spans(plant(runs)) == expected


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ("pump,,\npump,,", "line 3: this life overlaps that of .*line 2"),
        ("pump,2025-03-05,2025-03-02", "ends before it starts"),
        ("pump,2025-03-01,2025-03-08\npump,2025-03-04,", "line 3: this life overlaps"),
        ("pump,spring,", "start is 'spring'"),
        ("pump,2026-01-01,", "all data lies before the life's start"),
    ],
)
def test_unclear_lives_stop_their_own_place_alone(plant, runs, message):
    source = plant(f"bearing,start,end\n{runs}\n")
    assert sorted(source.names()) == ["fan", "pump"]
    assert len(source.open("fan").age_s) == 10
    with pytest.raises(InputError, match=message):
        source.open("pump")


def test_successive_lives_are_not_held_out_together(plant):
    source = plant("bearing,failure_date\npump,2025-03-04\n")
    runs = [source.open(name) for name in ("pump life 1", "pump")]
    folders = [run.folder for run in runs if getattr(run, "folder", "")]
    assert len(set(folders)) == len(folders)


def test_rows_before_the_start_are_named(plant):
    run = plant("bearing,start\npump,2025-03-04\n").open("pump")
    assert (len(run.age_s), [lost.snapshots for lost in run.skipped]) == (7, [0])
    assert "and 2 more: passed over: before the life's start" in run.skipped[0].message


def table(folder, *frames, **settings):
    pd.concat(frames).to_csv(folder / "trends.csv", index=False)
    return Table(folder / "trends.csv", **settings)


@pytest.mark.parametrize(
    ("column", "failing", "running"),
    [
        ("event", [0] * 9 + [1], 0),
        ("failure", [""] * 9 + ["x"], ""),
        ("failed", ["yes"] + [""] * 9, "no"),
        ("status", ["ok"] * 7 + ["warning", "failed", "failed"], "ok"),
        ("outcome", "failed", "censored"),
        ("failure_date", "2025-03-10", ""),
    ],
)
def test_who_failed_by_a_column(tmp_path, column, failing, running):
    source = table(tmp_path, rows(**{column: failing}), rows("fan", **{column: running}))
    assert outcomes(source) == {"fan": False, "pump": True}
    assert source.open("pump").names == ("rms",)


@pytest.mark.parametrize(
    ("cells", "clue"),
    [({"status": "OK"}, "nothing says"), ({"event": [0, 1] * 5}, "event is '1 and then 0")],
)
def test_an_unclear_column_stops_training_alone(tmp_path, cells, clue):
    source = table(tmp_path, rows(**cells))
    assert source.open("pump").names == ("rms",)
    with pytest.raises(InputError, match=clue):
        source.check_outcomes()


@pytest.mark.parametrize("method", [HealthStates, LifeFraction])
def test_a_fit_without_outcomes_says_how_to_give_them(tmp_path, method):
    source = table(tmp_path, rows(), rows("fan"))
    with pytest.raises(InputError, match='failed="all"'):
        method().fit([source.open(name) for name in source.names()])


STARTS = ["2025-03-01 00:00"] * 4 + ["2025-03-05 06:00"] * 6
AGES = np.r_[np.arange(4) + 0.5, np.arange(6) + 0.25]


@pytest.mark.parametrize(
    "frame",
    [
        rows(start=STARTS, failed=["yes"] * 4 + ["no"] * 6),
        rows(start=STARTS, event=[0, 0, 0, 1] + [0] * 6).melt(
            ["bearing", "timestamp", "start", "event"]
        ),
        rows(start=STARTS, failure_date=["2025-03-04 12:00"] * 4 + [""] * 6),
        rows(age_days=AGES, failed=[1] * 4 + [0] * 6),
    ],
)
def test_several_lives_by_a_table(tmp_path, frame):
    expected = {"pump life 1": (4, 0.5, True, None), "pump": (6, 0.25, False, None)}
    assert spans(table(tmp_path, frame)) == expected


def test_a_start_without_a_zone_is_local_time(tmp_path):
    rows(timestamp=TIMES.tz_localize("America/Chicago")).to_parquet(tmp_path / "trends.parquet")
    (tmp_path / "runs.csv").write_text("bearing,start\npump,2025-03-01 11:00\n")
    run = Table(tmp_path).open("pump")
    assert (run.zoned, run.age_s[0].item()) == (True, 3600)


def test_a_deleted_runs_csv_no_longer_counts(tmp_path):
    (tmp_path / "runs.csv").write_text("bearing,failed\npump,yes\n")
    source = table(tmp_path, rows(), failed="none")
    assert source.open("pump").bearing.failed
    (tmp_path / "runs.csv").unlink()
    assert not source.open("pump").bearing.failed
