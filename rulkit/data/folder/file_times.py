"""The times that files state inside, for those whose names hold none."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import numpy as np

from rulkit.data.description import Description
from rulkit.errors import InputError
from rulkit.files import replacing
from rulkit.io.disk import stamps
from rulkit.io.formats import open_recording
from rulkit.io.recording import Recording
from rulkit.io.times import Times, parse_times, unix_seconds

_PROBED = 5


def stated_times(
    folder: Path, files: list[str], stated: Description, cache_dir: str | None
) -> Times | None:
    """Return the times inside the files, if those tell most of them apart.

    Every file is read, unless the first few state no time. The cache keeps the answers.
    """
    name = sha256(bytes(folder)).hexdigest()
    cache = cache_dir and Path(cache_dir, "times", name).expanduser()
    known: dict[str, str] = {}
    found: dict[str, str] = {}
    with suppress(OSError, ValueError):
        known = json.loads(cache.read_bytes()) if cache else {}
    for file, stamp in zip(files, stamps(folder, files), strict=True):
        if len(found) == _PROBED and not any(found.values()):
            return None
        found[stamp] = known.get(stamp, "")
        with suppress(InputError):
            found[stamp] = found[stamp] or _start(open_recording(folder / file, stated))
    if cache and found != known:
        with suppress(OSError), replacing(cache) as scratch:
            scratch.write_text(json.dumps(found))
    if 2 * len(set(found.values()) - {""}) <= len(files):
        return None
    return parse_times(list(found.values()), stated.time.day_first, None, folder, stated.time.zone)


def _start(recording: Recording) -> str:
    """Return the time in a file's titles, or else the first in a column of dates or Unix times."""
    firsts = np.array([values[0] for values in recording.arrays if len(values)])
    seconds = np.fmax.reduce(unix_seconds(firsts), initial=0)
    return recording.stated.time or (
        str(np.datetime64(int(1e3 * seconds), "ms")) if seconds else ""
    )
