"""The distribution of what is left of a life, given a survival prior and the evidence.

It is held as probabilities of fixed bins of y = ln(RUL/age). The life fraction is f = 1/(1 + e^y),
so nothing here has a unit of time.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.special import log_ndtr, ndtri

from rulkit.models.fitted import Fitted

BINS = 64
READING_SPREAD = 1.2
"""The prior standard deviation of the reading, shared among its columns."""


def bin_edges(like: Tensor) -> Tensor:
    """``(BINS + 1,)`` values of y, densest at mid-life. RUL/age spans 10⁻⁴ to 10⁹."""
    return 2 * torch.linspace(-2.2, 3.05, BINS + 1, dtype=like.dtype, device=like.device).sinh()


def bin_fractions(like: Tensor) -> Tensor:
    """The life fraction in the middle of each bin."""
    edges = bin_edges(like)
    return torch.sigmoid(-(edges[:-1] + edges[1:]) / 2)


def bin_of(rul: Tensor, age: Tensor) -> Tensor:
    """Each row's bin. The first and the last bin take everything beyond them."""
    return torch.bucketize((rul / age).log(), bin_edges(age)[1:-1])


def lognormal_bins(age: Tensor, mu: Tensor | float, sigma: Tensor | float) -> Tensor:
    """``(..., BINS)`` log probabilities under a log-normal life that has lasted until ``age``."""
    edges = bin_edges(age)
    edges[0], edges[-1] = -1e3, 1e3  # The outer bins take everything beyond them.
    stretch = nn.functional.softplus(edges)  # ln(life/age)
    alive = log_ndtr((mu - age.log()[..., None] - stretch) / sigma)
    mass = alive[..., :-1] - alive[..., :1] + (-alive.diff().expm1()).log()
    return mass.clamp_min(-100)


def rul_quantiles(p: Tensor, age: Tensor, levels: Tensor) -> Tensor:
    """``(rows, BINS)`` probabilities -> ``(levels, rows)`` RULs."""
    edges = bin_edges(p)
    below = cumulative(p)
    after = torch.searchsorted(below, levels.expand(len(p), -1).contiguous())
    # Interpolating normal scores is exact for a young bearing, whose y is normal and bins wide.
    start, end = (ndtri(below.gather(1, at).clamp(1e-12, 1 - 1e-12)) for at in (after - 1, after))
    share = (ndtri(levels) - start) / (end - start)
    return age * edges[after - 1].lerp(edges[after], share).exp().T


def cumulative(p: Tensor) -> Tensor:
    """``(rows, BINS + 1)``: the probability below each edge."""
    return nn.functional.pad(p.cumsum(1), (1, 0))


class Evidence(NamedTuple):
    """What is known at each row."""

    log_prior: Tensor
    """``(rows, BINS)``"""
    levels: Tensor
    """``(rows, columns)``, standardised; NaN where missing."""


class LifePosterior(Fitted):
    """Evidence -> ``(rows, BINS)`` probabilities.

    The levels give a rough reading r = a + w·levels of the life fraction f, which tilts the prior
    by exp(−precision·(f − r)²/2). The offset a has the prior 0.5 ± 0.3, and the weights a normal
    one too, so one bearing is enough to fit them.

    >>> age = torch.tensor([1.0, 1.0])
    >>> seen = Evidence(lognormal_bins(age, 1, 1.0), torch.tensor([[-1.0], [1.0]]))
    >>> true = bin_of(torch.tensor([9.0, 0.1]), age)
    >>> young, worn = LifePosterior().fit(seen, true, true, age)(seen) @ bin_fractions(age)
    >>> bool(young < 0.2 and worn > 0.7)
    True
    """

    scores: Tensor
    """Each parameter's distance from its prior mean, in prior standard deviations."""

    def __init__(self, precision: float = 8.0) -> None:
        super().__init__("scores")
        self.precision = precision

    def fit(self, evidence: Evidence, first: Tensor, last: Tensor, weight: Tensor) -> Self:
        """Find the most probable parameters, given that each truth is in bins ``first..last``.

        A bearing's rows are far from independent, so their weights should add up to one.
        """
        # This runs on the CPU: there are only a few hundred rows, and the search reads back every
        # loss, so a GPU would mostly wait.
        device = weight.device
        evidence = Evidence(*(part.cpu() for part in evidence))
        first = first.cpu()
        last = last.cpu()
        weight = weight.cpu()
        bins = torch.arange(BINS, device=first.device)
        ruled_out = (bins < first[:, None]) | (last[:, None] < bins)
        x, precision = self._regressors(evidence.levels)
        f = bin_fractions(x)
        identity = torch.diag(torch.ones_like(x[0]))
        scores = torch.zeros_like(x[0])
        step = torch.zeros_like(x[0])
        least = torch.inf
        for _ in range(100):  # Newton's method, which halves a step that does no good.
            trial = scores + step
            log_p = self._tilted(evidence, trial).log_softmax(1)
            possible = log_p.masked_fill(ruled_out, -torch.inf)
            loss = float(trial @ trial / 2 - weight @ possible.logsumexp(1))
            if loss <= least:
                scores = trial
                least = loss
                (mean, variance), (true, unknown) = (_moments(p, f) for p in (log_p, possible))
                slope = x.T @ (weight * precision * (true - mean)) - scores
                curvature = weight * precision.square() * (variance - unknown).relu()
                step = torch.linalg.solve(x.T * curvature @ x + identity, slope)
            else:
                step = step / 2
            if step.abs().max() < 1e-5:
                break
        self.scores = scores.to(device)
        return self

    def forward(self, evidence: Evidence) -> Tensor:
        self.check_fitted()
        return self._tilted(evidence, self.scores).softmax(1)

    def _regressors(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        """What the scores multiply, and each row's precision."""
        columns = max(1, levels.shape[1])
        scaled = READING_SPREAD / columns**0.5 * levels.nan_to_num()
        # A reading from fewer sensors says less, and one from none says nothing.
        precision = self.precision / columns * levels.isfinite().to(levels.dtype).sum(1)
        return nn.functional.pad(scaled, (1, 0), value=0.3), precision

    def _tilted(self, evidence: Evidence, scores: Tensor) -> Tensor:
        x, precision = self._regressors(evidence.levels)
        # −(f − r)²/2, without the term in r alone, which normalising removes.
        f = bin_fractions(x)
        tilt = torch.stack([precision * (0.5 + x @ scores), -precision / 2], 1)
        return evidence.log_prior.addmm(tilt, torch.stack([f, f * f]))


def _moments(log_p: Tensor, f: Tensor) -> tuple[Tensor, Tensor]:
    p = log_p.softmax(1)
    mean = p @ f
    return mean, p @ f.square() - mean.square()
