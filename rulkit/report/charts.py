"""Charts as SVG paths, which ``templates/parts.html`` frames and labels.

Every command writes a page, and a plotting library would take longer over it than the job.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

HEIGHT = 480
COLUMNS = 200
"""A curve keeps its lowest and highest value in each of this many columns, so no spike is lost."""

INK, GREY, PALE, RED, AMBER = "#1c2530", "#7d8794", "#c3cad3", "#d1342f", "#e39b17"
COLOURS = ("#1668b8", "#dd7014", "#12906c", "#9450b5", "#39a9d4", "#8a6a3b")
VIRIDIS = ("#fde725", "#a0da39", "#4ac16d", "#1fa187", "#277f8e", "#365c8d", "#46327e", "#440154")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    unit: float = 1.0
    """Values are divided by this."""

    def share(self, values: ArrayLike) -> np.ndarray:
        """0 at the axis's start and 1 at its end. Far-off values stay within drawable numbers."""
        return np.clip((np.asarray(values) / self.unit - self.low) / (self.high - self.low), -9, 9)


def linear(title: str, values: ArrayLike, unit: float = 1.0, margin: float = 0.04) -> Axis:
    """An axis that holds the finite values, with round ticks.

    >>> [text for _, text in linear("", [0, 7.8]).ticks]
    ['0', '2', '4', '6', '8']
    """
    finite = np.asarray(values, dtype=float) / unit
    finite = finite[np.isfinite(finite)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
    if high - low <= 1e-9 * abs(high):
        margin, low, high = 0, low - 0.1 * abs(low), high + (0.1 * abs(high) or 1)
    low, high = low - margin * (high - low), high + margin * (high - low)
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(m * power for m in (1, 2, 5, 10) if (high - low) / (m * power) <= 6.001)
    ticks = [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
    digits = max(5, 2 + math.ceil(math.log10(max(-low, high) / step)))
    return Axis(title, low, high, [(tick, f"{tick:,.{digits}g}") for tick in ticks], unit)


def listed(title: str, labels: Sequence[str], most: int = 6) -> Axis:
    """An axis of equal cells, the i-th centred on i. At most ``most`` are labelled."""
    ticks = list(enumerate(labels))[:: math.ceil(len(labels) / most)]
    return Axis(title, -0.5, len(labels) - 0.5, ticks)


class Mark(NamedTuple):
    style: str
    """A class of ``style.css``."""
    colour: str
    path: str
    label: str


@dataclass
class Chart:
    """Marks are drawn in the order added, and those with a label enter the legend."""

    title: str
    x: Axis
    y: Axis
    caption: str = ""
    wide: bool = False
    """Whether it takes a whole row, with slanted labels along x."""
    marks: list[Mark] = field(default_factory=list)

    @property
    def size(self) -> tuple[int, int]:
        return 3150 if self.wide else 900, HEIGHT

    def across(self, values: ArrayLike) -> np.ndarray:
        return np.rint(self.x.share(values) * self.size[0]).astype(int)

    def down(self, values: ArrayLike) -> np.ndarray:
        return np.rint((1 - self.y.share(values)) * HEIGHT).astype(int)

    def x_ticks(self) -> list[tuple[int, str]]:
        places, labels = zip(*self.x.ticks, strict=True)
        return list(
            zip(self.across(np.multiply(places, self.x.unit)).tolist(), labels, strict=True)
        )

    def y_ticks(self) -> list[tuple[int, str]]:
        places, labels = zip(*self.y.ticks, strict=True)
        return list(zip(self.down(np.multiply(places, self.y.unit)).tolist(), labels, strict=True))

    def legend(self) -> list[Mark]:
        """Curves are listed from the topmost down, and areas in their own order."""
        labelled = [mark for mark in self.marks if mark.label]
        lines = [mark for mark in labelled if mark.style == "line"]
        return lines[::-1] + [mark for mark in labelled if mark.style != "line"]

    def line(
        self, x: ArrayLike, y: ArrayLike, colour: str, label: str = "", style: str = "line"
    ) -> None:
        """A curve over ascending x, broken where y is NaN."""
        x, y = np.asarray(x), np.asarray(y)
        parts = []
        for rows, starts, ends in self._stretches(x, ~np.isnan(y)):
            low, high = np.minimum.reduceat(y[rows], starts), np.maximum.reduceat(y[rows], starts)
            rising = y[rows][starts] <= y[rows][ends]
            pairs = np.where(rising, [low, high], [high, low]).T.ravel()
            parts.append(self._polyline(x[rows][np.c_[starts, ends].ravel()], pairs))
        self._add(style, colour, parts, label)

    def band(
        self, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str, label: str
    ) -> None:
        """The area between two curves, never narrower than they are."""
        parts = []
        for rows, starts, ends in self._stretches(x, ~(np.isnan(low) | np.isnan(high))):
            edges = x[rows][np.c_[starts, ends].ravel()]
            lower = np.minimum.reduceat(low[rows], starts).repeat(2)
            upper = np.maximum.reduceat(high[rows], starts).repeat(2)
            parts.append(self._polyline(np.r_[edges, edges[::-1]], np.r_[upper, lower[::-1]]))
        self._add("band", colour, parts, label)

    def spans(
        self, x: np.ndarray, on: np.ndarray, colour: str, label: str, lane: int | None = None
    ) -> None:
        """Shade where ``on`` holds: the whole height, or one cell of a listed y axis."""
        covered = np.zeros(self.size[0] + 2, dtype=int)
        across = self.across(x)
        on = on & (across >= 0) & (across <= self.size[0])
        held = on[:-1] & on[1:]
        np.add.at(covered, np.r_[across[on], across[:-1][held]], 1)
        np.add.at(covered, np.r_[across[on], across[1:][held]] + 1, -1)
        top, bottom = (0, HEIGHT) if lane is None else self.down([lane + 0.35, lane - 0.35])
        parts = [f"M{a} {top}H{b}V{bottom}H{a}z" for a, b in _runs(covered.cumsum() > 0)]
        self._add("shade" if lane is None else "block", colour, parts, label)

    def dots(
        self, x: ArrayLike, y: ArrayLike, colour: str, label: str = "", style: str = "dots"
    ) -> None:
        known = np.isfinite(x) & np.isfinite(y)
        across, down = self.across(np.asarray(x)[known]), self.down(np.asarray(y)[known])
        self._add(style, colour, [f"M{a} {b}h0" for a, b in zip(across, down, strict=True)], label)

    def bars(self, cells: np.ndarray, heights: np.ndarray, colour: str, label: str) -> None:
        """Bars from zero, in these cells of a listed x axis."""
        left, right, zero = self.across(cells - 0.38), self.across(cells + 0.38), self.down(0)
        corners = zip(left, right, self.down(heights), strict=True)
        self._add("block", colour, [f"M{a} {zero}V{y}H{b}V{zero}z" for a, b, y in corners], label)

    def heat(self, values: np.ndarray) -> None:
        """Colour ``(x cells, y cells)`` in classes of equal size, so outliers hide nothing."""
        values = np.ceil(1000 * values.astype(float)) / 1000  # As the legend gives them.
        known = np.isfinite(values)
        if not known.any():
            return
        levels = np.linspace(0, 1, len(VIRIDIS) + 1)[1:]
        tops = np.unique(np.quantile(values[known], levels, method="lower"))
        classes = np.where(known, np.searchsorted(tops, values), -1)
        xs = self.across(np.arange(values.shape[0] + 1) - 0.5).tolist()
        ys = self.down(np.arange(values.shape[1] + 1) - 0.5).tolist()
        for index, top in enumerate(tops):
            # An empty cell ends each column, so that one pass finds the runs of all of them.
            flat = np.pad(classes == index, [(0, 0), (0, 1)]).ravel()
            cells = ((*divmod(start, len(ys)), stop % len(ys)) for start, stop in _runs(flat))
            parts = [f"M{xs[i]} {ys[a]}H{xs[i + 1]}V{ys[b]}H{xs[i]}z" for i, a, b in cells]
            shade = VIRIDIS[index * (len(VIRIDIS) - 1) // max(1, len(tops) - 1)]
            self._add("cells", shade, parts, f"≤ {top:.3f}")

    def _add(self, style: str, colour: str, parts: Sequence[str], label: str) -> None:
        if parts:
            self.marks.append(Mark(style, colour, "".join(parts), label))

    def _stretches(
        self, x: np.ndarray, known: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each unbroken stretch's rows, and the first and last among them of every column.

        A gap within one column is too small to see, and breaks nothing.
        """
        rows = np.flatnonzero(known)
        column = (self.x.share(x[rows]) * COLUMNS).astype(int)
        if not len(rows):
            return []
        starts = np.r_[0, np.flatnonzero(np.diff(column)) + 1]
        ends = np.r_[starts[1:], len(rows)] - 1
        gaps = np.flatnonzero(rows[starts[1:]] - rows[ends[:-1]] > 1) + 1
        pairs = zip(np.split(starts, gaps), np.split(ends, gaps), strict=True)
        return [(rows[a[0] : b[-1] + 1], a - a[0], b - a[0]) for a, b in pairs]

    def _polyline(self, x: np.ndarray, y: np.ndarray) -> str:
        points = np.c_[self.across(x), self.down(y)]
        steps = np.diff(points, axis=0)
        moves = " ".join(map(str, steps[steps.any(1)].ravel().tolist()))
        return f"M{points[0, 0]} {points[0, 1]}l{moves.replace(' -', '-') or '0 0'}"


def _runs(on: np.ndarray) -> list[list[int]]:
    """The start and stop of each run of True."""
    return np.flatnonzero(np.diff(on, prepend=False, append=False)).reshape(-1, 2).tolist()
