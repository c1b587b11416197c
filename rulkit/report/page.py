"""Filling a template. Whatever enters one is text: only Plotly's own script is marked as safe."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rulkit.files import replacing
from rulkit.report.wording import duration, printable

BEST = "*"
"""A number that ends with this mark is set in bold, where there is bold type."""
TIED = "†"


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are already put into words."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    """How many leading columns hold words. The others hold numbers."""
    caption: str = ""


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("rulkit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        # A macro's output is a subclass of str, and has been through here already.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["duration"] = duration
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    script = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    environment.globals["plotly"] = Markup(Path(str(script)).read_text("utf-8"))
    return environment


def write_page(path: Path, template: str, **content: Any) -> None:
    """Fill a template and write it, so that a reader never sees half a page."""
    with replacing(path) as scratch:
        _templates().get_template(template).stream(content).dump(str(scratch), "utf-8")
