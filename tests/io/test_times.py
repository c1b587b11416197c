import random
from datetime import UTC, date, datetime, time
from time import time as now

import numpy as np
import polars as pl
import pytest

from rulkit.data import Table
from rulkit.data.lives.timeline import Timeline, strays
from rulkit.errors import InputError
from rulkit.io.times import parse_times


def at(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)


MOMENT = at(2024, 3, 15, 14, 5)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-15 14:05", "2024-03-15T14:05:00.000", "2024/3/15 14:05", "20240315140500"),
        *("20240315_140500000", "2024.03.15.14.05.00", "15.03.2024 14:05:00,000", "15.3.24 14:05"),
        *("3/15/24 2:05 pm", "03/15/2024 02:05:00 p.m.", "15-Mar-24 14:05:00", "2024-Mar-15 14:05"),
        *("March 15th, 2024 at 2:05 PM", "Fri, 15 Mar 2024 14:05:00 GMT", "15MAR2024:14:05:00"),
        *("Fri Mar 15 14:05:00 2024", "15. März 2024 14:05 Uhr", "14:05:00 15/03/2024"),
        *("2024-03-15T09:05:00-0500", "2024-03-15 09:05:00-05", "2024-03-15T09-05-00-0500"),
        *("2024-03-15 19:35 +05:30", "2024-03-15 15:05 CET", "2024-03-15T14:05Z", "1710511500"),
        *("2024-03-15T15:05+01:00[Europe/Paris]", " 2024-03-15  14:05 ", "2024年3月15日 14:05"),
        *("1710511500000", "45366.586805556", "45366,586805556", "2024-03-15 14:05:00:000"),
    ],
)
def test_every_spelling_gives_the_same_moment(cell):
    same(parse_times([cell, None, "Total", ""]).seconds, [MOMENT, *[np.nan] * 3])


@pytest.mark.parametrize(
    "layout", ["%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%B %d, %Y %H:%M:%S", "%Y%m%d%H%M%S"]
)
def test_random_moments_survive_being_written(layout):
    seconds = np.random.default_rng(0).integers(1e9, 2e9, 500)
    cells = [datetime.fromtimestamp(s, UTC).strftime(layout) for s in seconds]
    same(parse_times(cells).seconds, seconds)
    same(parse_times(cells, time_format=layout).seconds, seconds)


def test_mangled_cells_are_times_or_nan_or_named():
    rng = random.Random(0)
    seeds = ["2024-03-15T09:05:00.25-0500", "15-Mar-24 2:05 PM", "15.03.2024 14:05:00,5 CET"]
    for _ in range(150):
        cell = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            cell[rng.randrange(len(cell))] = rng.choice([*"0159-:./ %{}TZ,+٣ſ", "", "00"])
        seconds = parse_times(["".join(cell), seeds[0]], day_first=True).wall
        assert not abs(seconds[0]) > 5e9
        same(seconds[1], at(2024, 3, 15, 9, 5) + 0.25)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "02/02/2024"], "01/02/2024 may start with the day or the month"),
        (["13/02/2024", "02/14/2024"], "may start with the day or the month"),
        (["24/03/01", "24/03/02"], "may start with the year"),
    ],
)
def test_an_unclear_order_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        parse_times(cells)


@pytest.mark.parametrize("day", ["15.03.2024", date(2024, 3, 15), "2024-03-15 00:00:00"])
@pytest.mark.parametrize(
    "clock",
    ["2:05 PM", time(14, 5), datetime(1899, 12, 31, 14, 5)],
)
def test_a_date_and_a_time_of_day(tmp_path, day, clock):
    pl.DataFrame({"Date": [day], "Time": [clock], "rms": 2.5}).write_parquet(tmp_path / "fan.pq")
    same(Table(tmp_path, failed="none").open("fan").time_s, [MOMENT])


def test_a_time_without_a_zone_is_on_the_clock_of_its_neighbours():
    cells = pl.Series([datetime(2024, 1, 9), datetime(2024, 7, 9)])
    zoned = parse_times(cells.dt.replace_time_zone("Europe/Berlin"))
    bare = parse_times(["2024-01-01", "2024-07-01"])
    same(zoned.seconds - bare.beside(zoned), [8 * 86400] * 2)
    same(zoned.beside(bare) - bare.seconds, [8 * 86400] * 2)


@pytest.mark.parametrize(
    ("others", "stray"),
    [
        ([0], True),
        ([at(2000, 1, 1, 0, 0, 9) + 3600 * hour for hour in range(900)], True),
        ([at(2020, 1, 1, 0, 0, 9)], True),
        ([at(2099, 5, 5)], True),
        ([at(2004, 3, 15)], True),
        ([at(2019, 6, 3)], False),
        ([at(2025, 6, 3)], False),
        ([at(2021, 1, 1) + 3600 * hour for hour in range(48)], False),
    ],
)
def test_a_wrong_clock_is_told_from_a_long_stop(others, stray):
    seconds = np.sort(np.r_[MOMENT + 3600 * np.arange(30), others])
    assert seconds[strays(seconds)].tolist() == (others if stray else [])


@pytest.mark.parametrize(
    ("zone", "day"), [("Europe/Berlin", (2024, 10, 26)), ("America/Chicago", (2024, 11, 2))]
)
@pytest.mark.parametrize("step", [420, 600, 3600])
@pytest.mark.parametrize("way", [1, -1])
def test_the_repeated_hour_is_put_in_order(zone, day, step, way):
    utc = (at(*day) + np.arange(0, 2 * 86400, step))[::way]
    local = pl.from_epoch(pl.Series(utc.astype(int))).dt.convert_time_zone(zone)
    line = Timeline(parse_times(local.dt.strftime("%F %T"), zone=zone), zone)
    same(line.seconds, np.sort(utc))
    same(utc[line.rows], np.sort(utc))


def test_an_abbreviation_of_several_countries_needs_a_zone():
    cells = ["2024-03-15 22:05 CST"]
    with pytest.raises(InputError, match=r"time\.zone"):
        parse_times(cells)
    same(parse_times(cells, zone="Asia/Shanghai").seconds, [MOMENT])
    same(parse_times(["2024-03-15T14:05Z"], zone="Asia/Shanghai").seconds, [MOMENT])


@pytest.mark.parametrize("ahead_days", [[3], [40, 41], [300]])
@pytest.mark.parametrize("silent_days", [0, 60])
def test_rows_in_the_future_are_strays(ahead_days, silent_days):
    past = now() - 86400 * silent_days - 3600 * np.arange(500)[::-1]
    seconds = np.r_[past, now() + 86400 * np.array(ahead_days)]
    assert strays(seconds).tolist() == [False] * 500 + [True] * len(ahead_days)


def test_a_simulation_may_run_on_into_the_future():
    assert not strays(now() + 86400 * np.arange(-50, 50)).any()
