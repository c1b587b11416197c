"""How files are read: the contents of ``rulkit.toml``. Every key is optional."""

import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import available_timezones

from rulkit.core import units
from rulkit.core.bearing import LIMITS
from rulkit.core.roles import ROLES
from rulkit.data.checks import is_positive
from rulkit.errors import InputError
from rulkit.io.disk import naming
from rulkit.io.text import to_utf8

FILE_NAME = "rulkit.toml"
LABELS = ("machine", "bearing", "point", "axis", "tag")
"""The roles of the columns that say whose a row is, and what it measures."""
STRUCTURE = (*LABELS, "time", "age", "value", "unit", "fact")
"""The roles of the columns that give a table its shape. No feature table has them."""
FACTS = (
    "machine", "condition", "shaft_rpm", "geometry", "fault_orders", "machine_group", "mounting",
    "expected_life_s", *LIMITS,
)  # fmt: skip
"""The keys that stand in for a cell of ``runs.csv``."""
_LASTING = (
    "interval_s", "unit", "sample_rate", "scale", "shaft_rpm", "geometry", "fault_orders",
    "machine_group", "mounting", "expected_life_s",
)  # fmt: skip
Section = TypeVar("Section")


@dataclass(frozen=True)
class Column:
    """What one heading, or one tag of a long table, means."""

    role: str | None = None
    unit: str | None = None
    name: str | None = None
    """The name of the feature. Columns of one bearing that share a name are joined."""
    bearing: str | None = None
    machine: str | None = None
    """A column with a machine but no bearing belongs to each bearing of that machine."""
    inverted: bool | None = None
    """For the role ``running``: whether 1 means that the machine stands still."""
    good: list[float | str] | None = None
    """For the role ``quality``: the codes or words of a good value."""
    applies_to: list[str] | None = None
    """For the role ``quality``: the headings that it speaks of. By default, all."""
    reason: str | None = field(default=None, compare=False, repr=False)
    """Why it has this role. It is written as a comment."""


@dataclass(frozen=True)
class Time:
    """Where the times stand, and how they are written."""

    column: str | None = None
    format: str | None = None
    """A ``strptime`` format. For snapshots, it describes the file's name without its suffix."""
    zone: str | None = None
    """The zone of the times that state none, such as ``Europe/Berlin``."""
    day_first: bool | None = None


@dataclass(frozen=True)
class Description:
    """How a table or a folder of snapshots is read. What it leaves out is suggested.

    >>> stated = Description.from_toml('decimal = ","\\ncolumns.Staub = { role = "ignore" }')
    >>> print(stated.over(Description(decimal=".", interval_s=60)).to_toml())
    decimal = ","
    interval_s = 60
    <BLANKLINE>
    [columns]
    Staub = { role = "ignore" }
    <BLANKLINE>
    """

    delimiter: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    """The line or row of the headings, from 1."""
    time: Time = Time()
    interval_s: float | None = None
    unit: str | None = None
    """The unit of the vibration that states none."""
    sample_rate: float | None = None
    scale: float | None = None
    pattern: str | None = None
    waveform: str | None = None
    """How a snapshot file holds its samples: ``columns``, ``rows``, ``lines`` or ``folded``."""
    failed: str | None = None
    """``all`` or ``none``, for the bearings of which the data does not say."""
    machine: str | None = None
    condition: str | None = None
    shaft_rpm: float | None = None
    geometry: list[float] | None = None
    fault_orders: list[float] | None = None
    machine_group: int | None = None
    mounting: str | None = None
    expected_life_s: float | None = None
    stopped_below: str | None = None
    watch_above: str | None = None
    alarm_above: str | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)
    """By heading or tag. For snapshots, also by position from 1, written as text."""
    bearings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Facts about single bearings, by name. Their keys are those of ``FACTS``."""

    @classmethod
    def from_toml(cls, text: str, where: object = "the description") -> "Description":
        """Read a description. ``where`` names it in messages."""
        try:
            return _checked(cls, tomllib.loads(text))
        except (tomllib.TOMLDecodeError, InputError) as error:
            raise InputError(f"{where}: {error}") from None

    @classmethod
    def of_settings(cls, settings: Mapping[str, Any]) -> "Description":
        """Check a source's settings, and return those that a description can state too."""
        shared = {name: settings.get(name) for name in _EXPECTED if name in vars(cls())}
        time = {"format": settings.get("time_format"), "day_first": settings.get("day_first")}
        return _checked(cls, shared | {"time": time})

    def over(self, lower: "Description | None") -> "Description":
        """Return this description, with what it leaves out taken from one of lower precedence."""
        return merged(self, lower)

    def lasting(self) -> "Description":
        """Return what still holds for later data besides the columns: how values are scaled and
        timed, and how the machines are built. A later export may be spelt in another way."""
        return Description(time=Time(zone=self.time.zone), **{k: vars(self)[k] for k in _LASTING})

    def to_toml(self) -> str:
        """Write the description, with the reason for each column's role as a comment."""
        import tomlkit

        # Dotted keys, unlike braces, let the user add another key of the time.
        lines = [f"time.{pair}" for pair in _pairs(self.time)]
        lines += _pairs(self, "time", "columns", "bearings")
        if self.bearings:
            lines += ["", tomlkit.dumps({"bearings": self.bearings}).strip()]
        if self.columns:  # A table of tomlkit's would take quadratic time.
            lines += ["", "[columns]", *map(_line_of, self.columns, self.columns.values())]
        return "\n".join([*lines, ""])


