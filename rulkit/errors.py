"""The error that commands show without a traceback."""

import math
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

WHO_FAILED = 'a Folder or Table takes failed="all" if its bearings ran until they failed'
"""Advice for a fit that finds no failure."""


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names it and the cause.

    Where a file is ambiguous, ``line`` is the line of its description that settles the matter.
    """

    def __init__(self, message: str = "", *, line: str = "") -> None:
        if line:
            message += (
                ". To settle it, put this in the description (rulkit.toml), in place of any line"
                f" with the same key: {line}"
            )
        super().__init__(message)
        self.line = line


def check_count(key: str, value: object, least: int = 1) -> None:
    """Require a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{key}={value}: expected a whole number, at least {least}")


def positive_number(name: str, value: Any) -> Any:
    """Return a setting as one of Python's own numbers, which can be saved."""
    number = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(number, int | float) or not 0 < number < math.inf:
        raise InputError(f"{name}={number!r}: expected a positive, finite number")
    return number


def some(items: Collection[object], limit: int = 8) -> str:
    """List the first few items, for a message.

    >>> some(range(5), limit=2)
    '0, 1 and 3 more'
    """
    shown = ", ".join(map(str, list(items)[:limit]))
    return f"{shown} and {len(items) - limit} more" if len(items) > limit else shown


@contextmanager
def one_message(*also: type[Exception]) -> Iterator[None]:
    """End a command on bad input, a file that cannot be used, or Ctrl-C, with no traceback."""
    expected: tuple[type[Exception], ...] = (InputError, OSError, *also)
    try:
        yield
    except expected as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
