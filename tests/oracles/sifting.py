"""Our rules of sifting as a loop that Numba compiles, with a thread per core."""

import numba
import numpy as np

compiled = numba.njit(fastmath=True, cache=True, nogil=True, error_model="numpy")


@compiled
def _add_spline(
    at: np.ndarray, y: np.ndarray, count: int, work: np.ndarray, out: np.ndarray
) -> None:
    """Add half of the cubic spline with level ends through these knots."""
    factor, slope = work[0], work[1]
    factor[0] = slope[0] = slope[count - 1] = 0
    for j in range(1, count - 1):
        left, right = np.float32(at[j] - at[j - 1]), np.float32(at[j + 1] - at[j])
        known = 3 * (right * (y[j] - y[j - 1]) / left + left * (y[j + 1] - y[j]) / right)
        pivot = np.float32(1) / (2 * (left + right) - right * factor[j - 1])
        factor[j], slope[j] = left * pivot, (known - right * slope[j - 1]) * pivot
    for j in range(count - 2, -1, -1):
        slope[j] -= factor[j] * slope[j + 1]
        inverse = np.float32(1) / np.float32(at[j + 1] - at[j])
        gap = (y[j + 1] - y[j]) * inverse - slope[j]
        excess = slope[j + 1] - slope[j] - gap - gap
        square, cube = (gap - excess) * inverse, excess * inverse * inverse
        for i in range(max(at[j], 0), min(at[j + 1] + (j == count - 2), len(out))):
            t = np.float32(i - at[j])
            out[i] += np.float32(0.5) * (y[j] + t * (slope[j] + t * (square + t * cube)))


@compiled
def _envelope_mean(h: np.ndarray, at: np.ndarray, work: np.ndarray, mean: np.ndarray) -> bool:
    samples, highs, lows = len(h), 1, 1
    for i in range(1, samples - 1):
        at[0, highs] = at[1, lows] = i
        rises, goes_on = h[i] > h[i - 1], h[i + 1] > h[i]
        highs += rises & ~goes_on
        lows += goes_on & ~rises
    if highs + lows < 6:
        return False
    mean[:] = 0
    for knots, count in ((at[0], highs), (at[1], lows)):
        knots[0], knots[count] = -1, samples
        for j in range(count + 1):
            work[2, j] = h[knots[min(max(j, 1), count - 1)]]
        _add_spline(knots, work[2], count + 1, work, mean)
    return True


@compiled
def imf_rms(signal: np.ndarray) -> np.ndarray:
    """The RMS of nine IMFs of one float32 signal."""
    h, rms = signal - np.float32(signal.mean()), np.zeros(9)
    at, work = np.empty((2, len(h) + 2), np.int32), np.empty((3, len(h) + 2), np.float32)
    mean = np.empty_like(h)
    for level in range(9):
        trend = np.zeros_like(h)
        for sift in range(50):
            if not _envelope_mean(h, at, work, mean):
                if sift == 0:
                    return rms
                break
            removed = left = np.float32(0)
            for i in range(len(h)):
                trend[i] += mean[i]
                h[i] -= mean[i]
                removed, left = removed + mean[i] * mean[i], left + h[i] * h[i]
            rms[level] = np.sqrt(left / len(h))
            if removed < 0.1 * left:
                break
        h = trend
    return rms


@numba.njit(parallel=True, cache=True)
def parallel_imf_rms(x: np.ndarray) -> np.ndarray:
    rms = np.empty((len(x), 9))
    for row in numba.prange(len(x)):
        rms[row] = imf_rms(x[row])
    return rms