def description_path(root: Path) -> Path:
    """Return where ``rulkit inspect --write`` saves the description of a folder or a file."""
    return root / FILE_NAME if root.is_dir() else root.with_suffix(f".{FILE_NAME}")


def stated_for(source: Any) -> Description:
    """Return what the user has said of a source: its settings, and under them its description.

    ``source.description`` is a ``Description`` or the path of one. By default, it is the one that
    lies with the data: a file's own, or else its folder's.
    """
    given = source.description
    root = Path(source.root).expanduser()
    if given is None:
        places = (description_path(root), *([] if root.is_dir() else [root.with_name(FILE_NAME)]))
        given = next(filter(Path.is_file, places), None)
    if isinstance(given, str | Path):
        with naming(given):
            given = Description.from_toml(
                to_utf8(Path(given).expanduser().read_bytes()).decode(), given
            )
    return Description.of_settings(vars(source)).over(given)


def merged(upper: Section, lower: Section | None) -> Section:
    """Fill the gaps of a description, or of any part of one, from another."""
    if upper is None:
        return lower  # type: ignore[return-value]
    if is_dataclass(upper) and lower:
        return replace(upper, **merged(vars(upper), vars(lower)))  # type: ignore[type-var]
    if isinstance(upper, dict) and isinstance(lower, dict):
        return lower | {name: merged(value, lower.get(name)) for name, value in upper.items()}  # type: ignore[return-value]
    return upper


def column_line(heading: str, **keys: Any) -> str:
    """Return the line of description that says this of a column, for a message.

    >>> print(column_line("Q code", good=[0]))
    "Q code" = { good = [0] } # under [columns]
    """
    return _line_of(heading, Column(**keys, reason="under [columns]"))


def _line_of(heading: str, column: Column) -> str:
    import tomlkit

    line = f"{tomlkit.key(heading).as_string()} = {{ {', '.join(_pairs(column, 'reason'))} }}"
    return f"{line} # {''.join(filter(str.isprintable, column.reason))}" if column.reason else line


def _pairs(section: Any, *but: str) -> list[str]:
    """Write each key that is stated as ``key = value``."""
    import tomlkit

    return [
        f"{name} = {tomlkit.item(value).as_string()}"
        for name, value in vars(section).items()
        if value is not None and name not in but
    ]


def _one_of(*choices: object) -> tuple[Callable[[Any], object], str]:
    return choices.__contains__, " or ".join(map(repr, choices))


_TEXT = (lambda value: isinstance(value, str), "text in quotation marks")
_LIST = (lambda value: isinstance(value, list), "a list in square brackets")
_POSITIVE = (is_positive, "a positive number")
_LIMIT = (lambda value: re.match(r"\.?\d", str(value)), 'a number with a unit, such as "0.4 mm/s"')
_EXPECTED: dict[str, tuple[Callable[[Any], object], str]] = {
    "delimiter": (lambda value: len(str(value).encode()) == 1, "one character"),
    "decimal": _one_of(".", ","),
    "header_line": (lambda value: isinstance(value, int) and value > 0, "a line number, from 1"),
    "unit": (lambda value: units.kind(str(value)), "a unit such as g, m/s2 or mm/s"),
    "waveform": _one_of("columns", "rows", "lines", "folded"),
    "failed": _one_of("all", "none"),
    "machine_group": _one_of(1, 2),
    "mounting": _one_of("rigid", "flexible"),
    "role": _one_of(*ROLES, *STRUCTURE),
    "zone": (lambda value: str(value) in available_timezones(), 'a zone such as "Europe/Berlin"'),
    **dict.fromkeys(
        ["interval_s", "sample_rate", "scale", "shaft_rpm", "expected_life_s"], _POSITIVE
    ),
    **dict.fromkeys(["geometry", "fault_orders", "good", "applies_to"], _LIST),
    **dict.fromkeys(LIMITS, _LIMIT),
    **dict.fromkeys(["day_first", "inverted"], _one_of(True, False)),
    "pattern": _TEXT,
}
"""A test of each key's value, and what it expects in words. Any other key takes text."""
_SPELLINGS = {"point": ".", "comma": ",", "true": "all", "false": "none", "1": 1, "2": 2}
_ANY_CASE = ("decimal", "failed", "machine_group", "mounting")


def _checked(kind: type[Section], table: Any) -> Section:
    """Build a description, or a part of one, from a table of TOML."""
    return kind(**_checked_keys(table, vars(kind())))


def _checked_keys(table: Any, allowed: Collection[str]) -> dict[str, Any]:
    if unknown := [name for name in _items(table) if name not in allowed]:
        raise InputError(f"{unknown[0]} is no key here; choose from {', '.join(allowed)}")
    return {
        # One column may have a unit that rulkit does not know.
        name: str(value) if name == "unit" and "role" in allowed else _checked_value(name, value)
        for name, value in table.items()
        if value is not None
    }


def _items(table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(
            f"expected keys in braces in place of {table!r}. A key for the whole file goes above"
            " [columns]"
        )
    return table


def _checked_value(name: str, value: Any) -> Any:
    if name == "time":
        return _checked(Time, value)
    if name == "columns":
        return {heading: _checked(Column, keys) for heading, keys in _items(value).items()}
    if name == "bearings":
        return {bearing: _checked_keys(keys, FACTS) for bearing, keys in _items(value).items()}
    if name in _ANY_CASE:
        value = _SPELLINGS.get(str(value).lower(), str(value).lower())
    is_valid, expected = _EXPECTED.get(name, _TEXT)
    if not is_valid(value):
        raise InputError(f"{name} = {value!r}: expected {expected}")
    return value
