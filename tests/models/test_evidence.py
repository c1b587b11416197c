import numpy as np
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, RobustScaler, StandardScaler

from rulkit.models.evidence import DamageIndex, SoftScaler


def test_scaler_matches_scikit_learn(device):
    x = np.random.default_rng(0).lognormal(size=(50, 3))
    x[:5, 1] = np.nan
    oracle = make_pipeline(RobustScaler(), FunctionTransformer(np.tanh), StandardScaler()).fit(x)
    scaler = SoftScaler().fit(torch.tensor(x, device=device))
    result = scaler(torch.tensor(3 * x, device=device)).cpu()
    np.testing.assert_allclose(result, oracle.transform(3 * x))


def test_scaler_silences_constant_and_dead_columns_but_not_rare_events():
    x = torch.tensor([[0.1, torch.nan, 0.0]] * 9 + [[0.1, torch.nan, 5.0]])
    constant, dead, rare = SoftScaler().fit(x)(torch.full((1, 3), 5.0))[0]
    assert constant == dead == 0 and rare > 2


def test_index_is_the_median_share_of_the_columns_that_move(device):
    rng = np.random.default_rng(0)
    at_failure = np.array([2.0, -30, 1, 4, 0])
    rises = rng.normal(0, 0.01, (5, 20, 5))
    rises[:, -1] = at_failure
    index = DamageIndex().fit(list(torch.tensor(rises, device=device)))
    shares = rng.normal(0.3, 1, (30, 4))
    shares[:10, 0] = np.nan
    new = torch.tensor(np.c_[shares * at_failure[:4], np.full(30, 99)], device=device)
    np.testing.assert_allclose(index(new).cpu(), np.nanmedian(shares, 1).clip(0))
    assert not index(new * torch.nan).any()
