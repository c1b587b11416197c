"""Invented tables whose headings, labels or quality codes invite a wrong reading."""

import numpy as np
import pandas as pd
import pytest

import rulkit
from rulkit.core import STATUSES
from rulkit.data import Table
from rulkit.errors import InputError

ROWS = 120
DAYS = pd.date_range("2025-03-01 08:00", periods=ROWS, freq="D")
RISE = np.r_[np.ones(90), np.linspace(1, 5, 30)]
LAST_TEN = np.arange(ROWS) >= ROWS - 10


def level(seed=0, times=1.0):
    return (2 * times * np.random.default_rng(seed).normal(1, 0.03, ROWS)).round(3)


def table(folder, columns, name="fan.csv", description=None):
    frame = columns if isinstance(columns, pd.DataFrame) else pd.DataFrame({"time": DAYS} | columns)
    frame.to_csv(folder / name, index=False)
    if description:
        (folder / "rulkit.toml").write_text(description, "utf-8")
    return Table(folder, failed="none")


def judged(source):
    """Return each bearing's newest status and its reason."""
    model = rulkit.load("builtin", device="cpu")
    found = {name: model.predict(source.open(name)).prediction for name in source.names()}
    return {name: (STATUSES[int(p.status[-1])], p.reason[-1]) for name, p in found.items()}


def statuses(source):
    return {name: status for name, (status, _) in judged(source).items()}


def settled(error):
    """Return a description that holds the line of this error."""
    return f"[columns]\n{error.value.line}\n"


@pytest.mark.parametrize("name", ["Outside RMS", "Pressure roller", "Tempering fan", "T1"])
def test_a_stated_unit_outranks_any_word(tmp_path, name):
    source = table(tmp_path, {"Inside RMS [mm/s]": level(), f"{name} [mm/s]": level(1, RISE)})
    assert set(source.open("fan").roles.values()) == {"vibration"}
    assert statuses(source) == {"fan": "alarm"}


POINTS = [
    f"{part} {end} {axis}" for part in ("Motor", "Pump") for end in ("DE", "NDE") for axis in "HV"
]
ROUTE = pd.concat(
    pd.DataFrame({"Machine": "P-101", "Point": point, "Date": DAYS}).assign(
        Value=level(seed, RISE if point.startswith("Motor DE") else 1), Units="mm/s"
    )
    for seed, point in enumerate(POINTS)
)
ROUTES = {
    "a value and its unit": ROUTE,
    "a column per measure": ROUTE.drop(columns="Units").rename(columns={"Value": "RMS (mm/s)"}),
    "a column per point": ROUTE.pivot(index="Date", columns="Point", values="Value").reset_index(),
    "tags": ROUTE.assign(Tag=ROUTE.Machine + " " + ROUTE.Point)[["Tag", "Date", "Value", "Units"]],
}


@pytest.mark.parametrize("form", ROUTES)
def test_a_measuring_point_is_an_axis_of_a_bearing_of_a_machine(tmp_path, form):
    source = table(tmp_path, ROUTES[form], "P-101.csv")
    sound = dict.fromkeys(["P-101 Motor NDE", "P-101 Pump DE", "P-101 Pump NDE"], "ok")
    assert statuses(source) == {"P-101 Motor DE": "alarm", **sound}
    run = source.open("P-101 Pump DE")
    assert (run.bearing.machine, [name[0] for name in run.names]) == ("P-101", ["h", "v"])
    np.testing.assert_array_equal(run.values.T, [level(4), level(5)])


def test_wind_is_no_vibration(tmp_path):
    winds = ["Wind speed (m/s)", "Long Term Wind (m/s)", "Air (m/s)", "Capacity factor"]
    columns = {name: level(seed) for seed, name in enumerate(winds)}
    source = table(tmp_path, columns | {"Drive train acceleration (mm/ss)": level(9, RISE)})
    run = source.open("fan")
    assert [name for name in run.roles if run.roles[name] == "vibration"] == [
        "drive_train_acceleration"
    ]
    assert run.units["drive_train_acceleration"] == "mm/s²"
    assert statuses(source) == {"fan": "alarm"}


def test_unknown_columns_beside_a_bearings_temperature_are_not_judged(tmp_path):
    rising = ["Grd_Prod_Pwr_Avg", "Grd_Prod_CurPhse1_Avg", "Amb_WindDir_Abs_Avg", "Xq7"]
    columns = {"Gen_Bear_Temp_Avg": 43 + level()} | {name: level(1, RISE) for name in rising}
    source = table(tmp_path, columns)
    assert source.open("fan").roles["gen_bear_temp_avg"] == "temperature"
    assert statuses(source) == {"fan": "ok"}


