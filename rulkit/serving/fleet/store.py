"""The SQLite file in which the daily job remembers. Its ``user_version`` is the format version.

``documents`` holds the description, the positions and what the last two runs reported, packed as in
a saved model. ``readings`` holds blocks of rows as safetensors arrays. ``checkpoints`` holds each
life's model state, status changes and chart rows, and is rebuilt when the model or rulkit changes.
"""

import glob
import logging
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from rulkit.errors import InputError
from rulkit.serving import storage
from rulkit.serving.fleet.readings import Columns, joined, merged, taken

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
TABLES = {
    "documents": "name TEXT PRIMARY KEY, content BLOB",
    "readings": "position TEXT, last REAL, count INTEGER, fingerprints BLOB, data BLOB,"
    " PRIMARY KEY (position, last, count)",
    "checkpoints": "position TEXT, start REAL, last REAL, inputs TEXT, history BLOB, state BLOB,"
    " PRIMARY KEY (position, start)",
}
SMALL_BLOCK_ROWS = 128
"""New rows join the last block until it has this many, so that a run rewrites little."""
LARGEST_BLOCK_CELLS = 1 << 19
"""A method is given one block at a time, which bounds the memory that a long history takes."""
WAIT_S = 3600
"""How long a job waits for another one that is using the store."""
_SETTINGS = "PRAGMA page_size = 16384; PRAGMA cache_size = -131072; PRAGMA secure_delete = OFF"
"""Large pages suit blocks of rows, and a cache of 128 MB lets a run wait for the disk only once."""


