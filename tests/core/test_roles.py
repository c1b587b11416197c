"""Roles from units and names."""

import pytest
import torch

from rulkit.core import Bearing, FeatureTable
from rulkit.core.roles import rpm_factor, suggest_role

HEADINGS = {
    "vibration": "Outside RMS [mm/s]; Pressure roller (in/s); T1 [g]; Speed (mm/s); "
    "Bearing X (m/s); XOAVelocity; XRMSmg; h_peak; band3; band_power; High speed shaft vibration;"
    " VT-101; Env (gE); band_10_1000_Hz; Shaft vibration (µm); Tower (mm/ss);"
    " Pump first stage [mm/s]; Crestview fan (g); Виброскорость, мм/с; K1.Lager.veff",
    "shape": "h_kurtosis; Crest; envelope_kurtosis; skewness",
    "temperature": "Bearing temperature (°C); Gen_Bear_Temp_Avg; Motor DE (°F); Lagertemperatur;"
    " Température palier 1; Temp cojinete LA; 轴承温度(℃); Motor IB (°F)",
    "speed": "rpm; n [1/min]; Running speed (CPM); MotorSpeed; drive_hz; Tacho1; Drehzahl;"
    " Velocità (giri/min)",
    "load": "Load [%]; Current RMS; Wind speed (m/s); P (kW); torque2; Grd_Prod_Pwr_Avg;"
    " Air velocity; Peak demand; Velocidad viento",
    "running": "running; Motor on; stopped",
    "quality": "Quality; nde_quality; dataintegrity; IsValid; Qualität",
    "feature": "Flue gas temp. (℃); Temperature; Air (m/s); Blade position (%); Gap (mm); Xq7;"
    " Noise (dB); Overall efficiency; Gen_RPM_Std",
    "ignore": "RUL; time_to_failure_h; life_fraction; Target_Class; record_id;"
    " linkquality; battery_V; Alarm limit [mm/s];"
    " Previous Value; GyroX; Latitude; Outlet (kPa); PT-101; x_peak_one_Hz;"
    " Ambient temp; Danger [mm/s]; Total Running Time (h)",
}  # fmt: skip


@pytest.mark.parametrize("role", HEADINGS)
def test_a_heading_gets_its_role_with_a_reason(role):
    found = {heading: suggest_role(heading) for heading in HEADINGS[role].split("; ")}
    assert {heading: one.role for heading, one in found.items()} == dict.fromkeys(found, role)
    assert all(one.reason for one in found.values())


def test_cycles_per_minute_are_a_shaft_speed():
    assert rpm_factor("Speed [CPM]") == rpm_factor("cpm") == 1


def test_a_users_own_table_gets_roles_and_units_once():
    names = ("vel_rms_mm_s", "peak", "x")
    table = FeatureTable(
        Bearing("a"),
        torch.ones(1),
        names,
        torch.ones(1, 3),
        units={"peak": "in/s"},
        roles={"x": "shape"},
    )
    assert table[:1].roles == {"vel_rms_mm_s": "vibration", "peak": "vibration", "x": "shape"}
    assert table.units == {"vel_rms_mm_s": "mm/s", "peak": "in/s pk"}
