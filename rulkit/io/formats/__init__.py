"""Opening snapshot files of any format."""

from pathlib import Path

from rulkit.errors import InputError
from rulkit.io.disk import read_bytes, split_name
from rulkit.io.formats import arrays, delimited, instruments, matlab
from rulkit.io.recording import MAX_SNAPSHOT_BYTES, Recording, Spelling
from rulkit.io.sheet import PARQUET_SUFFIXES, TEXT_SUFFIXES
from rulkit.io.text import to_utf8

_INSTRUMENTS = {
    ".mat": matlab.mat,
    ".tdms": instruments.tdms,
    ".lvm": instruments.lvm,
    **dict.fromkeys((".uff", ".unv", ".uff58"), instruments.uff),
}
_READERS = {
    **dict.fromkeys(PARQUET_SUFFIXES, arrays.parquet),
    ".npy": arrays.npy,
    ".wav": arrays.wav,
    **_INSTRUMENTS,
}
DATED_SUFFIXES = tuple(_INSTRUMENTS)
"""Instruments' formats, whose files may say when they were recorded."""
SUFFIXES = (*TEXT_SUFFIXES, *_READERS, ".xlsx")


def open_recording(path: Path, spelling: Spelling) -> Recording:
    """Read a file whole."""
    suffix = split_name(path.name)[1]
    data = read_bytes(path, MAX_SNAPSHOT_BYTES)
    if suffix == ".xlsx":
        return arrays.workbook(path, spelling.decimal)
    if suffix not in _READERS:
        return delimited.text(to_utf8(data), path, spelling)
    try:
        return _READERS[suffix](data, path)
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(f"{path}: needs {error.name}: pip install 'rulkit[formats]'") from None
    except Exception as error:  # On damaged bytes, these libraries fail in every way there is.
        raise InputError(
            f"{path}: is cut short, or no {suffix} file of one snapshot: {error}"
        ) from error