@dataclass
class Store:
    """An open store, inside the transaction of one run. Get one from :func:`open_store`."""

    database: sqlite3.Connection
    path: Path | None
    """None if nothing is kept after the run."""

    def document(self, name: str, default: Any) -> Any:
        """Return the value that was saved under this name."""
        row = self._run("SELECT content FROM documents WHERE name = ?", name).fetchone()
        return storage.loads(row[0]) if row else default

    def save_document(self, name: str, value: Any) -> None:
        """Keep a value under a name."""
        self._run("REPLACE INTO documents VALUES (?, ?)", name, storage.dumps(value))

    def row_count(self, position: str) -> int:
        """Count a position's rows."""
        query = "SELECT sum(count) FROM readings WHERE position = ?"
        return self._run(query, position).fetchone()[0]

    def fingerprints(self, position: str, first_key: float) -> np.ndarray:
        """Return those of the snapshots from a key on, and perhaps of a few before."""
        query = "SELECT fingerprints FROM readings WHERE position = ? AND last >= ?"
        return np.frombuffer(b"".join(row[0] for row in self._run(query, position, first_key)))

    def blocks(self, position: str, after: float, until: float = math.inf) -> Iterator[Columns]:
        """Yield the rows whose keys lie above ``after`` and up to ``until``, a block at a time."""
        query = "SELECT data FROM readings WHERE position = ? AND last > ? ORDER BY last"
        for (data,) in self._run(query, position, after):
            block = load(data)
            first, stop = block["key"].searchsorted([after, until], "right")
            if first >= stop:
                break
            yield taken(block, slice(first, stop))

    def add(self, position: str, rows: Columns) -> None:
        """Merge rows into the stored ones. A late or corrected row voids later checkpoints."""
        touched = "FROM readings WHERE position = ? AND (last >= ? OR count < ?)"
        bounds = position, rows["key"][0], SMALL_BLOCK_ROWS
        if stored := joined([load(row[0]) for row in self._run(f"SELECT data {touched}", *bounds)]):
            rows, changed = merged(stored, rows)
            self._run(f"DELETE {touched}", *bounds)
            self._run("DELETE FROM checkpoints WHERE position = ? AND last >= ?", position, changed)
        size = max(SMALL_BLOCK_ROWS, LARGEST_BLOCK_CELLS // len(rows))
        for start in range(0, len(rows["key"]), size):
            block = taken(rows, slice(start, start + size))
            keys = block["key"]
            fingerprints = bytes(block.get("fingerprint", b""))
            query = "INSERT INTO readings VALUES (?, ?, ?, ?, ?)"
            self._run(query, position, keys[-1], len(keys), fingerprints, packed(block))

    def forget(self, position: str) -> None:
        """Delete a position's rows, and all that was judged from them."""
        for table in ("readings", "checkpoints"):
            self._run(f"DELETE FROM {table} WHERE position = ?", position)

    def checkpoint(self, position: str, start: float, end: float, inputs: str) -> Any:
        """Return a life's history and state, if they came from these inputs and no later row."""
        query = (
            "SELECT history, state FROM checkpoints"
            " WHERE position = ? AND start = ? AND last <= ? AND inputs = ?"
        )
        return self._run(query, position, start, end, inputs).fetchone()

    def save_checkpoint(self, *row: Any) -> None:
        """Write a row of the table ``checkpoints``."""
        self._run("REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?)", *row)

    def switch_to(self, names: set[str]) -> bool:
        """Become the store of the plant that has these bearings, and say if that is another.

        This one is then kept under another name. The one that was last set aside comes back if
        it has more of them, so the ordinary export gets its history back after a half-written one.
        """
        path = self.path
        stored = self.document("names", set())
        if not (stored and names - stored):
            return False
        aside = path.parent.glob(f"{glob.escape(path.stem)} until *{path.suffix}") if path else ()
        with open_store(earlier := max(aside, default=None), read_only=True) as other:
            is_back = len(other.document("names", set()) & names) > len(stored & names)
        if stored & names and not is_back:
            return False
        if path:
            kept = path.with_stem(f"{path.stem} until {datetime.now():%Y-%m-%d %H%M%S.%f}")
            with closing(sqlite3.connect(path)) as reader:
                reader.execute("VACUUM INTO ?", [str(kept)])
            log.warning("%s is for other bearings, so it is kept as %s", path, kept.name)
        if is_back:
            self._run("ATTACH ? AS earlier", str(earlier))
        for table in TABLES:
            self._run(f"DELETE FROM {table}")
            if is_back:
                self._run(f"INSERT INTO {table} SELECT * FROM earlier.{table}")
        return True

    def _run(self, query: str, *parameters: Any) -> sqlite3.Cursor:
        return self.database.execute(query, parameters)


def packed(arrays: Columns) -> bytes:
    """Return arrays in the safetensors format, which takes only contiguous ones."""
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


@contextmanager
def open_store(path: str | Path | None, read_only: bool = False) -> Iterator[Store]:
    """Open or create a store. What the block does to it is kept only if the block finishes.

    Without a path the store is a temporary one. With ``read_only``, nothing is kept.
    """
    file = Path(path).expanduser() if path else None
    if file and not read_only:
        file.parent.mkdir(parents=True, exist_ok=True)
    elif file and not file.exists():
        file = None
    try:
        with closing(sqlite3.connect(file or "", WAIT_S, isolation_level=None)) as database:
            database.executescript(f"{_SETTINGS}; BEGIN IMMEDIATE")
            _check_format(database, file)
            store = Store(database, None if read_only else file)
            yield store
            if store.path:
                database.commit()
    except (sqlite3.DatabaseError, SafetensorError) as error:
        name = path or "the temporary folder"
        raise InputError(f"{name}: the store cannot be used, and is unchanged: {error}") from None


def _check_format(database: sqlite3.Connection, path: Path | None) -> None:
    """Give an empty file its tables, and refuse any file but a store of a known version."""
    if not any(database.execute("SELECT name FROM sqlite_master")):
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        for table, columns in TABLES.items():
            database.execute(f"CREATE TABLE {table} ({columns})")
    elif (FORMAT_VERSION,) not in database.execute("PRAGMA user_version"):
        raise InputError(f"{path}: is no rulkit store, or needs an upgrade of rulkit")
