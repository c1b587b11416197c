"""The daily job, as a scheduler runs it."""

import json
from datetime import datetime, timedelta

import numpy as np
import pytest

from rulkit import predict
from rulkit.data import write_fleet, write_plant
from rulkit.data.simulated import GEOMETRY, race_ringing

COLUMNS = "bearing status reason last_seen rul_s rul_low_s rul_high_s replace_by fault"
NOW = datetime(2024, 6, 5, 12)


@pytest.fixture
def run(run):
    """The exports here are old, and are judged at their end unless a test says otherwise."""
    return lambda *arguments: run("--as-of", "newest", *arguments)


def write_trends(path, growth):
    """Thirty days up to ``NOW``. Each bearing's level grows by its factor over the last ten."""
    random = np.random.default_rng(0)
    lines = ["bearing,time,rms (mm/s)"]
    for name, factor in growth.items():
        levels = random.lognormal(0, 0.03, 120) * factor ** np.linspace(-2, 1, 120).clip(0)
        times = (NOW - timedelta(hours=6 * back) for back in range(119, -1, -1))
        lines += [f"{name},{time},{level:.4f}" for time, level in zip(times, levels, strict=True)]
    path.write_text("\n".join(lines), "utf-8")
    return path


@pytest.mark.parametrize("summary", ["fleet.csv", "fleet.json"])
def test_an_alarm_is_new_only_once(run, tmp_path, capsys, summary):
    table = write_trends(tmp_path / "trends.csv", {"=fan ä": 8, "007": 1})
    job = table, "--summary", tmp_path / summary, "--fail-on-alarm"
    assert [run(*job), run(*job)] == [predict.NEW_ALARM, 0]
    assert "no change" in capsys.readouterr().out
    write_trends(table, {"=fan ä": 8, "007": 8})
    assert [run(*job), run(*job)] == [predict.NEW_ALARM, 0]
    assert "007: alarm (was ok)" in capsys.readouterr().out
    assert run("builtin", table) == 0


def test_the_summaries_agree_and_survive_a_spreadsheet(run, tmp_path, read_csv):
    table = write_trends(tmp_path / "trends.csv", {"fan ä": 8, "pump": 1})
    sheet, data = tmp_path / "fleet.csv", tmp_path / "fleet.json"
    assert run(table, "--summary", sheet, "--summary", data, "--next-stop", "14d") == 0
    (fan, pump), content = read_csv(sheet), json.loads(data.read_text())
    assert list(fan)[:9] == COLUMNS.split() and content["new_alarms"] == ["fan ä"]
    for row, record in zip((fan, pump), content["bearings"], strict=True):
        assert list(row) == list(record)
        assert all(row[key] == (record[key] or "") for key in ("status", "last_seen", "replace_by"))
    due = datetime.fromisoformat(fan["last_seen"]) + timedelta(seconds=float(fan["rul_low_s"]))
    assert fan["replace_by"] == str(due.date()) and 0.05 < float(fan["chance_before_stop"]) < 1
    assert (pump["status"], pump["rul_s"]) == ("ok", "")
    sheet.write_text(sheet.read_text("utf-8").replace(",", ";"), "utf-8-sig", newline="\r\n")
    assert run(table, "--since", sheet, "--fail-on-alarm") == 0
    assert "is no summary" in run(table, "--since", table)
    assert run(table, "--summary", sheet, "--expected-life", "20000h") == 0
    assert 0.3 < float(read_csv(sheet)[1]["rul_s"]) / (20_000 * 3600) < 3


@pytest.fixture
def folder(tmp_path, tiny):
    root = write_fleet(tmp_path / "Pump (3)", tiny)
    return root, ["--sample-rate", 25600, "--interval-s", 600]


