"""DANN and MMD: their penalties against textbook forms, and their effect on a known shift."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rulkit.core import Bearing, FeatureTable, clone
from rulkit.errors import InputError
from rulkit.methods import Neural
from rulkit.models.neural import GRU, TCN, Transformer
from rulkit.models.neural.objective import BANDWIDTHS, DomainClassifier, MaximumMeanDiscrepancy
from tests.methods.test_neural import Flat, lives

quick = partial(Neural, window=4, lr=[0.02], trainer={"max_epochs": 1}, batches_per_epoch=4)


def codes(rows, seed=0):
    return torch.randn(2 * rows, 3, generator=torch.Generator().manual_seed(seed)).double()


@given(st.integers(1, 20), st.integers(0, 99), st.floats(0.01, 100))
def test_the_mmd_is_the_textbooks_at_any_scale(rows, seed, scale):
    both = codes(rows, seed)
    both[rows:] += 1
    spread = torch.cdist(both, both).square().mean()

    def kernel(a, b):
        squares = torch.cdist(a, b).square()
        return torch.stack([(-squares / (spread * width)).exp() for width in BANDWIDTHS]).mean()

    source, target = both.chunk(2)
    expected = kernel(source, source) + kernel(target, target) - 2 * kernel(source, target)
    torch.testing.assert_close(MaximumMeanDiscrepancy()(scale * both), expected)


def test_dann_reverses_the_gradient_of_the_codes_alone():
    classifier, both = DomainClassifier(3).double(), codes(5).requires_grad_()
    is_source = (torch.arange(10) < 5).double()
    plain = nn.functional.binary_cross_entropy_with_logits(classifier.layers(both)[:, 0], is_source)
    wrt = [both, *classifier.parameters()]
    of_codes, *of_classifier = torch.autograd.grad(plain, wrt)
    torch.testing.assert_close(classifier(both), plain)
    torch.testing.assert_close(
        torch.autograd.grad(classifier(both), wrt), (-of_codes, *of_classifier)
    )


def worn(name, rows, offset):
    """Two signs of wear. The cleaner one is offset in the target, so it misleads there."""
    age = torch.arange(1.0, rows + 1).double()
    noise = torch.randn(rows, 2, generator=torch.Generator().manual_seed(rows)).double()
    values = (age / rows - 0.5)[:, None] + noise * torch.tensor([0.1, 0.01])
    values[:, 1] += offset
    return FeatureTable(Bearing(name), 60 * age, ("steady", "shifted"), values)


@pytest.mark.parametrize("adaptation", ["dann", "mmd"])
def test_adapting_lowers_the_error_under_a_known_shift(adaptation):
    source = [worn(f"s{rows}", rows, 0) for rows in (80, 100, 120)]
    test, *others = [worn(f"t{rows}", rows, 0.5) for rows in (90, 110, 130)]
    tables = source + [table.blind() for table in others]

    def error(adaptation):
        settings = {"inputs": ["level"], "jitter": 0, "lr": 0.02, "adaptation": adaptation}
        fit = Neural(TCN, 4, {"levels": 2}, **settings).fit(tables)
        return (fit.predict(test).life_fraction - test.life_fraction).square().mean().sqrt()

    assert error(adaptation) < 0.5 * error("none")


@pytest.mark.parametrize("adaptation", ["dann", "mmd"])
def test_without_weight_it_is_the_source_only_fit(adaptation):
    test, *train = lives()
    tables = train[:3] + [table.blind() for table in train[3:]]
    plain = quick(TCN).fit(train[:3])
    adapted = quick(TCN, adaptation=adaptation, adaptation_weight=0).fit(tables)
    assert adapted.label == f"tcn_{adaptation}"
    torch.testing.assert_close(adapted.weights, plain.weights, rtol=0, atol=1e-4)
    torch.testing.assert_close(adapted.scaling(test, {}), plain.scaling(test, {}))


@pytest.mark.parametrize(("network", "adaptation"), [(GRU, "dann"), (Transformer, "mmd")])
def test_a_fold_adapts_as_it_would_alone(network, adaptation, device):
    tables = lives(device)
    hidden = [table.blind() for table in tables[4:]]
    sets = [tables[:2] + hidden[:1], tables[:4] + hidden]
    method = quick(network, adaptation=adaptation)
    together, _ = method.fit_each(sets)
    louder = replace(hidden[0], values=hidden[0].values.flip(0))
    alone, other = (clone(method).fit(own) for own in (sets[0], [*tables[:2], louder]))
    assert together.validation_error == pytest.approx(alone.validation_error, rel=1e-4)
    assert together.validation_error != pytest.approx(other.validation_error, rel=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Neural(TCN, adaptation="coral"), "expected none, dann, mmd"),
        (lambda: Neural(TCN, adaptation_weight=-1), "expected 0 or more"),
        (lambda: quick(TCN, adaptation="dann").fit(lives()), "needs unlabelled runs"),
        (
            lambda: quick(Flat, adaptation="mmd").fit([*lives()[:2], lives()[2].blind()]),
            "Flat needs `encode` and `head`",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
