"""Fuzzy c-means clustering (Bezdek, 1981)."""

from typing import Self

import torch
from torch import Tensor

from rulkit.errors import InputError
from rulkit.models.checks import check_table, check_width
from rulkit.models.fitted import Fitted
from rulkit.tensors import floating

_CANDIDATES = 8
_STEPS_PER_CHECK = 5
"""Testing for convergence waits for a GPU, so it is not done at every step."""


class FuzzyCMeans(Fitted):
    """Minimise Σ uᵐ d² over the ``centres`` and memberships u, with m the ``fuzziness``.

    It alternates centre = Σ uᵐ x/Σ uᵐ and u ∝ d^(−2/(m − 1)) until no membership moves by more
    than ``tolerance``. Calling it maps ``(rows, features)`` to memberships ``(rows, clusters)``.

    >>> x = torch.tensor([[0.0], [1.0], [9.0], [10.0]])
    >>> FuzzyCMeans(2).fit(x).centres.round(decimals=1).flatten().sort().values.tolist()
    [0.5, 9.5]
    """

    centres: Tensor

    def __init__(
        self,
        clusters: int = 3,
        fuzziness: float = 2.0,
        tolerance: float = 1e-5,
        max_steps: int = 300,
        seed: int = 0,
    ) -> None:
        super().__init__("centres")
        if clusters < 1 or not fuzziness > 1:
            raise InputError(
                f"clusters={clusters}, fuzziness={fuzziness}: expected at least 1, and above 1"
            )
        self.clusters = clusters
        self.fuzziness = fuzziness
        self.seed = seed
        self.tolerance = tolerance
        self.max_steps = max_steps

    @torch.no_grad()
    def fit(self, x: Tensor, start: Tensor | None = None) -> Self:
        """Cluster the rows, from the memberships ``start`` or else from centres far apart."""
        x = check_table(x, self.clusters)
        rows = x.double()
        if start is None:
            memberships = self._memberships(rows, self._seeds(rows))
        else:
            memberships = (start / start.sum(1, keepdim=True)).to(rows)
        for step in range(1, max(1, self.max_steps) + 1):
            weights = memberships.T**self.fuzziness
            centres = weights @ rows / weights.sum(1, keepdim=True).clamp_min(1e-300)
            previous = memberships
            memberships = self._memberships(rows, centres)
            if (
                not step % _STEPS_PER_CHECK
                and (memberships - previous).abs().max() < self.tolerance
            ):
                break
        self.centres = centres.to(x)
        return self

    def forward(self, x: Tensor) -> Tensor:
        self.check_fitted()
        check_width("x", x, self.centres.shape[1])
        memberships = self._memberships(x.reshape(-1, x.shape[-1]).double(), self.centres.double())
        return memberships.view(*x.shape[:-1], self.clusters).to(floating(x).dtype)

    def objective(self, x: Tensor) -> Tensor:
        """Σ uᵐ d² over these rows."""
        return (
            self(x) ** self.fuzziness * _distances(x.to(self.centres), self.centres).square()
        ).sum()

    def _seeds(self, x: Tensor) -> Tensor:
        """Draw rows by greedy k-means++. Random memberships would start every centre at the mean,
        and with many features or clusters the centres would never leave it.
        """
        generator = torch.Generator("cpu").manual_seed(self.seed)
        draws = torch.rand(self.clusters, _CANDIDATES, generator=generator, device="cpu").to(x)
        seeds = [x[(draws[0, :1] * len(x)).long()]]
        nearest = (x - seeds[0]).square().sum(1)
        for draw in draws[1:]:
            rows = torch.searchsorted(nearest.cumsum(0), draw * nearest.sum())
            candidates = x[rows.clamp(max=len(x) - 1)]
            after = _distances(candidates, x).square().minimum(nearest)
            best = after.sum(1).argmin(0, keepdim=True)
            seeds.append(candidates[best])
            nearest = after[best][0]
        return torch.cat(seeds)

    def _memberships(self, x: Tensor, centres: Tensor) -> Tensor:
        """Return ``(rows, clusters)``. Working with logarithms prevents an overflow."""
        distances = _distances(x, centres).clamp_min(1e-150)
        return (distances.log() * (-2 / (self.fuzziness - 1))).softmax(1)


def _distances(a: Tensor, b: Tensor) -> Tensor:
    # The matrix-product shortcut would lose its digits to an offset of the rows.
    return torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")
