"""Objects as a JSON tree and a flat mapping of tensors, and back."""

import copy
import copyreg
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from enum import Enum
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from torch import Tensor, nn

from rulkit.core.registry import is_builtin, is_ours, saved_name
from rulkit.errors import InputError

NOT_SAVED = {"saved": False}
"""The metadata of a dataclass field that belongs to the process, not to the file."""


class CannotSave(InputError):
    """A value has no form without pickles."""


def _array_parts(value: Any) -> tuple[str, Any] | None:
    """Return the tag in ``_BUILDERS`` and the parts of a value that no tensor can hold as it is."""
    match value:
        case bytes() | bytearray():  # As in an XGBoost model.
            return type(value).__name__, np.frombuffer(value, np.uint8)
        case np.ndarray() if value.dtype == object:  # As the trees of a boosted model.
            return "objects", [value.ravel().tolist(), value.shape]
        case np.ndarray() if value.dtype.kind not in "biuf" and not value.dtype.hasobject:
            # Text or records, as in a tree.
            return "raw", [bytearray(value.tobytes()), dtype_to_descr(value.dtype), value.shape]
        case np.random.RandomState():
            return "random_state", value.get_state(legacy=False)
        case torch.dtype():
            return "dtype", str(value).removeprefix("torch.")
    return None


def _container_parts(value: Any) -> tuple[str, Any] | None:
    """The same for a container that JSON lacks."""
    match value:
        case dict() if type(value).__name__ == "AttributeDict":  # Lightning's hparams.
            return "attributes", dict(value)
        case defaultdict():
            return "defaults", [value.default_factory, dict(value)]
        case Mapping() if not all(isinstance(key, str) for key in value):
            return "pairs", list(value.items())
        case tuple() if not hasattr(value, "_fields") or is_ours(type(value)):
            return "tuple", list(value)
        case set() | frozenset():
            return "set", sorted(value, key=repr)
        case slice():
            return "slice", [value.start, value.stop, value.step]
    return None


def _attribute_dict(items: dict[str, Any]) -> Any:
    from lightning.fabric.utilities import AttributeDict  # It is slow to import.

    return AttributeDict(items)


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "bytes": bytes,
    "bytearray": bytearray,
    "objects": lambda parts: np.fromiter(parts[0], object).reshape(parts[1]),
    "raw": lambda parts: np.frombuffer(parts[0], descr_to_dtype(parts[1])).reshape(parts[2]),
    "random_state": _random_state,
    "dtype": {name: v for name, v in vars(torch).items() if isinstance(v, torch.dtype)}.get,
    "attributes": _attribute_dict,
    "defaults": lambda parts: defaultdict(*parts),
    "pairs": dict,
    "tuple": tuple,
    "set": set,
    "slice": lambda ends: slice(*ends),
}
"""Each rebuilds a value from the parts that were saved under its tag."""