def test_a_temperature_is_judged_in_degrees(tmp_path):
    source = table(tmp_path, {"Bearing temperature (°C)": 48.0 + 45 * (np.arange(ROWS) > 90)})
    ((status, reason),) = judged(source).values()
    assert status == "alarm"
    assert "45" in reason
    assert "times" not in reason


@pytest.mark.parametrize("heading", ["vibration.mean {{machine: {}}}", 'v_rms {{machine="{}"}}'])
def test_a_dashboards_labels_name_the_machines(tmp_path, heading):
    columns = {"fan": level(0, RISE), "mill": level(1), "pump2": level(2)}
    source = table(tmp_path, {heading.format(name): cells for name, cells in columns.items()})
    assert statuses(source) == {"fan": "alarm", "mill": "ok", "pump2": "ok"}


@pytest.mark.parametrize("is_long", [False, True])
def test_run_flags_are_no_bearings(tmp_path, is_long):
    flags = np.random.default_rng(0).choice([-1, 0, 1], (2, ROWS), p=[0.05, 0.45, 0.5])
    frame = pd.DataFrame({"time": DAYS, "machine1": flags[0], "machine2": flags[1]})
    with pytest.raises(InputError, match=r"no column of numbers.*machine1 .*flag"):
        table(tmp_path, frame.melt("time") if is_long else frame).names()


def test_a_letter_for_the_quantity_splits_no_bearing(tmp_path):
    frame = pd.DataFrame(
        {"last_changed": DAYS, "sensor.pump1_v_rms": level(), "sensor.pump1_a_peak": level(1)}
    )
    source = table(tmp_path, frame.melt("last_changed", var_name="entity_id", value_name="state"))
    assert source.names() == ["sensor.pump1"]
    assert source.open("sensor.pump1").names == ("a_peak", "v_rms")


def test_a_renamed_column_is_asked_about_and_can_be_joined(tmp_path):
    table(tmp_path, pd.DataFrame({"time": DAYS, "X_Velocity": level()})[:60], "fan_2025-03.csv")
    later = pd.DataFrame({"time": DAYS, "X RMS [mm/s]": level()})[60:]
    with pytest.raises(InputError, match=r"has X RMS \[mm/s\] where .* X_Velocity") as error:
        table(tmp_path, later, "fan_2025-05.csv").open("fan")
    run = table(tmp_path, later, "fan_2025-05.csv", settled(error)).open("fan")
    np.testing.assert_array_equal(run.values[:, 0], level())
    assert (run.names, run.units) == (("x_velocity",), {"x_velocity": "mm/s"})


def test_files_of_any_names_can_be_joined(tmp_path):
    table(tmp_path, pd.DataFrame({"time": DAYS, "A": level()})[:60], "old.csv")
    joined = '{ role = "vibration", bearing = "fan", name = "rms" }'
    later = pd.DataFrame({"time": DAYS, "B": level()})[60:]
    source = table(tmp_path, later, "new.csv", f"[columns]\nA = {joined}\nB = {joined}")
    assert source.names() == ["fan"]
    np.testing.assert_array_equal(source.open("fan").values[:, 0], level())


def historian(codes, is_bad):
    values = np.where(is_bad, 25, level())
    return pd.DataFrame({"DateTime": DAYS, "TagName": "fan.rms", "Value": values, "Quality": codes})


def test_only_the_codes_from_192_to_255_are_good(tmp_path):
    codes = np.where(LAST_TEN, 516, [192, 216] * 60)
    source = table(
        tmp_path, historian(codes, LAST_TEN).rename(columns={"Quality": "dataintegrity"})
    )
    np.testing.assert_array_equal(source.open("fan").values[:, 0].isnan(), LAST_TEN)


def test_other_codes_are_asked_about_however_common_they_are(tmp_path):
    frame = historian((is_bad := np.arange(ROWS) % 5 < 3).astype(int), is_bad)
    with pytest.raises(InputError, match=r"Quality holds the codes \[0, 1\]") as error:
        table(tmp_path, frame).names()
    run = table(tmp_path, frame, description=settled(error)).open("fan")
    np.testing.assert_array_equal(run.values[:, 0].isnan(), is_bad)


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [("Quality", "fine", "poor"), ("Status", "0x00000000", "0x80050000"), ("Quality", False, True)],
)
def test_unknown_quality_words_are_asked_about(tmp_path, heading, good, bad):
    columns = {"rms": np.where(LAST_TEN, 25, level()), heading: np.where(LAST_TEN, bad, good)}
    with pytest.raises(InputError, match="does not say which are good") as error:
        table(tmp_path, columns).names()
    run = table(tmp_path, columns, description=settled(error)).open("fan")
    np.testing.assert_array_equal(run.values[:, 0].isnan(), LAST_TEN)


