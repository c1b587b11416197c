"""Training and scoring every width of the MLP on many folds, resumably.

A Lightning step is one full-batch epoch of every fold that has not stopped yet. So the fixed cost
of a step is shared between the folds, while each keeps tensors of its own.
"""

import hashlib
import pickle
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning.pytorch import LightningModule, Trainer
from torch import Tensor, nn

from rulkit.errors import InputError
from rulkit.files import replacing
from rulkit.models.checks import check_fold
from rulkit.models.grid import Fold
from rulkit.models.neural.trainer import quiet_trainer
from rulkit.models.neural.widths import PaddedShape, Widths, padded_shape

CHECKPOINT_INTERVAL_S = 5.0
_DTYPES = {"32-true": torch.float32, "64-true": torch.float64}
_REFUSED = {
    "max_epochs": "the MLP trains for its own `epochs`",
    "gradient_clip_val": "clipping would let one width's gradient change another's",
    "accumulate_grad_batches": "each step sees every row",
}


class Recipe(NamedTuple):
    """What decides a training's result, besides its data."""

    widths: list[int]
    epochs: list[int]
    """When validation is scored. The last is the limit."""
    patience: int | None
    lr: float
    seed: int


class FoldGroup(nn.Module):
    """Folds that share a :class:`Widths`, by their index, with their scores and early stopping."""

    scores: Tensor

    def __init__(
        self, by_index: dict[int, Fold], recipe: Recipe, shape: PaddedShape, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.by_index = by_index
        self.recipe = recipe
        folds = list(by_index.values())
        features = [fold.x.shape[1] for fold in folds]
        self.networks = Widths(features, recipe.widths, recipe.seed, shape)
        self.networks.to(folds[0].x.device, dtype)
        self.rows = self.networks.padded([(fold.x, fold.y) for fold in folds], shape.rows)
        self.sets = [(lane, pair) for lane, fold in enumerate(folds) for pair in fold.validation]
        self.watched = list(range(len(self.sets)))
        """The validation sets that have not run out of patience."""
        size = len(self.sets), len(recipe.widths), len(recipe.epochs)
        self.register_buffer("scores", self.networks.bias.new_zeros(size))

    @property
    def stopped(self) -> bool:
        return bool(self.sets) and not self.watched

    @torch.no_grad()
    def validate(self, column: int) -> None:
        """Score the watched sets, and stop watching those whose best score is too old."""
        for index in self.watched:
            # Each set goes alone, so that not even its rounding depends on another.
            lane, (x, y) = self.sets[index]
            rows = self.networks.padded([(x, y)] * (lane + 1), len(x))
            errors = rows.mean_square(self.networks(rows.x) - rows.y)
            self.scores[index, :, column:] = errors[lane, :, None].sqrt()
        if (patience := self.recipe.patience) is not None:
            epochs = self.recipe.epochs
            best = self.scores.amin(1).argmin(1).tolist()
            self.watched = [i for i in self.watched if epochs[column] - epochs[best[i]] < patience]

    def scores_by_fold(self) -> dict[int, Tensor]:
        """Return each fold's RMSE, ``(validation sets, widths, epochs)``."""
        counts = [len(fold.validation) for fold in self.by_index.values()]
        return dict(zip(self.by_index, self.scores.split(counts), strict=True))

    def get_extra_state(self) -> list[int]:
        return self.watched

    def set_extra_state(self, state: list[int]) -> None:
        self.watched = state


class WidthSearch(LightningModule):
    """Full-batch Adam for several groups of folds, with validation and a checkpoint."""

    def __init__(self, groups: list[FoldGroup], recipe: Recipe) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.groups = nn.ModuleList(groups)
        self.recipe = recipe
        self.epoch = 0
        self.running = groups
        self.optimizer = torch.optim.Adam(self.parameters(), recipe.lr, fused=True)
        self.checkpoint: Path | None = None
        self.saved_at = time.monotonic()

    @property
    def finished(self) -> bool:
        return self.epoch == self.recipe.epochs[-1] or not self.running

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    def training_step(self, _: int) -> None:
        errors = [group.networks.backpropagate(group.rows) for group in self.running]
        self.optimizers().step()  # type: ignore[union-attr]
        if self.logger:  # Logging costs as much as a small fold's epoch.
            pairs = zip(self.running, errors, strict=True)
            squares = [group.rows.mean_square(own)[: len(group.by_index)] for group, own in pairs]
            with errors[0].device:  # Lightning makes its running totals on the default device.
                self.log("train_rmse", torch.cat(squares).mean().sqrt(), batch_size=1)

    def on_train_batch_end(self, *_: Any) -> None:
        self.epoch += 1
        if any(group.sets for group in self.running) and self.epoch in self.recipe.epochs:
            self._validate(self.recipe.epochs.index(self.epoch))
        self.trainer.should_stop |= self.finished
        if time.monotonic() - self.saved_at >= CHECKPOINT_INTERVAL_S:
            self.save()

    def _validate(self, column: int) -> None:
        for group in self.running:
            group.validate(column)
        for logger in self.loggers:
            rmse = torch.cat([group.scores[..., column] for group in self.running]).mean(0).min()
            logger.log_metrics({"val_rmse": float(rmse)}, self.epoch)
        self.running = [group for group in self.running if not group.stopped]
        self.optimizer.zero_grad()  # Adam skips what has no gradient, as a stopped group must.

    def save(self) -> None:
        """Write the checkpoint, if there is to be one."""
        if self.checkpoint is not None:
            state = self.epoch, self.state_dict(), self.optimizer.state_dict()
            with replacing(self.checkpoint) as scratch, scratch.open("wb") as file:
                torch.save(state, file)
        self.saved_at = time.monotonic()

    def resume(self, checkpoint: Path) -> None:
        """Go on from ``checkpoint``, if it is there and readable, and save to it from now on."""
        self.checkpoint = checkpoint
        try:
            self.epoch, tensors, moments = torch.load(checkpoint, "cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
            return
        self.load_state_dict(tensors)
        self.optimizer.load_state_dict(moments)
        self.running = [group for group in self.running if not group.stopped]


def train(
    folds: Sequence[Fold],
    recipe: Recipe,
    options: Mapping[str, Any],
    checkpoint_dir: str | Path | None,
) -> list[FoldGroup]:
    """Train every width on every fold. ``options`` are keyword arguments of the ``Trainer``."""
    for fold in folds:
        check_fold(*fold)
    for key in _REFUSED.keys() & options.keys():
        raise InputError(f"trainer.{key} cannot be set: {_REFUSED[key]}")
    device = folds[0].x.device
    with quiet_trainer({"log_every_n_steps": 100, **options, "max_epochs": 1}, device) as trainer:
        if (dtype := _DTYPES.get(trainer.precision)) is None:
            raise InputError(f"trainer.precision={trainer.precision}: expected 32-true or 64-true")
        groups = _grouped(folds, recipe, dtype)
        search = WidthSearch(groups, recipe)
        if checkpoint_dir is not None:
            name = _fingerprint(folds, recipe, dtype, device.type)
            search.resume(Path(checkpoint_dir).expanduser() / f"widths-{name}.ckpt")
        _finish(search, trainer)
    if search.checkpoint is not None:
        search.checkpoint.unlink(missing_ok=True)  # A short training has not written it.
    search.to(device)  # Lightning leaves it on the CPU.
    return groups


def _grouped(folds: Sequence[Fold], recipe: Recipe, dtype: torch.dtype) -> list[FoldGroup]:
    """Put folds of equal padded shape together, as many as that shape has lanes."""
    by_shape = defaultdict(list)
    for index, fold in enumerate(folds):
        shape = padded_shape(len(fold.x), fold.x.shape[1], sum(recipe.widths), fold.x.device)
        by_shape[shape].append((index, fold))
    return [
        FoldGroup(dict(alike[start : start + shape.lanes]), recipe, shape, dtype)
        for shape, alike in by_shape.items()
        for start in range(0, len(alike), shape.lanes)
    ]


def _finish(search: WidthSearch, trainer: Trainer) -> None:
    """Train for the epochs that are left."""
    limit = search.recipe.epochs[-1]
    if not search.finished:
        trainer.fit(search, range(search.epoch, limit))
    if not search.finished:
        search.save()
        raise InputError(
            f"trainer: its limits ended training at epoch {search.epoch} of {limit}; "
            "lift them, or lower `epochs`"
        )
    if not all(weights.isfinite().all() for weights in search.parameters()):
        raise InputError("the MLP's training overflowed; scale x and y to about [0, 1]")


def _fingerprint(folds: Sequence[Fold], *settings: Any) -> str:
    digest = hashlib.sha256(repr((settings, torch.__version__)).encode())
    for fold in folds:
        digest.update(b"fold")
        for x, y in [(fold.x, fold.y), *fold.validation]:
            digest.update(repr(x.shape).encode())
            digest.update(torch.column_stack([x, y]).numpy(force=True).tobytes())
    return digest.hexdigest()[:32]
