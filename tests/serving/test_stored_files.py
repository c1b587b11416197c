"""What a released version saved keeps its answers. Never regenerate these files.

Each model was fitted on simulated bearings, and a monitor of snapshots has seen ``snapshot(1)``
to ``snapshot(20)``. ``answers.json`` holds what it said to the next ten, to six digits. The
forecaster alone may change its answers, and must keep its baselines and its alarm.
"""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open

import rulkit
from rulkit.core import FeatureTable
from rulkit.data import Folder
from rulkit.methods import Forecast

STORED = Path(__file__).parent / "format1"
FORMAT3 = STORED.with_name("format3")
ANSWERS = json.loads((STORED / "answers.json").read_text())
EVERY = [
    pytest.param(path.parent, name, rows, id=f"{path.parent.name}-{name}")
    for path in sorted(STORED.parent.glob("format*/answers.json"))
    for name, rows in json.loads(path.read_text()).items()
    if name not in ("forecast", "builtin")
]


def snapshot(number):
    """Growing impacts, over noise from the generator whose stream NumPy never changes."""
    noise = np.random.RandomState(number).standard_normal((2, 256))
    ringing = np.sin(np.arange(256) % 128 * 0.9) * np.exp(-0.05 * (np.arange(256) % 128))
    return noise * (0.3 + 0.004 * number) + np.outer([1, 0.7], ringing) * 0.25 * max(0, number - 14)


@pytest.mark.parametrize(("folder", "name", "answers"), EVERY)
def test_stored_files_keep_their_answers(folder, name, answers, device):
    model = rulkit.load(name if name == "builtin" else folder / f"{name}.safetensors", device.type)
    monitor = model.restore_monitor(folder / f"{name}-monitor.safetensors")
    rel = 2e-5 if device.type == "cpu" else 1e-2
    for number, expected in enumerate(answers, 21):
        close = {k: pytest.approx(v, rel=rel) for k, v in expected.items() if isinstance(v, float)}
        row = monitor.update(snapshot(number), 600 * number)
        assert {key: row[key] for key in expected} == expected | close


@pytest.mark.parametrize("name", ["elm", "health_states"])
def test_dated_files_without_a_start_keep_their_ages_and_answers(name, tmp_path):
    (tmp_path / "pump").mkdir()
    for number in range(1, 31):
        time = datetime(2024, 3, 1) + timedelta(seconds=600 * number)
        np.save(tmp_path / f"pump/{time:%Y-%m-%d_%H-%M-%S}.npy", snapshot(number).T)
    (tmp_path / "runs.csv").write_text("bearing,condition\npump,1\n")
    model = rulkit.load(STORED / f"{name}.safetensors", "cpu")
    outcome = model.predict(Folder(tmp_path, sample_rate=25600).open("pump")).columns()
    assert outcome["age_s"] == pytest.approx([600 * number for number in range(1, 31)])
    assert outcome["rul_s"][-1] == pytest.approx(ANSWERS[name][-1]["rul_s"], rel=2e-5)


def restored(folder, name):
    model = rulkit.load(name if name == "builtin" else folder / f"{name}.safetensors", "cpu")
    return model, model.restore_monitor(folder / f"{name}-monitor.safetensors")


def test_a_forecaster_of_format_1_keeps_its_alarm():
    _, monitor = restored(STORED, "forecast")
    rows = [monitor.update(snapshot(number), 600 * number) for number in range(21, 31)]
    assert (
        [row["alarm"] for row in rows] == [row["alarm"] for row in ANSWERS["forecast"]] == [1] * 10
    )
    assert all(row["rul_s"] > 0 for row in rows)


