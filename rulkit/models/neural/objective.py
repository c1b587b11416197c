"""What a network's training minimises: the squared error, and for transfer a domain penalty.

A domain penalty looks at the codes, which are what a network's ``encode`` passes to its ``head``.
Its input is ``(2·batch, width)``: the source windows' codes, and then as many of the target's.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)
"""Of the MMD's kernels, as multiples of the mean squared distance between two codes."""


class DomainClassifier(nn.Module):
    """DANN (Ganin and others, 2016): the cross-entropy of telling source from target.

    The classifier learns to lower it. The gradient is reversed on its way to the codes, so the
    encoder learns to raise it.
    """

    def __init__(self, width: int, hidden: int = 32) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, codes: Tensor) -> Tensor:
        reversed_gradient = 2 * codes.detach() - codes
        source, target = self.layers(reversed_gradient).chunk(2)
        return (softplus(-source) + softplus(target)).mean() / 2


class MaximumMeanDiscrepancy(nn.Module):
    """MMD² = mean k(s, s′) + mean k(t, t′) − 2·mean k(s, t), for a mean of Gaussian kernels k.

    The bandwidths follow the codes' spread, so the encoder gains nothing by shrinking them.
    """

    def forward(self, codes: Tensor) -> Tensor:
        centred = codes - codes.mean(0)
        norms = centred.square().sum(1)
        distances = norms[:, None] + norms - 2 * centred @ centred.T
        distances = distances / (distances.mean() + 1e-12)
        kernel = sum((-distances / bandwidth).exp() for bandwidth in BANDWIDTHS) / len(BANDWIDTHS)
        shares = codes.new_full((len(codes) // 2,), 2 / len(codes))
        signs = torch.cat([shares, -shares])
        return signs @ kernel @ signs


class Objective(nn.Module):
    """A network with the terms of its loss: the mean squared error first, then any penalty."""

    def __init__(
        self, network: nn.Module, penalty: nn.Module | None = None, penalty_weight: float = 0.0
    ) -> None:
        super().__init__()
        self.network: nn.Module = network
        self.penalty = penalty
        self.penalty_weight = penalty_weight

    def forward(self, x: Tensor, y: Tensor, unlabelled: Tensor | None = None) -> Tensor:
        if unlabelled is None or self.penalty is None:
            return (self.network(x) - y).square().mean(0, keepdim=True)
        codes = self.network.encode(torch.cat([x, unlabelled]))  # type: ignore[operator]
        error = (self.network.head(codes[: len(x)]) - y).square().mean()  # type: ignore[operator]
        return torch.stack([error, self.penalty_weight * self.penalty(codes.flatten(1))])
