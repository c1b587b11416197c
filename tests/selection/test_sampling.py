import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from rulkit.selection.sampling import leverage, leverage_sample


def test_leverage_is_the_diagonal_of_the_hat_matrix(device):
    x = np.random.default_rng(0).lognormal(size=(80, 5))
    q, _ = np.linalg.qr(x - x.mean(0))
    found = leverage(torch.from_numpy(x).to(device))
    np.testing.assert_allclose(found.cpu(), (q**2).sum(1), rtol=1e-3)


def test_every_rare_row_is_kept_with_a_weight_of_about_one(device):
    x = np.random.default_rng(0).normal(size=(2000, 8))
    x[-4:, :4] += 200 * np.eye(4)
    rows, weights = leverage_sample(torch.from_numpy(x).to(device), 100)
    assert rows[-4:].tolist() == [1996, 1997, 1998, 1999]
    np.testing.assert_allclose(weights[-4:].cpu(), 1, rtol=0.1)


@given(st.integers(2, 200), st.integers(1, 6), st.floats(0, 1), st.booleans())
def test_a_sample_is_in_order_and_stands_for_all_rows(count, columns, share, constant):
    x = torch.from_numpy(np.random.default_rng(count).lognormal(0, 2, (count, columns)))
    size = max(1, int(share * (count - 1)))
    rows, weights = leverage_sample(torch.ones_like(x) if constant else x, size)
    assert len(rows) == size and rows.max() < count and (rows.diff() >= 0).all()
    assert (weights > 0).all() and np.isclose(weights.sum(), count)
