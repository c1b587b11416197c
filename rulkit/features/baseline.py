"""A feature's present level, and the bearing's own baseline to compare it with.

Series are ``(rows, columns)``, and NaN is skipped. Like the functions of ``history``, these see no
later row, and take and return a memory of bounded size that is ``None`` at the start.
"""

import torch
from torch import Tensor


def trailing_median(x: Tensor, window: int, past: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The median of each row and up to ``window − 1`` before it; of two middle values the lower.

    >>> trailing_median(torch.tensor([[1.0], [9.0], [2.0], [3.0]]), 3)[0].T.tolist()
    [[1.0, 1.0, 2.0, 3.0]]
    """
    past = x.new_full((window, x.shape[1]), torch.nan) if past is None else past
    padded = torch.cat([past, x])
    return padded.unfold(0, window, 1)[1:].nanmedian(-1).values, padded[-window:].clone()


def baseline(x: Tensor, age: Tensor, past: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """∫ x t dt / ∫ t dt from the first row to each row's age, or x itself if none came before.

    Weighting by the age t lets running-in fade with no time constant to choose. A value holds until
    the next row, so neither a gap nor a burst of snapshots hides a rise in the baseline.

    >>> x = torch.tensor([[8.0], [0.0], [5.0]])
    >>> baseline(x, age=torch.tensor([1.0, 2.0, 3.0]))[0].T.tolist()
    [[8.0, 8.0, 3.0]]
    """
    if past is None:
        past = x.new_zeros(4, x.shape[1])
        past[0] = torch.nan
    held = torch.cat([past[0, None], x])
    squares = torch.cat([past[1, None], age[:, None].square().expand_as(x)])
    spans = squares.diff(dim=0) * ~held[:-1].isnan()
    total = torch.cat([past[2, None], spans * held[:-1].nan_to_num()]).cumsum(0)
    weight = torch.cat([past[3, None], spans]).cumsum(0)
    memory = torch.stack([held[-1], squares[-1], total[-1], weight[-1]])
    return torch.where(weight[1:] > 0, total[1:] / weight[1:], x), memory


def is_positive(x: Tensor) -> Tensor:
    """Which columns are positive by nature. Under 1% of zeros are dropouts, not values."""
    return ~(x < 0).any(0) & (100 * (x == 0).sum(0) < len(x))


def held_through_gaps(x: Tensor, last: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Replace each row that is all NaN by the latest one that is not.

    >>> held_through_gaps(torch.tensor([[1.0], [torch.nan], [3.0]]))[0].T.tolist()
    [[1.0, 1.0, 3.0]]
    """
    padded = torch.cat([x.new_full((1, x.shape[1]), torch.nan) if last is None else last, x])
    rows = torch.arange(len(padded), device=x.device)
    held = padded[(rows * ~padded.isnan().all(1)).cummax(0).values]
    return held[1:], held[-1:].clone()
