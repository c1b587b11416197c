"""A monitor that is fed a table's rows answers as ``predict`` does on the file."""

import csv

import numpy as np
import pytest

import rulkit
from rulkit.data import Table
from rulkit.extraction import FeatureSet
from rulkit.methods import Forecast, LifeFraction
from rulkit.models import ELMGrid
from rulkit.serving.model import Model

HOURS = range(1, 71)
LEVELS = np.random.default_rng(0).lognormal(0, 0.03, 71) * np.where(np.arange(71) < 59, 1, 4)


def rpm(hour):
    return 1000 + 1000 * (hour // 5 % 2)


def rms(hour):
    return float(LEVELS[hour]) * rpm(hour) / 1000


def written(path, cells):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["age_s", *cells(1)])
        writer.writeheader()
        writer.writerows({"age_s": 3600 * hour} | cells(hour) for hour in HOURS)
    return path


def trained(folder, cells, description="", method=None, **settings):
    (folder / "train.rulkit.toml").write_text(description)
    source = Table(str(written(folder / "train.csv", cells)), failed="all", **settings)
    tables = [source.open("train")]
    fit = (method or Forecast()).fit(tables)
    Model.of(fit, FeatureSet("trend"), source, tables).save(folder / "model")
    return rulkit.load(folder / "model", "cpu")


def agreed(model, folder, cells, **settings):
    """Return the columns of the answers, once the monitor has given the same."""
    table = model.source(written(folder / "new.csv", cells), **settings).open("new")
    batch, monitor = model.predict(table).columns(), model.monitor("new", **settings)
    for row, hour in enumerate(HOURS):
        if hour == 27:
            monitor.save(folder / "state")
            monitor = model.restore_monitor(folder / "state")
        expected = {name: column[row] for name, column in batch.items()}
        assert monitor.update(cells(hour), 3600 * hour) == pytest.approx(expected)
    return batch


CASES = {
    "a speed that is left out": lambda h: {"rms [g]": rms(h)} | ({"rpm": rpm(h)} if h % 9 else {}),
    "a full register": lambda h: {"rms [g]": 65535 if 30 < h < 38 else rms(h), "rpm": rpm(h)},
    "a flag in words": lambda h: {"rms [g]": LEVELS[h], "running": "ON" if h % 9 else "off"},
    "two speeds": lambda h: {"rms [g]": rms(h), "rpm": 1500 + h % 3, "drive_hz": rpm(h) / 40},
}


@pytest.mark.parametrize("case", CASES)
def test_untidy_rows(case, tmp_path):
    alarms = agreed(rulkit.load("builtin", "cpu"), tmp_path, CASES[case])["alarm"]
    assert alarms[-1] and not any(alarms[:58])


def test_the_unit_holds_for_vibration_that_states_none(tmp_path):
    facts = {"unit": "mm/s", "machine_group": 2, "mounting": "rigid"}
    model = rulkit.load("builtin", "cpu")
    batch = agreed(model, tmp_path, lambda h: {"rms": 2 * LEVELS[h], "kurtosis": 3}, **facts)
    assert "zone D" in batch["reason"][-1]


def test_the_unit_of_a_velocity_is_not_given_to_an_acceleration(tmp_path):
    facts = {"unit": "mm/s", "machine_group": 2, "mounting": "rigid"}
    model = rulkit.load("builtin", "cpu")
    batch = agreed(model, tmp_path, lambda h: {"rms": 1 + h / 1e3, "acc_rms": 9 + h / 1e3}, **facts)
    assert batch["status"][-1] == "ok"


def test_what_the_description_of_training_stated(tmp_path):
    def cells(hour):
        spare = 1 + 9 * (hour > 30) + hour / 1e3
        return {"K1": rms(hour), "n": rpm(hour), "B7": int(hour % 9 == 0), "Peak [g]": spare}

    description = """[columns]
    k1 = { role = "vibration", unit = "mm/s", name = "rms" }
    n = { role = "speed", unit = "rpm" }
    B7 = { role = "running", inverted = true }
    peak = { role = "ignore" }"""
    batch = agreed(trained(tmp_path, cells, description), tmp_path, cells)
    assert batch["running"] == [int(hour % 9 > 0) for hour in HOURS]
    assert batch["alarm"][-1] and not any(batch["alarm"][:58])


def test_only_the_listed_columns_are_judged(tmp_path):
    def cells(hour):
        return {"rms": LEVELS[hour], "peak": 1 + 9 * (hour > 30) + hour / 1e3}

    assert not any(agreed(trained(tmp_path, cells, columns=["rms"]), tmp_path, cells)["alarm"][:58])


def test_a_column_that_training_passed_over_can_be_named_as_operating_data(tmp_path):
    def cells(hour):
        return {"rms": rms(hour), "pressure": rpm(hour)}

    def renamed(hour):
        return {"rms": rms(hour), "load": rpm(hour)}

    model = trained(tmp_path, cells)
    named = agreed(model, tmp_path, cells, operating=["pressure"])
    assert named["damage"] == agreed(model, tmp_path, renamed)["damage"]


@pytest.mark.parametrize("speed", ["rpm", "Speed [Hz]"])
def test_a_speed_among_the_features(speed, tmp_path):
    def cells(hour):
        return {"rms": rms(hour), speed: rpm(hour)}

    method = LifeFraction(ELMGrid([100.0], [10]), [2])
    model = trained(tmp_path, cells, method=method, columns=["rms", speed])
    assert len(model.columns) == 2 and None not in agreed(model, tmp_path, cells)["life_fraction"]
