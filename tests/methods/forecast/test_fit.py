import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from rulkit.core import Bearing, FeatureTable
from rulkit.errors import InputError
from rulkit.evaluation.metrics import score
from rulkit.methods.clock import Clock
from rulkit.methods.forecast.damaged import COVERED, DamageLaw, Ending
from rulkit.methods.forecast.life_prior import life_priors
from rulkit.methods.forecast.method import Forecast
from rulkit.testing import check_method


def abrupt(fraction, noise):
    damage = ((fraction - 0.8) / 0.2).clip(0)
    return [np.exp(2 * damage + noise()), -3 - damage + noise(), noise(), 0.1 + 0 * fraction]


def gradual(fraction, noise):
    return [20 + 4 * fraction + noise()]


def fleet(count, seed=0, columns=abrupt, device="cpu"):
    """Simulated trend tables with uneven gaps."""
    rng, tables = np.random.default_rng(seed), []
    for number in range(count):
        age = rng.uniform(0.3, 1.7, 120).cumsum() * rng.lognormal(0, 0.5)
        values = np.stack(columns(age / age[-1], lambda: rng.normal(0, 0.05, 120)), 1)
        names = tuple("abcd"[: values.shape[1]])
        age, values = (torch.tensor(v, device=device) for v in (age, values))
        tables.append(FeatureTable(Bearing(f"b{number}", "pump"), age, names, values))
    return tables


def stopped(table, rows):
    return replace(table[:rows], bearing=replace(table.bearing, failed=False))


def numbers(prediction):
    names = ("life_fraction", "rul_low_s", "rul_s", "rul_high_s", "alarm")
    return torch.stack([getattr(prediction, name).double() for name in names]).cpu()


def assert_sound(prediction):
    answers = numbers(prediction)
    assert answers.isfinite().all() and (answers >= 0).all() and (answers[0] <= 1).all()
    assert (answers[1:4].diff(dim=0) >= 0).all()


def means(scores):
    return {name: np.mean([s[name] for s in scores]) for name in scores[0]}


def mean_scores(method, tables):
    return means([score(table, method.predict(table)) for table in tables])


@pytest.fixture(scope="module")
def model():
    return Forecast().fit(fleet(6))


@given(st.lists(st.integers(0, 120), max_size=8))
def test_any_chunking_gives_the_same_numbers_from_a_state_of_one_size(model, cuts):
    (table,), state, pieces, sizes = fleet(1, seed=1), {}, [], set()
    for rows in torch.arange(120).tensor_split(sorted(cuts)):
        prediction, state = model.step(state, table[rows])
        pieces.append(numbers(prediction))
        if "sums" in state:
            sizes.add(sum(memory.numel() for memory in state.values()))
    torch.testing.assert_close(
        torch.cat(pieces, 1), numbers(model.predict(table)), rtol=1e-10, atol=0
    )
    assert len(sizes) == 1


@pytest.mark.parametrize("row", [1, 2, 60, 110])
def test_the_future_changes_nothing(model, row):
    (table,) = fleet(1, seed=1)
    other = replace(table, age_s=table.age_s.clone(), values=table.values.clone())
    other.values[row:] *= 7
    other.age_s[row:] += 1000
    before, after = numbers(model.predict(table)), numbers(model.predict(stopped(other, 120)))
    assert torch.equal(before[:, :row], after[:, :row])
    assert not torch.equal(before[:, row], after[:, row])


def test_it_learns_beside_signed_and_idle_columns(model):
    test = fleet(30, seed=1)
    ours, clock = mean_scores(model, test), mean_scores(Clock().fit(fleet(6)), test)
    assert ours["rmse"] < 0.9 * clock["rmse"]
    assert ours["rul_mae_life_last_tenth"] < 0.2 * clock["rul_mae_life_last_tenth"]
    assert ours["alarm_last_five"] == 1 and ours["alarm_early"] < 0.02


