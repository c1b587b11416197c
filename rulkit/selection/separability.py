"""How well features separate classes under a Gaussian kernel, and that kernel's width."""

import torch
from torch import Tensor

from rulkit.devices import batch_size
from rulkit.errors import InputError

MOST_KERNEL_VALUES = 10**11
"""The work grows as features × rows². More than this would take many minutes on a CPU."""


@torch.no_grad()
def analytic_gamma(x: Tensor, labels: Tensor) -> float:
    """γ of the kernel exp(−γ‖x − x′‖²) that best separates the classes of z-scored rows.

    With W and B the mean squared distances of same-class pairs (self-pairs included) and of
    different-class pairs, σ² = (B − W)/(2 ln(B/W)) and γ = 1/(2σ²). Unless B > W > 0, γ is
    1/features.

    >>> x = torch.tensor([[-1.2], [-0.8], [0.8], [1.2]])
    >>> round(analytic_gamma(x, torch.tensor([0, 0, 1, 1])), 3)
    0.983
    """
    within, between = _squared_distances(x, _members(x, labels))
    return float(_gamma(within.sum(), between.sum(), 1 / x.shape[1]))


@torch.no_grad()
def separability(x: Tensor, labels: Tensor) -> Tensor:
    """Score each column of ``(rows, features)`` alone, from −1 to 1, as float64 ``(features,)``.

    The score is the mean kernel value of same-class pairs minus that of different-class pairs,
    for the z-scored column at its own :func:`analytic_gamma`. A constant column scores 0.

    >>> x = torch.tensor([[0.0, 5.0], [0.1, 5.0], [1.0, 5.0], [1.1, 5.0]])
    >>> separability(x, torch.tensor([0, 0, 1, 1])).round(decimals=2).tolist()
    [0.97, 0.0]
    """
    members = _members(x, labels)
    rows, features = x.shape
    if features * rows**2 > MOST_KERNEL_VALUES:
        raise InputError(f"x: {rows} rows of {features} features are too many; pass fewer rows")
    varies = (x != x[0]).any(0)
    x = x.double()
    x = torch.where(varies, (x - x.mean(0)) / x.std(0), 0)
    x = x * _gamma(*_squared_distances(x, members), 1.0).sqrt()
    classes = [x[member].T.float().contiguous() for member in members]
    within, between = x.new_zeros(2, features)
    for index, own in enumerate(classes):
        within += _kernel_sums(own, own)
        for other in classes[:index]:
            between += 2 * _kernel_sums(own, other)
    same_pairs = sum(own.shape[1] ** 2 for own in classes)
    return torch.where(varies, within / same_pairs - between / (rows**2 - same_pairs), 0)


def _members(x: Tensor, labels: Tensor) -> Tensor:
    """Bool ``(classes, rows)``."""
    if x.ndim != 2 or labels.shape != x.shape[:1] or not x.isfinite().all():
        raise InputError(
            "x, labels: expected finite (rows, features) and (rows,), "
            f"got shapes {tuple(x.shape)} and {tuple(labels.shape)}"
        )
    classes = labels.unique()
    if len(classes) < 2:
        raise InputError(f"labels: expected at least 2 classes, got {len(classes)}")
    return labels == classes[:, None]


def _squared_distances(x: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """W and B of each column. The pairs of n rows sum to 2n times their scatter about the mean."""
    x = x.double()
    members = members.double()
    x = x - x.mean(0)
    sizes = members.sum(1)
    deviations = x - members.T @ (members @ x / sizes[:, None])
    same = 2 * sizes @ members @ deviations.square()
    every = 2 * len(x) * x.square().sum(0)
    same_pairs = sizes.square().sum()
    return same / same_pairs, (every - same) / (len(x) ** 2 - same_pairs)


def _gamma(within: Tensor, between: Tensor, otherwise: float) -> Tensor:
    # A W at the rounding level is 0, and would give a kernel that sees only the rounding.
    usable = (between > within) & (within > 1e-20 * between)
    return torch.where(usable, (between / within).log() / (between - within), otherwise)


def _kernel_sums(a: Tensor, b: Tensor) -> Tensor:
    """Σ exp(−(a_i − b_j)²) for each row of ``(features, m)`` and ``(features, n)``."""
    total = a.new_zeros(len(a), dtype=torch.float64)
    for part in a.split(batch_size(a.device, 4 * b.numel(), 4 << 20), 1):
        # Below e⁻⁶⁰ a value adds nothing, and underflow is slow.
        kernel = (part[:, :, None] - b[:, None]).square_().clamp_max_(60).neg_().exp_()
        total += kernel.sum((1, 2))
    return total
