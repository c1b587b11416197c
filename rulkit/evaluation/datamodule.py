"""A ``LightningDataModule`` for each fold of a protocol, for a training loop of one's own."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, WeightedRandomSampler

from rulkit.core import FeatureTable
from rulkit.errors import InputError
from rulkit.evaluation.engine import Split, without_leaks
from rulkit.evaluation.gaps import shared_columns, without_gaps
from rulkit.methods.folds import inner_folds
from rulkit.methods.neural import Inputs, Windows


class WindowData(LightningDataModule):
    """One fold. Its batches are causal windows ``(batch, window, features)`` and life fractions.

    It trains on the ``known`` bearings that have failed, less about a fifth that are held out for
    validation, and draws from each equally often. The ``tested`` bearings have no say in the
    scaling, and their fractions are NaN. Rows with a missing value are left out.
    """

    def __init__(
        self,
        known: Sequence[FeatureTable],
        tested: Sequence[FeatureTable],
        window: int = 32,
        batch_size: int = 64,
        inputs: Sequence[str] = Inputs.kinds,
    ) -> None:
        super().__init__()
        if not (failed := [table for table in known if table.bearing.failed]):
            raise InputError(f"no bearing that has failed may be known to {tested[0].bearing.name}")
        columns = shared_columns(failed)
        failed = [without_gaps(table, columns) for table in failed]
        scaling = Inputs(inputs).fit(failed)
        self.features = scaling.features
        self.batch_size = batch_size
        self.tested = tested
        self.known = Windows(failed, scaling, window)
        self.train_items, self.validation_items = map(self.known.items, inner_folds(failed)[0])
        complete = [table.columns(columns).isfinite().all(1) for table in tested]
        blind = [table[rows].blind() for table, rows in zip(tested, complete, strict=True)]
        self.test = Windows(blind, scaling, window)
        self._complete_rows = torch.cat(complete)

    def train_dataloader(self) -> DataLoader:
        weights = self.known.weights * self.train_items
        draws = WeightedRandomSampler(weights.tolist(), int(self.train_items.sum()))
        return self._loader(self.known, draws)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.known, self.validation_items.nonzero()[:, 0].tolist())

    def predict_dataloader(self) -> DataLoader:
        return self._loader(self.test, range(len(self.test)))

    def _loader(self, windows: Windows, items: Any) -> DataLoader:
        # Windows gathers a whole batch at once.
        return DataLoader(windows, None, sampler=BatchSampler(items, self.batch_size, False))

    def predictions(self, fractions: Tensor | Sequence[Tensor]) -> pl.DataFrame:
        """Turn the answers to ``predict_dataloader``, or their batches, into rows to be scored."""
        given = fractions if isinstance(fractions, Tensor) else torch.cat(list(fractions))
        if given.shape != (len(self.test),):
            raise InputError(
                f"expected a life fraction for each of the {len(self.test)} test windows, "
                f"got the shape {tuple(given.shape)}"
            )
        ages = torch.cat([table.age_s for table in self.tested])
        answers = (ages * torch.nan).masked_scatter(self._complete_rows, given.to(ages).clamp(0, 1))
        names = [table.bearing.name for table in self.tested for _ in range(len(table))]
        columns = {"bearing": names, "age_s": ages.tolist(), "life_fraction": answers.tolist()}
        return pl.DataFrame(columns).fill_nan(None)


def window_folds(splits: Sequence[Split], **settings: Any) -> Iterator[WindowData]:
    """Yield a :class:`WindowData` for each distinct training set among a protocol's splits."""
    folds: dict[tuple[int, ...], list[Split]] = {}
    for split in without_leaks(splits)[0]:
        folds.setdefault(tuple(map(id, split.others)), []).append(split)
    for fold in folds.values():
        yield WindowData(fold[0].others, [split.test for split in fold], **settings)
