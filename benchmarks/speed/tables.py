"""Opening every bearing of a described table, beside scripts that are told its layout."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import torch

from benchmarks.harness import Case, Peer
from rulkit.data import Table
from rulkit.data.description import description_path

FEATURES = ["crest", "kurtosis", "peak", "rms"]
Rows = dict[str, tuple[np.ndarray, np.ndarray]]
"""Times and values by bearing."""


def _wide(bearings: int, rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    seconds = 1_700_000_000 + 600 * np.arange(rows).repeat(bearings)
    return pl.DataFrame(
        {
            "bearing": np.tile([f"pump{number}" for number in range(bearings)], rows),
            "timestamp": pl.from_epoch(pl.Series(seconds)).dt.to_string("%Y-%m-%d %H:%M:%S"),
            **{name: rng.uniform(1, 9, len(seconds)).round(4) for name in FEATURES},
        }
    )


def _ours(path: Path) -> Rows:
    source = Table(str(path), failed="none")
    tables: list[Any] = [source.open(name) for name in source.names()]
    return {t.bearing.name: (t.time_s.numpy(), t.values.numpy()) for t in tables}


def _polars(path: Path) -> Rows:
    files = path / "*.csv" if path.is_dir() else path
    # A stated format is several times quicker than the CSV reader's own parser of dates.
    times = pl.col("timestamp").str.to_datetime("%Y-%m-%d %H:%M:%S", cache=False)
    frame = pl.scan_csv(files).with_columns(times).collect()
    if "tag" in frame:
        frame = frame.pivot("tag", index=["bearing", "timestamp"], values="value")
    parts = frame.sort("timestamp").partition_by("bearing", as_dict=True)
    return {
        str(name): (part["timestamp"].dt.epoch("s").to_numpy(), part[FEATURES].to_numpy())
        for (name,), part in parts.items()
    }


def _pandas(path: Path) -> Rows:
    files = sorted(path.glob("*.csv")) if path.is_dir() else [path]
    frame = pd.concat([pd.read_csv(file, engine="pyarrow") for file in files])
    if "tag" in frame:
        frame = frame.pivot(index=["bearing", "timestamp"], columns="tag", values="value")
        frame = frame.reset_index()
    return {
        name: (part.timestamp.to_numpy("datetime64[s]").astype(int), part[FEATURES].to_numpy())
        for name, part in frame.sort_values("timestamp").groupby("bearing")
    }


def _check(ours: Rows, theirs: Rows) -> None:
    assert ours.keys() == theirs.keys()
    for name, arrays in ours.items():
        for own, other in zip(arrays, theirs[name], strict=True):
            np.testing.assert_allclose(own, other, rtol=1e-12)


def cases(device: torch.device) -> Iterator[Case]:
    sizes = [("wide", 10, 1000), ("wide", 500, 2000), ("wide", 1, 1_000_000), ("wide", 5000, 2000)]
    for form, bearings, rows in [*sizes, ("long", 500, 500), ("a file each", 500, 2000)]:
        with tempfile.TemporaryDirectory() as folder:
            frame, path = _wide(bearings, rows), Path(folder, "trends.csv")
            if form == "long":
                frame = frame.unpivot(index=["bearing", "timestamp"], variable_name="tag")
            if form == "a file each":
                path = path.parent
                for (name,), part in frame.partition_by("bearing", as_dict=True).items():
                    part.write_csv(path / f"{name}.csv")
            else:
                frame.write_csv(path)
            description_path(path).write_text(Table(str(path)).describe().to_toml(), "utf-8")
            yield Case(
                f"Open a table, {form}",
                f"{len(frame):,} rows, {bearings:,} bearings",
                lambda path=path: _ours(path),
                [
                    Peer("Polars", lambda path=path: _polars(path), _check),
                    Peer("pandas", lambda path=path: _pandas(path), _check),
                ],
            )
