"""Features in memory and on disk: a file per run and feature set, and a row per snapshot."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from rulkit.files import replacing

log = logging.getLogger(__name__)


class Rows:
    """What has been measured of a run: named arrays with a row for each of its snapshots."""

    names: tuple[str, ...] = ()
    """The names of the features."""

    def __init__(self, stamps: Sequence[str]) -> None:
        self.stamps = stamps
        self.is_measured = np.zeros(len(stamps), bool)
        self.arrays: dict[str, np.ndarray] = {}

    def put(self, index: int | np.ndarray, values: Mapping[str, Any]) -> None:
        """Fill the row of one snapshot, or the rows of several."""
        self.is_measured[index] = True
        for key, value in values.items():
            if key not in self.arrays:
                row_shape = np.shape(value)[np.ndim(index) :]
                self.arrays[key] = np.full((len(self.stamps), *row_shape), np.nan)
            self.arrays[key][index] = value

    def measured(self) -> dict[str, np.ndarray]:
        """Return the arrays without the rows that have not been filled."""
        return {key: array[self.is_measured] for key, array in self.arrays.items()}

    def save(self, path: Path, code: str) -> None:
        """Store the rows with a digest of the code that made them. A failure only costs time."""
        stamps = list(compress(self.stamps, self.is_measured))
        about = json.dumps([code, self.names, list(self.arrays), stamps]).encode()
        try:
            with replacing(path) as scratch:
                scratch.write_bytes(save(self.measured() | {"": np.frombuffer(about, np.uint8)}))
        except OSError as error:
            log.warning("%s: the cache cannot be written: %s", path.parent, error.strerror)

    def load(self, path: Path, code: str) -> None:
        """Take the stored rows whose stamps still hold. A damaged or outdated file has none."""
        with suppress(OSError, SafetensorError, KeyError, ValueError):
            arrays = load(path.read_bytes())
            made_by, names, keys, stamps = json.loads(arrays[""].tobytes())
            _, ours, theirs = np.intersect1d(self.stamps, stamps, return_indices=True)
            if made_by == code and len(ours):
                self.names = tuple(names)
                self.put(ours, {key: arrays[key][theirs] for key in keys})
