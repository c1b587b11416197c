"""The daily job as a planner meets it: what it remembers, and what it calls news."""

import shutil

import numpy as np
import pytest

from rulkit.predict import NEW_ALARM, UNREADABLE

HEALTHY = [1.0] * 30


def rising(to, days=10):
    return list(np.geomspace(1, to, days))


def test_an_alarm_outlasts_the_healthy_days_in_the_export(plant):
    plant.levels = {"pump": HEALTHY + rising(5) + [5] * 120}
    assert [plant.job(days, window=90) for days in (30, 90, 160)] == [0, NEW_ALARM, 0]
    assert plant["pump"]["status"] == "alarm"
    assert "2024-01-31" < plant["pump"]["since"] < "2024-02-10"
    plant.again("--no-store")
    assert plant["pump"]["status"] == "ok"


def test_a_slow_rise_alarms_although_each_export_is_short(plant):
    plant.levels = {"pump": HEALTHY + list(1.01 ** np.arange(170))}
    statuses = [plant.job(days, window=30) for days in range(30, 201, 28)]
    assert NEW_ALARM in statuses and plant["pump"]["status"] == "alarm"


def test_a_bearing_that_the_export_lacks_keeps_its_alarm(plant):
    plant.levels = {"pump": HEALTHY + rising(3) + [3] * 20, "fan": HEALTHY * 2}
    assert plant.job(44) == NEW_ALARM
    assert plant.job(45, without=["pump"]) == 0
    assert (plant["pump"]["status"], plant.content["gone"]) == ("alarm", ["pump"])
    assert plant.job(45, "--bearings", "fan") == 0
    assert (plant["pump"]["status"], plant.content["gone"]) == ("alarm", [])
    plant.write(45)
    plant.export.write_bytes(plant.export.read_bytes()[:2000])
    assert plant.again() == 0 and plant["pump"]["status"] == "alarm"
    assert plant.job(46) == 0 and plant["pump"]["change"] is None


def test_an_alarmed_bearing_whose_logger_falls_silent_is_news(plant):
    plant.levels = {"pump": HEALTHY + rising(3) + [3] * 4, "fan": HEALTHY * 2}
    plant.job(44)
    assert plant.job(50) == 0
    pump = plant["pump"]
    assert (pump["status"], pump["action"]) == ("alarm", "check data")
    assert (
        pump["change"] == "action was plan replacement" and "No data for 6 days" in pump["reason"]
    )


def test_a_step_up_counts_even_if_the_logger_fell_silent_after_it(plant):
    plant.levels = {"pump": HEALTHY + rising(3) + [3] * 4 + [7, 11], "fan": HEALTHY * 2}
    assert [plant.job(days) for days in (44, 51, 52)] == [NEW_ALARM, NEW_ALARM, 0]
    assert "Last known: alarm, replace now" in plant["pump"]["reason"]


def test_a_row_dated_in_the_future_does_not_hide_a_dead_logger(plant):
    plant.levels = {"pump": HEALTHY, "fan": HEALTHY * 2}
    plant.write(40)
    plant.export.write_text(plant.export.read_text() + "pump,2094-01-01 00:00:00,1.0\n")
    plant.again()
    assert plant["pump"]["status"] == "no data" and plant["fan"]["status"] == "ok"
    assert plant["pump"]["last_seen"].startswith("2024-01-30")


def test_a_step_up_to_replace_now_is_news_and_a_second_run_shows_it_again(plant, capsys):
    plant.levels = {"pump": HEALTHY + rising(3) + [3] * 4 + [7, 11]}
    assert plant.job(44) == NEW_ALARM and plant["pump"]["action"] == "plan replacement"
    since = plant["pump"]["since"]
    assert plant.job(46) == NEW_ALARM and plant.content["new_alarms"] == ["pump"]
    capsys.readouterr()
    for _ in range(2):
        assert plant.again() == 0 and plant.content["new_alarms"] == []
        assert plant["pump"]["change"] == "action was plan replacement"
        assert (plant["pump"]["action"], plant["pump"]["since"]) == ("replace now", since)
        assert plant.content["compared_with"] == "2024-02-13T18:00:00"
        assert "13 Feb 2024" in capsys.readouterr().out


def test_a_change_of_zone_is_news(plant):
    plant.levels = {"pump": [1.3] * 30 + [1.55] * 5}
    iso = "--machine-group", 2, "--mounting", "rigid"
    plant.job(10, *iso)
    plant.job(35, *iso)
    assert plant["pump"]["zone"] == "B" and "zone was A" in plant["pump"]["change"]


