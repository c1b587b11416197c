import numpy as np
import pytest
import torch
from sklearn import svm
from sklearn.datasets import load_diabetes, load_iris
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import minmax_scale

from rulkit.errors import InputError
from rulkit.models.grid import Fold
from rulkit.models.svm.machines import (
    MOST_ROWS,
    PAPER_C,
    PAPER_GAMMA,
    SVC,
    SVR,
    SVRGrid,
    svc_grid,
    svr_grid,
)

X, Y = (minmax_scale(part) for part in load_diabetes(return_X_y=True))
NEW = np.concatenate([X[300:340], 3 * X[340:350] - 1])
REGRESSIONS = {
    "plain": (X[:80], Y[:80]),
    "duplicate rows": (X[np.arange(60) % 20], Y[np.arange(60) % 40]),
    "constant target": (X[:30], np.full(30, 0.7)),
    "one row": (X[:1], Y[:1]),
    "identical rows": (np.ones((10, 10)), Y[:10]),
}


def on(device, *arrays):
    return [torch.tensor(array, device=device) for array in arrays]


def libsvm(x, y, C, gamma, epsilon=0.01):
    return svm.SVR(C=C, gamma=gamma, epsilon=epsilon, tol=1e-7).fit(x, y)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_predictions_and_scores_match_libsvm_over_the_papers_grid(device, name):
    x, y = REGRESSIONS[name]
    theirs = np.array([[libsvm(x, y, c, g).predict(NEW) for g in PAPER_GAMMA] for c in PAPER_C])
    # The RMSE of a lone row against −10 is its prediction plus 10.
    rows = [tuple(on(device, row[None], [-10.0])) for row in NEW]
    ours = next(SVRGrid().search([Fold(*on(device, x, y), rows)], seed=0)) - 10
    np.testing.assert_allclose(ours.movedim(0, 2).cpu(), theirs, atol=1e-3, rtol=0)
    scores = svr_grid(*on(device, x, y, NEW, Y[:50]))
    np.testing.assert_allclose(scores.cpu(), ((theirs - Y[:50]) ** 2).mean(2) ** 0.5, atol=1e-4)


@pytest.mark.parametrize("name", REGRESSIONS)
@pytest.mark.parametrize(
    ("C", "gamma", "epsilon"), [(0.1, 0.5, 0.1), (16.0, 2.0, 0.0), (1024.0, 512.0, 0.01)]
)
def test_svr_matches_libsvm(device, name, C, gamma, epsilon):
    x, y = REGRESSIONS[name]
    ours = SVR(C, gamma, epsilon).fit(*on(device, x, y))(*on(device, NEW))
    np.testing.assert_allclose(ours.cpu(), libsvm(x, y, C, gamma, epsilon).predict(NEW), atol=2e-4)


def test_without_free_support_vectors_the_bias_is_libsvms(device):
    x, y = X[:20], np.arange(20.0) % 2 + Y[:20] / 10
    theirs, ours = libsvm(x, y, 0.01, 1.0), SVR(0.01, 1.0).fit(*on(device, x, y))
    assert (np.abs(theirs.dual_coef_) == 0.01).all()
    assert ours.bias.item() == pytest.approx(theirs.intercept_[0], abs=1e-6)


def test_only_support_vectors_are_kept_and_they_are_the_whole_model(device):
    theirs = libsvm(X[:200], Y[:200], 1.0, 1.0, 0.2)
    ours = SVR(1.0, 1.0, 0.2).fit(*on(device, X[:200], Y[:200]))
    assert len(theirs.support_) < 100
    np.testing.assert_array_equal(ours.support.cpu(), X[theirs.support_])
    many = np.tile(X, (50, 1))  # Several batches on a CPU.
    expected = rbf_kernel(many, ours.support.cpu(), gamma=1.0) @ ours.weight.cpu().numpy()
    np.testing.assert_allclose(ours(*on(device, many)).cpu(), expected[:, 0] + ours.bias.item())


def test_units_and_origins_do_not_matter(device):
    x, y, new = on(device, X[:80], Y[:80], NEW)
    plain = SVR(4.0, 2.0, 0.01).fit(x, y)(new)
    seconds = SVR(4e4, 2.0, 100.0).fit(x + 1e7, 1e4 * y + 1e9)(new + 1e7)
    torch.testing.assert_close((seconds - 1e9) / 1e4, plain, atol=1e-5, rtol=0)


