"""Tables as plants export them: dirty, long, in workbooks, and spread over files."""

import random
import re
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

from rulkit.core import SPEED
from rulkit.data import Table
from rulkit.data.matching import as_trained
from rulkit.data.table.points import split_tag
from rulkit.errors import InputError

NAN, HOUR = np.nan, 3600
TIMES = pd.date_range("2025-03-13", periods=30, freq="h")
RMS = np.random.default_rng(0).uniform(1, 2, 30).round(3)
WIDE = pd.DataFrame({"timestamp": TIMES, "peak": (4 * RMS[::-1]).round(3), "rms": RMS})
LONG = WIDE.melt("timestamp", var_name="tag")


def table(folder, content, name="fan.csv", **settings):
    (path := folder / name).parent.mkdir(exist_ok=True)
    text = content if isinstance(content, str) else content.to_csv(index=False)
    path.write_text(text, "utf-8")
    return Table(path, **settings)


def same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-6)


def notes(run):
    return "\n".join(skipped.message for skipped in run.skipped)


def is_the_fan(run):
    assert run.names == ("peak", "rms")
    same(run.values, WIDE[["peak", "rms"]])
    same(run.age_s, 1 + HOUR * np.arange(30))
    same(run.time_s[0], TIMES[0].timestamp())


SHAPES = {
    "one machine": WIDE,
    "newest first": WIDE[::-1],
    "time known by content": WIDE.rename(columns={"timestamp": "Messung"}).iloc[:, ::-1],
    "unix time by content": WIDE.drop(columns="timestamp").assign(
        recorded=[round(t.timestamp() * 1e3) for t in TIMES]
    ),
    "excel days": WIDE.assign(timestamp=(TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")),
    "date and time": WIDE.drop(columns="timestamp").assign(
        Datum=TIMES.strftime("%d.%m.%Y"), Uhrzeit=TIMES.strftime("%H:%M")
    ),
    "year, month, day": WIDE.drop(columns="timestamp").assign(
        year=TIMES.year, month=TIMES.month, day=TIMES.day, hour=TIMES.hour
    ),
    "averages over windows": WIDE.rename(columns={"timestamp": "End Time"}).assign(
        start=TIMES - pd.Timedelta("1h")
    ),
    "a machine column": WIDE.assign(asset_id="fan", shift=["early", "late"] * 15),
    "a sensor that was swapped": WIDE.assign(bearing="fan", sensor_id=[7] * 9 + [8] * 21),
    "merged cells": WIDE.assign(bearing=["fan"] + [""] * 29),
    "any letter case": WIDE.assign(bearing=["fan", "fan", "FAN"] * 10),
    "no symptoms": WIDE.assign(
        **dict.fromkeys(["record_id", "Latitude", "lon", "battery_V", "RSSI", "gyro_x"], RMS),
        **dict.fromkeys(["MagZ", "roll", "packet_count", "Signal Strength", "alarm_limit"], RMS),
        k=range(30),
        marked=[0] * 29 + [1],
    ),
    "long": LONG,
    "long with owners": LONG.assign(tag="fan." + LONG.tag),
    "long with underscores": LONG.assign(tag="fan_" + LONG.tag.str.upper() + ".PV"),
    "long with a bearing": LONG.assign(bearing="fan", quality="Good", description="a " + LONG.tag),
    "long, as AVEVA's": LONG.set_axis(["DateTime", "TagName", "Value"], axis=1).assign(
        vValue=LONG.value, Quality=0, QualityDetail=192, wwResolution=3600000
    ),
    "long, as WinCC's": LONG.set_axis(["TimeString", "VarName", "VarValue"], axis=1).assign(
        Validity=1, Time_ms=45729e6 + 41666 * (LONG.index % 30)
    ),
    "long, as InfluxDB's": LONG.set_axis(["_time", "_field", "_value"], axis=1).assign(
        result="_result", table=LONG.index // 30, _measurement="vibration", device="fan"
    ),
    "a tag for the machine": WIDE.assign(tag="fan", type="ball"),
    "long, shuffled": LONG.sample(frac=1, random_state=0),
    "wide, a tag per row": LONG.pivot(columns="tag", values="value").assign(time=LONG.timestamp),
    "a time column per tag": WIDE.assign(Timestamp2=TIMES[::-1], rms=RMS[::-1])[
        ["timestamp", "peak", "Timestamp2", "rms"]
    ],
    "a site and row ids": WIDE.assign(
        site="Ulm", id=[f"r{i}" for i in range(30)], date="2026-01-01"
    ),
    "totals": WIDE.assign(bearing="fan").iloc[:, ::-1].to_csv(index=False) + "Total,45.1,180.4,\n",
    "closing comment": WIDE.to_csv(index=False) + "Exported by PI DataLink\n",
    "two exports in a row": WIDE[:20].to_csv(index=False) + WIDE[15:].to_csv(index=False),
    "a row from 1970": WIDE.to_csv(index=False) + "1970-01-01 00:00:09,1.0,1.0\n",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_bearing(tmp_path, shape):
    source = table(tmp_path, SHAPES[shape])
    assert source.names() == ["fan"]
    is_the_fan(source.open("fan"))


def test_holes_and_repeats_cost_only_themselves(tmp_path):
    rows = "a,1,1.0,4.0\na,2,,4.1\na,3,Bad Input,4.0\na,3,Bad Input,4.0\na,4,1.1,-9999\na,4,7,7\n"
    run = table(tmp_path, f"bearing,age_h,rms,peak\n{rows},5,1,1\na,,1,1\na,6,1").open("a")
    same(run.values, [[4, 1], [4.1, NAN], [4, NAN], [NAN, 1.1]])
    for note in (
        "line 4: rms is 'Bad Input', which is no good reading; it misses 2 of 4",
        "line 5: passed over: repeats a row",
        "line 6: peak is '-9999'",
        "line 7: passed over: has the time of another row",
        "line 8: passed over",
        "line 9: passed over: no readable time",
        "the last line is cut short",
    ):
        assert note in notes(run)


def test_two_unnamed_sensors_are_not_taken_for_repeats(tmp_path):
    with pytest.raises(InputError, match="already has another row for this time"):
        table(tmp_path, pd.concat([WIDE, WIDE.assign(rms=9)])).open("fan")


def test_a_reset_clock_costs_the_newest_rows_and_says_so(tmp_path):
    reset = WIDE[:3].assign(timestamp=pd.date_range("2000-01-01", periods=3, freq="h"))
    run = table(tmp_path, pd.concat([WIDE, reset])).open("fan")
    is_the_fan(run)
    assert [(s.snapshots, s.age_s) for s in run.skipped] == [(3, 1 + 29 * HOUR)]


@pytest.mark.parametrize("long", [False, True])
def test_the_end_of_summer_time(tmp_path, long):
    times = pd.date_range("2024-10-26 20:00", periods=30, freq="20min", tz="Europe/Berlin")
    frame = WIDE.assign(timestamp=times.tz_localize(None))
    frame = frame.melt("timestamp") if long else frame
    assert 'time.zone = "Europe/Berlin"' in notes(table(tmp_path, frame).open("fan"))
    (tmp_path / "rulkit.toml").write_text('time.zone = "Europe/Berlin"')
    run = table(tmp_path, frame).open("fan")
    same(run.time_s, [time.timestamp() for time in times])
    same(run.age_s, 1 + 1200 * np.arange(30))
    same(run.values[:, 1], RMS)


def test_units_under_the_header_and_a_list_column(tmp_path):
    run = table(tmp_path, "bearing,age_h,failed,rms\n,h,,mm/s\na,1,no,1.0\na,2,no,1.1\n").open("a")
    assert (len(run), run.units) == (2, {"rms": "mm/s"})
    nested = {"age_h": [1, 2], "rms": [1.0, 1.1], "spectrum": [[1.0], [2.0]]}
    pl.DataFrame(nested).write_parquet(tmp_path / "b.parquet")
    run = Table(tmp_path / "b.parquet").open("b")
    assert run.names == ("rms",)
    assert "not taken as features: spectrum" in notes(run)


def test_operating_data_is_no_feature(tmp_path):
    given = {"Shaft speed (Hz)": 25, "drive_hz": 50, "Load [%]": 80, "recipe": 3.5}
    frame = WIDE.assign(**given, status=["Running", "Stopped"] * 15)
    run = table(tmp_path, frame, operating=["Recipe"]).open("fan")
    is_the_fan(run)
    second = {name: float(values[1]) for name, values in run.operating.items()}
    assert second == {SPEED: 1500, "drive_hz": 50, "load": 80, "recipe": 3.5, "running": 0}
    with pytest.raises(InputError, match="has no column torque"):
        table(tmp_path, frame, operating=["torque"]).names()


def test_symptoms_with_misleading_words_are_features(tmp_path):
    names = ("band_power", "bpfo_fault_amplitude", "load_side_temp", "sound_pressure", "vib_lat")
    run = table(tmp_path, WIDE[["timestamp"]].assign(**dict.fromkeys(names, RMS))).open("fan")
    assert (run.names, run.operating) == (names, {})


def test_a_route_with_a_unit_per_row(tmp_path):
    route = pd.DataFrame(
        {"Machine": "P1", "Date": TIMES[:2], "Overall": [25.4, 2], "Current RMS": 9}
    )
    run = table(tmp_path, route.assign(Units=["mm/s", "in/s"])).open("P1")
    assert (run.units, list(run.operating)) == ({"overall": "mm/s"}, ["current_rms"])
    same(run.values, [[25.4], [50.8]])


def test_sensors_side_by_side(tmp_path):
    both = pd.concat([WIDE.assign(sensor="DE"), WIDE.assign(sensor="NDE", rms=9)])
    assert table(tmp_path, both).names() == ["DE", "NDE"]
    named = both.rename(columns={"sensor": "bearing"})
    plant = pd.concat([named.assign(machine="P1"), named.assign(machine="P2")])
    assert table(tmp_path, plant).names() == ["P1 DE", "P1 NDE", "P2 DE", "P2 NDE"]
    axes = both.assign(bearing="a").rename(columns={"sensor": "axis"})
    assert table(tmp_path, axes).open("a").names == ("de_peak", "de_rms", "nde_peak", "nde_rms")


@pytest.mark.parametrize(
    ("tag", "owner", "name"),
    [
        ("rms", "", "rms"),
        ("velocity_rms", "", "velocity_rms"),
        ("band1", "", "band1"),
        ("outer_race_peak", "", "outer_race_peak"),
        ("Pump 1 Vibration (mm/s)", "Pump 1", "Vibration (mm/s)"),
        ("V101_VEL_X", "V101", "VEL_X"),
        ("Plant.Vibration.P-7.AccRms", "Plant.Vibration.P-7", "AccRms"),
        ("fan.bpfo", "fan", "bpfo"),
        ("fan.vel_mm/s", "fan", "vel_mm/s"),
        ("10-VT-101.PV", "10-VT-101", "value"),
        ("10VT101A.PV", "10VT101A", "value"),
        ("10ST101.PV", "", "10ST101"),
        ("Pumpe1_Lagerzustand", "Pumpe1", "Lagerzustand"),
        ("Pump B (mm/s)", "Pump B", "value (mm/s)"),
    ],
)
def test_whose_a_tag_is(tag, owner, name):
    assert split_tag(tag) == (owner, name)


def historian(seed):
    """Each value is the second at sensor it was sampled, so its origin shows."""
    rng, rows = random.Random(seed), []
    for scan in range(60):
        for tag in ("P1.DE.rms", "P1.DE.peak", "P1.NDE.rms", "P1.speed_rpm"):
            if rng.random() < 0.9:
                rows.append((tag, 600 * scan + rng.randrange(1, 40)))
    rows += [("P1.load", second) for second in range(0, 36000, 50)]
    rows.sort(key=lambda row: row[1])
    start = datetime(2025, 3, 1)
    cells = [(tag, start + timedelta(seconds=s), s + 0.5) for tag, s in rows]
    return pd.DataFrame(cells, columns=["TagName", "DateTime", "Value"])


@pytest.mark.parametrize("seed", range(4))
def test_staggered_tags_are_aligned_without_a_look_ahead(tmp_path, seed):
    frame = historian(seed)
    source = table(tmp_path, frame)
    assert source.names() == ["P1.DE", "P1.NDE"]
    run = source.open("P1.DE")
    now = run.time_s - pd.Timestamp("2025-03-01").timestamp() + 0.5
    for values, oldest in [(run.values, 40), (run.operating["load"][:, None], 50)]:
        lag = (now[:, None] - values).nan_to_num()
        assert 0 <= lag.min() <= lag.max() < oldest
    assert not (run.operating[SPEED] > now).any()
    samples = frame.Value[frame.TagName.str.contains(r"\.DE")]
    assert sorted(run.values[run.values.isfinite()].tolist()) == samples.tolist()
    assert len(run) == (samples // 600).nunique()
    early = table(tmp_path, frame[frame.Value < 18300]).open("P1.DE")
    same(early.values, run.values[: len(early)])
    same(early.age_s, run.age_s[: len(early)])


@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad Comm"), (192, 24), (216, 0)])
def test_a_unit_and_a_quality_per_row(tmp_path, good, bad):
    frame = LONG.assign(unit="g", quality=good)
    frame.loc[45:, "value"] *= 9.80665
    frame.loc[45:, "unit"] = "m/s²"
    frame.loc[3, "quality"] = bad
    run = table(tmp_path, frame).open("fan")
    same(run.values, WIDE[["peak", "rms"]].assign(peak=WIDE.peak.where(WIDE.index != 3)))
    assert run.units == {"peak": "g", "rms": "g"}
    assert re.search("line 5: peak is .*, which is no good reading", notes(run))


def test_a_folder_of_tables(tmp_path):
    days = WIDE.assign(timestamp=TIMES.strftime("%d/%m/%Y %H:%M"))
    table(tmp_path, days[:12].rename(columns={"rms": "RMS [mm/s]"}), "fan_2025-03-13.csv")
    later = WIDE[10:].assign(rms=RMS[10:] / 25.4).rename(columns={"rms": "rms (in/s)"})
    table(tmp_path, later.iloc[:, ::-1], "fan_2025-03-14.csv")
    table(tmp_path, WIDE.drop(columns="peak").assign(kurtosis=3.5), "pump 2.csv")
    table(tmp_path, "timestamp,rms\n", "pump 10.csv")
    table(tmp_path, "sensor,mounted_by\nS1,Ann\n", "sensors.csv")
    table(tmp_path, "model,bearing,age_s,rul_s\nforecast,fan,1,2\n", "rows.csv")
    source = Table(tmp_path)
    assert source.names() == ["fan", "pump 2", "pump 10"]
    is_the_fan(source.open("fan"))
    assert source.open("pump 2").names == ("kurtosis", "rms")
    with pytest.raises(InputError, match=r"pump 10\.csv: has a header but no rows"):
        source.open("pump 10")
    table(tmp_path, WIDE[:7], "pump 2.csv")
    assert len(source.open("pump 2")) == 7


def test_a_file_per_tag_and_one_of_speeds(tmp_path):
    for tag in ("peak", "rms"):
        table(tmp_path, LONG[LONG.tag == tag].drop(columns="tag"), f"fan.{tag}.csv")
    table(tmp_path, pd.DataFrame({"time": TIMES[[0, 20]], "rpm": [900, 0]}), "fan speed.csv")
    assert Table(tmp_path).names() == ["fan"]
    is_the_fan(run := Table(tmp_path).open("fan"))
    same(run.operating[SPEED], [900] * 20 + [0] * 10)


def test_a_folder_per_machine(tmp_path):
    for name in ("fan/January.csv", "pump/trend.csv", "mill/trend.csv"):
        table(tmp_path, WIDE, name)
    assert Table(tmp_path).names() == ["fan", "mill", "pump"]


def test_a_workbook(tmp_path):
    sheets = {"Notes": pd.DataFrame({"Remarks": ["none"]}), "fan": WIDE, "pump": LONG}
    sheets["Runs"] = pd.DataFrame({"bearing": ["fan", "pump"], "failed": [True, False]})
    with pd.ExcelWriter(tmp_path / "plant.xlsx") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2)
    with pd.ExcelWriter(tmp_path / "fan.xlsx") as book:
        for name, frame in {"Feb 2025": WIDE[:9], "Mar 2025": WIDE[9:]}.items():
            frame = frame.assign(Date=frame.timestamp.dt.date, Time=frame.timestamp.dt.time)
            frame.drop(columns="timestamp").to_excel(book, sheet_name=name, index=False)
    plant, fan = Table(tmp_path / "plant.xlsx"), Table(tmp_path / "fan.xlsx")
    assert (plant.names(), fan.names()) == (["fan", "pump"], ["fan"])
    runs = [plant.open("fan"), plant.open("pump"), fan.open("fan")]
    for run in runs:
        is_the_fan(run)
    assert [run.bearing.failed for run in runs] == [True, False, False]


def test_a_table_gets_the_names_and_units_of_a_model(tmp_path):
    text = "age_s,RMS [m/s2],Temp (°F),shaft_hz,load (kN)\n1,9.80665,212,25,2\n"
    run = table(tmp_path, text).open("fan")
    new = as_trained(run, ["rms", "temp"], {"rms": "g", "temp": "°C", "load": "N"})
    same(torch.cat([new.columns(["rms", "temp"])[0], new.operating["load"]]), [1, 100, 2000])
    old = ["rms_(g)", "shaft_hz", "load_(kn)"]
    same(as_trained(run, old, {}).columns(old), [[1, 25, 2]])
    with pytest.raises(InputError, match="rms is in m/s², but the model's is in mm/s"):
        as_trained(run, ["rms"], {"rms": "mm/s"})


def test_a_mangled_table_is_read_or_refused(tmp_path):
    rng = random.Random(0)
    lives = WIDE[:6].assign(bearing="a", age_h=range(6), start="2025-03-01", end="", failed="no")
    seeds = [lives, LONG[27:33].assign(unit="g", quality=192), historian(0)[:9], WIDE[:4]]
    junk = ["", "0", "-1", "1e400", "x", "Total", "2025-03-13", "2000-01-01", "12:00", "speed", "é"]
    for _ in range(100):
        rows = [line.split(",") for line in rng.choice(seeds).to_csv(index=False).splitlines()]
        for _ in range(rng.randint(1, 4)):
            column, cell = rng.randrange(len(rows[0])), rng.choice([*junk, *rng.choice(rows)])
            for row in rows[1:] if rng.random() < 0.3 else [rng.choice(rows)]:
                row[column] = cell
        source = table(tmp_path, "".join(",".join(row) + "\n" for row in rows))
        try:
            runs = [source.open(name) for name in source.names()]
        except InputError:
            continue
        for run in runs:
            assert (run.age_s.diff(prepend=torch.zeros(1)) > 0).all()
            assert not run.values.isinf().any()


def test_a_column_under_one_is_no_time_of_day(tmp_path):
    run = table(tmp_path, "date,x\n2025-03-01,0.25\n2025-03-02,0.5\n").open("fan")
    same(run.age_s, [1, 1 + 24 * HOUR])
    same(run.values[:, 0], [0.25, 0.5])


def test_an_event_marks_who_failed_and_is_no_feature(tmp_path):
    text = "bearing,age_h,event,rms\na,1,0,1.0\na,2,1,4.0\nb,1,0,1.1\nb,2,0,1.0\n"
    runs = [table(tmp_path, text).open(name) for name in "ab"]
    assert [(run.bearing.failed, run.names) for run in runs] == [
        (True, ("rms",)),
        (False, ("rms",)),
    ]


def test_alike_files_keep_their_own_rows_lines_and_notes(tmp_path):
    rows = WIDE[:3].assign(note=['"greased,\nand cleaned"', "", ""]).to_csv(index=False)
    table(tmp_path, rows.replace('"""', '"') + "Exported by PI\n", "a.csv")
    table(tmp_path, "timestamp,peak,rms,note\n\n2025-03-13,1.5,Bad,\n2025-03-14,2.5,1.5,", "b.csv")
    table(
        tmp_path,
        "timestamp,peak,rms,note\n" + "2025-03-12,1.5,1.5,,7\n" + "2025-03-14,3.5,4.5,\n" * 2,
        "c.csv",
    )
    a, b, c = map(Table(tmp_path, failed="none").open, "abc")
    same(a.values, WIDE[["peak", "rms"]][:3])
    same(b.values, [[1.5, NAN], [2.5, 1.5]])
    same(c.values, [[3.5, 4.5]])
    expected = ["a.csv: passed over: 'Exported", "b.csv: line 3: rms", "c.csv: line 2 has more"]
    assert [[note in notes(run) for note in expected] for run in (a, b, c)] == np.eye(3).tolist()


def test_one_files_dates_settle_those_of_a_file_with_other_columns(tmp_path):
    table(tmp_path, "time,rms\n13/03/2025,2.5\n")
    table(tmp_path, "time,peak\n01/03/2025,2.5\n", "pump.csv")
    same(Table(tmp_path, failed="none").open("pump").time_s, pd.Timestamp("2025-03-01").timestamp())


def test_unclear_dates_are_no_error_beside_ages(tmp_path):
    run = table(tmp_path, "age_h,date,rms\n1,01/03/2025,2.5\n", failed="none").open("fan")
    assert (run.age_s.tolist(), run.time_s) == ([HOUR], None)


def test_a_failure_counts_though_a_speed_is_logged_after_it(tmp_path):
    table(tmp_path, WIDE.assign(failure=[""] * 29 + ["x"]))
    speeds = pd.DataFrame({"time": TIMES + pd.Timedelta("5s"), "rpm": 900})
    table(tmp_path, speeds, "fan speed.csv")
    assert Table(tmp_path).open("fan").bearing.failed


def test_a_table_keeps_the_users_words_for_its_columns(tmp_path):
    run = table(tmp_path, "age_h,Outside RMS [mm/s]\n1,2.5\n", failed="none").open("fan")
    assert run.headings == {"outside_rms": "Outside RMS"}
