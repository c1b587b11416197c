"""Naming a bearing's damaged part from the lines in its envelope spectrum.

Positions are in points of that spectrum, and evidence is in natural logarithms of odds.
"""

import math
from collections.abc import Sequence
from itertools import repeat

import torch
from torch import Tensor

from rulkit.devices import batch_size
from rulkit.errors import InputError
from rulkit.features.envelope import HARMONICS, STEPS, bins_needed, checked, line_power
from rulkit.features.lines import harmonics, line_evidence, nearest, search_grid
from rulkit.features.shaft import SEARCH_CENTRE, SEARCH_WIDTH, leakage, true_speed

FAULTS = ("outer", "inner", "cage", "ball")
"""The parts that strike at BPFO, BPFI, FTF and twice BSF."""
IMPACTS_PER_CYCLE = (1, 1, 1, 2)
"""A defect on a ball strikes both races in each of the ball's turns."""
CLEAR = math.log(1000)
"""The score from which a part's lines are clear."""
MARGIN = math.log(20)
"""How far a part must lead every other to be named."""
MIN_IMPACTS = 4
"""The fewest impacts that a snapshot must hold for their lines to be told apart."""
MIN_PERIOD = 8
"""The fewest samples between two impacts with which the spectrum reaches their second harmonic."""
USUAL_SLIP = 0.02
"""How far a fault frequency usually lies from its formula at the true speed."""
MAX_SLIP = 0.03
UNUSUAL_SLIP_COST = 26.0
"""The evidence that lines lose beyond the usual slip. Worn outer races do lie there, but so do the
sidebands of an inner race whose bearing is of another make than stated."""
_CPU_BYTES = 32 << 20


def diagnose(x: Tensor, sample_rate: float, fault_hz: Sequence[float] | Tensor) -> Tensor:
    """Name the damaged part: ``(..., samples)`` -> int64 ``(...,)``, an index of ``FAULTS`` or −1.

    ``fault_hz`` is BPFO, BPFI, FTF and BSF from :func:`fault_frequencies`, or a tensor ``(..., 4)``
    of those for each signal. The speed that they are given for may be from 4% too low to 6% too
    high. −1 means that no part is clear, or that two are about as likely.

    1. The spectrum is whitened and split into bands. Each point of the envelope spectrum comes from
       the band where it stands highest above the noise.
    2. The true speed is looked for from 94% to 104% of the stated one.
    3. Harmonics of the shaft and of the mains are discounted.
    4. Each part is scored by five harmonics and their sidebands, within 3% of its formula. Beyond
       2%, only very strong lines count.
    5. A part is named at odds of 1,000 to 1 against noise, and 20 to 1 against every other part.

    >>> from rulkit.features import fault_frequencies
    >>> hz = fault_frequencies(30, 9, 7.94, 39.04)
    >>> t = torch.arange(12000) / 12000
    >>> noise = torch.randn(12000, generator=torch.Generator().manual_seed(0))
    >>> impacts = (-20 * (hz[1] * t % 1)).exp() * (18000 * t).sin()
    >>> diagnose(torch.stack([noise, noise + 8 * impacts]), 12000, hz).tolist()
    [-1, 1]
    """
    return leading_fault(fault_scores(x.detach(), sample_rate, fault_hz))


def leading_fault(scores: Tensor) -> Tensor:
    """``(..., 4)`` scores -> the part that is clear and leads by ``MARGIN``, or −1."""
    values, parts = scores.nan_to_num(-math.inf).topk(2)
    best, second = values.unbind(-1)
    return parts[..., 0].where((best >= CLEAR) & (best - second >= MARGIN), -1)


def fault_scores(x: Tensor, sample_rate: float, fault_hz: Sequence[float] | Tensor) -> Tensor:
    """The evidence for each of ``FAULTS``, ``(..., samples) -> (..., 4)``.

    A score is roughly the logarithm of the odds of the part's harmonics and sidebands against
    noise, averaged over the slip. Noise stays below 3, and ``CLEAR`` is 6.9. It is NaN where the
    snapshot holds under four of the part's impacts, or under eight samples of each.
    """
    signals, fault_bins = checked(x, sample_rate, fault_hz)
    samples = x.shape[-1]
    needed = bins_needed(fault_bins, samples)
    impacts = signals.new_tensor(fault_bins * IMPACTS_PER_CYCLE)
    scores = signals.new_empty(signals.shape[0], len(FAULTS))
    for bins in set(needed.tolist()):
        alike = needed == bins
        rows = slice(None) if alike.all() else torch.from_numpy(alike.nonzero()[0]).to(x.device)
        scores[rows] = _batched_scores(signals[rows], impacts[rows], bins, samples / sample_rate)
    unresolved = (impacts < MIN_IMPACTS) | (impacts > samples / MIN_PERIOD)
    return scores.masked_fill(unresolved, math.nan).view(*x.shape[:-1], len(FAULTS))


