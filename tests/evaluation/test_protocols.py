from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import MinMaxScaler

from rulkit.errors import InputError
from rulkit.evaluation.challenge import FALLBACK, challenge
from rulkit.evaluation.paper import paper
from rulkit.evaluation.protocols import cross_condition, leave_one_out
from rulkit.methods import Forecast, HealthStates
from rulkit.methods.folds import inner_folds, thinned
from rulkit.models.elm import hidden_layer
from rulkit.selection import rrelieff


def running(table, rows):
    return replace(table[:rows], bearing=replace(table.bearing, failed=False))


def trained_on(result, model):
    return {
        o.table.bearing.name[-3:]: [name[-3:] for name in o.trained_on]
        for o in result.outcomes
        if o.model == model
    }


def by_sklearn(train, test, count, C, width, own_range=False):
    """Paper 1's pipeline for one grid point."""
    x = np.concatenate([t.values for t in train])
    y = np.concatenate([t.life_fraction for t in train])
    scaler = MinMaxScaler().fit(x)
    x_test = (MinMaxScaler().fit(test.values) if own_range else scaler).transform(test.values)
    x = scaler.transform(x)
    best = np.argsort(-rrelieff(torch.tensor(x), torch.tensor(y)).numpy(), kind="stable")[:count]
    layer = hidden_layer(count, width, 0).numpy()
    h, h_test = (
        1 / (1 + np.exp(-v[:, best] @ layer[:, :-1].T - layer[:, -1])) for v in (x, x_test)
    )
    return Ridge(1 / C, fit_intercept=False).fit(h, y).predict(h_test)


POINTS = [(n, C, width) for n in (5, 20) for C in (1.0, 64.0) for width in (10, 30)]


def rmse(predicted, table):
    return np.sqrt(np.mean((predicted - table.life_fraction.numpy()) ** 2))


def test_leave_one_out_is_nested_cross_validation(fleet, elm):
    test, a, b = fleet()[:3]
    inner = {p: rmse(by_sklearn([a], b, *p), b) + rmse(by_sklearn([b], a, *p), a) for p in POINTS}
    best = min(inner, key=inner.get)
    outcome = leave_one_out([elm], [test, a, b]).outcomes[0]
    assert tuple(outcome.fit.chosen.values()) == best
    expected = by_sklearn([a, b], test, *best).clip(0, 1)
    np.testing.assert_allclose(outcome.prediction.life_fraction, expected, atol=1e-7)
    assert outcome.metrics["rmse"] == pytest.approx(rmse(expected, test))


def test_paper_picks_each_case_on_the_test_bearing(fleet, elm):
    test, train, _ = tables = fleet()[:3]
    result = paper([elm], tables)
    guesses = [by_sklearn([train], test, *point, own_range=True) for point in POINTS]
    best = min(guesses, key=lambda guess: rmse(guess, test))
    cases = {c["train"]: c["r2"] for c in result.cases if c["test"] == test.bearing.name}
    assert len(result.cases) == 6
    assert cases[train.bearing.name] == pytest.approx(r2_score(test.life_fraction, best.clip(0, 1)))
    assert result.outcomes[0].metrics["r2"] == max(cases.values())
    assert list(result.means()) == ["elm (optimistic)", "elm", "clock"]
    assert not result.final


def test_who_trains(fleet, elm):
    tables = fleet()[:5]
    tables[2], tables[4] = running(tables[2], 20), running(tables[4], 20)
    result = leave_one_out([elm], tables)
    assert trained_on(result, "elm") == {
        "1_1": ["1_2"],
        "1_2": ["1_1"],
        "1_3": ["1_1", "1_2"],
        "2_1": ["1_1", "1_2"],  # Alone in its condition.
        "2_2": ["2_1"],
    }
    assert trained_on(result, "clock")["1_1"] == ["1_2", "1_3", "2_1", "2_2"]
    assert {row["bearing"][-3:] for row in result.metrics()} == {"1_1", "1_2", "2_1"}
    assert list(result.final["elm"].fits) == ["", "1", "2"]
    assert list(leave_one_out([elm], tables[:4]).final["elm"].fits) == ["", "1"]
    crossed = cross_condition([elm], tables)
    assert trained_on(crossed, "elm")["2_2"] == ["1_1", "1_2"]
    assert trained_on(crossed, "clock")["1_3"] == ["2_1", "2_2"]


