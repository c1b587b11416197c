"""Instruments' own formats: NI's TDMS, universal files (UFF 58 and 58b) and LabVIEW's .lvm."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rulkit.core import units
from rulkit.core.roles import VIBRATION, is_time
from rulkit.errors import InputError
from rulkit.io.formats.arrays import real
from rulkit.io.formats.delimited import text
from rulkit.io.header import Header
from rulkit.io.recording import Recording, Signal, Spelling, signals_of
from rulkit.io.stated import rate_of, stated

_UFF_TIME_FUNCTIONS = (0, 1)
"""Function types (record 6): general, and time response."""
_UFF_TIME_AXES = (0, 1, 17)
"""Specific data types of the abscissa (record 8): unknown, general, and time."""
_UFF_ROLES = {0: "", 1: "", 21: "", 9: "load", 13: "load", 19: "speed"}
"""By the ordinate's specific data type (record 9): unknown, general, sound, two forces, and rpm."""
_UFF_SI_UNITS = {8: "m", 11: "m/s", 12: "m/s²"}
"""The specific data types that are vibration. Any other, such as temperature, is ignored."""
_UFF_DIRECTIONS = ["", "X", "Y", "Z", "RX", "RY", "RZ"]
_LVM_LONG_SEGMENT = 4096
_LVM_SEGMENT = re.compile(rb"(?ms)^(?:Notes|Channels)[\t,].*?^X_Value[^\n]*\n")
_LVM_SPECIAL = re.compile(rb"(?s)\*\*\*Start_Special\*\*\*.*?\*\*\*End_Special\*\*\*[^\n]*\n")


def _signal(values: object, name: str, unit: str, rate: float | None, role: str = "") -> Signal:
    return signals_of(Header.of([name], [unit]), [real(values)])[0]._replace(rate=rate, role=role)


def _is_in_time(unit: str) -> bool:
    """Whether this unit or name of an x axis allows a signal, rather than a spectrum."""
    return not unit or is_time(unit, unit)


def _settings(properties: Mapping[str, Any]) -> Iterator[str]:
    """Spell a TDMS object's properties as lines of settings."""
    for name, value in properties.items():
        if isinstance(value, np.datetime64):  # In UTC. LabVIEW writes 1904 for no time at all.
            if value > np.datetime64("1905"):
                yield f"{name}: {value}Z"
        elif name == "NI_CM_Speed":
            yield f"Speed: {value} rpm"
        elif name == "wf_increment":
            yield f"{name}: {value} {properties.get('wf_xunit_string', '')}"
        elif name != "name":
            yield f"{name}: {value}"


def tdms(data: bytes, path: Path) -> Recording:
    """Read the channels of every group, except those whose x axis is no time."""
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    log_manager.set_level("ERROR")  # It warns of a cut file, which is refused below.
    file = TdmsFile.read(io.BytesIO(data))
    channels = [c for group in file.groups() for c in group.channels() if len(c)]
    channels = [c for c in channels if _is_in_time(c.properties.get("wf_xunit_string", ""))]
    if file.file_status.incomplete_final_segment or not channels:
        raise InputError(f"{path}: is cut short, or holds no samples in time")
    names, signals, lines = [channel.name for channel in channels], [], list[str]()
    for channel in channels:
        values, name, own = channel[:], channel.name, dict(channel.properties)
        unit = str(own.get("unit_string", own.get("unit", "")))
        if values.dtype.kind == "M":
            own["wf_start_time"] = values[0]
            values, unit = (values - values[0]) / np.timedelta64(1, "s"), "s"
        if names.count(name) > 1:
            name = f"{channel.group_name} {name}"
        signals.append(_signal(values, name, unit, stated(_settings(own)).rate))
        lines += (line for line in _settings(own) if line.startswith(("wf_start_time", "Speed")))
    for part in (*file.groups(), file):
        lines += _settings(part.properties)
    return Recording(signals, stated(lines))


