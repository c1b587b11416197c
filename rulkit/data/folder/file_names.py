"""Which files are snapshots, and what their names say of their order.

A folder may hold millions, so names are judged by their shape, with every digit as 0.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

import numpy as np

from rulkit.core import Skipped
from rulkit.data.description import Description
from rulkit.errors import InputError
from rulkit.io.disk import naming, split_name
from rulkit.io.formats import DATED_SUFFIXES, SUFFIXES
from rulkit.io.times import TIMESTAMP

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


def _by_shape(folder: Path, pattern: str | None) -> Iterator[list[str]]:
    """Yield the names of a folder's snapshots, in groups that differ only in their digits."""
    with naming(folder):
        names = sorted(os.listdir(folder))  # noqa: PTH208
    if pattern:
        names = [name for name in names if is_snapshot(name, pattern)]
    shapes = os.fsencode("/".join(names)).translate(_ZEROS).split(b"/")
    groups = defaultdict(list)
    for shape, name in zip(shapes, names, strict=False):
        groups[shape].append(name)
    for group in groups.values():
        if is_snapshot(group[0], pattern) and not (folder / group[0]).is_dir():
            yield group


class Series:
    """The snapshots among a folder's files: those whose names have the commonest words."""

    def __init__(self, folder: Path, stated: Description) -> None:
        self.folder = folder
        self.time_format = stated.time.format
        self.spelt: dict[str, str] = {}
        """The time in each name that has one."""
        by_words: dict[str, list[str]] = defaultdict(list)
        for names in _by_shape(folder, stated.pattern):
            if match := TIMESTAMP.search(stem := split_name(names[0])[0]):
                start, end = match.span()
                self.spelt |= {name: name[start:end] for name in names}
            # With a format, the names' own times must tell which of them belong to the series.
            words = (
                ""
                if self.time_format
                else re.sub(r"\d+", "0", TIMESTAMP.sub("<time>", stem).lower())
            )
            by_words[words] += names
        if not by_words:
            raise InputError(f"{folder}: {NO_SNAPSHOTS}")
        usual = max(by_words, key=lambda words: (not _COPY.search(words), len(by_words[words])))
        files = by_words.pop(usual)
        others = set(chain(*by_words.values()))
        self.rivals = {name for name in others if not _COPY.search(name.lower())}
        """Names of another series. To drop either series might lose the newest snapshots."""
        if len(self.rivals) <= min(2, len(files) / 3):
            self.rivals = set()
        self.skipped = [
            Skipped(f"{folder / name}: is not named like the others")
            for name in sorted(others - self.rivals)
        ]
        self.files = sorted([*files, *self.rivals])

    def times(self) -> list[str]:
        """Return the time in each name as it is spelt, or nothing if the names hold none."""
        if self.time_format:
            return [split_name(name)[0] for name in self.files]
        if self.rivals or self.files[0] not in self.spelt:
            return []
        cells = [self.spelt[name] for name in self.files]
        # One time in every name is the start of the test, and a number orders the files.
        if cells[1:] and _COUNT.fullmatch(f"{cells[0]}/{cells[1]}/{cells[-1]}"):
            return []
        return cells

    def numbers(self) -> np.ndarray:
        """Return the one number that differs between the names."""
        if self.rivals:
            raise InputError(
                f"{self.folder / min(self.rivals)}: is not named like the others",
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
    first = numbers.min()
    last = numbers.max()
    are_clocks = 1 <= first // 100 < last // 100 < 24 and (numbers % 100 < 60).all()
    if first > _LARGEST_FIRST_NUMBER or (are_clocks and (numbers % 100).any()):
        raise InputError(
            f"{folder}: {first:.0f} may be a count or a time. For a count, give the number at"
            " installation as the start in runs.csv. A time needs its format",
            line=_TIME_FORMAT,
        )
