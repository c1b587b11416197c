"""Dates and times, in cells and in file names, as seconds since 1970."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from time import strptime
from typing import TYPE_CHECKING

import numpy as np

from rulkit.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_MONTHS = (
    "JAN|ENE|JÄN FEB|FÉV MAR|MÄR|MRZ|MRT APR|AVR|ABR MAY|MAI|MEI JUN|JUIN JUL|JUIL AUG|AOÛ|AGO SEP"
    " OCT|OKT NOV DEC|DEZ|DÉC|DIC"
)
"""How each month's name begins in English, and then in other languages."""
_ZONE_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2,
    "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7,
    "MDT": -6, "PST": -8, "PDT": -7, "CST": None, "IST": None,
}  # fmt: skip
"""None marks an abbreviation that several countries use."""
_MONTH = "JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC"
TIMESTAMP = re.compile(
    rf"""(?<!\d)(?:
        (?P<Y>(?:19|20)\d\d)(?P<gap>[-_./ ])?
        (?:(?P<b>{_MONTH})|(?P<m>(?(gap)\d\d?|\d\d)))(?(gap)[-_./ ])(?P<d>(?(gap)\d\d?|\d\d))
      | (?:(?P<first>\d\d?)[-_./ ](?P<second>\d\d?)[-_./ ]
          | (?P<d_before>\d\d?)[-_./ ]{{0,2}}(?P<b_after>{_MONTH})[-_./ ]?
          | (?P<b_before>{_MONTH})[-_./ ](?P<d_after>\d\d?),?[-_./ ]
        )(?:(?P<Y_last>(?:19|20)\d\d)|(?P<y>\d\d(?=$|,?[ T]|:\d\d:\d\d:)))
    )(?P<clock>
        [-_.,:T ]{{0,3}}(?P<H>\d\d|\d(?=[-_.:h]))(?:(?P<colon>:)|[-_.h ])?(?P<M>\d\d)
        (?:[-_.:m ]?(?P<S>\d\d)(?:(?P<fraction>[.,]\d+)|(?P<milli>\d{{3}})|(?P<micro>\d{{6}}))?)?
        (?:[_ ]?(?P<p>[AP]M)(?![a-z]))?
        (?:[ ]?(?P<zone>{"|".join(_ZONE_HOURS)})(?![a-z]))?
        (?:[ ]?(?P<offset>
            \+\d\d(?::?[0-5]\d)?|-\d\d:[0-5]\d|-(?:0\d|1[0-2])[03]0|(?(colon)-\d\d|(?!))
        ))?
    )?(?!\d)""",
    re.VERBOSE | re.IGNORECASE,
)
"""A date with any time of day. A group's first letter is its ``strptime`` directive, unless it is
in ``_DIRECTIVES``."""
_DIRECTIVES = {
    "first": "{0}", "second": "{1}", "fraction": "%.f", "milli": "%3f", "micro": "%6f",
    **{group: f"%{group[0]}" for group in TIMESTAMP.groupindex if re.fullmatch(".(_.*)?", group)},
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
    r"^(\d{4}[- ]\d\d[- ]\d\d[T ]\d\d)$": "$1:00",
    **{rf"(?:{names})\pL*\.?": names[:3] for names in _MONTHS.split()},
}
"""Turn the rarer spellings, in capitals, into those that the pattern knows."""
_COUNTED = "a count"
"""Stands for the format of a Unix time, or of a spreadsheet's day number."""
_EXCEL_1970 = 25569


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

        A time without a zone is on the same clock as the next of the others that has one.
        """
        if not others.zoned:
            return self.wall
        offset = self.offset
        if np.isnan(offset).any():
            known = others[np.isfinite(others.offset)]
            known = known[np.argsort(known.wall)]
            following = known.offset.take(known.wall.searchsorted(self.wall), mode="clip")
            offset = np.where(np.isnan(offset), following, offset)
        return self.wall - offset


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

    ``time_format`` is tried first. Dates that end in the year are read in the one order of day and
    month that fits them all. ``zone``, such as ``Europe/Berlin``, is that of times that state none.

    >>> parse_times(["1970-01-02T00:00:00-0100", "13/01/1970 0:00", "soon"]).seconds
    array([  90000., 1040400.,      nan])
    """
    import polars as pl

    cells = pl.Series(cells, strict=False)
    parser = _Parser(day_first, time_format, where, zone)
    if cells.dtype == pl.Datetime:
        wall = _seconds(cells.dt.replace_time_zone(None))
        offset = wall - (_seconds(cells) if cells.dtype.time_zone else np.nan)  # type: ignore[attr-defined]
    else:
        wall, offset = parser.read(cells.cast(pl.String))
    if zone:
        offset = np.where(np.isnan(offset), zone_offsets(wall, zone), offset)
    return Times(wall, offset, parser.day_first)


def in_either_order(cells: pl.Series, time_format: str | None) -> np.ndarray:
    """Return the wall clock of whichever cells are dates, without asking what they leave open."""
    return np.fmin(*(parse_times(cells, first, time_format, "", "UTC").wall for first in (0, 1)))  # type: ignore[arg-type]