@dataclass
class Packer:
    """Packs values, and collects their tensors and the classes that they name."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    kinds: set[Any] = field(default_factory=set)
    _paths: dict[int, tuple[str, Any]] = field(default_factory=dict)

    def pack(self, value: Any, path: str = "") -> Any:
        """Return the JSON for a value. ``path`` is its place in the whole, such as ``.net.0``."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, Enum) and not is_ours(type(value)):
            return self._theirs(value, path)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, nn.Parameter | nn.Module):  # Tied weights must stay tied.
            if id(value) in self._paths:
                return {"same": self._paths[id(value)][0]}
            self._paths[id(value)] = path, value
        if plain := _array_parts(value) or _container_parts(value):
            tag, parts = plain
            return {tag: self.pack(parts, path)}
        return self._node(value, path)

    def _node(self, value: Any, path: str) -> Any:
        match value:
            case nn.Parameter():
                return {"parameter": self._tensor(value, path), "trained": value.requires_grad}
            case Tensor():
                return {"tensor": self._tensor(value, path)}
            case np.ndarray() if not value.dtype.hasobject:
                return {"array": self._tensor(torch.from_numpy(value.copy()), path)}
            case torch.device():
                return {"device": None}
            case Mapping():
                return {"dict": self._each(value, path)}
            case list() | range():
                return [self.pack(item, f"{path}.{i}") for i, item in enumerate(value)]
        return self._object(value, path)

    def _object(self, value: Any, path: str) -> Any:
        if isinstance(value, PurePath):
            return str(value)
        # Hydra makes a subclass of partial. It is saved as a plain one, so loading needs no Hydra.
        if isinstance(value, partial):
            value = partial(value.func, *value.args, **value.keywords)
        if isinstance(value, type) or inspect.isroutine(value):
            return {"named": self._name(value, path)}
        return self._ours(value, path) if is_ours(type(value)) else self._theirs(value, path)

    def _each(self, items: Mapping[str, Any], path: str) -> dict[str, Any]:
        return {key: self.pack(item, f"{path}.{key}") for key, item in items.items()}

    def _name(self, kind: Any, path: str = "") -> str:
        if not isinstance(kind, type) and not _is_top_level(kind):
            raise CannotSave(f"{path[1:]}: a lambda, a method or an inner function cannot be saved")
        self.kinds.add(kind)
        return saved_name(kind)

    def _tensor(self, tensor: Tensor, path: str) -> str:
        name = f"{path[1:]}#{len(self.tensors)}"
        self.tensors[name] = tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        return name

    def _ours(self, value: Any, path: str) -> Any:
        """rulkit's classes are rebuilt by their constructors, so new settings get defaults."""
        settings: dict[str, Any] = {}
        fitted: dict[str, Any] = {}
        if is_dataclass(value):
            for f in fields(value):
                if f.metadata != NOT_SAVED and hasattr(value, f.name):
                    part = settings if f.init else fitted
                    part[f.name] = getattr(value, f.name)
        elif isinstance(value, nn.Module):
            for key in inspect.signature(type(value)).parameters:
                settings[key] = getattr(value, key)
            fitted = value.state_dict()
        else:
            raise CannotSave(f"{path[1:]}: a {type(value).__name__} cannot be saved")
        node: dict[str, Any] = {
            "class": self._name(type(value)),
            "settings": self._each(settings, path),
            "fitted": self._each(fitted, path),
        }
        if isinstance(value, nn.Module) and not value.training:
            node["eval"] = True
        return node

    def _theirs(self, value: Any, path: str) -> Any:
        """Keep what ``copy`` would rebuild another library's object from."""
        refusal = CannotSave(f"{path[1:]}: a {type(value).__name__} cannot be saved")
        try:
            is_member = isinstance(value, Enum)
            recipe: Any = (type(value), (value.value,)) if is_member else value.__reduce_ex__(2)
            make, arguments, state, items, pairs, *_ = recipe + (None,) * 3
            new = make is vars(copyreg)["__newobj__"]
            make, *arguments = arguments if new else (make, *arguments)
            is_plain = new and not (arguments or items or pairs) and isinstance(state or {}, dict)
            # Loading would refuse to call these, so refuse to save them.
            if make.__module__ == "builtins" or (is_builtin(saved_name(make)) and not is_plain):
                raise refusal
        except (TypeError, AttributeError, RuntimeError):
            raise refusal from None
        if is_plain:
            return {"object": self._name(make), "state": self._each(_lasting(value, state), path)}
        parts = [arguments, state, list(items or ()), list(pairs or ())]
        return {"made": self._name(make, path), "new": new, "parts": self.pack(parts, path)}


def _lasting(value: Any, state: dict[str, Any] | None) -> dict[str, Any]:
    """Return an object's attributes without those that belong to this process."""
    # PyTorch's empty tables of hooks differ between releases.
    blank = vars(nn.Module()) if isinstance(value, nn.Module) else {}
    kept = {
        key: item
        for key, item in (state or {}).items()
        if key not in blank or item != blank[key]
        if not isinstance(getattr(type(value), key, None), cached_property)
    }
    for f in fields(value) if is_dataclass(value) else ():
        if f.metadata == NOT_SAVED:
            kept[f.name] = f.default if f.default_factory is MISSING else f.default_factory()
    return kept


