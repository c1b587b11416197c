"""Dates and times, in cells and in file names, as seconds since 1970."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from rulkit.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_MONTHS = "JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC"
_OTHER_MONTHS = {
    "JAN": "ENE|JÄN", "FEB": "FÉV", "MAR": "MÄR|MRZ|MRT", "APR": "AVR|ABR", "MAY": "MAI|MEI",
    "JUN": "JUIN", "JUL": "JUIL", "AUG": "AOÛ|AGO", "OCT": "OKT", "DEC": "DEZ|DÉC|DIC",
}  # fmt: skip
_ZONE_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2,
    "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7,
    "MDT": -6, "PST": -8, "PDT": -7, "CST": None, "IST": None,
}  # fmt: skip
"""None marks an abbreviation that several countries use."""
_YEAR, _SEP = r"(?:19|20)\d\d", r"[-_./ ]"


def _pattern(short_year: str = "(?!)", west: str = "(?!)") -> re.Pattern[str]:
    return re.compile(
        rf"""(?<!\d)(?:
            (?P<year>{_YEAR})(?P<sep>{_SEP})?
            (?:(?P<name>{_MONTHS})|(?P<month>(?(sep)\d\d?|\d\d)))(?(sep){_SEP})
            (?P<day>(?(sep)\d\d?|\d\d))
          | (?:(?P<first>\d\d?){_SEP}(?P<second>\d\d?){_SEP}
              | (?P<day_before>\d\d?){_SEP}{{0,2}}(?P<name_after>{_MONTHS}){_SEP}?
              | (?P<name_before>{_MONTHS}){_SEP}(?P<day_after>\d\d?),?{_SEP}
            )(?:(?P<last_year>{_YEAR})|(?P<short_year>{short_year}))
        )(?P<clock>
            [-_.,:T ]{{0,3}}(?P<h>\d\d|\d(?=[-_.:h]))(?:(?P<colon>:)|[-_.h ])?(?P<m>\d\d)
            (?:[-_.:m ]?(?P<s>\d\d)
              (?:(?P<fraction>[.,]\d+)|(?P<milli>\d{{3}})|(?P<micro>\d{{6}}))?)?
            (?:[_ ]?(?P<half>[AP]M)(?![a-z]))?
            (?:[ ]?(?P<zone>{"|".join(_ZONE_HOURS)})(?![a-z]))?
            (?:[ ]?(?P<offset>\+\d\d(?::?\d\d)?|-\d\d:\d\d|(?(colon)-\d\d(?:\d\d)?|{west})))?
        )?(?!\d)""",
        re.VERBOSE | re.IGNORECASE,
    )


TIMESTAMP = _pattern(west=r"-(?:0\d|1[0-2])[03]0")
_BEFORE_A_COUNT = _pattern()
_CELL = _pattern(r"\d\d(?!\d)", west=r"-\d{4}")
_DIRECTIVES = {
    "year": "%Y", "month": "%m", "day": "%d", "first": "{0}", "second": "{1}", "day_before": "%d",
    "name_after": "%b", "name_before": "%b", "day_after": "%d", "last_year": "%Y", "h": "%H",
    "m": "%M", "s": "%S", "fraction": "%.f", "half": "%p", "name": "%b", "short_year": "%y",
    "milli": "%3f", "micro": "%6f",
}  # fmt: skip
_RESPELLINGS = {
    r"\s+": " ",
    r"^ | $|^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? | ?(UHR|\[.*\]|\(.*\))$": "",
    r"([AP])\. ?M\.": "${1}M",
    r"(\d)(ST|ND|RD|TH)\b| AT\b| @": "$1",
    r"(\d\d),(\d+)([^\d:]|$)|(:\d\d:\d\d):(\d{3})$": "$1$4.$2$5$3",
    r"^(\d\d?:[\d:.]+(?: ?[AP]M)?),? (.{6,})": "$2 $1",
    r"(\d\d?:[\d:]+(?: [A-Z]+)?) (\d{4})$": "$2 $1",
    r"(\d{4})[年년] ?(\d+)[月월] ?(\d+)[日일]": "$1-$2-$3",
    r"^(\d{4}-\d\d-\d\d[T ]\d\d)$": "$1:00",
    **{rf"(?:{name}|{_OTHER_MONTHS.get(name, name)})\pL*\.?": name for name in _MONTHS.split("|")},
}
"""Turn the rarer spellings, in capitals, into those that the pattern knows."""
TIME_OF_DAY = r"(?i)(1899-12-3\d |1900-01-01 )?\d\d?:\d\d[\d:.,]*( ?[AP]M)?(Z|[-+][\d:]+)?"
"""A workbook keeps a time of day on the first day of its calendar."""
_EXCEL_1970 = 25569
_FROM_1899, _UNTIL_2100 = -2.3e9, 4.2e9


@dataclass(frozen=True)
class Times:
    """Moments as their clock showed them. NaN is a cell that holds none."""

    wall: np.ndarray
    offset: np.ndarray
    """The seconds by which that clock is ahead of UTC; NaN where it does not say."""
    day_first: bool | None = None
    """How dates that end in the year were read."""

    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> Times:
        return Times(self.wall[rows], self.offset[rows])

    @property
    def zoned(self) -> bool:
        return bool(np.isfinite(self.offset).any())

    @property
    def seconds(self) -> np.ndarray:
        """UTC if any has a zone, and else the wall clock."""
        return self.beside(self)

    def beside(self, others: Times) -> np.ndarray:
        """Return the seconds that compare with ``others.seconds``.

        A time without a zone is on the same clock as the nearest of the others.
        """
        if not others.zoned:
            return self.wall
        offset = self.offset
        if np.isnan(offset).any():
            known = others[np.isfinite(others.offset)]
            order = np.argsort(known.wall)
            nearest = np.interp(np.nan_to_num(self.wall), known.wall[order], np.arange(len(order)))
            offset = np.where(
                np.isnan(offset), known.offset[order[nearest.round().astype(int)]], offset
            )
        return self.wall - offset


def find_times(names: Sequence[str]) -> list[re.Match[str] | None]:
    """Find the time within each name. ``-0100`` is a zone, unless another name has ``-0101``."""
    matches = [TIMESTAMP.search(name) for name in names]
    if any(m and m["clock"] and re.match(r"-\d{4}", m.string[m.end() :]) for m in matches):
        return [_BEFORE_A_COUNT.search(name) for name in names]
    return matches


def unix_seconds(numbers: np.ndarray) -> np.ndarray:
    """Read seconds, or their thousandths down to nanoseconds, from 2001 to 2065; else NaN."""
    scaled = [numbers / 1e3**power for power in range(4)]
    return np.select([(s >= 1e9) & (s < 3e9) for s in scaled], scaled, np.nan)


def parse_times(
    cells: pl.Series | Sequence[str | None],
    day_first: bool | None = None,
    time_format: str | None = None,
    where: object = "",
    zone: str | None = None,
) -> Times:
    """Read typed times, Unix times, Excel's day numbers, and text in any mix of spellings.

    Dates that end in the year are read in the one order of day and month that fits them all.
    ``zone``, such as ``Europe/Berlin``, is that of the times that state none.

    >>> parse_times(["1970-01-02T00:00:00-0100", "13/01/1970 0:00", "soon"]).seconds
    array([  90000., 1040400.,      nan])
    """
    import polars as pl

    times = _read(pl.Series(cells, strict=False), day_first, time_format, where, zone)
    if zone:
        zoned = zone_offsets(times.wall, zone)
        times = replace(times, offset=np.where(np.isnan(times.offset), zoned, times.offset))
    return times if day_first is None else replace(times, day_first=day_first)


def zone_offsets(wall: np.ndarray, zone: str, second_pass: bool = False) -> np.ndarray:
    """Return the seconds by which a zone's clocks are ahead of UTC when they show these times.

    When summer time ends, they show one hour twice. ``second_pass`` chooses the later one.
    """
    import polars as pl

    shown = pl.Series(wall * 1e6).cast(pl.Datetime("us"), strict=False)
    moments = shown.dt.replace_time_zone(
        zone, ambiguous="latest" if second_pass else "earliest", non_existent="null"
    )
    return (wall - _epoch(moments)).round()


def _read(
    cells: pl.Series,
    day_first: bool | None,
    time_format: str | None,
    where: object,
    zone: str | None,
) -> Times:
    import polars as pl

    if cells.dtype in (pl.Datetime, pl.Date):
        if not getattr(cells.dtype, "time_zone", None):
            return Times(_epoch(cells), np.full(len(cells), np.nan))
        wall = _epoch(cells.dt.replace_time_zone(None))
        return Times(wall, wall - _epoch(cells))
    if cells.dtype.is_numeric():
        if not time_format and np.isfinite((times := _counted(cells)).wall).any():
            return times
        cells = cells.cast(pl.Int64, strict=False)  # Such as 20240301.
    if time_format:
        return _formatted(cells.cast(pl.String), time_format)
    return _spelt(cells.cast(pl.String), day_first, where, zone)


def with_time_of_day(dates: pl.Series, times_of_day: pl.Series) -> pl.Series:
    """Join a column of dates and one of times of day into cells for :func:`parse_times`."""
    import polars as pl

    if dates.dtype != pl.String:
        dates = pl.Series(parse_times(dates).wall * 1e3).cast(pl.Datetime("ms"), strict=False)
    days = dates.cast(pl.String).str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "")
    return days + " " + times_of_day.cast(pl.String).str.replace(r"^\d{4}-\d\d-\d\d[ T]", "")


def _epoch(moments: pl.Series) -> np.ndarray:
    return moments.dt.epoch("us").cast(float).to_numpy() / 1e6


def _counted(cells: pl.Series) -> Times:
    numbers = cells.cast(float, strict=False).to_numpy()
    unix = unix_seconds(numbers)
    days = np.where((numbers >= 32874) & (numbers < 60000), numbers, np.nan)  # 1990 to 2064
    wall = np.where(np.isnan(unix), ((days - _EXCEL_1970) * 86400).round(3), unix)
    return Times(wall, unix * 0)


def _formatted(cells: pl.Series, time_format: str) -> Times:
    """Apply a ``strptime`` format. Polars is quick, but Python knows more formats."""
    import polars as pl

    wall, offset = np.full((2, len(cells)), np.nan)
    if "%z" not in time_format:
        with suppress(pl.exceptions.PolarsError):
            wall[:] = _strptime(cells, time_format.replace(".%f", "%.f"))
    for row in np.flatnonzero(np.isnan(wall)).tolist():
        with suppress(ValueError, re.error):
            moment = datetime.strptime(str(cells[row]).strip(), time_format)
            wall[row] = moment.replace(tzinfo=UTC).timestamp()
            offset[row] = wall[row] - moment.timestamp() if moment.tzinfo else np.nan
    return Times(wall, offset)


def _format_of(match: re.Match[str], where: object, zone: str | None) -> tuple[str, float | None]:
    """Return a cell's format, with ``{0}`` and ``{1}`` for day or month, and its offset."""
    time_format = match[0]
    for group in sorted(filter(match.group, _DIRECTIVES), key=match.start, reverse=True):
        time_format = (
            time_format[: match.start(group)] + _DIRECTIVES[group] + time_format[match.end(group) :]
        )
    if match["half"]:
        time_format = time_format.replace("%H", "%I")
    if ahead := (match["offset"] or "").replace(":", ""):
        return time_format, int(ahead[0] + "1") * (
            3600 * int(ahead[1:3]) + 60 * int(ahead[3:] or 0)
        )
    hours = _ZONE_HOURS.get((match["zone"] or "").upper())
    if match["zone"] and hours is None and not zone:
        raise InputError(
            f"{where}: in {match[0]}, {match['zone']} may stand for the time of several countries",
            line='time.zone = "America/Chicago" # or "Asia/Shanghai", or whichever is yours',
        )
    return time_format, hours and 3600 * hours


