"""Which files are snapshots, and what their names say of their order.

A folder may hold millions, so names are judged by their shape, with every digit as 0.
"""

import os
import re
from collections import Counter
from fnmatch import fnmatchcase
from itertools import compress
from pathlib import Path

import numpy as np

from rulkit.core import Skipped
from rulkit.data.description import Time
from rulkit.errors import InputError
from rulkit.io.disk import naming, split_name
from rulkit.io.formats import DATED_SUFFIXES, SUFFIXES
from rulkit.io.times import TIMESTAMP, Times, parse_times

_NOT_VIBRATION = re.compile(r"(temp|temperature|readme|notes?|report|summary)([\W_\d]|$)")
_NEVER = re.compile(r"[.~$]|(runs|events)([\W_\d]|$)")
"""Hidden files, and the user's records."""
_COPY = re.compile(r"(copy|kopie|copie|copia|backup|bak|old)(?![a-z])| \(0\)$")
_COUNT = re.compile(r"(.*\D)0{3,}(0/\1[0]+1|1/\1[0]+2)/\1\d+")
"""The first, second and last time, if they are a count after one fixed date."""
_LARGEST_FIRST_NUMBER = 99_999
"""A larger one is more likely a date or a time of day than a count."""
_DIGITS = re.compile(r"\d+")
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TIME_FORMAT = 'time.format = "pump_%y%m%d_%H%M" # as your names are spelt; or set a pattern'


def is_snapshot(name: str, pattern: str | None) -> bool:
    """Whether a file of this name may be a snapshot."""
    stem, suffix = split_name(name := name.lower())
    if suffix not in SUFFIXES or _NEVER.match(name):
        return False
    if pattern and name == pattern.lower():
        return True
    is_wanted = fnmatchcase(name, pattern.lower()) if pattern else not _NOT_VIBRATION.match(stem)
    return is_wanted and (suffix in DATED_SUFFIXES or bool(re.search(r"\d", stem)))


def _shapes(names: list[str]) -> list[str]:
    joined = "/".join(names).encode(errors="surrogatepass")
    return joined.translate(_ZEROS).decode(errors="surrogatepass").split("/")


def _form(shape: str, time: slice | None) -> str:
    """Reduce a name to what a whole series shares: its words, with 0 for a number or a time."""
    stem = split_name(shape.lower())[0]
    return re.sub("0+", "0", stem.replace(stem[time], "0") if time else stem)


class Series:
    """The snapshots among a folder's files: those whose names have the commonest form."""

    def __init__(self, folder: Path, pattern: str | None) -> None:
        with naming(folder):
            self.folder, names = folder, sorted(os.listdir(folder))  # noqa: PTH208
        if pattern:
            names = [name for name in names if is_snapshot(name, pattern)]
        shapes = _shapes(names)
        examples = {
            shape: name
            for shape, name in dict(zip(shapes, names, strict=False)).items()
            if is_snapshot(name, pattern) and not (folder / name).is_dir()
        }
        if not examples:
            raise no_snapshots(folder)
        matches = [
            TIMESTAMP.search(split_name(name)[0]) for name in (*examples.values(), *names[:8])
        ]
        self.spans = {s: slice(*m.span()) for s, m in zip(examples, matches, strict=False) if m}
        """Where the time stands in each shape of name."""
        forms = {shape: _form(shape, self.spans.get(shape)) for shape in examples}
        counts = Counter(map(forms.get, shapes))
        usual = max(forms.values(), key=lambda form: (not _COPY.search(form), counts[form]))
        others = set(forms.values()) - {usual}
        are_few = sum(map(counts.__getitem__, others)) <= min(2, counts[usual] / 3)
        strays = {
            shape
            for shape, form in forms.items()
            if form in others and (are_few or _COPY.search(form))
        }
        self.unlike = [
            examples[shape] for shape in forms if forms[shape] in others and shape not in strays
        ]
        """Names of another series. To drop either series might lose the newest snapshots."""
        self.skipped = [
            Skipped(f"{folder / name}: is not named like the others")
            for name in compress(names, map(strays.__contains__, shapes))
        ]
        self.files = list(compress(names, map((forms.keys() - strays).__contains__, shapes)))
        if len({split_name(shape)[1] for shape in forms}) > 1:
            # A snapshot may have been saved in two formats. Keep the first of SUFFIXES.
            ordered = sorted(self.files, key=lambda name: -SUFFIXES.index(split_name(name)[1]))
            self.files = sorted({split_name(name)[0]: name for name in ordered}.values())

    def times(self, time: Time) -> Times | None:
        """Return the time in each name, or None if the names hold none."""
        if time.format:
            return parse_times(
                [split_name(name)[0] for name in self.files], None, time.format, zone=time.zone
            )
        if not self.spans or not set(shapes := _shapes(self.files)) <= self.spans.keys():
            return None
        self._check_one_series()
        cells = [name[self.spans[shape]] for name, shape in zip(self.files, shapes, strict=True)]
        # One time in every name is the start of the test, and a number orders the files.
        start = "/".join(cells[:2])
        if len(cells) > 1 and (cells[0] == cells[-1] or _COUNT.fullmatch(f"{start}/{cells[-1]}")):
            return None
        return parse_times(cells, time.day_first, None, self.folder, time.zone)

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
                line=_TIME_FORMAT,
            )
        return fields[:, varying[0] if len(varying) else -1]

    def _check_one_series(self) -> None:
        if self.unlike:
            other = self.unlike[0]
            raise InputError(
                f"{self.folder / other}: is not named like the others",
                line=f'pattern = "{_DIGITS.sub("*", other)}" # or that of the other series',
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


def no_snapshots(folder: Path) -> InputError:
    """Return the error for a folder in which no file is named like a snapshot."""
    return InputError(
        f"{folder}: holds no snapshots; expected {', '.join(filter(None, SUFFIXES))} files with a"
        " number or a time in their names, which match any pattern that is set",
        line='pattern = "waveforms.csv" # to name one file outright',
    )
