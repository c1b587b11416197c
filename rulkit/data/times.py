"""Dates and times, in file names and in cells, as seconds since 1970."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from rulkit.errors import InputError

_YEAR = r"(?:19|20)\d\d"
_SEP = r"[-_./ ]"
TIMESTAMP = re.compile(
    rf"""(?<!\d)(?:
        (?P<year>{_YEAR})(?P<sep>{_SEP})?(?P<month>(?(sep)\d\d?|\d\d))(?(sep){_SEP})
        (?P<day>(?(sep)\d\d?|\d\d))
      | (?P<first>\d\d?){_SEP}(?P<second>\d\d?){_SEP}(?P<last_year>{_YEAR})
    )(?P<clock>
        [-_.,T ]{{0,3}}(?P<h>\d\d|\d(?=[-_.:h]))[-_.:h ]?(?P<m>\d\d)
        (?:[-_.:m ]?(?P<s>\d\d)(?P<fraction>[.,]\d+|\d{{3}}|\d{{6}})?)?
        (?:[_ ]?(?P<half>[AP]M)(?![a-z]))?
        (?:[ ]?(?:Z|UTC|(?P<offset>\+\d\d(?::?\d\d)?|-\d\d:\d\d)))?
    )?(?!\d)""",
    re.VERBOSE | re.IGNORECASE,
)
_MONTH_NAME_FORMATS = [
    date + clock
    for date in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
    for clock in (" %H:%M:%S", " %H:%M", "")
]


def _seconds(moment: datetime) -> float:
    """Times without a zone are taken as they stand, whatever the computer's own zone."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def formatted_seconds(text: str, time_format: str) -> float:
    """Return NaN if the text does not have this ``strptime`` format."""
    try:
        return _seconds(datetime.strptime(text, time_format))
    except (ValueError, re.error):
        return math.nan


def unix_seconds(number: float) -> float:
    """Read seconds, or their thousandths down to nanoseconds, from 2001 to 2065; else NaN."""
    return next((number / 1e3**i for i in range(4) if 1e9 <= number / 1e3**i < 3e9), math.nan)


def _matched_seconds(match: re.Match[str] | None, day_first: bool) -> float:
    if match is None:
        return math.nan
    day, month = match.group("first", "second") if day_first else match.group("second", "first")
    date = match["year"] or match["last_year"], match["month"] or month, match["day"] or day
    hour, minute, second = (int(part or 0) for part in match.group("h", "m", "s"))
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    try:
        moment = datetime(int(date[0]), int(date[1]), int(date[2]), hour, minute, second)
    except ValueError:
        return math.nan
    zone = (match["offset"] or "+00").replace(":", "").ljust(5, "0")
    offset = int(zone[0] + "1") * (3600 * int(zone[1:3]) + 60 * int(zone[3:]))
    return _seconds(moment) + float("0." + (match["fraction"] or "0").lstrip(".,")) - offset


def matched_seconds(
    matches: Sequence[re.Match[str] | None], day_first: bool | None, where: object
) -> np.ndarray:
    """Convert matches of ``TIMESTAMP``, with NaN for those that are no dates.

    Dates that end in the year are read in the one order of day and month that fits them all.
    """
    seconds = np.array([_matched_seconds(match, day_first is not False) for match in matches])
    if day_first is not None or not any(match and match["first"] for match in matches):
        return seconds
    other = np.array([_matched_seconds(match, False) for match in matches])
    if np.array_equal(seconds, other, equal_nan=True):
        return seconds
    fits, other_fits = np.isfinite(seconds), np.isfinite(other)
    if (fits & ~other_fits).any() != (other_fits & ~fits).any():
        return seconds if fits.sum() > other_fits.sum() else other
    doubtful = matches[np.flatnonzero((seconds != other) & (fits | other_fits))[0]]
    raise InputError(
        f"{where}: {doubtful and doubtful[0]} may start with the day or the month;"
        " pass data.day_first=true or data.day_first=false"
    )


def _plain_seconds(text: str) -> float:
    if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}|\d{16}|\d{19}", text):
        return unix_seconds(float(text))
    try:
        return _seconds(datetime.fromisoformat(text))
    except ValueError:
        if not re.search(r"[A-Za-z]{3}", text):
            return math.nan
    times = (formatted_seconds(text, time_format) for time_format in _MONTH_NAME_FORMATS)
    return next((time for time in times if not math.isnan(time)), math.nan)


def cell_seconds(
    cells: Sequence[str], day_first: bool | None, time_format: str | None, where: object
) -> np.ndarray:
    """Convert cells that each hold one moment, with NaN for those that do not.

    >>> cell_seconds(["1970-01-02T00:00:00+01:00", "13/01/1970 0:00", "soon"], None, None, "")
    array([  82800., 1036800.,      nan])
    """
    if time_format:
        return np.array([formatted_seconds(cell, time_format) for cell in cells])
    seconds = np.array([_plain_seconds(cell) for cell in cells])
    rest = np.flatnonzero(np.isnan(seconds))
    matches = [TIMESTAMP.fullmatch(cells[row]) for row in rest.tolist()]
    seconds[rest] = matched_seconds(matches, day_first, where)
    return seconds


def ages_since(
    seconds: np.ndarray, start: float | None, interval_s: float | None, where: object
) -> np.ndarray:
    """Turn increasing times into ages, from ``start`` or else from one interval before the first.

    The interval defaults to the first gap, which later snapshots cannot change. Methods divide
    by age, so a snapshot at the very start is given one second.

    >>> ages_since(np.array([100.0, 110.0, 150.0]), None, None, "")
    array([10., 20., 60.])
    >>> ages_since(np.array([100.0, 110.0, 150.0]), 100.0, None, "")
    array([ 1., 10., 50.])
    """
    if start is None:
        if interval_s is None and len(seconds) == 1:
            raise InputError(f"{where}: one snapshot gives no age; set a start, or data.interval_s")
        return seconds - seconds[0] + (interval_s or seconds[1] - seconds[0])
    ages = seconds - start
    if ages[0] < 0:
        raise InputError(f"{where}: the first snapshot is {-ages[0]:g} s before the life's start")
    if ages[0] == 0:
        ages[0] = min(1.0, ages[1] / 2) if len(ages) > 1 else 1.0
    return ages
