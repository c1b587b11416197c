"""Parsing regular delimited text at speed, without holding Python's global lock."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

_SWAP_MARKS = bytes.maketrans(b",.", b".,")
_SCANNED_BYTES = 1 << 19
"""A block and its masks stay in the cache."""


def parse_grid(
    bodies: Sequence[bytes | memoryview],
    delimiter: str,
    decimal: str,
    width: int,
    columns: Sequence[int],
) -> list[np.ndarray] | None:
    """Return each column as float64 ``(bodies, lines)``, or None at anything out of the ordinary.

    The bodies hold equally many lines, the last without its line end. Finding the cells with
    NumPy and converting them in place is quicker than Arrow's CSV reader.
    """
    text, separator = b"\n".join([b"", *bodies, b""]), delimiter.encode()
    if decimal == ",":
        text, separator = text.translate(_SWAP_MARKS), separator.translate(_SWAP_MARKS)
    if len(text) >= 2**31:  # Offsets have 32 bits.
        return None
    codes = np.frombuffer(text, np.uint8)
    edges, lines = _edges(codes, ord(separator))
    if len(edges) != lines * width + 1 or lines % len(bodies):
        return None
    line_ends = edges[::width].astype(np.intp)
    body_ends = np.cumsum([0, *(len(body) + 1 for body in bodies)])
    if (codes.take(line_ends) != ord("\n")).any():
        return None
    if (line_ends[:: lines // len(bodies)] != body_ends).any():
        return None
    values = []
    offsets = np.empty(2 * lines, np.int32)
    starts, ends = offsets[::2], offsets[1::2]
    for column in columns:
        np.add(edges[column:-1:width], 1, out=starts)
        ends[:] = edges[column + 1 :: width]
        if column == width - 1 and b"\r" in text:
            ends -= codes.take(line_ends[1:] - 1) == ord("\r")
        if (numbers := _to_floats(text, offsets)) is None:
            return None
        values.append(numbers.reshape(len(bodies), -1))
    return values


def _edges(codes: np.ndarray, delimiter: int) -> tuple[np.ndarray, int]:
    """Return where the delimiters and line ends are, and how many lines lie between the latter."""
    edges, lines = [], -1
    for start in range(0, len(codes), _SCANNED_BYTES):
        block = codes[start : start + _SCANNED_BYTES]
        is_edge = block == ord("\n")
        lines += int(np.count_nonzero(is_edge))
        is_edge |= block == delimiter
        edges.append(_places(is_edge))
        edges[-1] += start
    return np.concatenate(edges), lines


def _places(mask: np.ndarray) -> np.ndarray:
    """``nonzero`` as int32, eight bytes at a time if no two edges lie that close."""
    if 12 * np.count_nonzero(sample := mask[:4096]) < len(sample):
        bits = np.packbits(mask, bitorder="little")
        places = (bits != 0).nonzero()[0]
        bits = bits.take(places)
        if not (bits & (below := bits - 1)).any():
            return 8 * places.astype(np.int32) + np.bitwise_count(below)
    return mask.nonzero()[0].astype(np.int32)


def _to_floats(text: bytes, offsets: np.ndarray) -> np.ndarray | None:
    """View the text as Arrow strings, with what lies between the cells as nulls, and cast it."""
    import pyarrow.compute as pc  # Slow to import.

    every_other = b"\x55" * (len(offsets) // 8 + 1)
    buffers = [pa.py_buffer(part) for part in (every_other, offsets, text)]
    cells = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
    if re.search(rb'[ \t"]', text[offsets[0] : offsets[1]] + text[offsets[-2] : offsets[-1]]):
        cells = pc.ascii_trim(cells, ' \t"')
    try:
        numbers = cells.cast(pa.float64())
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return None
    return np.frombuffer(numbers.buffers()[1], np.float64, len(cells))[::2]
