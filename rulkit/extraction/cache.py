"""Features on disk: a file per run and feature set, a row per snapshot."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import compress, count, repeat
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from rulkit.extraction.code_digest import digest
from rulkit.files import locked, replacing

log = logging.getLogger(__name__)

Columns = dict[str, np.ndarray]
"""Arrays with a row per snapshot."""


@dataclass
class Rows:
    """The snapshots of one run that have been looked at, by their stamps."""

    path: Path | None = None
    code: str = ""
    """A digest of the code that made them."""
    names: tuple[str, ...] = ()
    stamps: list[str] = field(default_factory=list)
    parts: list[Columns] = field(default_factory=list)
    """The rows of ``stamps``, batch by batch."""
    broken: dict[str, str] = field(default_factory=dict)
    """Why each of these snapshots has no row."""

    def places(self, stamps: list[str]) -> np.ndarray:
        """Return each snapshot's row, or -1."""
        rows = dict(zip(self.stamps, count()))
        return np.fromiter(map(rows.get, stamps, repeat(-1)), int, len(stamps))

    def keep(self, stamps: list[str]) -> np.ndarray:
        """Forget all but these snapshots, and join their rows in order. Return which have one."""
        places = self.places(stamps)
        known = places >= 0
        joined = {}
        for name, like in {name: a for part in self.parts for name, a in part.items()}.items():
            # Some parts may lack a column of operating data that others have.
            arrays = [
                part[name]
                if name in part
                else np.full((len(part["values"]), *like.shape[1:]), np.nan)
                for part in self.parts
            ]
            joined[name] = np.concatenate(arrays)[places[known]]
        self.stamps, self.parts = list(compress(stamps, known.tolist())), [joined] if joined else []
        rest = (stamps[index] for index in np.flatnonzero(~known))
        self.broken = {stamp: self.broken[stamp] for stamp in rest if stamp in self.broken}
        return known

    def save(self) -> None:
        """Store what :meth:`keep` left. A cache that cannot be written only costs time."""
        if self.path is None:
            return
        columns = self.parts[0] if self.parts else {}
        about = json.dumps([self.code, self.names, list(columns), self.broken, self.stamps])
        try:
            with replacing(self.path) as scratch:
                scratch.write_bytes(
                    save(columns | {"about": np.frombuffer(about.encode(), np.uint8)})
                )
        except OSError as error:
            log.warning("%s: the cache cannot be written: %s", self.path.parent, error.strerror)
            self.path = None


def _load(path: Path, code: str) -> Rows:
    """An absent, damaged or outdated file is an empty one."""
    with suppress(OSError, SafetensorError, KeyError, ValueError):
        arrays = load(path.read_bytes())
        made_by, names, order, broken, stamps = json.loads(arrays["about"].tobytes())
        if made_by == code:
            parts = [{name: arrays[name] for name in order}] if stamps else []
            return Rows(path, code, tuple(names), stamps, parts, broken)
    return Rows(path, code)


@contextmanager
def cached_rows(
    cache_dir: str | Path | None, key: str, code: str, wait: bool = True
) -> Iterator[Rows | None]:
    """Hold one entry against other processes. Unless told to wait, yield None if it is held."""
    if cache_dir is None:
        yield Rows()
        return
    path = Path(cache_dir).expanduser() / "features" / f"{digest(key)}.safetensors"
    with locked(path.with_suffix(".lock"), wait) as free:
        yield _load(path, code) if free else None