def _spelt(cells: pl.Series, day_first: bool | None, where: object, zone: str | None) -> Times:
    """Learn formats from a few cells, let Polars apply them, and go on with those left over."""
    by_day, by_month, offset = np.full((3, len(cells)), np.nan)
    rows, rest = np.arange(len(cells)), cells
    for attempt in range(6):
        if attempt == 1:
            counted = _counted(rest.str.strip_chars().str.replace(",", "."))
            by_day[rows], by_month[rows], offset[rows] = counted.wall, counted.wall, counted.offset
            rest = rest.str.to_uppercase()
            for change in _RESPELLINGS.items():
                rest = rest.str.replace_all(*change)
        for time_format, ahead in _formats(rest.gather_every(1 + len(rest) // 20), where, zone):
            one = _strptime(rest, time_format.format("%d", "%m"))
            if "{" not in time_format and len(rest) == len(cells) and np.isfinite(one).all():
                return Times(one, np.broadcast_to(np.float64(ahead), one.shape))  # The usual case.
            other = _strptime(rest, time_format.format("%m", "%d")) if "{" in time_format else one
            fit = np.isfinite(either := np.fmin(one, other))
            if "{" in time_format and "%y" in time_format and day_first is None:
                _refuse_year_first(rest.filter(fit), time_format, either[fit], where)
            by_day[rows[fit]], by_month[rows[fit]], offset[rows[fit]] = one[fit], other[fit], ahead
            rows, rest = rows[~fit], rest.filter(~fit)
        dated = rest.str.contains(r"\d.{3,}\d").fill_null(False).to_numpy()
        rows, rest = rows[dated], rest.filter(dated)
        if not len(rows):
            break
    if day_first is None and not np.array_equal(by_day, by_month, equal_nan=True):
        day_first = _starts_with_day(cells, np.isfinite(by_day), np.isfinite(by_month), where)
    wall = by_day if day_first else by_month
    return Times(wall, offset + wall * 0, day_first)


def _formats(
    sample: pl.Series, where: object, zone: str | None
) -> Iterator[tuple[str, float | None]]:
    """Yield each different format among these cells. Most often, the first is enough."""
    tried = set()
    for match in filter(None, map(_CELL.fullmatch, sample.drop_nulls())):
        if (found := _format_of(match, where, zone)) not in tried:
            tried.add(found)
            yield found


def _starts_with_day(
    cells: pl.Series, fits_day: np.ndarray, fits_month: np.ndarray, where: object
) -> bool:
    """Choose the one order of day and month that fits every date."""
    day_first = bool((fits_day & ~fits_month).any())
    if day_first == (fits_month & ~fits_day).any():
        raise InputError(
            f"{where}: {cells[int(np.argmax(fits_day))]} may start with the day or the month",
            line="time.day_first = true # or false",
        )
    return day_first


def _strptime(cells: pl.Series, time_format: str) -> np.ndarray:
    seconds = _epoch(cells.str.to_datetime(time_format, time_unit="us", strict=False, cache=False))
    return np.where((seconds > _FROM_1899) & (seconds < _UNTIL_2100), seconds, np.nan)


def _refuse_year_first(
    cells: pl.Series, time_format: str, seconds: np.ndarray, where: object
) -> None:
    """24/03/01 and 24/03/02 are more likely a day than a year apart."""
    turned = time_format.replace("%y", "%d").format("%y", "%m")
    others = _strptime(cells, turned)
    if len(cells) and np.isfinite(others).all() and np.ptp(others) < np.ptp(seconds) / 12:
        raise InputError(
            f"{where}: {cells[0]} may start with the year", line=f'time.format = "{turned}"'
        )
