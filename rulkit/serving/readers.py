"""Remembering the source that a model was trained through, and opening new data with it."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rulkit.core import Source
from rulkit.core.registry import Registry, Trusted, saved_name
from rulkit.core.source import reader_settings
from rulkit.data import SOURCES, Folder, Table
from rulkit.data.choice import source_for
from rulkit.data.description import Column, Description, stated_for
from rulkit.data.table.guide import Guide
from rulkit.errors import InputError

DESCRIBED = {"time_format", "day_first", *vars(Description())} - {"columns", "bearings"}
"""The settings of a reader that a description can state too."""


def described(source: Source) -> tuple[str, dict[str, Any]]:
    """Return a source's name, and those of its settings that JSON can hold."""
    kind = type(source)
    name = next((name for name, ours in SOURCES.items() if ours is kind), saved_name(kind))
    return name, reader_settings(source)


def stated_description(source: Source) -> str:
    """Return what the user has stated of a table or a folder, as TOML. Suggestions are left out."""
    if not isinstance(source, Table | Folder):
        return ""
    stated = stated_for(source)
    if isinstance(source, Table) and stated.columns:
        # The user may leave out a heading's unit, but what is remembered goes by whole headings.
        said = Guide(stated, Description()).said
        own = {h: column for h in source.describe().columns if (column := said(h)) != Column()}
        stated = replace(stated, columns={**stated.columns, **own})
    return stated.to_toml()


def remembering(source: Source, trained: str, given: Iterable[str]) -> Source:
    """Put what was stated in training below the description of the new data.

    Only the settings that are ``given`` now still override that description.
    """
    if not isinstance(source, Table | Folder):
        return source
    inherited: dict[str, Any] = {key: None for key in DESCRIBED - {*given} if key in vars(source)}
    source_now = replace(source, **inherited)
    description = stated_for(source_now).over(Description.of_settings(vars(source)))
    return replace(source_now, description=description, remembered=Description.from_toml(trained))


def default_for(trained_on: str, root: Path, given: Collection[str]) -> str:
    """Choose the reader: the one of training if that can read files, or else by the files.

    A setting that their reader lacks, such as a sample rate, marks a folder of one's own.
    """
    if trained_on:
        return "folder" if trained_on == "simulated" else trained_on
    # Only a folder takes a sample rate, which spares a search of all that lies in it.
    name = "folder" if "sample_rate" in given and root.is_dir() else source_for(root)
    fits = set(given) <= set(inspect.signature(SOURCES[name]).parameters)
    return name if fits or not root.is_dir() else "folder"


def opened(name: str, settings: Mapping[str, Any], trusted: Trusted) -> Source:
    """Build a source, ours or a trusted one."""
    kind: Any = SOURCES.get(name) or Registry(trusted).find(name)
    if kind is None:
        raise InputError(
            f"{name} is no reader; choose from {', '.join(SOURCES)}. If it is a class that you"
            f" trust, say so: --trust {name}"
        )
    try:
        inspect.signature(kind).bind(**settings)
    except TypeError as error:
        raise InputError(
            f"the reader {name}: {error}. Choose the reader with --data. A setting of training is"
            " saved if an attribute of its name holds it"
        ) from None
    return kind(**settings)
