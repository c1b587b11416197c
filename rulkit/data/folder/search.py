"""Finding the bearings below a folder, and the rows of ``runs.csv`` that describe them."""

import logging
from collections import Counter
from pathlib import Path

from rulkit.data.description import Description
from rulkit.data.folder.file_names import NO_SNAPSHOTS, is_snapshot
from rulkit.data.lives.entry import Entry
from rulkit.data.lives.runs import read_runs
from rulkit.errors import InputError, some
from rulkit.io.disk import entries, find_folders

log = logging.getLogger(__name__)


def snapshot_folders(root: Path, pattern: str | None) -> list[Path]:
    """Return the folders of snapshots at or below ``root``."""
    return find_folders(root, lambda name: is_snapshot(name, pattern), depth=4)


def find_entries(root: Path, stated: Description) -> list[Entry]:
    """Join the folders with the rows of each ``runs.csv`` among them or just above them.

    Return an entry for each row and for each folder that has none.
    """
    folders = snapshot_folders(root, stated.pattern)
    above = {up for folder in (root, *folders) for up in folder.parents} - set(root.parents[2:])
    found = []
    judged = set()
    for path in dict.fromkeys([root, *folders, *sorted(above)]):
        for entry in read_runs(path, stated.time.day_first):
            if path.is_relative_to(root) or entry.folder.is_relative_to(root):
                found.append(entry)
            if entry.is_judged:
                judged.add(path)
    listed = {entry.folder.resolve() for entry in found}
    folders = [folder for folder in folders if folder.resolve() not in listed]
    taken = Counter([entry.name for entry in found] + [path.name for path in folders])
    for folder in folders:
        is_unique = taken[folder.name] == 1 or folder == root
        name = folder.name if is_unique else folder.relative_to(root).as_posix()
        # A life that nobody has declared over must not be taken for a whole one.
        found.append(Entry(name, folder, omitted=any(map(folder.is_relative_to, judged))))
    if not found:
        raise InputError(f"{root}: {NO_SNAPSHOTS}")
    if (unlisted := [entry.name for entry in found if entry.omitted]) and not stated.failed:
        log.warning("Not in runs.csv, so taken as still running: %s", some(unlisted))
    used = {part for entry in found for part in entry.folder.parts}
    others = [entry.name for entry in entries(root) if entry.is_dir() and entry.name not in used]
    if others and found[0].folder != root:
        log.warning("%s: no snapshots in %s", root, some(others))
    return found
