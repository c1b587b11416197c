"""The source for ``data=table``."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rulkit.core import FeatureTable
from rulkit.data.checks import check_name, chosen, existing, make_plain
from rulkit.data.description import Description, stated_for
from rulkit.data.lives.entry import check_outcomes
from rulkit.data.lives.runs import runs_file
from rulkit.data.table.files import table_files
from rulkit.data.table.guide import Guide
from rulkit.errors import InputError
from rulkit.io.disk import stamp

if TYPE_CHECKING:
    from rulkit.data.table.catalog import Catalog


@dataclass(frozen=True)
class Table:
    """The bearings in the CSV, Excel or Parquet file ``root``, or in a folder of them.

    A row has a time or an age, and either a column per feature or a tag and its value. These
    settings override the description, and a row of a ``runs.csv`` beside the tables overrides them.
    """

    root: str | None = None
    columns: list[str] | None = None
    """The features. By default, every column of numbers that may be a symptom."""
    interval_s: float | None = None
    """The age at a bearing's first timestamp, if it has no start."""
    decimal: str | None = None
    """``point`` or ``comma``, where the file leaves it open."""
    day_first: bool | None = None
    time_format: str | None = None
    """A ``strptime`` format for the timestamps."""
    bearings: list[str] | None = None
    failed: str | None = None
    """``all`` or ``none``, for the bearings of which the data does not say."""
    operating: list[str] | None = None
    """Operating data, besides the columns that are named like a speed or a load."""
    shaft_rpm: float | None = None
    machine_group: int | None = None
    mounting: str | None = None
    expected_life_s: float | None = None
    unit: str | None = None
    """Of the columns of vibration that state none."""
    description: str | Path | Description | None = None
    """How the files are read. By default, the ``rulkit.toml`` that lies with them."""
    remembered: Description | None = field(default=None, repr=False)
    """What the columns meant in earlier data. It overrides only the suggestions."""

    def __post_init__(self) -> None:
        make_plain(self)
        Description.of_settings(vars(self))

    def names(self) -> list[str]:
        """List the bearings, with one name for each life."""
        return chosen(list(self._catalog().places), self.bearings, existing(self.root))

    def open(self, name: str) -> FeatureTable:
        """Return one bearing's rows. A fault in another bearing's does not matter here."""
        catalog = self._catalog(name)
        check_name(name, catalog.places, self.root)
        return catalog.table(name)

    def describe(self) -> Description:
        """Return how the files are read: what was stated, and the suggestions for the rest."""
        return self._catalog().description()

    def check_outcomes(self) -> None:
        """Raise an error that says what to do, unless it is known of each bearing if it failed."""
        catalog = self._catalog()
        entries = []
        for name in self.names():
            with suppress(InputError):  # The error is raised when the bearing is opened.
                entries.append(catalog.history(catalog.places[name]).life(name).entry)
        check_outcomes(entries, catalog.stated.failed, self.root)

    def _catalog(self, name: str = "") -> "Catalog":
        """Read the files once for all their bearings, and again when they have changed.

        To look at every file for every bearing would take quadratic time. So they are not looked
        at while one bearing after another is opened, with less than a second between them.
        """
        from rulkit.data.table.catalog import Catalog  # Polars is slow to import.

        catalog, state, opened, last_use = vars(self).pop("_cached", (None, None, set(), -math.inf))
        if not name or name in opened or time.monotonic() > last_use + 1:
            root = existing(self.root)
            opened = set()
            if not (files := table_files(root)):
                raise InputError(f"{root}: holds no CSV, Excel or Parquet table")
            runs = runs_file(root if root.is_dir() else root.parent)
            stated = stated_for(self)
            if state != (state := (stated, [(p, stamp(p)) for p in (*files, runs) if p])):
                del catalog  # Frees the old tables before the new ones are read.
                lists = self.columns or (), self.operating or ()
                catalog = Catalog(
                    root, files, Guide(stated, self.remembered or Description(), *lists)
                )
        opened.add(name)
        vars(self)["_cached"] = catalog, state, opened, time.monotonic()
        return catalog
