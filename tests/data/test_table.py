import numpy as np
import pandas as pd
import pytest
import torch

from rulkit.data import Table
from rulkit.errors import InputError

DAY = 86400.0
FRAME = pd.DataFrame(
    {
        "bearing": ["Pump A"] * 3 + ["07"] * 2,
        "age_s": DAY * np.array([1, 2, 14, 3, 6]),
        "condition": [1, 1, 1, 2, 2],
        "failed": [True] * 3 + [False] * 2,
        "rms": [0.5, 0.625, 1.234, 0.25, 0.375],
        "skew x": [-1.5, 0.0, 1234.5, -2.0, 3.0],
    }
)
DATED = FRAME.drop(columns="age_s").assign(
    timestamp=pd.Timestamp("2024-02-29 23:30") + pd.to_timedelta(FRAME.age_s, "s")
)
CLEAN = FRAME.to_csv(index=False)
SPELLINGS = {
    "clean": CLEAN,
    "shuffled, with an index": FRAME.iloc[[3, 2, 0, 4, 1], ::-1].to_csv(),
    "spreadsheet": "\ufeffBearing trends\r\n\r\n"
    + FRAME.rename(columns=lambda name: f" {name.upper()}").to_csv(
        index=False, sep=";", decimal=",", lineterminator="\r\n"
    )
    + ";;;;;\r\n \r\n",
    "tabs": FRAME.to_csv(index=False, sep="\t").replace("\n", "\n\n"),
    "spaces": CLEAN.replace(",", ", "),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "minus signs": CLEAN.replace("-", "−"),
    "thousands marks": FRAME.to_csv(sep="\t", float_format="{:,}".format),
    "hours": FRAME.assign(age_s=FRAME.age_s / 3600).to_csv().replace("age_s", "Age (h)"),
    "event": FRAME.assign(failed=[0, 0, 1, 0, 0]).to_csv(),
    "censored": FRAME.assign(failed=~FRAME.failed).to_csv().replace("failed", "censored"),
    "labels": FRAME.assign(RUL=1, time_to_failure_h=2, life_fraction=3, note="a, b").to_csv(),
    "age and date": FRAME.assign(timestamp=DATED.timestamp).to_csv(),
    "iso": DATED.to_csv(),
    "day first": DATED.to_csv(date_format="%d.%m.%Y %H:%M"),
    "month first": DATED.to_csv(date_format="%m/%d/%Y %I:%M:%S %p"),
    "month name": DATED.to_csv(date_format="%d %b %Y %H:%M"),
    "date and time": DATED.drop(columns="timestamp")
    .assign(Date=DATED.timestamp.dt.date, Time=DATED.timestamp.dt.time)
    .to_csv(),
    "unix": DATED.assign(timestamp=1709287200 + FRAME.age_s).to_csv(),
    "parquet": FRAME.astype({"bearing": "category", "condition": float}).to_parquet(),
    "parquet times": DATED.assign(timestamp=DATED.timestamp.dt.tz_localize("UTC"))
    .set_index("timestamp")
    .to_parquet(),
}


def table(folder, content, **settings):
    path = folder / ("trends.csv" if isinstance(content, str) else "trends.parquet")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Table(path, **settings)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(tmp_path, spelling):
    source = table(tmp_path, SPELLINGS[spelling])
    assert source.names() == ["07", "Pump A"]
    for name, rows in FRAME.groupby("bearing"):
        run = source.open(name)
        assert run.names == ("rms", "skew_x")
        assert run.values.dtype == run.age_s.dtype == torch.float64
        assert run.values.tolist() == rows[["rms", "skew x"]].to_numpy().tolist()
        ages = rows.age_s.to_numpy()
        if run.time_s is not None and spelling != "age and date":
            ages = ages - ages[0] + 1
        assert run.age_s.tolist() == ages.tolist()
        assert run.bearing.condition == str(rows.condition.iloc[0])
        assert run.bearing.failed == rows.failed.iloc[0]