@pytest.mark.parametrize(
    ("points", "bearing", "names"),
    [
        (["MIH", "MIV", "MOH"], "K-201 MI", ("h", "v")),
        (["P1 RH", "P1 RV", "P2 AX"], "K-201 P1", ("rh", "rv")),
        (["1HV", "1VV", "2AV"], "K-201 1", ("hv", "vv")),
        (["Motor IB H", "Motor IB V", "Motor OB H"], "K-201 Motor IB", ("h", "v")),
    ],
)
def test_a_routes_codes_are_axes_of_bearings(tmp_path, points, bearing, names):
    route = pd.DataFrame({"Machine": "K-201", "Date": DAYS, "Value": level(), "Unidad": "mm/s"})
    source = table(tmp_path, pd.concat(route.assign(Point=point) for point in points))
    assert len(source.names()) == 2
    assert source.open(bearing).units == dict.fromkeys(names, "mm/s")


def test_an_unknown_column_stays_with_a_bearing_that_has_only_temperatures(tmp_path):
    run = table(tmp_path, {"xq": level(), "Bearing temp (°C)": 40 + level(1)}).open("fan")
    assert (run.names, run.skipped) == (("bearing_temp", "xq"), ())


def test_a_tag_that_belongs_to_no_bearing_is_named(tmp_path):
    frame = pd.DataFrame({"time": DAYS, "K1.rms": level(), "K2.xq": level(1)})
    source = table(tmp_path, frame.melt("time"))
    assert source.names() == ["K1"]
    assert "as no bearing's: K2 xq" in source.open("K1").skipped[0].message


def test_a_file_that_is_named_like_one_bearing_shares_its_speed_with_no_other(tmp_path):
    frame = pd.DataFrame({"time": DAYS, "fan.rms": level(), "fan.rpm": 900, "pump.rms": level()})
    source = table(tmp_path, frame.melt("time"))
    assert [list(source.open(name).operating) for name in ("fan", "pump")] == [["speed_rpm"], []]
    source = table(tmp_path, frame.rename(columns={"fan.rpm": "rpm"}).melt("time"))
    assert list(source.open("pump").operating) == ["speed_rpm"]


@pytest.mark.parametrize("heading", ["linkquality", "Signal Quality", "quality"])
def test_a_radio_level_drops_no_reading(tmp_path, heading):
    radio = np.random.default_rng(0).integers(120, 255, ROWS)
    run = table(tmp_path, {"vel_rms (mm/s)": level(), heading: radio}).open("fan")
    np.testing.assert_array_equal(run.values[:, 0], level())
    assert list(run.ignored) == [heading]


def test_each_quality_flag_applies_to_its_own_column(tmp_path):
    columns = {"de_rms": level(), "de_quality": "Good", "nde_rms": np.where(LAST_TEN, 25, level(1))}
    run = table(tmp_path, columns | {"nde_quality": np.where(LAST_TEN, "Bad", "Good")}).open("fan")
    np.testing.assert_array_equal(run.values.isnan().T, [[False] * ROWS, LAST_TEN])


@pytest.mark.parametrize("seconds_apart", [0, 7])
def test_sensors_under_an_unknown_heading_are_asked_about(tmp_path, seconds_apart):
    one = pd.DataFrame({"time": DAYS, "Wo": "Pump 1", "rms": level()})
    both = pd.concat(
        [one, one.assign(time=DAYS + pd.Timedelta(seconds=seconds_apart), Wo="Pump 2")]
    )
    with pytest.raises(InputError, match="the column Wo alternates") as error:
        table(tmp_path, both).names()
    assert table(tmp_path, both, description=settled(error)).names() == ["Pump 1", "Pump 2"]


def test_a_row_in_the_future_hides_no_dead_logger(tmp_path):
    times = [*DAYS[:-1], pd.Timestamp.now() + pd.Timedelta("30D")]
    run = table(tmp_path, {"time": times, "rms": level()}).open("fan")
    assert run.time_s[-1] == DAYS[-2].timestamp()
    assert "line 121: passed over: a time in the future" in run.skipped[0].message


def test_a_control_systems_export_holds_two_bearings_with_two_axes(shared_data):
    source = Table(shared_data / "field/power_plant.csv", failed="none")
    runs = [source.open(name) for name in source.names()]
    assert [run.bearing.machine for run in runs] == ["ID FAN A", "ID FAN B"]
    raw = pd.read_csv(source.root)
    for run in runs:
        symptoms = [name for name in run.names if run.roles[name] != "feature"]
        own = raw.filter(regex=f"{run.bearing.machine} BEARING")
        np.testing.assert_allclose(run.columns(symptoms), own, rtol=1e-12)
        np.testing.assert_allclose(
            run.operating["current"], raw[f"{run.bearing.machine} CURRENT, (A)"]
        )
    assert "alarm" not in statuses(source).values()


