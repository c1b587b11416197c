"""Empirical mode decomposition by other packages, one signal at a time."""

import warnings
from collections.abc import Callable
from functools import cache
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed

IMFS = 9


@cache
def _sift() -> Callable:
    with patch("logging.config.dictConfig"):  # Importing it would silence every other logger.
        from emd.sift import sift
    return sift


def emd_package(signal: np.ndarray) -> np.ndarray:
    """Return ``(IMFs, samples)`` under our stopping rule: its default, without its energy limit."""
    with warnings.catch_warnings(action="ignore"):
        parts = _sift()(
            signal,
            max_imfs=IMFS,
            energy_thresh=None,
            imf_opts={"stop_method": "sd", "sd_thresh": 0.1},
        )
    return parts.T[:-1]


def pyemd_rs(signal: np.ndarray) -> np.ndarray:
    """It has only EMD-signal's stopping rule, which sifts more often."""
    from pyemd_rs import emd

    return emd(signal, max_imf=IMFS)[0]


def emd_signal(signal: np.ndarray) -> np.ndarray:
    from PyEMD import EMD

    sifter = EMD()
    sifter.emd(signal, max_imf=IMFS)
    return sifter.get_imfs_and_residue()[0]


def imf_rms(x: np.ndarray, decompose: Callable = emd_package) -> np.ndarray:
    """Map ``(signals, samples)`` to ``(signals, 9)``, with 0 for an absent IMF."""
    rms = np.zeros((len(x), IMFS))
    for row, signal in zip(rms, x.astype(np.float64), strict=True):
        imfs = decompose(signal)[:IMFS]
        row[: len(imfs)] = np.sqrt(np.einsum("ij,ij->i", imfs, imfs) / len(signal))
    return rms


def parallel_imf_rms(x: np.ndarray, decompose: Callable) -> np.ndarray:
    """Run :func:`imf_rms` in a process per core. Only the RMS values travel back."""
    parts = np.array_split(x, min(len(x), 16))
    return np.concatenate(Parallel(-1)(delayed(imf_rms)(part, decompose) for part in parts))


def median_difference(ours: np.ndarray, theirs: np.ndarray, imfs: int = 4) -> np.ndarray:
    """The median relative difference in RMS, for each of the first IMFs."""
    return np.median(np.abs(ours[:, :imfs] / theirs[:, :imfs] - 1), axis=0)