def test_the_least_table_and_its_growth(tmp_path):
    text = "bearing,age_s,db\na,0,-3\na,60,-2\n"
    run = table(tmp_path, text).open("a")
    assert (run.bearing.failed, run.bearing.condition, run.age_s.tolist()) == (False, "", [1, 60])
    table(tmp_path, text + "a,90,-1\n")
    assert Table(tmp_path).open("a").values.tolist() == [[-3], [-2], [-1]]


def test_start_and_interval(tmp_path):
    text = "bearing,start,timestamp,x\na,2024-01-01,2024-01-11,1\nb,,2024-01-11,1\n"
    source = table(tmp_path, text, interval_s=5)
    assert [source.open(name).age_s.item() for name in "ab"] == [10 * DAY, 5]


def test_ambiguous_dates_and_commas_need_a_setting(tmp_path):
    text = "bearing\ttimestamp\tx\na\t01/02/2024\t1,234\na\t02/02/2024\t2,345\n"
    with pytest.raises(InputError, match=r"1,234 may mark decimals or thousands"):
        table(tmp_path, text, day_first=True).names()
    with pytest.raises(InputError, match=r"01/02/2024 may start with the day or the month"):
        table(tmp_path, text, decimal="comma").names()
    for setting in ({"day_first": True}, {"time_format": "%d/%m/%Y"}):
        run = table(tmp_path, text, decimal="comma", **setting).open("a")
        assert (run.age_s.tolist(), run.values.tolist()) == ([1, 1 + DAY], [[1.234], [2.345]])


def test_a_countdown_is_refused_under_any_name(tmp_path):
    text = "bearing,age_s,x,y\n" + "".join(f"a,{i},{i % 3},{(9 - i) / 2}\n" for i in range(1, 10))
    with pytest.raises(InputError, match="column y counts down to the end of a"):
        table(tmp_path, text, failed="all").open("a")
    assert table(tmp_path, text, failed="all", columns=["X"]).open("a").names == ("x",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("True,0.625", "maybe,0.625", "line 2: failed is 'True and then maybe'"),
        ("172800.0,1", "172800.0,3", "line 2: .* one condition, but Pump A has 1, 3"),
        ("True,0.625", "False,0.625", "line 2: failed is 'True and then False"),
    ],
)
def test_a_bad_cell_stops_its_bearing_alone(tmp_path, old, new, message):
    source = table(tmp_path, CLEAN.replace(old, new))
    assert source.open("07").values.tolist() == [[0.25, -2], [0.375, 3]]
    with pytest.raises(InputError, match=rf"trends\.csv: {message}"):
        source.open("Pump A")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("1.5,2\n3.5,4\n", "needs a column age_s"),
        ("bearing,age_s,x", "has a header but no rows"),
        ("bearing,age,x\na,1,2\n", "needs a column age_s"),
        ("bearing,age_s,rul\na,1,2\n", "no column of numbers"),
        ('bearing,age_s,x,note\na,1,2,"oiled\na,2,3,\n', "quotation mark is never closed"),
    ],
)
def test_an_unusable_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"trends\.csv: .*{message}"):
        table(tmp_path, text).names()


def test_a_condition_is_the_same_in_any_letter_case(tmp_path):
    source = table(tmp_path, FRAME.assign(condition=["HIGH", *["High"] * 2, "high", ""]).to_csv())
    assert [source.open(name).bearing.condition for name in source.names()] == ["High"] * 2


@pytest.mark.parametrize("marks", [",.", ".,", "\u202f,", "'."])
def test_a_column_with_thousands_marks_throughout_is_a_feature(tmp_path, marks):
    cells = "1,200.5", "2,000,000.25"
    low, high = (cell.translate(str.maketrans(",.", marks)) for cell in cells)
    run = table(tmp_path, f"bearing;age_s;a;b\np;1;{low};1\np;2;{high};2\n").open("p")
    assert run.values.tolist() == [[1200.5, 1], [2000000.25, 2]]


def test_a_point_in_one_column_makes_the_commas_of_another_thousands_marks(tmp_path):
    run = table(tmp_path, 'age_s,RMS （g）,rpm\n1,2.5,"1,490"\n').open("trends")
    assert (run.units["rms"], run.operating["speed_rpm"].tolist()) == ("g", [1490])
