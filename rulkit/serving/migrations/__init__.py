"""Turning what earlier releases saved into what this one saves. All migrations live here.

A file's content is a tree, whose nodes ``packing`` describes. Each ``format*`` module lists, by
saved class, the changes that lead from its format to the next. To rename a saved class or field,
add a change to the newest module.
"""

from rulkit.serving.migrations import format1, format2
from rulkit.serving.migrations.format1 import Node, Tensors
from rulkit.serving.packing import named_nodes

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
        for _, node in list(named_nodes(tree)):
            if change := _CHANGES[old].get(node.get("class", "")):
                change(node, tensors)
