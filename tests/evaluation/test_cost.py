import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from rulkit.core import ACTIONS, Bearing, FeatureTable, Prediction
from rulkit.errors import InputError
from rulkit.evaluation.cost import Costs


def run(life, failed=True, device="cpu"):
    age = torch.arange(1, life + 1, dtype=torch.double, device=device)
    return FeatureTable(Bearing("b", failed=failed), age, (), age.new_empty(life, 0))


def alarm_from(table, age):
    unknown = torch.full_like(table.age_s, math.nan)
    return Prediction(unknown, unknown, alarm=table.age_s >= age)


def test_perfect_foresight_costs_one_and_silence_a_failure_each(device):
    tables, costs = [run(100, device=device), run(300, device=device)], Costs(7, notice_s=5.5)
    exact = [Prediction(t.life_fraction, t.rul_s) for t in tables]
    assert costs.on_advice(tables, exact).ratio == pytest.approx(400 / 399)
    assert costs.on_advice(tables, [alarm_from(t, 999) for t in tables]).ratio == pytest.approx(7)


def test_an_alarm_must_leave_the_notice():
    tables = [run(100), run(200), run(900)]
    alarms = [alarm_from(t, age) for t, age in zip(tables, (90, 191, 500), strict=True)]
    bill = Costs(notice=0.05).on_advice(tables, alarms)
    assert bill.unplanned.tolist() == [False, True, False]
    assert bill.ratio == pytest.approx((1 + 10 + 1) / (100 + 200 + 510) / (3 / 1200))


def test_a_method_that_gives_actions_is_followed_at_replace_now():
    table, costs = run(100), Costs(notice_s=2)
    planning = torch.where(table.age_s >= 60, ACTIONS.index("plan replacement"), 0)
    urgent = planning.masked_fill(table.age_s >= 95, ACTIONS.index("replace now"))
    in_time, never = (replace(alarm_from(table, 60), action=a) for a in (urgent, planning))
    assert costs.on_advice([table], [in_time]).service_s == pytest.approx([97])
    assert costs.on_advice([table], [never]).unplanned.tolist() == [True]


def test_the_lower_bound_orders_but_not_in_a_young_bearing():
    table = run(100)
    low = torch.where((table.age_s < 5) | (table.age_s >= 80), 1.0, table.rul_s)
    bill = Costs(notice_s=2).on_advice([table], [Prediction(table.life_fraction, table.rul_s, low)])
    assert bill.service_s == pytest.approx([82])
    warning = Prediction(table.life_fraction, table.rul_s, low, alarm=table.age_s >= 90)
    assert Costs(notice_s=2).on_advice([table], [warning]).service_s == pytest.approx([92])


@pytest.mark.parametrize("seed", range(5))
def test_hindsight_agrees_with_trying_every_level(seed):
    rng, costs = np.random.default_rng(seed), Costs(4, notice_s=2)
    tables = [run(int(life)) for life in rng.integers(20, 60, 6)]
    damage = [t.life_fraction**4 + torch.tensor(rng.normal(0, 0.15, len(t))) for t in tables]

    def ratio(level):
        alarms = [Prediction(d * math.nan, d * math.nan, alarm=d >= level) for d in damage]
        return costs.on_advice(tables, alarms).ratio

    outputs = [Prediction(d * math.nan, d * math.nan, damage=d) for d in damage]
    best = min(map(ratio, torch.cat(damage)))
    assert costs.in_hindsight(tables, outputs).ratio == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_the_best_age_agrees_with_scipys_survival_curve(seed):
    rng = np.random.default_rng(seed)
    lives, failed = rng.integers(30, 90, 12), rng.random(12) < 0.7
    curve = stats.ecdf(stats.CensoredData.right_censored(lives, ~failed)).sf
    alive = curve.evaluate(np.arange(lives.max()) + 0.5)
    rates = (alive + 5 * (1 - alive)) / alive.cumsum()
    found = Costs(5).best_age([run(int(n), bool(f)) for n, f in zip(lives, failed, strict=True)])
    assert found == pytest.approx(rates.argmin() + 1)


def test_no_age_is_worth_it_without_a_dear_failure():
    assert math.isinf(Costs(1).best_age([run(5), run(9)]))
    assert math.isinf(Costs().best_age([run(5, failed=False)]))


@pytest.mark.parametrize("bad", [{"failure": 0.5}, {"notice": -1}, {"notice_s": math.nan}])
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=f"cost.{next(iter(bad))}="):
        Costs(**bad)