def test_predictions_follow_the_inputs_shape_and_dtype(device):
    x, y = (part.float() for part in on(device, X[:24], Y[:24]))
    model = SVR(1.0, 1.0).fit(x.requires_grad_(), y)
    torch.testing.assert_close(model(x.view(2, 12, 10)), model(x).view(2, 12))
    torch.testing.assert_close(model(x[3]), model(x)[3])
    assert model(x).dtype == torch.float32
    assert model(x[:0]).shape == (0,)


def test_axes_may_be_unsorted_and_repeat(device):
    x, y, new, truth = on(device, X[:60], Y[:60], NEW, Y[:50])
    grid = SVRGrid([300, 0.1, 300, 2], [8.0, 0.5], 0.05)
    alone = [
        (grid.fit(x, y, {"C": c, "gamma": g}, 0)(new) - truth).square().mean().sqrt()
        for c in grid.axes["C"]
        for g in grid.axes["gamma"]
    ]
    scores = svr_grid(x, y, new, truth, grid.C, grid.gamma, 0.05)
    torch.testing.assert_close(scores, torch.stack(alone).view(4, 2), atol=1e-4, rtol=0)


IRIS, SPECIES = load_iris(return_X_y=True)
CLASSIFICATIONS = {
    "two classes": (X[:120], np.where(Y[:120] > 0.4, 8, -3), NEW),
    "very unequal": (X[:300], (Y[:300] > 0.9).astype(int), NEW),
    "one positive row": (X[:100], (np.arange(100) == 7).astype(int), NEW),
    "contradicting duplicates": (X[np.arange(60) % 20], (Y[:60] > 0.4).astype(int), NEW),
    "three classes": (IRIS[::2], 2 * SPECIES[::2] + 1, IRIS[1::2]),
}


@pytest.mark.parametrize("name", CLASSIFICATIONS)
def test_svc_and_its_grid_match_libsvm(device, name):
    x, labels, new = CLASSIFICATIONS[name]
    C, gamma, truth = [0.03, 1.0, 8.0, 200.0], [0.5, 4.0], np.resize(labels, len(new))
    rates = svc_grid(*on(device, x, labels, new, truth), C, gamma)
    for i, j in np.ndindex(4, 2):
        theirs = OneVsRestClassifier(svm.SVC(C=C[i], gamma=gamma[j], tol=1e-7)).fit(x, labels)
        ours, rows = SVC(C[i], gamma[j]).fit(*on(device, x, labels)), *on(device, new)
        values = ours.decision_function(rows).cpu()
        np.testing.assert_allclose(values, theirs.decision_function(new), atol=1e-3, rtol=0)
        np.testing.assert_array_equal(ours(rows).cpu(), theirs.predict(new))
        assert rates[i, j].item() == pytest.approx(np.mean(theirs.predict(new) != truth))


x, y = torch.tensor(X[:20]), torch.tensor(Y[:20])
BAD = {
    "C=0: expected a positive": lambda: SVR(0, 1.0),
    "gamma='scale': expected a positive": lambda: SVC(1.0, "scale"),
    "gamma=inf": lambda: SVRGrid([1.0], [np.inf]),
    r"C=\[\]: expected a list": lambda: svc_grid(x, y > 0.5, x, y > 0.5, [], [1.0]),
    "epsilon=-1": lambda: SVR(1.0, 1.0, -1),
    r"x and its target .* got \(20, 10\) and \(20, 1\)": lambda: SVR(1, 1).fit(x, y[:, None]),
    "x_val and its target .* not empty": lambda: svr_grid(x, y, x[:0], y[:0]),
    "x_val: expected 10 features": lambda: svr_grid(x, y, x[:, :3], y),
    "x holds NaN": lambda: SVC(1, 1).fit(x, y > 0.5)(x * torch.nan),
    "x's target holds NaN": lambda: SVR(1, 1).fit(x, y / 0),
    r"x: expected 10 features, got shape \(20,\)": lambda: SVR(1, 1).fit(x, y)(y),
    "every row has class 0": lambda: SVC(1, 1).fit(x, torch.zeros(20, dtype=int)),
    "SVC is not fitted": lambda: SVC(1, 1)(x),
    "at most 8,000 rows, not 8,001; thin .*method.max_rows": lambda: SVR(1, 1).fit(
        torch.zeros(MOST_ROWS + 1, 2), torch.zeros(MOST_ROWS + 1)
    ),
    # Opposite targets for one row put both multipliers at C, where float64 has no digits left.
    r"C=1e\+16: the SVM did not converge": lambda: SVR(1e16, 1.0).fit(x[:10].repeat(2, 1), y),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named(message):
    with pytest.raises(InputError, match=message):
        BAD[message]()
