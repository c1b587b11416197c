"""Reading a bearing from its CSV files, the listing included."""

import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import soundfile
import torch

from benchmarks.harness import Case, Peer
from rulkit.core import Run
from rulkit.data import Folder, Pronostia, Simulated, Source, Xjtu, write_fleet
from rulkit.extraction import FeatureSet, extract
from rulkit.extraction.batches import CPU_BATCH_BYTES
from rulkit.io.disk import natural

GROUP_BYTES = 12 << 20
"""How much text a peer joins for one call."""


def ours(source: Source) -> list[np.ndarray]:
    """Read in the batches that extraction asks for."""
    run = source.open(source.names()[0])
    assert isinstance(run, Run)
    first = run.read([0])
    rest, size = range(1, len(run.age_s)), max(1, CPU_BATCH_BYTES // first.nbytes)
    return [first, *(run.read(rest[start : start + size]) for start in range(0, len(rest), size))]


def same(batches: list[np.ndarray], theirs: list[np.ndarray]) -> None:
    np.testing.assert_array_equal(np.concatenate(batches), np.concatenate(theirs))


def with_pandas(paths: list[Path], header: bool, first: int) -> np.ndarray:
    options = {"usecols": [first, first + 1], "dtype": np.float32, "na_filter": False}
    tables = [pd.read_csv(path, header=0 if header else None, **options) for path in paths]
    return np.stack([table.to_numpy().T for table in tables])


def joined(paths: list[Path], header: bool) -> bytes:
    texts = (path.read_bytes() for path in paths)
    return b"".join(memoryview(text)[text.index(b"\n") + 1 if header else 0 :] for text in texts)


def with_polars(paths: list[Path], header: bool, first: int) -> np.ndarray:
    schema = {f"column_{i + 1}": pl.String if i < first else pl.Float32 for i in range(first + 2)}
    options = {"has_header": False, "columns": [first, first + 1], "quote_char": None}
    frame = pl.read_csv(joined(paths, header), schema=schema, **options)
    return np.stack([column.to_numpy().reshape(len(paths), -1) for column in frame], 1)


def with_arrow(paths: list[Path], header: bool, first: int) -> np.ndarray:
    types = {f"f{column}": pa.float32() for column in (first, first + 1)}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(joined(paths, header)),
        pyarrow.csv.ReadOptions(use_threads=False, autogenerate_column_names=True),
        pyarrow.csv.ParseOptions(quote_char=False),
        pyarrow.csv.ConvertOptions(include_columns=list(types), column_types=types, null_values=[]),
    )
    return np.stack([column.to_numpy().reshape(len(paths), -1) for column in table.columns], 1)


def in_groups(
    read: Callable[[list[Path], bool, int], np.ndarray],
    folder: Path,
    pattern: str,
    header: bool,
    first: int,
) -> list[np.ndarray]:
    """Told the layout in advance, a peer converts the two channels alone and checks nothing."""
    paths = sorted(folder.glob(pattern), key=lambda path: natural(path.name))
    size = max(1, GROUP_BYTES // paths[0].stat().st_size)
    groups = [paths[start : start + size] for start in range(0, len(paths), size)]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(lambda group: read(group, header, first), groups))


def case(size: str, source: Source, folder: Path, pattern: str, header: bool, first: int) -> Case:
    readers = {
        "Polars on joined files, threaded": with_polars,
        "Arrow on joined files, threaded": with_arrow,
        "pandas.read_csv, threaded": with_pandas,
    }
    peers = [
        Peer(name, partial(in_groups, read, folder, pattern, header, first), same)
        for name, read in readers.items()
    ]
    return Case("Reading a bearing", size, partial(ours, source), peers)


def daily_job(root: Path, history: int) -> Callable[[], None]:
    """Return a job that gives each bearing one more file, and extracts the fleet with a cache."""
    samples = Simulated().open("simulated1_1").read([0])[0].T
    np.savetxt(root / "sample", samples, "%.4f", ",", header="x [g],y [g]", comments="")
    text, hours = (root / "sample").read_bytes(), count()

    def job(new: int = 1) -> None:
        for hour in islice(hours, new):
            name = f"{datetime(2024, 1, 1) + timedelta(hours=hour):%Y-%m-%d_%H-%M}.csv"
            for bearing in range(10):
                (root / f"fleet/{bearing}").mkdir(parents=True, exist_ok=True)
                (root / f"fleet/{bearing}" / name).write_bytes(text)
        source = Folder(str(root / "fleet"), failed="none")
        for name in source.names():
            extract([source.open(name)], FeatureSet("trend"), "cpu", root / "cache")

    job(history)
    return job


def inspected(folder: Path) -> None:
    """Extract one bearing as ``predict`` does, with its diagnosis and severity."""
    source = Folder(str(folder), shaft_rpm=1500, geometry=[9, 7.94, 39.04], unit="g", failed="none")
    extract([source.open(folder.name)], FeatureSet("trend"), "cpu", inspect=True)


def cases(device: torch.device) -> Iterator[Case]:
    if root := os.environ.get("RULKIT_DATA"):
        folder = next(Path(root, "pronostia").glob("**/Bearing1_2"))
        size = "PRONOSTIA Bearing1_2, 871 files of 2,560 rows"
        yield case(size, Pronostia(str(folder)), folder, "acc_*.csv", False, 4)
        folder = next(Path(root, "xjtu").glob("**/Bearing1_1"))
        size = "XJTU-SY Bearing1_1, 123 files of 32,768 rows"
        yield case(size, Xjtu(str(folder)), folder, "*.csv", True, 0)
    with tempfile.TemporaryDirectory() as scratch:
        # Copies of XJTU-SY are often rounded, but the download spells out every digit.
        fleet = Simulated(samples=32768)
        snapshots = fleet.open(fleet.names()[0]).read(range(8)).swapaxes(1, 2).tolist()
        texts = ["".join(f"{x},{y}\r\n" for x, y in rows).encode() for rows in snapshots]
        for number in range(1, 124):
            Path(scratch, f"{number}.csv").write_bytes(
                b"Horizontal,Vertical\r\n" + texts[number % 8]
            )
        size = "XJTU-SY's format with 17 digits, simulated, 123 files"
        yield case(size, Xjtu(scratch), Path(scratch), "*.csv", True, 0)
    with tempfile.TemporaryDirectory() as scratch:
        fleet = Simulated(conditions=1, bearings_per_condition=1, min_snapshots=300)
        folder = write_fleet(scratch, fleet, suffix=".csv") / fleet.names()[0]
        size = "data=folder, simulated, 300 files of 2,560 rows"
        yield case(size, Folder(str(folder), interval_s=1, failed="all"), folder, "*.csv", True, 0)
    for minutes in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            noise = np.random.default_rng(0).normal(0, 0.1, minutes * 60 * 48000)
            soundfile.write(Path(scratch, "1.wav"), noise, 48000)
            size = f"{minutes} minutes at 48 kHz, simulated"
            yield Case("Reading and judging one WAV file", size, partial(inspected, Path(scratch)))
    for history in (200, 2000):
        with tempfile.TemporaryDirectory() as scratch:
            size = f"10 bearings of {history:,} dated files, one new file each, simulated"
            yield Case("Opening and extracting a fleet", size, daily_job(Path(scratch), history))
