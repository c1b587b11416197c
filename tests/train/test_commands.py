"""Training and predicting as users do."""

import json
import logging
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

import rulkit
from rulkit import predict
from rulkit.data import SOURCES, write_fleet
from rulkit.errors import InputError
from rulkit.train.__main__ import main

COLUMNS = "model bearing age_s life_fraction rul_s rul_low_s rul_high_s state alarm note"
COLUMNS += " time running damage fault status reason action"
BASELINES = [
    "baselines.svr.C=[1,4]",
    "baselines.svr.gamma=1",
    "baselines.mlp.hidden=[3,5]",
    "baselines.mlp.epochs=30",
]


def run_predict(*arguments):
    with pytest.raises(SystemExit) as stop:
        predict.main([str(argument) for argument in arguments])
    return stop.value.code


def numbers(rows, column):
    return np.array([float(row[column] or "nan") for row in rows])


@pytest.fixture
def plant(tmp_path, tiny):
    root = write_fleet(tmp_path / "Pump (3)", tiny, {"simulated1_3": 0.2, "simulated2_1": 0.99})
    return root, [
        "data=folder",
        f"data.root='{root}'",
        "data.sample_rate=25600",
        "data.interval_s=600",
    ]


def test_the_two_commands(command, tiny_job, tiny, tmp_path, cache_dir, read_csv, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")  # A terminal may lack a letter.
    done = command(
        "rulkit.train", "+experiment=elm_grid", *tiny_job, f"cache_dir={cache_dir}", cwd=tmp_path
    )
    assert "clock" in done.stdout and "R?" in done.stdout
    assert "simulated" in done.stdout.splitlines()[-2]
    (run,) = tmp_path.glob("outputs/*/*")
    record = json.loads((run / "run.json").read_text())
    assert {"metrics.csv", "model.safetensors", "predictions.csv", "report.html"} <= set(
        record["files"]
    )
    assert record["versions"]["torch"] == torch.__version__
    metrics = read_csv(run / "metrics.csv")
    assert list(metrics[0])[:5] == ["model", "bearing", "mae", "rmse", "r2"]
    rows = [
        r
        for r in read_csv(run / "predictions.csv")
        if r["model"] == "elm" and r["bearing"] == "simulated1_1"
    ]
    error = numbers(rows, "life_fraction") - numbers(rows, "true_life_fraction")
    assert float(metrics[0]["mae"]) == pytest.approx(abs(error).mean())

    fleet, output = write_fleet(tmp_path / "fleet", tiny), tmp_path / "out.csv"
    options = ["--output", output, "--cache-dir", cache_dir, "--condition", "1"]
    command("rulkit.predict", run / "model.safetensors", fleet / "simulated1_2", *options)
    expected = rulkit.load(run / "model.safetensors").predict(tiny.open("simulated1_2")).prediction
    assert list(read_csv(output)[0]) == COLUMNS.split()
    np.testing.assert_allclose(
        numbers(read_csv(output), "life_fraction"), expected.life_fraction.cpu()
    )


def test_a_seed_gives_the_same_numbers(train, tiny_job):
    a, b, c = (
        train(*tiny_job, f"seed={seed}", folder=f"run{i}") for i, seed in enumerate([3, 3, 4])
    )
    a, b, c = ((run / "predictions.csv").read_text() for run in (a, b, c))
    assert a == b != c


@pytest.mark.parametrize("protocol", ["leave_one_out", "cross_condition", "paper"])
def test_compare(train, tiny_job, tiny, read_csv, protocol):
    run = train("+experiment=compare", f"protocol={protocol}", *tiny_job, *BASELINES)
    models = ["elm", "svr", "mlp"]
    optimistic = [f"{model} (optimistic)" for model in models if protocol == "paper"]
    assert [row["model"] for row in read_csv(run / "metrics.csv")[::6]] == [
        *optimistic,
        *models,
        "clock",
    ]
    chosen = read_csv(run / "parameters.csv")
    assert len({(r["bearing"], r["train"], r["n_features"]) for r in chosen[:18]}) == 6
    if protocol == "paper":
        assert not list(run.glob("*.safetensors"))
        assert {row["protocol"] for row in read_csv(run / "cases.csv")} == {"paper (optimistic)"}
    else:
        assert (
            rulkit.load(run / "model-mlp.safetensors").predict(tiny.open("simulated1_1")).model
            == "mlp"
        )


def test_a_fleet_in_service(train, plant, tmp_path, cache_dir, capsys, read_csv):
    root, data = plant
    run = train("+experiment=forecast", *data)
    assert sum(bool(row["rmse"]) for row in read_csv(run / "metrics.csv")) == 2 * 4
    (root / "simulated1_3").rename(root / "=1+1 [bold]")
    (root / "runs.csv").unlink()
    for path in root.glob("simulated2_2/*"):
        path.write_bytes(b"")
    capsys.readouterr()
    output = tmp_path / "fleet.csv"
    assert (
        run_predict(run / "model.safetensors", root, "--output", output, "--cache-dir", cache_dir)
        == 1
    )
    out, err = capsys.readouterr()
    assert "simulated2_2" in err
    assert out.rindex("ALARM") < out.index("=1+1 [bold]")
    last = {row["bearing"]: row for row in read_csv(output)}
    assert len(last) == 5
    assert (last["'=1+1 [bold]"]["alarm"], last["simulated2_1"]["alarm"]) == ("0", "1")
    assert "Could not be read" in output.with_suffix(".html").read_text()


@pytest.mark.parametrize("experiment", ["elm_grid", "health_states", "forecast"])
def test_ready_made_features(train, fleet, tiny_job, tmp_path, read_csv, experiment):
    lines = ["Bearing;Age_s;Level dB;Kurtosis"]
    for table in fleet()[:3]:
        values = table.columns(["ch0_rms", "ch0_kurtosis"]).tolist()
        for age, (rms, kurtosis) in zip(table.age_s.tolist(), values, strict=True):
            lines.append(f"{table.bearing.name};{age:.0f};{20 * np.log10(rms):.5f};{kurtosis:.5f}")
    path = tmp_path / "trends.csv"
    path.write_text("\n".join(lines).replace(".", ","))
    grid = ["data.failed=all", *(tiny_job[3:5] if experiment == "elm_grid" else [])]
    model = (
        train(f"+experiment={experiment}", "data=table", f"data.root={path}", *grid)
        / "model.safetensors"
    )
    path.write_text(
        path.read_text().replace("Kurtosis", "Kurtosis;New", 1).replace("\n", ";\n") + ";"
    )
    path.write_text(path.read_text().replace("New;", "New", 1))
    assert run_predict(model, path, "--output", tmp_path / "out.csv") == 0
    monitor = rulkit.load(model).monitor()
    for line in lines[1 : len(fleet()[0]) + 1]:
        age, level, kurtosis = map(float, line.split(";")[1:])
        last = monitor.update({"Level dB": level, "kurtosis": kurtosis}, age)
    row = read_csv(tmp_path / "out.csv")[len(fleet()[0]) - 1]
    assert last["life_fraction"] == pytest.approx(float(row["life_fraction"]))


def test_a_key_outranks_the_description_as_an_option_of_predict_does(train, tmp_path, capsys):
    lives = {"a": 30, "b": 40, "c": 50}
    rows = [f"{name},{60 * row},{1 + row / n}" for name, n in lives.items() for row in range(1, n)]
    (path := tmp_path / "trend.csv").write_text("\n".join(["bearing,age_s,rms", *rows]))
    (tmp_path / "trend.rulkit.toml").write_text('failed = "all"')
    (other := tmp_path / "other.toml").write_text('failed = "none"')
    for keys, failed in [
        ([], 3),
        ([f"data.description={other}"], 0),
        ([f"data.description={other}", "data.failed=all"], 3),
    ]:
        train("+experiment=forecast", "data=table", f"data.root={path}", *keys)
        assert f"Bearings: {failed} failed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("method.k=500", "k=500"),
        ("method.k=abc", "method.k=abc"),
        ("+method.kk=1", "method: LifeFraction got an unexpected keyword argument 'kk'"),
        ("model.C=[0]", "C=0: expected a positive"),
        ("method.search_trials=null", "method.search_trials=None"),
        ("method.rank_sigma=wide", "method.rank_sigma=wide"),
        ("features.channels=5", r"features.channels=\[5\]"),
        ("trials=0", "trials=0"),
        ("seed=1.5", "seed=1.5"),
        ("device=cuda:99", "device=cuda:99"),
        ("data.end_of_life=30g", "data.end_of_life=30g"),
        ("data.bearings_per_condition=1", "too few bearings"),
        ("protocol=challenge", "needs data=pronostia"),
    ],
)
def test_bad_settings_leave_no_output(train, tiny_job, tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        train(*tiny_job, override)
    assert not list(tmp_path.glob("run/*"))


@pytest.mark.parametrize("override", ["data=xjtu", "data=nothing", "sed=1", "data.root=Pump (3)"])
def test_a_mistake_gets_no_traceback(tmp_path, monkeypatch, capsys, override):
    monkeypatch.chdir(tmp_path)
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", [])  # Hydra replaces them.
    monkeypatch.setattr(root, "level", root.level)
    with pytest.raises(SystemExit, match=r"^error: "):
        main([override])
    assert capsys.readouterr() == ("", "")


def test_a_class_that_is_no_source_is_refused(train):
    with pytest.raises(InputError, match=r"data\._target_: Clock is not a Source"):
        train("data._target_=rulkit.methods.Clock")


@pytest.mark.parametrize("name", SOURCES)
def test_a_data_config_has_its_readers_defaults(name):
    config = OmegaConf.load(Path(__file__).parents[2] / f"conf/data/{name}.yaml")
    defaults = {
        f.name: f.default
        for f in fields(SOURCES[name])
        if f.name not in ("url", "cache_dir", "remembered")
    }
    assert config.pop("_target_") == f"rulkit.data.{SOURCES[name].__name__}"
    assert dict(config) == defaults | {"name": name, "end_of_life": "last_file"}


def test_the_paper_protocol_on_xjtu(train, real_data, read_csv):
    run = train("+experiment=elm_paper", "data=xjtu", f"data.root={real_data}/xjtu")
    r2 = {
        c["train"]: float(c["r2"]) for c in read_csv(run / "cases.csv") if c["test"] == "Bearing1_1"
    }
    assert r2 == pytest.approx({"Bearing1_2": 0.498, "Bearing1_3": 0.849}, abs=0.15)
    assert len(read_csv(run / "predictions.csv")) == 3 * (90 + 73 + 148)


def test_the_challenge_never_needs_the_whole_lives(train, real_data, tiny_job, tmp_path, read_csv):
    for part in ("Learning_set/Bearing3_1", "Test_set/Bearing3_3"):
        (tmp_path / "data" / part).parent.mkdir(parents=True)
        (tmp_path / "data" / part).symlink_to(real_data / "pronostia" / part)
    (tmp_path / "data/Full_Test_Set/Bearing3_3").mkdir(parents=True)
    (tmp_path / "data/Full_Test_Set/Bearing3_3/acc_00001.csv").write_text("unreadable")
    run = train("data=pronostia", f"data.root={tmp_path}/data", "protocol=challenge", *tiny_job[3:])
    _, clock = read_csv(run / "metrics.csv")
    assert (clock["bearing"], clock["true_rul_s"]) == ("Bearing3_3", "820.0")
    assert read_csv(run / "predictions.csv")[-1]["true_rul_s"] == "820.0"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["+experiment=forecast", "model=svr"], "model: nothing reads"),
        (["+experiment=forecast", "trials=3"], "trials: nothing reads"),
        (["+experiment=compare", "baselines.svr.max_rows=7"], "set method.max_rows"),
    ],
)
def test_a_setting_without_effect_is_refused(train, overrides, message):
    with pytest.raises(InputError, match=message):
        train(*overrides)


