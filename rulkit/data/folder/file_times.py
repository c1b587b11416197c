"""The times that files state inside, for those whose names hold none."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from rulkit.data.description import Description
from rulkit.errors import InputError
from rulkit.files import cache_file, replacing
from rulkit.io.disk import stamps
from rulkit.io.formats import open_recording
from rulkit.io.times import unix_seconds

_PROBED = 5


def stated_times(
    folder: Path, files: list[str], stated: Description, cache_dir: str | None
) -> list[str]:
    """Return the times inside the files, if those tell most of them apart.

    Every file is read, unless the first few state no time. The cache keeps the answers.
    """
    cache = cache_file(cache_dir, "times", str(folder), ".json")
    known: dict[str, str] = {}
    found: dict[str, str] = {}
    with suppress(OSError, ValueError):
        known = json.loads(cache.read_bytes()) if cache else {}
    for file, stamp in zip(files, stamps(folder, files), strict=True):
        if len(found) == _PROBED and not any(found.values()):
            return []
        found[stamp] = known.get(stamp) or _start(folder / file, stated)
    if cache and found != known:
        with suppress(OSError), replacing(cache) as scratch:
            scratch.write_text(json.dumps(found))
    if 2 * len(set(found.values()) - {""}) <= len(files):
        return []
    return list(found.values())


def _start(path: Path, stated: Description) -> str:
    """Return the time in a file's titles, or else the first in a column of dates or Unix times."""
    with suppress(InputError):  # It is reported when the file is read.
        recording = open_recording(path, stated)
        if recording.stated.time:
            return recording.stated.time
        firsts = np.array([values[0] for values in recording.arrays if len(values)])
        if seconds := np.fmax.reduce(unix_seconds(firsts), initial=0):
            return str(np.datetime64(int(1e3 * seconds), "ms"))
    return ""
