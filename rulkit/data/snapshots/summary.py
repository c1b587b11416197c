"""What the forms of the bearings' usual files tell of their snapshots."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from rulkit.core import Channel, units
from rulkit.core.names import split_unit
from rulkit.core.roles import OPERATING, VIBRATION
from rulkit.data.description import Column, Description
from rulkit.data.snapshots.columns import NOT_LISTED, labels
from rulkit.data.snapshots.form import Form

log = logging.getLogger(__name__)


def run_fields(form: Form, stated: Description, is_listed: bool) -> dict[str, Any]:
    """Return the fields of a ``Run`` that say what its columns are, and warn of doubtful ones."""
    ignored = {}
    readings = form.operating_data.values()
    for heading, column in zip(labels(form.known.header), form.columns, strict=True):
        if column.role not in (VIBRATION, *OPERATING):
            ignored[heading] = column.reason
            if column.role == "feature":
                log.warning("The column %s is left out, as %s", heading, column.reason)
    scaled_unit = units.canonical(stated.unit or "")
    return {
        "channels": tuple(
            Channel(
                channel.name, channel.unit if stated.scale in (None, 1) else scaled_unit, is_listed
            )
            for channel in form.channels
        ),
        "units": {one.name: one.unit for one in readings if one.unit},
        "roles": {one.name: one.role for one in readings},
        "ignored": ignored,
    }


def fingerprint(form: Form, stated: Description) -> str:
    """Return all that decides how files of this form are read, and which of them are refused."""
    length = round(8 * math.log2(form.length))  # Lengths may differ a little.
    spelling = stated.decimal, stated.delimiter, stated.header_line, stated.waveform, stated.scale
    return repr((spelling, form.columns, form.places, form.channels, length, form.rate))


def common_description(forms: Collection[Form]) -> Description:
    """Return what was worked out from these files, as far as they agree."""
    found: dict[str, set[Column]] = defaultdict(set)
    for form in forms:
        for heading, column in zip(labels(form.known.header), form.columns, strict=True):
            # Only a unit in the heading goes into the description. One that is stated elsewhere may
            # differ between files, so it is read from each file.
            unit = split_unit(heading)[1] or None
            reason = column.reason
            if column.unit and not unit:
                reason = f"{reason}; it is read in {column.unit}"
            if column.reason != NOT_LISTED:
                found[heading].add(Column(column.role, unit, reason=reason))
    columns = {heading: seen.pop() for heading, seen in found.items() if len(seen) == 1}
    waveforms = {form.known.waveform for form in forms}
    return Description(waveform=waveforms.pop() if len(waveforms) == 1 else None, columns=columns)
