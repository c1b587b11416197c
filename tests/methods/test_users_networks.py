"""How a user's network could get a score that it does not deserve, or lose its answers."""

import os
from functools import partial

import pytest
import torch
from lightning.pytorch import LightningModule
from torch import nn

from rulkit.core import clone
from rulkit.errors import InputError
from rulkit.methods import Neural
from rulkit.models.neural import TCN
from rulkit.serving import storage
from tests.methods.test_neural import lives

quick = partial(Neural, window=4, batches_per_epoch=4, trainer={"max_epochs": 1})


class Mixing(nn.Module):
    def __init__(self, features, how, dropout=0.0):
        super().__init__()
        self.how, self.dropout, self.state = how, dropout, None
        self.lstm = nn.LSTM(features, 4, batch_first=how != "recurs along the batch")
        self.attention = nn.MultiheadAttention(4, 1, batch_first=how != "attends along the batch")
        self.gate, self.head = nn.Parameter(torch.zeros(())), nn.Linear(4, 1)

    def forward(self, x):
        steps = self.lstm(x)[0]
        last = nn.functional.dropout(self.attention(steps, steps, steps)[0][:, -1], self.dropout)
        match self.how:
            case "takes the batch's mean":
                last = last - last.mean(0)
            case "counts along the batch":
                last = last + torch.arange(len(x))[:, None].sin()
            case "learns to mix":
                last = last + self.gate * x[:, -1, :1].mean(0)
            case "remembers":
                self.state = float(x.mean()) + (self.state or 0)
                last = last + self.state
        return self.head(last).sigmoid().squeeze()


@pytest.mark.parametrize(
    ("how", "dropout"),
    [
        ("recurs along the batch", 0),
        ("recurs along the batch", 0.2),
        ("attends along the batch", 0),
        ("takes the batch's mean", 0),
        ("counts along the batch", 0),
        ("learns to mix", 0),
        ("remembers", 0),
    ],
)
def test_a_network_whose_answer_depends_on_its_batch_is_refused(how, dropout):
    with pytest.raises(InputError, match="depends on the other windows of its batch"):
        quick(Mixing, arguments={"how": how, "dropout": dropout}).fit(lives()[:2])


@pytest.mark.parametrize("dropout", [0, 0.2])
def test_a_sound_network_passes_even_if_it_answers_at_random(dropout):
    fit = quick(Mixing, arguments={"how": "", "dropout": dropout}, lr=0.02).fit(lives()[:2])
    assert fit.predict(lives()[2][:1]).rul_s.isfinite().all()


class Pretrained(nn.Module):
    def __init__(self, features, checkpoint):
        super().__init__()
        self.lstm, self.head = nn.LSTM(features, 4, batch_first=True), nn.Linear(4, 1)
        self.scale = torch.load(checkpoint)["scale"]  # Neither a parameter nor a buffer.

    def forward(self, x):
        return self.head(self.scale * self.lstm(x)[0][:, -1]).sigmoid()[:, 0]


class PretrainedModule(LightningModule):
    def __init__(self, features, checkpoint, power=2):
        super().__init__()
        self.save_hyperparameters()
        self.network = Pretrained(features, checkpoint)

    def forward(self, x):
        return self.network(x) ** self.hparams.power

    def training_step(self, batch):
        return nn.functional.mse_loss(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class PretrainedByDefault(Pretrained):
    def __init__(self, features, checkpoint="pretrained.pt"):
        super().__init__(features, checkpoint)


@pytest.mark.parametrize("kind", [Pretrained, PretrainedModule, PretrainedByDefault])
def test_a_saved_model_never_reads_its_checkpoint_again(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoint, saved = tmp_path / "pretrained.pt", tmp_path / "model.safetensors"
    torch.save({"scale": torch.tensor(3.0)}, checkpoint)
    test, *train = lives()[:3]
    arguments = {} if kind is PretrainedByDefault else {"checkpoint": str(checkpoint)}
    fit = quick(kind, arguments=arguments).fit(train)
    storage.write(saved, "model", fit)
    for change in (partial(torch.save, {"scale": torch.tensor(-1.0)}), os.remove):
        change(checkpoint)
        loaded = storage.read(saved, "model", torch.device("cpu"), [Pretrained, kind])
        assert torch.equal(loaded.predict(test).rul_s, fit.predict(test).rul_s)


class AroundAnEncoder(nn.Sequential):
    def __init__(self, features, encoder):
        super().__init__(encoder, nn.Dropout(0.1), nn.Flatten(), nn.Linear(8, 1), nn.Flatten(0))


def test_a_module_among_the_arguments_carries_nothing_from_fold_to_fold():
    tables = lives()
    method = quick(AroundAnEncoder, arguments={"encoder": nn.Linear(4, 2)}, lr=0.02)
    alone = clone(method).fit(tables[2:4])
    _, second = method.fit_each([tables[:2], tables[2:4]])
    torch.testing.assert_close(second.weights, alone.weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    "option", [{"deterministic": True}, {"deterministic": "warn"}, {"benchmark": True}]
)
def test_the_trainers_switches_for_the_whole_process_are_undone(option):
    def switches():
        return (
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
            torch.backends.cudnn.benchmark,
        )

    before = switches()
    quick(TCN, lr=0.02, trainer={"max_epochs": 1} | option).fit(lives()[:2])
    assert switches() == before
