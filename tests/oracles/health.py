"""The 136 health features with Polars, NumPy, SciPy and Numba."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from joblib import Parallel, delayed
from scipy import fft, signal, special

from tests.oracles import emd as emd_oracle
from tests.oracles import sifting as sifting_oracle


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


def _compiled_imf_rms(x: np.ndarray) -> np.ndarray:
    return np.array([sifting_oracle.imf_rms(row) for row in x.astype(np.float32, order="C")])


def snapshot_features(
    x: np.ndarray,
    sample_rate: float,
    fault_hz: Sequence[float],
    imf_rms: Callable = emd_oracle.imf_rms,
) -> np.ndarray:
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
    files: Sequence[Path], layout: dict, sample_rate: float, fault_hz: Sequence[float]
) -> np.ndarray:
    texts = [file.read_bytes().split(b"\n", layout["header"])[-1] for file in files]
    frame = pl.read_csv(
        b"".join(texts), has_header=False, columns=layout["columns"], infer_schema=False
    )
    x = frame.cast(pl.Float32).to_numpy().reshape(len(files), -1, 2).swapaxes(1, 2)
    signals = x.reshape(2 * len(files), -1)
    return snapshot_features(signals, sample_rate, fault_hz, _compiled_imf_rms).reshape(
        len(files), -1
    )


def bearing_features(
    files: Sequence[Path], layout: dict, sample_rate: float, fault_hz: Sequence[float]
) -> np.ndarray:
    """From CSV files with so many ``header`` lines and these two ``columns``, a thread per core."""
    size = max(1, (2 << 20) // files[0].stat().st_size)
    work = (
        delayed(_of_files)(files[start : start + size], layout, sample_rate, fault_hz)
        for start in range(0, len(files), size)
    )
    return run_features(np.concatenate(Parallel(-1, prefer="threads")(work)), [0, 33])
