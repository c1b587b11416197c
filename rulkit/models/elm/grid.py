"""The ELM's search space: every point of it, or successive halving towards the best."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor

from rulkit.errors import InputError
from rulkit.models.checks import check_rows, positive_numbers
from rulkit.models.elm.design import Design, hidden_layer
from rulkit.models.elm.machine import ELM, layer_widths
from rulkit.models.elm.ridge import ridge_rmse
from rulkit.models.grid import Fold, Region, WeightedRows

WIDTH_SHARES = (1 / 4, 1 / 2, 1)
"""Each round of successive halving scores the layers up to this share of the widest."""
SURVIVORS = (12, 3)
"""How many candidates, each a feature count with a C, enter the second and the third round."""
HALVED_WIDTHS = range(400, 2501)
"""The widest layers for which halving pays. Below, all points are cheap. Above, a solve per core
would hold too many large matrices."""
LEAST_WIDTHS = 5
"""Candidates are ranked by at least this many widths, since fewer could all be unlucky draws."""
MOST_FLOAT32_ROWS_TIMES_C = 2**21
"""Float32 products in HᵀH move an RMSE by about 2·10⁻¹⁰ × rows × C, relatively."""


@lru_cache(maxsize=16)
def _layer(features: int, hidden: int, seed: int, device: torch.device) -> Tensor:
    return hidden_layer(features, hidden, seed).to(device)


def _precision(train: WeightedRows, C: Sequence[float], L: Sequence[int]) -> torch.dtype:
    """Choose float32 for the Gram matrix, which halves a CPU's time, wherever it is safe."""
    # A GPU, or a CPU that was told to be less precise, may round float32 products more.
    matmul = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
    if not train.x.is_cpu or matmul not in ("none", "ieee") or torch.is_autocast_enabled("cpu"):
        return torch.float64
    # With few rows for its units, a fit is more sensitive, and there is little to save.
    safe = 3 * max(L) <= train.total_weight <= MOST_FLOAT32_ROWS_TIMES_C / max(C)
    return torch.float32 if safe else torch.float64


@torch.no_grad()
def elm_grid(
    h: Tensor,
    y: Tensor,
    h_val: Tensor,
    y_val: Tensor,
    C: Sequence[float] | Tensor,
    L: Sequence[int] | Tensor,
) -> Tensor:
    """Return the validation RMSE of every (C, L), as float64 ``(len(C), len(L))``.

    ``h`` and ``h_val`` are hidden activations ``(rows, max L)``; width L uses the first L units.
    On real features, each RMSE is within 10⁻³ of an SVD solve's, relatively.

    >>> h = torch.eye(2)
    >>> elm_grid(h, torch.ones(2), h, torch.ones(2), C=[1.0], L=[2]).round(decimals=6).tolist()
    [[0.5]]
    """
    C = positive_numbers("C", C)
    widths = layer_widths(L)
    check_rows("h", h, y)
    check_rows("h_val", h_val, y_val)
    if (width := max(widths)) > (units := min(h.shape[1], h_val.shape[1])):
        raise InputError(f"L goes up to {width}, but h and h_val have {units} hidden units")
    return ridge_rmse(Design(h[:, :width], y), [Design(h_val[:, :width], y_val)], C, widths)[0]


@dataclass(frozen=True)
class ELMGrid:
    """The paper's search space: C = 2⁻²⁴ ... 2²⁵ and L = 10, 20 ... 1000.

    A method searches it by successive halving. It scores every point instead if the widest layer is
    under 400 or over 2,500, if there are few widths, or if there are under eight units per feature,
    since narrow layers then tell little about wide ones.
    """

    C: Sequence[float] = tuple(2.0**power for power in range(-24, 26))
    hidden: Sequence[int] = tuple(range(10, 1001, 10))
    exhaustive: bool = False
    """Whether a method scores every point on all rows, in place of successive halving."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "C", positive_numbers("C", self.C))
        object.__setattr__(self, "hidden", layer_widths(self.hidden))

    @property
    def axes(self) -> dict[str, Sequence[Any]]:
        return {"C": self.C, "hidden": self.hidden}

    def search(self, folds: Iterable[Fold], seed: int) -> Iterator[Tensor]:
        for x, y, validation in folds:
            layer = _layer(x.shape[1], max(self.hidden), seed, x.device)
            sets = [Design(u, v, layer) for u, v in validation]
            yield ridge_rmse(Design(x, y, layer), sets, self.C, self.hidden)

    def fit(self, x: Tensor, y: Tensor, point: dict[str, Any], seed: int) -> ELM:
        return ELM(**point, seed=seed).fit(x, y)

    def _columns(self, above: float, most: float) -> tuple[int, ...]:
        """The places of the widths between two shares of the widest."""
        widest = max(self.hidden)
        return tuple(i for i, w in enumerate(self.hidden) if above * widest < w <= most * widest)

    def _ranking_columns(self, done: int) -> tuple[int, ...]:
        """The wider half of the layers scored so far. The narrowest say little about wide ones."""
        return self._columns(WIDTH_SHARES[done - 1] / 2, WIDTH_SHARES[done - 1])

    def rounds(self, features: int) -> int:
        widest = max(self.hidden)
        # A layer with hardly more units than features says little about wider ones.
        if (
            self.exhaustive
            or widest not in HALVED_WIDTHS
            or WIDTH_SHARES[0] * widest < 2 * features
        ):
            return 0
        fewest = min(len(self._ranking_columns(done)) for done in (1, 2))
        return len(WIDTH_SHARES) if fewest >= LEAST_WIDTHS else 0

    def first_region(self) -> Region:
        """Every C, with the narrow layers."""
        return Region(tuple(range(len(self.C))), self._columns(0, WIDTH_SHARES[0]))

    def next_regions(self, done: int, scores: Tensor) -> list[Region | None]:
        """Layers up to twice as wide, for the candidates that have done best."""
        least = scores[..., list(self._ranking_columns(done))].amin(2).nan_to_num(math.inf)
        ranked = least.flatten().argsort(stable=True)[: SURVIVORS[done - 1]].tolist()
        survivors = [divmod(place, len(self.C)) for place in sorted(ranked)]
        columns = self._columns(WIDTH_SHARES[done - 1], WIDTH_SHARES[done])
        regions: list[Region | None] = []
        for count in range(len(scores)):
            rows = tuple(row for its_count, row in survivors if its_count == count)
            regions.append(Region(rows, columns) if rows else None)
        return regions

    def search_regions(
        self,
        train: WeightedRows,
        validation: Sequence[WeightedRows],
        regions: Sequence[Region],
        seed: int,
    ) -> list[Tensor]:
        """Return each validation set's RMSE over its own region. They share a Gram matrix."""

        @cache
        def design(width: int, dtype: torch.dtype) -> Design:
            layer = _layer(train.x.shape[1], width, seed, train.x.device)
            return Design(train.x, train.y, layer, dtype, train.weight, train.total_weight)

        sets_by_region = defaultdict(list)
        for place, region in enumerate(regions):
            sets_by_region[region].append(place)
        scores: dict[int, Tensor] = {}
        for region, places in sets_by_region.items():
            C = [self.C[i] for i in region.rows]
            L = [self.hidden[i] for i in region.columns]
            fitted = design(max(L), _precision(train, C, L))
            sets = [
                Design(x, y, fitted.layer, fitted.dtype, weight, total_weight)
                for x, y, weight, total_weight in (validation[place] for place in places)
            ]
            scores.update(zip(places, ridge_rmse(fitted, sets, C, L), strict=True))
        return [scores[place] for place in range(len(regions))]
