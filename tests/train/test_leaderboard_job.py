"""``+experiment=leaderboard``, the other protocols, and settings that nothing reads."""

import importlib
import json
import sys

import pandas as pd
import pytest

from rulkit.errors import InputError
from rulkit.evaluation.leaderboard import leaderboard
from rulkit.methods import Forecast
from rulkit.methods.forecast.damaged import DamageLaw

BOARD = "+experiment=leaderboard"
QUICK = [
    *("methods.elm.model.C=[1,64]", "methods.elm.model.hidden=[10,30]"),
    *("methods.svr.model.C=[1]", "methods.svr.model.gamma=[1]"),
    *("methods.mlp.model.epochs=5", "methods.mlp.model.hidden=[3]"),
    *("methods.health_states.method.C=[1]", "methods.health_states.method.gamma=[1]"),
    "trainer.max_epochs=1",
]
MINE = """
from dataclasses import dataclass

import torch

from rulkit.methods import Method, PooledClock, Prediction

FITS, KILL_AT = [], [None]


@dataclass
class Counted(PooledClock):
    def fit(self, tables):
        if len(FITS) == KILL_AT[0]:
            raise KeyboardInterrupt
        FITS.append(tables[0].names)
        return super().fit(tables)


@dataclass
class Pretrained(Method):
    checkpoint: str = "default.txt"

    def fit(self, tables):
        FITS.append(self.checkpoint)
        with open(self.checkpoint) as file:
            self.life_s = float(file.read())

    def step(self, state, rows):
        return Prediction(rows.age_s / self.life_s, self.life_s - rows.age_s), state


class Broken(PooledClock):
    def fit(self, tables):
        return 1 / 0


class Net(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.head = torch.nn.Linear(features, 1)

    def forward(self, x):
        return self.head(x[:, -1])[:, 0].sigmoid()
"""


@pytest.fixture
def small(tiny_job):
    return tiny_job[:3]


@pytest.fixture
def student(tmp_path, monkeypatch):
    (tmp_path / "student.py").write_text(MINE + f"# {tmp_path}")
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("student")
    del sys.modules["student"]


def record(run):
    return json.loads((run / "run.json").read_text())


def test_every_method_gets_a_row_and_the_same_snapshots(train, small, student):
    own = "+methods.MyNet.network._target_=student.Net"
    run = train(BOARD, *small, *QUICK, own, "protocol=cross_condition")
    rows = pd.read_csv(run / "predictions.csv")
    snapshots = {m: own[["bearing", "age_s"]].values.tolist() for m, own in rows.groupby("model")}
    assert len(snapshots) == 12 and all(own == snapshots["clock"] for own in snapshots.values())
    rows["error"] = (rows.life_fraction - rows.true_life_fraction) ** 2
    rmse = (rows.groupby(["model", "bearing"]).error.mean() ** 0.5).groupby("model").mean()
    lines = [line.split(" | ") for line in (run / "summary.md").read_text().splitlines()[2:-2]]
    cells = {line[0][2:]: line[1] for line in lines}
    assert len(cells) == 14 and cells["Threshold rule"] == "–"
    for model, name in {"mlp": "ANN", "health_states": "Health states", "MyNet": "MyNet"}.items():
        assert cells[name].strip("*†") == f"{rmse[model]:.3f}"
    assert [cell for cell in cells.values() if "**" in cell] == [f"**{rmse.min():.3f}**"]


def test_the_forecaster_starts_from_no_law_that_saw_the_public_rigs(train, small, fleet):
    def factors(*overrides):
        rows = pd.read_csv(train(BOARD, *small, "only=[forecast]", *overrides) / "metrics.csv")
        return rows[rows.model == "forecast"].rul_factor.tolist()

    blank = leaderboard({"forecast": Forecast(prior=DamageLaw())}, fleet("trend")).of("forecast")
    expected = pytest.approx([outcome.metrics["rul_factor"] for outcome in blank], nan_ok=True)
    assert factors() == expected
    assert factors("~methods.forecast.method.prior") != expected


def test_it_resumes_and_a_finished_method_is_not_fitted_again(train, small, student):
    job = [BOARD, *small, "+methods.a.method._target_=student.Counted", "+methods.a.features=time"]
    student.KILL_AT[0] = 4
    with pytest.raises(KeyboardInterrupt):
        train(*job, "only=[a]")
    student.KILL_AT[0] = None
    train(*job, "only=[a]")
    run = train(*job, "only=[threshold,a]", folder="elsewhere")
    assert len(student.FITS) == 6 and len(student.FITS[0]) == 60
    assert set(pd.read_csv(run / "metrics.csv").model) == {"a", "threshold", "clock"}


