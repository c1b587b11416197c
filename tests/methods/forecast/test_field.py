"""Real logs of machines in service."""

import pytest

from rulkit.data import Table


@pytest.fixture
def judged(shared_data, judge):
    def of(log):
        source = Table(shared_data / f"field/{log}.csv", failed="none")
        return [judge(source.open(name)) for name in source.names()]

    return of


@pytest.mark.parametrize("log", ["standby_pump", "pulp_mill_c", "power_plant"])
def test_a_sound_machine_raises_no_alarm(judged, log):
    for said in judged(log):
        assert not said.alarm.any() and said.status[-1] == "ok"


def test_a_batch_machine_is_seldom_in_alarm(judged):
    (said,) = judged("batch_machine_a")
    assert (
        said.alarm.int().diff().relu().sum() <= 4 and said.alarm[said.running].double().mean() < 0.1
    )


@pytest.mark.parametrize(
    ("log", "status"),
    [("pulp_mill_a", "alarm"), ("pulp_mill_b", "watch"), ("wind_turbine", "watch")],
)
def test_an_inner_race_fault_is_noticed(judged, log, status):
    (said,) = judged(log)
    assert set(said.status[-7:]) == {status} and set(said.status[10:30]) == {"ok"}


@pytest.mark.parametrize("day", [100, 200])
def test_the_standby_pump_is_sound_from_a_later_day_too(shared_data, judge, day):
    source = Table(shared_data / "field/standby_pump.csv", failed="none")
    table = source.open(*source.names())
    assert not judge(table[table.age_s >= day * 86400]).alarm.any()
