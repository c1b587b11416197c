"""Training a user's ``LightningModule`` as it is written.

rulkit supplies the batches and a ``Trainer``. The loss, the optimisers, the schedulers, the
callbacks and every other hook are the module's own.
"""

import copy
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from rulkit.errors import InputError
from rulkit.methods.neural.building import NetworkBuilder, lightning_package, seeded
from rulkit.methods.neural.checks import check_network
from rulkit.methods.neural.sampling import Batches, Sampling, Trained, TrainingSet
from rulkit.models.neural.ensemble import Looped
from rulkit.models.neural.trainer import quiet_trainer

log = logging.getLogger(__name__)

EXTRAS = ("bearing", "age_s", "condition", "unlabelled")
"""What a class may list in ``batch_extras``, to have it appended to ``(x, y)``."""
UNUSED_HOOKS = ("train_dataloader", "val_dataloader", "predict_step")
"""A module that defines one of these would be trained or scored other than its author expects."""


class MemberBatches:
    """Makes the batches of a fold's members, with the extras that the module asks for."""

    def __init__(self, fold: TrainingSet, sampling: Sampling, extras: Sequence[str]) -> None:
        if isinstance(extras, str) or not set(extras) <= set(EXTRAS):
            raise InputError(f"batch_extras={extras!r}: expected a list from {', '.join(EXTRAS)}")
        self.fold, self.sampling, self.extras = fold, sampling, extras
        self.generator, self.unlabelled_generator = sampling.generators()
        conditions = [table.bearing.condition for table in fold.tables]
        names, bearings = sorted(set(conditions)), fold.windows.bearings
        self.by_item = {
            "bearing": bearings,
            "age_s": fold.age_s.float(),
            "condition": bearings.new_tensor([names.index(own) for own in conditions])[bearings],
        }

    def training(self, member: int) -> tuple[Tensor, ...]:
        items = self.fold.draw_items(self.sampling.batch_size, self.generator)
        return self._batch(items[member], self.sampling.jitter)

    def validation(self, member: int) -> tuple[Tensor, ...]:
        return self._batch(self.fold.held_out_items[member], jitter=0)

    def _batch(self, items: Tensor, jitter: float) -> tuple[Tensor, ...]:
        extras = [
            self.fold.draw_unlabelled(items.shape, jitter, self.unlabelled_generator)
            if name == "unlabelled"
            else self.by_item[name][items]
            for name in self.extras
        ]
        return *self.fold.batch(items, jitter, self.generator), *extras


def train_modules(
    fold: TrainingSet, builder: NetworkBuilder, sampling: Sampling, options: Mapping[str, Any]
) -> Trained:
    """Train a module for each member of the fold. ``options`` go to the ``Trainer``."""
    _warn_of_unused_hooks(builder)
    with seeded(builder.seed, fold.device):
        check_network(builder.build(fold.inputs, 1)[0], fold.sample, builder.label)
        modules = builder.build(fold.inputs, fold.members)
        batches = MemberBatches(fold, sampling, getattr(builder.kind, "batch_extras", ()))
        epochs = [_train(module, member, batches, options) for member, module in enumerate(modules)]
    return Trained(fold, Looped(modules).weights(), {"epochs": max(epochs)}, modules[0])


def _warn_of_unused_hooks(builder: NetworkBuilder) -> None:
    base = import_module(str(lightning_package(builder.kind))).LightningModule
    for hook in UNUSED_HOOKS:
        if getattr(builder.kind, hook) is not getattr(base, hook):
            log.warning(
                "%s.%s is never called: rulkit makes the batches, and scores what forward returns",
                builder.kind.__name__,
                hook,
            )


def _train(module: Any, member: int, batches: MemberBatches, options: Mapping[str, Any]) -> int:
    """Train one module in place, and return the number of epochs that it ran."""
    fold, package = batches.fold, lightning_package(type(module))
    assert package is not None
    training = Batches(batches.sampling.batches_per_epoch, partial(batches.training, member))
    validation = Batches(1, partial(batches.validation, member))
    # The options are copied because a logger or a callback serves one training only.
    with quiet_trainer(copy.deepcopy(options), fold.device, package) as trainer:
        for logger in trainer.loggers:
            logger.log_hyperparams({"train": fold.bearing_names})
        trainer.fit(module, training, validation)
        if best := getattr(trainer.checkpoint_callback, "best_model_path", ""):
            # This training has just written the file, so its pickles are the user's own.
            module.load_state_dict(torch.load(best, "cpu", weights_only=False)["state_dict"])
    module.to(fold.device, torch.float32)
    return trainer.current_epoch
