"""RReliefF feature weights (Robnik-Šikonja and Kononenko)."""

import math
from functools import reduce
from numbers import Real

import torch
from torch import Tensor

from rulkit.devices import batch_size
from rulkit.errors import InputError, check_count
from rulkit.parallel import core_each
from rulkit.selection.neighbours import nearest_neighbours

MAX_ROWS = 100_000
"""The search takes time m × rows, so m × rows may be this number squared at most."""
MAX_NEIGHBOURS = 1000

_CACHE_BYTES = 2 << 20


def _scaled_by_range(x: Tensor, y: Tensor) -> Tensor:
    """Return [x y] within [0, 1]. A constant column becomes 0."""
    both = torch.column_stack([x.detach().double(), y.detach().double()])
    both /= 2  # So that the range cannot overflow.
    spread = both.sub_(both.amin(0)).amax(0)
    if not math.isfinite(spread.max()):
        name, values = ("y", y) if x.isfinite().all() else ("x", x)
        row, *column = (~values.isfinite()).nonzero()[0].tolist()
        place = f"row {row}" + "".join(f", column {c}" for c in column)
        raise InputError(f"{name}: {place} is {values[row, *column].item()}, not a finite number")
    return both.div_(spread).nan_to_num_()


def _rank_weights(k: int, sigma: float, device: torch.device) -> Tensor:
    rank = torch.arange(1, k + 1, dtype=torch.float64, device=device)
    return ((1 - rank**2) / sigma / sigma).softmax(0)


def _check_settings(rows: int, k: int, sigma: float | None, m: int | None) -> None:
    check_count("k", k)
    if k >= rows or k > MAX_NEIGHBOURS:
        raise InputError(
            f"k={k}: RReliefF takes at most {MAX_NEIGHBOURS:,} neighbours, and needs k below the "
            f"number of rows, which is {rows}"
        )
    if m is not None:
        check_count("m", m)
    if sigma is not None and not (isinstance(sigma, Real) and sigma > 0):
        raise InputError(f"sigma={sigma}: expected a positive number, or None for equal weights")
    if (m or rows) * rows > MAX_ROWS**2:
        raise InputError(
            f"x: {rows:,} rows are more than RReliefF's limit of {MAX_ROWS:,}; "
            f"use fewer rows, or sample at most m={MAX_ROWS**2 // rows} of them"
        )


def rrelieff(
    x: Tensor,
    y: Tensor,
    k: int = 10,
    *,
    sigma: float | None = None,
    m: int | None = None,
    seed: int = 0,
) -> Tensor:
    """Weigh each feature A by how its differences between neighbours go with the target's.

    Features and target are scaled by their ranges. With ΔA and Δy the absolute differences from
    each of m rows to its k nearest by Manhattan distance, and w a neighbour's weight::

        N_y = Σ w Δy     N_A = Σ w ΔA     N_yA = Σ w Δy ΔA
        W[A] = N_yA/N_y − (N_A − N_yA)/(m − N_y)

    Of equally distant rows, the earlier is taken. A term over zero is 0, a constant feature has
    weight 0, and so has every feature if the target is constant.

    The defaults give the weights of Weka's ``ReliefFAttributeEval -K 10`` to eight decimals. The
    search is exact, and its memory is bounded. With many independent features, its time grows with
    the square of the rows.

    Args:
        x: Features ``(rows, features)``, of up to 100,000 rows unless ``m`` is given.
        y: The target ``(rows,)``.
        k: The number of neighbours, below the row count and at most 1,000.
        sigma: Makes w proportional to exp(−(rank/σ)²), with ranks from 1. By default w is 1/k.
        m: The most rows to draw, without replacement; all by default. Any row can be a neighbour.
        seed: Seeds that draw, which is the same on every device.

    Returns:
        Float64 weights ``(features,)`` between −1 and 1, on the device of ``x``.

    >>> x = torch.rand(200, 3, generator=torch.Generator().manual_seed(0))
    >>> rrelieff(x, x[:, 1] ** 2).argmax().item()
    1
    """
    if x.ndim != 2 or y.shape != x.shape[:1] or not x.numel():
        raise InputError(
            f"x, y: expected shapes (rows, features) and (rows,), "
            f"got {tuple(x.shape)} and {tuple(y.shape)}"
        )
    _check_settings(len(x), k, sigma, m)
    both = _scaled_by_range(x, y)
    wanted = None
    if m is not None:
        generator = torch.Generator("cpu").manual_seed(seed)
        turn = torch.randperm(len(x), generator=generator, device="cpu").argsort()
        wanted = turn.to(x.device) < m
    # Autocast's rounding would make the neighbour search's error bounds wrong.
    with torch.autocast(x.device.type, enabled=False):
        by_rank = _rank_weights(k, sigma or math.inf, x.device)
        weights = _weigh(both[:, :-1].contiguous(), both[:, -1], by_rank, wanted)
    return weights * both[:, -1].any()


def _weigh(x: Tensor, y: Tensor, w: Tensor, wanted: Tensor | None) -> Tensor:
    def sums(batch: tuple[Tensor, Tensor]) -> Tensor:
        """Return [N_yA, N_y] and [N_A − N_yA, m − N_y] for some rows and their neighbours."""
        rows, near = batch
        delta_y = (y[near] - y[rows, None]).abs_()
        delta_a = torch.embedding(x, near).sub_(x[rows, None]).abs_()
        shares = (torch.stack([delta_y, 1 - delta_y]) * w).flatten(1)
        return torch.column_stack([shares @ delta_a.flatten(0, 1), shares.sum(1)])

    size = batch_size(x.device, 2 * len(w) * x[0].nbytes, _CACHE_BYTES)
    rows, near = nearest_neighbours(x, len(w), wanted)
    # With a core for each batch, the weights are the same to the bit for any number of threads.
    batches = list(zip(rows.split(size), near.split(size), strict=True))
    total = reduce(torch.add, core_each(sums, batches, x))
    # Where a denominator is 0, so is its numerator, and the term counts as 0.
    different, alike = (total[:, :-1] / total[:, -1:]).nan_to_num_()
    return different - alike
