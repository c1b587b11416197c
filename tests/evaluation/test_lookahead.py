"""Every job refuses a method that looks ahead, and scores one that is random row by row."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import avg_pool1d, dropout, pad

from rulkit.core import Bearing, FeatureTable
from rulkit.errors import InputError
from rulkit.evaluation.lookahead import LooksAhead
from rulkit.evaluation.protocols import leave_one_out
from rulkit.methods import Method, Prediction, rul_from_fraction


def lives(count=3, rows=400, seed=0):
    """Noisy levels that rise towards the failure."""
    generator, tables = torch.Generator().manual_seed(seed), []
    for number in range(count):
        age = torch.arange(1.0, rows + 37 * number + 1).double()
        noise = 0.01 * torch.randn(len(age), generator=generator, dtype=torch.double)
        level = 1 + (age / age[-1]) ** 2 + noise
        tables.append(FeatureTable(Bearing(f"b{number}"), age, ("rms",), level[:, None]))
    return tables


def plain(level, rows):
    fraction = (level - 1).clamp(0, 1)
    return Prediction(fraction, rul_from_fraction(rows.age_s, fraction))


def mean_of(level, before, after):
    padded = pad(level[None], (before, after), "replicate")
    return avg_pool1d(padded, before + after + 1, 1)[0]


@dataclass
class Rule(Method):
    answer: Callable
    """Of the level and the rows."""

    def fit(self, tables):
        return self

    def step(self, state, rows):
        return self.answer(rows.values[:, 0], rows), state


def min_max(level, rows):
    return plain(1 + ((level - level.min()) / (level.max() - level.min())).nan_to_num(), rows)


def interval_to_the_last_age(level, rows):
    left = rows.age_s[-1] - rows.age_s
    return replace(plain(level, rows), rul_low_s=0.9 * left, rul_high_s=1.1 * left)


def alarm_near_the_last_age(level, rows):
    return replace(plain(level, rows), alarm=rows.age_s > 0.9 * rows.age_s[-1])


def alarm_that_the_next_rows_confirm(level, rows):
    return replace(plain(level, rows), alarm=pad(level > 1.5, (0, 2)).unfold(0, 3, 1).all(1))


def only_in_one_bearing(level, rows):
    return plain(mean_of(level, 2, 2 if rows.bearing.name == "b0" else 0), rows)


def only_once_damaged(level, rows):
    return plain(mean_of(level, 2, 2).clamp(min=1.6).cummax(0).values, rows)


def answers_before_its_baseline_is_whole(level, rows):
    level = level / level[:20].mean() + 0.1
    return plain(level.masked_fill(rows.age_s <= 10, torch.nan), rows)


LEAKS = {
    "baseline after a silent start": (answers_before_its_baseline_is_whole, "life_fraction"),
    "min-max scaling": (min_max, "life_fraction"),
    "centred mean": (lambda x, rows: plain(mean_of(x, 50, 50), rows), "life_fraction"),
    "one row ahead": (lambda x, rows: plain(mean_of(x, 20, 1), rows), "life_fraction"),
    "baseline of the first rows": (lambda x, rows: plain(x / x[:10].mean() + 0.1, rows), "life"),
    "row count": (lambda x, rows: plain(1 + torch.arange(len(x)) / len(x), rows), "life_fraction"),
    "interval": (interval_to_the_last_age, "rul_low_s"),
    "alarm": (alarm_near_the_last_age, "alarm"),
    "confirmed alarm": (alarm_that_the_next_rows_confirm, "alarm"),
    "one bearing": (only_in_one_bearing, "life_fraction .* of b0"),
    "late rows": (only_once_damaged, "life_fraction"),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_the_fields_usual_leaks_are_refused(leak):
    answer, output = LEAKS[leak]
    with pytest.raises(LooksAhead, match=f"Rule looks ahead: its {output}"):
        leave_one_out([Rule(answer)], lives())


@given(st.integers(0, 100), st.integers(0, 3), st.integers(10, 600), st.integers(0, 99))
def test_a_mean_passes_only_if_it_trails(before, after, rows, seed):
    method = Rule(lambda x, rows: plain(mean_of(x, before, after), rows))
    if after:
        with pytest.raises(LooksAhead):
            leave_one_out([method], lives(rows=rows, seed=seed))
    else:
        outcome = leave_one_out([method], lives(rows=rows, seed=seed)).outcomes[0]
        assert torch.equal(outcome.prediction.rul_s, method.predict(outcome.table).rul_s)


def test_a_fit_cannot_hide_the_future_in_its_attributes():
    @dataclass
    class Remembers(Method):
        highest: dict = field(init=False, default_factory=dict)

        def fit(self, tables):
            return self

        def step(self, state, rows):
            name, level = rows.bearing.name, rows.values[:, 0]
            self.highest[name] = max(self.highest.get(name, 0), float(level.max()))
            return plain(2 * level / self.highest[name], rows), state

    with pytest.raises(LooksAhead):
        leave_one_out([Remembers()], lives())


def test_a_random_method_is_scored_as_a_monitor_would_see_it(caplog):
    def leaky(level, rows):
        fraction = min_max(level, rows).life_fraction
        return plain(1 + fraction + 0.001 * dropout(torch.ones_like(level)), rows)

    outcome = leave_one_out([Rule(leaky)], lives(rows=60)).outcomes[0]
    # A single row scales to 0, so the error is the root of the mean of the truth squared.
    assert outcome.metrics["rmse"] == pytest.approx(3**-0.5, abs=0.01)
    assert "Rule answers at random, so it is scored row by row" in caplog.text


def test_row_by_row_carries_the_state():
    class Counts(Rule):
        def step(self, state, rows):
            seen = state.get("seen", 0) + torch.arange(1, len(rows) + 1)
            return Prediction(torch.rand(len(rows)), seen, alarm=seen > 20), {"seen": seen[-1]}

    prediction = leave_one_out([Counts(None)], lives(rows=30)).outcomes[0].prediction
    assert prediction.rul_s.tolist() == list(range(1, 31))
    assert prediction.alarm.tolist() == [False] * 20 + [True] * 10


def test_rounding_that_goes_with_the_size_of_the_batch_is_no_leak():
    def half_precision(level, rows):
        return plain(1 + (level - 0.8) * (0.7 + 0.002 * (len(level) % 2)), rows)

    assert leave_one_out([Rule(half_precision)], lives()).outcomes[0].metrics["answered"] == 1


def test_a_filter_may_need_some_rows_but_not_the_whole_run():
    def needs(count):
        def answer(level, rows):
            if len(level) < count:
                raise InputError("too few rows")
            return plain(level, rows)

        return Rule(answer)

    assert leave_one_out([needs(50)], lives()).outcomes[0].metrics["answered"] == 1
    with pytest.raises(InputError, match="too few rows"):
        leave_one_out([needs(400)], lives())


def test_the_guard_predicts_each_run_about_once_more():
    counts = []

    def counting(level, rows):
        counts.append(len(level))
        return plain(level, rows)

    tables = lives(rows=2000)
    leave_one_out([Rule(counting)], tables)
    assert sum(counts) < 2.3 * sum(map(len, tables))