def test_a_telling_level_earns_a_narrow_forecast(model):
    sharp = Forecast().fit(fleet(10, columns=gradual))
    assert sharp.healthy.posterior.precision > model.healthy.posterior.precision
    result = mean_scores(sharp, fleet(20, seed=1, columns=gradual))
    assert result["rmse"] < 0.04 and result["coverage"] > 0.85


def test_noise_raises_no_alarm():
    tables = fleet(8, columns=lambda _, noise: [noise(), noise()])
    assert not Forecast().fit(tables[:7]).predict(tables[7]).alarm.any()


def test_one_wild_snapshot_raises_no_alarm(model):
    table = fleet(1, seed=1)[0][:60]
    table.values[30] *= 1e6
    assert not model.predict(table).alarm.any()


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_the_pace_of_close_readings_does_not_matter(factor):
    tables = fleet(3)
    scaled = [replace(table, age_s=table.age_s * factor) for table in tables]
    plain, other = (numbers(Forecast().fit(t[:2]).predict(t[2])) for t in (tables, scaled))
    other[1:4] /= factor
    torch.testing.assert_close(other, plain, rtol=1e-3, atol=0)


@pytest.mark.parametrize(("failed", "running"), [(1, 0), (2, 0), (1, 2)])
def test_few_bearings(failed, running, device):
    *tables, test = fleet(failed + running + 1, device=device)
    method = Forecast().fit(tables[:failed] + [stopped(t, 50) for t in tables[failed:]])
    prediction = method.predict(test)
    assert_sound(prediction)
    assert prediction.alarm[-5:].all() and prediction.rul_s.device == test.age_s.device


@pytest.mark.parametrize("rows", [1, 2])
def test_tiny_runs(rows):
    tables = fleet(3)
    assert_sound(Forecast().fit([table[-rows:] for table in tables]).predict(tables[0]))


def test_survivors_lengthen_the_forecast_and_newcomers_do_not():
    *tables, test = fleet(7)
    old = [stopped(replace(t, age_s=t.age_s * 10), 80) for t in tables[3:]]
    new = [stopped(replace(t, age_s=t.age_s / 100), 20) for t in tables[3:]]
    alone, longer, same = (
        float(Forecast().fit(tables[:3] + more).predict(test).rul_s[:60].mean())
        for more in ([], old, new)
    )
    assert longer > 2 * alone and same == pytest.approx(alone, rel=0.15)


def test_alike_conditions_are_pooled_and_unlike_ones_are_not():
    def kept_share_of_the_gap(factor):
        tables = fleet(3)
        others = [replace(t, bearing=Bearing("f", "fan"), age_s=t.age_s * factor) for t in tables]
        priors = life_priors(tables + others)
        assert priors[""][1] > priors["fan"][1]
        return (priors["fan"][0] - priors["pump"][0]) / math.log(factor)

    assert kept_share_of_the_gap(1.1) == pytest.approx(3 / 5)
    assert kept_share_of_the_gap(100) > 0.97


def test_an_unknown_condition_and_any_age_get_an_answer(model):
    (table,) = fleet(1, seed=1)
    age = torch.logspace(-9, 12, 120, dtype=torch.double)
    assert_sound(model.predict(replace(table, bearing=Bearing("b", "new"), age_s=age)))


def test_a_dead_channel_is_left_out():
    tables = fleet(4, columns=lambda f, noise: [abrupt(f, noise)[0] for _ in range(3)])
    tables = [replace(table, signal={"std": torch.ones(120, 3)}) for table in tables]
    for table in tables:
        table.values[:, 2] = 0
    tables[0].values[:, 1] = tables[3].values[10:, 0] = 0
    prediction = Forecast().fit(tables[:3]).predict(tables[3])
    assert_sound(prediction)
    assert prediction.alarm[-5:].all() and prediction.alarm[:60].sum() <= 2


def test_columns_are_found_by_name(model):
    (table,) = fleet(1, seed=1)
    shuffled = replace(table, names=table.names[::-1], values=table.values.flip(1))
    torch.testing.assert_close(numbers(model.predict(shuffled)), numbers(model.predict(table)))


