"""Instruments' own formats: NI's TDMS, universal files (UFF 58 and 58b) and LabVIEW's .lvm."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rulkit.core import units
from rulkit.core.roles import is_time
from rulkit.io.formats.arrays import real
from rulkit.io.formats.delimited import columns_of
from rulkit.io.header import Header
from rulkit.io.recording import Recording
from rulkit.io.stated import Stated, rate_of, stated
from rulkit.io.text import find_layout, to_utf8

_UFF_TIME_FUNCTIONS = (0, 1)
"""Function types (record 6): general, and time response."""
_UFF_TIME_AXES = (0, 1, 17)
"""Specific data types of the abscissa (record 8): unknown, general, and time."""
_UFF_LENGTHS = {8: "m", 11: "m/s", 12: "m/s²"}
"""The ordinate's specific data types (record 9) that are vibration, with their SI units."""
_UFF_OTHERS = {0: "", 1: "", 21: "", 9: "N", 13: "N", 19: "rpm"}
"""Unknown, general, sound, two forces, and rpm. Any other, such as temperature, is left out."""
_LVM_LONG_SEGMENT = 4096
_LVM_SEGMENT = re.compile(r"(?ms)^(?:Notes|Channels)[\t,].*?^X_Value[^\n]*\n")
_LVM_SPECIAL = re.compile(r"(?s)\*\*\*Start_Special\*\*\*.*?\*\*\*End_Special\*\*\*[^\n]*\n")


def _is_in_time(unit: str) -> bool:
    """Whether this unit or name of an x axis allows a signal, rather than a spectrum."""
    return not unit or is_time(unit, unit)


def tdms(data: bytes, path: Path) -> Recording:
    """Read the channels of every group, except those whose x axis is no time."""
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    log_manager.set_level("ERROR")  # It warns of a cut file, which is refused below.
    file = TdmsFile.read(io.BytesIO(data))
    channels = [
        channel
        for group in file.groups()
        for channel in group.channels()
        if len(channel) and _is_in_time(channel.properties.get("wf_xunit_string", ""))
    ]
    if file.file_status.incomplete_final_segment or not channels:
        raise ValueError("it ends within a segment, or holds no samples in time")
    labels = [channel.properties.get("unit_string", "") for channel in channels]
    arrays = [real(channel[:]) for channel in channels]
    main = channels[_main_place(labels, arrays)]
    settings = main.properties | file[main.group_name].properties | file.properties
    settings["wf_increment"] = f"{settings.get('wf_increment')} {settings.get('wf_xunit_string')}"
    # Times are in UTC. LabVIEW writes 1904 for no time at all.
    start = settings.pop("wf_start_time", None)
    rows = [
        (name.replace("CM_Speed", "Speed rpm"), settings[name])
        for name in settings
        if name != "name"
    ]
    facts = stated([[f"{start}Z"]] * (str(start) > "1905") + rows)
    names = [channel.name for channel in channels]
    if len(set(names)) < len(names):
        names = [channel.path for channel in channels]
    return Recording(Header.of(names, labels), arrays, facts._replace(unit=""))


def _main_place(labels: Sequence[str], arrays: Sequence[np.ndarray]) -> int:
    """Find the channel whose rate and time hold for the file. A tachometer's rate may differ."""
    ranks = [
        (units.kind(unit) in units.VIBRATION, len(values))
        for unit, values in zip(labels, arrays, strict=True)
    ]
    return ranks.index(max(ranks))


def uff(data: bytes, path: Path) -> Recording:
    """Read the time records among data sets 58, in the units of their labels or of data set 164."""
    import pyuff

    file = pyuff.UFF(str(path))
    sets = [file.read_sets(i) for i, kind in enumerate(file.get_set_types()) if kind in (58, 164)]
    per_metre = next((found["length"] for found in sets if found["type"] == 164), None)
    records = [
        found
        for found in sets
        if found.get("func_type") in _UFF_TIME_FUNCTIONS
        and found["abscissa_spec_data_type"] in _UFF_TIME_AXES
        and _is_in_time(_label(found["abscissa_axis_units_lab"]))
        and found["ordinate_spec_data_type"] in _UFF_LENGTHS | _UFF_OTHERS
    ]
    # The library would overlook a last data set that lacks its closing mark.
    if not records or not data.rstrip(b" \r\n\0\x1a").endswith(b"    -1"):
        raise ValueError("it lacks its closing mark, or holds no time record (data set 58)")
    channels = []
    for record in records:
        values = record["data"][: record["num_pts"]]
        kind = record["ordinate_spec_data_type"]
        unit = _label(record["ordinate_axis_units_lab"]) or _UFF_OTHERS.get(kind, "")
        if per_metre and kind in _UFF_LENGTHS and not units.kind(unit):
            values = values / per_metre
            unit = _UFF_LENGTHS[kind]
        # The first line of a record is free text, and often holds the run's number or date.
        name = _label(record["rsp_ent_name"]) or str(record["rsp_node"] or "")
        if records[1:]:
            name = f"{name} {' XYZXYZ'[abs(record['rsp_dir'])]}" if name else _label(record["id1"])
        channels.append((name, unit, real(values)))
    names, labels, arrays = zip(*channels, strict=True)
    main = records[_main_place(labels, arrays)]
    rate = rate_of(np.diff(main["x"]).mean(), main["abscissa_axis_units_lab"])
    facts = stated([main[f"id{line}"]] for line in "31245")
    return Recording(Header.of(names, labels), arrays, facts._replace(rate=rate))


def _label(field: str) -> str:
    return re.sub("(?i)^none$", "", field.strip())


def lvm(data: bytes, path: Path) -> Recording:
    """Join the file's segments, and read them as delimited text."""
    content = _LVM_SPECIAL.sub("", to_utf8(data).decode())
    top, *bodies = _LVM_SEGMENT.split(content)
    delimiter = "," if re.search("Separator.Comma", top) else "\t"
    decimal = "," if re.search(r"\d,\d", bodies[0][:999]) and delimiter != "," else "."
    first, *others = map(str.splitlines, _LVM_SEGMENT.findall(content))
    table = "\n".join([first[-1], *bodies]).encode()
    layout = find_layout(table, path, (), decimal, delimiter, 1)
    times, *arrays = columns_of(table[layout.start :], layout, path)
    # A segment's header has a row for each setting, with a cell above each channel.
    fields = {name: cells for name, *cells in (line.split(delimiter) for line in first)}
    length = len(arrays[0])
    segment = int(fields["Samples"][0])
    # With one header for many segments, each has the stated number of samples.
    is_cut = content[-1] != "\n" or (length % segment and not others)
    if is_cut or any(other[-1] != first[-1] for other in others):
        raise ValueError("its segments are incomplete, or hold different channels")
    if not all(map(_is_in_time, fields.get("X_Dimension", ()))):
        raise ValueError("it holds a spectrum, not samples in time")
    facts = stated(line.split(delimiter)[:2] for line in first)
    # Only a column of times shows that segments follow each other without a gap.
    if not len(times):
        if not others and segment >= _LVM_LONG_SEGMENT:
            length = segment
        # Delta_X is rounded to a microsecond, so it is trusted no more than rounded times are.
        times = np.arange(length) / (facts.rate or np.nan)
    header = Header.of(layout.header.headings, ["s", *fields.get("Y_Unit_Label", ())])
    return Recording(
        header, [times, *(values[:length] for values in arrays)], Stated(time=facts.time)
    )