def zone_offsets(wall: np.ndarray, zone: str, second_pass: bool = False) -> np.ndarray:
    """Return the seconds by which a zone's clocks are ahead of UTC when they show these times.

    When summer time ends, they show one hour twice. ``second_pass`` chooses the later one.
    """
    import polars as pl

    shown = pl.Series(wall * 1e6).cast(pl.Datetime("us"), strict=False)
    moments = shown.dt.replace_time_zone(
        zone, ambiguous="latest" if second_pass else "earliest", non_existent="null"
    )
    return (wall - _seconds(moments)).round()


def _seconds(moments: pl.Series) -> np.ndarray:
    return moments.dt.epoch("us").to_numpy() / 1e6


@dataclass
class _Parser:
    """Learns a format from one cell, lets Polars apply it, and goes on with the cells left over."""

    day_first: bool | None
    stated_format: str | None
    where: object
    zone: str | None
    tried: set[str] = field(default_factory=set)

    def read(self, cells: pl.Series, is_respelt: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's wall clock and its offset."""
        for time_format, ahead in self._formats(cells):
            if time_format not in self.tried and len(self.tried) < 100:
                self.tried.add(time_format)
                wall, offset = self._apply(cells, time_format, ahead)
                if (left := np.isnan(wall)).any():
                    wall[left], offset[left] = self.read(cells.filter(left), is_respelt)
                return wall, offset
        if is_respelt:
            return np.full(len(cells), np.nan), np.full(len(cells), np.nan)
        cells = cells.str.to_uppercase()
        self.tried = set()
        for change in _RESPELLINGS.items():
            cells = cells.str.replace_all(*change)
        return self.read(cells, is_respelt=True)

    def _formats(self, cells: pl.Series) -> Iterator[tuple[str, float | None]]:
        """Yield formats, with ``{0}`` and ``{1}`` for day or month, and the offsets they state."""
        if stated := self.stated_format:
            yield stated.replace(".%f", "%.f").replace("%f", "%6f"), 0 if "%z" in stated else None
        for cell in cells.drop_nulls().gather_every(1 + cells.count() // 50):
            if match := TIMESTAMP.fullmatch(cell):
                for group in sorted(
                    filter(match.group, _DIRECTIVES), key=match.start, reverse=True
                ):
                    cell = (
                        cell[: match.start(group)] + _DIRECTIVES[group] + cell[match.end(group) :]
                    )
                yield cell.replace("%H", "%I") if match["p"] else cell, self._offset(match)
            elif cell[:1].isdigit():
                yield _COUNTED, None

    def _offset(self, match: re.Match[str]) -> float | None:
        if offset := match["offset"]:
            return strptime(offset.ljust(5, "0"), "%z").tm_gmtoff  # +01 is short for +0100.
        hours = _ZONE_HOURS.get((match["zone"] or "").upper())
        if match["zone"] and hours is None and not self.zone:
            raise InputError(
                f"{self.where}: the zone of {match[0]} may be that of several countries",
                line='time.zone = "America/Chicago" # or "Asia/Shanghai", or whichever is yours',
            )
        return hours and 3600 * hours

    def _apply(
        self, cells: pl.Series, time_format: str, ahead: float | None
    ) -> tuple[np.ndarray, np.ndarray]:
        import polars as pl

        if time_format == _COUNTED:
            numbers = cells.cast(float, strict=False).to_numpy()
            days = np.where((numbers >= 32874) & (numbers < 60000), numbers, np.nan)  # 1990 to 2064
            unix = unix_seconds(numbers)
            return np.fmin(unix, ((days - _EXCEL_1970) * 86400).round(3)), 0 * unix
        if "{0}" in time_format:
            if self.day_first is None:
                self.day_first = self._starts_with_day(cells, time_format)
            time_format = time_format.format(*(("%d", "%m") if self.day_first else ("%m", "%d")))
        if "%H" in time_format and "%M" not in time_format:  # Polars takes no hour by itself.
            cells = cells + " 0"
            time_format = time_format + " %M"
        moments = pl.first().str.to_datetime(time_format, time_unit="us", strict=False, cache=False)
        try:
            wall = _seconds(cells.to_frame().select(moments).to_series())
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.where}: cannot read times as {time_format}: {error}") from None
        wall[abs(wall) > 4.2e9] = np.nan  # Such as 01.03.24, read with a year of four digits.
        return wall, np.full(len(wall), ahead, float)

    def _starts_with_day(self, cells: pl.Series, time_format: str) -> bool | None:
        """Choose the one order of day and month that fits every date, or None if either does."""
        fields = cells.str.extract_groups(r"^(\d\d?)[-_./ ](\d\d?)[-_./ ](\d+)").struct.unnest()
        first, second, last = (field.str.to_integer(strict=False) for field in fields.drop_nulls())
        # 24/03/01 and 24/03/02 are more likely a day than a year apart.
        if "%y" in time_format and (first > 12).all() and last.n_unique() > first.n_unique():
            turned = time_format.replace("%y", "%d").format("%y", "%m")
            raise InputError(
                f"{self.where}: {cells[0]} may start with the year",
                line=f'time.format = "{turned}"',
            )
        if (first == second).all():
            return None
        if (day_first := (first > 12).any()) == (second > 12).any():
            raise InputError(
                f"{self.where}: {cells[0]} may start with the day or the month",
                line="time.day_first = true # or false",
            )
        return day_first
