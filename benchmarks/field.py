"""Scoring an alarm on logs of machines in service. docs/forecast.md defines the measures."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from rulkit.core import STATUSES, Bearing, FeatureTable, Method
from rulkit.data import Table

UNJUDGED, OK, WATCH, ALARM = -1, 0, 1, 2
GRADES = {"learning": UNJUDGED, "no data": UNJUDGED, "ok": OK, "watch": WATCH, "alarm": ALARM}
DAY_S = 86400
Scores = dict[str, float]


class Case(NamedTuple):
    """A log that must have no alarm after its healthy rows, and one at its end."""

    table: FeatureTable
    healthy_rows: int


class SoundLog(NamedTuple):
    """A sound log from one starting date, as it is and with a season or damage laid over it."""

    plain: FeatureTable
    running: np.ndarray
    seasonal: FeatureTable
    damaged: Case
    years: float


class FieldLogs:
    """The logs that ``field/truth.csv`` lists, and three variations of the XJTU-SY lives."""

    def __init__(self, shared: Path) -> None:
        self.sound, self.faulty = {}, {}
        for known in pd.read_csv(
            shared / "field/truth.csv", parse_dates=["sound_until"]
        ).itertuples():
            source = Table(shared / f"field/{known.log}.csv", failed="none")
            table = source.open(*source.names())
            if known.expected == "ok":
                self.sound[known.log] = _sound_logs(table)
            else:
                self.faulty[known.log] = table, GRADES[known.expected], known.sound_until
        self.variations = _variations(shared / "trends")

    def scores(self, method: Method) -> dict[str, Scores]:
        """A row per log, and their mean, in which sound logs weigh by their machine-years."""
        rows = {name: _score_sound(method, logs) for name, logs in self.sound.items()}
        rows |= {name: _score_fault(method, *known) for name, known in self.faulty.items()}
        rows["xjtu"] = {name: _caught(method, cases) for name, cases in self.variations.items()}
        years = {name: sum(log.years for log in logs) for name, logs in self.sound.items()}
        mean = {}
        for measure in dict.fromkeys(measure for row in rows.values() for measure in row):
            logs = [name for name in rows if measure in rows[name]]
            weights = [years.get(name, 1) for name in logs]
            mean[measure] = np.average([rows[name][measure] for name in logs], weights=weights)
        return rows | {"All": mean}

    def varied_scores(self, method: Method) -> dict[str, Scores]:
        """The two machines that stop, as other loggers might have recorded them."""
        rows = {}
        for name, days in ("standby_pump", (1, 7)), ("batch_machine_a", (1,)):
            whole = self.sound[name][0].plain
            varied = {f"a reading every {n} d": _thinned(whole, n * DAY_S) for n in days}
            varied["first column"] = replace(
                whole, names=whole.names[:1], values=whole.values[:, :1]
            )
            if any(whole.units.values()):
                varied["no units"] = replace(whole, units={})
            for how, table in varied.items():
                rows[f"{name}, {how}"] = _score_sound(method, _sound_logs(table))
        return rows


def _thinned(table: FeatureTable, interval_s: float) -> FeatureTable:
    _, first_rows = np.unique(table.age_s.numpy() // interval_s, return_index=True)
    return table[torch.tensor(first_rows)]


def _grades(method: Method, table: FeatureTable) -> np.ndarray:
    return np.array([GRADES[status] for status in STATUSES])[method.predict(table).status]


def _times(table: FeatureTable) -> pd.DatetimeIndex:
    return pd.to_datetime(table.time_s.numpy(), unit="s")


def _scaled(table: FeatureTable, gain: np.ndarray) -> FeatureTable:
    return replace(table, values=table.values * torch.tensor(gain)[:, None])


def _sound_logs(whole: FeatureTable) -> list[SoundLog]:
    """The log itself, and the same from the first day of each later month."""
    times, loud = _times(whole), whole.values.quantile(0.97, 0)
    months = pd.date_range(times[0], times[-1] - pd.Timedelta(days=120), freq="MS", normalize=True)
    logs = []
    for number, start in enumerate([times[0], *months]):
        part = whole[int((times < start).sum()) :]
        part = replace(part, age_s=part.age_s - part.age_s[0] + 1)
        running = np.median((part.values / loud).numpy(), axis=1) > 0.25
        year = (part.age_s.numpy() - 1) // DAY_S / 365
        seasonal = _scaled(part, 1 - 0.3 * running * np.cos(2 * np.pi * (year + number / 12)))
        progress = np.clip(5 * running.cumsum() / running.sum() - 4, 0, 1)
        damaged = _scaled(part, 6 ** (progress * running))[: np.flatnonzero(running)[-1] + 1]
        logs.append(
            SoundLog(part, running, seasonal, Case(damaged, (progress == 0).sum()), year[-1])
        )
    return logs


def _variations(trends: Path) -> dict[str, list[Case]]:
    lives, rng = pd.read_csv(trends / "xjtu.csv"), np.random.default_rng(0)
    stages = pd.read_csv(trends / "stages.csv").query("rig == 'xjtu' and severe_s <= life_s - 180")
    cases: dict[str, list[Case]] = {"monthly": [], "after_burst": [], "minority": []}
    for stage in stages.itertuples():
        life = lives[lives.bearing == stage.bearing]
        healthy, rows = (life.age_s <= stage.healthy_s).sum(), np.arange(len(life))
        log = {(name, "g"): life[name].to_numpy() for name in ("h_rms", "v_rms", "h_peak")}
        kept = np.linspace(0, len(life) - 1, 18).astype(int)
        thinned = {column: values[kept] for column, values in log.items()}
        cases["monthly"].append(Case(_table(thinned, 30 * DAY_S), (kept < healthy).sum()))
        flat = {(f"velocity_{k}", "mm/s"): 2 * rng.lognormal(0, 0.05, len(life)) for k in range(6)}
        cases["minority"].append(Case(_table({("h_rms", "g"): log["h_rms", "g"]} | flat), healthy))
        if healthy >= 100:
            burst = np.where(abs(rows - healthy // 2 + 0.5) < 12, 100.0, 1)
            cases["after_burst"].append(Case(_scaled(_table(log), burst), healthy))
    return cases


def _table(columns: dict[tuple[str, str], np.ndarray], interval_s: float = 3600) -> FeatureTable:
    values, units = torch.tensor(np.column_stack(list(columns.values()))), dict(columns.keys())
    age_s = 1 + interval_s * torch.arange(len(values)).double()
    return FeatureTable(Bearing("xjtu"), age_s, tuple(units), values, units=units)


def _caught(method: Method, cases: list[Case]) -> float:
    grades = [(_grades(method, table), healthy) for table, healthy in cases]
    return np.mean([grade[healthy - 1] < ALARM == grade[-1] for grade, healthy in grades])


def _score_sound(method: Method, logs: list[SoundLog]) -> Scores:
    grades = [_grades(method, log.plain) for log in logs]
    running = np.concatenate([log.running for log in logs])
    rows = np.concatenate(grades)[running]
    seasonal = np.concatenate([_grades(method, log.seasonal) for log in logs])[running]
    starts = sum((np.diff(1 * (grade == ALARM), prepend=0) > 0).sum() for grade in grades)
    return {
        "false_alarms": starts / sum(log.years for log in logs),
        "false_share": (rows == ALARM).mean(),
        "watch_share": (rows == WATCH).mean(),
        "unjudged_share": (rows == UNJUDGED).mean(),
        "seasonal_share": (seasonal == ALARM).mean(),
        "caught": _caught(method, [log.damaged for log in logs]),
    }


def _score_fault(
    method: Method, table: FeatureTable, expected: int, sound_until: pd.Timestamp
) -> Scores:
    grades, times = _grades(method, table), _times(table)
    scores = {"noticed": (grades[times > times[-1] - pd.Timedelta(days=7)] >= expected).mean()}
    if pd.notna(sound_until):
        scores["early"] = (grades[times < sound_until] >= WATCH).mean()
    return scores
