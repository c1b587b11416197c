"""A 90% interval around a predicted life fraction, from errors on held-out bearings."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

BINS = 4
"""The errors differ between early and late predictions, so each quarter has its own."""
TAIL = 0.05


def _log_odds(fraction: Tensor) -> Tensor:
    """ln(age/RUL), so that an error in it is a factor on the RUL."""
    return fraction.logit(1e-3)


@dataclass(frozen=True)
class Interval:
    """Quantiles of the error in ln(age/RUL), as a function of the prediction."""

    centres: Tensor
    """``(BINS,)``: typical predictions, in log odds."""
    errors: Tensor
    """``(BINS, 2)``: the low and the high quantile of the error near each."""

    @classmethod
    def of(cls, predicted: Tensor, truth: Tensor, bearings: int) -> Self:
        """Calibrate on rows that ``bearings`` held-out bearings share equally."""
        predicted, order = _log_odds(predicted.double().flatten()).sort(stable=True)
        errors = _log_odds(truth.double().flatten())[order] - predicted
        # The errors of one bearing's rows are correlated, so a few bearings understate the tails.
        # The fewer there are, the wider the quantiles that are taken.
        tail = TAIL * bearings / (bearings + 1 / TAIL / 2)
        levels = errors.new_tensor([tail, 1 - tail])
        return cls(
            torch.stack([part.median() for part in predicted.tensor_split(BINS)]),
            torch.stack([part.quantile(levels) for part in errors.tensor_split(BINS)]),
        )

    def bounds(self, age_s: Tensor, fraction: Tensor) -> tuple[Tensor, Tensor]:
        """Return the lower and upper bound of the RUL, given the predicted life fraction."""
        odds = _log_odds(fraction)
        above = torch.searchsorted(self.centres, odds).clamp(1, BINS - 1)
        start = self.centres[above - 1]
        end = self.centres[above]
        share = ((odds - start) / (end - start).clamp_min(1e-3)).clamp(0, 1)
        least, most = torch.lerp(self.errors[above - 1], self.errors[above], share[:, None]).T
        return age_s * (-odds - most).exp(), age_s * (-odds - least).exp()