def _is_top_level(function: Any) -> bool:
    if not getattr(function, "__module__", None):
        return False
    home = sys.modules.get(saved_name(function).rpartition(".")[0] or function.__module__)
    return getattr(home, function.__name__, None) is function


def named_nodes(node: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name of every class and function that a tree asks for, with its node."""
    if isinstance(node, list):
        for item in node:
            yield from named_nodes(item)
    elif isinstance(node, dict):
        for tag, content in node.items():
            if tag in ("class", "object", "named", "record", "made"):
                yield content, node
            # The keys of these four are the value's own, and no tags.
            has_keys = tag in ("dict", "settings", "fitted", "state")
            yield from named_nodes(list(content.values()) if has_keys else content)


@dataclass
class Unpacker:
    """Rebuilds values on a device, from the classes that it is given and no others."""

    tensors: Mapping[str, Tensor]
    kinds: Mapping[str, Any]
    device: torch.device
    _built: dict[str, Any] = field(default_factory=dict)

    def unpack(self, node: Any, path: str = "") -> Any:
        """Return the value that ``Packer.pack`` made this JSON of."""
        match node:
            case list():
                return [self.unpack(item, f"{path}.{i}") for i, item in enumerate(node)]
            case {"dict": items}:
                return self._each(items, path)
            case {"tensor": name}:
                return self.tensors[name].to(self.device)
            case {"parameter": name, "trained": trained}:
                self._built[path] = nn.Parameter(self.tensors[name].to(self.device), trained)
                return self._built[path]
            case {"array": name}:
                return self.tensors[name].numpy()
            case {"device": _}:
                return self.device
            case dict():
                return self._object(node, path)
        return node

    def _object(self, node: Mapping[str, Any], path: str) -> Any:
        match node:
            case {"same": earlier}:
                return self._built[earlier]
            case {"named": name}:
                return self.kinds[name]
            case {"record": name, "items": items}:  # A named tuple, as format 2 has it.
                return self.kinds[name]._make(self.unpack(items, path))
            case {"class": _}:
                return self._ours(node, path)
            case {"object": name, "state": state}:
                return self._theirs(self.kinds[name], state, path)
            case {"made": _}:
                return self._reduced(node, path)
        ((tag, parts),) = node.items()
        return _BUILDERS[tag](self.unpack(parts, path))

    def _each(self, items: Mapping[str, Any], path: str) -> dict[str, Any]:
        return {key: self.unpack(item, f"{path}.{key}") for key, item in items.items()}

    def _ours(self, node: Mapping[str, Any], path: str) -> Any:
        if not is_ours(kind := self.kinds[node["class"]]):
            raise InputError(f"{node['class']} is no class of rulkit")
        self._built[path] = value = kind(**self._each(node["settings"], path))
        fitted = self._each(node["fitted"], path)
        if not isinstance(value, nn.Module):
            vars(value).update(fitted)
            return value
        value.load_state_dict(fitted, assign=True)
        return value.to(self.device).train("eval" not in node)

    def _theirs(self, kind: type, state: Mapping[str, Any], path: str) -> Any:
        value: Any = object.__new__(kind)
        self._built[path] = value
        if isinstance(value, nn.Module):
            nn.Module.__init__(value)
        attributes = vars(value) | self._each(state, path)
        getattr(value, "__setstate__", vars(value).update)(attributes)
        return value

    def _reduced(self, node: Mapping[str, Any], path: str) -> Any:
        if is_builtin(name := node["made"]):  # Only what the user trusts may be called.
            raise InputError(f"{name} cannot be called by a file")
        make = self.kinds[name]
        (arguments, state, items, pairs) = self.unpack(node["parts"], path)
        if node["new"]:
            make = partial(make.__new__, make)
        return copy.copy(_Recipe((make, arguments, state, items, pairs)))


@dataclass
class _Recipe:
    """Stands in for an object. Its copy is that object, which ``copy`` builds from these parts."""

    parts: tuple[Any, ...]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return self.parts
