"""The times that files state inside, for those whose names hold none."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from rulkit.data.description import Description
from rulkit.data.snapshots.file import spelling_of
from rulkit.errors import InputError
from rulkit.files import replacing
from rulkit.io.disk import stamps
from rulkit.io.formats import open_recording
from rulkit.io.times import Times, parse_times

_PROBED = 5


def stated_times(
    folder: Path, files: list[str], description: Description, cache_dir: str | None
) -> Times | None:
    """Return the times inside the files, if those tell most of them apart.

    Every file is read, unless the first few state no time. The cache keeps the answers.
    """
    name = hashlib.sha256(bytes(folder)).hexdigest()[:32]
    cache = cache_dir and Path(cache_dir, "times", f"{name}.json").expanduser()
    known: dict[str, str] = {}
    with suppress(OSError, ValueError):
        known = json.loads(cache.read_bytes()) if cache else {}
    found, stamped = dict[str, str](), stamps(folder, files)
    for count, (file, stamp) in enumerate(zip(files, stamped, strict=True)):
        if count == _PROBED and not any(found.values()):
            return None
        with suppress(InputError):
            found[stamp] = (
                known.get(stamp)
                or open_recording(folder / file, spelling_of(description)).stated.time
            )
    if cache and found != known:
        with suppress(OSError), replacing(cache) as scratch:
            scratch.write_text(json.dumps(found))
    if 2 * len(set(found.values()) - {""}) <= len(files):
        return None
    time = description.time
    return parse_times(list(map(found.get, stamped)), time.day_first, None, folder, time.zone)
