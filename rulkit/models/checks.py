"""Checks of the settings and tensors that a model is given."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from rulkit.errors import InputError, positive_number
from rulkit.tensors import floating


def positive_numbers(name: str, values: Any) -> list[Any]:
    """Return the values along one axis of a grid. A single number counts as a list of one."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    if not (numbers := [positive_number(name, value) for value in values]):
        raise InputError(f"{name}=[]: expected a list of at least one number")
    return numbers


def check_width(name: str, x: Tensor, features: int) -> None:
    if x.shape[-1:] != (features,):
        raise InputError(f"{name}: expected {features} features, got shape {tuple(x.shape)}")


def check_table(x: Tensor, least_rows: int = 1) -> Tensor:
    """Return rows to fit to: finite floats ``(rows, features)``, without their gradient."""
    if x.ndim != 2 or len(x) < least_rows or not x.numel() or not x.isfinite().all():
        raise InputError(
            f"x: expected finite (rows, features) with at least {least_rows} rows, "
            f"got shape {tuple(x.shape)}"
        )
    return floating(x.detach())


def check_finite(name: str, x: Tensor) -> None:
    # An exported graph cannot branch on values.
    if not torch.compiler.is_compiling() and not x.isfinite().all():
        raise InputError(f"{name} holds NaN or infinity")


def check_rows(name: str, x: Tensor, y: Tensor) -> None:
    if x.ndim != 2 or y.shape != x.shape[:1] or not x.numel():
        raise InputError(
            f"{name} and its target must be (rows, features) and (rows,), and not empty; "
            f"got {tuple(x.shape)} and {tuple(y.shape)}"
        )
    check_finite(name, x)
    check_finite(f"{name}'s target", y)


def check_fold(x: Tensor, y: Tensor, validation: Sequence[tuple[Tensor, Tensor]] = ()) -> None:
    """Check training and validation rows, which must be finite in float32 too."""
    check_rows("x", x.float(), y.float())
    for x_val, y_val in validation:
        check_rows("x_val", x_val.float(), y_val.float())
        check_width("x_val", x_val, x.shape[1])
