"""Turning what earlier releases saved into what this one saves. All migrations live here.

A file's content is a tree, whose nodes ``packing`` describes. Each ``format*`` module lists, by
saved class, the changes that lead from its format to the next. To rename a saved class or field,
add a change to the newest module.
"""

from collections.abc import Callable, Mapping
from typing import Any

from rulkit.serving.migrations import format1, format2
from rulkit.serving.migrations.format1 import Node, Tensors

FORMAT_VERSION = 3
_CHANGES = {1: format1.CHANGES, 2: format2.CHANGES}


def upgrade(tree: Node, tensors: Tensors, kind: str, version: int) -> None:
    """Bring the content of a ``model`` or ``monitor`` file up to date, in place.

    The state of a monitor's method needs the model too, and is left to ``states``.
    """
    if kind == "model" and version == 1:
        tree["settings"]["identity"] = format1.identity(tensors)
    if kind == "monitor" and version == 2:
        tree["dict"]["input_form"] = tree["dict"].pop("intake")
    for old in range(version, FORMAT_VERSION):
        _walk(tree, tensors, _CHANGES[old])


def _walk(node: Any, tensors: Tensors, changes: Mapping[str, Callable[..., None]]) -> None:
    """Change each node after the nodes within it."""
    if isinstance(node, list | dict):
        for child in node.values() if isinstance(node, dict) else node:
            _walk(child, tensors, changes)
    match node:
        case {"class": str(name), "settings": _} if name in changes:
            changes[name](node, tensors)
