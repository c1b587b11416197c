"""The time left once the vibration has risen, from how that rise has gone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from rulkit.core import FeatureTable
from rulkit.methods.folds import thinned
from rulkit.methods.forecast.state import Finding

MOMENTS = 100
"""The rows of each life that a fit looks at."""
COVERED = (0.04, 0.985)
"""The quantiles of the training errors that bound the interval. New bearings miss more often."""
PRIOR_LIVES = 4
"""The bounds that a fit starts from count as this many lives."""
Course = Any
"""What :func:`course_of` returns."""
FLAT_SHARES = (0.15, 0.5, 1.0)
"""The bounds and the median are at least these shares of the time that the level has been flat."""


def course_of(results: Any, device: torch.device) -> Any:
    """The detector's results with a tensor for each field of :class:`RowResult`."""
    return SimpleNamespace(
        **{name: torch.from_numpy(results[name].copy()).to(device) for name in results.dtype.names}
    )


def running_end_s(table: FeatureTable, course: Course) -> float:
    """The running time at the end of the whole life that was followed."""
    return float(course.running_s[-1] - table.age_s[-1]) + table.end_s


class Ending(NamedTuple):
    """Moments of one life's last rise."""

    terms: Tensor
    truth: Tensor
    """ln(time left / time since the rise began); a lower bound if the bearing has not failed."""
    share: Tensor
    """Each moment's weight. Those of one life add up to 1."""
    failed: Tensor

    @classmethod
    def of(cls, table: FeatureTable, course: Course) -> Self:
        """There are no moments if the life ends with no alarm."""
        # An earlier rise has its own origin, and says nothing of this one.
        last_rise = course.risen.flip(0).cumprod(0).flip(0) * (course.finding[-1] == Finding.ALARM)
        at = (last_rise * course.running).nonzero()[:, 0]
        at = at[thinned(len(at), MOMENTS, at.device)]
        left_s = running_end_s(table, course) - course.running_s
        # The failure came, on average, half a row after the last one.
        truth = (left_s / course.since_s + 0.5 / course.rise_rows)[at].log().cpu()
        each = torch.ones_like(truth)
        return cls(_terms(course)[at].cpu(), truth, each / len(at), each * table.bearing.failed > 0)


@dataclass(frozen=True)
class DamageLaw:
    """ln(time left / time since the rise began) = weights · terms, give or take two bounds.

    The terms are 1, the rise's peak, its growth, and the logarithm of its rows. The bearing's age
    is not among them, and the law holds for any unit of time.
    """

    weights: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    bounds: tuple[float, float] = (-2.0, 2.0)

    def quantiles(self, course: Course) -> Tensor:
        """``(3, rows)``: the lower bound, the median and the upper bound."""
        centre = _terms(course) @ course.peak.new_tensor(self.weights)
        offsets = centre.new_tensor([self.bounds[0], 0, self.bounds[1]])
        left_s = course.since_s * (centre + offsets[:, None]).exp()
        return left_s.maximum(centre.new_tensor(FLAT_SHARES)[:, None] * course.flat_s)

    def refined(self, endings: Sequence[Ending], trust: float = 1.0) -> Self:
        """Move towards these lives, each of which counts as one observation.

        The weights minimise a smoothed absolute error, plus ``trust``/2 times their squared change.
        """
        if not endings:
            return self
        x, y, share, exact = map(torch.cat, zip(*endings, strict=True))
        start = weights = x.new_tensor(self.weights)
        penalty = torch.diag(torch.full_like(start, trust))
        for _ in range(20):
            error = y - x @ weights
            # A bearing that is still running tells only where it has outlived the forecast.
            pull = x.T * share * (exact | (error > 0)) * (error.square() + 0.5).rsqrt()
            weights = start + torch.linalg.solve(pull @ x + penalty, pull @ (y - x @ start))
        law = replace(self, weights=tuple(weights.tolist()))
        if not exact.any():
            return law
        errors, order = (y - x @ weights)[exact].sort()
        below = share[exact][order].cumsum(0)
        lives = below[-1]
        seen = errors[torch.searchsorted(below, lives * below.new_tensor(COVERED))]
        say = lives / (lives + trust * PRIOR_LIVES)
        low, high = seen.new_tensor(self.bounds).lerp(seen, say).tolist()
        return replace(law, bounds=(min(low, 0.0), max(high, 0.0)))


def _terms(course: Course) -> Tensor:
    """Each is centred, and held to the range that rigs have shown."""
    peak = course.peak.clamp(0, 3.5) - 1.5
    growth = course.growth.clamp(0, 1.5) - 0.5
    rows = course.rise_rows.clamp(1, 300).log() - 3
    return torch.stack([torch.ones_like(peak), peak, growth, rows], 1)