def uff(data: bytes, path: Path) -> Recording:
    """Read the time records among data sets 58, in the units of their labels or of data set 164."""
    import pyuff

    file = pyuff.UFF(str(path))
    sets = [file.read_sets(i) for i, kind in enumerate(file.get_set_types()) if kind in (58, 164)]
    records, per_metre = [], None
    for found in sets:
        per_metre = found.get("length", per_metre)
        if (
            found.get("func_type") in _UFF_TIME_FUNCTIONS
            and found["abscissa_spec_data_type"] in _UFF_TIME_AXES
            and _is_in_time(_label(found["abscissa_axis_units_lab"]))
        ):
            records.append((found, per_metre))
    # The library would overlook a last data set that lacks its closing mark.
    is_closed = data.rstrip(b" \r\n\0\x1a").endswith(b"    -1")
    if not (records and is_closed) or any(len(r["data"]) < r["num_pts"] for r, _ in records):
        raise InputError(f"{path}: is cut short, or holds no time record (data set 58)")
    signals = [_uff_signal(*record, is_alone=len(records) == 1) for record in records]
    return Recording(signals, stated(records[0][0][f"id{line}"] for line in "31245"))


def _label(field: str) -> str:
    return re.sub("(?i)^none$", "", field.strip())


def _uff_signal(record: dict[str, Any], per_metre: float | None, is_alone: bool) -> Signal:
    """``per_metre`` is the number of the file's units of length in a metre, if it says so."""
    values, kind = record["data"][: record["num_pts"]], record["ordinate_spec_data_type"]
    unit, direction = _label(record["ordinate_axis_units_lab"]), abs(record["rsp_dir"])
    role = _UFF_ROLES.get(kind, "ignore")
    if kind in _UFF_SI_UNITS and direction <= 3:  # A rotation has no unit of length.
        role = VIBRATION
        if per_metre and not units.kind(unit):
            values, unit = values / per_metre, _UFF_SI_UNITS[kind]
    elif role == "speed":
        unit = unit or "rpm"
    # The first line of a record is free text, and often holds the run's number or date.
    name = _label(record["rsp_ent_name"]) or str(record["rsp_node"] or "")
    if name and not is_alone:
        name += f" {_UFF_DIRECTIONS[direction]}"
    elif not is_alone:
        name = _label(record["id1"])
    step = record["abscissa_inc"] or np.diff(record["x"]).mean()
    return _signal(values, name, unit, rate_of(step, record["abscissa_axis_units_lab"]), role)


def lvm(data: bytes, path: Path) -> Recording:
    """Join the file's segments, and read them as delimited text."""
    data = _LVM_SPECIAL.sub(b"", data)
    top, *bodies = _LVM_SEGMENT.split(data)
    delimiter = "," if re.search(rb"Separator.Comma", top) else "\t"
    headers = [header.decode().splitlines() for header in _LVM_SEGMENT.findall(data)]
    if len({header[-1] for header in headers}) != 1:
        raise InputError(f"{path}: is cut short, or its segments hold different channels")
    mark = re.search(rb"Decimal_Separator.([.,])", top)
    spelling = Spelling(mark[1].decode() if mark else None, delimiter, waveform="columns")
    table = b"\n".join([headers[0][-1].encode(), *bodies])
    recording = text(table, path, spelling)
    times, *signals = recording.signals
    length = max(len(signal.values) for signal in signals)
    counts = [int(count) for count in re.findall(rb"(?m)^Samples[\t,]+([1-9]\d*)", data)] or [1]
    # With one header for many segments, each has the stated number of samples.
    if length < sum(counts) or (len(counts) == 1 and length % counts[0]):
        raise InputError(f"{path}: is cut short: it has {length} samples, not {sum(counts)}")
    # Only a column of times shows that segments follow each other without a gap.
    if not len(times.values) and len(counts) == 1 and counts[0] >= _LVM_LONG_SEGMENT:
        length = counts[0]
    # A segment's header has a row for each setting, with a cell above each channel.
    rows = [line.split(delimiter) for line in headers[0]]
    fields = [{row[0]: row[i] for row in rows if i < len(row)} for i in range(1, len(signals) + 1)]
    if not all(_is_in_time(own.get("X_Dimension", "")) for own in fields):
        raise InputError(f"{path}: holds a spectrum, not samples in time")
    signals = [
        _signal(signal.values[:length], signal.heading, own.get("Y_Unit_Label", ""), None)
        for signal, own in zip(signals, fields, strict=True)
    ]
    # Delta_X is rounded to a microsecond, which makes 51.2 kHz look like 50 kHz.
    facts = stated(f"{name}: {fields[0].get(name)}" for name in ("Date", "Time", "Delta_X"))
    facts = facts._replace(rate=None if len(times.values) else facts.rate, is_rounded=True)
    return replace(
        recording,
        signals=[times._replace(unit="s"), *signals],
        stated=facts,
        layout=None,
        waveform=None,
    )
