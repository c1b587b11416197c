"""Show how rulkit understands your files: their bearings, and the role of each column."""

import argparse
import logging
import sys
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulkit.errors import InputError, one_message
from rulkit.files import replacing
from rulkit.report.terminal import print_table
from rulkit.report.wording import duration, printable

if TYPE_CHECKING:
    from rulkit.core import FeatureTable, Run
    from rulkit.data.description import Description

_SETTINGS = ("description", "sample_rate", "interval_s", "unit")
_PREAMBLE = """\
# How rulkit reads this data. Edit any line to correct it; what you delete is suggested again.
# The roles: vibration, shape and temperature are judged; speed, load and running say how the
# machine is run; quality marks good values; feature is any other number; ignore is left out.

"""


def parser() -> argparse.ArgumentParser:
    """Return the parser of the command's options."""
    parser = argparse.ArgumentParser(prog="rulkit inspect", description=__doc__)
    add = parser.add_argument
    add("root", metavar="data", help="a folder of recordings, or a table of trends")
    add("--write", action="store_true", help="save the description with the data, to be edited")
    add("--description", metavar="FILE.toml", help="by default, the one that lies with the data")
    add("--data", choices=["folder", "table", "pronostia", "xjtu"], help="by default, by the files")
    add("--sample-rate", type=float, metavar="HZ", help="for snapshots that state none")
    add("--interval-s", type=float, metavar="SECONDS", help="for numbered snapshots")
    add("--unit", help="of vibration that states none, such as g, m/s2 or mm/s")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Run ``rulkit inspect``. The exit status is 1 if any bearing cannot be read."""
    options = parser().parse_args(arguments)
    logging.basicConfig(format="%(message)s")
    with one_message():
        from rulkit.data.checks import existing
        from rulkit.data.description import Description, description_path
        from rulkit.serving import readers

        root = existing(options.root)
        given = {name: value for name in _SETTINGS if (value := vars(options)[name]) is not None}
        saved = Path(options.description or description_path(root)).expanduser()
        if options.write and options.description and not saved.exists():
            given["description"] = Description()
        kind = options.data or readers.default_for("", root, given)
        # Who failed does not matter here, and must not be saved as if the user had said it.
        logging.getLogger("rulkit.data.lives").setLevel(logging.ERROR)
        source: Any = readers.opened(kind, given | {"root": str(root)}, ())
        print(f"{printable(str(root))} is read as data={kind}.\n")
        errors = _print_bearings(source)
        if hasattr(source, "describe"):
            _print_description(description := source.describe())
            if options.write:
                _write(description, saved, given)
        elif options.write:
            raise InputError(f"data={kind} has a fixed layout, and takes no description")
    if errors:
        sys.exit("\n".join(f"error: {printable(error)}" for error in errors))


def _print_bearings(source: Any) -> list[str]:
    """Print a line for each bearing, and what was passed over. Return the errors."""
    rows: list[tuple[str, ...]] = []
    notes: dict[str, None] = {}
    errors = []
    for name in source.names():
        try:
            run = source.open(name)
        except InputError as error:
            rows.append((name, "", "", "", "", "", "cannot be read"))
            errors.append(f"{name}: {error}")
        else:
            rows.append(_row_of(run))
            notes |= {skipped.message: None for skipped in run.skipped}
    header = "Bearing", "Machine", "Readings", "From", "To", "Interval", "Judged by"
    print_table("", header, rows, left=7)
    for note in notes:
        print(f"Note: {printable(note)}")
    return errors


def _row_of(run: "Run | FeatureTable") -> tuple[str, ...]:
    import numpy as np

    from rulkit.core import FeatureTable
    from rulkit.core.roles import SYMPTOMS

    age_s = np.asarray(run.age_s)
    span = [f"age {duration(age_s[end])}" for end in (0, -1)]
    if run.time_s is not None:
        form = "%Y-%m-%d %H:%M UTC" if run.zoned else "%Y-%m-%d %H:%M"
        span = [f"{datetime.fromtimestamp(float(run.time_s[end]), UTC):{form}}" for end in (0, -1)]
    if isinstance(run, FeatureTable):
        symptoms = [name for name in run.names if run.roles[name] in SYMPTOMS]
        judged = ", ".join(symptoms or run.names)
    else:
        judged = ", ".join(c.name or f"channel {place}" for place, c in enumerate(run.channels))
        if rate := run.bearing.sample_rate:
            judged += f" at {rate:,.0f} Hz"
    interval = duration(float(np.median(np.diff(age_s)))) if len(age_s) > 1 else ""
    return run.bearing.name, run.bearing.machine, f"{len(age_s):,}", *span, interval, judged


def _print_description(description: "Description") -> None:
    from dataclasses import replace

    rows = []
    for heading, column in description.columns.items():
        owner = column.bearing or (column.machine and f"all of {column.machine}")
        reason = column.reason or "it is in the description, but no heading is spelt just so"
        rows.append((heading, column.role or "", column.unit or "", owner or "", reason))
    print_table("", ("Column", "Role", "Unit", "Bearing", "Reason"), rows, left=5)
    if spelling := replace(description, columns={}, bearings={}).to_toml():
        print(f"Read with: {printable('; '.join(spelling.splitlines()))}")


def _write(description: "Description", path: Path, given: Collection[str]) -> None:
    """Save a description. One that exists gets only what it lacks, and the options ``given``."""
    import tomlkit

    from rulkit.io.text import to_utf8

    text = _PREAMBLE + description.to_toml()
    if path.exists():
        document = tomlkit.parse(to_utf8(path.read_bytes()))
        suggested = tomlkit.parse(text)
        for name in suggested:
            if name in given or name not in document:
                document[name] = suggested.item(name)
        for heading, column in suggested.get("columns", {}).items():
            document["columns"].setdefault(heading, column)  # type: ignore[union-attr]
        description.from_toml(text := tomlkit.dumps(document), path)
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", newline="")
    print(f"Saved {printable(str(path))}. predict and train follow it from now on.")


if __name__ == "__main__":
    main()