@pytest.mark.parametrize("name", ["forecast", "builtin"])
def test_a_forecaster_of_format_2_keeps_its_baselines_and_goes_on(name, tmp_path):
    folder = STORED.with_name("format2")
    model, monitor = restored(folder, name)
    assert model.method.alarm_at == Forecast().alarm_at
    monitor.save(tmp_path / "new.safetensors")
    monitor = model.restore_monitor(tmp_path / "new.safetensors")
    with safe_open(folder / f"{name}-monitor.safetensors", "pt") as file:
        key = next(key for key in list(file.keys()) if key.startswith("state.baseline#"))
        baseline = file.get_tensor(key)
    names, values = model.features(torch.tensor(snapshot(21)).float()[None], monitor.bearing)
    row = FeatureTable(monitor.bearing, torch.tensor([12600.0]).double(), names, values)
    torch.testing.assert_close(model.method.step(monitor.state, row)[0].baseline[:, 0], baseline)
    statuses = [
        monitor.update(snapshot(number), 600 * number)["status"] for number in range(21, 41)
    ]
    assert (statuses[0], statuses[-1]) == ("watch", "alarm")


def test_a_monitor_of_format_2_keeps_its_alarm_and_its_speeds():
    """It has seen 2 mm/s at 1,000 rpm and 4 mm/s at 2,000 rpm, and then 3 times that."""
    monitor = rulkit.load("builtin", "cpu").restore_monitor(
        STORED.with_name("format2") / "alarm-monitor.safetensors"
    )
    for hour, rpm in enumerate([1000, 1000, 1000, 2000, 2000, 2000], 301):
        row = monitor.update(
            {"rms [mm/s]": 0.006 * rpm + hour / 1e4, "speed [rpm]": rpm}, 3600 * hour
        )
        assert row["status"] == "alarm" and row["damage"] == pytest.approx(3, rel=0.15)


def test_an_alarm_of_format_2_is_not_taken_for_a_start():
    """Its snapshots have no unit, and have risen from a standard deviation of 0.4 to 1.6."""
    monitor = rulkit.load("builtin", "cpu").restore_monitor(
        STORED.with_name("format2") / "snapshot-alarm-monitor.safetensors"
    )
    random = np.random.default_rng(0)
    for hour in range(73, 78):
        assert monitor.update(random.normal(0, 1.6, (2, 2560)), 3600 * hour)["status"] == "alarm"


def trend_row(hour):
    """Two speeds, and 3 times the vibration from hour 81. The headings say nothing of the roles."""
    noise = 1 + 0.03 * np.random.RandomState(hour).standard_normal()
    rpm = 1000 + 1000 * (hour // 5 % 2)
    return {"K1": rpm / 500 * noise * (3 if hour > 80 else 1), "n": rpm, "Peak": 1 + hour / 5}


@pytest.mark.parametrize("name", ["forecast", "builtin"])
def test_a_monitor_of_format_3_keeps_its_alarm_and_the_roles_of_its_keys(name):
    """It has seen ``trend_row(1)`` to ``trend_row(100)``."""
    _, monitor = restored(FORMAT3, name)
    answers = json.loads((FORMAT3 / "answers.json").read_text())[name]
    for hour, expected in zip(range(101, 111), answers, strict=True):
        row = monitor.update(trend_row(hour), 3600 * hour)
        assert row["status"] == expected["status"] == "alarm" and row["rul_s"] > 0
        assert row["time"] == expected["time"]
        assert row["damage"] == pytest.approx(expected["damage"], rel=0.1)
    assert len(monitor.input_form.columns) == 1


def test_a_forecaster_of_format_3_reads_a_table_as_its_description_stated(tmp_path):
    lines = [",".join(map(str, [hour, *trend_row(hour).values()])) for hour in range(1, 111)]
    (tmp_path / "fan.csv").write_text("\n".join(["age_h,K1,n,Peak", *lines]))
    model = rulkit.load(FORMAT3 / "forecast.safetensors", "cpu")
    table = model.source(tmp_path / "fan.csv").open("fan")
    assert table.roles == {"rms": "vibration", "speed_rpm": "speed"}
    assert table.units["rms"] == "mm/s"
    assert model.predict(table).columns()["status"][-1] == "alarm"
