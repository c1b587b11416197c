"""Splitting training runs for tuning, thinning them, and finding the columns that they share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rulkit.core import FeatureTable, Method
from rulkit.core.measures import squared_error
from rulkit.errors import WHO_FAILED, InputError

FOLDS = 5
MOST_SINGLE_FOLDS = 7
"""Up to this many bearings get a fold each. No public operating condition has more."""


class Piece(NamedTuple):
    """Rows ``start:stop`` of the run at index ``run``."""

    run: int
    start: int
    stop: int

    @property
    def rows(self) -> slice:
        """Its rows of that run."""
        return slice(self.start, self.stop)


class InnerFold(NamedTuple):
    """One split of the training bearings, for tuning."""

    train: tuple[Piece, ...]
    validation: tuple[Piece, ...]


def inner_folds(tables: Sequence[FeatureTable]) -> list[InnerFold]:
    """Hold out each bearing once: alone, or in five folds if there are more than seven.

    Bearings of one group stay together, unless there is no other. A lone bearing is split into
    five contiguous blocks of time.
    """
    pieces = [Piece(run, 0, len(table)) for run, table in enumerate(tables)]
    if len(tables) == 1:
        if (rows := len(tables[0])) < FOLDS:
            raise InputError(
                f"{tables[0].bearing.name} is the only training bearing and has {rows} snapshots; "
                f"tuning on it needs at least {FOLDS}"
            )
        pieces = [Piece(0, rows * i // FOLDS, rows * (i + 1) // FOLDS) for i in range(FOLDS)]
    keys = [table.bearing.group or run for run, table in enumerate(tables)]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    units = [numbers[key] for key in keys] if len(numbers) > 1 else list(range(len(pieces)))
    count = max(units) + 1 if max(units) < MOST_SINGLE_FOLDS else FOLDS
    return [
        InnerFold(
            tuple(p for p, unit in zip(pieces, units, strict=True) if unit % count != fold),
            tuple(p for p, unit in zip(pieces, units, strict=True) if unit % count == fold),
        )
        for fold in range(count)
    ]


def held_out_rmse(
    method: Method, tables: Sequence[FeatureTable], labels: Callable[[FeatureTable], Tensor]
) -> float | None:
    """Fit a method on each inner fold, and return the mean RMSE of the held-out bearings.

    Only the rows that get an answer count. With none, or with a lone bearing, it is None.
    """
    if len(tables) < 2:
        return None
    folds = inner_folds(tables)
    errors = []
    fits = method.fit_each([[tables[piece.run] for piece in fold.train] for fold in folds])
    for fold, fit in zip(folds, fits, strict=True):
        for table in (tables[piece.run] for piece in fold.validation):
            squares = squared_error(fit.predict(table).life_fraction, labels(table))
            errors.append(squares.nanmean().sqrt())
    mean = torch.stack(errors).nanmean()
    return None if mean.isnan() else float(mean)


def shared_columns(tables: Sequence[FeatureTable]) -> tuple[str, ...]:
    """Return the columns that all of these training runs have, in the order of the first."""
    if not tables:
        raise InputError(f"too few bearings: fitting needs a bearing that has failed; {WHO_FAILED}")
    everywhere = set.intersection(*(set(table.names) for table in tables))
    if not everywhere:
        raise InputError("the training bearings have no feature in common")
    return tuple(name for name in tables[0].names if name in everywhere)


def thinned(rows: int, most: int | None, device: torch.device) -> Tensor:
    """Return at most ``most`` evenly spaced row indices, the first and the last among them."""
    kept = min(rows, most or rows)
    return torch.arange(kept, device=device) * (rows - 1) // max(1, kept - 1)
