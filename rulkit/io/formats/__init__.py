"""Opening a snapshot file of any format."""

from pathlib import Path

from rulkit.errors import InputError
from rulkit.io.disk import Unreachable, read_bytes, split_name
from rulkit.io.formats import arrays, delimited, instruments, matlab
from rulkit.io.recording import MAX_SNAPSHOT_BYTES, Recording, Spelling
from rulkit.io.sheet import PARQUET_SUFFIXES, TEXT_SUFFIXES
from rulkit.io.text import to_utf8

_BINARY = {
    **dict.fromkeys(PARQUET_SUFFIXES, (arrays.parquet, "a Parquet file")),
    ".npy": (arrays.npy, "a .npy array of numbers"),
    ".wav": (arrays.wav, "a PCM or floating-point WAV file"),
    ".mat": (matlab.mat, "a MATLAB file"),
    ".tdms": (instruments.tdms, "a TDMS file"),
    **dict.fromkeys((".uff", ".unv", ".uff58"), (instruments.uff, "a universal file")),
}
DATED_SUFFIXES = (".mat", ".tdms", ".uff", ".unv", ".uff58", ".lvm")
"""Instruments' formats, whose files may say when they were recorded."""
SUFFIXES = (*TEXT_SUFFIXES, ".lvm", *_BINARY, ".xlsx")


def open_recording(path: Path, spelling: Spelling) -> Recording:
    """Read a file whole."""
    suffix = split_name(path.name)[1]
    data = read_bytes(path, MAX_SNAPSHOT_BYTES)
    if suffix == ".xlsx":
        return arrays.workbook(path, spelling.decimal)
    if suffix not in _BINARY:
        data = to_utf8(data)
        if b"LabVIEW Measurement" in data[:32]:
            return instruments.lvm(data, path)
        return delimited.text(data, path, spelling)
    read, kind = _BINARY[suffix]
    try:
        return read(data, path)
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise Unreachable(
            f"{path}: {kind} needs {error.name}: pip install 'rulkit[formats]'"
        ) from None
    except Exception as error:  # On damaged bytes, these libraries fail in every way there is.
        raise InputError(f"{path}: is cut short, or not {kind}: {error}") from error