def test_a_folder_holds_one_jobs_results(train, plant, tiny_job):
    root, data = plant
    run = train(*tiny_job[3:], *data)
    away = root.rename(root.with_name("away"))
    with pytest.raises(InputError, match="no such file"):
        train(*tiny_job[3:], *data, resume=True)
    assert (run / "run.json").exists()
    away.rename(root)
    train(*tiny_job[3:], *data, "protocol=paper")
    assert not (run / "model.safetensors").exists()
    with pytest.raises(InputError, match="k=999"):
        train(*tiny_job[3:], *data, "method.k=999")
    assert json.loads((run / "run.json").read_text())["config"]["protocol"]["name"] == "paper"
    assert (run / "metrics.csv").exists()


def test_a_bearing_without_a_shaft_speed_costs_only_the_fault_features(train, plant, read_csv):
    root, data = plant
    rows = [f"simulated2_{i},{rpm},yes" for i, rpm in enumerate([1500, 1500, ""], 1)]
    (root / "runs.csv").write_text("\n".join(["bearing,shaft_rpm,failed", *rows]))
    run = train("+experiment=health_states", *data, "data.geometry=[9,8,39,0]", "method.C=1")
    assert len(rulkit.load(run / "model.safetensors").method.feature_names) == 2 * (2 * 29 + 2)
