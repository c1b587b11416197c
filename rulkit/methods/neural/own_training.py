"""Training a user's ``LightningModule`` as it is written.

rulkit supplies the batches and a ``Trainer``. The loss, the optimisers, the schedulers, the
callbacks and every other hook are the module's own.
"""

import logging
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch

from rulkit.errors import InputError
from rulkit.methods.neural.building import build, seeded
from rulkit.methods.neural.checks import check_network
from rulkit.methods.neural.lightning_fit import fit_module
from rulkit.methods.neural.sampling import Batches, BatchSource, Trained, TrainingSet
from rulkit.methods.neural.settings import NeuralSettings, lightning_package
from rulkit.models.neural.ensemble import Looped

log = logging.getLogger(__name__)

EXTRAS = ("bearing", "age_s", "condition", "unlabelled")
"""What a class may list in ``batch_extras``, to have it appended to ``(x, y)``."""
UNUSED_SETTINGS = ("lr", "weight_decay", "patience", "adaptation", "adaptation_weight")
"""These apply to a plain network only."""
UNUSED_HOOKS = ("train_dataloader", "val_dataloader", "predict_step")
"""A module that defines one of these would be trained or scored other than its author expects."""


def train_modules(settings: NeuralSettings, folds: Iterable[TrainingSet]) -> Iterator[Trained]:
    """Train a module for each member of each fold."""
    extras = getattr(settings.network, "batch_extras", ())
    if not set(extras) <= set(EXTRAS):
        raise InputError(f"batch_extras={extras!r}: expected a list from {', '.join(EXTRAS)}")
    _refuse_unused_settings(settings)
    _warn_of_unused_hooks(settings.network)
    for fold in folds:
        with seeded(settings.seed, fold.device):
            check_network(build(settings, fold.inputs, 1)[0], fold.sample, settings.label)
            modules = build(settings, fold.inputs, fold.members)
            batches = BatchSource(fold, extras)
            epochs = [_train(module, member, batches) for member, module in enumerate(modules)]
        yield Trained(fold, Looped(modules).weights(), {"epochs": max(epochs)}, modules[0])


def _refuse_unused_settings(settings: NeuralSettings) -> None:
    for key in UNUSED_SETTINGS:
        if not np.array_equal(getattr(settings, key), getattr(NeuralSettings, key)):
            raise InputError(
                f"{key}={getattr(settings, key)} would have no effect: {settings.label} is "
                "a LightningModule, which has its own loss, optimiser and stopping rule"
            )


def _warn_of_unused_hooks(kind: type) -> None:
    base = import_module(lightning_package(kind)).LightningModule
    for hook in UNUSED_HOOKS:
        if getattr(kind, hook) is not getattr(base, hook):
            log.warning(
                "%s.%s is never called: rulkit makes the batches, and scores what forward returns",
                kind.__name__,
                hook,
            )


def _train(module: Any, member: int, batches: BatchSource) -> int:
    """Train one module in place, and return the number of epochs that it ran."""
    fold = batches.fold
    training = Batches(fold.settings.batches_per_epoch, partial(batches.training, member))
    validation = Batches(1, partial(batches.batch, fold.held_out_items[member]))
    epochs = fit_module(module, fold, [training, validation])
    module.to(fold.device, torch.float32)
    return epochs
