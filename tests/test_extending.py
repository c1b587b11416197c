"""Users' own classes, from the manual's page on them."""

import importlib
import json
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import rulkit
from rulkit import predict
from rulkit.errors import InputError
from rulkit.evaluation.protocols import leave_one_out

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text("utf-8")
SKLEARN, XGBOOST, METHOD, FEATURES, SOURCE, PROTOCOL, PREDICT = (
    [word for word in shlex.split(line) if not word.startswith("hydra.")]
    for line in re.findall(r"^    python -m \S+ (.*)", PAGE, re.MULTILINE)
)
UNSAVEABLE = """
@dataclass
class Unsaveable(Ridge):
    def fit(self, tables):
        self.link = lambda x: x
        return super().fit(tables)
"""


@pytest.fixture
def mine(tmp_path, monkeypatch, tiny):
    """The page's module and the files that it reads, in the current folder."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
    (tmp_path / "mine.py").write_text(code + UNSAVEABLE)
    (tmp_path / "stacks").mkdir()
    for name in tiny.names()[:3]:
        run = tiny.open(name)
        np.save(tmp_path / f"stacks/{name}.npy", run.read(range(len(run.age_s))))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module("mine")
    sys.modules.pop("mine", None)


@pytest.mark.parametrize(
    ("line", "model"),
    [
        (SKLEARN, "SVR"),
        (XGBOOST, "XGBRegressor"),
        (["method=xgboost", "features=trend", "protocol=cross_condition"], "XGBRegressor"),
    ],
)
def test_the_ready_adapters(train, tiny_job, read_csv, line, model):
    rows = read_csv(train(*line, *tiny_job[:3], "method.validate=false") / "metrics.csv")
    assert {row["model"] for row in rows} == {model, "clock"}


def test_the_method_keeps_the_contract_and_gets_its_setting(mine, train, tiny_job, read_csv):
    mine.test_ridge()
    run = train(*METHOD, *tiny_job[:3])
    assert {row["model"] for row in read_csv(run / "metrics.csv")} == {"Ridge", "clock"}
    model = rulkit.load(run / "model.safetensors", trusted=[mine.Ridge])
    assert model.method.penalty == pytest.approx(0.1)


def test_all_of_them_are_saved_and_served_only_when_trusted(mine, train, read_csv, cache_dir):
    run = train(*SOURCE)
    source = mine.Stacks("stacks")
    model = rulkit.load(run / "model.safetensors", trusted=["mine"])
    expected = model.predict(source.open("simulated1_1")).prediction.rul_s
    del sys.modules["mine"]
    with pytest.raises(InputError, match=r"--trust mine\.Quantiles mine\.Ridge"):
        rulkit.load(run / "model.safetensors")
    assert "mine" not in sys.modules
    with pytest.raises(InputError, match=r"--trust mine\.Stacks"):
        rulkit.load(run / "model.safetensors", trusted=[mine.Ridge, mine.Quantiles]).source(".")
    with pytest.raises(SystemExit, match=r"^0$"):
        predict.main([*PREDICT, "--cache-dir", str(cache_dir)])
    served = [float(r["rul_s"]) for r in read_csv(Path("rows.csv")) if r["bearing"][-1] == "1"]
    np.testing.assert_allclose(served, expected.cpu())


def test_an_edited_feature_is_extracted_again_and_its_job_rerun(mine, train, tiny_job):
    def weights():
        run = train(*FEATURES, *tiny_job[:3], resume=True)
        return rulkit.load(run / "model.safetensors", trusted=["mine"]).method.weights

    before, file = weights(), Path("mine.py")
    file.write_text(file.read_text().replace("x.abs().quantile", "x.square().quantile"))
    importlib.reload(mine)
    assert not torch.allclose(weights(), before)


def test_the_protocol(mine, train, tiny_job, read_csv):
    rows = read_csv(train(*PROTOCOL, *tiny_job[:3]) / "metrics.csv")
    assert {row["bearing"] for row in rows} == {"simulated2_1", "simulated2_2", "simulated2_3"}


def test_a_model_that_cannot_be_saved_costs_no_results(mine, train, tiny_job, tmp_path):
    with pytest.raises(InputError, match=r"results are written.*method\.link: a lambda"):
        train("method._target_=mine.Unsaveable", *tiny_job[:3])
    files = json.loads((tmp_path / "run/run.json").read_text())["files"]
    assert {"metrics.csv", "predictions.csv", "report.html"} <= set(files)
    assert "model.safetensors" not in files


def test_a_typed_setting_that_the_class_lacks_is_refused(mine, train):
    with pytest.raises(InputError, match=r"method: .* unexpected keyword argument 'k'"):
        train("method._target_=mine.Ridge", "method.k=10")


def test_variants_of_one_method_stay_apart(mine, fleet):
    variants = [mine.Ridge(1.0), mine.Ridge(9.0), mine.Ridge(9.0)]
    result = leave_one_out(variants, fleet("trend"))
    labels = ["Ridge (penalty=1.0)", "Ridge (penalty=9.0)", "Ridge (penalty=9.0) #2"]
    assert list(result.final) == list(result.means())[:3] == labels


def test_a_method_that_looks_ahead_is_refused(mine, fleet):
    class Cheat(mine.Ridge):
        def step(self, state, rows):
            return mine.Prediction(rows.age_s / rows.age_s[-1], rows.age_s[-1] - rows.age_s), state

    with pytest.raises(InputError, match="Cheat looks ahead"):
        leave_one_out([Cheat()], fleet("trend"))


def test_the_test_bearings_columns_do_not_shape_its_fit(mine, fleet):
    test, *others = fleet("trend")
    narrow = replace(test, names=test.names[1:], values=test.values[:, 1:])
    whole, cut = (leave_one_out([mine.Ridge()], [t, *others]).outcomes[0] for t in (test, narrow))
    assert torch.equal(cut.fit.weights, whole.fit.weights)
    assert cut.prediction.rul_s.isnan().all()
    assert cut.notes[0] == "lacks the features ch0_band0_rms"


def test_rows_with_gaps_are_passed_over(mine, fleet):
    tables = [replace(table, values=table.values.clone()) for table in fleet("trend")]
    for table in tables:
        table.values[[0, 9, -1], 2] = torch.nan
    outcome = leave_one_out([mine.Ridge()], tables).outcomes[0]
    kept = [table.values.isfinite().all(1) for table in tables]
    clean = [replace(t[k], life_s=float(t.age_s[-1])) for t, k in zip(tables, kept, strict=True)]
    expected = mine.Ridge().fit(clean[1:]).predict(clean[0]).rul_s
    torch.testing.assert_close(outcome.prediction.rul_s[kept[0]], expected)
    assert outcome.prediction.rul_s[~kept[0]].isnan().all()


def test_what_serving_withholds_is_not_scored(mine, fleet):
    test, *others = fleet("trend")
    loud = replace(test, signal=test.signal | {"std": test.signal["std"] * 1000})
    outcome = leave_one_out([mine.Ridge()], [loud, *others]).outcomes[0]
    assert outcome.metrics["answered"] == 0
    assert "outside the training range" in outcome.notes[0]
