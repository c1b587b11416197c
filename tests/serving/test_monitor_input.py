"""What a monitor takes: times, names, units and gaps."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

import rulkit
from rulkit.data import Table
from rulkit.errors import InputError
from rulkit.extraction import FeatureSet
from rulkit.methods import Forecast
from rulkit.serving.input_form import InputForm, RowStamp
from rulkit.serving.model import Model
from rulkit.serving.storage import digest

START = datetime(2026, 3, 1)


@pytest.fixture(scope="module")
def builtin():
    return rulkit.load("builtin", "cpu")


def levels(count=60):
    """Healthy, then four times as loud."""
    noise = np.random.default_rng(0).lognormal(0, 0.03, count)
    return noise * np.where(np.arange(count) < count - 10, 1, 4)


def samples(level, seed):
    return level * np.random.default_rng(seed).standard_normal((2, 512)) * [[1], [0.2]]


def test_times_give_ages_and_survive_a_restart(builtin, tmp_path):
    monitor = builtin.monitor("pump 7", start=START)
    assert monitor.update({"rms": 1}, time=START + timedelta(hours=1))["age_s"] == 3600
    monitor.save(tmp_path / "state")
    monitor = rulkit.load("builtin").restore_monitor(tmp_path / "state")
    assert monitor.update({"rms": 1}, age_s=7200)["time"] == "2026-03-01T02:00:00"
    for time, message in [("2000-01-01", "after the start"), ("2026-04-01T00:00Z", "give a zone")]:
        with pytest.raises(InputError, match=message):
            monitor.update({"rms": 1}, time=time)
    with pytest.raises(InputError, match="a Unix time"):
        monitor.update({"rms": 1}, START.timestamp())


def test_gaps_and_text_are_passed_over_and_an_alarm_holds(builtin):
    monitor = builtin.monitor()
    with pytest.raises(InputError, match="a key that names a measurement"):
        monitor.update({}, 1)
    assert monitor.update({"rms": None}, 1)["status"] == "learning"
    for row, level in enumerate(levels(), 1):
        peak = "Bad Input" if row % 7 == 0 else 4 * level
        last = monitor.update({"rms": level} | ({"peak": peak} if row > 3 else {}), 600 * row)
        assert last["alarm"] == 0 or row > 50
    assert last["status"] == "alarm"
    for row, nothing in enumerate([None, {}, {"rms": None}, {"rms": np.inf}], 61):
        assert monitor.update(nothing, 600 * row)["alarm"] == 1


def test_a_column_is_converted_when_its_unit_changes(builtin):
    steady, switched = builtin.monitor(), builtin.monitor()
    for row, level in enumerate(levels(), 1):
        cell = {"RMS (m/s2)": level * 9.80665} if row > 30 else {"rms [g]": level}
        expected = steady.update({"rms [g]": level}, 600 * row)["damage"]
        assert switched.update(cell, 600 * row)["damage"] == pytest.approx(expected)


def test_keys_get_the_names_units_and_roles_of_the_first_row(builtin):
    monitor = builtin.monitor(operating="recipe", roles={"Staub": "feature"})
    monitor.update({"Staub [mm/s]": 1, "DE bearing temp (°C)": 50}, 1)
    cells = {"Staub [in/s]": 1, "DE bearing temp (°F)": 212, "Shaft (Hz)": 25, "stopped": 1}
    stamp = RowStamp(monitor.bearing, 2, None, False)
    row, _ = monitor.input_form.read(stamp, cells | {"Recipe": 3}, {}, builtin)
    assert row.values.tolist() == [pytest.approx([25.4, 100])]
    assert [row.roles[name] for name in row.names] == ["feature", "temperature"]
    operating = {name: (row.roles[name], float(cell)) for name, cell in row.operating.items()}
    assert operating == {
        "speed_rpm": ("speed", 1500),
        "running": ("running", 0),
        "recipe": ("load", 3),
    }
    with pytest.raises(InputError, match="staub is in g, but the model's is in mm/s"):
        monitor.update({"Staub [g]": 1}, 2)


@pytest.mark.parametrize(
    "setting", [{"geometery": (9, 8, 39)}, {"mounting": "soft"}, {"fault_orders": (1, 2)}]
)
def test_a_wrong_setting_is_named(builtin, setting):
    with pytest.raises(InputError, match=min(setting)):
        builtin.monitor(**setting)


def test_a_speed_that_was_a_feature_in_training_may_come_under_another_name(builtin):
    model = replace(builtin, columns=("rms", "shaft_hz"))
    stamp = RowStamp(model.monitor().bearing, 1, None, False)
    row, _ = InputForm().read(stamp, {"rms": 1, "rpm": 1500}, {}, model)
    assert row.values.tolist() == [[1, 25]]


def test_a_lost_channel_leaves_the_other_to_answer(builtin):
    monitor = builtin.monitor(unit="g")
    for row, level in enumerate(levels(), 1):
        x = samples(level, row)
        x[1, 7] = np.nan if row > 30 else x[1, 7]
        last = monitor.update(x, 600 * row)
    assert (last["alarm"], last["note"]) == (1, "channel 1 dead")
    assert monitor.update(None, 1e6)["alarm"] == 1


def test_a_stated_role_outranks_the_name_and_survives_a_restart(builtin, tmp_path):
    roles = {"Staub": "vibration", "rms": "ignore"}
    stated, suggested = builtin.monitor(roles=roles), builtin.monitor()
    for row, level in enumerate(levels(), 1):
        cells = {"Staub": level, "rms": 1 + row % 3 / 100}
        found = [monitor.update(cells, 3600 * row)["alarm"] for monitor in (stated, suggested)]
        if row == 30:
            stated.save(tmp_path / "state")
            stated = builtin.restore_monitor(tmp_path / "state")
    assert found == [1, 0]
    with pytest.raises(InputError, match="loud is none of vibration"):
        builtin.monitor(roles={"x": "loud"})


def test_a_saved_model_keeps_the_roles_that_its_description_stated(tmp_path):
    lines = [f"a,{3600 * i},{level},{1 + i % 3 / 100}" for i, level in enumerate(levels(), 1)]
    for name in "train", "new":
        (tmp_path / f"{name}.csv").write_text("\n".join(["bearing,age_s,Staub,rms", *lines]))
    stated = 'columns.Staub = {role = "vibration"}\ncolumns.rms = {role = "ignore"}'
    (tmp_path / "train.rulkit.toml").write_text(stated)
    source = Table(str(tmp_path / "train.csv"), failed="none")
    tables = [source.open("a")]
    Model.of(Forecast().fit(tables), FeatureSet("trend"), source, tables).save(tmp_path / "model")
    model = rulkit.load(tmp_path / "model", "cpu")
    table = model.source(tmp_path / "new.csv").open("a")
    assert table.roles == {"staub": "vibration"} and model.predict(table).prediction.alarm[-1]
    monitor = model.monitor()
    for row, level in enumerate(levels(), 1):
        last = monitor.update({"Staub": level, "RMS": 1 + row % 3 / 100}, 3600 * row)
    assert last["alarm"] == 1 and monitor.input_form.columns == ("staub",)


def test_a_description_with_the_new_data_outranks_the_settings_of_training(tmp_path):
    for name in "train", "new":
        (tmp_path / f"{name}.csv").write_text("time,rms\n2026-01-01,1\n2026-01-02,1.1\n")
    source = Table(str(tmp_path / "train.csv"), interval_s=60, failed="none")
    tables = [source.open(name) for name in source.names()]
    model = Model.of(Forecast().fit(tables), FeatureSet("trend"), source, tables)

    def first_age(**settings):
        return model.source(tmp_path / "new.csv", **settings).open("new").age_s[0]

    assert first_age() == 60
    (tmp_path / "new.rulkit.toml").write_text("interval_s = 600")
    assert (first_age(), first_age(interval_s=5)) == (600, 5)


def test_a_refused_snapshot_leaves_the_monitor_as_it_was(builtin):
    monitor, x = builtin.monitor(unit="g"), samples(1, 0)
    for row in range(1, 20):
        monitor.update(samples(1, row)[0], 600 * row)
    before = digest(vars(monitor) | {"model": None})
    for wrong in ["loud"] * 9, {"front": x[0]}, {"rms": 1}, x:
        with pytest.raises(InputError):
            monitor.update(wrong, 1e5, time=START, operating={"rpm": 900})
        assert digest(vars(monitor) | {"model": None}) == before


@pytest.mark.parametrize(
    ("flag", "alarm"), [("Quality", 0), ("RMS quality", 0), ("Peak quality", 1)]
)
def test_a_bad_flag_hides_the_values_that_it_speaks_of(builtin, flag, alarm):
    monitor = builtin.monitor()
    for row, level in enumerate(levels(), 1):
        cells = {"RMS [g]": level, "Peak [g]": 1 + row % 3 / 100}
        last = monitor.update(cells | {flag: "Good" if level < 2 else "Bad Comm"}, 3600 * row)
    assert last["alarm"] == alarm


def test_a_reason_names_a_key_as_it_was_typed_even_once_it_is_absent(builtin):
    monitor = builtin.monitor()
    for row, level in enumerate(levels(), 1):
        monitor.update({"Outside RMS [mm/s]": level, "Peak [g]": 1 + row % 3 / 100}, 3600 * row)
    assert "Outside RMS is" in monitor.update({"Peak [g]": 1}, 3600 * 61)["reason"]
