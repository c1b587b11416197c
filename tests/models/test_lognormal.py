import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rulkit.errors import InputError
from rulkit.models.lognormal import expected_fraction, fit_lognormal, remaining_quantiles


def fit(life, failed, **options):
    return fit_lognormal(torch.tensor(life, dtype=torch.double), torch.tensor(failed), **options)


def test_complete_lives_give_the_mean_and_sample_deviation():
    life = [3.0, 40.0, 11.0, 95.0]
    expected = np.log(life).mean(), np.log(life).std(ddof=1)
    assert fit(life, [True] * 4) == pytest.approx(expected)


@pytest.mark.parametrize("life", [[7.0], [7.0, 7.0], [6.0, 49 / 6]])
def test_sigma_has_a_floor(life):
    assert fit(life, [True] * len(life)) == pytest.approx((math.log(7), 0.5))


@pytest.mark.parametrize("stop", [3.0, 0.0, -2.5])
def test_censored_fit_matches_scipy(stop):
    rng = np.random.default_rng(0)
    x, end = rng.normal(0, 1.2, 200), rng.normal(stop, 0.5, 200)
    failed, seen = x <= end, np.minimum(x, end)
    data = stats.CensoredData.right_censored(seen, ~failed)
    sigma = stats.norm.fit(data)[1] * math.sqrt(failed.sum() / (failed.sum() - 1))
    expected = stats.norm.fit(data, fscale=sigma)
    assert fit(np.exp(seen), failed) == pytest.approx(expected, abs=1e-3)


def test_a_run_that_has_just_started_changes_nothing():
    life = [30.0, 400.0, 110.0]
    assert fit([*life, 1e-6], [True] * 3 + [False]) == pytest.approx(fit(life, [True] * 3))


def test_a_failure_is_needed():
    with pytest.raises(InputError, match="no training bearing has failed"):
        fit([1.0], [False])


@pytest.mark.parametrize("z", [-9.0, -1.0, 0.0, 2.0, 12.0, 34.0, 36.0, 80.0])
def test_conditional_life_matches_scipy(z, device):
    mu, sigma, levels = 3.0, 0.7, [0.05, 0.5, 0.95]
    age = torch.tensor([math.exp(mu + sigma * z)], dtype=torch.double, device=device)
    beyond = stats.truncnorm(z, np.inf)
    quantiles = remaining_quantiles(age, mu, sigma, age.new_tensor(levels)) / age
    expected = np.expm1(sigma * (beyond.ppf(levels) - z))
    np.testing.assert_allclose(quantiles[:, 0].cpu(), expected, rtol=1e-5)
    fraction = beyond.expect(lambda v: np.exp(sigma * (z - v)), ub=beyond.isf(1e-12))
    assert float(expected_fraction(age, mu, sigma)) == pytest.approx(fraction, rel=1e-6)


@given(st.floats(-20, 25), st.floats(0.1, 4))
def test_answers_are_ordered_at_any_age(mu, sigma):
    age = torch.logspace(-9, 12, 200, dtype=torch.double)
    quantiles = remaining_quantiles(age, mu, sigma, age.new_tensor([0.05, 0.5, 0.95]))
    assert (quantiles[0] > 0).all() and (quantiles.diff(dim=0) > 0).all()
    fraction = expected_fraction(age, mu, sigma)
    assert (fraction.diff() > 0).all() and fraction[0] >= 0 and fraction[-1] <= 1