@pytest.mark.parametrize("memory", [(), ("--no-store",)])
@pytest.mark.parametrize("first_run", [True, False])
def test_a_run_that_fails_does_not_use_up_the_news(plant, memory, first_run):
    plant.levels = {"pump": HEALTHY + rising(5)}
    if not first_run:
        assert plant.job(30, *memory) == 0
    unwritable = plant.export / "fleet.csv"
    assert "trends.csv" in plant.job(40, *memory, "--summary", unwritable)
    assert [plant.again(*memory), plant.again(*memory)] == [NEW_ALARM, 0]


def test_a_summary_from_before_the_store_is_compared_with(plant):
    plant.levels = {"pump": HEALTHY + rising(5)}
    sheet = plant.folder / "old.csv"
    sheet.write_text("bearing,status,reason,last_seen\npump,alarm,Loud.,\nsold,ok,,\n")
    plant.write(40)
    job = plant.export, "--summary", sheet, "--summary", plant.summary, "--as-of", "newest"
    assert plant.run(*job, "--fail-on-alarm") == 0 and plant.content["gone"] == ["sold"]


def test_an_earlier_date_uses_the_store_and_leaves_it_alone(plant):
    plant.levels = {"pump": HEALTHY + rising(5) + [5] * 20}
    plant.job(45)
    plant.job(60, window=20)
    before = plant.store.read_bytes()
    plant.again("--as-of", "2024-01-20")
    assert (plant["pump"]["status"], plant["pump"]["last_seen"]) == ("ok", "2024-01-20T18:00:00")
    assert plant.store.read_bytes() == before
    assert plant.again() == 0 and plant["pump"]["status"] == "alarm"


def test_another_model_replays_the_stored_rows(plant):
    plant.levels = {"pump": HEALTHY + rising(3) + [3] * 20}
    plant.job(45)
    plant.job(60, "--alarm-at", 6, window=10)
    assert plant["pump"]["status"] == "watch"
    assert plant.again() == NEW_ALARM


def test_an_export_of_other_bearings_starts_a_new_store(plant):
    plant.levels = {"pump": HEALTHY + rising(5) + [5] * 20}
    plant.job(45)
    pumps, plant.levels = plant.levels, {"fan": HEALTHY}
    assert plant.job(30) == 0 and len(plant.content["bearings"]) == 1
    (kept,) = plant.folder.glob("fleet until *.db")
    plant.levels = pumps
    assert plant.job(60, "--store", kept, window=10) == 0 and plant["pump"]["status"] == "alarm"


@pytest.mark.parametrize("lacking", [[], ["agitator"]])
def test_the_history_comes_back_after_an_export_of_only_a_new_bearing(plant, lacking):
    plant.levels = {"pump": HEALTHY + rising(3) + [3] * 20, "fan": HEALTHY * 2}
    assert plant.job(45) == NEW_ALARM
    plant.levels["agitator"] = HEALTHY * 2
    plant.job(46, without=["pump", "fan"])
    for days in (50, 51):
        assert plant.job(days, window=8, without=lacking) == 0
        assert (plant["pump"]["status"], plant["pump"]["change"]) == ("alarm", None)
    assert len(list(plant.folder.glob("fleet until *.db"))) == 2


def test_a_column_stays_in_the_history_until_the_user_leaves_it_out(plant):
    def job(days, headings, cells, *options):
        plant.write(days, window=days if days < 46 else 5)
        rows = [row.rsplit(",", 1) for row in plant.export.read_text().splitlines()[1:]]
        lines = [f"{start},{cells.format(level)}" for start, level in rows]
        plant.export.write_text("\n".join([f"bearing,time,{headings}", *lines, ""]))
        plant.again(*options)
        return plant["pump"]["status"]

    plant.levels = {"pump": HEALTHY + rising(3) + [3] * 20}
    assert job(45, "rms (mm/s),peak (g)", "{},0.5") == "alarm"
    assert job(46, "comment,peak (g)", "windy,0.5") == "alarm"
    assert job(46, "rms (mm/s),peak (g)", "Bad Input,0.5") == "alarm"
    assert job(47, "rms (mm/s),peak (g)", "{},0.5", "--columns", "peak") != "alarm"
    assert job(48, "rms (mm/s),peak (g)", "{},0.5") == "alarm"


def test_an_acknowledged_alarm_stays_and_is_news_only_if_it_worsens(plant, capsys):
    plant.levels = {"Pump 1": HEALTHY + rising(3) + [3] * 8 + [7, 11]}
    plant.record(43.4, "pump 1", "Acknowledged", "Bearing ordered")
    assert [plant.job(44), plant.job(48)] == [0, 0]
    row = plant["Pump 1"]
    assert (row["status"], row["note"], row["change"]) == ("alarm", "Bearing ordered", None)
    assert "Bearing ordered" in capsys.readouterr().out
    assert plant.job(50) == NEW_ALARM
    assert (plant["Pump 1"]["action"], plant["Pump 1"]["acknowledged"]) == ("replace now", None)


