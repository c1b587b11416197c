"""Reading files and listing folders, with errors that name the path."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rulkit.errors import InputError

_SYSTEM_NAMES = {"__macosx", "@eadir", "lost+found", "system volume information"}
_SERIES = 3
"""This many snapshots make a folder a bearing, whatever lies below it."""


class NoRows(InputError):
    """A file is empty, or has only a header."""


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Report the operating system's refusal as bad input."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error


def read_bytes(path: Path | str, limit: int) -> bytes:
    """Read a file that is not empty, and has at most ``limit`` bytes."""
    with naming(path), io.FileIO(path) as file:
        if os.fstat(file.fileno()).st_size > limit:
            raise InputError(f"{path}: is over the limit of {limit >> 20} MB")
        if not (data := file.readall()):
            raise NoRows(f"{path}: is empty")
        return data


def split_name(name: str) -> tuple[str, str]:
    """Return the stem and the suffix in lower case. Digits after a point are no suffix.

    >>> split_name("7.CSV"), split_name("2004.02.12.10.32.39")
    (('7', '.csv'), ('2004.02.12.10.32.39', ''))
    """
    stem, point, suffix = name.rpartition(".")
    return (stem, f".{suffix.lower()}") if point and not suffix.isdigit() else (name, "")


def entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Yield a folder's content, without what operating systems and editors leave there."""
    with naming(folder), os.scandir(folder) as found:
        for entry in found:
            if entry.name[0] not in ".~$" and entry.name.lower() not in _SYSTEM_NAMES:
                yield entry


def find_folders(root: Path, is_snapshot: Callable[[str], object], depth: int) -> list[Path]:
    """Find the folders of snapshots at or below ``root``, and those that cannot be listed."""

    def search(folder: Path, depth: int) -> list[Path]:
        files = 0
        below = []
        try:
            for entry in entries(folder):
                if entry.is_dir():
                    below.append(entry.name)
                elif files < _SERIES:
                    files += bool(is_snapshot(entry.name))
                if files == _SERIES and folder is not root:
                    return [folder]
        except InputError:
            return [folder]
        found = [
            path
            for name in sorted(below, key=natural)
            if depth
            for path in search(folder / name, depth - 1)
        ]
        # One folder below a whole series, such as a backup, does not hide that series.
        return [folder] if files and len(found) <= (files == _SERIES) else found

    return search(root, depth)


def natural(name: str) -> list[str | int]:
    """A sort key that puts ``pump2`` before ``pump10``."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name.lower()))]


def stamp(path: Path) -> str:
    """Return a text that changes whenever the file or folder may have."""
    return stamps(path.parent, [path.name])[0]


def stamps(folder: Path, names: Iterable[str]) -> list[str]:
    """Stamp a folder's files. One that has vanished is left for its reader to report.

    The change time catches an edit that restores the size and the modification time.
    """
    found = []
    start = str(folder)
    for name in names:
        try:
            status = os.stat(f"{start}/{name}")  # noqa: PTH116
            found.append(f"{name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
        except OSError:
            found.append(name)
    return found
