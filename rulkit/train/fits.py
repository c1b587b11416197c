"""Finished fits on disk, and all that tells whether one may be used again."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from rulkit.core import FeatureTable, Method
from rulkit.core.digests import LIBRARIES, code_digest, file_digest, imported_by, release
from rulkit.core.method import Tables
from rulkit.core.registry import imported
from rulkit.methods import Clock
from rulkit.report.sweep.jobs import digest
from rulkit.serving import storage

NO_INPUTS = ("cache_dir", "checkpoint_dir", "trainer", "name", "beside", "_target_")
"""Settings that name no file for a method to read. Some name a folder into which a job writes."""

_loaded_code = cache(code_digest)
"""The digest as it was at first use. An edit during a sweep does not change the code that runs."""


def table_digest(table: FeatureTable) -> str:
    """Identify all that a method can see of a training run, wherever its files lie."""
    return storage.digest(replace(table, origin="", skipped=()))


def dependencies(settings: Any) -> dict[str, str]:
    """Return a digest of each class of the user's, and of each file or folder, that settings name.

    The defaults of a user's class count as settings too.
    """
    found = {}
    if isinstance(settings, Mapping):
        name = settings.get("_target_")
        if name and name.partition(".")[0] not in LIBRARIES:
            found[name] = _loaded_code(kind := imported(name))
            parameters = inspect.signature(kind).parameters
            defaults = {key: parameter.default for key, parameter in parameters.items()}
            settings = {**defaults, **settings}
        settings = [value for key, value in settings.items() if key not in NO_INPUTS]
    if isinstance(settings, list | tuple):
        for item in settings:
            found |= dependencies(item)
    elif content := file_digest(settings):
        found[str(settings)] = content
    return found


@dataclass
class FitFolder:
    """A file per fit, named by the method, its training runs, the code, the seed and the device.

    It only saves time: a fit that cannot be written or read back, for any cause, is fitted again.
    With ``refit``, no fit of an earlier job is used.
    """

    folder: Path
    device: torch.device
    seed: int
    refit: bool = False
    dependencies: dict[str, str] = field(default_factory=dict)
    """Those of the method that is about to be fitted."""
    _reused: int = 0
    _digests: dict[int, tuple[FeatureTable, str]] = field(default_factory=dict)
    _paths: set[Path] = field(default_factory=set)

    def get(self, method: Method, tables: Tables, leader: Method | None) -> Method | None:
        """Return the kept fit of a method to these tables, if there is one."""
        with suppress(Exception):
            path = self._path(method, tables, leader)
            # A fit that this job has already made is reused even under refit. That happens when
            # another method runs beside it.
            is_new = path not in self._paths
            self._paths.add(path)
            if path.is_file() and not (is_new and self.refit):
                # The packages of a method that is about to be run are trusted already.
                packages = set().union(*map(imported_by, storage.foreign_kinds(method)))
                fit = storage.read(path, "fit", self.device, packages)
                if is_new and type(method) is not Clock:
                    self._reused += 1
                return fit
        return None

    def put(self, method: Method, tables: Tables, leader: Method | None, fit: Method) -> None:
        """Keep a fit."""
        with suppress(Exception):
            storage.write(self._path(method, tables, leader), "fit", fit)

    def report_reuse(self) -> None:
        """Say how many fits came from an earlier job since the last call, if any did."""
        if self._reused:
            print(f"Reused {self._reused} fits of an earlier job; refit=true fits them again")
        self._reused = 0

    def clear(self) -> None:
        """Delete this job's fits, once its results are written."""
        for path in self._paths:
            with suppress(OSError):
                path.unlink()

    def _path(self, method: Method, tables: Tables, leader: Method | None) -> Path:
        # A method may hold classes that no _target_ names, as from hydra.utils.get_class.
        code = sorted(map(_loaded_code, storage.foreign_kinds(method)))
        digests = [storage.digest(method), *map(self._digest, tables)]
        job = release(), torch.__version__, self.device.type, self.seed
        key = digest([job, self.dependencies, repr(leader and leader.chosen), code, digests])
        return self.folder / f"{key}.safetensors"

    def _digest(self, table: FeatureTable) -> str:
        if id(table) not in self._digests:
            # The table is kept alive, so that no other object can get its id.
            self._digests[id(table)] = table, table_digest(table)
        return self._digests[id(table)][1]
