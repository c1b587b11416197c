"""Ridge solutions at many ridges λ = 1/C, from factorisations at a few of them, the nodes.

Along an eigenvector of G = HᵀH with eigenvalue s, β(λ) = (G + λ)⁻¹b scales b by 1/(s + λ).
Solving ``DEPTH`` times over with the factor of a node ν gives the scalings νᵐ⁻¹/(s + ν)ᵐ. One
weighted sum of those matches 1/(s + λ) for every s ≥ 0 at once, so the same sum of the solutions
is β(λ), whatever the data and the width. The weights depend on the ridges alone.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

DEPTH = 5
OCTAVES_APART = 4.1
"""With ``DEPTH``, this keeps the relative error of every scaling below 2·10⁻⁵."""


def nodes_for(ridges: Sequence[float]) -> list[float]:
    """Space nodes evenly in the logarithm, from the least ridge to the greatest."""
    low = min(ridges)
    high = max(ridges)
    count = 1 + math.ceil((math.log2(high) - math.log2(low)) / OCTAVES_APART)
    return np.geomspace(low, high, count).tolist()


def scalings(nodes: list[float], s: np.ndarray) -> np.ndarray:
    """νᵐ⁻¹/(s + ν)ᵐ as ``(len(s), nodes × DEPTH)``."""
    node = np.array(nodes)[:, None]
    once = node / (s[:, None, None] + node)
    return (once ** np.arange(1, DEPTH + 1) / node).reshape(len(s), -1)


@lru_cache(maxsize=256)
def weights_for(ridges: tuple[float, ...]) -> np.ndarray:
    """Return ``(ridges, nodes × DEPTH)``: the least relative squared error over all s."""
    nodes = nodes_for(ridges)
    s = 2 ** np.arange(math.log2(nodes[0]) - 6, math.log2(nodes[-1]) + 10, 0.5)
    relative = scalings(nodes, s) * np.add.outer(ridges, s)[..., None]
    # Each ridge's right-hand side is all ones, which a last column carries through the QR.
    augmented = np.pad(relative, [(0, 0), (0, 0), (0, 1)], constant_values=1)
    r = np.asarray(np.linalg.qr(augmented, mode="r"))
    return np.linalg.solve(r[:, :-1, :-1], r[:, :-1, -1:])[..., 0]
