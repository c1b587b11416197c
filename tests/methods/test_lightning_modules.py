"""A user's LightningModule trains as it is written, and is then served like any network."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import pytest
import pytorch_lightning
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import nn
from torchmetrics import MeanSquaredError

from rulkit.core import Bearing, FeatureTable
from rulkit.errors import InputError
from rulkit.methods import Neural
from rulkit.testing import check_method
from tests.methods.test_neural import lives

quick = partial(Neural, window=4, batches_per_epoch=2, trainer={"max_epochs": 2})


class Constant:
    """Ignores its windows. Its loss falls by 1 for each 1 that its level rises."""

    def __init__(self, features):
        super().__init__()
        self.level = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return self.level.expand(len(x))

    def training_step(self, batch):
        return -self.level

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 0.1)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)]


class Rising(Constant, LightningModule):
    pass


class RisingInTheOtherPackage(Constant, pytorch_lightning.LightningModule):
    pass


class Quantiles(LightningModule):
    quantiles = (0.95, 0.05, 0.5, 0.25)

    def __init__(self, features, lr=0.02):
        super().__init__()
        self.save_hyperparameters()
        self.layer, self.error = nn.Linear(features, 4), MeanSquaredError()

    def forward(self, x):
        return self.layer(x[:, -1]).sigmoid()

    def training_step(self, batch):
        x, y = batch
        errors, levels = y[:, None] - self(x), x.new_tensor(self.quantiles)
        return torch.maximum(levels * errors, (levels - 1) * errors).mean()

    def validation_step(self, batch):
        x, y = batch
        self.error(self(x)[:, 2].contiguous(), y)
        self.log("val_mse", self.error)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


@pytest.mark.parametrize("kind", [Rising, RisingInTheOtherPackage])
def test_the_loss_the_optimiser_and_the_scheduler_are_the_modules_own(kind):
    test, *train = lives()[:3]
    fit = quick(kind).fit(train)
    assert fit.predict(test).life_fraction.tolist() == pytest.approx([0.3] * len(test))
    assert fit.chosen["epochs"] == 2
    expected = ((0.3**3 + 0.7**3) / 3) ** 0.5  # The RMSE of 0.3 for labels even on [0, 1].
    assert fit.validation_error == pytest.approx(expected, abs=0.02)


def test_its_callbacks_stop_it_and_its_best_checkpoint_answers(tmp_path, monkeypatch):
    class Watched(Rising):
        def validation_step(self, batch):
            self.log("distance", (self.level - 0.29).abs())

        def configure_callbacks(self):
            return [EarlyStopping("distance", patience=2), ModelCheckpoint(monitor="distance")]

    monkeypatch.chdir(tmp_path)
    test, *train = lives()[:3]
    fit = quick(Watched, trainer={}).fit(train)
    assert fit.chosen["epochs"] == 4
    assert float(fit.predict(test).life_fraction[0]) == pytest.approx(0.3)
    assert not list(tmp_path.iterdir())


def test_batches_hold_what_it_asks_for_and_never_a_members_held_out_bearing():
    seen = {"training": [], "validation": []}

    class Curious(Rising):
        batch_extras = ("age_s", "condition", "bearing", "unlabelled")

        def training_step(self, batch):
            seen["training"].append(batch)
            return -self.level

        def validation_step(self, batch):
            seen["validation"].append(batch)

    *train, target = (
        replace(table, bearing=Bearing(table.bearing.name, condition))
        for table, condition in zip(lives(), "bbac", strict=False)
    )
    fit = quick(Curious, batches_per_epoch=1, trainer={"max_epochs": 1})
    fit.fit([*train, target.blind()])
    lives_s = torch.tensor([table.end_s for table in train])
    newest = [fit.scaling(table, {})[0] for table in (*train, target)]
    for member, (training, validation) in enumerate(zip(*seen.values(), strict=True)):
        assert set(training[4].tolist()) == {0, 1, 2} - {member}
        assert set(validation[4].tolist()) == {member}
        for x, y, age_s, condition, bearing, unlabelled in (training, validation):
            torch.testing.assert_close(y, age_s / lives_s[bearing])
            assert torch.equal(condition, (bearing < 2).long())
            rows = [newest[b][int(age) // 60 - 1] for b, age in zip(bearing, age_s, strict=True)]
            assert torch.equal(x[:, -1], torch.stack(rows)), "the windows are not jittered"
            assert (unlabelled[:, -1, None] == newest[3]).all(2).any(1).all()
    assert member == 2


def test_its_quantiles_become_the_interval():
    class Fixed(Rising):
        quantiles = (0.5, 0.05, 0.25, 0.95)

        def forward(self, x):
            return x.new_tensor([0.5, 0.25, 0.4, 0.8]).expand(len(x), -1)

    test, *train = lives()[:3]
    prediction = quick(Fixed, trials=2).fit(train).predict(test)
    found = torch.stack([prediction.rul_low_s, prediction.rul_s, prediction.rul_high_s])
    expected = torch.tensor([[0.25], [1], [3]]) * test.age_s
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=0)
    assert prediction.trials.shape == (2, len(test))


def test_a_pinball_loss_gives_an_interval_that_covers():
    def noisy(seed):
        age = torch.arange(1.0, 401).double()
        noise = torch.randn(400, generator=torch.Generator().manual_seed(seed))
        return FeatureTable(Bearing(f"b{seed}"), age, ("wear",), (age / 400 + 0.2 * noise)[:, None])

    test, *train = map(noisy, range(3))
    method = Neural(Quantiles, 1, {"lr": 0.05}, ["level"], trainer={"max_epochs": 10})
    prediction = method.fit(train).predict(test)
    covered = (prediction.rul_low_s <= test.rul_s) & (test.rul_s <= prediction.rul_high_s)
    assert float(covered.double().mean()) == pytest.approx(0.9, abs=0.06)


def test_keeps_the_contract():
    check_method(quick(Quantiles, batches_per_epoch=1, trainer={"max_epochs": 1}))


class Forgetful(Rising):
    offset = 0.0

    def on_train_end(self):
        self.offset = 0.2

    def forward(self, x):
        return super().forward(x) + self.offset


class Narrow(Quantiles):
    quantiles = (0.1, 0.25, 0.5, 0.9)


class Undeclared(Quantiles):
    quantiles = None


class Greedy(Rising):
    batch_extras: ClassVar = ["life_s"]


class Untrainable(LightningModule):
    def __init__(self, features):
        super().__init__()

    def forward(self, x):
        return x[:, -1, 0]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (quick(Forgetful), "neither a parameter nor a buffer"),
        (quick(Narrow), "must include 0.05, 0.5 and 0.95"),
        (quick(Undeclared), "lists its `quantiles`"),
        (quick(Greedy), "expected a list from bearing, age_s, condition"),
        (quick(Untrainable), "No `training_step"),
        (quick(Rising, lr=0.1), r"lr=\[0.1\] would have no effect"),
        (quick(Rising, adaptation="dann"), "adaptation=dann would have no effect"),
    ],
)
def test_bad_modules(method, message):
    with pytest.raises(InputError, match=message):
        method.fit(lives()[:2])


def test_a_hook_that_is_never_called_is_named(caplog):
    class Logits(Rising):
        def predict_step(self, batch):
            return self(batch[0]).sigmoid()

    quick(Rising).fit(lives()[:2])
    assert "never called" not in caplog.text
    quick(Logits).fit(lives()[:2])
    assert "Logits.predict_step is never called" in caplog.text
