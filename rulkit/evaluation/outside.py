"""Reading predictions that were made elsewhere, and lining them up with a run's snapshots."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rulkit.core import ACTIONS, STATUSES, FeatureTable, Prediction, rul_from_fraction
from rulkit.core.names import key
from rulkit.errors import InputError
from rulkit.io.sheet import Sheet, read_sheet

log = logging.getLogger(__name__)

ESTIMATES = ("life_fraction", "rul_s", "rul_low_s", "rul_high_s")
FLAG = dict.fromkeys(("1", "true", "yes"), 1) | dict.fromkeys(("0", "false", "no"), 0)
WORDS = {
    "alarm": FLAG,
    "running": FLAG,
    "status": {word: index for index, word in enumerate(STATUSES)},
    "action": {word: index for index, word in enumerate(ACTIONS)},
}
"""The columns that hold words, with the number for each."""
COLUMNS = ("model", "bearing", "age_s", *ESTIMATES, *WORDS)
BLANKS = ("", "nan", "na", "n/a", "null", "none")
CLEAR_FALL = 0.02
"""Between the two halves of a life. A true life fraction rises by 0.5."""


class Outside:
    """One model's rows of a table file."""

    def __init__(self, path: Path, name: str | None = None, decimal: str | None = None) -> None:
        self.sheet = sheet = read_sheet(path, COLUMNS, decimal)
        if sheet.damaged:
            raise InputError(sheet.damaged[0])
        self.places = {name: at for name in COLUMNS if (at := sheet.find(name)) is not None}
        given = set(self.places)
        if not {"bearing", "age_s"} <= given or not given & {"life_fraction", "rul_s", "alarm"}:
            raise InputError(
                f"{path}: needs the columns bearing, age_s, and life_fraction or rul_s; it has "
                f"{', '.join(sheet.header.headings) or 'no headings'}"
            )
        if len(given & {"rul_low_s", "rul_high_s"}) == 1:
            raise InputError(f"{path}: an interval needs both rul_low_s and rul_high_s")
        self.name, self.rows = self._model(name)
        found = {
            name: _numbers(sheet, self.places[name], name) for name in given - {"model", "bearing"}
        }
        # A column without a value says nothing, as in our own files.
        self.values = {n: v for n, v in found.items() if not np.isnan(v[self.rows]).all()}
        self._check()

    def _model(self, name: str | None) -> tuple[str, np.ndarray]:
        """The name of the model to score, and its rows of the file."""
        every = np.arange(len(self.sheet.lines))
        if "model" not in self.places:
            return name or self.sheet.path.stem, every
        models = np.array(self.sheet.texts(self.places["model"]))
        if len(names := list(dict.fromkeys(models.tolist()))) == 1:
            return name or names[0] or self.sheet.path.stem, every
        if name not in names:
            raise InputError(
                f"{self.sheet.path}: pick one of its models with --name: {', '.join(names)}"
            )
        return str(name), every[models == name]

    def _check(self) -> None:
        blank = np.full(len(self.sheet.lines), np.nan)
        age, fraction, _, low, high = (self.values.get(n, blank) for n in ("age_s", *ESTIMATES))
        far_outside = abs(fraction - 0.5) > 2
        faults = {
            "has no age_s": np.isnan(age),
            "has a life_fraction far outside 0 to 1; it is age / whole life": far_outside,
            "has rul_low_s above rul_high_s": low > high,
        }
        for fault, rows in faults.items():
            if len(found := self.rows[rows[self.rows]]):
                raise InputError(f"{self.sheet.place(found[0])} {fault}")

    def predictions(self, tables: Sequence[FeatureTable]) -> list[tuple[Prediction, Tensor]]:
        """For each table, the prediction and the snapshots that the file skips."""
        names = [table.bearing.name for table in tables]
        texts = np.array(self.sheet.texts(self.places["bearing"]))[self.rows]
        spellings, spelling = np.unique(texts, return_inverse=True)
        places = _places(spellings.tolist(), names)[spelling]
        if len(strays := np.flatnonzero(places < 0)):
            more = " and more" if len(names) > 8 else ""
            raise InputError(
                f"{self.sheet.place(self.rows[strays[0]])}: the run tests no bearing "
                f"{str(texts[strays[0]])!r}, but {', '.join(names[:8])}{more}"
            )
        order = places.argsort(kind="stable")
        parts = np.split(self.rows[order], places[order].searchsorted(range(1, len(tables))))
        found = [self._prediction(table, rows) for table, rows in zip(tables, parts, strict=True)]
        if _falls([prediction.life_fraction for prediction, _ in found]):
            log.warning(
                "%s: the life fraction falls as the bearings age. It is age / whole life, which "
                "rises to 1. For a share of life left, or a label that falls from 1 to 0, give 1 "
                "minus that; rmse_onset then compares it with a label that is flat until damage",
                self.sheet.path,
            )
        return found

    def _prediction(self, table: FeatureTable, rows: np.ndarray) -> tuple[Prediction, Tensor]:
        snapshots = self._snapshots(table, rows)
        given: dict[str, Any] = {}
        for name, values in self.values.items():
            given[name] = torch.full_like(table.age_s, torch.nan)
            given[name][snapshots] = torch.from_numpy(values[rows]).clamp(min=0)
        age, blank = table.age_s, torch.full_like(table.age_s, torch.nan)
        fraction, rul = given.get("life_fraction", blank).clamp(max=1), given.get("rul_s", blank)
        prediction = Prediction(
            torch.where(fraction.isnan(), age / (age + rul), fraction),
            torch.where(rul.isnan(), rul_from_fraction(age, fraction), rul),
            given.get("rul_low_s"),
            given.get("rul_high_s"),
            alarm=given["alarm"] > 0 if "alarm" in given else None,
            running=given["running"] != 0 if "running" in given else None,
            **{n: given[n].nan_to_num(-1).long() for n in ("status", "action") if n in given},
        )
        known = table.life_s is not None  # Of a bearing that still runs, only the alarm is scored.
        timed = "life_fraction" in given or "rul_s" in given
        needed = prediction.rul_s if timed and known else given.get("alarm", blank)
        return prediction, needed.isnan()

    def _snapshots(self, table: FeatureTable, rows: np.ndarray) -> np.ndarray:
        """Match ages, allowing for single precision and for rounding to whole seconds."""
        ages, stated = table.age_s.numpy(), self.values["age_s"][rows]
        nearest = np.searchsorted((ages[1:] + ages[:-1]) / 2, stated)
        step = np.diff(ages, prepend=0).min()
        strays = abs(ages[nearest] - stated) > np.maximum(min(0.5, step / 4), 1e-5 * stated)
        if strays.any():
            raise InputError(
                f"{self.sheet.place(rows[strays][0])}: {table.bearing.name} has no snapshot at "
                f"age_s={stated[strays][0]:g}. Its ages run from {ages[0]:g} to {ages[-1]:g} s, "
                "and the run's predictions.csv lists them"
            )
        repeats = np.setdiff1d(np.arange(len(rows)), np.unique(nearest, return_index=True)[1])
        if len(repeats):
            raise InputError(
                f"{self.sheet.place(rows[repeats[0]])} repeats a snapshot of {table.bearing.name}; "
                "give each once, from the fold that tests it"
            )
        return nearest


