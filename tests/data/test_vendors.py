"""Small look-alikes of what sensors, historians and dashboards export."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from rulkit.core import SPEED
from rulkit.data import Table

TIMES = [datetime(2025, 3, 13, 8) + timedelta(hours=hour) for hour in range(6)]
TWO_PUMPS = {"Pump 1": {"rms": 2.5, SPEED: 1480}, "Pump 2": {"rms": 3.5}}
INFLUX = ",,0,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,{t:%Y-%m-%dT%H:%M:%S}Z"
WINCC = '"{t:%d.%m.%Y %H:%M:%S}"'

# The header, the lines of one moment, and each bearing's features and operating data.
EXPORTS = {
    "a column per tag": (
        "Timestamp,P101.DE.rms,P101.NDE.rms,P101.speed_rpm,P102.DE.rms,Ambient temp",
        "{t:%d-%b-%y %H:%M:%S},2.5,3.5,1480,4.5,20.5",
        {
            "P101.DE": {"rms": 2.5, SPEED: 1480},
            "P101.NDE": {"rms": 3.5, SPEED: 1480},
            "P102.DE": {"rms": 4.5},
        },
    ),
    "one machine's columns": (
        "time,P101.DE.rms,P101.NDE.rms,P101.speed_rpm",
        "{t},2.5,3.5,1480",
        {"P101.DE": {"rms": 2.5, SPEED: 1480}, "P101.NDE": {"rms": 3.5, SPEED: 1480}},
    ),
    "channels that name no place": (
        "time,de_rms,nde_rms,ch1_rms,ch2_rms",
        "{t},2.5,3.5,4.5,5.5",
        {"log": {"de_rms": 2.5, "nde_rms": 3.5, "ch1_rms": 4.5, "ch2_rms": 5.5}},
    ),
    "a bearing column overrules the headings": (
        "bearing,time,pump1_rms,pump2_rms",
        "a,{t},2.5,3.5",
        {"a": {"pump1_rms": 2.5, "pump2_rms": 3.5}},
    ),
    "merged cells above the headings": (
        ",Pump 1,,Pump 2\r\nTime,RMS,RPM,RMS",
        "{t},2.5,1480,3.5",
        TWO_PUMPS,
    ),
    "Grafana, with units in the cells": (
        '\ufeffsep=,\r\n"Time","Pump 1 RMS","Pump 1 speed","Pump 2 RMS"',
        "{t},2.5 mm/s,1480 rpm,0.35 cm/s",
        TWO_PUMPS,
    ),
    "WinCC's trend control": (
        "Pump 1 RMS Time;Pump 1 RMS ValueY;Pump 1 rpm Time;Pump 1 rpm ValueY;"
        "Pump 2 RMS Time;Pump 2 RMS ValueY",
        f"{WINCC};2,5;{WINCC};1480;{WINCC};3,5",
        TWO_PUMPS,
    ),
    "WinCC's log": (
        '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"',
        f'"Pumpe1_Schwingung";{WINCC};2,5;1;45729333333,3\r\n'
        f'"Pumpe1_Drehzahl";{WINCC};1480;1;45729333333,3\r\n'
        f'"Pumpe2_Schwingung";{WINCC};3,5;1;45729333333,3\r\n'
        f'"$RT_OFF$";{WINCC};0;2;45729333333,3',
        {"Pumpe1": {"schwingung": 2.5, "drehzahl": 1480}, "Pumpe2": {"schwingung": 3.5}},
    ),
    "InfluxDB": (
        "#default,mean,,,,,,,,\r\n,result,table,_start,_stop,_time,_value,_field,_measurement,host",
        f"{INFLUX},2.5,rms,vib,Pump 1\r\n{INFLUX},1480,rpm,vib,Pump 1\r\n"
        f"{INFLUX},3.5,rms,vib,Pump 2",
        TWO_PUMPS,
    ),
    "Ignition's database": (
        "tagpath,intvalue,floatvalue,stringvalue,dataintegrity,t_stamp",
        "Pump 1/rms,,2.5,,192,{t}\r\nPump 1/rpm,1480,,,192,{t}\r\nPump 2/rms,,3.5,,192,{t}",
        TWO_PUMPS,
    ),
    "instrument tags": (
        "tag,time,value",
        "10VT101A.PV,{t},2.5\r\n10VT101B.PV,{t},3.5\r\n10ST101.PV,{t},1480",
        {"10VT101A": {"value": 2.5}, "10VT101B": {"value": 3.5}},
    ),
    "radio nodes": (
        "time,addr,battery_percent,x_rms_ACC_G,x_peak_one_Hz,band_10_1000_Hz",
        "{t},41:ab,90,2.5,120.5,1.5\r\n{t},41:ac,80,3.5,60.5,1.5",
        {
            "41:ab": {"x_rms_acc_g": 2.5, "band_10_1000_hz": 1.5},
            "41:ac": {"x_rms_acc_g": 3.5, "band_10_1000_hz": 1.5},
        },
    ),
    "a motor's sensor": (
        "Asset,Time,Vibration,Motor Supply Frequency (Hz),Total Running Time (h),Wind speed (m/s)",
        "M1,{t},2.5,50.5,1200.5,7.5",
        {"M1": {"vibration": 2.5, "motor_supply_frequency": 50.5, "wind_speed": 7.5}},
    ),
    "a route": (
        "Machine\tPOINT name\tDate/Time\tLast Value\tUnits\tPrevious Value\t% Change",
        "Fan\t1 H\t{t}\t2.5\tmm/s\t2.4\t4.2\r\nFan\t2 H\t{t}\t3.5\tgE\t3.4\t2.9",
        {"Fan 1": {"h": 2.5}, "Fan 2": {"h_ge": 3.5}},
    ),
    "Spanish": (
        "Fecha;Máquina;Punto;Eje;Velocidad (mm/s);Carga (%);Batería (%)",
        "\r\n".join(f"{{t:%d/%m/%Y %H:%M}};Bomba;{p};{e};{p},5;70;90" for p in "12" for e in "HV"),
        {
            "Bomba 1": {"h_velocidad": 1.5, "v_velocidad": 1.5, "carga": 70},
            "Bomba 2": {"h_velocidad": 2.5, "v_velocidad": 2.5, "carga": 70},
        },
    ),
    "a title above empty columns": (
        "Site,Ulm,Line,3,\r\ntime,rms,,,",
        "{t},2.5,,,",
        {"log": {"rms": 2.5}},
    ),
    "directions": (
        "time,Motor H,Motor A,Pump H,Pump A",
        "{t},2.5,3.5,4.5,5.5",
        {"log Motor": {"h": 2.5, "a": 3.5}, "log Pump": {"h": 4.5, "a": 5.5}},
    ),
    "sensors that report seconds apart": (
        "time,Sensor,rms",
        "{t},Pump 1,2.5\r\n{t:%Y-%m-%d %H:%M}:07,Pump 2,3.5",
        {"Pump 1": {"rms": 2.5}, "Pump 2": {"rms": 3.5}},
    ),
    "MQTT": (
        "received_at,topic,payload",
        "{t},Pump 1/rms,2.5\r\n{t},Pump 1/rpm,1480\r\n{t},Pump 2/rms,3.5",
        TWO_PUMPS,
    ),
    "hourly statistics": (
        "time,tag,min,max,avg",
        "{t},Pump 1.rms,2,3,2.5\r\n{t},Pump 1.rpm,1400,1500,1480\r\n{t},Pump 2.rms,3,4,3.5",
        TWO_PUMPS,
    ),
    "Kibana": ("@timestamp,rms", '"{t:%b %d, %Y @ %H:%M:%S}.000",2.5', {"log": {"rms": 2.5}}),
}
OPERATING = {SPEED, "drehzahl", "motor_supply_frequency", "wind_speed", "carga"}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_its_bearings_and_values(tmp_path, export):
    header, moment, expected = EXPORTS[export]
    lines = [header, *(moment.format(t=time) for time in TIMES), ""]
    (tmp_path / "log.csv").write_bytes("\r\n".join(lines).encode())
    source = Table(tmp_path / "log.csv", failed="none")
    assert source.names() == list(expected)
    for name, values in expected.items():
        run = source.open(name)
        found = dict(zip(run.names, run.values.T, strict=True)) | run.operating
        assert (set(found), set(run.operating)) == (set(values), set(values) & OPERATING)
        np.testing.assert_allclose(run.age_s, 1 + 3600 * np.arange(6))
        for column, value in values.items():
            np.testing.assert_allclose(found[column], value)


def test_units_in_the_cells_are_converted(tmp_path):
    (tmp_path / "fan.csv").write_text("age_h,rms\n1,900 µm/s\n2,1.1 mm/s\n")
    run = Table(tmp_path, failed="none").open("fan")
    assert run.units == {"rms": "µm/s"}
    np.testing.assert_allclose(run.values, [[900], [1100]])


def opened(folder, **columns):
    pd.DataFrame(columns).to_csv(folder / "fan.csv", index=False)
    return Table(folder, failed="none").open("fan")


@pytest.mark.parametrize(
    "column",
    [{"Start": [0, 1] * 3}, {"replaced": "no"}, {"Condition": ["Good"] * 4 + ["Warning"] * 2}],
)
def test_a_flag_or_a_verdict_is_no_fact_of_the_life(tmp_path, column):
    run = opened(tmp_path, time=TIMES, rms=2.5, **column)
    assert (len(run), run.bearing.condition) == (6, "")


def test_a_full_register_is_no_reading(tmp_path):
    run = opened(tmp_path, time=TIMES, rms=[2.5, 65535, 32767, -32768, 40000, 2.5])
    assert run.values[:, 0].isnan().tolist() == [False, True, True, True, False, False]


def test_the_time_of_measurement_comes_before_that_of_the_upload(tmp_path):
    later = [time + timedelta(hours=9) for time in TIMES]
    run = opened(tmp_path, created_at=later, measured_at=TIMES, rms=2.5)
    np.testing.assert_allclose(run.time_s[0], pd.Timestamp(TIMES[0]).timestamp(), rtol=1e-12)


def test_a_bearing_does_not_take_the_unit_of_another(tmp_path):
    (tmp_path / "blower.csv").write_text("age_h,rms (in/s)\n1,0.1\n")
    assert opened(tmp_path, time=TIMES, rms=2.5).units == {}


def test_two_rows_of_headings_in_a_workbook(tmp_path):
    columns = pd.MultiIndex.from_product([["Fan A", "Fan B"], ["RMS", "Peak"]])
    frame = pd.DataFrame([[2.5, 7.5, 3.5, 9.5]] * 6, pd.Index(TIMES, name="Time"), columns)
    frame.to_excel(tmp_path / "plant.xlsx")
    np.testing.assert_allclose(Table(tmp_path).open("Fan B").values, [[9.5, 3.5]] * 6)


@pytest.mark.parametrize(
    ("top", "end", "note"),
    [(",mm/s\n", "", None), ("", "Total,3.0\n", "Total"), ("", "2025-03-2", "cut short")],
)
def test_a_file_may_differ_from_the_last_below_its_header(tmp_path, top, end, note):
    rows = "".join(f"{time},2.5\n" for time in TIMES)
    (tmp_path / "a.csv").write_text(f"time,rms\n{rows}")
    (tmp_path / "b.csv").write_text(f"time,rms\n{top}{rows}{end}")
    run = Table(tmp_path, failed="none").open("b")
    assert (len(run), run.units.get("rms", "")) == (6, top.strip(",\n"))
    assert [note in skipped.message for skipped in run.skipped] == [True] * bool(note)


def test_a_unit_with_an_underscore_for_its_slash(tmp_path):
    assert opened(tmp_path, time=TIMES, x_vel_mm_sec=2.5).units == {"x_vel_mm_sec": "mm/s"}
