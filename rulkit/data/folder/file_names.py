"""Which files are snapshots, and what their names say of their order.

A folder may hold millions, so names are judged by their shape, with every digit as 0.
"""

import filecmp
import re
from collections import Counter
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import compress
from pathlib import Path

import numpy as np

from rulkit.core import Skipped
from rulkit.data.description import Time
from rulkit.errors import InputError
from rulkit.io.disk import listing, split_name
from rulkit.io.formats import DATED_SUFFIXES, SUFFIXES
from rulkit.io.times import Times, find_times, parse_times

_NOT_VIBRATION = re.compile(r"(temp|temperature|readme|notes?|report|summary)([\W_\d]|$)")
_RECORDS = re.compile(r"(runs|events)([\W_\d]|$)")
_COPY = re.compile(r"(copy|kopie|copie|copia|backup|bak|old)(?![a-z])| \(0\)$")
_LARGEST_FIRST_NUMBER = 99_999
"""A larger one is more likely a date or a time of day than a count."""
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_PATTERN = 'pattern = "acc_*.csv"'
_TIME_FORMAT = 'time = { format = "pump_%H%M" }'


def is_snapshot(name: str, pattern: str | None) -> bool:
    """Whether a file of this name may be a snapshot."""
    stem, suffix = split_name(name := name.lower())
    if suffix not in SUFFIXES or _RECORDS.match(stem):
        return False
    if pattern and not re.search(r"[*?[]", pattern):  # One file is named outright.
        return name == pattern.lower()
    is_wanted = fnmatchcase(name, pattern.lower()) if pattern else not _NOT_VIBRATION.match(stem)
    return is_wanted and (suffix in DATED_SUFFIXES or bool(re.search(r"\d", stem)))


def _shapes(names: list[str]) -> list[str]:
    joined = "/".join(names).encode(errors="surrogatepass")
    return joined.translate(_ZEROS).decode(errors="surrogatepass").split("/")


def _form(shape: str, time: slice = slice(0, 0)) -> str:
    """Reduce a name to what a whole series shares: its words, with 0 for a number or a time."""
    stem = split_name(shape.lower())[0]
    return re.sub("0+", "0", stem.replace(stem[time], "0") if time.stop else stem)