@pytest.mark.parametrize("log", ["standby_pump", "batch_machine_a", "pulp_mill_c", "wind_turbine"])
def test_a_field_log_is_one_bearing_with_every_value(shared_data, log):
    run = Table(path := shared_data / f"field/{log}.csv", failed="none").open(log)
    raw = pd.read_csv(path, index_col="time", parse_dates=True).sort_index(kind="stable")
    raw = raw[~raw.index.duplicated()]
    np.testing.assert_allclose(run.values, raw[sorted(raw, key=str.lower)], rtol=1e-12)
    assert set(run.roles.values()) <= {"vibration", "shape"}


def tagged(**tags):
    """Return a long table. Each tag has a value for as many days as it has values."""
    frames = [
        pd.DataFrame({"time": DAYS[: len(values)], "tag": tag, "value": values})
        for tag, values in tags.items()
    ]
    return pd.concat(frames).sort_values("time", kind="stable")


def test_a_bearings_temperature_counts_after_its_vibration_has_stopped(tmp_path):
    tags = {"fan.rms": level()[:60], "fan.bearing temp": 50 + 15 * RISE + level()}
    source = table(tmp_path, tagged(**tags))
    assert len(source.open("fan")) == ROWS and statuses(source) == {"fan": "alarm"}


def test_one_point_in_two_units_has_two_features(tmp_path):
    rows = tagged(**{"mm/s": level(), "gE": level(1)}).rename(columns={"tag": "Units"})
    run = table(tmp_path, rows.assign(Machine="P-101", Point="Motor DE H")).open("P-101 Motor DE")
    assert sorted(run.units.values()) == ["gE", "mm/s"] and run.values.isfinite().all()


@pytest.mark.parametrize("name", ["", ', name = "value"'])
def test_tags_that_the_user_gives_one_bearing_stay_apart(tmp_path, name):
    rows = tagged(**{"VT-101": level(), "VT-102": level(1, RISE)})
    lines = [f'VT-{number} = {{ bearing = "P1 DE"{name} }}' for number in (101, 102)]
    source = table(tmp_path, rows, description="\n".join(["[columns]", *lines]))
    assert source.open("P1 DE").names == ("vt-101", "vt-102")
    assert statuses(source) == {"P1 DE": "alarm"}


def test_merged_cells_may_repeat_a_point_on_the_next_machine(tmp_path):
    def block(machine, point):
        rows = pd.DataFrame({"Date": DAYS, "Value": level(), "Units": "mm/s"})
        return rows.assign(Machine=pd.Series([machine]), Point=pd.Series([point]))

    places = [(machine, point) for machine in ("P-1", "P-2") for point in ("Motor DE", "Pump DE")]
    source = table(tmp_path, pd.concat([block(*place) for place in places]))
    assert {name: len(source.open(name)) for name in source.names()} == {
        " ".join(place): ROWS for place in places
    }


@pytest.mark.parametrize("heading", ["equipment", "device", "turbine", "channel", "address"])
def test_numbers_may_name_machines(tmp_path, heading):
    source = table(tmp_path, {heading: np.tile([1001, 1002], ROWS // 2), "rms": level()})
    assert source.names() == ["1001", "1002"]


def test_a_machines_number_is_no_year(tmp_path):
    for name in ("P-2010.csv", "P-2020.csv"):
        source = table(tmp_path, {"rms": level()}, name)
    assert source.names() == ["P-2010", "P-2020"]


def test_the_start_of_an_average_is_not_that_of_a_life(tmp_path):
    rows = tagged(**{"fan.rms": level(), "pump.rms": level(1)}).rename(columns={"time": "End"})
    rows["Start"] = rows["End"] - pd.Timedelta("1D")
    assert table(tmp_path, rows, description='time.column = "End"').names() == ["fan", "pump"]


def test_an_empty_worksheet_is_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "fan.xlsx") as book:
        pd.DataFrame({"time": DAYS, "rms": level()}).to_excel(book, index=False)
        book.book.add_worksheet()
    assert len(Table(tmp_path, failed="none").open("fan")) == ROWS


def test_no_reading_of_a_real_trend_is_taken_for_a_loggers_code(shared_data):
    source = Table(shared_data / "trends/paderborn.csv")
    for run in map(source.open, source.names()):
        assert all(cells.isfinite().all() for cells in (run.values, *run.operating.values()))


def test_runs_csv_tells_a_numbered_name_from_remarks_and_totals(tmp_path, caplog):
    rows = "bearing,shaft_hz\n#1 FAN,10\n#fan 2,20\nTotal,30\nTotal pump,40\n"
    (tmp_path / "runs.csv").write_text(rows)
    source = table(tmp_path, {"bearing": ["#1 fan", "fan 2", "Total pump"] * 40, "rms": level()})
    speeds = {name: source.open(name).bearing.shaft_hz for name in source.names()}
    assert speeds == {"#1 fan": 10, "fan 2": None, "Total pump": 40}
    assert "has no rows of" not in caplog.text
