import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_diabetes

from rulkit.errors import InputError
from rulkit.selection import neighbours
from rulkit.selection.rrelieff import rrelieff
from tests.oracles.gpu_counts import count, gpu_branches
from tests.oracles.rrelieff import numpy_rrelieff, scale

WEKA_DIABETES = [
    *(-0.00273250, -0.00019936, 0.00908650, 0.00173367, -0.00018359),
    *(0.00099946, -0.00215210, 0.00276682, 0.00461903, -0.00193149),
]


def brute_neighbours(x, k):
    distances = cdist(x, x, "cityblock")
    np.fill_diagonal(distances, np.inf)
    return distances.argsort(kind="stable")[:, :k]


def rows_of(kind, rows, features, seed=0):
    """Rows within [0, 1], on a binary grid: their distances are exact, and so are the ties."""
    random = np.random.default_rng(seed)
    x = random.random((rows, features))
    if kind == "correlated":
        x = scale(
            random.normal(size=(rows, 2)).cumsum(0) @ random.normal(size=(2, features)) + x / 4
        )
    elif kind == "ties":
        x = np.round(2 * x) / 2
    elif kind == "copies":
        x = x[random.geometric(0.1, rows) % rows]
    elif kind == "finer than float32":
        x = np.round(x[:, :1]) / 2 + x * 1e-8
    elif kind == "outliers":
        x = x**60
    return np.round(x * 2.0**44) / 2.0**44


KINDS = ["uniform", "correlated", "ties", "copies", "finer than float32", "outliers"]


def assert_exact_search(x, k, device, wanted=None):
    expected, x_there = brute_neighbours(x, k), torch.from_numpy(x).to(device)
    wanted = np.ones(len(x), bool) if wanted is None else wanted
    named = torch.from_numpy(wanted).to(device)
    for mask, queries in (named, np.flatnonzero(wanted)), (None, np.arange(len(x))):
        rows, near = (v.cpu().numpy() for v in neighbours.nearest_neighbours(x_there, k, mask))
        np.testing.assert_array_equal(rows, queries)
        np.testing.assert_array_equal(near, expected[rows])


def weights(x, y, device, **options):
    found = rrelieff(torch.from_numpy(x).to(device), torch.from_numpy(y).to(device), **options)
    assert (found.device.type, found.dtype) == (device.type, torch.float64)
    return found.cpu().numpy()


@pytest.fixture
def small_groups(monkeypatch):
    """Reach every stage of the search with few rows."""
    for name in "CPU_SIZES", "GPU_SIZES":
        sizes = neighbours.Sizes(leaf_rows=32, near_rows=32, levels=8)
        monkeypatch.setattr(neighbours, name, sizes)
    monkeypatch.setattr(neighbours, "batch_size", lambda *_: 25)


def test_gives_wekas_weights(device):
    found = weights(*load_diabetes(scaled=False, return_X_y=True), device)
    np.testing.assert_allclose(found, WEKA_DIABETES, rtol=0, atol=5e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("features", "k"), [(1, 3), (4, 1), (30, 10), (6, 70)])
def test_the_search_is_exact(device, small_groups, kind, features, k):
    assert_exact_search(rows_of(kind, 500, features), k, device)


def test_the_search_is_exact_at_its_usual_sizes(device, threads):
    threads(2)
    assert_exact_search(rows_of("correlated", 4200, 12), 10, device)


@given(st.sampled_from(KINDS), st.integers(2, 200), st.integers(1, 9), st.data())
def test_the_search_is_exact_for_any_size_and_sample(small_groups, kind, rows, features, data):
    k = data.draw(st.integers(1, min(rows - 1, 20)))
    wanted = np.arange(rows) % data.draw(st.integers(1, 50)) == 0
    assert_exact_search(rows_of(kind, rows, features, seed=rows), k, "cpu", wanted)


def test_the_gpus_sizes_give_the_same_neighbours():
    with gpu_branches():
        assert_exact_search(rows_of("correlated", 500, 8), 5, "cpu")


@pytest.mark.parametrize(("rows", "operations", "reads"), [(3000, 129, 9), (9000, 700, 40)])
def test_a_gpu_gets_few_launches_and_waits(rows, operations, reads):
    x = torch.from_numpy(rows_of("correlated", rows, 4))
    counts = count(lambda: rrelieff(x, x[:, 0]))
    assert counts.operations <= operations
    assert counts.reads <= reads


def test_rows_that_differ_below_rounding_are_not_copies(device):
    x = np.ones((60, 2))
    x[:, 1] = np.arange(60) // 10 % 2 * 1e-30
    assert_exact_search(x, 3, device)


