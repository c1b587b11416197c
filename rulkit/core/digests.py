"""Digests of code, and of files that settings name, so that no cached result outlives an edit.

They err on the safe side: an edit to a Python file beside the user's own changes the digest, even
if that file is never imported.
"""

import hashlib
import inspect
import json
import os
import sys
import sysconfig
import uuid
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

LIBRARIES = {"rulkit", "torch", "lightning", "numpy", "scipy", *sys.stdlib_module_names}
"""Packages that are never the user's own code."""


@cache
def release() -> str:
    """Identify rulkit's own code. Its version number does not change between two commits."""
    return _content_digest(Path(__file__).parents[1].rglob("*.py"))


def code_digest(definition: Any) -> str:
    """Identify a user's class or function by the Python files that it can draw on.

    These are the packages that define it or its base classes, and all Python files that
    can be imported but are not installed: those on ``sys.path`` and in editable installs. Code that
    was typed into a notebook has no file, so it gets a new digest at every call.
    """
    files: set[Path] = set()
    for ancestor in getattr(definition, "__mro__", [definition]):
        if ancestor.__module__.partition(".")[0] in LIBRARIES:
            continue
        if not getattr(inspect.getmodule(ancestor), "__file__", None):
            return uuid.uuid4().hex
        files.update(_files_behind(ancestor))
    return _content_digest(files)


def imported_by(definition: Any) -> set[str]:
    """The packages that a class's module imports from, with its own, but without ``LIBRARIES``."""
    names = vars(sys.modules[definition.__module__]).values()
    return set(map(_package_of, [definition, *names])) - LIBRARIES - {""}


def file_digest(setting: object) -> str:
    """Identify the file or folder that a setting names. It is empty for any other setting.

    A file goes by its content, and a folder by the names, sizes and times of the files in it. The
    working folder and those above it are passed over, since jobs write there.
    """
    if not isinstance(setting, str | Path):
        return ""
    # Unlike pathlib, os.path raises no error for a text that cannot be a path.
    path = os.path.expanduser(setting)  # noqa: PTH111
    if os.path.isfile(path):  # noqa: PTH113
        return _content_digest([Path(path)])
    if not os.path.isdir(path) or Path.cwd().is_relative_to(Path(path).resolve()):  # noqa: PTH112
        return ""
    files = filter(Path.is_file, sorted(Path(path).rglob("*")))
    listing = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


def _package_of(value: Any) -> str:
    module = inspect.getmodule(value)
    return module.__name__.partition(".")[0] if module else ""


def _files_behind(definition: Any) -> Iterator[Path]:
    """The files of its own package. Unless that is installed, also the user's other code."""
    file = Path(inspect.getfile(definition))
    # A lone module has no folder of its own.
    package = Path(next(iter(getattr(sys.modules[_package_of(definition)], "__path__", [file]))))
    yield from (file, *package.rglob("*.py"))
    if not _is_installed(package):
        for folder in {package.parent, *map(Path, sys.path), *_editable_projects()}:
            if not _is_installed(folder):
                yield from _python_files(folder)


def _editable_projects() -> Iterator[Path]:
    """The folders of ``pip install -e``, which need not be on ``sys.path``. Ours is left out."""
    for project in distributions():
        origin = json.loads(project.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable") and project.name != "rulkit":
            yield Path(url2pathname(urlsplit(origin["url"]).path))


def _is_installed(path: Path) -> bool:
    """Whether it lies among the installed libraries, or is a part of Python itself."""
    is_pythons = any(path.is_relative_to(sysconfig.get_path(own)) for own in ("stdlib", "scripts"))
    return is_pythons or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _python_files(folder: Path) -> Iterator[Path]:
    """Those in a folder, and in each subfolder that can be imported and has Python files itself.

    So folders of recordings and virtual environments are not searched.
    """
    yield from filter(Path.is_file, folder.glob("*.py"))
    for child in {file.parent for file in folder.glob("*/*.py")}:
        if child.name.isidentifier() and child.name != "rulkit":
            yield from _python_files(child)


def _content_digest(files: Iterable[Path]) -> str:
    """The same wherever the files lie, so that a copy of the code on another machine matches."""
    digests = set()
    for file in files:
        with file.open("rb") as content:
            digests.add(hashlib.file_digest(content, "sha256").digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]
