import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from rulkit.data import Pronostia
from rulkit.errors import InputError
from rulkit.extraction import FeatureSet, extract
from rulkit.models import ELM, ELMGrid, elm_grid
from rulkit.models.elm import activations, hidden_layer, shifts
from rulkit.models.grid import Fold, Region, WeightedRows
from rulkit.models.scalers import MinMaxScaler
from tests.oracles.elm import by_svd
from tests.oracles.gpu_counts import count

C = ELMGrid().C


def problem(rows, features=4, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, features))
    return x, np.sin(3 * x.sum(1)) + 0.05 * rng.normal(size=rows)


def hidden(x, width):
    layer = hidden_layer(x.shape[1], width, 0).numpy()
    return 1 / (1 + np.exp(-(x @ layer[:, :-1].T + layer[:, -1])))


def on(device, *arrays):
    return [torch.from_numpy(array).to(device) for array in arrays]


@pytest.mark.parametrize(("rows", "held"), [(30, 20), (60, 400), (500, 40), (500, 400)])
def test_grid_matches_svd_at_every_C(device, rows, held):
    x, y = problem(rows + held)
    h, L = hidden(x, 200), [1, 10, 64, 65, 130, 200]
    data = h[:rows], y[:rows], h[rows:], y[rows:]
    scores = elm_grid(*on(device, *data), C, L)
    assert scores.device.type == device.type
    np.testing.assert_allclose(scores.cpu(), by_svd(data, C, L), rtol=1e-4)


@pytest.mark.parametrize("rows", [20, 300])
def test_a_ridge_too_small_to_factorise_is_still_solved(device, rows):
    x, y = problem(rows + 50, features=1)
    h, huge = hidden(x, 100), [1.0, 2.0**45, 2.0**55]
    assert np.linalg.eigvalsh(h[:rows].T @ h[:rows])[0] < -1 / huge[-1]
    data = h[:rows], y[:rows], h[rows:], y[rows:]
    scores = elm_grid(*on(device, *data), huge, [50, 100])
    np.testing.assert_allclose(scores.cpu(), by_svd(data, huge, [50, 100]), rtol=1e-4)


@pytest.mark.parametrize("step", [1, 12])
def test_grid_matches_svd_on_real_features(real_data, step):
    source = Pronostia(str(real_data / "pronostia"))
    runs = [source.open(name) for name in ("Bearing1_1", "Bearing1_2")]
    train, held = extract(runs, FeatureSet("time", [0]), "cpu")
    scaler, layer, L = MinMaxScaler().fit(train.values), hidden_layer(60, 1000, 0), [100, 1000]
    h, h_val = (activations(scaler(table.values), layer) for table in (train, held))
    data = h[::step], train.life_fraction[::step], h_val, held.life_fraction
    expected = by_svd([part.numpy() for part in data], C, L)
    np.testing.assert_allclose(elm_grid(*data, C, L), expected, rtol=1e-3)


@given(
    st.integers(1, 90), st.lists(st.integers(1, 140), min_size=1, max_size=30), st.integers(0, 9)
)
def test_any_shape_and_order_of_widths(rows, L, seed):
    x, y = problem(rows + 7, seed=seed)
    h = hidden(x, 140)
    data = h[:rows], y[:rows], h[rows:], y[rows:]
    scores = elm_grid(*on("cpu", *data), torch.tensor([4.0, 0.5]), np.array(L))
    np.testing.assert_allclose(scores, by_svd(data, [4.0, 0.5], L), rtol=1e-8)


@given(st.lists(st.floats(-40, 40), min_size=2, max_size=12).filter(lambda v: np.ptp(v) > 1))
def test_a_few_nodes_stand_for_any_ridges_on_any_spectrum(octaves):
    ridges = tuple(2**octave for octave in octaves)
    s = np.append(2 ** np.arange(-70, 70, 0.13), 0)
    found = shifts.weights_for(ridges) @ shifts.scalings(shifts.nodes_for(ridges), s).T
    np.testing.assert_allclose(found * np.add.outer(ridges, s), 1, rtol=1e-4)


def test_errors_far_below_the_target_are_still_relatively_right():
    x, _ = problem(700, features=1)
    h, y, L = hidden(x, 700), np.sin(x[:, 0]), [50, 700]
    data, between = (h[:600], y[:600], h[600:], y[600:]), [2.0**power for power in range(-4, 23)]
    expected = by_svd(data, between, L)
    assert expected.min() < 1e-4
    np.testing.assert_allclose(elm_grid(*on("cpu", *data), between, L), expected, rtol=1e-3)


