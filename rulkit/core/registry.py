"""The names that saved files give to classes, and which of them a file may ask for."""

import inspect
import pkgutil
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import torch
from torch import nn

from rulkit.core.saved_classes import SAVED_CLASSES
from rulkit.errors import InputError

Trusted = Iterable[Any]
"""Classes, functions or whole packages, or their dotted names."""


def is_ours(kind: Any) -> bool:
    """Whether rulkit defines this class or function."""
    return kind.__module__.partition(".")[0] == "rulkit"


def saved_name(kind: Any) -> str:
    """Name a class or function. Ours go by their bare names, so that they are free to move.

    >>> saved_name(nn.Linear), saved_name(nn.functional.gelu), saved_name(InputError)
    ('torch.nn.Linear', 'torch.nn.functional.gelu', 'InputError')
    """
    name = kind.__name__
    for public_module in nn, nn.functional, torch:
        if vars(public_module).get(name) is kind:
            return f"{public_module.__name__}.{name}"
    return name if is_ours(kind) else f"{kind.__module__}.{name}"


def our_class(name: str) -> type | None:
    """Return the class that a saved file means by a bare name, or None if there is none."""
    for module, names in SAVED_CLASSES.items():
        if name in names:
            return pkgutil.resolve_name(f"{module}:{name}")
    return None


def _safe_to_build(name: str) -> Any:
    """One of PyTorch's layers or tensor functions, a plain type of Python's, or None."""
    home, _, bare = name.rpartition(".")
    if home == "builtins":
        return {kind.__name__: kind for kind in (bool, int, float, str, list, dict, set)}.get(bare)
    if home not in sys.modules or not (home == "torch" or f"{home}.".startswith("torch.nn.")):
        return None
    found = vars(sys.modules[home]).get(bare)
    if isinstance(found, type):
        return found if issubclass(found, nn.Module) else None
    functional = home == "torch.nn.functional" and inspect.isfunction(found)
    return found if inspect.isbuiltin(found) or functional else None


def is_builtin(name: str) -> bool:
    """Whether a file may name it without anyone's trust."""
    return "." not in name or _safe_to_build(name) is not None


class Registry:
    """What a file may build: our classes, PyTorch's layers, and what the user trusts."""

    def __init__(self, trusted: Trusted = ()) -> None:
        listed = [trusted] if isinstance(trusted, str | type | ModuleType) else trusted
        self.listed = [imported(item) if isinstance(item, str) else item for item in listed]
        self._packages = tuple(f"{i.__name__}." for i in self.listed if isinstance(i, ModuleType))

    def find(self, name: str) -> Any:
        """Return what a saved name stands for, or None. Only trusted packages are imported."""
        if "." not in name:
            return our_class(name)
        # A listed class is known by its bare name too, because it may have moved since.
        bare = name.rpartition(".")[2]
        alike = {
            saved_name(kind): kind
            for kind in self.listed
            if kind.__name__ == bare and not isinstance(kind, ModuleType)
        }
        if found := _safe_to_build(name) or alike.get(name):
            return found
        if name.startswith(self._packages):
            kind = imported(name)
            is_theirs = f"{getattr(kind, '__module__', '')}.".startswith(self._packages)
            return kind if is_theirs else None
        return alike.popitem()[1] if len(alike) == 1 else None

    def require(self, names: Iterable[str], where: object) -> dict[str, Any]:
        """Find all these names, or refuse with every one that is missing."""
        found = {name: self.find(name) for name in names}
        missing = sorted(name for name, kind in found.items() if kind is None)
        if ours := [name for name in missing if "." not in name]:
            raise InputError(f"{where}: this rulkit has no {', '.join(ours)}; upgrade")
        if missing:
            raise InputError(
                f"{where}: needs {', '.join(missing)}. If you trust that code, say so: "
                f"--trust {' '.join(missing)}, or trusted={missing} in Python. A class that has "
                "moved, as from a script or notebook, is named where it is now"
            )
        return found


def imported(name: str) -> Any:
    """Import the module, class or function that a dotted name stands for."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{name}: cannot be imported ({error})") from None
