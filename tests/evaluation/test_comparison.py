import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from rulkit.evaluation.comparison import compare, estimate, holm, linearised


def scores(values):
    return [{f"b{i:03}": v for i, v in enumerate(seed)} for seed in np.atleast_2d(values)]


@pytest.mark.parametrize("bearings", [2, 6, 40])
def test_one_seed_is_the_paired_t_test(bearings):
    a, b, c = np.random.default_rng(bearings).lognormal(size=(3, bearings))
    pair = compare({"a": scores(a), "b": scores(b), "c": scores(c)})[0]
    oracle = stats.ttest_rel(a, b)
    assert (pair.mean, pair.p) == pytest.approx((a.mean() - b.mean(), oracle.pvalue))
    assert (pair.low, pair.high) == pytest.approx(oracle.confidence_interval())
    joint = oracle.confidence_interval(1 - 0.05 / 3)
    assert (pair.joint_low, pair.joint_high) == pytest.approx(joint)
    own = estimate(scores(a))
    assert (own.low, own.high) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())


def test_a_group_is_one_piece_of_evidence():
    a, b = np.random.default_rng(0).normal(size=(2, 12))
    groups = {f"b{i:03}": f"shaft{i // 3}" for i in range(12)}
    (pair,) = compare({"a": scores(a), "b": scores(b)}, groups)
    oracle = stats.ttest_rel(a.reshape(4, 3).mean(1), b.reshape(4, 3).mean(1))
    assert (pair.p, pair.low) == pytest.approx((oracle.pvalue, oracle.confidence_interval().low))


def test_seeds_that_move_all_bearings_alike_are_welchs_test():
    rng = np.random.default_rng(1)
    bearings, a, b = rng.normal(size=9), rng.normal(size=(3, 1)), rng.normal(size=(5, 1))
    (pair,) = compare({"a": scores(bearings + a), "b": scores(bearings + b)})
    assert pair.p == pytest.approx(stats.ttest_ind(a, b, equal_var=False).pvalue[0])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(arrays(float, st.integers(1, 8), elements=st.floats(1e-9, 1)), st.floats(0.011, 0.6))
def test_holm_rejects_what_the_step_down_procedure_does(p, level):
    rejected = []
    for rank, index in enumerate(np.argsort(p)):
        if p[index] * (len(p) - rank) > level:
            break
        rejected.append(index)
    assert sorted(rejected) == np.flatnonzero(np.array(holm(p)) <= level).tolist()


@pytest.mark.parametrize(
    ("seed_luck", "shaft_luck", "least"), [(0, 0, 0.02), (1, 0, 0), (0, 2, 0.005)]
)
def test_equal_methods_are_rarely_told_apart(seed_luck, shaft_luck, least):
    """Four methods, three seeds, and twelve skewed bearings on shafts of unequal size."""
    rng, trials = np.random.default_rng(2), 600
    shafts = np.repeat(range(6), [1, 1, 2, 2, 2, 4])
    groups = {f"b{i:03}": f"s{shaft}" for i, shaft in enumerate(shafts)} if shaft_luck else None
    false = 0
    for _ in range(trials):
        values = 3 * rng.normal(size=12) + rng.lognormal(sigma=0.5, size=(4, 1, 12))
        values = values + 0.3 * rng.normal(size=(4, 3, 12)) + seed_luck * rng.normal(size=(4, 3, 1))
        values = values + shaft_luck * rng.normal(size=(4, 1, 6))[..., shafts]
        false += any(p.clear for p in compare(dict(enumerate(map(scores, values))), groups))
    assert least <= false / trials <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / trials)


def test_pairing_finds_a_small_steady_gain_among_unlike_bearings():
    rng = np.random.default_rng(3)
    base = rng.normal(size=17)
    (pair,) = compare({"a": scores(base), "b": scores(base + rng.normal(0.02, 0.01, 17))})
    assert pair.clear and pair.joint_high < 0


def test_seeds_that_change_nothing_add_no_evidence():
    a, b = np.random.default_rng(4).normal(size=(2, 7))
    (once,), (often,) = (compare({"a": scores([a] * n), "b": scores(b)}) for n in (1, 9))
    assert (often.p, often.low) == pytest.approx((once.p, once.low))
    assert not compare({"a": scores([a] * 3), "same": scores(a)})[0].clear


def test_too_little_to_tell():
    found = estimate(scores([2.0, math.nan]))
    assert found.bearings == 1 and all(map(math.isnan, (found.seed_std, found.low, found.high)))
    assert estimate(scores([math.nan])) is None
    (pair,) = compare({"a": [{"x": 1, "y": 2}], "b": [{"x": 5}], "c": [{"z": 1}]})
    assert (pair.mean, pair.bearings, pair.clear) == (pytest.approx(-4), 1, False)


def test_a_linearised_ratio_has_the_bootstraps_spread():
    rng = np.random.default_rng(5)
    life = rng.lognormal(size=400)
    service, cost = life * rng.uniform(0.1, 1, 400), 1 + (rng.random(400) < 0.05)

    def ratio(cost, life, service, axis=-1):
        return cost.mean(axis) * life.sum(axis) / service.sum(axis)

    values = linearised(cost, life, service)
    draws = stats.bootstrap((cost, life, service), ratio, paired=True, n_resamples=2000, rng=0)
    assert values.mean() == pytest.approx(ratio(cost, life, service))
    assert stats.sem(values) == pytest.approx(draws.standard_error, rel=0.1)


def test_pairs_with_one_method_are_corrected_for_all_pairs():
    rng = np.random.default_rng(6)
    methods = {name: scores(rng.normal(size=8)) for name in "abcde"}
    every = {pair.first: pair for pair in compare(methods) if pair.second == "e"}
    for pair in compare(methods, against="e"):
        assert pair.joint_low == pytest.approx(every[pair.first].joint_low)
        assert pair.p_holm >= every[pair.first].p_holm - 1e-12


@pytest.mark.parametrize("bearings", [2, 3, 12])
@pytest.mark.parametrize("step", [1, 0.1])
def test_equal_differences_get_the_sign_test(bearings, step):
    counts = np.arange(bearings) * step
    (pair,) = compare({"a": scores(counts + step), "b": scores(counts)})
    assert pair.p == pytest.approx(stats.binomtest(bearings, bearings).pvalue)
    assert pair.clear == (bearings == 12) and math.isnan(pair.joint_low)
