import numpy as np
import pytest
import torch

from rulkit.models.lognormal import expected_fraction, remaining_quantiles
from rulkit.models.posterior import (
    BINS,
    Evidence,
    LifePosterior,
    bin_fractions,
    bin_of,
    lognormal_bins,
    rul_quantiles,
)


def test_bins_agree_with_the_closed_form(device):
    age = torch.logspace(-5, 1.5, 30, dtype=torch.double, device=device)
    p, levels = lognormal_bins(age, 0, 0.7).exp(), age.new_tensor([0.05, 0.5, 0.95])
    np.testing.assert_allclose(p.sum(1).cpu(), 1)
    exact = remaining_quantiles(age, 0, 0.7, levels)
    np.testing.assert_allclose(rul_quantiles(p, age, levels).cpu(), exact.cpu(), rtol=0.01)
    mean = p @ bin_fractions(p)
    np.testing.assert_allclose(mean.cpu(), expected_fraction(age, 0, 0.7).cpu(), atol=2e-3)


def test_prior_is_finite_at_absurd_ages():
    log_prior = lognormal_bins(torch.tensor([1e-30, 1e30], dtype=torch.double), 0, 0.5)
    assert log_prior.isfinite().all()
    np.testing.assert_allclose(log_prior.exp().sum(1), 1)


@pytest.mark.parametrize("censored", [False, True])
def test_fit_recovers_the_damaged_stage(censored):
    rng = np.random.default_rng(0)
    age = torch.ones(1000, dtype=torch.double)
    rul = torch.tensor(rng.logistic(-1.0, 0.4, 1000)).exp()
    stop = torch.tensor(rng.logistic(-1.0, 0.4, 1000)).exp() if censored else rul
    first = bin_of(rul.minimum(stop), age)
    seen = Evidence(lognormal_bins(age, 5, 0.5), age.new_zeros(1000, 1), age)
    model = LifePosterior().fit(seen, first, first.where(rul <= stop, BINS - 1), age)
    quartiles = rul_quantiles(model(seen), age, age.new_tensor([0.25, 0.5, 0.75]))[:, 0].log()
    np.testing.assert_allclose(quartiles, -1 + 0.4 * np.log([1 / 3, 1, 3]), atol=0.12)


def test_without_any_sensor_the_posterior_is_the_prior(device):
    age = torch.linspace(0.1, 0.9, 9, dtype=torch.double, device=device)
    seen = Evidence(lognormal_bins(age, 0, 0.5), age[:, None], 0 * age)
    true = bin_of(1 - age, age)
    model = LifePosterior().fit(seen, true, true, torch.full_like(age, 1 / 9))
    blind = model(seen._replace(levels=seen.levels * torch.nan))
    torch.testing.assert_close(blind, seen.log_prior.exp(), atol=1e-4, rtol=0)
    assert (model(seen) - blind).abs().max() > 0.01
