"""scikit-learn's regressors and XGBoost are scored, saved and served through one adapter."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import rulkit
from rulkit.errors import InputError
from rulkit.methods import Estimator
from rulkit.methods.neural import Inputs
from rulkit.testing import check_method


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), SVR()),
        RandomForestRegressor(3),
        GradientBoostingRegressor(n_estimators=3),
        HistGradientBoostingRegressor(max_iter=3),
        KNeighborsRegressor(algorithm="kd_tree"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_it_keeps_the_contract(fleet, estimator):
    check_method(Estimator(estimator, validate=False), tables=fleet("trend")[:3])


def by_sklearn(train, test):
    scaling = Inputs().fit(train)
    *x, tested = (scaling(table, {})[0].double().numpy() for table in (*train, test))
    y = np.concatenate([table.life_fraction for table in train])
    return Ridge().fit(np.concatenate(x), y).predict(tested).clip(0, 1)


def test_its_answers_and_validation_error_are_those_of_the_estimator(fleet):
    test, *train = fleet("trend")[:4]
    fit = Estimator(Ridge()).fit(train)
    np.testing.assert_allclose(fit.predict(test).life_fraction, by_sklearn(train, test))
    errors = []
    for kept, (held,) in LeaveOneGroupOut().split(train, groups=range(3)):
        found = by_sklearn([train[i] for i in kept], train[held])
        miss = found - train[held].life_fraction.numpy()
        errors.append(np.sqrt(np.mean(miss**2)))
    assert fit.validation_error == pytest.approx(np.mean(errors))
    assert not hasattr(fit.estimator, "coef_")


def test_the_seed_decides_a_forest(fleet):
    test, *train = fleet("trend")[:3]
    first, again, other = (
        Estimator(RandomForestRegressor(3), validate=False, seed=seed).fit(train).predict(test)
        for seed in (0, 0, 1)
    )
    assert torch.equal(first.rul_s, again.rul_s)
    assert not torch.equal(first.rul_s, other.rul_s)


@pytest.mark.parametrize("estimator", [Ridge, "Ridge", StandardScaler()])
def test_anything_but_a_regressor_is_refused(estimator):
    with pytest.raises(InputError, match="expected a regressor"):
        Estimator(estimator)


def test_xgboost_is_scored_saved_and_served(train, tiny, read_csv):
    pytest.importorskip("xgboost")
    data = "data.min_snapshots=30", "data.max_snapshots=50", "data.samples=256", "features=trend"
    method = "method=xgboost", "+method.estimator.n_estimators=5", "method.target=capped"
    folder = train(*data, *method, "cap_s=6000")
    ours, *_, clock = read_csv(folder / "metrics.csv")
    assert (ours["model"], clock["model"]) == ("XGBRegressor", "clock")
    assert 0 < float(ours["validation_error"]) < 0.5
    assert 0 < float(ours["rmse_capped"]) < float(ours["rmse"])
    assert float(clock["rmse_capped"]) > 0
    with pytest.raises(InputError, match=r"needs xgboost\.core\.Booster"):
        rulkit.load(folder / "model.safetensors", "cpu")
    model = rulkit.load(folder / "model.safetensors", "cpu", trusted=["xgboost"])
    run = tiny.open(tiny.names()[0])
    batch, monitor = model.predict(run).prediction, model.monitor(sample_rate=25600)
    assert batch.rul_s.max() <= 6000
    for row, snapshot in enumerate(run.read(range(5))):
        served = monitor.update(snapshot, age_s=float(run.age_s[row]))
        assert served["rul_s"] == pytest.approx(float(batch.rul_s[row]))