def test_too_few_bearings(fleet, elm):
    tables = fleet()
    for protocol, some, message in [
        (leave_one_out, [tables[0], running(tables[1], 9)], "when simulated1_1 is tested"),
        (leave_one_out, tables[2:4], "in one operating condition"),
        (cross_condition, tables[:3], "two operating conditions"),
    ]:
        with pytest.raises(InputError, match=f"too few bearings.*{message}"):
            protocol([elm], some)
    with pytest.raises(InputError, match="protocol=paper is for method=life_fraction"):
        paper([Forecast()], tables)


def test_trials_give_a_mean_and_a_spread(fleet, elm):
    test = fleet()[0]
    outcome = leave_one_out([replace(elm, trials=4)], fleet()[:3]).outcomes[0]
    errors = [rmse(trial, test) for trial in outcome.prediction.trials.numpy()]
    assert len(set(errors)) == 4
    assert outcome.metrics["rmse"] == pytest.approx(np.mean(errors))
    assert outcome.metrics["rmse_std"] == pytest.approx(np.std(errors, ddof=1))


def test_a_dead_channel_gives_numbers(fleet, elm):
    dead = [replace(t, values=torch.zeros_like(t.values)) for t in fleet()[:2]]
    assert all(o.prediction.rul_s.isfinite().all() for o in leave_one_out([elm], dead).outcomes)


def test_the_clock_is_scored_on_the_answered_rows(fleet):
    result = leave_one_out([HealthStates(C=[1.0], gamma=[1.0])], fleet("health")[:3])
    ours, clock = result.outcomes[0], result.outcomes[3]
    rows = ours.prediction.state > 0
    error = (clock.prediction.life_fraction - ours.table.life_fraction)[rows].abs().mean()
    assert 0 < ours.metrics["answered"] == clock.metrics["answered"] < 1
    assert clock.metrics["mae"] == pytest.approx(error.item())


def test_the_challenge_falls_back_on_the_clock(fleet):
    test, *learning = fleet("health")
    method = HealthStates(C=[1.0], gamma=[1.0])
    ours, clock = challenge([method], learning, [running(test, 8)], {"simulated1_1": 5e4}).metrics()
    assert (ours["note"], clock["note"]) == (FALLBACK, "")
    assert ours["predicted_rul_s"] == clock["predicted_rul_s"] < 5e4
    assert ours["challenge_score"] == pytest.approx(0.5 ** (5 - ours["predicted_rul_s"] / 1e4))


@pytest.mark.parametrize(("bearings", "folds"), [(1, 5), (2, 2), (7, 7), (12, 5)])
def test_inner_folds_hold_out_every_row_once(fleet, bearings, folds):
    tables = (fleet() * 2)[:bearings]
    every = [(run, row) for run, table in enumerate(tables) for row in range(len(table))]

    def rows(pieces):
        return [(p.run, row) for p in pieces for row in range(p.start, p.stop)]

    found = inner_folds(tables)
    assert len(found) == folds
    assert sorted(row for fold in found for row in rows(fold.validation)) == every
    assert all(sorted(rows(fold.train + fold.validation)) == every for fold in found)


def test_thinning_keeps_both_ends():
    assert thinned(10, 4, "cpu").tolist() == [0, 3, 6, 9]
    assert thinned(3, 100, "cpu").tolist() == thinned(3, None, "cpu").tolist() == [0, 1, 2]
