"""Which files are snapshots, and what their names say of order and age."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from rulkit.data.formats import SUFFIXES, split_name
from rulkit.data.times import (
    TIMESTAMP,
    ages_since,
    formatted_seconds,
    matched_seconds,
    unix_seconds,
)
from rulkit.errors import InputError

_NOT_VIBRATION = re.compile(r"(temp|temperature|readme|notes?|runs|report|summary)[\W_\d]")
_LARGEST_FIRST_NUMBER = 99_999
"""A larger one is more likely a date or a time of day than a count."""


def is_snapshot(name: str, pattern: str | None) -> bool:
    stem, suffix = split_name(name := name.lower())
    if suffix not in SUFFIXES or not re.search(r"\d", stem):
        return False
    return fnmatchcase(name, pattern.lower()) if pattern else not _NOT_VIBRATION.match(stem)


@dataclass(frozen=True)
class NameClock:
    """The settings that turn file names into ages."""

    interval_s: float | None = None
    day_first: bool | None = None
    time_format: str | None = None
    start_time: float | None = None
    """When the life began, for names that hold a time."""
    start_number: int | None = None
    """The file number at which it began, for names that hold a number."""

    def ages(self, folder: Path, names: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """Return the names in time order, and their ages in seconds.

        >>> NameClock(interval_s=60).ages(Path(), ["10.csv", "1.csv", "2.csv"])
        (['1.csv', '2.csv', '10.csv'], array([ 60., 120., 600.]))
        """
        names = _without_strays(sorted(names))
        stems = [split_name(name)[0] for name in names]
        if (values := self._times(folder, names, stems)) is None:
            values, what = _numbers(folder, names, stems), "number"
            if np.isfinite(unix := np.array([unix_seconds(value) for value in values])).all():
                values, what = unix, "time"
        else:
            what = "time"
        order = np.argsort(values, kind="stable")
        names, values = [names[i] for i in order], values[order]
        if len(same := np.flatnonzero(np.diff(values) == 0)):
            raise InputError(
                f"{folder / names[same[0] + 1]}: has the same {what} as {names[same[0]]};"
                " remove one, or set data.pattern or data.time_format"
            )
        if what == "number":
            return names, self._counted_ages(folder / names[0], values)
        if self.start_number is not None:
            raise InputError(f"{folder}: its files are named by time, so its start must be a date")
        return names, ages_since(values, self.start_time, self.interval_s, folder)

    def _times(self, folder: Path, names: list[str], stems: list[str]) -> np.ndarray | None:
        """Return None if the names hold no times."""
        if self.time_format:
            seconds = np.array([formatted_seconds(stem, self.time_format) for stem in stems])
            if len(wrong := np.flatnonzero(np.isnan(seconds))):
                raise InputError(
                    f"{folder / names[wrong[0]]}: does not fit data.time_format={self.time_format}"
                )
            return seconds
        matches = [TIMESTAMP.search(stem) for stem in stems]
        if 2 * sum(map(bool, matches)) <= len(matches) or _is_date_and_count(matches):
            return None
        seconds = matched_seconds(matches, self.day_first, folder)
        if np.isnan(seconds).all() and not any(m and (m["sep"] or m["first"]) for m in matches):
            return None
        _check_one_series(folder, names, [TIMESTAMP.sub("0", stem, count=1) for stem in stems])
        if len(wrong := np.flatnonzero(np.isnan(seconds))):
            raise InputError(
                f"{folder / names[wrong[0]]}: its name holds no valid date; set data.time_format"
            )
        # One time in every name is the start of the test, and a number orders the files.
        return None if len(names) > 1 and np.ptp(seconds) == 0 else seconds

    def _counted_ages(self, first: Path, numbers: np.ndarray) -> np.ndarray:
        doubtful = numbers[0] > _LARGEST_FIRST_NUMBER or _carries_like_a_clock(numbers)
        if self.start_number is None and doubtful:
            raise InputError(
                f"{first}: {numbers[0]:.0f} may be a count or a time. For a time, set"
                " data.time_format; for a count, give the number at installation as the start"
                " in runs.csv"
            )
        if self.interval_s is None:
            raise InputError(
                f"{first.parent}: its files are numbered, so set data.interval_s to the seconds"
                " from one number to the next"
            )
        start = min(0, numbers[0] - 1) if self.start_number is None else self.start_number
        return ages_since(numbers * self.interval_s, start * self.interval_s, None, first.parent)


def _carries_like_a_clock(numbers: np.ndarray) -> bool:
    """Whether the numbers leap to each next hundred, as 1050, 1100 and 0331, 0401 do."""
    steps, carries = np.diff(numbers), np.diff(numbers // 100) > 0
    in_range = numbers[0] >= 100 and numbers[-1] < 2400 and (numbers % 100 < 60).all()
    return bool(in_range and carries.any() and np.median(steps) <= 30)


def _form(stem: str) -> str:
    return re.sub(r"\d+", "0", stem.lower())


def _without_strays(names: Sequence[str]) -> list[str]:
    """Drop a file that shares neither its suffix with most files nor its form with any."""
    stems, suffixes = zip(*map(split_name, names), strict=True)
    [(usual, count)] = Counter(suffixes).most_common(1)
    if count in (1, len(names)):
        return list(names)
    forms = Counter(map(_form, stems))
    files = zip(names, stems, suffixes, strict=True)
    return [name for name, stem, suffix in files if suffix == usual or forms[_form(stem)] > 1]


def _is_date_and_count(matches: Sequence[re.Match[str] | None]) -> bool:
    """Whether what follows one fixed date is 0001, 0002 and so on, rather than a time of day."""
    if not all(match and re.fullmatch(r"\W*_*\d+", match["clock"] or "") for match in matches):
        return False
    dates = {match[0].removesuffix(match["clock"]) for match in matches if match}
    counts = sorted(int(re.sub(r"\D", "", match["clock"])) for match in matches if match)
    return len(dates) == 1 and len(counts) > 1 and counts[0] <= 1 and counts[1] == counts[0] + 1


def _check_one_series(folder: Path, names: Sequence[str], stems: Sequence[str]) -> None:
    """Refuse a mix of names: to drop either kind might lose the newest snapshots."""
    forms = [_form(stem) for stem in stems]
    usual = Counter(forms).most_common(1)[0][0]
    for name, form in zip(names, forms, strict=True):
        if form != usual:
            raise InputError(
                f"{folder / name}: is not named like {names[forms.index(usual)]}; move it away,"
                " or pick the snapshots with data.pattern"
            )


def _numbers(folder: Path, names: Sequence[str], stems: Sequence[str]) -> np.ndarray:
    """Return the one number that differs between the names."""
    _check_one_series(folder, names, stems)
    fields = np.array([[float(digits) for digits in re.findall(r"\d+", stem)] for stem in stems])
    varying = np.flatnonzero(np.ptp(fields, axis=0))
    if len(varying) > 1:
        raise InputError(
            f"{folder}: more than one number changes from {names[0]} to {names[-1]}, so their"
            " order is unclear; set data.time_format or data.pattern"
        )
    return fields[:, varying[0] if len(varying) else -1]
