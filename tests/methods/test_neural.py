from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import EarlyStopping
from torch import nn

from rulkit.core import Bearing, FeatureTable, clone
from rulkit.errors import InputError
from rulkit.evaluation.answering import Screen, answer
from rulkit.extraction import LogSpectrum, RawSnapshots
from rulkit.methods import Neural
from rulkit.methods.neural import Inputs, Windows
from rulkit.methods.neural.interval import Interval
from rulkit.methods.neural.sampling import BatchSource, TrainingSet
from rulkit.models.neural import GRU, TCN, Transformer, Waveform
from rulkit.serving import storage
from rulkit.testing import check_method
from tests.oracles.neural import fold_by_fold

quick = partial(Neural, window=4, lr=[0.02], trainer={"max_epochs": 1})


class Unbatchable(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.norm, self.lstm = nn.BatchNorm1d(features), nn.LSTM(features, 4, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(4, 1), nn.Flatten(0))

    def forward(self, x):
        return self.head(self.lstm(self.norm(x.mT).mT)[0][:, -1])


class Lazy(nn.Sequential):
    def __init__(self, features):
        super().__init__(nn.Flatten(), nn.LazyLinear(1), nn.Flatten(0))


class Flat(nn.Sequential):
    def __init__(self, features, window, start=0):
        super().__init__(nn.Flatten(), nn.Linear(window * features, 1), nn.Flatten(start))


def life(name, rows, device="cpu"):
    """A level that triples over the last half of life, beside noise and a constant."""
    with torch.device("cpu"):
        generator = torch.Generator().manual_seed(rows)
        age = torch.arange(1.0, rows + 1).double()
        noise = torch.randn(rows, 2, generator=generator).double()
        level = (1 + 4 * (age / rows - 0.5).relu() + 0.02 * noise[:, 0]) * (1 + rows % 7)
        values = torch.column_stack([level, noise[:, 1], torch.ones(rows)])
    return FeatureTable(Bearing(name), 60 * age, ("rms", "skew", "gain"), values).to(device)


def lives(device="cpu"):
    return [life(f"b{rows}", rows, device) for rows in (70, 30, 45, 200, 110, 52)]


@pytest.mark.parametrize(
    ("network", "features"),
    [
        (GRU, LogSpectrum(4)),
        (TCN, None),
        (Transformer, None),
        (Waveform, RawSnapshots(64, channels=[0])),
        (Unbatchable, None),
        (Lazy, None),
        (Flat, None),
    ],
)
def test_keeps_the_contract(network, features):
    check_method(quick(network), features)


def test_learns_what_the_age_does_not_tell(device):
    test, *train = lives(device)
    errors = {}
    for inputs in (("change", "age"), ("age",)):
        fit = Neural(TCN, 4, inputs=inputs, lr=[1e-6, 0.02], trainer={"max_epochs": 5}).fit(train)
        prediction = fit.predict(test)
        errors[inputs[0]] = (prediction.life_fraction - test.life_fraction)[35:].abs().mean()
        assert fit.chosen["lr"] == pytest.approx(0.02)
        assert (prediction.rul_low_s <= prediction.rul_s).all()
        assert (prediction.rul_s <= prediction.rul_high_s).all()
    assert errors["change"] < 0.6 * errors["age"]


def test_equals_a_plain_lightning_loop():
    tables = lives()
    sets = [tables[:3], tables[2:]]
    method = Neural(GRU, 4, lr=[0.02], trainer={"max_epochs": 4})
    ours = [fit.chosen["validation_rmse"] for fit in method.fit_each(sets)]
    assert ours == pytest.approx(fold_by_fold(method, sets), rel=1e-4)


def test_a_fold_stops_and_answers_as_it_would_alone(device):
    tables = lives(device)
    sets = [tables[:2], tables[1:], tables[3:], tables[:1]]
    method = quick(TCN, patience=1, trainer={"max_epochs": 6})
    together = list(method.fit_each(sets))
    assert len({fit.chosen["epochs"] for fit in together}) > 1
    for fit, train in zip(together, sets, strict=True):
        alone = clone(method).fit(train)
        assert alone.chosen == pytest.approx(fit.chosen, rel=1e-4)
        torch.testing.assert_close(
            *(each.predict(tables[0]).life_fraction for each in (alone, fit)), rtol=0, atol=1e-4
        )


@pytest.mark.parametrize(
    ("network", "trainer", "batches"),
    [
        (TCN, {}, [6, 1]),
        (TCN, {"gradient_clip_val": 0.1}, [1] * 7),
        (Unbatchable, {}, [1] * 7),
    ],
)
def test_folds_share_a_batch_only_if_nothing_couples_them(network, trainer, batches, monkeypatch):
    trained, fit = [], Trainer.fit
    monkeypatch.setattr(
        Trainer, "fit", lambda t, own: trained.append(len(own.folds)) or fit(t, own)
    )
    method = quick(network, batches_per_epoch=1, trainer={"max_epochs": 1, **trainer})
    fits = method.fit_each([lives()[:2]] * 7)
    next(fits)
    assert trained == batches[:1], "a fit is yielded as soon as its batch is done"
    assert len(list(fits)) == 6
    assert trained == batches


def test_a_member_learns_from_bearings_equally_and_never_from_its_held_out_one():
    # Each bearing's level names it.
    tables = [replace(t, values=t.values * 0 - i) for i, t in enumerate(lives()[1:4])]
    fold = TrainingSet(Neural(TCN, 2, inputs=["level"], batch_size=4000, jitter=0), tables)
    marks = [fold.inputs(table, {})[0][0, 0] for table in tables]

    def shares(x):
        return torch.stack([x[..., 0].isclose(mark).float().mean((1, 2)) for mark in marks], 1)

    drawn = BatchSource(fold, []).training()[0]
    torch.testing.assert_close(shares(drawn), (1 - torch.eye(3)) / 2, rtol=0.06, atol=0)
    torch.testing.assert_close(shares(fold.windows[fold.held_out_items][0]), torch.eye(3))


@given(st.integers(1, 40), st.integers(0, 99))
def test_a_window_ends_at_its_snapshot_and_stays_in_its_bearing(window, index):
    tables = lives()[:2]
    inputs = Inputs().fit(tables)
    x, y = Windows(tables, inputs, window)[index]
    table, row = (tables[0], index) if index < 70 else (tables[1], index - 70)
    past = inputs(table[: row + 1], {})[0]
    torch.testing.assert_close(x, past[[max(0, row - back) for back in reversed(range(window))]])
    assert float(y) == pytest.approx((row + 1) / len(table))


def test_inputs_ignore_a_bearings_gain_and_what_was_constant():
    test, *train = lives()
    inputs = Inputs().fit(train)
    other = replace(test, values=test.values * torch.tensor([9.8, 1, 1]))
    other.values[40:, 2] = -5
    torch.testing.assert_close(inputs(other, {})[0], inputs(test, {})[0], rtol=0, atol=1e-4)
    other.values[50, 0] = 0
    assert inputs(other, {})[0].isfinite().all()


@pytest.mark.parametrize("gain", [1e-3, 1e3])
def test_only_a_network_that_sees_levels_is_held_to_the_training_range(gain):
    def answers(tables, **settings):
        test, *train = tables[:3]
        fit, screen = quick(GRU, **settings).fit(train), Screen.of(train)
        louder = replace(test, values=gain * test.values)
        return [answer(fit, screen, {}, t)[0].prediction.life_fraction for t in (test, louder)]

    positive = [replace(t, names=t.names[:1], values=t.values[:, :1]) for t in lives()]
    torch.testing.assert_close(*answers(positive), rtol=0, atol=1e-4)
    assert answers(positive, inputs=["level"])[1].isnan().all()
    assert answers(lives())[1].isnan().all()  # A signed column keeps its scale.


def test_a_loud_log_spectrum_takes_no_second_logarithm():
    tables = [replace(t, names=("ch0_spectrum0",), values=t.values[:, :1]) for t in lives()]
    inputs, louder = Inputs().fit(tables), replace(tables[0], values=tables[0].values + 3)
    torch.testing.assert_close(inputs(louder, {})[0], inputs(tables[0], {})[0])
    assert not inputs.reads_levels


def test_the_interval_covers_errors_that_grow_with_the_prediction():
    generator = torch.Generator().manual_seed(0)
    predicted = torch.rand(2, 20_000, generator=generator).double() * 0.8 + 0.1
    errors = 0.3 + predicted * torch.randn(2, 20_000, generator=generator)
    truth = (predicted.logit() + errors).sigmoid()
    low, high = Interval.of(predicted[0], truth[0], 10_000).bounds(truth[1], predicted[1])
    covered = ((low <= 1 - truth[1]) & (1 - truth[1] <= high)).double()
    for half in (predicted[1] < 0.5, predicted[1] > 0.5):
        assert float(covered[half].mean()) == pytest.approx(0.9, abs=0.03)


def test_trials_and_seeds():
    test, *train = lives()[:3]
    before = torch.get_rng_state()
    first, again, other = (
        quick(Unbatchable, trials=2, seed=seed).fit(train).predict(test) for seed in (0, 0, 1)
    )
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(first.trials, again.trials)
    assert not torch.allclose(first.trials, other.trials)
    assert not torch.allclose(*first.trials)
    torch.testing.assert_close(first.trials.mean(0), first.life_fraction)


@pytest.mark.parametrize(
    "trainer", [{"precision": "64-true"}, {"max_steps": 3}, {"limit_val_batches": 0}]
)
def test_trainer_settings(trainer):
    test, *train = lives()[:3]
    method = quick(TCN, trainer={"max_epochs": 1} | trainer)
    assert storage.digest(method) != storage.digest(quick(TCN)), "or a job would resume wrongly"
    with torch.inference_mode():
        assert method.fit(train).predict(test).rul_high_s.isfinite().all()


def test_a_users_callback_can_end_training():
    stop = EarlyStopping("val_rmse", min_delta=1, patience=1)
    fit = quick(TCN, trainer={"callbacks": stop}).fit(lives())
    assert fit.chosen["epochs"] <= 2
    assert stop.wait_count == 0, "each training has its own copy"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Neural(GRU(3)), "expected an nn.Module class"),
        (lambda: Neural(nn.Linear), r"Linear\(features=n"),
        (lambda: Neural(partial(GRU, depth=2)), "unexpected keyword argument 'depth'"),
        (lambda: Neural(GRU, window=0), "window=0"),
        (lambda: Neural(GRU, window=10**6), "the limit is 4,096"),
        (lambda: Windows([], Mock(features=10_000), 32), "the limit is 300,000 values"),
        (lambda: Neural(GRU, lr=[0]), "lr=0: expected a positive"),
        (lambda: Neural(GRU, inputs=["truth"]), "a list from level, change, age"),
        (lambda: Neural(GRU).predict(lives()[0]), "not fitted"),
        (lambda: Neural(GRU).fit([]), "needs a bearing that has failed"),
        (lambda: Neural(partial(Flat, start=1)).fit(lives()), r"to \(batch,\).*gave \(4, 1\)"),
        (lambda: quick(TCN, trainer={"devices": 2}).fit(lives()), "trainer.devices cannot be set"),
        (lambda: quick(Flat, lr=[1e30]).fit(lives()), "try a lower learning rate"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(("target", "cap_s"), [("capped", 900.0), ("onset", None)])
def test_a_flat_label_is_learned_and_served(target, cap_s, tmp_path):
    def worn(rows):
        """Quiet until 15 rows before the failure."""
        table = life(f"b{rows}", rows)
        level = 1 + (900 - table.rul_s).relu() / 60 + 0.01 * table.values[:, 1]
        return replace(table, names=("rms",), values=level[:, None])

    test, *train = map(worn, (90, 70, 100, 130))
    settings = {"inputs": ["level"], "jitter": 0, "trainer": {"max_epochs": 8}}
    fit = quick(TCN, target=target, cap_s=cap_s, **settings).fit(train)
    storage.write(tmp_path / "fit", "fit", fit)
    prediction = storage.read(tmp_path / "fit", "fit", torch.device("cpu")).predict(test)
    assert float(prediction.life_fraction[:70].max()) < 0.1
    assert float(prediction.life_fraction[-1]) > 0.7
    assert float(prediction.rul_s[:70].median()) == pytest.approx(900, rel=0.2)
    assert float(prediction.rul_high_s[30]) > 3000, "the interval is of the true RUL"
    assert fit.validation_error < 0.05