class Series:
    """The snapshots among a folder's files: those whose names have the commonest form."""

    def __init__(self, folder: Path, pattern: str | None) -> None:
        self.folder, names = folder, listing(folder)
        if pattern:
            names = [name for name in names if fnmatchcase(name.lower(), pattern.lower())]
        shapes = _shapes(names)
        counts, examples = Counter(shapes), dict(zip(shapes, names, strict=False))
        examples = {shape: name for shape, name in examples.items() if is_snapshot(name, pattern)}
        if not examples:
            raise no_snapshots(folder)
        matches = find_times([split_name(name)[0] for name in (*examples.values(), *names[:8])])
        self.spans = {s: slice(*m.span()) for s, m in zip(examples, matches, strict=False) if m}
        """Where the time stands in each shape of name."""
        forms = {shape: _form(shape, self.spans.get(shape, slice(0, 0))) for shape in examples}
        by_suffix, by_form = Counter[str](), Counter[str]()
        for shape, form in forms.items():
            by_suffix[split_name(shape)[1]] += counts[shape]
            by_form[form] += counts[shape]
        # Workbooks are mostly notes, so they count only where there is nothing else.
        suffix = max(by_suffix, key=lambda s: (s != ".xlsx", by_suffix[s], -SUFFIXES.index(s)))
        own = {form for shape, form in forms.items() if split_name(shape)[1] == suffix}
        usual = max(sorted(own), key=lambda form: (not _COPY.search(form), by_form[form]))
        others = own - {usual}
        are_few = sum(by_form[form] for form in others) <= min(2, by_form[usual] / 3)
        strays = {form for form in others if are_few or _COPY.search(form)}
        self.unlike = [name for shape, name in examples.items() if forms[shape] in others - strays]
        """Names of another series. To drop either series might lose the newest snapshots."""
        self.skipped = [
            Skipped(f"{folder / name}: is not named like the others")
            for name, shape in zip(names, shapes, strict=True)
            if strays and forms.get(shape) in strays
        ]
        kept = {shape for shape, form in forms.items() if form in own - strays}
        self.files = list(compress(names, map(kept.__contains__, shapes)))
        if len(by_suffix) > 1:  # An export may lie beside its original.
            ordered = sorted(self.files, key=lambda name: split_name(name)[1] == suffix)
            self.files = sorted({split_name(name)[0]: name for name in ordered}.values())

    def times(self, time: Time) -> Times | None:
        """Return the time in each name, or None if the names hold none."""
        if time.format:
            return parse_times([split_name(name)[0] for name in self.files], None, time.format)
        if not self.spans or not set(shapes := _shapes(self.files)) <= self.spans.keys():
            return None
        self._check_one_series()
        cells = [name[self.spans[shape]] for name, shape in zip(self.files, shapes, strict=True)]
        # After one fixed date, 0001 and 0002 are a count. One time in every name is the test's.
        first, second, last = cells[0], cells[1:2], cells[-1]
        is_count = re.search(r"\D0{3,}[01]$", first) and second == [
            f"{first[:-1]}{int(first[-1]) + 1}"
        ]
        if second and (first == last or (is_count and first[:-6] == last[:-6])):
            return None
        return parse_times(cells, time.day_first, None, self.folder)

    def numbers(self) -> np.ndarray:
        """Return the one number that differs between the names."""
        self._check_one_series()
        joined = "/".join(self.files).lower().replace(".uff58", "")
        fields = np.array(re.findall("[0-9]+", joined) or [1] * len(self.files), float)
        fields = fields.reshape(len(self.files), -1)
        varying = np.flatnonzero(np.ptp(fields, axis=0))
        if len(varying) > 1:
            raise InputError(
                f"{self.folder}: more than one number changes from {self.files[0]} to"
                f" {self.files[-1]}, so their order is unclear",
                line=f"{_PATTERN} or {_TIME_FORMAT}",
            )
        return fields[:, varying[0] if len(varying) else -1]

    def _check_one_series(self) -> None:
        if self.unlike:
            raise InputError(
                f"{self.folder / self.unlike[0]}: is not named like the others", line=_PATTERN
            )

    def check_counts(self, numbers: np.ndarray) -> None:
        """Refuse numbers that may be dates or times of day: large, or leaping as 1050, 1100 do."""
        ordered = np.sort(numbers)
        in_range = ordered[0] >= 100 and ordered[-1] < 2400 and (ordered % 100 < 60).all()
        leaps = in_range and np.ptp(ordered // 100) and np.median(np.diff(ordered)) <= 30
        if ordered[0] > _LARGEST_FIRST_NUMBER or leaps:
            raise InputError(
                f"{self.folder}: {ordered[0]:.0f} may be a count or a time. For a count, give the"
                " number at installation as the start in runs.csv. A time needs its format",
                line=_TIME_FORMAT,
            )

    def without_repeats(self, ticks: Times | np.ndarray) -> Times | np.ndarray:
        """Drop each file that has the time or number of an earlier one, and the same bytes."""
        moments = ticks.seconds if isinstance(ticks, Times) else ticks
        order, kept = np.argsort(moments, kind="stable"), np.ones(len(moments), bool)
        for place in np.flatnonzero(np.diff(moments[order]) == 0):
            first, second = (self.folder / self.files[row] for row in order[place : place + 2])
            with suppress(OSError):
                if filecmp.cmp(first, second, shallow=False):
                    kept[order[place + 1]] = False
                    self.skipped.append(Skipped(f"{second}: repeats another file"))
        self.files = list(compress(self.files, kept.tolist()))
        return ticks[kept]


def no_snapshots(folder: Path) -> InputError:
    """Return the error for a folder in which no file is named like a snapshot."""
    return InputError(
        f"{folder}: holds no snapshots; expected {', '.join(filter(None, SUFFIXES))} files with a"
        " number or a time in their names, which match any pattern that is set"
    )
