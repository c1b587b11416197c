"""Keeping the results of ``predict`` from overwriting the user's files, or passing for input."""

from collections.abc import Sequence
from pathlib import Path

from rulkit.data.folder import is_snapshot
from rulkit.data.lives.runs import is_runs_file
from rulkit.errors import InputError
from rulkit.files import is_output
from rulkit.report.fleet.summary import is_summary


def check_targets(
    targets: Sequence[Path], summaries: Sequence[Path], store: Path | None, root: Path, model: Path
) -> None:
    """Refuse a file that must not be written. ``targets`` include the summaries and the store."""
    paths = [target.resolve() for target in targets]
    root = root.resolve()
    for target, path in zip(targets, paths, strict=True):
        if paths.count(path) > 1:
            raise InputError(f"{target}: the output, summary, page and store need different names")
        if path.is_dir():
            raise InputError(f"{target}: is a folder; name a file")
        if target in summaries and path.exists() and not is_summary(path):
            raise InputError(f"{target}: exists, and is no summary; name another file")
        # A bearing's folder may be a link out of the data folder.
        inside = path.is_relative_to(root) or root in map(Path.resolve, target.absolute().parents)
        if _would_be_read(path, root, inside):
            raise InputError(f"{target}: would be read as input; name another file")
        # A store checks itself when it is opened.
        may_be_input = (inside or path == model.resolve()) and target not in (store, *summaries)
        if may_be_input and path.exists() and not is_output(path):
            raise InputError(f"{target}: is an input of this command; name another file")


def _would_be_read(path: Path, root: Path, inside: bool) -> bool:
    if is_runs_file(path.name) or path.stem.lower() == "events" or path.suffix == ".toml":
        return inside or path.parent in root.parents[:2]
    return inside and path != root and is_snapshot(path.name, None)