def test_no_input_is_overwritten(run, folder, tmp_path):
    root, reader = folder
    table = write_trends(tmp_path / "trends.csv", {"a": 1})
    for data, target in (
        (root, root / "runs.csv"),
        (root, root / "simulated1_1/00002.npy"),
        (table, table),
    ):
        before = target.read_bytes()
        for option in ("--output", "--page", "--summary"):
            assert "name another file" in run(data, option, target)
        assert target.read_bytes() == before
    assert "would be read as input" in run(root, "--output", root / "2024-05-01.csv", *reader)
    assert "different names" in run(table, "--output", root / "a.csv", "--summary", root / "a.csv")
    assert "is a folder" in run(table, "--output", root)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("assets.csv", "bearing,status\npump,ok\n"),
        ("notes.txt", "Greased on Monday."),
        ("settings.json", '{"bearings": []}'),
    ],
)
def test_a_summary_replaces_nothing_but_a_summary(run, tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    assert "is no summary" in run(write_trends(tmp_path / "a.csv", {"a": 1}), "--summary", path)
    assert path.read_text() == text


def test_the_demo_plant(run, tmp_path, read_csv):
    assert run(write_plant(tmp_path / "plant", NOW), "--summary", tmp_path / "fleet.csv") == 0
    rows = {r["bearing"].removeprefix("simulated "): r for r in read_csv(tmp_path / "fleet.csv")}
    assert [rows[name]["status"] for name in ("conveyor", "mixer", "pump 3")] == [
        "alarm",
        "ok",
        "ok",
    ]
    assert rows["conveyor"]["note"] and float(rows["pump 3"]["running_share"]) < 0.2
    assert "Repaired on 2024-05-22" in rows["mixer"]["reason"]
    assert 10 < (NOW - datetime.fromisoformat(rows["mixer"]["since"])).days < 15
    assert (rows["pump 1"]["action"], rows["motor 1"]["action"]) == ("replace now", "inspect")


def test_outputs_among_the_data_are_not_read_next_time(run, folder, tmp_path, read_csv):
    root, reader = folder
    (tables := tmp_path / "tables").mkdir()
    write_trends(tables / "hall.csv", {"a": 1, "b": 8})
    for data, options in (root / "simulated1_1", reader), (root, reader), (tables, []):
        job = data, *options, "--output", data / "rows.csv", "--summary", data / "fleet.csv"
        assert run(*job) == 0
        first = (data / "rows.csv").read_text()
        assert run(*job) == 0 and (data / "rows.csv").read_text() == first
        assert {row["change"] for row in read_csv(data / "fleet.csv")} == {""}


def test_broken_files_cost_only_themselves(run, folder, tmp_path, read_csv):
    root, reader = folder
    newest = max(root.glob("simulated1_2/*"))
    for path in root / "simulated1_1/00009.npy", newest, *root.glob("simulated1_3/*"):
        path.write_bytes(b"")
    assert run(root, *reader, "--summary", tmp_path / "fleet.csv") == predict.UNREADABLE
    rows = {row["bearing"]: row for row in read_csv(tmp_path / "fleet.csv")}
    assert len(rows) == 6 and rows["simulated1_3"]["status"] == "no data"
    assert rows["simulated1_1"]["skipped"] == "1"
    assert "00009.npy" in rows["simulated1_1"]["passed_over"]
    assert newest.name in rows["simulated1_2"]["reason"]
    assert "00009.npy" in (tmp_path / "fleet.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--interval-s=-1", "--interval-s: -1"),
        ("--geometry 9 40 8", "geometry"),
        ("--shaft-rpm 0", "positive number"),
        ("--expected-life 20000", "such as 20000h"),
        ("--next-stop 03/04/2024", "such as 2024-03-01"),
        ("--as-of 2020-01-02 --next-stop 2020-01-01", "is before"),
    ],
)
def test_a_wrong_option_is_named(run, folder, capsys, options, message):
    root, reader = folder
    assert message in f"{run(root, *reader, *options.split())} {capsys.readouterr().err}"


RATE, SPEED = ("--sample-rate", 12000), ("--shaft-rpm", 1800)
BALLS, ISO = ("--geometry", *GEOMETRY), ("--machine-group", 2, "--mounting", "rigid")


@pytest.fixture
def summary_row(run, tmp_path, read_csv):
    def first_row(*arguments):
        summary = tmp_path / "fleet.csv"
        assert run(*arguments, "--summary", summary) == 0
        return read_csv(summary)[0]

    return first_row


def write_damaged(path, header=""):
    random = np.random.default_rng(0)
    ringing = race_ringing(np.arange(6000) / 400, 12000, 30, False, 0.3, random)
    path.parent.mkdir()
    np.savetxt(
        path, random.normal(ringing, 0.1, (2, 6000)).T, "%.3f", ",", header=header, comments=""
    )
    return path.parent


def test_one_recording_needs_no_interval(summary_row, tmp_path):
    found = summary_row(write_damaged(tmp_path / "pump" / "105.csv"), *RATE, *SPEED, *BALLS)
    assert (found["status"], found["fault"]) == ("watch", "outer")


def test_fault_orders_stand_in_for_the_geometry(summary_row, tmp_path):
    orders = "--fault-orders", 3.585, 5.415, 0.398, 2.357
    folder = write_damaged(tmp_path / "pump" / "105.csv")
    assert summary_row(folder, *RATE, *SPEED, *orders)["fault"] == "outer"


def test_a_few_files_of_a_public_data_set_are_read_with_the_facts_given(summary_row, tmp_path):
    header = "Horizontal_vibration_signals,Vertical_vibration_signals"
    folder = write_damaged(tmp_path / "Bearing1_1" / "84.csv", header)
    assert summary_row(folder, *RATE, *SPEED, *BALLS, "--interval-s", 60)["fault"] == "outer"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((*SPEED, *BALLS), "No fault can be told without the sample rate."),
        ((*RATE, *BALLS), "No fault can be told without the shaft speed."),
        ((*RATE, *ISO), "The ISO zone needs a unit"),
        ((*RATE, *ISO[:2], "--unit", "g"), "needs both a machine group and a mounting."),
    ],
)
def test_a_check_that_lacks_a_fact_says_so(summary_row, tmp_path, options, message):
    assert message in summary_row(write_damaged(tmp_path / "pump" / "1.csv"), *options)["reason"]


def test_a_table_takes_the_unit_for_its_velocities_alone(summary_row, run, tmp_path):
    table = tmp_path / "trends.csv"
    table.write_text("time,vib_rms,acc_rms,temp,kurtosis\n2024-03-01 10:00,0.15,9,60,7\n")
    job = table, *ISO, "--as-of", "newest"
    assert "needs a column of RMS velocity" in summary_row(*job)["reason"]
    found = summary_row(*job, "--unit", "in/s")
    assert found["zone"] == "C" and float(found["velocity_mm_s"]) == pytest.approx(3.81)
    assert "argument 'sample_rate'" in run(table, *RATE)


def test_the_terminal_says_that_an_ok_rests_on_short_snapshots(run, tmp_path, capsys):
    for number, x in enumerate(np.random.default_rng(0).normal(size=(20, 512)), 1):
        np.save(tmp_path / f"{number}.npy", x)
    assert run(tmp_path, *RATE, *SPEED, *BALLS, "--interval-s", 60) == 0
    printed = capsys.readouterr().out
    assert "1 ok" in printed and "too short to tell a fault" in printed
