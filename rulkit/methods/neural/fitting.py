"""Fitting plain networks: which folds train together, and the search for a learning rate."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import nn

from rulkit.errors import InputError
from rulkit.methods.neural.building import build, seeded
from rulkit.methods.neural.checks import check_network
from rulkit.methods.neural.lightning_fit import fit_module
from rulkit.methods.neural.regression import FoldTraining, Regression
from rulkit.methods.neural.sampling import Trained, TrainingSet
from rulkit.methods.neural.settings import NeuralSettings
from rulkit.models.neural.ensemble import Looped, Stacked, can_stack
from rulkit.models.neural.objective import DomainClassifier, MaximumMeanDiscrepancy, Objective

FOLDS_AT_ONCE = {"cpu": 6, "cuda": 32}
"""More would gain little, and a killed job would lose more."""
STACK_BYTES = 256 << 20
"""No more folds join a batch once its series and held-out windows are this large."""


def train_networks(settings: NeuralSettings, folds: Iterable[TrainingSet]) -> Iterator[Trained]:
    """Train an ensemble for each fold, and yield it as soon as its batch of folds is done."""
    batch: list[TrainingSet] = []
    stackable = False
    for fold in folds:
        if batch and not (stackable and _can_join(fold, batch)):
            yield from _search(settings, batch, stackable)
            batch = []
        if not batch:
            stackable = _try_network(settings, fold)
        batch.append(fold)
    if batch:
        yield from _search(settings, batch, stackable)


def _can_join(fold: TrainingSet, batch: Sequence[TrainingSet]) -> bool:
    return (
        # Clipping and callbacks would couple the folds, and a log should describe one.
        fold.settings.trainer.keys() <= {"max_epochs"}
        and fold.inputs.features == batch[0].inputs.features
        and len(batch) < FOLDS_AT_ONCE[fold.device.type]
        and sum(each.nbytes for each in (fold, *batch)) < STACK_BYTES
    )


def _try_network(settings: NeuralSettings, fold: TrainingSet) -> bool:
    """Check a new network, and return whether its copies can train as one stack."""
    (network,) = build(settings, fold.inputs, 1)
    has_codes = hasattr(network, "encode") and hasattr(network, "head")
    if settings.adaptation != "none" and not has_codes:
        raise InputError(
            f"adaptation={settings.adaptation} aligns codes, so {type(network).__name__} "
            "needs `encode` and `head`, with forward(x) = head(encode(x))"
        )
    with seeded(settings.seed, fold.device):
        check_network(network, fold.sample, settings.label)
        return can_stack(network, fold.sample)


def _search(
    settings: NeuralSettings, folds: Sequence[TrainingSet], stackable: bool
) -> Iterator[Trained]:
    """Train at every learning rate, and keep each fold's best."""
    by_rate = [_train_at(lr, settings, folds, stackable) for lr in settings.lr]
    for trainings in zip(*by_rate, strict=True):
        best = min(trainings, key=lambda training: training.error)
        yield Trained(best.fold, best.weights, {"lr": best.lr, "epochs": best.epoch})


def _train_at(
    lr: float, settings: NeuralSettings, folds: Sequence[TrainingSet], stackable: bool
) -> list[FoldTraining]:
    # Every fold starts from the same members, whichever others share its batch.
    first = _objectives(settings, folds[0], max(fold.members for fold in folds))
    members: list[nn.Module] = []
    trainings = []
    for fold in folds:
        trainings.append(FoldTraining(fold, lr, start=len(members)))
        members += first[: fold.members]
    with seeded(settings.seed, folds[0].device):
        objectives = (Stacked(members) if stackable else Looped(members)).train()
        epochs = fit_module(Regression(objectives, trainings, settings), folds[0], lr=lr)
    for own in trainings:
        if not own.weights:  # The Trainer's limits allowed no validation, or none was finite.
            own.keep(objectives, math.inf, epochs)
    return trainings


def _objectives(settings: NeuralSettings, fold: TrainingSet, count: int) -> list[Objective]:
    networks: list[Any] = build(settings, fold.inputs, count)
    penalties: Sequence[nn.Module | None] = [None] * count
    if settings.adaptation == "mmd":
        penalties = [MaximumMeanDiscrepancy()] * count
    elif settings.adaptation == "dann":
        with seeded(settings.seed, fold.device), torch.device("cpu"):
            width = networks[0].eval().encode(fold.sample)[0].numel()
            penalties = [DomainClassifier(width).to(fold.device) for _ in networks]
    pairs = zip(networks, penalties, strict=True)
    return [Objective(network, penalty, settings.adaptation_weight) for network, penalty in pairs]
