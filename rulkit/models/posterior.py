"""The distribution of what is left of a life, given a survival prior and the evidence.

It is held as probabilities of fixed bins of y = ln(RUL/age). The life fraction is f = 1/(1 + e^y),
so nothing here has a unit of time.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.special import log_ndtr, ndtri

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


def lognormal_bins(age: Tensor, mu: float, sigma: float) -> Tensor:
    """``(rows, BINS)`` log probabilities under a log-normal life that has lasted until ``age``."""
    stretch = nn.functional.softplus(_open_edges(age))  # ln(life/age)
    alive = log_ndtr((mu - age.log()[:, None] - stretch) / sigma)
    mass = alive[:, :-1] - alive[:, :1] + (-alive.diff().expm1()).log()
    return mass.clamp_min(-100)


def rul_quantiles(p: Tensor, age: Tensor, levels: Tensor) -> Tensor:
    """``(rows, BINS)`` probabilities -> ``(levels, rows)`` RULs."""
    edges, below = bin_edges(p), cumulative(p)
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
    damage: Tensor
    """``(rows,)``: 0 is healthy, and 1 a typical failure."""


class LifePosterior(nn.Module):
    """Evidence -> ``(rows, BINS)`` probabilities: a mixture of two stages of life.

    - Worn: the levels give a rough reading r = a + w·levels of the life fraction f, which tilts
      the prior by exp(−precision·(f − r)²/2).
    - Damaged: y is logistic, with a centre that is linear in the damage index d. The prior has no
      say, so a bearing may fail at any age.

    The odds of the second are (d/onset)^steepness. Every parameter has a normal prior, so one
    bearing is enough to fit them: ln steepness 0.7 ± 1, ln onset −1.5 ± 2, the centre at d = ½
    −2.5 ± 2, its slope 0 ± 2, ln scale −0.5 ± 1, and a 0.5 ± 0.3.

    >>> age = torch.tensor([1.0, 1.0])
    >>> seen = Evidence(lognormal_bins(age, 1, 0.5), torch.zeros(2, 1), torch.tensor([0.0, 1.0]))
    >>> true = bin_of(torch.tensor([2.0, 0.05]), age)
    >>> healthy, damaged = LifePosterior().fit(seen, true, true, age)(seen) @ bin_fractions(age)
    >>> bool(healthy < 0.5 and damaged > 0.85)
    True
    """

    scores: Tensor
    """Each parameter's distance from its prior mean, in prior standard deviations."""

    def __init__(self, precision: float = 8.0) -> None:
        super().__init__()
        self.precision = precision
        self.register_buffer("scores", None)

    def fit(self, evidence: Evidence, first: Tensor, last: Tensor, weight: Tensor) -> Self:
        """Find the most probable parameters, given that each truth is in bins ``first..last``.

        A bearing's rows are far from independent, so their weights should add up to one.
        """
        # Some hundred rows and a line search that reads every loss: a GPU would only wait.
        device, evidence = weight.device, Evidence(*(part.cpu() for part in evidence))
        first, last, weight = first.cpu(), last.cpu(), weight.cpu()
        self.scores = weight.new_zeros(6 + evidence.levels.shape[1], requires_grad=True)
        bins = torch.arange(BINS, device=first.device)
        possible = ((first[:, None] <= bins) & (bins <= last[:, None])).to(weight.dtype)
        bounds = _open_edges(weight)[torch.stack([first, last + 1], 1)]
        optimiser = torch.optim.LBFGS(
            [self.scores], max_iter=200, tolerance_change=1e-8, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            worn = (self._worn(evidence) * possible).sum(1, keepdim=True)
            likelihood = self._mix(worn, evidence.damage, bounds)[:, 0] + 1e-9
            value = (self.scores @ self.scores / 2 - weight @ likelihood.log()) / weight.sum()
            value.backward()
            return value.detach()

        optimiser.step(loss)
        self.scores = self.scores.detach().to(device)
        return self

    def forward(self, evidence: Evidence) -> Tensor:
        return self._mix(self._worn(evidence), evidence.damage, _open_edges(evidence.damage))

    def _worn(self, evidence: Evidence) -> Tensor:
        levels, offset, weights = evidence.levels, self.scores[5], self.scores[6:]
        spread = READING_SPREAD / len(weights) ** 0.5
        reading = 0.5 + 0.3 * offset + spread * levels.nan_to_num() @ weights
        # A reading from fewer sensors says less, and one from none says nothing.
        precision = self.precision * levels.isfinite().to(levels.dtype).mean(1)
        # −(f − r)²/2, without the term in r alone, which normalising removes.
        f = bin_fractions(levels)
        tilt = torch.stack([precision * reading, -precision / 2], 1)
        return evidence.log_prior.addmm(tilt, torch.stack([f, f * f])).softmax(1)

    def _mix(self, worn: Tensor, damage: Tensor, edges: Tensor) -> Tensor:
        """Blend ``worn`` with the damaged stage's probabilities between consecutive ``edges``."""
        steepness, onset, centre, slope, scale = self.scores[:5]
        d = damage[:, None]
        log_odds = (0.7 + steepness).exp() * ((d + 1e-3).log() + 1.5 - 2 * onset)
        middle = -2.5 + 2 * centre + 2 * slope * (d.clamp(max=1) - 0.5)
        damaged = torch.sigmoid((edges - middle) / (scale - 0.5).exp()).diff()
        return worn.lerp(damaged, log_odds.sigmoid())


def _open_edges(like: Tensor) -> Tensor:
    """The edges, with the outer two moved beyond all probability."""
    edges = bin_edges(like)
    edges[0], edges[-1] = -1e3, 1e3
    return edges
