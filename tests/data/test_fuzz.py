"""Whatever a file holds, the result is finite numbers or a message."""

from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rulkit.core import units
from rulkit.data import Folder
from rulkit.errors import InputError
from rulkit.io.header import Header
from rulkit.io.sheet import read_sheet
from rulkit.io.stated import stated

PIECES = [
    *',;\t| \n\r"#.-:e0159',
    "\n",
    "\r\n",
    "0.25",
    "-1,5",
    "1e999",
    "nan",
    "x",
    "[g]",
    "²",
    "\0",
]
PIECES += ["time", "rpm", "Fs = ", "2024-03-01", " 10:00:00", "bearing", "\ufeff", "Total"]
SOUP = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
ROWS = "".join(f"{i / 1000},{np.sin(i):.3f},{np.cos(2 * i):.3f}\n" for i in range(30))
LVM = "LabVIEW Measurement\nSeparator,Comma\n***End_of_Header***\nChannels,2\nSamples,30,30\n"
LVM += "Y_Unit_Label,g,g\nDelta_X,0.001\n***End_of_Header***\nX_Value,x,y,Comment\n"
WHOLE = ["Speed 1480 rpm\ntime,x,y\ns,g,g\n" + ROWS, ROWS.replace(",", " "), LVM + ROWS]


@st.composite
def edited(draw):
    whole = draw(st.sampled_from(WHOLE))
    start = draw(st.integers(0, len(whole)) | st.integers(0, 170))
    return whole, whole[:start] + draw(SOUP)[:12] + whole[start + draw(st.integers(0, 30)) :]


@settings(max_examples=150)
@given(edited() | st.tuples(st.sampled_from(WHOLE), SOUP), st.integers(0, 2))
def test_a_mangled_snapshot_costs_only_itself(tmp_path_factory, texts, place):
    folder, (whole, odd) = tmp_path_factory.mktemp("fuzz"), texts
    for index in range(3):
        (folder / f"{index}.csv").write_bytes((odd if index == place else whole).encode())
    found = Folder(folder, interval_s=1).open(folder.name).each(range(3))
    for index, one in enumerate(found):
        if isinstance(one, InputError):
            assert index == place
            assert f"{place}.csv" in str(one)
        else:
            assert np.isfinite(one.samples).all()


@settings(max_examples=150)
@given(SOUP, st.sampled_from(["utf-8", "utf-16", "cp1252"]), st.sampled_from([(), ("bearing",)]))
def test_any_text_is_a_sheet_or_refused(tmp_path_factory, text, encoding, known):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_bytes(text.encode(encoding, "replace"))
    with suppress(InputError):
        sheet = read_sheet(path, known)
        assert sheet.frame.shape == (len(sheet.lines), len(sheet.header.names))
        assert len(sheet.numbers(0)) == len(sheet.texts(0))


@given(st.text() | SOUP)
def test_any_heading_or_title_is_understood_or_ignored(text):
    (unit,) = Header.of([text]).units
    assert units.canonical(unit) == unit
    assert (stated([[text]]).rate or 50) >= 50
