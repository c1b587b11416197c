"""The fits of a job that has not finished, so that its next attempt does not repeat them."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from rulkit.core import FeatureTable, Method
from rulkit.core.digests import code_digest, imported_by, release
from rulkit.core.method import Tables
from rulkit.serving import storage


def table_digest(table: FeatureTable) -> str:
    """Identify all that a method can see of a training run."""
    meaning = table.bearing, table.names, table.channels, table.units, table.life_s
    digest = hashlib.sha256(repr((*meaning, list(table.operating))).encode())
    columns = torch.column_stack([table.age_s, table.values, *table.operating.values()])
    digest.update(columns.cpu().numpy().tobytes())
    return digest.hexdigest()


class FitFolder:
    """A file per fit, named by the method, its training runs, the code, the seed and the device.

    It only saves time: a fit that cannot be written or read back, for any cause, is fitted again.
    """

    def __init__(self, folder: Path, device: torch.device, seed: int) -> None:
        self.folder, self.device = folder, device
        self._job = release(), str(torch.__version__), device.type, seed
        self._digests: dict[int, tuple[Any, str]] = {}
        self._paths: set[Path] = set()

    def get(self, method: Method, tables: Tables, leader: Method | None) -> Method | None:
        with suppress(Exception):
            path = self._path(method, tables, leader)
            if path.is_file():
                # The packages of a method that is about to be run are trusted already.
                packages = set().union(*map(imported_by, storage.foreign_kinds(method)))
                return storage.read(path, "fit", self.device, packages)
        return None

    def put(self, method: Method, tables: Tables, leader: Method | None, fit: Method) -> None:
        with suppress(Exception):
            storage.write(self._path(method, tables, leader), "fit", fit)

    def clear(self) -> None:
        """Delete this job's fits, once its results are written."""
        for path in self._paths:
            with suppress(OSError):
                path.unlink()

    def _path(self, method: Method, tables: Tables, leader: Method | None) -> Path:
        digests = [self._digest(method), *map(self._digest, tables)]
        parts = self._job, leader and leader.chosen, digests
        path = self.folder / f"{hashlib.sha256(repr(parts).encode()).hexdigest()[:32]}.safetensors"
        self._paths.add(path)
        return path

    def _digest(self, value: Method | FeatureTable) -> str:
        if id(value) not in self._digests:
            if isinstance(value, FeatureTable):
                digest = table_digest(value)
            else:
                digest = storage.digest(value) + code_digest(*storage.foreign_kinds(value))
            self._digests[id(value)] = value, digest  # Held, so that no other value gets its id.
        return self._digests[id(value)][1]
