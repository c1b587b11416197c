from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import rulkit
from rulkit.errors import InputError
from rulkit.evaluation.screening import TrainingRange
from rulkit.extraction import FeatureSet
from rulkit.methods import Forecast
from rulkit.methods.by_condition import ByCondition
from rulkit.serving.model import Model


@pytest.fixture
def fitted(fleet, tiny):
    def model(name, method):
        tables = fleet(name)[1:]
        method = ByCondition(method) if method.per_condition else method
        features = FeatureSet(name, [0] if name == "time" else None)
        return Model.of(method.fit(tables), features, tiny, tables)

    return model


@pytest.fixture
def model(fitted):
    return fitted("trend", Forecast())


@pytest.fixture
def run(tiny):
    return tiny.open("simulated1_1")


def changed(run, change):
    return replace(run, read=lambda indices: change(run.read(indices)).astype(np.float32))


def test_a_saved_model_predicts_the_same(fitted, recipe, run, tmp_path, device, assert_same):
    model = fitted(*recipe)
    model.save(tmp_path / "model.safetensors")
    expected = model.predict(run).prediction
    assert expected.rul_s[-1].isfinite()
    loaded = rulkit.load(tmp_path / "model.safetensors", device.type).predict(run).prediction
    assert loaded.rul_s.device.type == device.type
    rtol, atol = (0, 0) if device.type == "cpu" else (1e-2, 1e-3)
    assert_same(loaded, expected, rtol=rtol, atol=atol, check_device=False)


def test_the_monitor_gives_the_batch_numbers_across_a_restart(fitted, recipe, run, tmp_path):
    model = fitted(*recipe)
    model.save(tmp_path / "model")
    batch = model.predict(run).columns()
    monitor = model.monitor("simulated1_1", condition="1")
    for row, (snapshot, age_s) in enumerate(
        zip(run.read(range(len(run.age_s))), run.age_s, strict=True)
    ):
        if row == 17:
            monitor.save(tmp_path / "state")
            monitor = rulkit.load(tmp_path / "model", "cpu").restore_monitor(tmp_path / "state")
        expected = {name: cells[row] for name, cells in batch.items()}
        close = {k: pytest.approx(v, rel=1e-4) for k, v in expected.items() if isinstance(v, float)}
        answer = monitor.update(snapshot, age_s)
        assert {key: answer[key] for key in expected} == expected | close


def test_the_monitor_refuses_and_goes_on(model, fitted, elm, run, tmp_path):
    monitor, (first, second) = model.monitor(), run.read([0, 1])
    monitor.update(first, 600)
    for snapshot, age_s, message in [
        (second, 600, "age after 600"),
        (second, float("nan"), "age_s=nan"),
        (second.T, 1200, r"expected \(channels, samples\)"),
        (second[0], 1200, "1 channels, but the model has 2"),
        (second, 1.7e9, "a Unix time"),
        ("text", 1200, "expected numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            monitor.update(snapshot, age_s)
    untroubled = model.monitor()
    untroubled.update(first, 600)
    assert monitor.update(second, 1200) == untroubled.update(second, 1200)
    monitor.save(tmp_path / "state")
    with pytest.raises(InputError, match="belongs to another model"):
        fitted("time", elm).restore_monitor(tmp_path / "state")


@pytest.mark.parametrize("gain", [9.81, 1 / 9.81, 1000])
def test_another_unit_is_flagged_and_not_answered(model, run, gain):
    assert not any(model.predict(run).notes)
    outcome = model.predict(changed(run, lambda x: x * gain))
    assert all("outside the training range" in note for note in outcome.notes[:20])
    assert outcome.prediction.rul_s[:20].isnan().all()
    assert outcome.prediction.rul_s[~outcome.prediction.alarm].isnan().all() or gain < 1


def test_dead_and_clipped_channels_are_named(model, run):
    outcome = model.predict(changed(run, lambda x: x.clip(-0.4, 0.4) * [[1], [0]]))
    assert set(outcome.notes) == {"channel 1 dead; channel 0 clipped"}
    assert outcome.prediction.rul_s.isfinite().all()


def test_another_kind_of_recording_is_refused(model, run):
    with pytest.raises(InputError, match="20000 Hz, but the model has 25600 Hz"):
        model.predict(replace(run, bearing=replace(run.bearing, sample_rate=2e4)))
    with pytest.raises(InputError, match="1 channels, but the model has 2"):
        model.predict(changed(run, lambda x: x[:, :1]))


def test_a_damaged_model_file_is_named(model, tmp_path):
    path = tmp_path / "model.safetensors"
    model.save(path)
    whole = path.read_bytes()
    for content in (b"", b"text", whole[:-9], whole[:-1] + bytes([whole[-1] ^ 1])):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"model\.safetensors: damaged"):
            rulkit.load(path)
    path.write_bytes(whole)
    with safe_open(path, "pt") as file:
        about = file.metadata()
    for metadata, message in (
        ({}, "not a rulkit model"),
        (about | {"format_version": "9"}, "upgrade"),
    ):
        save_file({"x": torch.ones(1)}, tmp_path / "other", metadata)
        with pytest.raises(InputError, match=message):
            rulkit.load(tmp_path / "other")
    with pytest.raises(InputError, match="no such model file"):
        rulkit.load(tmp_path / "absent")


def test_another_snapshot_length_stops_the_papers_features_only(model, fitted, elm, run):
    short = changed(run, lambda x: x[..., :128])
    outcome = fitted("time", elm).predict(short)
    assert set(outcome.notes) == {"128 samples, but trained on 256"}
    assert outcome.prediction.rul_s.isnan().all()
    assert model.predict(short).prediction.rul_s.isfinite().all()


def edited(run, gains):
    return replace(run, read=lambda i: (run.read(i) * gains[list(i), None, None]).astype("f4"))


@pytest.mark.parametrize("idle", [0, 3])
def test_an_idle_snapshot_does_not_hide_another_unit(model, run, idle):
    gains = np.full(len(run.age_s), 9.81)
    gains[idle] = 1
    assert model.predict(edited(run, gains)).prediction.rul_s[4:15].isnan().all()


def test_an_alarm_outlives_its_sensors(model, run):
    gains = np.ones(len(run.age_s))
    gains[-10:] = 3
    gains[-4:] = 0
    outcome = model.predict(edited(run, gains))
    assert outcome.prediction.alarm[-5:].all()
    assert outcome.notes[-1] == "channel 0, channel 1 dead"


def test_the_range_of_ready_made_columns(fleet):
    def trends(table, trips=0.0):
        level = table.columns(["ch0_rms"])
        values = torch.cat([level, torch.full_like(level, trips)], 1)
        return replace(table, names=("velocity", "trips"), values=values, signal=None)

    tables = [trends(table) for table in fleet()]
    tables[0].values[9, 0] = 0  # One dropout.
    levels, test = TrainingRange.of(tables, tables[0].names), trends(fleet()[1], trips=1.0)
    test.values[20:, 0] = 0
    withheld, notes, _ = levels.step(None, test, torch.zeros(len(test), dtype=torch.bool))
    assert withheld.tolist() == [row >= 20 for row in range(len(test))]
    assert notes[-1] == "velocity outside the training range"


def test_a_condition_is_matched_in_any_case(model, caplog):
    model = replace(model, bearings=[replace(b, condition="High") for b in model.bearings])
    assert model.monitor(condition="high").bearing.condition == "High"
    model.monitor(condition="hihg")
    assert "'hihg' is none of the model's ['High']" in caplog.text
