"""Listing folders and stamping files."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rulkit.errors import InputError

_SYSTEM_NAMES = {"__macosx", "@eadir", "lost+found", "system volume information", "thumbs.db"}


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Report the operating system's refusal as bad input."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error


def entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Yield a folder's content, without what operating systems and editors leave there."""
    with naming(folder), os.scandir(folder) as found:
        for entry in found:
            name = entry.name.lower()
            if name[0] not in ".~$" and name[-1] != "~" and name not in _SYSTEM_NAMES:
                yield entry


def natural(name: str) -> list[str | int]:
    """A sort key that puts ``pump2`` before ``pump10``."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name.lower()))]


def bearing_folders(
    root: Path,
    is_snapshot: Callable[[str], object],
    skip: Callable[[Path], bool] | None = None,
    depth: int = 6,
) -> list[Path]:
    """Find the folders at or below ``root`` that hold snapshots, or that cannot be listed."""
    below = []
    try:
        for entry in entries(root):
            if entry.is_dir():
                below.append(Path(entry.path))
            elif is_snapshot(entry.name):
                return [root]
    except InputError:
        return [root]
    below = sorted(below, key=lambda path: natural(path.name)) if depth else []
    below = [folder for folder in below if not (skip and skip(folder))]
    return [
        found for path in below for found in bearing_folders(path, is_snapshot, skip, depth - 1)
    ]


def stamp(file: os.DirEntry[str] | Path) -> str:
    """The change time catches an edit that restores the size and the modification time."""
    try:
        status = file.stat()
    except OSError as error:
        raise InputError(f"{os.fspath(file)}: cannot be read: {error.strerror}") from error
    return f"{file.name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