def _batched_scores(x: Tensor, impacts: Tensor, bins: int, seconds: float) -> Tensor:
    """Score signals that need equally many bins. ``impacts`` has one row, or one for each."""
    power = line_power(x, bins)
    faults = STEPS * impacts
    if torch.compiler.is_compiling():
        return _scores(x, power, faults, seconds)
    if not power[:, 1].isfinite().all():
        raise InputError("x: the signals hold NaN or infinite values")
    if not len(x):
        return power[:, : len(FAULTS)]
    size = batch_size(x.device, 64 * bins * x.element_size(), _CPU_BYTES)
    each = faults.split(size) if len(faults) > 1 else repeat(faults)
    batches = zip(x.split(size), power.split(size), each, strict=False)
    return torch.cat([_scores(*batch, seconds) for batch in batches])


def _scores(x: Tensor, power: Tensor, faults: Tensor, seconds: float) -> Tensor:
    """``faults`` holds the positions of the four parts' first lines at the stated speed."""
    outer, inner, cage, _ = faults[..., None].unbind(1)
    stated = cage * (outer + inner) / outer
    noise = power[:, ::STEPS].median(1, keepdim=True).values
    ratio, speed_found = true_speed(x.detach(), power.detach(), noise.detach(), stated)
    shaft = stated * ratio
    leaked = leakage(power, noise, shaft, seconds)
    evidence = line_evidence(power / (leaked / noise).clamp_min(1), noise)

    # Without a true speed, the lines may lie anywhere in the range that it was looked for in.
    grid = search_grid(power, MAX_SLIP)
    slip = MAX_SLIP * grid
    scale = torch.where(speed_found, ratio * (1 + slip), SEARCH_CENTRE + SEARCH_WIDTH * grid)
    candidates = faults[..., None] * scale[:, None]
    outers, inners, cages, balls = candidates.unbind(1)
    families = [
        _family(nearest(evidence, harmonics(outers, 1, HARMONICS))),
        _modulated_family(evidence, inners, shaft),
        _cage_family(evidence, cages),
        _modulated_family(evidence, balls, cage * ratio),
    ]
    prior = (-2 * (slip / USUAL_SLIP).square()).log_softmax(0)
    posterior = torch.stack(families, 1) + prior
    best = candidates.gather(2, posterior.argmax(2, keepdim=True))
    cost = UNUSUAL_SLIP_COST * (speed_found & (slip.abs() > USUAL_SLIP))
    scores = (posterior - cost[:, None]).logsumexp(2)
    return _outer_first(scores, posterior[:, :1].logsumexp(2), nearest(evidence, best)[..., 0])


def _family(lines: Tensor) -> Tensor:
    """Add up the evidence of ``(signals, lines, candidates)``.

    One line alone may come from anything, so the strongest counts little more than the next.
    """
    best, second = lines.topk(2, 1).values.unbind(1)
    return _net_evidence(lines) - (best - second - 3).clamp_min_(0)


def _net_evidence(lines: Tensor) -> Tensor:
    """Sum the lines, less what noise gives. A missing line costs little."""
    return (lines - 1).clamp_min_(-0.5).sum(1)


def _modulated_family(evidence: Tensor, candidates: Tensor, modulation: Tensor) -> Tensor:
    """Harmonics, and the sidebands of a fault that turns through the load zone.

    Sidebands count half, and never for more than the line that they flank.
    """
    positions = harmonics(candidates, 1, HARMONICS)
    lines = nearest(evidence, positions)
    offsets = harmonics(modulation, -2, 5)[:, [0, 1, 3, 4], None]
    sidebands = nearest(evidence, positions[:, None, :2] + offsets).minimum(lines[:, None, :2])
    return _family(lines) + _net_evidence(sidebands.flatten(1, 2)) / 2


def _cage_family(evidence: Tensor, candidates: Tensor) -> Tensor:
    """A cage's harmonics 4 to 8, over what lies between them.

    The first three are left out: any fault may swell and fade with the cage, and a ball's does.
    """
    lines = nearest(evidence, harmonics(candidates, 4, HARMONICS))
    between = nearest(evidence, harmonics(candidates, 3.5, HARMONICS))
    return _family((lines - between).clamp_min(0))


def _outer_first(scores: Tensor, outer_at_any_slip: Tensor, first_lines: Tensor) -> Tensor:
    """Put the parts whose first line is weaker well behind an outer race whose lines are clear.

    Their sidebands alone would otherwise outvote the strongest line of the spectrum. A knocking
    cage has a harmonic at BPFO itself, so it gives way only to lines at an unusual slip.
    """
    outer = scores[:, :1]
    behind = (outer_at_any_slip >= CLEAR) & (first_lines < first_lines[:, :1])
    behind[:, FAULTS.index("cage")] &= (outer < outer_at_any_slip - 1)[:, 0]
    return torch.where(behind, scores.minimum(outer / 2), scores)
