"""Features of a run's history. Time is the first dimension, and no row sees a later one.

A function with a memory takes and returns it as one tensor of bounded size, ``None`` at the start.
Feeding a run in pieces gives what feeding it whole does.
"""

import torch
from torch import Tensor

from rulkit.errors import check_count
from rulkit.tensors import at_least_float32

LOG_FLOOR = 1e-9


def floored_log(x: Tensor, floor: float = LOG_FLOOR) -> Tensor:
    """``ln(|x| + floor)``, which is finite for a negative skewness and for an absent IMF.

    >>> floored_log(torch.tensor([0.0, -1.0])).round().tolist()
    [-21.0, 0.0]
    """
    return (at_least_float32(x).abs() + floor).log()


def trailing_mean(x: Tensor, window: int, past: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The mean of each row and up to ``window − 1`` rows before it, and the rows to remember.

    >>> means, past = trailing_mean(torch.tensor([2.0, 4.0, 8.0]), 2)
    >>> means.tolist(), trailing_mean(torch.tensor([0.0]), 2, past)[0].tolist()
    ([2.0, 3.0, 6.0], [4.0])
    """
    check_count("window", window)
    x = at_least_float32(x)
    past = x[:0] if past is None else past
    padded = torch.cat([x.new_zeros(window - len(past), *x.shape[1:]), past, x])
    # Each window is summed afresh: a difference of running sums would keep a spike's rounding.
    sums = padded.unfold(0, window, 1)[1:].sum(-1)
    counts = (_row_numbers(x) + len(past) + 1).clamp_max(window)
    return sums / counts, padded[len(padded) - min(window - 1, len(past) + len(x)) :].clone()


def history_index(x: Tensor, past: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Each row over the mean of all earlier rows, and the running sum and count to remember.

    Of the peak amplitude, this is the vibration-to-history index. It is 1 for the first row, and
    for as long as the earlier rows sum to 0.

    >>> history_index(torch.tensor([2.0, 4.0, 9.0]))[0].tolist()
    [1.0, 2.0, 3.0]
    """
    x = at_least_float32(x)
    total, count = x.new_zeros(2, *x.shape[1:]) if past is None else past
    totals = torch.cat([total[None], x]).cumsum(0)
    earlier = totals[:-1]
    index = torch.where(
        earlier == 0, 1, x * (count + _row_numbers(x)) / earlier.where(earlier != 0, 1)
    )
    return index, torch.stack([totals[-1], count + len(x)])


def _row_numbers(x: Tensor) -> Tensor:
    return torch.arange(len(x), dtype=x.dtype, device=x.device).view(-1, *[1] * (x.ndim - 1))
