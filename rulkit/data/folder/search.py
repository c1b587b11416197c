"""Finding the bearings below a folder, and the rows of ``runs.csv`` that describe them."""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from rulkit.data.description import Description, description_path
from rulkit.data.folder.file_names import is_snapshot
from rulkit.data.lives import Entry, read_runs
from rulkit.data.lives.runs import runs_file
from rulkit.data.snapshots.file import File
from rulkit.io.disk import Unreachable, find_folders, stamp


def snapshot_folders(root: Path, pattern: str | None) -> list[Path]:
    """Return the folders of snapshots at or below ``root``."""
    return find_folders(root, lambda name: is_snapshot(name, pattern), depth=4)


class Inventory:
    """The folders below a root, joined with the rows of each ``runs.csv`` among or above them."""

    def __init__(self, root: Path, description: Description) -> None:
        self.description = description
        folders = snapshot_folders(root, description.pattern)
        inside = [up for path in folders for up in (path, *path.parents) if up.is_relative_to(root)]
        places = dict.fromkeys([root, *inside, *root.parents[:2]])
        sheets = {path: read_runs(path, description.time.day_first) or [] for path in places}
        self.entries = [
            entry
            for path, rows in sheets.items()
            for entry in rows
            if path.is_relative_to(root) or entry.folder.is_relative_to(root)
        ]
        listed = {entry.folder.resolve() for entry in self.entries}
        folders = [folder for folder in folders if folder.resolve() not in listed]
        taken = Counter([entry.name for entry in self.entries] + [path.name for path in folders])
        # A life that nobody has declared over must not be taken for a whole one.
        judged = {path for path, rows in sheets.items() if any(row.is_judged for row in rows)}
        for folder in folders:
            is_unique = taken[folder.name] == 1 or folder == root
            name = folder.name if is_unique else folder.relative_to(root).as_posix()
            self.entries.append(
                Entry(name, folder, omitted=bool(judged & {folder, *folder.parents}))
            )
        self.groups: dict[object, list[Entry]] = defaultdict(list)
        """The lives that follow one another in one folder and the same columns."""
        self.named: dict[str, dict[object, list[Entry]]] = defaultdict(dict)
        """By a bearing's name, the groups in which it is."""
        for entry in self.entries:
            place = entry.folder.resolve(), str(entry.columns)
            self.groups[place].append(entry)
            self.named[entry.name][place] = self.groups[place]
        self.usual_files: dict[str, File] = {}
        """Of the bearings that have been opened."""
        watched = [
            root,
            description_path(root),
            *(runs_file(path) for path in places if sheets[path]),
        ]
        self.stamps = {path: stamp(path) for path in watched if path and path.exists()}

    def is_current(self) -> bool:
        """Whether the root, its description and each ``runs.csv`` are as they were."""
        with suppress(Unreachable):
            return all(stamp(path) == known for path, known in self.stamps.items())
        return False
