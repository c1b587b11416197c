"""Digests of a user's feature set and reader, so that no cached row outlives an edit."""

import hashlib
import inspect
import io
import pickle
import uuid
from functools import lru_cache
from typing import Any

from torch import Tensor

from rulkit.core.digests import code_digest, file_digest
from rulkit.core.registry import is_ours


def users_code(thing: Any) -> str:
    """Digest what defines a user's feature set or ``read``. It is empty for ours."""
    thing = inspect.unwrap(thing)
    thing = getattr(thing, "func", thing)  # Unwrap a functools.partial.
    thing = getattr(thing, "__self__", thing)  # For a bound method, take its object.
    definition: Any = thing if inspect.isfunction(thing) else type(thing)
    return "" if definition.__module__.startswith("rulkit.") else _digest(definition)


class _Fingerprinter(pickle.Pickler):
    """Its bytes are only ever hashed."""

    def persistent_id(self, value: Any) -> str | None:
        # A tensor's pickle holds its memory address, which differs from run to run.
        if isinstance(value, Tensor):
            return repr(value.tolist())
        if inspect.isfunction(value) or isinstance(value, type):
            return f"{value.__qualname__} {_digest(value)}"
        # A setting that names a file, such as a checkpoint, counts by that file.
        return file_digest(value) or None


def users_settings(features: Any) -> str:
    """Digest all that a user's feature set holds, since its ``repr`` may leave some out."""
    if is_ours(type(features)):
        return ""
    content = io.BytesIO()
    try:
        _Fingerprinter(content).dump(features.__getstate__())
    # These settings cannot be compared with earlier ones, so the cache must never match them.
    except (pickle.PicklingError, TypeError):
        return uuid.uuid4().hex
    return hashlib.sha256(content.getvalue()).hexdigest()


_digest = lru_cache(maxsize=256)(code_digest)
