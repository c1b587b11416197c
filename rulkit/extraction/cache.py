"""Features on disk: a file per run and feature set, a row per snapshot."""

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from rulkit.files import locked, replacing

log = logging.getLogger(__name__)


class Row(NamedTuple):
    """What is kept of one snapshot."""

    values: np.ndarray
    gauges: np.ndarray
    """``(channels, gauges)``"""
    operating: Mapping[str, float]


@dataclass
class Rows:
    """The snapshots of one run that have been looked at, by their stamps."""

    path: Path | None = None
    code: str = ""
    """A digest of the code that made them."""
    names: tuple[str, ...] = ()
    measured: dict[str, Row] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    """Why each of these snapshots has no row."""

    def save(self, stamps: list[str]) -> None:
        """Store the rows of these snapshots. A cache that cannot be written only costs time."""
        kept = {stamp: self.measured[stamp] for stamp in stamps if stamp in self.measured}
        if not (self.path and kept):
            return
        values, gauges, operating = zip(*kept.values(), strict=True)
        about = json.dumps([self.code, self.names, [*kept], operating, self.broken], default=float)
        arrays = {"values": values, "gauges": gauges, "about": bytearray(about, "ascii")}
        try:
            with replacing(self.path) as scratch:
                scratch.write_bytes(save({name: np.array(each) for name, each in arrays.items()}))
        except OSError as error:
            log.warning("%s: the cache cannot be written: %s", self.path.parent, error.strerror)
            self.path = None


def _load(path: Path, code: str) -> Rows:
    """An absent, damaged or outdated file is an empty one."""
    with suppress(OSError, SafetensorError, KeyError, ValueError):
        arrays = load(path.read_bytes())
        made_by, names, stamps, operating, broken = json.loads(arrays["about"].tobytes())
        if made_by == code:
            rows = map(Row, arrays["values"], arrays["gauges"], operating)
            return Rows(path, code, tuple(names), dict(zip(stamps, rows, strict=True)), broken)
    return Rows(path, code)


@contextmanager
def cached_rows(
    cache_dir: str | Path | None, key: str, code: str, wait: bool
) -> Iterator[Rows | None]:
    """Hold one entry against other processes. Unless told to wait, yield None if it is held."""
    if cache_dir is None:
        yield Rows()
        return
    name = hashlib.sha256(key.encode()).hexdigest()
    path = Path(cache_dir, "features", f"{name}.safetensors").expanduser()
    with locked(path.with_suffix(".lock"), wait) as free:
        yield _load(path, code) if free else None
