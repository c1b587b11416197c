"""The stages of a life, found with hindsight from its whole trend.

They label training and scoring data. No prediction sees them, and they depend on no method.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from rulkit.core import units
from rulkit.core.roles import SHAPE, VIBRATION
from rulkit.core.table import FeatureTable

HEALTHY, ONSET, SEVERE = 1.2, 1.4, 3.0
"""The multiples of the healthy level at which the stages begin or end."""
SMOOTHING = 5
"""Rows in the centred median of the level."""
MOST_COLUMNS = 64
"""Wider tables hold spectra or samples, and the channels' standard deviations stand in."""
STOP = math.log(3)
"""A machine stands still this far below its running level."""
START = math.log(8)
"""It starts with a leap this large."""


class Stages(NamedTuple):
    """The ages that divide one life into stages. NaN is a stage that it never reached."""

    healthy_s: float
    """The last age at which the level is under 1.2 times healthy."""
    onset_s: float
    """The age from which the level stays above 1.4 times healthy."""
    severe_s: float
    """The first age after the onset at which the level is 3 times healthy."""
    running: Tensor | None = None
    """Bool per row; None if the machine never stops."""

    def ages(self) -> dict[str, float]:
        """The ages of the stages that the life reached, by name."""
        named = zip(self._fields, self[:3], strict=False)
        return {name: age_s for name, age_s in named if not math.isnan(age_s)}

    def without_stops(self, table: FeatureTable) -> FeatureTable:
        """Return the run with its ages and its life in running time."""
        if self.running is None:
            return table
        stopped_s = (table.age_s.diff(prepend=table.age_s[:1]) * ~self.running).cumsum(0)
        life_s = table.end_s - float(stopped_s[-1])
        return replace(table, age_s=table.age_s - stopped_s, life_s=life_s)


def find_stages(table: FeatureTable) -> Stages:
    """Part a whole life by its level against that of its quietest twentieth.

    The level is the median over columns of their logarithms, with speed and load taken out.

    >>> from rulkit.core import Bearing
    >>> age = torch.arange(1.0, 101).double()
    >>> rms = 1 + 0.11 * (age - 70).relu() + 0.001 * age.sin()
    >>> find_stages(FeatureTable(Bearing("pump"), age, ("rms",), rms[:, None]))
    Stages(healthy_s=71.0, onset_s=74.0, severe_s=89.0, running=None)
    """
    if table.signal is not None and not 0 < len(table.names) <= MOST_COLUMNS:
        names = tuple(f"std {label}" for label in table.channel_labels)
        table = replace(table, names=names, values=table.signal["std"])
    logs = _logarithms(table)
    if not logs.shape[1] or len(table) < SMOOTHING:
        return Stages(math.nan, math.nan, math.nan)
    running = _running(table, logs)
    level = _level(table[running], logs[running])
    age_s = table.age_s[running][level.isfinite()]
    level = level[level.isfinite()]
    stays = (level > math.log(ONSET)).flip(0).cumprod(0).flip(0) > 0
    healthy = level < math.log(HEALTHY)
    severe = stays & (level >= math.log(SEVERE))
    ages = age_s[healthy][-1:], age_s[stays][:1], age_s[severe][:1]
    healthy_s, onset_s, severe_s = (float(age) if len(age) else math.nan for age in ages)
    return Stages(healthy_s, onset_s, severe_s, None if running.all() else running)


def _logarithms(table: FeatureTable) -> Tensor:
    """The columns of the most telling role that are positive by nature, as ln amplitude."""
    columns: dict[str, list[Tensor]] = {VIBRATION: [], "feature": [], SHAPE: []}
    for name, values in zip(table.names, table.values.T, strict=True):
        in_decibels = units.kind(table.units.get(name, "")) == "level"
        if table.roles[name] in columns and (in_decibels or 10 * (values < 0).sum() <= len(table)):
            logs = values * (math.log(10) / 20) if in_decibels else values.log()
            columns[table.roles[name]].append(logs.where(logs.isfinite(), math.nan))
    best = next(filter(None, columns.values()), None)
    return torch.stack(best, 1) if best else table.values[:, :0]


def _running(table: FeatureTable, logs: Tensor) -> Tensor:
    """By the speed or a run flag, and else by falls far below the first half's level."""
    flags = [v for name, v in table.operating.items() if table.roles[name] != "load"]
    if flags:
        crawling = [flag.abs() <= 0.02 * flag.abs().nan_to_num().max() for flag in flags]
        return ~torch.stack(crawling).any(0)
    early = logs[: len(logs) // 2 : len(logs) // 10_000 + 1]
    level = _middle(logs - early.nanquantile(0.9, 0))
    quiet = level < -STOP
    # Quiet first rows are a standstill only if later stops follow, or if they end in a sudden
    # start. Otherwise they are the quiet running of a new bearing.
    opening = quiet.cumprod(0) > 0
    later_stops = (quiet & ((~quiet).cumsum(0) >= SMOOTHING)).sum() >= SMOOTHING
    if not later_stops and not (level.diff()[opening[:-1]] > START).any():
        quiet = quiet & ~opening
    stopped = pad(quiet, (1, 1))
    return ~(quiet & (stopped[:-2] | stopped[2:]))  # One quiet row alone is no stop.


def _level(table: FeatureTable, logs: Tensor) -> Tensor:
    """ln(vibration/healthy), smoothed; NaN where no column has a reading."""
    if len(table) < SMOOTHING:
        return table.age_s * math.nan
    if table.operating:
        x = torch.stack(list(table.operating.values()), 1).asinh()
        x = (x - x.nanmedian(0).values).nan_to_num()
        x = torch.cat([x, x.square()], 1)
        # Damage changes little from row to row, so differences show the operating point alone.
        dx = x.diff(dim=0)
        dy = logs.diff(dim=0).nan_to_num()
        ridge = torch.diag(torch.full_like(x[0], 0.02))
        logs = logs - x @ torch.linalg.solve(dx.T @ dx + ridge, dx.T @ dy)
    span = max(SMOOTHING, len(logs) // 20)
    stretches = logs.unfold(0, span, max(1, span // 8)).nanmedian(-1).values
    level = _middle(logs - stretches.nan_to_num(math.inf).amin(0))
    around = pad(level, (SMOOTHING // 2,) * 2, value=math.nan).unfold(0, SMOOTHING, 1)
    return _middle(around).where(level.isfinite(), math.nan)


def _middle(x: Tensor) -> Tensor:
    """The median over the last axis, without NaN. Of two middle values it is the mean."""
    return (x.nanmedian(-1).values - (-x).nanmedian(-1).values) / 2
