import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn import metrics as sk

from rulkit.core import Bearing, FeatureTable, Prediction
from rulkit.errors import InputError
from rulkit.evaluation.metrics import challenge_score, score


def run(rows=20, device="cpu"):
    age = 10 * torch.arange(1, rows + 1, dtype=torch.double, device=device)
    return FeatureTable(Bearing("b"), age, (), age.new_empty(rows, 0))


def perfect(table, **changes):
    return replace(Prediction(table.life_fraction, table.rul_s), **changes)


def test_fraction_errors_match_scikit_learn_over_trials(device):
    table = run(device=device)
    truth = table.life_fraction.cpu().numpy()
    trials = truth + np.random.default_rng(0).normal(0, 0.1, (4, 20))
    tensor = torch.tensor(trials, device=device)
    many = score(table, perfect(table, life_fraction=tensor.mean(0), trials=tensor))
    one = score(table, perfect(table, life_fraction=tensor[0]))
    oracles = {"mae": sk.mean_absolute_error, "rmse": sk.root_mean_squared_error, "r2": sk.r2_score}
    for name, oracle in oracles.items():
        expected = [oracle(truth, trial) for trial in trials]
        assert one[name] == pytest.approx(expected[0])
        assert many[name] == pytest.approx(np.mean(expected))
        assert many[f"{name}_std"] == pytest.approx(np.std(expected, ddof=1))
    assert list(many)[:7] == ["mae", "rmse", "r2", "mae_std", "rmse_std", "r2_std", "answered"]
    assert "mae_std" not in one


def test_r2_of_a_short_stretch_of_a_long_life():
    table = run(5000)
    guess, where = table.life_fraction - 1e-3, table.rul_s < 50
    expected = sk.r2_score(table.life_fraction[where], guess[where])
    assert score(table, perfect(table, life_fraction=guess), where)["r2"] == pytest.approx(expected)


def test_rul_measures_by_hand(device):
    table = run(device=device)
    error = torch.where(table.rul_s >= 100, 25.0, -5.0)
    result = score(table, perfect(table, rul_s=table.rul_s + error))
    assert result["rul_mae_s"] == pytest.approx(15)
    assert result["rul_rmse_s"] == pytest.approx(math.sqrt(325))
    assert result["rul_mae_life"] == pytest.approx(15 / 200)
    assert result["rul_mae_life_last_tenth"] == pytest.approx(5 / 200)
    assert result["alpha_lambda"] == pytest.approx(14 / 20)  # RULs of 30 to 90 and of 130 to 190
    assert result["prognostic_horizon_s"] == pytest.approx(90)


def test_interval_score_is_a_sum_of_pinball_losses(device):
    table = run(device=device)
    low, high = (torch.full_like(table.age_s, v) for v in (30, 120))
    result = score(table, perfect(table, rul_low_s=low, rul_high_s=high))
    losses = [
        sk.mean_pinball_loss(table.rul_s.cpu().numpy(), bound.cpu().numpy(), alpha=level)
        for bound, level in ((low, 0.05), (high, 0.95))
    ]
    assert result["interval_score"] == pytest.approx(20 * sum(losses) / 200)
    assert result["coverage"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("pattern", "lead", "last_five", "early"),
    [
        ("01000000000011011111", 40, 1, 0.1),
        ("00000000000011111110", 0, 0.8, 0),
        ("11111111111111111111", 190, 1, 1),
    ],
)
def test_alarm_measures(pattern, lead, last_five, early, device):
    table = run(device=device)
    alarm = torch.tensor([c == "1" for c in pattern], device=device)
    result = score(table, perfect(table, alarm=alarm))
    found = [value for name, value in result.items() if name.startswith("alarm")]
    assert found == pytest.approx([lead, last_five, early])


def test_only_answered_rows_within_the_mask_count():
    table = run()
    guess = torch.where(table.age_s <= 50, math.nan, table.rul_s + 100 * (table.age_s > 150))
    result = score(table, perfect(table, rul_s=guess), where=table.age_s <= 150)
    assert (result["answered"], result["rul_mae_s"]) == (0.5, 0)
    missing = [name for name, value in result.items() if math.isnan(value)]
    assert missing[: missing.index("silent")] == [
        *("rul_mae_life_last_tenth", "coverage", "interval_score"),
        *("alarm_lead_s", "alarm_last_five", "alarm_early"),
    ]


def test_no_answer_and_one_answer():
    table = run()
    none = score(table, perfect(table), where=table.age_s < 0)
    assert none.pop("answered") == 0 and all(map(math.isnan, none.values()))
    one = score(table, perfect(table), where=table.age_s == 10)
    assert one["mae"] == 0 and math.isnan(one["r2"])


def test_challenge_score():
    assert [challenge_score(200, p) for p in (220, 200, 160, 1e12)] == [0.25, 1, 0.5, 0]


def test_messages():
    table = run()
    with pytest.raises(InputError, match="b has not failed"):
        score(replace(table, bearing=Bearing("b", failed=False)), perfect(table))
    with pytest.raises(InputError, match=r"b: life_fraction has the shape \(20,\) for 5 rows"):
        score(table[:5], perfect(table))
    with pytest.raises(InputError, match="true_s=0"):
        challenge_score(0, 1)
