"""Noticing recordings that a model should not be trusted with."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from rulkit.core import FeatureTable
from rulkit.errors import InputError

CLIPPED_SHARE = 0.004
"""Of a snapshot's samples at its extremes. Coarse quantisation alone stays below this."""
MARGIN = 3.0
"""A level this many times beyond the training range is outside it. Data in m/s² where the model
had g is 9.8 times too high, and 3 lies about halfway to that in ratio."""
EARLY_ROWS = 5
OUTSIDE = "outside the training range"


def _remarks(flags: Tensor, subjects: Sequence[str], remark: str) -> list[str]:
    """``(rows, subjects)`` of bool -> a remark per row that names its flagged subjects."""
    flagged = flags.numpy(force=True)
    notes = [""] * len(flags)
    for row in np.flatnonzero(flagged.any(1)):
        notes[row] = f"{', '.join(compress(subjects, flagged[row]))} {remark}"
    return notes


def merged(first: list[str], *others: Sequence[str]) -> list[str]:
    """Join several lists of remarks, row by row."""
    if not any(map(any, others)):
        return first
    return ["; ".join(filter(None, row)) for row in zip(first, *others, strict=True)]


def channel_notes(table: FeatureTable) -> list[str]:
    """Name each row's dead and clipped channels."""
    if table.signal is None:
        return [""] * len(table)
    dead = table.signal["std"] == 0
    channels = table.channel_labels
    clipped = (table.signal["clipped"] > CLIPPED_SHARE) & ~dead
    return merged(_remarks(dead, channels, "dead"), _remarks(clipped, channels, "clipped"))


def other_length(lengths: Tensor, known: Sequence[int]) -> tuple[Tensor, list[str]]:
    """Find and note snapshots over 10% off every known length. That shifts the papers' features."""
    odd = ((lengths[:, None] / lengths.new_tensor(known) - 1).abs() > 0.1).all(1)
    pairs = zip(lengths.tolist(), odd.tolist(), strict=True)
    return odd, [f"{n:.0f} samples, but trained on {known[0]}" if off else "" for n, off in pairs]


def _levels(table: FeatureTable, names: Sequence[str]) -> Tensor:
    """Each channel's standard deviation, NaN where dead; or else the ready-made features."""
    if table.signal is None:
        if table.names == tuple(names):
            return table.values
        places = {name: place for place, name in enumerate(table.names)}
        with_blank = pad(table.values, (0, 1), value=torch.nan)
        return with_blank[:, [places.get(name, -1) for name in names]]
    return table.signal["std"].masked_fill(table.signal["std"] == 0, torch.nan)


def _first(levels: Tensor) -> Tensor:
    """Blank all but each column's first few values."""
    return levels.masked_fill((~levels.isnan()).cumsum(0) > EARLY_ROWS, torch.nan)


def _is_positive(x: Tensor) -> Tensor:
    """Which columns are positive by nature. Under 1% of zeros are dropouts, not values."""
    return ~(x < 0).any(0) & (100 * (x == 0).sum(0) < len(x))


def _extremes(levels: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's lowest and highest value, without NaN."""
    return levels.nan_to_num(torch.inf).amin(0), levels.nan_to_num(-torch.inf).amax(0)


def _widened(levels: Tensor, span: Tensor) -> Tensor:
    """Bounds ``(2, columns)`` far outside the levels: by ``span``, or by ratio if it is NaN."""
    levels = levels.masked_fill((levels == 0) & span.isnan(), torch.nan)
    low, high = _extremes(levels)
    by_ratio = torch.stack([low / MARGIN, high * MARGIN])
    return torch.where(span.isnan(), by_ratio, torch.stack([low - span, high + span]))


@dataclass(frozen=True)
class TrainingRange:
    """The levels that the training bearings had when new, and at any time.

    The second range alone would miss a wrong unit: a healthy bearing in m/s² has the numbers of a
    failing one in g. The first catches it, because it is too loud from its very start.
    """

    names: tuple[str, ...]
    early: Tensor
    ever: Tensor

    @classmethod
    def of(cls, tables: Sequence[FeatureTable], names: Sequence[str]) -> Self:
        levels = [_levels(table, names) for table in tables]
        every = torch.cat(levels)
        early = torch.stack([_first(level).nanmedian(0).values for level in levels])
        low, high = _extremes(every)
        # A column that never moved in training plays no part in the model.
        span = torch.where(_is_positive(every), torch.nan, MARGIN * (high - low))
        span = span.where(high != low, torch.inf)
        subjects = names if tables[0].signal is None else tables[0].channel_labels
        return cls(tuple(subjects), _widened(early, span), _widened(every, span))

    def step(
        self, seen: Tensor | None, rows: FeatureTable, ignored: Tensor
    ) -> tuple[Tensor, list[str], Tensor]:
        """Return which rows deserve no estimate, their notes, and the next value of ``seen``.

        A bearing passes while at least half of its rows so far have had the level of a new
        training bearing. Once that has been so with three such rows, it passes for good, since it
        may now wear. ``seen`` holds the counts of new-looking rows, of all rows, and of passes.
        """
        levels = _levels(rows, self.names)
        if levels.shape[1] != len(self.names):
            raise InputError(
                f"{rows.bearing.name} has {levels.shape[1]} channels, but the model has "
                f"{len(self.names)}"
            )
        levels = levels.masked_fill(ignored[:, None], torch.nan)
        seen = levels.new_zeros(3, len(self.names)) if seen is None else seen
        like_new = (levels >= self.early[0]) & (levels <= self.early[1])
        new = seen[0] + like_new.cumsum(0)
        every = seen[1] + (~levels.isnan()).cumsum(0)
        for_good = seen[2] + ((new >= 3) & (2 * new >= every)).cumsum(0)
        outside = (for_good == 0) & (2 * new < every)
        outside |= (levels < self.ever[0]) | (levels > self.ever[1])
        outside &= ~levels.isnan()
        # Under a quarter of the levels being outside gives a note, and the estimate stays.
        withheld = 4 * outside.sum(1) >= max(1, outside.shape[1])
        return (
            withheld,
            _remarks(outside, self.names, OUTSIDE),
            torch.stack([new[-1], every[-1], for_good[-1]]),
        )