def test_the_thread_count_changes_no_bit(threads):
    x = torch.from_numpy(rows_of("correlated", 3000, 40))
    threads(1)
    expected = rrelieff(x, x[:, 0])
    threads(2)
    assert rrelieff(x, x[:, 0]).equal(expected)


def test_lower_precision_settings_change_nothing(small_groups):
    x = torch.from_numpy(rows_of("correlated", 600, 40))
    expected = rrelieff(x, x[:, 0])
    with torch.autocast("cpu"):
        assert rrelieff(x, x[:, 0]).equal(expected)
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    try:
        torch.testing.assert_close(rrelieff(x, x[:, 0]), expected, rtol=0, atol=1e-14)
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = "none"


@pytest.mark.parametrize("kind", ["correlated", "copies"])
@pytest.mark.parametrize(("sigma", "m"), [(None, None), (3.0, None), (None, 40), (20, 1)])
def test_matches_numpy(device, small_groups, kind, sigma, m):
    x, y = rows_of(kind, 300, 7), np.linspace(5, 50, 300)
    drawn = torch.randperm(300, generator=torch.Generator().manual_seed(4), device="cpu")
    rows = drawn.numpy()[:m]
    w = np.exp(-((np.arange(1, 7) / sigma) ** 2)) if sigma else np.ones(6)
    expected = numpy_rrelieff(x, y, rows, lambda v: brute_neighbours(v, 6)[rows], w / w.sum())
    found = weights(x, y, device, k=6, sigma=sigma, m=m, seed=4)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13)


def test_a_tiny_sigma_leaves_the_nearest_neighbour(device):
    x = rows_of("uniform", 50, 3)
    found = weights(x, x[:, 0], device, sigma=1e-200)
    np.testing.assert_allclose(found, weights(x, x[:, 0], device, k=1))


def test_units_and_types_do_not_matter(device):
    x = np.random.default_rng(0).integers(0, 2**20, (80, 4))
    expected = weights(x, x[:, 2], device)
    assert expected.argmax() == 2
    scaled = (x - 2**19) * [3e302, -1, 1e-200, 7]
    np.testing.assert_allclose(weights(scaled, x[:, 2].astype(np.float32), device), expected)


def test_constants_have_no_weight(device):
    x, y = rows_of("uniform", 40, 3), np.arange(40.0)
    found = weights(np.insert(x, 1, 0.1, axis=1), y, device)
    np.testing.assert_allclose(found, np.insert(weights(x, y, device), 1, 0), rtol=1e-13)
    assert weights(x, 0 * y, device).tolist() == [0, 0, 0]
    assert weights(0 * x, y, device).tolist() == [0, 0, 0]


def test_a_term_over_zero_is_dropped(device):
    x, y = np.array([[0.0], [1.0], [7.0], [8.0]]), np.array([0, 0, 1, 1])
    assert weights(x, y, device, k=1) == pytest.approx([-1 / 8])  # Neighbours never differ in y.
    y = np.array([0, 1, 0, 1])
    assert weights(x, y, device, k=1) == pytest.approx([1 / 8])  # They always do.


def test_the_row_limit_holds_for_copies_and_is_lifted_by_sampling():
    x = (torch.arange(100_001) % 3)[:, None]
    assert rrelieff(x[1:], torch.arange(100_000)).tolist() == [0]
    assert rrelieff(x, torch.arange(100_001), m=5).tolist() == [0]
    with pytest.raises(InputError, match=r"100,001 rows .* limit of 100,000; .* m=99999"):
        rrelieff(x, torch.arange(100_001))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": 20}, "k=20: RReliefF .* needs k below the number of rows, which is 20"),
        ({"k": 0}, "k=0: expected a whole number"),
        ({"k": 2.5}, "k=2.5: expected a whole number"),
        ({"k": 1001, "x": torch.ones(2000, 1), "y": torch.ones(2000)}, "at most 1,000 neighbours"),
        ({"m": 0}, "m=0: expected a whole number"),
        ({"sigma": 0}, "sigma=0: expected a positive number"),
        ({"sigma": "wide"}, "sigma=wide: expected a positive number"),
        ({"x": torch.ones(20)}, r"expected shapes .* got \(20,\) and \(20,\)"),
        ({"y": torch.ones(20, 1)}, r"got \(20, 3\) and \(20, 1\)"),
        ({"x": 1 / (1 - torch.eye(20, 3))}, "x: row 0, column 0 is inf"),
        ({"y": (3 - torch.arange(20.0)).sqrt()}, "y: row 4 is nan"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        rrelieff(**{"x": torch.ones(20, 3), "y": torch.ones(20)} | change)