def test_a_repair_clears_the_alarm_at_once_and_the_next_fault_alarms_as_early(plant):
    plant.levels = {"pump": HEALTHY + rising(5) + HEALTHY + rising(5)}
    plant.job(40)
    first = np.datetime64(plant["pump"]["since"])
    plant.record(39.9, "pump", "repaired")
    plant.again()
    assert plant["pump"]["action"] == "check data" and "Repaired on" in plant["pump"]["reason"]
    plant.job(41)
    assert (plant["pump"]["status"], plant["pump"]["since"]) == ("ok", "2024-02-10T00:00:00")
    assert plant.job(80) == NEW_ALARM
    assert np.datetime64(plant["pump"]["since"]) - first <= np.timedelta64(40 * 24 + 6, "h")


def test_a_remounted_sensor_learns_a_new_baseline_even_if_that_is_entered_late(plant):
    plant.levels = {"pump": HEALTHY + [3] * 30}
    plant.job(45)
    assert plant["pump"]["status"] in ("alarm", "watch")
    plant.record(29.9, "pump", "remounted")
    plant.job(60, window=20)
    assert plant["pump"]["status"] == "ok"


@pytest.mark.parametrize("written_in", ["events", "end", "start"])
def test_a_replacement_counts_before_the_next_reading(plant, written_in):
    plant.levels = {"pump": HEALTHY + rising(9) + [2] * 40, "fan": HEALTHY * 3}
    assert plant.job(40) == NEW_ALARM
    lives = {"end": "pump,,2024-02-09 20:00,yes", "start": "pump,,,yes\npump,2024-02-09 20:00,,no"}
    if written_in == "events":
        plant.record(39 + 20 / 24, "pump", "replaced")
    else:
        (plant.folder / "runs.csv").write_text(f"bearing,start,end,failed\n{lives[written_in]}\n")
    plant.again()
    pump = plant["pump"]
    assert (pump["status"], pump["action"], pump["rul_s"]) == ("learning", "none", None)
    assert pump["since"] == "2024-02-09T20:00:00"
    for days in (55, 70):
        assert plant.job(days, window=20) == 0
    assert (plant["pump"]["status"], plant["pump"]["position"]) == ("ok", "pump")


def test_a_retired_bearing_leaves_the_summary(plant):
    plant.levels = {"pump": HEALTHY + rising(9), "fan": HEALTHY * 2}
    plant.job(40)
    plant.record(41, "pump", "retired")
    plant.record(42, "pump", "acknowledged")
    plant.job(50, without=["pump"])
    assert [row["bearing"] for row in plant.content["bearings"]] == ["fan"]


def test_a_mistyped_event_is_named_and_costs_only_itself(plant, capsys):
    plant.levels = {"pump": HEALTHY + rising(3) + [3] * 4}
    plant.record(42.1, "pump", "fixed")
    plant.record(43.1, "pump", "acknowledged")
    assert plant.job(44) == UNREADABLE and plant["pump"]["acknowledged"]
    assert "line 2: the event is 'fixed'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "Time;Bearing;Event;Note\r\n13.02.2024;pump;ACKNOWLEDGED;On order\r\n;;;\r\n",
        "Log book\n\nevent\tdate\tbearing\tnote\nacknowledged\t13 Feb 2024\t PUMP\tOn order\n",
    ],
)
def test_events_are_read_as_people_type_them(plant, text):
    plant.levels = {"pump": HEALTHY + rising(3) + [3] * 4}
    (plant.folder / "Events.csv").write_text(text, "utf-8-sig")
    assert plant.job(44) == 0 and plant["pump"]["note"] == "On order"


def test_one_fault_gives_one_order_to_replace(plant):
    rises = {"DE": 5, "NDE": 12, "motor": 4, "fan": 5}
    plant.levels = {name: HEALTHY + rising(to) + [to] for name, to in rises.items()}
    (plant.folder / "runs.csv").write_text("bearing,machine\nDE,set\nNDE,set\nmotor,set\nfan,\n")
    plant.job(41)
    assert {plant[name]["status"] for name in rises} == {"alarm"}
    actions = [plant[name]["action"] for name in rises]
    assert actions == ["inspect", "replace now", "inspect", "replace now"]
    assert [plant[name]["likely_source"] for name in rises] == ["NDE", "NDE", "NDE", None]
    assert (plant["DE"]["machine"], plant["DE"]["replace_by"]) == ("set", None)
    plant.record(40.9, "NDE", "replaced")
    assert plant.again() == 0
    assert [plant[name]["action"] for name in rises] == [
        "inspect",
        "none",
        "inspect",
        "replace now",
    ]
    plant.levels = {"DE": plant.levels["DE"] + [1] * 2, "motor": plant.levels["motor"] + [9] * 2}
    assert plant.job(43) == NEW_ALARM
    assert (
        plant["DE"]["action"] in ("inspect", "none") and plant["motor"]["action"] == "replace now"
    )