def _places(texts: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Each text's place among the names, or −1. Only one name may fit a loose spelling."""

    def loose(name: str) -> str:  # Excel and pandas turn 007 into 7 or 7.0.
        return key(number[1] if (number := re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)) else name)

    exact, counts = {name: i for i, name in enumerate(names)}, Counter(map(loose, names))
    near = {loose(name): i for name, i in exact.items() if counts[loose(name)] == 1}
    return np.array([exact.get(text, near.get(loose(text), -1)) for text in texts])


def _falls(fractions: Sequence[Tensor]) -> bool:
    """Whether the answers are clearly lower in the second half of a life, on average."""
    halves = [own[own.isfinite()].chunk(2) for own in fractions if own.isfinite().sum() > 1]
    falls = [float(early.mean() - late.mean()) for early, late in halves]
    return bool(falls) and fmean(falls) > CLEAR_FALL


def _numbers(sheet: Sheet, column: int, name: str) -> np.ndarray:
    values, texts = sheet.numbers(column), sheet.texts(column)
    if words := WORDS.get(name):
        spelled = [words.get(text.casefold(), np.nan) for text in texts]
        values = np.where(np.isin(values, list(words.values())), values, spelled)
    for row in np.flatnonzero(~np.isfinite(values)).tolist():
        if texts[row].casefold() not in BLANKS:
            expected = f"one of {', '.join(words)}" if words else "a finite number"
            raise InputError(f"{sheet.place(row)}: {name} is {texts[row]!r}; expected {expected}")
    return values
