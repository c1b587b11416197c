import numpy as np
import pytest
import torch
from sklearn import decomposition

from rulkit.errors import InputError
from rulkit.models.pca import PCA


@pytest.mark.parametrize("shape", [(200, 12), (10, 40)])
@pytest.mark.parametrize("variance", [0.5, 0.98])
def test_equals_scikit_learn(device, shape, variance):
    x, new = np.random.default_rng(0).normal(size=(2, *shape)) * 0.7 ** np.arange(shape[1]) + 100
    ours = PCA(variance).fit(torch.tensor(x, device=device))
    theirs = decomposition.PCA(variance, svd_solver="full").fit(x)
    np.testing.assert_allclose(ours.explained.cpu(), theirs.explained_variance_ratio_)
    scores = ours(torch.tensor(new, device=device)).cpu()
    np.testing.assert_allclose(scores, theirs.transform(new), atol=1e-9)


def test_constant_rows_keep_the_least_axes(device):
    x = torch.ones(5, 3, device=device)
    pca = PCA(least=2).fit(x)
    assert pca(x).tolist() == [[0, 0]] * 5
    assert not pca.explained.any()


def test_refuses():
    with pytest.raises(InputError, match="variance=98"):
        PCA(98)
    with pytest.raises(InputError, match="expected finite"):
        PCA().fit(torch.full((3, 2), torch.nan))