def test_a_column_keeps_its_meaning(plant):
    plant.levels = {"pump": HEALTHY + rising(5)}
    description = plant.folder / "elsewhere.toml"
    description.write_text('[columns]\nX1 = { role = "vibration", unit = "mm/s" }\n')
    for days, options in (30, ["--description", description]), (40, []):
        plant.write(days)
        plant.export.write_text(plant.export.read_text().replace("rms (mm/s)", "X1"))
        plant.again(*options)
    assert plant["pump"]["velocity_mm_s"] == pytest.approx(5, rel=0.1)


def test_another_unit_is_not_mixed_with_the_stored_one(plant):
    def job(days, unit, window):
        plant.write(days, window)
        plant.export.write_text(plant.export.read_text().replace("rms (mm/s)", "vib_rms"))
        return plant.again("--unit", unit)

    plant.levels = {"pump": HEALTHY * 2}
    assert [job(30, "mm/s", 30), job(40, "in/s", 30)] == [0, UNREADABLE]
    assert "is in/s, but mm/s in the store" in plant["pump"]["reason"]
    assert job(40, "in/s", 40) == 0
    assert plant["pump"]["velocity_mm_s"] == pytest.approx(25.4, rel=0.1)


def test_the_users_own_heading_is_kept_for_a_bearing_that_the_export_lacks(plant, capsys):
    plant.levels = {"pump": HEALTHY + rising(5), "fan": HEALTHY * 2}
    for days, without in (40, []), (41, ["pump"]):
        plant.write(days, without=without)
        plant.export.write_text(plant.export.read_text().replace("rms", "Outside RMS"))
        plant.again("--alarm-at", 2 + days % 2)
    assert plant["pump"]["reason"].startswith("Outside RMS is")
    assert "Judged as vibration: Outside RMS." in capsys.readouterr().out


def test_the_rows_cover_the_stored_history(plant, read_csv):
    plant.levels = {"pump": HEALTHY + rising(5)}
    plant.job(35)
    plant.job(40, "--output", plant.folder / "rows.csv", window=10)
    rows = read_csv(plant.folder / "rows.csv")
    assert len(rows) == 160 and (rows[0]["status"], rows[-1]["status"]) == ("learning", "alarm")
    assert rows[-1]["reason"] and rows[-1]["reason"].rstrip(".") in plant["pump"]["reason"]


def test_the_users_limits_and_columns(plant, capsys):
    plant.levels = {"pump": [3] * 5}
    assert plant.job(5, "--alarm-above", "0.1in/s") == NEW_ALARM
    assert "Judged as vibration: rms" in capsys.readouterr().out
    assert "with a unit" in plant.again("--watch-above", "high")


def test_a_moved_plant_keeps_its_memory(plant, tmp_path_factory):
    plant.levels = {"pump": HEALTHY + rising(5) + [5] * 20}
    plant.job(45)
    moved = type(plant)(tmp_path_factory.mktemp("moved"), plant.run, plant.levels)
    shutil.copy(plant.store, moved.store)
    assert moved.job(60, window=10) == 0 and moved["pump"]["status"] == "alarm"


def test_a_comma_in_a_note_costs_only_its_event(plant, capsys):
    plant.levels = {"pump": HEALTHY}
    rows = "time,bearing,event,note\n2024-01-02,pump,acknowledged,Ordered, due Friday\n"
    (plant.folder / "events.csv").write_text(rows)
    assert plant.job(20) == 1 and plant["pump"]["status"] == "ok"
    assert "line 2 has more than 4 cells" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["", "time,bearing,event,note\n"])
def test_a_file_of_events_may_still_be_empty(plant, text):
    plant.levels = {"pump": HEALTHY}
    (plant.folder / "events.csv").write_text(text)
    assert plant.job(30) == 0


def test_a_bearings_own_limit_goes_before_the_option_which_is_not_remembered(plant):
    plant.levels = {"pump": [3] * 9, "fan": [3] * 9}
    (plant.folder / "runs.csv").write_text("bearing,alarm_above\npump,7 mm/s\nfan,\n")
    plant.job(9, "--alarm-above", "2mm/s", "--machine-group", 2, "--mounting", "rigid")
    assert (plant["pump"]["status"], plant["fan"]["status"]) == ("watch", "alarm")
    plant.again()
    assert (plant["fan"]["status"], plant["fan"]["zone"]) == ("ok", None)
