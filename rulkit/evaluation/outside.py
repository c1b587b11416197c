"""Reading predictions that were made elsewhere, and lining them up with a run's snapshots."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rulkit.core import FeatureTable, Prediction, rul_from_fraction
from rulkit.errors import InputError
from rulkit.io.sheet import read_sheet

log = logging.getLogger(__name__)

NUMBERS = ("age_s", "life_fraction", "rul_s", "rul_low_s", "rul_high_s", "alarm", "running")
COLUMNS = ("model", "bearing", *NUMBERS)
WORDS = {"true": 1, "false": 0, **dict.fromkeys(("", "nan", "na"), np.nan)}
"""What pandas and R write for a flag, and for no answer."""
CLEAR_FALL = 0.02
"""Between the two halves of a life. A true life fraction rises by 0.5."""


class Outside:
    """One model's rows of a table file."""

    def __init__(self, path: Path, name: str | None = None, decimal: str | None = None) -> None:
        self.sheet = sheet = read_sheet(path, COLUMNS, decimal)
        if sheet.damaged:
            raise InputError(sheet.damaged[0])
        places = {key: place for key in COLUMNS if (place := sheet.find(key)) is not None}
        if not {"bearing", "age_s"} <= set(places):
            raise InputError(
                f"{path}: needs the columns bearing, age_s, and life_fraction or rul_s"
            )
        bearings = sheet.texts(places["bearing"])
        models = sheet.texts(places["model"]) if "model" in places else [path.stem] * len(bearings)
        self.name = name or models[0]
        picked = models[0] if len(set(models)) == 1 else name
        rows = np.flatnonzero(np.array(models) == picked)
        if not len(rows):
            raise InputError(f"{path}: pick one of its models with --name: {sorted(set(models))}")
        self.rows_by_bearing: dict[str, list[Any]] = {}
        for row in rows:
            self.rows_by_bearing.setdefault(bearings[row], []).append(row)
        found = {key: self._numbers(key, places[key]) for key in NUMBERS if key in places}
        # A column without a value says nothing, as in our own files.
        self.values = {
            key: values
            for key, values in found.items()
            if key == "age_s" or not np.isnan(values[rows]).all()
        }
        if ("rul_low_s" in self.values) != ("rul_high_s" in self.values):
            raise InputError(f"{path}: an interval needs both rul_low_s and rul_high_s")

    def predictions(self, tables: Sequence[FeatureTable]) -> list[tuple[Prediction, Tensor]]:
        """For each table, the prediction and the snapshots that the file skips."""
        names = {table.bearing.name for table in tables}
        for name, rows in self.rows_by_bearing.items():
            if name not in names:
                self._refuse(rows, f"the run tests no bearing {name!r}; see its predictions.csv")
        found = list(map(self._prediction, tables))
        if _falls([prediction.life_fraction for prediction, _ in found]):
            log.warning(
                "%s: the life fraction falls as the bearings age. It is age / whole life, which "
                "rises to 1. For a share of life left, or a label that falls from 1 to 0, give 1 "
                "minus that; rmse_onset then compares it with a label that is flat until damage",
                self.sheet.path,
            )
        return found

    def _numbers(self, key: str, place: int) -> np.ndarray:
        values = self.sheet.numbers(place).copy()
        texts = self.sheet.texts(place)
        for row in np.flatnonzero(~np.isfinite(values)):
            if (word := texts[row].lower()) not in WORDS:
                self._refuse([row], f"{key} is {texts[row]!r}; expected a finite number")
            values[row] = WORDS[word]
        return values

    def _refuse(self, rows: Sequence[Any] | np.ndarray, fault: str) -> None:
        """Name the first of these rows of the file, if there is one."""
        if len(rows):
            raise InputError(f"{self.sheet.place(rows[0])}: {fault}")

    def _prediction(self, table: FeatureTable) -> tuple[Prediction, Tensor]:
        rows = np.array(self.rows_by_bearing.get(table.bearing.name, []), int)
        snapshots = self._snapshots(table.age_s.numpy(), rows)
        given = {key: torch.full_like(table.age_s, torch.nan) for key in NUMBERS}
        for key, values in self.values.items():
            given[key][snapshots] = torch.from_numpy(values[rows])
        _, fraction, rul_s, low_s, high_s, alarm, running = given.values()
        faults = {
            "life_fraction is far outside 0 to 1; it is age / whole life": abs(fraction - 0.5) > 2,
            "alarm is neither 0 nor 1": (alarm * (alarm - 1)).abs() > 0,
            "rul_low_s is above rul_high_s": low_s > high_s,
        }
        for fault, at_fault in faults.items():
            self._refuse(rows[at_fault.numpy()[snapshots]], fault)
        age_s = table.age_s
        fraction = fraction.clamp(0, 1)
        rul_s = rul_s.relu()
        optional: dict = {"rul_low_s": low_s.relu(), "rul_high_s": high_s.relu()}
        optional |= {"alarm": alarm > 0, "running": running != 0}
        prediction = Prediction(
            torch.where(fraction.isnan(), age_s / (age_s + rul_s), fraction),
            torch.where(rul_s.isnan(), rul_from_fraction(age_s, fraction), rul_s),
            **{key: values for key, values in optional.items() if key in self.values},
        )
        # Of a bearing that still runs, only the alarm is scored.
        if table.life_s and ("life_fraction" in self.values or "rul_s" in self.values):
            return prediction, prediction.rul_s.isnan()
        return prediction, alarm.isnan() & ("alarm" in self.values)

    def _snapshots(self, ages: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Match ages, allowing for single precision and for rounding to whole seconds."""
        stated = self.values["age_s"][rows]
        nearest = np.searchsorted((ages[1:] + ages[:-1]) / 2, stated)
        step = np.diff(ages, prepend=0).min()
        matches = abs(ages[nearest] - stated) <= np.maximum(min(0.5, step / 4), 1e-5 * stated)
        self._refuse(
            rows[~matches],
            f"the bearing has no snapshot at this age_s. Its ages run from {ages[0]:g} to "
            f"{ages[-1]:g} s, and the run's predictions.csv lists them",
        )
        self._refuse(
            rows[np.bincount(nearest)[nearest] > 1],
            "this snapshot is repeated; give each once, from the fold that tests it",
        )
        return nearest


def _falls(fractions: Sequence[Tensor]) -> Tensor | bool:
    """Whether the answers are clearly lower in the second half of a life, on average."""
    halves = [own[own.isfinite()].chunk(2) for own in fractions if own.isfinite().sum() > 1]
    return sum(early.mean() - late.mean() for early, late in halves) > CLEAR_FALL * len(halves)
