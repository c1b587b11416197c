"""Charts as Plotly figures, which ``templates/charts.js`` draws in the browser.

The figures are plain dicts. Plotly's graph objects would take longer to import and to check them
than most commands take over their work.
"""

import html
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rulkit.report.wording import printable

INK, GREY, RED, AMBER = "#1c2530", "#7d8794", "#d1342f", "#e39b17"
COLOURS = (
    "#1668b8", "#dd7014", "#12906c", "#9450b5", "#39a9d4", "#8a6a3b",
    "#e060a8", "#9aa820", "#0b3550", "#8c1d40", "#5fcfa8", "#b8a0e0",
)  # fmt: skip
DETAIL = 400

Json = dict[str, Any]


def colour(index: int) -> str:
    """Return the colour of a chart's n-th series."""
    return COLOURS[index % len(COLOURS)]


def plain(text: str) -> str:
    """Keep Plotly from reading a label as markup.

    >>> plain("<b>R&D")
    '&lt;b&gt;R&amp;D'
    """
    return html.escape(printable(text), quote=False)


def _packed(values: ArrayLike, dtype: str = "f4") -> Json:
    """Plotly's binary form of an array. What is not finite leaves a gap."""
    with np.errstate(over="ignore"):
        array = np.asarray(values, f"<{dtype}")
    shape = ", ".join(map(str, array.shape))
    return {"dtype": dtype, "bdata": b64encode(array.tobytes()).decode(), "shape": shape}


@dataclass(frozen=True)
class Axis:
    """One axis of a chart."""

    title: str = ""
    unit: float = 1.0
    """Values are divided by this."""
    span: tuple[float, float] | None = None
    """What it shows before any zoom; by default, everything."""
    from_zero: bool = False
    log: bool = False
    named: bool = False
    """Makes it an axis of equal cells, whose values are their names."""
    dates: bool = False
    """Makes it an axis of dates, whose values are seconds since 1970."""

    def scaled(self, values: ArrayLike) -> np.ndarray:
        """Return values in the axis's unit."""
        return np.asarray(values, float) / self.unit

    def data(self, values: Any) -> Json | list[str]:
        """Return values as a trace holds them. Single precision would move a date by a minute."""
        if self.named:
            return list(map(plain, values))
        return _packed(self.scaled(values), "f8" if self.dates else "f4")

    def layout(self) -> Json:
        """Return Plotly's settings for the axis."""
        layout: Json = {"title": {"text": plain(self.title)}}
        layout["type"] = "log" if self.log else "date" if self.dates else "linear"
        if self.from_zero:
            layout["rangemode"] = "tozero"
        if self.span:
            ends = self.scaled(self.span)
            layout["range"] = (np.log10(ends) if self.log else ends).tolist()
        if self.named:
            layout["type"] = "category"
        return layout


@dataclass
class Chart:
    """Marks are drawn in the order added, and those with a label enter the legend."""

    title: str
    x: Axis
    y: Axis
    caption: str = ""
    wide: bool = False
    """Whether it takes a whole row."""
    detail: int = DETAIL
    """A long curve keeps the lowest and the highest point of each of this many stretches, each in
    its own place, so that no spike is lost or moved."""
    keeps_last: bool = True
    """Whether a long curve also keeps that many of its last points, as a trend should."""
    traces: list[Json] = field(default_factory=list)
    notes: list[Json] = field(default_factory=list)

    def figure(self) -> Json:
        """Return what ``charts.js`` draws."""
        layout: Json = {"xaxis": self.x.layout(), "yaxis": self.y.layout()}
        if self.x.named:
            layout["hovermode"] = "closest"
        return {"data": self.traces, "layout": layout, "notes": self.notes}

    def line(
        self, x: ArrayLike, y: ArrayLike, colour: str, label: str = "", dash: str = "solid"
    ) -> None:
        """A curve over ascending x, broken where y is NaN."""
        x = np.asarray(x)
        y = np.asarray(y, float)
        known = np.isfinite(y)
        if not known.any():
            return
        if len(y) > 3 * self.detail:
            rows = self._thinned(y, known)
            x = x[rows]
            y = y[rows]
            known = known[rows]
        style: Json = {"mode": "lines", "line": {"color": colour, "dash": dash, "width": 1.5}}
        # A point between two gaps has no line to show it.
        padded = np.pad(known, 1)
        alone = known & ~(padded[:-2] | padded[2:])
        if alone.any():
            marker = {"size": _packed(4 * alone, "u1"), "opacity": 1, "line": {"width": 0}}
            style |= {"mode": "lines+markers", "marker": marker}
        self.add(x, y, label, **style)

    def spans(self, x: np.ndarray, on: np.ndarray, colour: str, label: str) -> None:
        """Shade from each row at which ``on`` holds up to the next row."""
        runs = np.flatnonzero(np.diff(on, prepend=False, append=False)).reshape(-1, 2)
        if not len(runs):
            return
        left, right = x[runs.clip(max=len(x) - 1)].T
        self.add(
            left,
            [self.y.unit] * len(runs),  # One unit is the whole height of the second axis.
            label,
            type="bar",
            width=self.x.data(right - left),
            offset=0,
            yaxis="y2",
            marker={"color": colour, "line": {"color": colour, "width": 0.5}},
            opacity=0.16,
            hoverinfo="skip",
        )

    def rule(self, x: float, colour: str, text: str = "", row: int = 0) -> None:
        """A vertical line. Its text stands in this row from the top."""
        at = float(self.x.scaled(x))
        self.notes.append({"x": at, "colour": colour, "text": plain(text), "row": row})

    def heatmap(self, x: Sequence[str], y: Sequence[str], values: np.ndarray) -> None:
        """Draw ``(x cells, y cells)``. The top quarter gets one colour, because of outliers."""
        known = values[np.isfinite(values)]
        self.add(
            x,
            y,
            "",
            type="heatmap",
            z=_packed(values.T),
            zmin=float(known.min()),
            zmax=float(np.quantile(known, 0.75)),
            colorscale="Viridis",
            reversescale=True,
            colorbar={"thickness": 10},
        )

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, label: str = "", size: int = 7) -> None:
        """Points without a line."""
        self.add(x, y, label, mode="markers", marker={"color": colour, "size": size})

    def add(self, x: ArrayLike, y: ArrayLike, label: str, **style: Any) -> None:
        """Any other trace, in Plotly's own terms."""
        named = {"name": plain(label), "showlegend": bool(label)}
        self.traces.append({"x": self.x.data(x), "y": self.y.data(y), **named, **style})

    def _thinned(self, y: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Return the rows to draw. Between two of them, one unknown row stands for any gap."""
        older = len(y) - (self.detail if self.keeps_last else 1)
        size = -(-older // self.detail)
        stretches = np.full((-(-older // size), size), np.nan)
        stretches.ravel()[:older] = np.where(known, y, np.nan)[:older]
        starts = size * np.arange(len(stretches))
        lowest = starts + np.fmin(stretches, np.inf).argmin(1)
        highest = starts + np.fmax(stretches, -np.inf).argmax(1)
        rows = np.concatenate([[0], lowest, highest, np.arange(older, len(y))])
        gaps = np.append(np.flatnonzero(~known), len(y) - 1)
        return np.union1d(rows, gaps[np.searchsorted(gaps, rows)])
