import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.datasets import load_iris, load_wine

from rulkit.errors import InputError
from rulkit.selection.separability import analytic_gamma, separability


def by_pairs(z, labels):
    """γ and the score, from every pair of rows."""
    squared, same = cdist(z, z, "sqeuclidean"), labels[:, None] == labels
    within, between = squared[same].mean(), squared[~same].mean()
    gamma = np.log(between / within) / (between - within) if between > within else 1 / z.shape[1]
    kernel = np.exp(-gamma * squared)
    return gamma, kernel[same].mean() - kernel[~same].mean()


def tensors(device, *arrays):
    return (torch.tensor(array, device=device) for array in arrays)


def test_the_width_for_iris(device):
    x, labels = load_iris(return_X_y=True)
    gamma = analytic_gamma(*tensors(device, zscore(x, ddof=1), labels))
    assert (2 * gamma) ** -0.5 == pytest.approx(1.645557, abs=1e-6)


def test_equals_the_sums_over_all_pairs(device):
    x, labels = load_wine(return_X_y=True)
    z, labels = zscore(x, ddof=1), labels * 5 - 1
    assert analytic_gamma(*tensors(device, z, labels)) == pytest.approx(by_pairs(z, labels)[0])
    expected = [by_pairs(column[:, None], labels)[1] for column in z.T]
    np.testing.assert_allclose(separability(*tensors(device, x, labels)).cpu(), expected, atol=1e-6)


def test_gamma_falls_back_when_a_class_surrounds_the_other():
    x = torch.tensor([[-1.0, 0], [1, 0], [-1, 0], [1, 0], [0, 0]])
    assert analytic_gamma(x, torch.tensor([0, 0, 0, 0, 1])) == 0.5


def test_ranks_a_perfect_column_first_and_scores_a_constant_zero():
    labels = torch.arange(60) % 3
    noise = torch.randn(60, generator=torch.Generator().manual_seed(0))
    perfect, random, constant = separability(
        torch.stack([labels, noise, 0 * noise + 0.1], 1), labels
    )
    assert perfect > 0.5 > 0.1 > random
    assert constant == 0


@pytest.mark.parametrize(
    ("shape", "labels", "message"),
    [
        ((4, 2), torch.zeros(4), "at least 2 classes"),
        ((4, 2), torch.arange(3), r"shapes \(4, 2\) and \(3,\)"),
        ((400_000, 1), torch.arange(400_000) % 2, "too many"),
    ],
)
def test_refuses(shape, labels, message):
    with pytest.raises(InputError, match=message):
        separability(torch.ones(shape), labels)
