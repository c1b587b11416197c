"""What a bearing's usual file tells of all its snapshots."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rulkit.core import Channel, units
from rulkit.core.names import split_unit
from rulkit.data.description import Column, Description
from rulkit.data.snapshots.columns import NOT_LISTED, label
from rulkit.data.snapshots.file import File, spelling_of

log = logging.getLogger(__name__)


def scaled_channels(file: File) -> tuple[Channel, ...]:
    """Return the channels, with the units that they have after ``scale``."""
    stated, is_listed = file.settings.description, bool(file.settings.channels)
    channels = [replace(channel, placed=is_listed) for channel in file.channels]
    if stated.scale not in (None, 1):
        channels = [replace(c, unit=units.canonical(stated.unit or "")) for c in channels]
    return tuple(channels)


def ignored(file: File) -> dict[str, str]:
    """Return why each other column is left out, and warn of those that may be vibration."""
    reasons = {}
    for place, column in enumerate(file.columns):
        if place not in file.places + file.operating:
            heading = label(file.recording.signals[place], place)
            reasons[heading] = str(column.reason)
            if column.role == "feature":
                log.warning("The column %s is left out, as %s", heading, column.reason)
    return reasons


def fingerprint(file: File) -> str:
    """Return all that decides how the bearing's files are read, and which of them are refused."""
    stated, length = file.settings.description, round(8 * math.log2(file.length))
    operating = [*file.operating_data, *(bool(file.columns[i].inverted) for i in file.operating)]
    return repr(
        (
            spelling_of(stated),
            stated.scale,
            file.places,
            file.channels,
            operating,
            length,
            file.rate,
        )
    )


def common_description(files: Sequence[File]) -> Description:
    """Return what was worked out from these files, as far as they agree."""
    meanings: dict[str, list[Column]] = defaultdict(list)
    for file in files:
        channel_units = dict(zip(file.places, (c.unit for c in file.channels), strict=True))
        for place, column in enumerate(file.columns):
            heading = label(file.recording.signals[place], place)
            # Only a unit in the heading goes into the description. One that is stated elsewhere may
            # differ between files, so it is read from each file.
            unit, reason = split_unit(heading)[1] or None, column.reason
            if not unit and channel_units.get(place):
                reason = f"{reason}; it is read in {channel_units[place]}"
            meanings[heading].append(replace(column, unit=unit, reason=reason))
    columns = {}
    for heading, found in meanings.items():
        # Where bearings share files, each lists only its own channels. Take the role from the
        # bearing that lists this one.
        found = [column for column in found if column.reason != NOT_LISTED.reason] or found
        if len({column.role for column in found}) == 1:
            columns[heading] = found[0]
    texts = {
        (recording.layout.delimiter, recording.layout.decimal, recording.waveform)
        if recording.layout
        else (None, None, None)
        for recording in (file.recording for file in files)
    }
    delimiter, decimal, waveform = texts.pop() if len(texts) == 1 else (None, None, None)
    return Description(delimiter, decimal, waveform=waveform, columns=columns)
