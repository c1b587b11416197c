"""The ``LightningModule`` that trains plain networks: several folds at once, each stopped early."""

import math
from collections.abc import Iterable, Sequence

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from rulkit.methods.neural.sampling import Batches, BatchSource, TrainingSet
from rulkit.methods.neural.settings import NeuralSettings
from rulkit.models.neural.ensemble import Looped, Stacked


class FoldTraining:
    """One fold's batches, and its members as they were when their held-out error was lowest."""

    def __init__(self, fold: TrainingSet, lr: float, start: int) -> None:
        self.fold = fold
        self.lr = lr
        self.batches = BatchSource(fold, ["unlabelled"] if fold.unlabelled else [])
        self.members = slice(start, start + fold.members)
        self.error = math.inf
        self.epoch = 0
        self.epochs_without_gain = 0
        self.weights: dict[str, Tensor] = {}

    def keep(self, objectives: Looped | Stacked, error: float, epoch: int) -> None:
        """Copy the networks' weights. Those of a domain penalty serve the training only."""
        self.weights = {
            name.removeprefix("network."): stack[self.members].clone()
            for name, stack in objectives.weights().items()
            if name.startswith("network.")
        }
        self.error = error
        self.epoch = epoch
        self.epochs_without_gain = 0


class Regression(LightningModule):
    """AdamW on an ensemble whose members each return the terms of their loss.

    The members' losses are summed and Adam works weight by weight, so each learns as it would
    alone. Each fold stops early by its own held-out error.
    """

    def __init__(
        self,
        objectives: Looped | Stacked,
        folds: Sequence[FoldTraining],
        settings: NeuralSettings,
    ) -> None:
        super().__init__()
        self.objectives = objectives
        self.settings = settings
        self._select(folds)

    def _select(self, folds: Sequence[FoldTraining]) -> None:
        self.folds = folds
        self.held_out = _joined(own.fold.windows[own.fold.held_out_items] for own in folds)

    def train_dataloader(self) -> Batches:
        count = self.settings.batches_per_epoch
        return Batches(count, lambda: _joined(own.batches.training() for own in self.folds))

    def val_dataloader(self) -> Batches:
        return Batches(1, lambda: self.held_out)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Under mixed precision, Lightning cannot clip the gradients of a fused optimiser.
        fused = not self.trainer.gradient_clip_val
        return torch.optim.AdamW(
            self.parameters(),
            self.folds[0].lr,
            weight_decay=self.settings.weight_decay,
            fused=fused,
        )

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        terms = self.objectives(*batch)
        if self.logger:  # Logging costs as much as a small network's step.
            self._log_rmse("train_rmse", terms[:, 0])
        return terms.sum() / 2

    def validation_step(self, batch: Sequence[Tensor]) -> None:
        errors = self.objectives(*batch)[:, 0]
        self._log_rmse("val_rmse", errors)
        if not self.trainer.sanity_checking:
            self._keep_best(errors.cpu())

    def _log_rmse(self, name: str, squared_errors: Tensor) -> None:
        with squared_errors.device:  # Lightning makes its running totals on the default device.
            self.log(name, squared_errors.detach().mean().sqrt(), batch_size=1)

    def _keep_best(self, errors: Tensor) -> None:
        by_fold = errors.split([own.fold.members for own in self.folds])
        for own, members in zip(self.folds, by_fold, strict=True):
            error = float(members.mean())
            if own.epochs_without_gain < self.settings.patience and error < own.error:
                own.keep(self.objectives, error, self.current_epoch + 1)
            else:
                own.epochs_without_gain += 1

    def on_train_epoch_end(self) -> None:
        running = [own for own in self.folds if own.epochs_without_gain < self.settings.patience]
        self.trainer.should_stop |= not running
        # Dropping a stopped fold saves a CPU its arithmetic. A GPU would only get more launches.
        if 0 < len(running) < len(self.folds) and self.device.type == "cpu":
            self._select(running)
            places = [torch.arange(f.members.start, f.members.stop, device="cpu") for f in running]
            self.objectives.selected = torch.cat(places)


def _joined(batches: Iterable[Sequence[Tensor]]) -> list[Tensor]:
    """One batch, in which the folds' members follow each other."""
    return [torch.cat(parts) for parts in zip(*batches, strict=True)]
