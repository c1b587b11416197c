"""The 136 health features with pandas, NumPy, SciPy and ``emd``."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import fft, signal, special

from benchmarks.peers_emd import imf_rms


def _moments(v: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Variance, skewness and kurtosis."""
    z = v - v.mean(1, keepdims=True)
    square = z * z
    variance = square.mean(1)
    return variance, (square * z).mean(1) / variance**1.5, (square * square).mean(1) / variance**2


def _entropy(weights: np.ndarray) -> np.ndarray:
    return special.entr(weights / weights.sum(1, keepdims=True)).sum(1)


def _spectrum(x: np.ndarray) -> np.ndarray:
    amplitude = np.abs(fft.rfft(x)) / x.shape[1]
    amplitude[:, 1 : (x.shape[1] + 1) // 2] *= 2
    return amplitude


def snapshot_features(x: np.ndarray, sample_rate: float, fault_hz: Sequence[float]) -> np.ndarray:
    """Map ``(signals, samples)`` to ``(signals, 29 + len(fault_hz))``."""
    x = x.astype(np.float64)
    size, square = np.abs(x), x * x
    peak, mean_abs, rms = size.max(1), size.mean(1), np.sqrt(square.mean(1))
    variance, skewness, kurtosis = _moments(x)
    spread = np.ptp(x, axis=1)
    bins = np.minimum((x - x.min(1, keepdims=True)) * 32 / spread[:, None], 31).astype(np.intp)
    counts = np.stack([np.bincount(row, minlength=32) for row in bins])
    spectrum, hz = _spectrum(x), fft.rfftfreq(x.shape[1], 1 / sample_rate)
    share = spectrum / spectrum.sum(1, keepdims=True)
    centre, mean_square = share @ hz, share @ hz**2
    columns = [
        *(peak, mean_abs, spread, rms, np.sqrt(variance), skewness, kurtosis, variance),
        *(rms / mean_abs, peak / rms, peak / np.sqrt(size).mean(1) ** 2, peak / mean_abs),
        *(_moments(np.diff(square))[2], _entropy(counts)),
        *imf_rms(x).T,
        *(spectrum.mean(1), centre, np.sqrt(mean_square), np.sqrt(mean_square - centre**2)),
        *(_entropy(spectrum), _entropy(_spectrum(np.abs(signal.hilbert(x))))),
        *(spectrum[:, (np.abs(hz - f) <= hz[1]) & (hz > 0)].max(1) for f in fault_hz),
    ]
    return np.stack(columns, 1)


def run_features(values: np.ndarray, peak_columns: Sequence[int]) -> np.ndarray:
    """Append the peak, its history index and all logarithms, then smooth."""
    table = pd.DataFrame(values)
    peak = table[list(peak_columns)].max(axis=1)
    table = table.assign(peak=peak, index=(peak / peak.expanding().mean().shift()).fillna(1))
    table = pd.concat([table, np.log(table.abs() + 1e-9)], axis=1)
    return table.rolling(11, min_periods=1).mean().to_numpy()


def _of_files(
    files: Sequence[Path], options: dict, sample_rate: float, fault_hz: Sequence[float]
) -> np.ndarray:
    x = np.concatenate([pd.read_csv(f, dtype=np.float32, **options).to_numpy().T for f in files])
    return snapshot_features(x, sample_rate, fault_hz).reshape(len(files), -1)


def bearing_features(
    files: Sequence[Path], options: dict, sample_rate: float, fault_hz: Sequence[float]
) -> np.ndarray:
    """From two-channel CSV files, read with pandas' ``options``, in a process per core."""
    work = (
        delayed(_of_files)(files[start : start + 4], options, sample_rate, fault_hz)
        for start in range(0, len(files), 4)
    )
    return run_features(np.concatenate(Parallel(-1)(work)), [0, 33])
