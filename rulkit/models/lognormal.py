"""A log-normal life T: its fit to censored lives, and what is left of it at a given age."""

import math

import torch
from torch import Tensor
from torch.special import erfcx, log_ndtr, ndtri

from rulkit.errors import InputError

_FAR_TAIL = 35.0
"""Standard scores beyond which the survival probability nears float64's underflow."""


def fit_lognormal(life: Tensor, failed: Tensor, min_sigma: float = 0.5) -> tuple[float, float]:
    """Return μ and σ of ln T from ``(runs,)`` lives; those not ``failed`` are lower bounds.

    σ is the maximum-likelihood value times √(n/(n − 1)) for n failures, and at least
    ``min_sigma``. μ is the most likely at that σ. Without censoring they are the mean and the
    sample standard deviation, and a run that has only just started changes neither.

    >>> life = torch.tensor([1.0, 2.0, 3.0]).exp()
    >>> [round(v, 4) for v in fit_lognormal(life, torch.tensor([True, True, True]))]
    [2.0, 1.0]
    """
    # Two parameters and one number per run: every iteration is a decision for the host.
    x = life.double().log().cpu()
    failed = failed.cpu()
    failures = int(failed.sum())
    if not failures:
        raise InputError("no training bearing has failed, and a life cannot be fitted without one")
    bessel = math.sqrt(failures / max(1, failures - 1))
    mu, sigma = _most_likely(x, failed, float(x.mean()), min_sigma / bessel, math.inf)
    return _most_likely(x, failed, mu, sigma * bessel, sigma * bessel)


def _most_likely(
    x: Tensor, exact: Tensor, mu: float, min_sigma: float, max_sigma: float
) -> tuple[float, float]:
    """Fit a normal law to right-censored values by expectation-maximisation."""
    sigma = min_sigma
    for _ in range(100_000):
        hazard = math.sqrt(2 / math.pi) / erfcx((x - mu) / (sigma * math.sqrt(2)))
        filled = torch.where(exact, x, mu + sigma * hazard)
        hidden_variance = torch.where(exact, 0, sigma**2 - (filled - mu) * (filled - x))
        spread = math.sqrt(filled.var(correction=0) + hidden_variance.mean())
        before = mu, sigma
        mu = float(filled.mean())
        sigma = min(max(spread, min_sigma), max_sigma)
        if math.dist(before, (mu, sigma)) < 1e-11:
            break
    return mu, sigma


def expected_fraction(age: Tensor, mu: Tensor | float, sigma: Tensor | float) -> Tensor:
    """E[age/T | T > age] = exp(σz + σ²/2) Φ(−z − σ)/Φ(−z), with z = (ln age − μ)/σ.

    >>> expected_fraction(torch.tensor([1.0]), mu=0.0, sigma=0.5)
    tensor([0.6992])
    """
    z = (age.log() - mu) / sigma
    return (sigma * z + sigma**2 / 2 + log_ndtr(-z - sigma) - log_ndtr(-z)).exp().clamp(max=1)


def remaining_quantiles(age: Tensor, mu: float, sigma: float, levels: Tensor) -> Tensor:
    """Quantiles of T − age given T > age: ``(rows,)``, ``(levels,)`` -> ``(levels, rows)``.

    The quantile's standard score z′ solves Φ(−z′) = (1 − level) Φ(−z).

    >>> remaining_quantiles(torch.tensor([1e-3]), 0.0, 0.5, torch.tensor([0.5]))
    tensor([[0.9990]])
    """
    z = (age.log() - mu) / sigma
    log_left = torch.log1p(-levels)[:, None]
    exact = -ndtri((log_ndtr(-z) + log_left).exp())
    asymptotic = (z**2 - 2 * log_left / (1 + z**-2)).sqrt()  # from Φ(−z) ≈ φ(z)/z
    return age * torch.expm1(sigma * (torch.where(z < _FAR_TAIL, exact, asymptotic) - z))
