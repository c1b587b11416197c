"""What training runs tell of their columns."""

from collections import defaultdict
from collections.abc import Sequence

from rulkit.core import FeatureTable
from rulkit.core.roles import SYMPTOMS

CLEAR = 12.0
"""How many times its healthy scatter a column must move by the end of life to tell of damage.
A steady drift from new moves 10 times, and is left to the healthy stage's reading."""


def logged_columns(tables: Sequence[FeatureTable]) -> dict[str, bool]:
    """Every column, with whether it is positive by nature."""
    negative: dict[str, list[float]] = defaultdict(list)
    for table in tables:
        shares = (table.values < 0).double().mean(0).tolist()
        for name, share in zip(table.names, shares, strict=True):
            negative[name].append(share)
    return {name: sum(shares) < 0.01 * len(shares) for name, shares in negative.items()}


def signed_columns(failures: Sequence[FeatureTable]) -> tuple[str, ...]:
    """The features that move clearly before a failure, but not by rising to a multiple."""
    moves: dict[str, list[bool]] = defaultdict(list)
    for table in failures:
        if set(table.roles.values()).isdisjoint(SYMPTOMS):  # Else no plain feature is judged.
            early = table.values[: (len(table) + 2) // 3]
            usual, last = early.nanmedian(0).values, table.values[-3:].nanmedian(0).values
            scatter = (early - usual).abs().nanmedian(0).values
            tells = ((last - usual).abs() > CLEAR * scatter) & (last / usual < 2)
            for name, told in zip(table.names, tells.tolist(), strict=True):
                moves[name].append(told)
    return tuple(name for name, told in moves.items() if 2 * sum(told) > len(told))
