"""Where bearings come from."""

import inspect
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch

from rulkit.core.registry import is_ours
from rulkit.core.run import Run
from rulkit.core.table import FeatureTable
from rulkit.errors import InputError

PLACES = ("root", "cache_dir", "bearings", "url", "failed", "description", "remembered")
"""Settings that describe the training data, not how to read data."""


@runtime_checkable
class Source(Protocol):
    """A data set: a dataclass whose fields are its reader settings."""

    def names(self) -> list[str]:
        """List the bearings present, without reading their snapshots."""

    def open(self, name: str) -> Run | FeatureTable:
        """Open one bearing. A fault in another bearing does not matter here."""


def reader_settings(source: Source) -> dict[str, Any]:
    """Those of a source's settings that say how to read, as far as JSON can hold them."""
    settings = {}
    for key in inspect.signature(type(source)).parameters:
        if key not in PLACES and hasattr(source, key):
            value = getattr(source, key)
            if isinstance(value, PurePath):
                value = str(value)
            with suppress(TypeError, ValueError):
                json.dumps(value)
                settings[key] = value
    return settings


def open_checked(source: Source, name: str) -> Run | FeatureTable:
    """Open a bearing, and hold what a user's source gives to the contract of its class."""
    run = source.open(name)
    if is_ours(type(source)):
        return run
    where = f"{type(source).__name__}.open({name!r})"
    if not isinstance(run, Run | FeatureTable):
        raise InputError(f"{where} gave a {type(run).__name__}, not a Run or a FeatureTable")
    age_s = _floats(run.age_s)
    if age_s.ndim != 1 or not (age_s.diff(prepend=age_s.new_zeros(1)) > 0).all() or not len(age_s):
        raise InputError(f"{where}: age_s must have an age per snapshot, above 0 and increasing")
    if isinstance(run, FeatureTable):
        values = _floats(run.values)
        shape = (len(age_s), len(run.names))
        if values.shape != shape:
            raise InputError(f"{where}: values has the shape {tuple(values.shape)}, not {shape}")
        return replace(
            run,
            age_s=age_s,
            names=tuple(run.names),
            values=values,
            operating={key: _floats(column) for key, column in run.operating.items()},
            time_s=None if run.time_s is None else _floats(run.time_s),
        )
    if len(run.stamps) != len(age_s):
        raise InputError(f"{where}: has {len(run.stamps)} stamps for {len(age_s)} ages")
    stamps = list(map(str, run.stamps))
    # A source may stamp all snapshots of one file alike, but the cache needs distinct keys.
    if len(set(stamps)) < len(stamps):
        stamps = [f"{stamp} {place}" for place, stamp in enumerate(stamps)]
    # No bearing may get the cached features of another, or those of other settings.
    origin = f"{run.origin} {name} {reader_settings(source)}"
    return replace(run, age_s=age_s.cpu().numpy(), origin=origin, stamps=stamps)


def _floats(values: Any) -> torch.Tensor:
    if isinstance(values, torch.Tensor):
        return values.double()
    return torch.from_numpy(np.array(values, float))
