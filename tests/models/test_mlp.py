import json
from dataclasses import asdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rulkit.errors import InputError
from rulkit.models.grid import Fold
from rulkit.models.mlp import MLP, MLPGrid
from rulkit.models.neural import search, widths
from rulkit.models.neural.widths import initial_weights
from tests.oracles.mlp import sklearn_mlp

DOUBLE = {"precision": "64-true"}


def rows(count, features=4, seed=0, device="cpu", noise=0.05):
    generator = torch.Generator("cpu").manual_seed(seed)
    values = torch.rand(count, features + 1, generator=generator, device="cpu").double().to(device)
    x = values[:, 1:]
    return x, x[:, 0] * x[:, -1] + noise * values[:, 0]


def rmse(predicted, y):
    return (predicted - y).square().mean().sqrt()


def trained_alone(x, y, width, epochs, seed=0):
    """The textbook network: nn.Linear, autograd and unfused Adam."""
    w, b, v, c = initial_weights(x.shape[1], width, seed)
    layers = nn.Linear(x.shape[1], width), nn.Sigmoid(), nn.Linear(width, 1), nn.Flatten(0)
    network = nn.Sequential(*layers).to_empty(device=x.device).double()
    network.load_state_dict({"0.weight": w.T, "0.bias": b, "2.weight": v[None], "2.bias": c[None]})
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    with torch.device("cpu"):
        for _ in range(epochs):
            optimizer.zero_grad()
            (nn.functional.mse_loss(network(x), y) / 2).backward()
            optimizer.step()
    return network.requires_grad_(False)


@pytest.fixture(params=["own layout", "GPU layout"])
def any_layout(request, monkeypatch):
    if request.param == "GPU layout":
        monkeypatch.setattr(widths, "_GPU_LANES", 3)
        monkeypatch.setattr(
            search, "padded_shape", lambda *a: widths.padded_shape(*a[:3], torch.device("cuda"))
        )


def test_each_of_the_26_widths_equals_the_network_trained_alone(device):
    (x, y), (x_val, y_val) = rows(700, device=device), rows(30, seed=1, device=device)
    alone = torch.stack([rmse(trained_alone(x, y, w, 40, 3)(x_val), y_val) for w in range(5, 31)])
    for trainer, tolerance in [(DOUBLE, 1e-10), ({}, 1e-5)]:
        grid = MLPGrid(epochs=40, patience=None, trainer=trainer)
        (scores,) = grid.search([Fold(x, y, [(x_val, y_val)])], seed=3)
        torch.testing.assert_close(scores, alone[None, :, None], rtol=0, atol=tolerance)


def test_each_fold_equals_the_network_trained_alone(device, any_layout):
    shapes = [(20, 3), (1030, 2), (33, 16), (5, 1), (20, 3)]
    folds = [
        Fold(*rows(n, d, seed, device), [rows(9, d, 9, device), rows(1, d, 8, device)])
        for seed, (n, d) in enumerate(shapes)
    ]
    grid = MLPGrid([3, 1], epochs=15, trainer=DOUBLE)
    for fold, scores in zip(folds, grid.search(iter(folds), seed=0), strict=True):
        networks = [trained_alone(fold.x, fold.y, w, e) for w in (3, 1) for e in (10, 15)]
        alone = [rmse(network(x), y) for x, y in fold.validation for network in networks]
        torch.testing.assert_close(scores, torch.stack(alone).view(2, 2, 2), rtol=0, atol=1e-10)


@given(st.integers(1, 40), st.integers(1, 20), st.integers(1, 9), st.integers(-5, 2**40))
def test_any_shape_equals_the_network_trained_alone(count, features, width, seed):
    x, y = rows(count, features)
    model = MLP(width, epochs=5, seed=seed).fit(x, y, DOUBLE)
    torch.testing.assert_close(model(x), trained_alone(x, y, width, 5, seed)(x), rtol=0, atol=1e-10)


def test_agrees_with_scikit_learn():
    x, y = rows(80)
    start = [part.numpy() for part in initial_weights(4, 7, 0)]
    theirs = torch.tensor(sklearn_mlp(x.numpy(), y.numpy(), start, 150).predict(x.numpy()))
    # scikit-learn adds Adam's ε before the bias correction, and PyTorch after it.
    torch.testing.assert_close(MLP(7, 150).fit(x, y)(x), theirs, rtol=0, atol=1e-3)


def test_fit_reproduces_the_searched_network(device):
    (x, y), (x_val, y_val) = rows(60, device=device), rows(30, seed=1, device=device)
    grid = MLPGrid([4, 9, 6], epochs=250)
    (scores,) = grid.search([Fold(x, y, [(x_val, y_val)])], seed=5)
    model = grid.fit(x, y, {"hidden": 9, "epochs": 200}, seed=5)
    expected = scores[0, 1, grid.axes["epochs"].index(200)]
    torch.testing.assert_close(rmse(model(x_val), y_val), expected, rtol=0, atol=1e-5)
    assert not torch.equal(model(x), MLP(9, 200, seed=6).fit(x, y)(x))


