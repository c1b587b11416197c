"""Diagnosis in NumPy and SciPy: float32, batched, with a thread per core.

One peer is our own algorithm, step for step. The other is the usual recipe.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count
from scipy import fft, special

from rulkit.features.envelope import bins_needed

F32 = np.float32


def _power(z: np.ndarray) -> np.ndarray:
    return z.real**2 + z.imag**2


def _envelopes(spectrum: np.ndarray, bins: int, first: int) -> np.ndarray:
    total = spectrum.shape[1]
    unit = 2 ** math.floor(math.log2(total / 16) - 2)
    width = min(2 * max(bins, int(math.ceil(total / 16 / unit) * unit)), total)
    bands = -(-2 * total // width) - 1
    hop = (total - width) // (bands - 1) if bands > 1 else 1
    windows = np.lib.stride_tricks.sliding_window_view(spectrum, width, 1)[:, ::hop]
    taper = np.sin((np.arange(width, dtype=F32) + 0.5) * F32(np.pi / width))
    tapered = windows[:, min(first, bands - 1) : bands] * taper
    return _power(fft.ifft(tapered, norm="ortho", overwrite_x=True))


def _spectra(envelopes: np.ndarray, bins: int) -> np.ndarray:
    envelopes -= envelopes.mean(-1, keepdims=True)
    return fft.rfft(envelopes, 2 * envelopes.shape[-1], norm="ortho")[..., : 2 * bins]


def _over_noise(power: np.ndarray) -> np.ndarray:
    blocks = 1 << min(5, max(0, (power.shape[2] // 64).bit_length() - 1))
    power = power.reshape(*power.shape[:2], blocks, -1) + F32(1e-6)
    floor = np.log(power).mean(-1, keepdims=True) + F32(np.euler_gamma)
    floor = np.concatenate([floor[:, :, :1], floor, floor[:, :, -1:]], 2)
    edges = np.exp(-(floor[:, :, 1:] + floor[:, :, :-1]) / 2)
    ramp = np.linspace(0, 1, power.shape[-1], dtype=F32)
    power *= edges[:, :, :-1] + np.diff(edges, axis=2) * ramp
    return power.max(1).reshape(len(power), -1)


def _line_power(x: np.ndarray, bins: int) -> np.ndarray:
    count, samples = x.shape
    spectrum = fft.rfft(np.diff(x), samples, norm="ortho")[:, 1 : samples // 64 * 32 + 1]
    spectrum = spectrum.reshape(count, -1, 32)
    power = _power(spectrum)
    power += 1e-12 * power.max((1, 2), keepdims=True)
    limit = 4 * np.exp(np.log(power).mean(-1, keepdims=True))
    whitened = spectrum * (1 / np.sqrt(np.maximum(power, limit)))
    bands = _spectra(_envelopes(whitened.reshape(count, -1), bins, 0), bins)
    fours = [
        bands[:, start : start + 4].sum(1, keepdims=True) for start in range(0, bands.shape[1], 4)
    ]
    powers = [_power(level) for level in (bands, *fours, sum(fours))]
    with_tones = _envelopes((spectrum * (1 / np.sqrt(limit))).reshape(count, -1), bins, 1)
    tonal = _power(_spectra(with_tones.sum(1), bins))
    share = 2 * (tonal + F32(1e-6)) / (tonal + F32(1e-6)).sum(1, keepdims=True)
    tonal = np.minimum(_over_noise(tonal[:, None]), 300 * share)
    return np.maximum(_over_noise(np.concatenate(powers, 1)), tonal)


def _at(spectrum: np.ndarray, positions: np.ndarray) -> np.ndarray:
    nearest = (positions + 0.5).astype(np.intp).clip(0, spectrum.shape[1] - 1)
    if len(nearest) == 1:
        return spectrum.take(nearest[0], 1)
    starts = np.arange(len(spectrum)) * spectrum.shape[1]
    return spectrum.take(nearest + starts.reshape(-1, *[1] * (nearest.ndim - 1)))


def _multiples(spacing: np.ndarray, first: float, count: int) -> np.ndarray:
    return spacing[:, None] * (np.arange(count, dtype=F32) + first)[:, None]


def _evidence(power: np.ndarray, noise: np.ndarray) -> np.ndarray:
    evidence = 4 * np.log((power + 4) / (noise + 4)).clip(0)
    evidence[:, -1] = 0
    return evidence


def _leakage(power: np.ndarray, spacing: np.ndarray, doubt: np.ndarray | float) -> np.ndarray:
    points = np.arange(power.shape[1], dtype=F32)
    order = np.rint(points / spacing).clip(1)
    distance = (abs(points - order * spacing) - order * doubt) * F32(np.pi / 2)
    return _at(power, order * spacing) / distance.clip(1) ** 2


def _family(lines: np.ndarray) -> np.ndarray:
    best, second = lines[:, 0], np.zeros_like(lines[:, 0])
    for line in lines.swapaxes(0, 1)[1:]:
        best, second = np.maximum(best, line), np.maximum(second, np.minimum(best, line))
    return (lines - 1).clip(-0.5).sum(1) - (best - second - 3).clip(0)


def _modulated(evidence: np.ndarray, tried: np.ndarray, modulation: np.ndarray) -> np.ndarray:
    places = _multiples(tried, 1, 5)
    lines = _at(evidence, places)
    offsets = modulation[:, None, None] * F32([-2, -1, 1, 2])[:, None, None]
    sidebands = np.minimum(_at(evidence, places[:, None, :2] + offsets), lines[:, None, :2])
    return _family(lines) + (sidebands - 1).clip(-0.5).sum((1, 2)) / 2


def _between(spectrum: np.ndarray, positions: np.ndarray) -> np.ndarray:
    low, mid, high = (_at(spectrum, positions + step) for step in (-1, 0, 1))
    t = positions - np.floor(positions + 0.5)
    parabola = mid + t * ((high - low) / 2 + t * ((high + low) / 2 - mid))
    return np.where((mid >= low) & (mid >= high), parabola, mid)


def _log_sum(logs: np.ndarray) -> np.ndarray:
    peak = logs.max(2, keepdims=True)
    return peak[..., 0] + np.log(np.exp(logs - peak).sum(2))


def _grid(points: int, share: float) -> np.ndarray:
    return np.linspace(-1, 1, 2 * math.ceil(share * points) + 13, dtype=F32)


def _shaft_tones(x: np.ndarray, points: int, tried: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    window = np.hanning(x.shape[1] + 1)[:-1].astype(F32)
    tones = _power(fft.rfft((x - x.mean(1, keepdims=True)) * window)[:, : points // 2])
    noise = np.median(_at(tones, tried[:, -1:] / 8 * np.arange(2, 27)), 1, keepdims=True)
    levels = _between(np.log1p(tones / noise), _multiples(tried / 2, 1, 2))
    place = (2 * levels[:, 0] + levels[:, 1]).argmax(1, keepdims=True)
    return place, np.take_along_axis(levels.max(1), place, 1) > math.log(30)


def _scores(x: np.ndarray, power: np.ndarray, strikes: np.ndarray, seconds: float) -> np.ndarray:
    points = power.shape[1]
    noise = np.partition(power[:, ::2], middle := (points // 2 - 1) // 2, 1)[:, middle, None]
    ratios = 0.99 + 0.05 * _grid(points, 0.05)
    stated = strikes[2] * (strikes[0] + strikes[1]) / strikes[0]
    teeth = _multiples(stated * ratios[None], 1, 20)
    first, second = _between(power, teeth[:, :2]).swapaxes(0, 1)
    height = first + np.minimum(second, 2 * first)
    best = height.max(1, keepdims=True)
    lines = _at(_evidence(power, noise), teeth)
    pairs = np.minimum(lines[:, 1:], lines[:, :-1])
    runs = np.minimum(pairs[:, 2:], pairs[:, :-2]).sum(1)
    shortfall = best - height
    runs -= shortfall
    runs[shortfall > 5] = -np.inf
    high, run = best > 20, runs.max(1, keepdims=True) > 8
    place, tone = _shaft_tones(x, points, stated * ratios[None])
    by_envelope, by_tone = ratios[runs.argmax(1, keepdims=True)], ratios[place]
    refined = ~run & tone & (~high | (abs(by_envelope - by_tone) < 0.01))
    seen = high | run | tone
    ratio = np.where(seen, np.where(refined, by_tone, by_envelope), 1)
    shaft = stated * ratio

    halves = _at(power, _multiples(shaft, 0.5, 3)).min(1) > 4 * noise
    spacing = np.where(halves, shaft / 2, shaft)
    leak = _leakage(power, spacing, 0.002 * spacing)
    for mains in (50, 60):
        count = math.ceil(points / 2 / seconds / mains)
        tried = F32(2 * mains * seconds) * (1 + 0.002 * _grid(points, 0.002))
        lines = _at(power, _multiples(tried[None], 1, max(count, 6)))
        place = lines[:, :count].sum(1).argmax(1, keepdims=True)
        shows = np.take_along_axis(lines[:, [0, 1, 5]].max(1), place, 1) > 4 * noise
        leak = np.maximum(leak, _leakage(power, tried[place], 0.5 / count) * shows)
    evidence = _evidence(power / (leak / noise).clip(1), noise)

    spread = _grid(points, 0.03)
    scale = np.where(seen, ratio * (1 + 0.03 * spread), 0.99 + 0.05 * spread)
    tried = strikes[:, None] * scale[:, None]
    cage = _at(evidence, _multiples(tried[:, 2], 4, 5))
    cage -= _at(evidence, _multiples(tried[:, 2], 3.5, 5))
    families = [
        _family(_at(evidence, _multiples(tried[:, 0], 1, 5))),
        _modulated(evidence, tried[:, 1], shaft),
        _family(cage.clip(0)),
        _modulated(evidence, tried[:, 3], strikes[2] * ratio),
    ]
    posterior = np.stack(families, 1) + special.log_softmax(-4.5 * spread**2)
    any_slip = _log_sum(posterior[:, :1])
    scores = _log_sum(posterior - F32(26) * (seen & (abs(0.03 * spread) > 0.02))[:, None])
    first = _at(evidence, np.take_along_axis(tried, posterior.argmax(2, keepdims=True), 2))[..., 0]
    beaten = (any_slip >= math.log(1000)) & (first < first[:, :1])
    beaten[:, 2] &= scores[:, 0] < any_slip[:, 0] - 1
    return np.where(beaten, np.minimum(scores, scores[:, :1] / 2), scores)


def fault_scores(x: np.ndarray, sample_rate: float, fault_hz: tuple[float, ...]) -> np.ndarray:
    """``(signals, samples) -> (signals, 4)``, for one set of fault frequencies."""
    seconds = x.shape[1] / sample_rate
    fault_bins = np.array(fault_hz) * seconds
    bins = int(bins_needed(fault_bins[None], x.shape[1])[0])
    strikes = (fault_bins * [1, 1, 1, 2]).astype(F32)

    def work(batch: np.ndarray) -> np.ndarray:
        parts = np.array_split(batch, min(len(batch), math.ceil(batch.size / 2**17)))
        power = np.concatenate([_line_power(part, bins) for part in parts])
        return _scores(batch, power, 2 * strikes, seconds)

    scores = _threaded(work, x, 2**20)
    scores[:, (strikes < 4) | (strikes > x.shape[1] / 8)] = np.nan
    return scores


def _threaded(work: Callable, x: np.ndarray, samples: int) -> np.ndarray:
    cores = cpu_count()
    batches = np.array_split(x, min(len(x), cores * math.ceil(x.size / cores / samples)))
    with ThreadPoolExecutor(cores) as pool:
        return np.concatenate(list(pool.map(work, batches)))


def usual_diagnosis(x: np.ndarray, sample_rate: float, fault_hz: tuple[float, ...]) -> np.ndarray:
    """The best of seven bands, whitened or not: three harmonics within 2%, over a local median.

    Each band is moved to 0 Hz, so its envelope takes only as many samples as it has bins.
    """
    lines = np.outer(np.multiply(fault_hz, [1, 1, 1, 2]), [1, 2, 3]) * x.shape[1] / sample_rate
    half = x.shape[1] // 8 * 4

    def work(batch: np.ndarray) -> np.ndarray:
        plain = fft.rfft(batch)[:, 1 : half + 1]
        both = np.stack([plain, plain * (1 / (abs(plain) + F32(1e-30)))], 1)
        top = int(1.2 * lines.max()) + 18
        envelopes = [
            _power(fft.ifft(both.reshape(len(batch), 2 * parts, -1), max(half // parts, 2 * top)))
            for parts in (1, 2, 4)
        ]
        power = np.concatenate([_power(fft.rfft(e)[..., :top]) for e in envelopes], 1)
        scores = np.zeros((len(batch), 14, 4), F32)
        for (part, _), at in np.ndenumerate(lines):
            peak = power[..., max(1, round(0.98 * at)) : max(1, round(1.02 * at)) + 1].max(-1)
            around = power[..., max(1, int(0.9 * at) - 8) : int(1.1 * at) + 9]
            middle = around.shape[-1] // 2
            scores[..., part] += np.log(peak / np.partition(around, middle)[..., middle]) / 3
        best = scores.max(1)
        return np.where(best.max(1) > 3.5, best.argmax(1), -1)

    return _threaded(work, x, 2**18)