def test_messages(model):
    (table,) = fleet(1)
    with pytest.raises(InputError, match="b0 has no feature columns"):
        Forecast().fit([replace(table, names=(), values=table.values[:, :0])])
    with pytest.raises(InputError, match="window=0"):
        Forecast(window=0)
    with pytest.raises(InputError, match="stop_ratio=0"):
        Forecast(stop_ratio=0)
    with pytest.raises(InputError, match="alarm_at=1"):
        Forecast(alarm_at=1)


def test_it_keeps_the_contract():
    check_method(Forecast())


def test_with_no_failure_it_is_the_builtin_model(builtin, assert_same):
    *tables, test = fleet(4)
    running = Forecast().fit([stopped(table, 60) for table in tables])
    assert_same(running.predict(test), builtin.predict(test))
    assert running.predict(test).alarm[-1]


def test_training_tables_may_differ_in_their_columns():
    *tables, test = fleet(5)
    tables[0] = replace(tables[0], names=("a", "x"), values=tables[0].values[:, :2])
    tables[1].values[::3, 0] = torch.nan
    method = Forecast().fit(tables)
    for names in ("abcd", "wxyz"):
        prediction = method.predict(replace(test, names=tuple(names)))
        assert_sound(prediction)
        assert prediction.alarm[-1]


def test_levels_in_another_unit_are_not_read():
    *tables, test = fleet(8, columns=lambda f, noise: [np.exp(0.2 * f + noise() / 5)])
    method = Forecast().fit(tables)
    tenfold, hundredfold = (
        method.predict(replace(test, values=k * test.values)) for k in (10, 1e-2)
    )
    torch.testing.assert_close(tenfold.rul_s, hundredfold.rul_s)
    assert not torch.allclose(tenfold.rul_s, method.predict(test).rul_s, rtol=0.1)


def test_the_damage_law_recovers_its_weights_and_bounds():
    rng, weights = np.random.default_rng(0), np.array([0.5, -1, -2, 0.3])
    terms = np.c_[np.ones(4000), rng.normal(size=(4000, 3))]
    truth = terms @ weights + rng.normal(0, 0.5, 4000)
    pairs = zip(torch.tensor(terms).split(4), torch.tensor(truth).split(4), strict=True)
    share, failed = torch.full((4,), 0.25).double(), torch.full((4,), True)
    law = DamageLaw().refined([Ending(x, y, share, failed) for x, y in pairs])
    np.testing.assert_allclose(law.weights, weights, atol=0.03)
    np.testing.assert_allclose(law.bounds, 0.5 * norm.ppf(COVERED), atol=0.06)


def test_a_damaged_survivor_can_only_lengthen_the_time_left():
    terms, law = torch.tensor([[1.0, 0, 0, 0]]).double(), DamageLaw()
    one, failed = terms[:, 0], torch.tensor([False])
    short, long = (law.refined([Ending(terms, k * one, one, failed)]) for k in (-3, 3))
    assert short == law and long.weights[0] > 0.5


def test_accuracy_on_the_real_rigs(pronostia_lives, trend_lives):
    rigs = [[t for (its, _), t in trend_lives.items() if its == r] for r in ("xjtu", "paderborn")]
    scores = []
    for tables in (pronostia_lives, *rigs):
        fits = Forecast().fit_each([[t for t in tables if t is not test] for test in tables])
        scores += [score(test, fit.predict(test)) for test, fit in zip(tables, fits, strict=True)]
    frame = pd.DataFrame(scores)
    mean = frame.mean()
    assert mean.silent <= 0.005 and mean.warned >= 0.75 and mean.flagged >= 0.95
    assert mean.false_alarms <= 0.2 and mean.episodes <= 1.2
    assert np.log(frame.rul_factor).mean() <= math.log(3.1) and mean.too_late <= 0.08
    assert 0.85 <= mean.cover_damaged <= 0.97 and 0.85 <= mean.cover_healthy <= 0.97
    assert mean.rmse <= 0.175
