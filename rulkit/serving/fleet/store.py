"""The SQLite file in which the daily job remembers. docs/monitoring.md describes its format."""

import glob
import json
import logging
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from rulkit.errors import InputError
from rulkit.serving.fleet.readings import Columns, merged, taken

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"rulk")
TABLES = {
    "documents": "name TEXT PRIMARY KEY, json TEXT",
    "readings": "position INTEGER, first REAL, last REAL, keys BLOB, fingerprints BLOB, data BLOB,"
    " PRIMARY KEY (position, last)",
    "checkpoints": "position INTEGER, start REAL, last REAL, inputs TEXT, history BLOB, state BLOB,"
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
_BLOCKS_TO_JOIN = """
    SELECT rowid, last FROM readings WHERE position = ?1 AND (last >= ?2 OR (
        length(keys) < ?3 AND last = (SELECT max(last) FROM readings WHERE position = ?1)
    )) ORDER BY last"""
"""The blocks that end at or after a key, and the last block if it is small."""


@dataclass
class Store:
    """An open store, inside the transaction of one run. Get one from :func:`open_store`."""

    database: sqlite3.Connection
    path: Path | None
    """None if nothing is kept after the run."""

    def document(self, name: str) -> Any:
        """Return the JSON value of this name, or None."""
        row = self.database.execute("SELECT json FROM documents WHERE name = ?", [name]).fetchone()
        return row and json.loads(row[0])

    def save_document(self, name: str, value: Any) -> None:
        text = json.dumps(value, default=vars)
        self.database.execute("REPLACE INTO documents VALUES (?, ?)", [name, text])

    def index(self, position: int, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys and the fingerprints of the blocks that reach between two keys."""
        blocks = self._overlapping("keys, fingerprints", position, low, high).fetchall()
        keys, fingerprints = (b"".join(block[part] for block in blocks) for part in (0, 1))
        return np.frombuffer(keys, "<f8"), np.frombuffer(fingerprints, "<u8")

    def blocks(self, position: int, after: float, until: float = math.inf) -> Iterator[Columns]:
        """Yield the rows whose keys lie above ``after`` and up to ``until``, a block at a time."""
        for (data,) in self._overlapping("data", position, math.nextafter(after, math.inf), until):
            block = load(data)
            first, stop = np.searchsorted(block["key"], [after, until], "right")
            if first < stop:
                yield taken(block, slice(first, stop))

    def add(self, position: int, rows: Columns) -> None:
        """Merge rows into the stored ones. A late or corrected row voids later checkpoints."""
        keys, execute = rows["key"], self.database.execute
        execute("DELETE FROM checkpoints WHERE position = ? AND last >= ?", [position, keys[0]])
        blocks = execute(_BLOCKS_TO_JOIN, [position, keys[0], 8 * SMALL_BLOCK_ROWS]).fetchall()
        if not blocks:
            self._insert(position, rows)
            return
        cuts = np.searchsorted(keys, [last for _, last in blocks[:-1]], "right")
        for (row_id, _), (start, stop) in zip(blocks, pairwise([0, *cuts, len(keys)]), strict=True):
            if start < stop:
                old = load(
                    execute("SELECT data FROM readings WHERE rowid = ?", [row_id]).fetchone()[0]
                )
                execute("DELETE FROM readings WHERE rowid = ?", [row_id])
                self._insert(position, merged(old, taken(rows, slice(start, stop))))

    def forget(self, position: int) -> None:
        for table in ("readings", "checkpoints"):
            self.database.execute(f"DELETE FROM {table} WHERE position = ?", [position])

    def checkpoint(self, position: int, start: float) -> tuple[float, str, bytes, bytes] | None:
        """Return how far a life was judged, a digest of the inputs, its history and its state."""
        query = "SELECT last, inputs, history, state FROM checkpoints WHERE position=? AND start=?"
        return self.database.execute(query, [position, start]).fetchone()

    def save_checkpoint(self, position: int, start: float, *checkpoint: Any) -> None:
        query = "REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?)"
        self.database.execute(query, [position, start, *checkpoint])

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo the block's changes if its input is refused."""
        self.database.execute("SAVEPOINT bearing")
        try:
            yield
        except InputError:
            self.database.execute("ROLLBACK TO bearing")
            raise
        self.database.execute("RELEASE bearing")

    def switch_to(self, names: set[str]) -> bool:
        """Become the store of the plant that has these bearings, and say if that is another.

        That is this one, or one that was set aside and has more of them, or else an empty one.
        So the ordinary export gets its history back after a stray or half-written one.
        """
        known = self._names()
        if not known or names <= known:
            return False
        best, most = None, len(known & names)
        for path in self._set_aside():
            with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as database:
                if (shared := len(Store(database, path)._names() & names)) > most:
                    best, most = path, shared
        if most and not best:
            return False
        if self.path:
            kept = self.path.with_stem(
                f"{self.path.stem} until {datetime.now():%Y-%m-%d %H%M%S.%f}"
            )
            with closing(sqlite3.connect(self.path)) as reader:
                reader.execute("VACUUM INTO ?", [str(kept)])
            log.warning("%s is for other bearings, so it is kept as %s", self.path, kept.name)
        for table in TABLES:
            self.database.execute(f"DELETE FROM {table}")
        if best:
            self.database.execute("ATTACH ? AS earlier", [str(best)])
            for table in TABLES:
                self.database.execute(f"INSERT INTO {table} SELECT * FROM earlier.{table}")
            log.warning("%s has these bearings, so its history is taken up again", best.name)
        return True

    def _set_aside(self) -> list[Path]:
        """The stores that this one has taken the place of, the newest first."""
        if not self.path:
            return []
        pattern = f"{glob.escape(self.path.stem)} until *{self.path.suffix}"
        return sorted(self.path.parent.glob(pattern), reverse=True)

    def _names(self) -> set[str]:
        positions = self.document("positions") or []
        lives = (facts for position in positions for _, facts in position["lives"])
        return {item["name"] for item in (*positions, *lives)}

    def _insert(self, position: int, rows: Columns) -> None:
        size = max(SMALL_BLOCK_ROWS, LARGEST_BLOCK_CELLS // len(rows))
        for start in range(0, len(rows["key"]), size):
            block = taken(rows, slice(start, start + size))
            keys, fingerprints = block["key"], block["fingerprint"]
            self.database.execute(
                "INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?)",
                [position, *keys[[0, -1]], keys.tobytes(), fingerprints.tobytes(), packed(block)],
            )

    def _overlapping(self, columns: str, position: int, low: float, high: float) -> sqlite3.Cursor:
        where = "position = ? AND last >= ? AND first <= ? ORDER BY last"
        query = f"SELECT {columns} FROM readings WHERE {where}"
        return self.database.execute(query, [position, low, high])


def packed(arrays: Columns) -> bytes:
    """Return arrays in the safetensors format, which takes only contiguous ones."""
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


@contextmanager
def open_store(path: str | Path | None, read_only: bool = False) -> Iterator[Store]:
    """Open or create a store. What the block does to it is kept only if the block finishes.

    Without a path the store is a temporary one, and with ``read_only`` a temporary copy.
    """
    path = Path(path).expanduser() if path else None
    kept = None if read_only else path
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(kept or "", WAIT_S, isolation_level=None)) as database:
            if read_only and path and path.exists():
                with closing(sqlite3.connect(path, WAIT_S)) as original:
                    original.backup(database)
            database.executescript(_SETTINGS)
            database.execute("BEGIN IMMEDIATE")
            _check_format(database, path)
            yield Store(database, kept)
            if kept:
                database.execute("COMMIT")
    except (sqlite3.DatabaseError, SafetensorError) as error:
        name = path or "the temporary folder"
        raise InputError(f"{name}: the store cannot be used, and is unchanged: {error}") from None


def _check_format(database: sqlite3.Connection, path: Path | None) -> None:
    """Give an empty file its tables, and refuse any file but a store of a known version."""
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables:
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        for table, columns in TABLES.items():
            database.execute(f"CREATE TABLE {table} ({columns})")
    elif application != APPLICATION_ID:
        raise InputError(f"{path}: is a database, but no rulkit store; name another file")
    elif version > FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {version}, and this rulkit reads up to {FORMAT_VERSION};"
            " upgrade"
        )