def test_scores_depend_on_no_other_set_or_fold(device, any_layout):
    x, y = rows(50, device=device)
    mine = rows(17, seed=1, device=device, noise=1)
    grid = MLPGrid([2, 5], epochs=200, patience=60)
    (alone,) = grid.search([Fold(x, y, [mine])], seed=0)
    for count in (7, 61):
        other = rows(count, seed=count, device=device)
        folds = [Fold(*other, [mine]), Fold(x, y, [other, (x, y), mine])]
        _, together = grid.search(folds, seed=0)
        assert torch.equal(together[2], alone[0])
        assert together[1, 0, -1] != together[1, 0, -2], "another set keeps the fold going"
    assert alone[0, 0, -1] == alone[0, 0, -2]


def test_early_stop_carries_scores_forward_and_ends_the_fold(monkeypatch):
    x, y = rows(40)
    folds = [Fold(x, y, [(x, 0.5 - y), rows(20, seed=1, noise=0.6)])]
    (full,) = MLPGrid([3, 8], epochs=1000, patience=1000).search(folds, seed=0)
    trained = []
    monkeypatch.setattr(search.WidthSearch, "on_train_batch_start", lambda *_: trained.append(1))
    grid = MLPGrid([3, 8], epochs=1000, patience=100)
    (scores,) = grid.search(folds, seed=0)
    epochs, stops = grid.axes["epochs"], []
    for curves, expected in zip(scores, full, strict=True):
        lowest, best, at = expected.amin(0), 0, 0
        while epochs[at] - epochs[best] < 100:
            at += 1
            best = at if lowest[at] < lowest[best] else best
        assert torch.equal(curves[:, : at + 1], expected[:, : at + 1])
        assert (curves[:, at:] == expected[:, at, None]).all()
        stops.append(epochs[at])
    assert sum(trained) == max(stops) < 1000


def test_predicts_each_row_alone_in_its_dtype(device):
    x, y = rows(30, device=device)
    model = MLP(epochs=10).fit(x, y)
    torch.testing.assert_close(torch.stack([model(row) for row in x]), model(x), rtol=0, atol=1e-14)
    torch.testing.assert_close(model(x.float()), model(x).float())
    assert model(x[:0]).shape == (0,)
    assert {weights.device for weights in model.parameters()} == {x.device}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_fits_in_any_gradient_mode(mode, tmp_path):
    x, y = rows(30)
    expected = MLP(epochs=10).fit(x, y)(x)
    with mode():
        enabled = torch.is_grad_enabled()
        model = MLP(epochs=10).fit(x.clone().requires_grad_(), y, checkpoint_dir=tmp_path)
        assert torch.is_grad_enabled() == enabled
        assert torch.equal(model(x), expected)


def test_is_a_module_like_any_other():
    x, y = rows(30)
    model, fresh = MLP(3, epochs=10).fit(x, y), MLP(3)
    fresh.load_state_dict(model.state_dict())
    batch = {"x": {0: torch.export.Dim("rows")}}
    exported = torch.export.export(fresh, (x,), dynamic_shapes=batch).module()
    torch.testing.assert_close(exported(x[:7]), model(x[:7]))
    fresh(x).sum().backward()
    assert [tuple(weights.grad.shape) for weights in fresh.parameters()] == [(4, 3), (3,), (3,), ()]
    counts = (10 * x).long()
    torch.testing.assert_close(
        MLP(3, 10).fit(counts, y)(counts), MLP(3, 10).fit(counts.float(), y)(counts.float())
    )


def test_axes_and_fields():
    assert MLPGrid().axes["hidden"] == list(range(5, 31))
    assert MLPGrid(epochs=250).axes["epochs"] == [*range(10, 101, 10), 200, 250]
    assert MLPGrid(epochs=3).axes["epochs"] == [3]
    assert MLPGrid(patience=None).axes["epochs"] == [10_000]
    grid = MLPGrid(range(2, 4), trainer=DOUBLE)
    assert MLPGrid(**json.loads(json.dumps(asdict(grid)))) == grid


def test_a_fold_without_validation_has_no_scores():
    x, y = rows(10)
    scores = MLPGrid([2], 20).search([Fold(x, y, []), Fold(x, y, [(x, y)])], seed=0)
    assert [part.shape for part in scores] == [(0, 1, 2), (1, 1, 2)]


X, Y = rows(10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MLP(hidden=0), "hidden=0: expected a whole number"),
        (lambda: MLP(hidden=10**9), "the limit is 100,000"),
        (lambda: MLP(epochs=1.5), "epochs=1.5: expected a whole number"),
        (lambda: MLP(lr=float("nan")), "lr=nan: expected a positive"),
        (lambda: MLPGrid(patience=0), "patience=0"),
        (lambda: MLP()(X), "not fitted"),
        (lambda: MLP(epochs=1).fit(X, Y)(X[:, :2]), "x: expected 4 features"),
        (lambda: MLP().fit(X, Y[:, None]), r"got \(10, 4\) and \(10, 1\)"),
        (lambda: MLP().fit(X[:0], Y[:0]), "not empty"),
        (lambda: MLP().fit(X, Y / 0), "target holds NaN"),
        (lambda: MLP(epochs=9, lr=1e38).fit(X, Y), "overflowed"),
        (lambda: next(MLPGrid().search([Fold(X, Y, [(X * 1e60, Y)])], 0)), "x_val holds NaN"),
        (lambda: next(MLPGrid().search([Fold(X, Y, [(X[:, :1], Y)])], 0)), "x_val: expected 4"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
