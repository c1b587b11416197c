"""What every tensor function and module does alike."""

from collections.abc import Callable

import torch
from torch import Tensor

from rulkit.errors import InputError

SEGMENT_SAMPLES = 1 << 20
"""Longer recordings are worked on in segments of this length, which fit the cache."""


def floating(x: Tensor) -> Tensor:
    """Return floats as they are, and integers in the default float type.

    >>> floating(torch.tensor([1], dtype=torch.int16)).dtype
    torch.float32
    """
    return x if x.is_floating_point() else x.to(torch.result_type(x, 1.0))


def check_signals(x: Tensor, least: int) -> None:
    """Require a real tensor ``(..., samples)`` with at least so many samples."""
    if not isinstance(x, Tensor) or x.is_complex() or not x.ndim or x.shape[-1] < least:
        raise InputError(f"x: expected a real torch.Tensor of signals with {least} or more samples")


def is_recorded(x: Tensor) -> bool:
    """Whether autograd or an export follows what is done to ``x``, which rules out shortcuts."""
    return torch.compiler.is_compiling() or (x.requires_grad and torch.is_grad_enabled())


def root(x: Tensor) -> Tensor:
    """√x, written over ``x`` unless that is recorded. At 0 its gradient is 0, not infinite."""
    if not is_recorded(x):
        return x.sqrt_()
    return torch.where(x == 0, 0, x.where(x != 0, 1).sqrt())


def in_batches(function: Callable[[Tensor], Tensor], x: Tensor, size: int) -> Tensor:
    """Apply a function to ``size`` rows at a time. An exported graph takes all rows at once."""
    if torch.compiler.is_compiling() or len(x) <= size:
        return function(x)
    return torch.cat([function(batch) for batch in x.split(size)])


def at_least_float32(x: Tensor) -> Tensor:
    """Return float64 as it is, and anything else as float32. Fourier transforms need one of them.

    >>> at_least_float32(torch.ones(1, dtype=torch.bfloat16)).dtype
    torch.float32
    """
    return x.to(torch.promote_types(x.dtype, torch.float32))


def squared_magnitude(z: Tensor) -> Tensor:
    """Re² + Im². The complex ``abs`` guards against overflow, and is much slower."""
    return z.real.square().addcmul_(z.imag, z.imag)


def segments(x: Tensor, length: int) -> list[Tensor]:
    """Cover the last axis with views of this length. The last may overlap the one before it.

    >>> [part.tolist() for part in segments(torch.arange(5), 2)]
    [[0, 1], [2, 3], [3, 4]]
    """
    last = max(x.shape[-1] - length, 0)
    return [x[..., start : start + length] for start in (*range(0, last, length), last)]
