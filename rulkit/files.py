"""Where files are cached, and writing them so that a reader never sees half of one."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

OUTPUT_STARTS = (
    *(b"model,bearing,age_s,", b"bearing,status,reason,last_seen,"),
    *(b'{\n "rulkit_summary"', b"<!DOCTYPE html>"),
)


def is_output(path: Path) -> bool:
    """Whether this is a file of predictions, a summary or a page, and so no input."""
    with path.open("rb") as file:
        return file.read(64).startswith(OUTPUT_STARTS)


def cache_folder(given: str | Path | None = None) -> Path:
    """Return the folder given, or else the user's cache folder."""
    return user_cache_path("rulkit") if given is None else Path(str(given)).expanduser().absolute()


def cache_file(cache_dir: str | Path | None, kind: str, key: str, suffix: str) -> Path | None:
    """Return where the cache keeps the entry of this kind and key, or None without a cache."""
    if cache_dir is None:
        return None
    name = hashlib.sha256(ascii(key).encode()).hexdigest()
    return Path(cache_dir, kind, name + suffix).expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes ``path`` if the block finishes, and vanishes otherwise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[bool]:
    """Keep other processes from doing the same work. Unless told to wait, yield False if one is.

    The system drops the lock when its holder dies. Where it has no such locks, none is taken:
    one of our own could outlive a killed job, and :func:`replacing` is safe without.
    """
    with ExitStack() as stack:
        free = True
        try:
            import fcntl

            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("ab"))
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            free = False
        except (ImportError, OSError):
            pass
        yield free
