"""Training a user's ``LightningModule`` as it is written.

rulkit supplies the batches and a ``Trainer``. The loss, the optimisers, the schedulers, the
callbacks and every other hook are the module's own.
"""

import logging
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any

import torch

from rulkit.errors import InputError
from rulkit.methods.neural.building import NetworkBuilder, lightning_package, seeded
from rulkit.methods.neural.checks import check_network
from rulkit.methods.neural.lightning_fit import fit_module
from rulkit.methods.neural.sampling import Batches, BatchSource, Sampling, Trained, TrainingSet
from rulkit.models.neural.ensemble import Looped

log = logging.getLogger(__name__)

EXTRAS = ("bearing", "age_s", "condition", "unlabelled")
"""What a class may list in ``batch_extras``, to have it appended to ``(x, y)``."""
UNUSED_HOOKS = ("train_dataloader", "val_dataloader", "predict_step")
"""A module that defines one of these would be trained or scored other than its author expects."""


def train_modules(
    fold: TrainingSet, builder: NetworkBuilder, sampling: Sampling, options: Mapping[str, Any]
) -> Trained:
    """Train a module for each member of the fold. ``options`` go to the ``Trainer``."""
    extras = getattr(builder.kind, "batch_extras", ())
    if not set(extras) <= set(EXTRAS):
        raise InputError(f"batch_extras={extras!r}: expected a list from {', '.join(EXTRAS)}")
    _warn_of_unused_hooks(builder)
    with seeded(builder.seed, fold.device):
        check_network(builder.build(fold.inputs, 1)[0], fold.sample, builder.label)
        modules = builder.build(fold.inputs, fold.members)
        batches = BatchSource(fold, sampling, extras)
        epochs = [_train(module, member, batches, options) for member, module in enumerate(modules)]
    return Trained(fold, Looped(modules).weights(), {"epochs": max(epochs)}, modules[0])


def _warn_of_unused_hooks(builder: NetworkBuilder) -> None:
    base = import_module(lightning_package(builder.kind)).LightningModule
    for hook in UNUSED_HOOKS:
        if getattr(builder.kind, hook) is not getattr(base, hook):
            log.warning(
                "%s.%s is never called: rulkit makes the batches, and scores what forward returns",
                builder.kind.__name__,
                hook,
            )


def _train(module: Any, member: int, batches: BatchSource, options: Mapping[str, Any]) -> int:
    """Train one module in place, and return the number of epochs that it ran."""
    fold = batches.fold
    training = Batches(batches.sampling.batches_per_epoch, partial(batches.training, member))
    validation = Batches(1, partial(batches.batch, fold.held_out_items[member]))
    epochs = fit_module(module, fold, options, [training, validation])
    module.to(fold.device, torch.float32)
    return epochs