@pytest.mark.parametrize("named_by", ["+methods.a.method.checkpoint=life.txt", "seed=0"])
def test_a_fit_is_void_once_its_checkpoint_changes(
    train, small, student, tmp_path, monkeypatch, capsys, named_by
):
    def life_s(*more):
        own = "+methods.a.method._target_=student.Pretrained", named_by
        rows = pd.read_csv(train(BOARD, *small, *own, "only=[a]", *more) / "predictions.csv")
        return rows.age_s[0] + rows.rul_s[0], "Reused 6 fits" in capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    checkpoint = tmp_path / ("default.txt" if named_by == "seed=0" else "life.txt")
    checkpoint.write_text("50000")
    assert [life_s(), life_s()] == [(50000, False), (50000, True)]
    checkpoint.write_text("70000")
    assert life_s() == (70000, False)
    assert life_s("refit=true") == (70000, False)
    assert len(student.FITS) == 3 * 6


def test_a_fit_is_void_once_a_helper_module_changes(train, small, student, tmp_path):
    for edits in range(2):
        (tmp_path / "helper.py").write_text(f"EDITS = {edits}")
        importlib.reload(student)
        train(BOARD, *small, "+methods.a.method._target_=student.Counted", "only=[a]")
        assert len(student.FITS) == 6


def test_a_method_that_breaks_costs_the_others_nothing(train, small, student, tmp_path):
    with pytest.raises(InputError, match="results are written, but b broke with ZeroDivision"):
        train(BOARD, *small, "+methods.b.method._target_=student.Broken", "only=[b,pooled_clock]")
    table = (tmp_path / "run/summary.md").read_text()
    assert "| Pooled clock |" in table and "Not run: b (ZeroDivisionError" in table


def test_another_rig_is_tested_on_snapshots_of_the_training_length(train, small):
    other = ["+test_data=simulated", "test_data.seed=7", "test_data.samples=512"]
    other += [key.replace("data.", "test_data.") for key in small[:2]]
    run = train(BOARD, *small, *other, *QUICK[:2], "only=[elm]")
    assert record(run)["protocol"] == "cross_dataset"
    assert pd.read_csv(run / "metrics.csv").answered.min() > 0.9
    run = train(BOARD, *small, *other, "test_data.channels=1", "only=[elm,pooled_clock]")
    assert "data has 2 channels at 25600 Hz" in record(run)["absent"]["elm"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["+anything=1"], "anything: nothing reads"),
        (["+logger=csv"], "trainer: nothing reads"),
        (["+network=gru"], "network: nothing reads"),
        (["+test_data=simulated", "protocol=k_fold"], "test_data: nothing reads"),
        (["protocol=cross_dataset"], "needs \\+test_data"),
        (["+experiment=forecast", "model.C=[1]"], "model: nothing reads"),
        (["+cost.repair=1"], "cost: .* unexpected keyword argument 'repair'"),
        ([BOARD, "method.k=5"], "method: nothing reads"),
        ([BOARD, "only=[forecast]", "+logger=csv"], "trainer: nothing reads"),
        ([BOARD, "only=[gru]", "+methods.Net.network._target_=a.Net"], "Net is not in only"),
        ([BOARD, "only=[gru]", "methods.elm.model.max_rows=9"], "elm is not in only"),
        ([BOARD, "+neural.window=3"], "methods.gru: .* no other key"),
        ([BOARD, "+trainer.max_epoch=3"], "trainer.max_epoch: no such"),
        ([BOARD, "only=[lstm]"], "only: there is no lstm"),
        ([BOARD, "+methods.elm.window=3"], "methods.elm: .* no other key"),
        ([BOARD, "+methods.x.features=time"], "methods.x: expected a method._target_"),
    ],
)
def test_a_setting_that_nothing_reads_is_an_error(train, small, overrides, message):
    with pytest.raises(InputError, match=message):
        train(*small, *overrides)


@pytest.mark.parametrize("setting", ["features=spectrum", "methods.elm.features.channels=[1]"])
def test_a_table_takes_no_feature_set(train, setting):
    with pytest.raises(InputError, match="a table's columns are its features"):
        train(BOARD, "data=table", "data.root=any.csv", setting)


def test_a_leaders_settings_are_read_by_the_method_beside_it(train, small):
    assert not record(train(BOARD, *small, *QUICK[:4], "only=[svr]"))["absent"]


def test_a_setting_that_is_linked_to_is_read(train, small):
    run = train(*small, "method=threshold", "+level=3", "method.factor=${level}", "cost.failure=4")
    assert "A failure costs 4 planned" in (run / "summary.tex").read_text()
