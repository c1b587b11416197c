import math
from dataclasses import dataclass, replace

import pytest
import torch

from rulkit.errors import InputError
from rulkit.evaluation.comparison import compare
from rulkit.evaluation.cost import Costs
from rulkit.evaluation.leaderboard import leaderboard
from rulkit.evaluation.protocols import leave_one_out
from rulkit.methods import Clock, PooledClock, Prediction, Threshold
from rulkit.report.sweep.summary import Summary


@dataclass
class Shy(PooledClock):
    """Answers only while the bearing is young, where errors are small."""

    until_s: float = 3000

    def step(self, state, rows):
        whole = super().step(state, rows)[0]
        parts = whole.life_fraction, whole.rul_s, whole.rul_low_s, whole.rul_high_s
        return Prediction(*(p.where(rows.age_s <= self.until_s, math.nan) for p in parts)), state


@dataclass
class Picky(Clock):
    def fit(self, tables):
        raise InputError("it needs a tachometer")


@pytest.fixture
def board(fleet, elm):
    methods = {"shy": Shy(), "mute": Shy(until_s=0), "picky": Picky(), "rule": Threshold(2, 5)}
    return leaderboard(methods | {"elm": (elm, fleet("time"))}, fleet("trend"))


def test_passing_over_snapshots_gains_nothing_and_costs_the_others_nothing(board, fleet, elm):
    alone = leave_one_out([PooledClock()], fleet("trend"))
    trios = zip(board.of("shy"), alone.of("pooled_clock"), alone.of("clock"), strict=True)
    for shy, pooled, clock in trios:
        young = shy.table.age_s <= 3000
        guess = pooled.prediction.life_fraction.where(young, clock.prediction.life_fraction)
        error = (guess - shy.table.life_fraction).square().mean().sqrt()
        assert shy.metrics["rmse"] == pytest.approx(float(error))
        assert shy.metrics["answered"] == pytest.approx(float(young.double().mean()))
    means = board.means()
    assert means["clock"]["rmse"] == pytest.approx(alone.means()["clock"]["rmse"])
    whole = leave_one_out([elm], fleet("time")).means()["elm"]
    assert means["elm"]["rmse"] == pytest.approx(whole["rmse"])


def test_a_rule_has_alarm_measures_alone_and_the_absent_have_reasons(board):
    rule = board.means()["rule"]
    assert not {"rmse", "answered"} & set(rule) and rule["alarm_lead_s"] > 0
    assert board.absent == {"mute": "it gives no time left", "picky": "it needs a tachometer"}
    assert "Not run: picky (it needs a tachometer)." in Summary.of_results(board).markdown()


def test_other_snapshots_are_not_compared(fleet):
    thinned = [table[::2] for table in fleet("trend")]
    board = leaderboard({"thin": (PooledClock(), thinned)}, fleet("trend"))
    assert "are not the others'" in board.absent["thin"]


def test_the_fixed_age_is_chosen_without_the_test_bearing(fleet):
    first, *others = fleet("trend")
    planned = min(table.end_s for table in others)
    for life in planned / 2, planned * 9:
        test = replace(first, age_s=first.age_s * life / first.end_s)
        board = leaderboard({}, [test, *others], costs=Costs(failure=1000))
        row = next(row for row in board.costs if row["model"] == "fixed_age")
        assert row["service_s"] == pytest.approx(min(life, planned))


def test_the_table_has_the_fleets_cost_per_hour(board):
    (table,) = Summary.of_results(board).shown
    for model, name in ("rule", "rule"), ("fixed_age", "Best fixed age"):
        rows = [r for r in board.costs if (r["model"], r["measure"]) == (model, "cost_ratio")]
        cost, hours, lives = torch.tensor(
            [[1 + 9 * r["unplanned"], r["service_s"], r["life_s"]] for r in rows]
        ).sum(0)
        expected = float(cost / hours / (len(rows) / lives))
        assert table.rankings["cost_ratio"].means[name].mean == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("measure", ["rmse", "rul_factor", "cost_ratio"])
def test_comparing_in_python_gives_the_tables_tests(board, measure):
    (table,) = Summary.of_results(board).shown
    expected = sorted(pair.p_holm for pair in table.rankings[measure].pairs)
    assert sorted(p.p_holm for p in compare(board.scores(measure))) == pytest.approx(expected)
