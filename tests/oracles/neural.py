"""A plain Lightning loop: a Trainer for each fold, and in it one network after another."""

import copy
from collections.abc import Sequence

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader

from rulkit.core import FeatureTable
from rulkit.methods import Neural
from rulkit.methods.neural.sampling import BatchSource, TrainingSet
from rulkit.models.neural import GRU
from rulkit.models.neural.trainer import quiet_trainer

Batch = tuple[Tensor, Tensor]


class NativeGRU(nn.Module):
    """Our GRU's weights in ``nn.GRU``, which is faster for one network."""

    def __init__(self, ours: GRU) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(ours.features, ours.hidden, batch_first=True), ours.head
        layers = {"ih": ours.from_input, "hh": ours.from_state}
        self.gru.load_state_dict(
            {f"{k}_{n}_l0": v for n, layer in layers.items() for k, v in layer.named_parameters()},
            assign=True,
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.gru(x)[1][0])


class Ensemble(LightningModule):
    def __init__(self, members: Sequence[nn.Module], lr: float, weight_decay: float) -> None:
        super().__init__()
        self.members, self.lr, self.weight_decay = nn.ModuleList(members), lr, weight_decay
        self.lowest, self.best = torch.inf, {}

    def loss(self, batch: Batch) -> Tensor:
        return sum(mse_loss(net(x), y) for net, x, y in zip(self.members, *batch, strict=True)) / 2

    def training_step(self, batch: Batch) -> Tensor:
        return self.loss(batch)

    def validation_step(self, batch: Batch) -> None:
        if (loss := self.loss(batch)) < self.lowest:
            self.lowest, self.best = loss, copy.deepcopy(self.state_dict())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.parameters(), self.lr, weight_decay=self.weight_decay, fused=True
        )


def lightning_fold(
    ensemble: Ensemble, batches: list[Batch], held_out: Batch, batches_per_epoch: int
) -> float:
    """Train on ready-made batches, keep the best epoch, and return its held-out RMSE."""
    options = {"max_epochs": 1, "val_check_interval": batches_per_epoch}
    with quiet_trainer(options, held_out[0].device) as trainer:
        trainer.fit(ensemble, DataLoader(batches, None), DataLoader([held_out], None))
    ensemble.load_state_dict(ensemble.best)
    return float(2 * ensemble.lowest / len(ensemble.members)) ** 0.5


def fold_by_fold(method: Neural, sets: Sequence[Sequence[FeatureTable]]) -> list[float]:
    """Return each fold's held-out RMSE, from the same windows, batches and first weights."""
    errors = []
    for tables in sets:
        fold = TrainingSet(method, tables)
        count = method.trainer["max_epochs"] * method.batches_per_epoch
        source = BatchSource(fold, [])
        batches = [source.training() for _ in range(count)]
        torch.manual_seed(method.seed)
        members = [method.network(fold.inputs.features) for _ in range(fold.members)]
        members = [NativeGRU(net) if isinstance(net, GRU) else net for net in members]
        ensemble = Ensemble(members, method.lr[0], method.weight_decay)
        held_out = fold.windows[fold.held_out_items]
        errors.append(lightning_fold(ensemble, batches, held_out, method.batches_per_epoch))
    return errors
