"""The description: its file, its precedence, and reading a table by it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulkit.core import SPEED
from rulkit.core.bearing import Limit
from rulkit.data import Table
from rulkit.data.description import Column, Description, Time
from rulkit.errors import InputError
from tests.data.test_exports import SHAPES
from tests.data.test_vendors import EXPORTS, TIMES

GERMAN = """Zeit;Outside RMS [mm/s];Drehzahl;Staub
01.02.2024 10:00;2,5;1480;7
02.02.2024 10:00;1,250;0;8
"""
STATED = """
delimiter = ";"
decimal = ","
time = { column = "Zeit", format = "%d.%m.%Y %H:%M", zone = "Europe/Berlin" }

[columns]
"Outside RMS [mm/s]" = { role = "vibration", unit = "mm/s", bearing = "fan 1 DE" }
"Drehzahl" = { role = "speed", unit = "rpm" }
"Staub" = { role = "ignore" }
"""


def table(folder, text, description=None, **settings):
    (folder / "fan.csv").write_text(text, "utf-8")
    if description is not None:
        (folder / "fan.rulkit.toml").write_text(description, "utf-8")
    return Table(folder / "fan.csv", **{"failed": "none"} | settings)


def test_a_table_is_read_as_it_is_described(tmp_path):
    run = table(tmp_path, GERMAN, STATED).open("fan 1 DE")
    assert (run.values.tolist(), run.operating[SPEED].tolist()) == ([[2.5], [1.25]], [1480, 0])
    assert (run.time_s[0], run.zoned) == (pd.Timestamp("2024-02-01 09:00Z").timestamp(), True)
    assert run.roles == {"outside_rms": "vibration", SPEED: "speed"}
    assert run.ignored == {"Staub": "the description says so"}


@pytest.mark.parametrize("place", ["fan.rulkit.toml", "rulkit.toml", "elsewhere.toml"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_description_lies_with_the_data_or_is_named(tmp_path, place, encoding):
    (tmp_path / place).write_text(STATED, encoding)
    named = {"description": tmp_path / place} if place == "elsewhere.toml" else {}
    (tmp_path / "fan.csv").write_text(GERMAN)
    assert Table(tmp_path / "fan.csv", **named).names() == ["fan 1 DE"]


def contents(source):
    runs = [source.open(name) for name in source.names()]
    return [
        (run.bearing, run.roles, run.units, str([run.age_s, run.values, *run.operating.values()]))
        for run in runs
    ]


TEXTS = {
    name: text if isinstance(text, str) else text.to_csv(index=False)
    for name, text in SHAPES.items()
}
for export, (header, moment, _) in EXPORTS.items():
    TEXTS[export] = "\r\n".join([header, *(moment.format(t=time) for time in TIMES), ""])


@pytest.mark.parametrize("layout", TEXTS)
def test_saving_or_remembering_the_suggestions_changes_nothing(tmp_path, layout):
    suggested = contents(source := table(tmp_path, TEXTS[layout]))
    saved = Description.from_toml(source.describe().to_toml())
    assert saved == source.describe()
    assert contents(table(tmp_path, TEXTS[layout], remembered=saved)) == suggested
    assert contents(table(tmp_path, TEXTS[layout], saved.to_toml())) == suggested


@given(
    st.text(st.characters(exclude_categories=["Cs"])),
    st.text(st.characters(exclude_categories=["Cs"])),
)
def test_any_heading_survives_being_saved(heading, reason):
    column = Column("feature", name=heading, reason=reason)
    description = Description(time=Time(column=heading), columns={heading: column})
    assert Description.from_toml(description.to_toml()) == description


def test_the_order_of_precedence(tmp_path):
    text, earlier = "age_h,x\n1,2\n", Description(shaft_rpm=60)

    def rpm(*arguments, **settings):
        source = table(tmp_path, text, *arguments, remembered=earlier, **settings)
        return round(60 * source.open("fan").bearing.shaft_hz)

    assert rpm() == 60
    assert rpm("shaft_rpm = 120") == 120
    assert rpm("shaft_rpm = 120", shaft_rpm=180) == 180
    assert rpm("bearings.fan.shaft_rpm = 240", shaft_rpm=180) == 240
    (tmp_path / "runs.csv").write_text("bearing,shaft_rpm\nfan,300\n")
    assert rpm("bearings.fan.shaft_rpm = 240", shaft_rpm=180) == 300


def test_the_users_word_on_a_column_comes_first(tmp_path):
    text, earlier = (
        "age_h,Pressure [bar],rms\n1,2,3\n",
        Description.from_toml('columns.rms.role = "shape"'),
    )

    def roles(*arguments, **settings):
        return table(tmp_path, text, *arguments, remembered=earlier, **settings).open("fan").roles

    assert roles() == {"rms": "shape"}
    stated = '[columns]\npressure.role = "vibration"\nRMS.role = "feature"'
    assert roles(stated) == {"pressure": "vibration", "rms": "feature"}
    assert roles(stated, operating=["rms"]) == {"pressure": "vibration", "rms": "load"}
    assert roles("", columns=["Pressure"]) == {"pressure": "feature"}


def test_new_rows_cannot_change_what_is_remembered(tmp_path):
    days = "".join(f"{day}/03/2025,2.5,0.5\n" for day in (11, 12, 13))
    earlier = table(tmp_path, f"time,P101.DE.rms,x\n{days}").describe()
    later = "".join(f"01/04/2025 {hour}:00;2,5;{hour % 2};3,5\n" for hour in range(24))
    source = table(tmp_path, f"time;P101.DE.rms;x;P101.NDE.rms\n{later}", remembered=earlier)
    run = source.open("fan")
    assert (run.names, run.time_s[0]) == (
        ("p101.de.rms", "x"),
        pd.Timestamp("2025-04-01").timestamp(),
    )
    assert source.names() == ["fan", "P101.NDE"]
    assert source.open("P101.NDE").names == ("rms",)


def test_a_second_sensor_is_not_merged_with_a_remembered_one(tmp_path):
    one = pd.DataFrame({"machine": "P1", "sensor": "a", "age_h": range(1, 6), "rms": 2.5})
    earlier = table(tmp_path, one.to_csv(index=False)).describe()
    both = pd.concat([one, one.assign(sensor="b", age_h=one.age_h + 0.1)]).to_csv(index=False)
    assert table(tmp_path, both, remembered=earlier).names() == ["P1 a", "P1 b"]


def test_any_heading_can_be_given_a_part_in_the_shape(tmp_path):
    text = "Notizen\nx,y\nWann,Wo,Was,Wieviel,Kaputt,Steht\n"
    text += "".join(
        f"{h},L1,{tag},{h}.5,{'ja' if h == 3 else ''},0\n" for h in (1, 2, 3) for tag in "uw"
    )
    description = """header_line = 3
    [columns]
    Wann = { role = "age", unit = "h" }
    Wo.role = "bearing"
    Was.role = "tag"
    Wieviel.role = "value"
    Kaputt = { role = "fact", name = "failed" }
    Steht = { role = "running", inverted = true }
    u = { role = "vibration", unit = "g" }
    """
    run = table(tmp_path, text, description).open("L1")
    assert (run.bearing.failed, run.age_s.tolist()) == (True, [3600, 7200, 10800])
    assert run.roles == {"u": "vibration", "w": "feature", "running": "running"}
    assert (run.values[:, 0].tolist(), run.operating["running"].tolist()) == (
        [1.5, 2.5, 3.5],
        [1] * 3,
    )


FACTS = {
    "runs.csv": "bearing;machine;stopped_below;Watch above [mm/s];alarm_above;fault_orders\n"
    "fan;Dryer;0,4 mm/sec;2,8;0.2ips;3,58 5,42 0,4 2,36\n",
    "rulkit.toml": 'machine = "Dryer"\nstopped_below = "0.4 mm/s"\n[bearings.fan]\n'
    'watch_above = "2.8 mm/s"\nalarm_above = "0.2 in/s"\nfault_orders = [3.58, 5.42, 0.4, 2.36]',
}


@pytest.mark.parametrize("file", FACTS)
def test_a_bearings_machine_limits_and_fault_orders(tmp_path, file):
    (tmp_path / file).write_text(FACTS[file])
    fan = table(tmp_path, "age_h,rms\n1,2\n").open("fan").bearing
    assert (fan.machine, fan.fault_orders) == ("Dryer", (3.58, 5.42, 0.4, 2.36))
    limits = fan.stopped_below, fan.watch_above, fan.alarm_above
    assert limits == (Limit(0.4, "mm/s"), Limit(2.8, "mm/s"), Limit(0.2, "in/s"))


@pytest.mark.parametrize(
    ("column", "cell"),
    [("alarm_above", "high"), ("fault_orders", "5.42 3.58 0.4 2.36"), ("fault_orders", "3.58")],
)
def test_a_bad_fact_is_named(tmp_path, column, cell):
    (tmp_path / "runs.csv").write_text(f"bearing,{column}\nfan,{cell}\n")
    with pytest.raises(InputError, match=f"line 2: {column} is .{cell.split()[0]}"):
        table(tmp_path, "age_h,rms\n1,2\n").open("fan")


def test_runs_csv_tells_machines_with_the_same_bearings_apart(tmp_path):
    (tmp_path / "runs.csv").write_text("machine,bearing,shaft_hz\nP1,DE,10\nP2,DE,20\n")
    source = table(tmp_path, "machine,bearing,age_h,rms\nP1,DE,1,2\nP2,DE,1,3\n")
    bearings = [source.open(name).bearing for name in source.names()]
    assert [(b.name, b.machine, b.shaft_hz) for b in bearings] == [
        ("P1 DE", "P1", 10),
        ("P2 DE", "P2", 20),
    ]


def test_a_life_knows_when_it_was_fitted_and_removed(tmp_path):
    (tmp_path / "runs.csv").write_text(
        "bearing,start\nfan,2025-03-01 06:00\nfan,2025-04-01 06:00\n"
    )
    fan = table(tmp_path, "time,rms\n2025-03-02,2\n").open("fan").bearing
    expected = [pd.Timestamp(f"2025-{month}-01 06:00").timestamp() for month in ("03", "04")]
    np.testing.assert_array_equal([fan.fitted_s, fan.removed_s], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('delimeter = ";"', "delimeter is no key here; choose from delimiter"),
        ('columns.a.role = "vibrations"', "role = 'vibrations': expected 'vibration' or"),
        ('time.zone = "CST"', 'expected a zone such as "Europe/Berlin"'),
        ('[columns]\ndecimal = ","', r"goes above \[columns\]"),
        ("interval_s = -1", "expected a positive number"),
        ("decimal = ,", "line 1"),
    ],
)
def test_a_mistake_in_a_description_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"fan\.rulkit\.toml: .*{message}"):
        table(tmp_path, GERMAN, text).names()


def test_what_lies_beside_the_tables_is_no_input(tmp_path):
    table(tmp_path, "time,rms\n2025-03-02,2\n")
    (tmp_path / "Events.csv").write_text("time,bearing,event,note\n2025-03-02,fan,repaired,7\n")
    for name in ("rulkit.toml", "fleet.db", "fleet.db-wal"):
        (tmp_path / name).touch()
    source = Table(tmp_path, failed="none")
    assert (source.names(), source.open("fan").skipped) == (["fan"], ())
