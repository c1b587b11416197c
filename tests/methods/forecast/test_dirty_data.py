"""Simulated exports with what real ones hold."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rulkit.core import STATUSES

HOURS = np.arange(3000)
FAILING = np.exp((HOURS - 2800).clip(0) / 100)


def with_column(table, name, values):
    values = torch.cat([table.values, torch.tensor(values).double()[:, None]], 1)
    return replace(table, names=(*table.names, name), values=values)


def only(table, *columns):
    return replace(
        table, names=tuple(table.names[c] for c in columns), values=table.values[:, columns]
    )


def assert_alarm_only_at_the_end(prediction, start=2930):
    assert not prediction.alarm[:2810].any() and prediction.alarm[start:].all()


@pytest.mark.parametrize(("name", "mean"), [("temperature", 15), ("temp", 0), ("T1", 15), ("x", 0)])
def test_a_seasonal_column_neither_fakes_nor_dilutes_an_alarm(builtin, machine, name, mean):
    table = only(machine(FAILING), 0)
    season = mean - 10 * np.cos(HOURS / 700) + 3 * np.sin(HOURS / 24 * 2 * np.pi)
    ours, plain = builtin.predict(with_column(table, name, season)), builtin.predict(table)
    torch.testing.assert_close(ours.damage, plain.damage, equal_nan=True)
    assert_alarm_only_at_the_end(ours)
    assert set(ours.status[30:2800].tolist()) == {STATUSES.index("ok")}


def test_scale_decibels_and_the_rate_of_rows_do_not_matter(builtin, machine):
    table = machine(FAILING, units=False)
    plain = builtin.predict(table)
    other = builtin.predict(replace(table, values=table.values * 1e-7, age_s=table.age_s / 3600))
    torch.testing.assert_close(other.rul_s * 3600, plain.rul_s, equal_nan=True)
    logged = replace(
        table, values=20 * table.values.log10(), units=dict.fromkeys(table.names, "dB")
    )
    other = builtin.predict(logged)
    torch.testing.assert_close(other.damage, plain.damage, equal_nan=True)
    torch.testing.assert_close(other.baseline, 20 * plain.baseline.log10(), equal_nan=True)


def test_signed_columns_are_judged_against_their_range(judge, machine):
    table = replace(machine(FAILING, units=False), names=("a", "b", "c"))
    said = judge(replace(table, values=table.values.log() - 5))
    assert_alarm_only_at_the_end(said)
    assert "far above its baseline of -" in said.reason[-1]
    skewness = np.random.default_rng(0).normal(0.05, 0.1, 3000)
    said = judge(with_column(machine(FAILING), "skewness", skewness))
    assert set(said.status[10:2800]) == {"ok"} and said.alarm[-1]


@pytest.mark.parametrize("wild", [1e6, 8, 0, -999, np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 3, 7, 40, 1000])
def test_one_wild_row_changes_nothing(builtin, machine, wild, row):
    table = machine(FAILING)
    table.values[row] = wild
    prediction = builtin.predict(table)
    assert_alarm_only_at_the_end(prediction)
    assert prediction.running[row + 1 :].all()
    assert prediction.damage[-1] == pytest.approx(FAILING[-1], rel=0.15)


def test_start_up_transients_and_frequent_spikes(builtin, machine):
    shift = np.resize([4, 2, 1.5, *np.ones(13), *np.full(8, 0.02)], 3000)
    spikes = np.where(np.random.default_rng(0).random(3000) < 0.02, 5, 1)
    assert_alarm_only_at_the_end(
        builtin.predict(machine(np.roll(shift, -6) * spikes * FAILING)), 2980
    )


def test_a_coarse_logger(builtin, machine):
    table = only(machine(FAILING * (0.07 + 0.006 * np.sin(HOURS / 100)), noise=0.02), 0)
    prediction = builtin.predict(replace(table, values=table.values.round(decimals=1)))
    assert_alarm_only_at_the_end(prediction, 2980)


def test_a_historian_that_fills_values_forward(builtin, machine):
    table = machine(FAILING)
    table.values[1000] *= 5
    prediction = builtin.predict(replace(table, values=table.values[HOURS // 10 * 10]))
    assert_alarm_only_at_the_end(prediction)
    assert set(prediction.status[300:990].tolist()) == {STATUSES.index("ok")}


def test_a_noisy_machine_needs_a_higher_level(builtin, machine):
    wander = np.convolve(np.random.default_rng(0).normal(0, 0.1, 3004), np.ones(5), "valid")
    assert_alarm_only_at_the_end(
        builtin.predict(machine(FAILING * np.exp(wander), noise=0.2)), 2980
    )


def test_a_healthy_bearing_gets_a_time_left_only_from_an_expected_life(builtin, machine):
    table = machine(np.ones(100))
    prediction = builtin.predict(table)
    assert prediction.rul_s.isnan().all()
    prediction = builtin.predict(
        replace(table, bearing=replace(table.bearing, expected_life_s=1e8))
    )
    assert prediction.rul_s[-1] == pytest.approx(1e8, rel=0.01)


def test_the_input_stays_on_its_device(builtin, machine, device):
    with torch.device("cpu"):
        table = machine(FAILING, load=1 + HOURS % 7).to(device)
    prediction = builtin.predict(table)
    assert prediction.rul_s.device == table.age_s.device and prediction.alarm[-1]


@given(
    st.lists(st.sampled_from([0, 0.02, 0.6, 1, 1, 1.7, 4, 30, np.nan]), min_size=8, max_size=8),
    st.lists(st.integers(1, 239), max_size=12, unique=True),
    st.sampled_from(["", "speed", "load"]),
    st.integers(0, 240),
    st.booleans(),
)
def test_any_chunks_and_late_columns_equal_the_batch(
    builtin, machine, assert_same, gains, cuts, operating, late, units
):
    rng = np.random.default_rng(late)
    point = np.where(np.arange(240) < late, np.nan, rng.choice([0, 700, 1000, 1000], 240))
    table = machine(np.repeat(gains, 30), units=units, **({operating: point} if operating else {}))
    table.values[torch.tensor(rng.random((240, 3)) < 0.1)] = torch.nan
    table.values[:late, 2] = torch.nan
    whole, state, edges = builtin.predict(table), {}, [0, *sorted(cuts), 240]
    for rows in map(slice, edges, edges[1:]):
        early = rows.stop <= late
        piece = replace(only(table, 0, 1), operating={})[rows] if early else table[rows]
        prediction, state = builtin.step(state, piece)
        per_column = ("baseline", "watch_limit", "alarm_limit")
        expected = replace(whole, **{n: getattr(whole, n)[: len(piece.names)] for n in per_column})
        assert_same(prediction, expected, rows)
