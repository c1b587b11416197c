"""Finding the health states of a whole run, without labels.

This looks at the run's future, so it is for training runs only. Each run is clustered alone:
pooled, the clusters tell the bearings apart and not their states.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from rulkit.core import FeatureTable
from rulkit.errors import InputError
from rulkit.features.health import run_features
from rulkit.models.cmeans import FuzzyCMeans
from rulkit.models.pca import PCA
from rulkit.models.scalers import StandardScaler

SPIKE_ROWS = 11
"""A burst of up to this many snapshots is removed before clustering, as too short for a state."""
FUZZINESS = (2.0, 1.5, 1.25, 1.1)
LEAST_SEPARATION = 0.25
"""Centres closer than this share of the rows' RMS radius have collapsed."""
CLUSTERED_ROWS = 1000
SHOWN_ROWS = 200


@dataclass(frozen=True)
class Labelling:
    """One run's model-made labels, and a picture of its clusters."""

    bearing: str
    thresholds_s: Tensor
    """``(states − 1,)``: the age at which each later state begins."""
    points: Tensor
    """``(shown rows, 2)``: some rows, in time order, on the run's own first two principal axes."""
    labels: Tensor
    """The states of those rows."""

    def states_at(self, age_s: Tensor) -> Tensor:
        return torch.bucketize(age_s.contiguous(), self.thresholds_s, right=True)


def label_run(
    table: FeatureTable,
    states: int = 3,
    variance: float = 0.98,
    window: int = 11,
    seed: int = 0,
    weights: str = "late",
) -> Labelling:
    """Cut a run into consecutive states: PCA, fuzzy c-means, then the best time thresholds."""
    if len(table) < states:
        raise InputError(
            f"{table.bearing.name} has {len(table)} snapshots, too few for states={states}"
        )
    x, _ = run_features(without_spikes(table.values), table.names, window)
    fitted = _denser_late(x, CLUSTERED_ROWS, power=2 if weights == "late" else 1)
    x = StandardScaler().fit(x[fitted])(x)
    scores = PCA(variance, least=2).fit(x[fitted])(x)
    thresholds_s = table.age_s[best_starts(ordered_memberships(scores, fitted, states, seed))]
    shown = _denser_late(x, SHOWN_ROWS).unique()
    labels = torch.bucketize(table.age_s[shown], thresholds_s, right=True)
    return Labelling(table.bearing.name, thresholds_s, scores[shown, :2], labels)


def _denser_late(x: Tensor, count: int, power: int = 2) -> Tensor:
    """Row indices, with repeats, evenly spaced in a root of the rows that remain.

    A failure can last under 1% of a life, too little to draw a cluster. The square root gives that
    last 1% a tenth of the weight.
    """
    remaining = torch.linspace(1, 0, count, dtype=torch.float64, device=x.device) ** power
    return ((len(x) - 1) * (1 - remaining)).round().long()


def without_spikes(x: Tensor) -> Tensor:
    """A centred running median of each column. It keeps steps, and a rise that lasts to the end.

    >>> without_spikes(torch.tensor([[1.0, 1, 1, 9, 1, 1, 1, 5, 5, 5]]).T).flatten().tolist()
    [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 5.0, 5.0, 5.0]
    """
    reach = min(SPIKE_ROWS, len(x) // 10)
    first, last = (end.median(0).values.expand(reach, -1) for end in (x[:3], x[-3:]))
    return torch.cat([first, x, last]).unfold(0, 2 * reach + 1, 1).median(-1).values


def ordered_memberships(x: Tensor, fitted: Tensor, states: int, seed: int = 0) -> Tensor:
    """Cluster the ascending rows ``fitted``. Return ``(len(x), states)``, earliest cluster first.

    C-means starts once from equal spans of those rows and once at random. In many dimensions the
    usual fuzziness of 2 draws centres into one point, so it is lowered until they stay apart. If
    they never do, the run shows no states, and the equal spans are returned.
    """
    order = torch.arange(states, device=x.device)
    rows = torch.arange(len(x), device=x.device)
    spans = torch.bucketize(rows, fitted[len(fitted) * order[1:] // states], right=True)
    prior = (spans[:, None] == order).to(x)
    sample = x[fitted]
    radius = sample.var(0, correction=0).sum().sqrt()
    for fuzziness in FUZZINESS:
        fits = [
            FuzzyCMeans(states, fuzziness, tolerance=1e-3, seed=seed).fit(sample, start)
            for start in (prior[fitted], None)
        ]
        fits = [fit for fit in fits if torch.pdist(fit.centres).min() > LEAST_SEPARATION * radius]
        if fits and radius > 0:
            memberships = min(fits, key=lambda fit: float(fit.objective(sample)))(x)
            weights = memberships[fitted] ** fuzziness
            return memberships[:, (fitted.to(x) @ weights / weights.sum(0)).argsort()]
    return prior


def best_starts(memberships: Tensor) -> Tensor:
    """The rows at which states 1, 2 ... start, for the largest summed membership.

    The states follow each other in order, and each has at least one row.

    >>> best_starts(torch.eye(3)[[0, 0, 2, 0, 1, 1, 2]]).tolist()
    [4, 6]
    """
    rows, states = memberships.shape
    sums = torch.cat([memberships.new_zeros(1, states), memberships]).cumsum(0).T
    never = sums.new_full((1,), -torch.inf)
    # best[i] is the largest summed membership of the states so far, if they end before row i.
    best = torch.cat([never, sums[0, 1:]])
    choices = []
    for state in range(1, states):
        gain, start = (best - sums[state])[:-1].cummax(0)
        best = torch.cat([never, sums[state, 1:] + gain])
        choices.append(start)
    starts = [torch.full((1,), rows, device=memberships.device)]
    for start in reversed(choices):
        starts.insert(0, start[starts[0] - 1])
    return torch.cat(starts[:-1])
