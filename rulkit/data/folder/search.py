"""Finding the bearings below a folder, and the rows of ``runs.csv`` that describe them."""

from collections import Counter
from pathlib import Path

from rulkit.data.description import Description
from rulkit.data.folder.file_names import is_snapshot
from rulkit.data.lives import Entry, read_runs
from rulkit.data.lives.runs import runs_file
from rulkit.io.disk import find_folders


def snapshot_folders(root: Path, pattern: str | None) -> list[Path]:
    """Return the folders of snapshots at or below ``root``."""
    return find_folders(root, lambda name: is_snapshot(name, pattern), depth=4)


def find_entries(root: Path, stated: Description) -> tuple[list[Entry], list[Path]]:
    """Join the folders with the rows of each ``runs.csv`` among them or just above them.

    Return an entry for each row and for each folder that has none, and the files of those rows.
    """
    folders = snapshot_folders(root, stated.pattern)
    above = {up for folder in (root, *folders) for up in folder.parents} - set(root.parents[2:])
    places = [root, *folders, *sorted(above)]
    sheets = {path: read_runs(path, stated.time.day_first) or [] for path in places}
    found = [
        entry
        for path, rows in sheets.items()
        for entry in rows
        if path.is_relative_to(root) or entry.folder.is_relative_to(root)
    ]
    listed = {entry.folder.resolve() for entry in found}
    folders = [folder for folder in folders if not listed or folder.resolve() not in listed]
    taken = Counter([entry.name for entry in found] + [path.name for path in folders])
    # A life that nobody has declared over must not be taken for a whole one.
    judged = [path for path, rows in sheets.items() if any(row.is_judged for row in rows)]
    for folder in folders:
        is_unique = taken[folder.name] == 1 or folder == root
        name = folder.name if is_unique else folder.relative_to(root).as_posix()
        found.append(Entry(name, folder, omitted=any(map(folder.is_relative_to, judged))))
    return found, [file for path, rows in sheets.items() if rows and (file := runs_file(path))]
