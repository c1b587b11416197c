"""The sixty time features in vectorised float64 NumPy, for ordinary (not constant) signals."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rulkit.features.time import TIME_FEATURES


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def _variance_and_kurtosis(v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    square = np.square(v - v.mean(1, keepdims=True))
    variance = square.mean(1)
    return variance, _dot(square, square) / v.shape[1] / variance**2


def _code_entropy(codes: np.ndarray, kinds: int) -> np.ndarray:
    rows, n = codes.shape
    flat = (codes + kinds * np.arange(rows)[:, None]).ravel()
    p = np.bincount(flat, minlength=rows * kinds).reshape(rows, kinds) / n
    return -_dot(p, np.log(np.where(p > 0, p, 1)))


def numpy_features(x: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Map ``(rows, samples)`` to ``(rows, 60)``, sharing every intermediate result."""
    x = x.astype(dtype, copy=False)
    rows, n = x.shape
    ordered = np.sort(x, 1)
    low, high = ordered[:, 0], ordered[:, -1]
    below, part = np.divmod(np.array([5, 25, 50, 75, 95]) * (n - 1), 100)
    q05, q25, q50, q75, q95 = (
        ordered[:, below] + part / 100 * (ordered[:, below + 1] - ordered[:, below])
    ).T
    mean, size, square = x.mean(1), np.abs(x), x * x
    peak, mean_abs, power = np.maximum(high, -low), size.mean(1), square.mean(1)
    rms, root = np.sqrt(power), np.sqrt(size).mean(1) ** 2
    z = x - mean[:, None]
    z1, z2 = np.abs(z), z * z
    z3 = z2 * z
    m2, m3 = z2.mean(1), z3.mean(1)
    m4, m5, m6 = _dot(z2, z2) / n, _dot(z2, z3) / n, _dot(z3, z3) / n
    s = np.sqrt(m2)
    skewness, kurtosis = m3 / s**3, m4 / s**4
    blocks = np.sqrt(z2[:, : n - n % 16].reshape(rows, 16, -1).mean(2))
    d = np.diff(x)
    d1 = np.abs(d)
    step = d1.mean(1)
    d_variance, d_kurtosis = _variance_and_kurtosis(d)
    psi = square[:, 1:-1] - x[:, :-2] * x[:, 2:]
    bins = np.minimum(((x - low[:, None]) * 32 / (high - low)[:, None]).astype(np.intp), 31)
    falls = (d < 0).view(np.uint8)
    patterns = falls[:, :-1] + 2 * falls[:, 1:] + 4 * (x[:, 2:] < x[:, :-2]).view(np.uint8)
    share = square / (n * power[:, None])
    reach = np.maximum(high - x[:, 0], x[:, 0] - low)
    columns = [
        *(mean, q50, high, low, peak, high - low, mean_abs, rms, root, power),
        np.expm1(np.log1p(size).mean(1)),
        np.cbrt(_dot(square, size) / n),
        *(m2, s, z1.mean(1), q75 - q25, q05, q95),
        (q75 + q25 - 2 * q50) / (q75 - q25),
        (q95 - q05) / (q75 - q25),
        *(m3, m4, m5, m6, skewness, kurtosis, m5 / s**5, m6 / s**6),
        *(rms / mean_abs, peak / rms, peak / mean_abs, peak / root),
        *(kurtosis / rms**4, skewness / rms**3, (high - low) / rms),
        blocks.std(1) / blocks.mean(1),
        *(step, np.sqrt(_dot(d, d) / (n - 1)), d1.max(1), d_kurtosis, np.sqrt(d_variance) / s),
        np.diff(d).std(1) * s / d_variance,
        *(psi.mean(1), _variance_and_kurtosis(psi)[1], _variance_and_kurtosis(np.diff(square))[1]),
        (z[:, :-1] * z[:, 1:] < 0).mean(1),
        (d[:, :-1] * d[:, 1:] < 0).mean(1),
        *((d1 > s[:, None]).mean(1), (z1 > s[:, None]).mean(1), (z1 > 3 * s[:, None]).mean(1)),
        _code_entropy(bins, 32),
        -_dot(share, np.log(np.maximum(share, np.finfo(dtype).tiny))),
        _code_entropy(patterns, 8),
        *(np.log1p(square).mean(1), np.arcsinh(x).std(1), np.arctan(x).std(1)),
        *(_dot(z[:, :-lag], z[:, lag:]) / (n * m2) for lag in (2, 3, 5)),
        np.log(n - 1) / np.log(reach / step),
    ]
    return np.stack(columns, 1)


def threaded_features(
    x: np.ndarray, dtype: type = np.float64, batch_samples: int = 131_072
) -> np.ndarray:
    """Run :func:`numpy_features` on every core, in batches that fit the cache."""
    rows = max(1, batch_samples // x.shape[1])
    batches = [x[start : start + rows] for start in range(0, len(x), rows)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.concatenate(list(pool.map(lambda b: numpy_features(b, dtype), batches)))


def assert_features_close(found: np.ndarray, expected: np.ndarray, tolerance: float = 2e-5) -> None:
    """Compare relatively, or against the natural scale of a feature that can be near zero."""
    std, diff_rms = (expected[:, TIME_FEATURES.index(name)] for name in ("std", "diff_rms"))
    floors = {
        **dict.fromkeys(["skewness", "hyperskewness", "autocorr2", "autocorr3", "autocorr5"], 1),
        **dict.fromkeys(["quartile_skewness", "modulation"], 0.01),
        **dict.fromkeys(["mean", "median"], std / 1e6),
        "moment3": std**3,
        "moment5": std**5,
        "skewness_factor": expected[:, TIME_FEATURES.index("rms")] ** -3,
        "teager_mean": diff_rms**2,
    }
    for name, ours, theirs in zip(TIME_FEATURES, found.T, expected.T, strict=True):
        wrong = ~(np.abs(ours - theirs) <= tolerance * (np.abs(theirs) + floors.get(name, 0)))
        assert not wrong.any(), f"{name}: {ours[wrong][:3]} is not {theirs[wrong][:3]}"