@pytest.mark.parametrize("rows", [30, 200])
def test_threads_a_gradient_and_the_gpus_branches_change_no_score(threads, rows):
    x, y = problem(rows + 40)
    h, L = hidden(x, 200), range(10, 201, 10)
    data = on("cpu", h[:rows], y[:rows], h[rows:], y[rows:])
    found = [elm_grid(*data, C, L)]
    threads(3)
    found.append(elm_grid(data[0].requires_grad_(), *data[1:], C, L))
    assert count(lambda: found.append(elm_grid(*data, C, L))).reads <= 5
    for scores in found[1:]:
        torch.testing.assert_close(scores, found[0], rtol=1e-4, atol=0)


@pytest.mark.parametrize("most", [2.0**7, 2.0**25])
@pytest.mark.parametrize("rows", [50, 1500])
def test_a_weight_counts_as_that_many_copies_in_either_precision(device, most, rows):
    x, y = problem(rows + 400, features=10)
    copies = np.random.default_rng(0).integers(1, 5, len(x))
    grid, h, data, sets = ELMGrid([1.0, most], [100, 300]), hidden(x, 300), [], []
    for part in slice(rows), slice(rows, None):
        data += [v[part].repeat(copies[part], 0) for v in (h, y)]
        weighted = on(device, x[part], y[part], copies[part].astype(float))
        sets.append(WeightedRows(*weighted, int(copies[part].sum())))
    (scores,) = grid.search_regions(sets[0], sets[1:], [Region((0, 1), (0, 1))], seed=0)
    np.testing.assert_allclose(scores.cpu(), by_svd(data, grid.C, grid.hidden), rtol=1e-3)


@pytest.mark.parametrize(("rows", "C"), [(8, 8.0), (8, 2.0**60), (80, 2.0**60)])
def test_a_fit_to_few_rows_or_with_a_tiny_ridge_matches_svd(device, rows, C):
    x, y = problem(rows + 20)
    h = hidden(x, 30)
    model = ELM(30, C).fit(*on(device, x[:rows], y[:rows]))
    error = model(*on(device, x[rows:])).cpu().numpy() - y[rows:]
    expected = by_svd((h[:rows], y[:rows], h[rows:], y[rows:]), [C], [30])
    assert np.sqrt(np.mean(error**2)) == pytest.approx(expected.item(), rel=1e-6)


def test_elm_is_ridge_on_its_hidden_layer(device):
    x, y = problem(80)
    model = ELM(hidden=30, C=8.0).fit(*on(device, x, y))
    expected = Ridge(1 / 8, fit_intercept=False).fit(hidden(x, 30), y).predict(hidden(x, 30))
    batched = model(on(device, x)[0].reshape(2, 40, 4))
    np.testing.assert_allclose(batched.cpu().flatten(), expected, atol=1e-9)
    assert torch.equal(model.layer.cpu(), hidden_layer(4, 1000, 0)[:30])


def test_a_searched_point_is_the_fitted_one(device):
    x, y = on(device, *problem(90))
    grid = ELMGrid(C=[1.0, 64.0], hidden=[10, 40])
    sets = [(x[50:70], y[50:70]), (x[70:], y[70:])]
    (scores,) = grid.search([Fold(x[:50], y[:50], sets)], seed=3)
    model = grid.fit(x[:50], y[:50], {"C": 64.0, "hidden": 10}, seed=3)
    assert scores[1, 1, 0].item() == pytest.approx(
        (model(x[70:]) - y[70:]).square().mean().item() ** 0.5
    )


def test_bad_arguments_are_named():
    x, y = torch.rand(5, 3), torch.rand(5)
    for call, message in [
        (lambda: ELM(C=0), "C=.*positive"),
        (lambda: ELM(hidden=10**6), "hidden=.*1 to 20000"),
        (lambda: ELM()(x), "not fitted"),
        (lambda: ELM().fit(x, y)(x[:, :2]), "expected 3 features"),
        (lambda: ELM().fit(x, y[:3]), r"\(5, 3\) and \(3,\)"),
        (lambda: ELM().fit(x / 0, y), "NaN or infinity"),
        (lambda: elm_grid(x, y, x, y, [1.0], [4]), "3 hidden units"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
