"""Finding the tables at a path, and naming the machine in each."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rulkit.core.names import tidy
from rulkit.data.lives.runs import is_runs_file
from rulkit.files import is_output
from rulkit.io.disk import entries, naming, natural, split_name
from rulkit.io.sheet import EXCEL_SUFFIXES, PARQUET_SUFFIXES, Sheet

_SUFFIXES = (".csv", ".tsv", ".txt", *EXCEL_SUFFIXES, *PARQUET_SUFFIXES)
_NO_INPUT = re.compile(r"(readme|notes?|licen[sc]e)\b|events(\.[a-z]+){1,2}$", re.IGNORECASE)
_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
_MONTH += r"(uary?|ruary?|ch|z|il|[eiy]|ust|t|t?ember|ober)?"
_MACHINE_NUMBER = r"(?<=(?<![^\W_])[a-z]-)20\d\d(?![-_.]\d)"
"""In ``P-2010``, the number is no year."""
_PERIOD = re.compile(
    rf"(?<![^\W_])(?!{_MACHINE_NUMBER})"
    rf"((\d\d[-_.]){{0,2}}20\d\d([-_.T ]?(\d\d)+Z?|[-_. ]?[qw]\d\d?)*|{_MONTH}|q[1-4]"
    r"|(part|week|page)[-_ ]?\d+)(?![^\W_])| \(\d+\)$| - copy$|^(sheet|tabelle|feuil|hoja) ?\d*$",
    re.IGNORECASE,
)
"""What tells one export of a machine from the next."""


def table_files(root: Path, depth: int = 3) -> list[Path]:
    """Return the file itself, or the tables in and below a folder.

    Notes, ``runs.csv``, ``events.csv`` and rulkit's own outputs are no tables.
    """
    if not root.is_dir():
        return [root]
    found = []
    for entry in sorted(entries(root), key=lambda entry: natural(entry.name)):
        path = Path(entry.path)
        if entry.is_dir():
            # A folder with a run.json holds a training run's outputs, and no data.
            if depth and not (path / "run.json").exists():
                found += table_files(path, depth - 1)
        elif split_name(path.name)[1] in _SUFFIXES and not _NO_INPUT.match(path.name):
            with naming(path):
                if not (is_runs_file(path.name) or is_output(path)):
                    found.append(path)
    return found


def file_names(root: Path, files: Sequence[Path]) -> dict[Path, str]:
    """Name the machine in each file, in case its rows do not.

    >>> files = [Path(name) for name in ("p1_2024-01.csv", "p1_2024-02.csv", "p2/May.csv")]
    >>> list(file_names(Path(), files).values())
    ['p1', 'p1', 'p2']
    """
    stems = {path: tidy(split_name(path.name)[0]) for path in files}
    bare = {path: _without_period(stem) for path, stem in stems.items()}
    uses = Counter(bare.values())
    kinds = Counter(parent for parent, _ in {(path.parent, name) for path, name in bare.items()})
    names = {}
    for path, name in bare.items():
        folder = _without_period("/".join(path.parts[len(root.parts) : -1]))
        name = name if uses[name] > 1 or not name else stems[path]
        if folder and kinds[path.parent] == 1 and (uses[bare[path]] > 1 or not name):
            name = ""
        names[path] = "/".join(filter(None, (folder, name))) or (
            root.name if path != root else stems[path]
        )
    return names


def tab_name(sheet: Sheet, file_name: str, several_files: bool) -> str:
    """A worksheet is a machine, unless it is named like a month or not at all."""
    tab = _without_period(sheet.tab)
    return f"{file_name} {tab}".strip() if several_files or not tab else tab


def _without_period(name: str) -> str:
    return _PERIOD.sub("", name).strip("-_./ ")
