"""Which files are snapshots, and what their names say of their order.

A folder may hold millions, so names are judged by their shape, with every digit as 0.
"""

import os
import re
from collections import Counter
from fnmatch import fnmatchcase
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
_COPY = re.compile(r"(copy|kopie|copie|copia|backup|bak|old)(?![a-z])| \(\d+\)")
_COUNT = re.compile(r"(.*\D)0{3,}(0/\1[0]+1|1/\1[0]+2)/\1\d+|(.*)/.*/\3")
"""The first, second and last time, if they are one fixed date, with or without a count."""
_LARGEST_FIRST_NUMBER = 99_999
"""A larger one is more likely a date or a time of day than a count."""
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TIME_FORMAT = 'time.format = "pump_%y%m%d_%H%M" # as your names are spelt; or set a pattern'
NO_SNAPSHOTS = (
    f"holds no snapshots; expected {' '.join(SUFFIXES)} files with a number or a time in their"
    " names, which match any pattern that is set"
)


def is_snapshot(name: str, pattern: str | None) -> bool:
    """Whether a file of this name may be a snapshot."""
    stem, suffix = split_name(name := name.lower())
    if suffix not in SUFFIXES or _NEVER.match(name):
        return False
    if pattern and name == pattern.lower():
        return True
    is_wanted = fnmatchcase(name, pattern.lower()) if pattern else not _NOT_VIBRATION.match(stem)
    return is_wanted and (suffix in DATED_SUFFIXES or bool(re.search(r"\d", stem)))


class Series:
    """The snapshots among a folder's files: those whose names have the commonest form."""

    def __init__(self, folder: Path, pattern: str | None, time: Time) -> None:
        with naming(folder):
            names = sorted(os.listdir(folder))  # noqa: PTH208
        if pattern:
            names = [name for name in names if is_snapshot(name, pattern)]
        shapes = os.fsencode("/".join(names)).translate(_ZEROS).split(b"/")
        self.folder, self.time, self.shapes = folder, time, dict(zip(names, shapes, strict=False))
        self.spans: dict[bytes, slice] = {}
        """Where the time stands in each shape of name."""
        forms = {}
        for shape, name in dict(zip(shapes, names, strict=False)).items():
            if is_snapshot(name, pattern) and not (folder / name).is_dir():
                if match := TIMESTAMP.search(stem := split_name(name)[0]):
                    self.spans[shape] = slice(*match.span())
                # A series shares its words. With a format, the names' own times must tell.
                words = re.sub(r"\d+", "0", TIMESTAMP.sub("<time>", stem).lower())
                forms[shape] = "" if time.format else words
        if not forms:
            raise InputError(f"{folder}: {NO_SNAPSHOTS}")
        counts = Counter(map(forms.get, shapes))
        usual = max(forms.values(), key=lambda form: (not _COPY.search(form), counts[form]))
        others = [name for name, shape in self.shapes.items() if forms.get(shape, usual) != usual]
        self.rivals = [name for name in others if not _COPY.search(name.lower())]
        """Names of another series. To drop either series might lose the newest snapshots."""
        if len(self.rivals) <= min(2, counts[usual] / 3):
            self.rivals = []
        strays = set(others) - set(self.rivals)
        self.skipped = [
            Skipped(f"{folder / name}: is not named like the others") for name in sorted(strays)
        ]
        self.files = [n for n, shape in self.shapes.items() if shape in forms and n not in strays]

    def times(self) -> Times | None:
        """Return the time in each name, or None if the names hold none."""
        if self.time.format:
            cells = [split_name(name)[0] for name in self.files]
        elif self.rivals or not set(map(self.shapes.get, self.files)) <= self.spans.keys():
            return None
        else:
            cells = [name[self.spans[self.shapes[name]]] for name in self.files]
            # One time in every name is the start of the test, and a number orders the files.
            if cells[1:] and _COUNT.fullmatch(f"{cells[0]}/{cells[1]}/{cells[-1]}"):
                return None
        return parse_times(
            cells, self.time.day_first, self.time.format, self.folder, self.time.zone
        )

    def numbers(self) -> np.ndarray:
        """Return the one number that differs between the names."""
        for name in self.rivals:
            raise InputError(
                f"{self.folder / name}: is not named like the others",
                line='pattern = "acc_*" # to pick one series',
            )
        joined = "/".join(self.files).lower().replace(".uff58", "")
        fields = np.array(re.findall("[0-9]+", joined) or [1] * len(self.files), float)
        fields = fields.reshape(len(self.files), -1)
        varying = np.flatnonzero(np.ptp(fields, axis=0))
        if len(varying) > 1:
            raise InputError(
                f"{self.folder}: more than one number changes in the names, so their order is"
                " unclear",
                line=_TIME_FORMAT,
            )
        return fields[:, max(varying, default=-1)]


def check_counts(numbers: np.ndarray, folder: Path) -> None:
    """Refuse numbers that may be dates or times of day: large, or leaping as 1050, 1100 do."""
    first, last = numbers.min(), numbers.max()
    are_clocks = 1 <= first // 100 < last // 100 < 24 and (numbers % 100 < 60).all()
    if first > _LARGEST_FIRST_NUMBER or (are_clocks and (numbers % 100).any()):
        raise InputError(
            f"{folder}: {first:.0f} may be a count or a time. For a count, give the number at"
            " installation as the start in runs.csv. A time needs its format",
            line=_TIME_FORMAT,
        )
