"""Objects as a JSON tree and a flat mapping of tensors, and back."""

import copyreg
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
            return self._reduced(value, path)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, nn.Parameter | nn.Module):  # Tied weights must stay tied.
            if id(value) in self._paths:
                return {"same": self._paths[id(value)][0]}
            self._paths[id(value)] = path, value
        for pack_kind in self._torch_value, self._numpy_value, self._container:
            if (node := pack_kind(value, path)) is not None:
                return node
        return self._object(value, path)

    def _torch_value(self, value: Any, path: str) -> Any:
        match value:
            case nn.Parameter():
                return {"parameter": self._tensor(value, path), "trained": value.requires_grad}
            case Tensor():
                return {"tensor": self._tensor(value, path)}
            case torch.dtype():
                return {"dtype": str(value).removeprefix("torch.")}
            case torch.device():
                return {"device": None}
        return None

    def _numpy_value(self, value: Any, path: str) -> Any:
        match value:
            case bytes() | bytearray():  # As in an XGBoost model.
                octets = self.pack(np.frombuffer(value, np.uint8), path)
                return {"bytes": octets, "mutable": isinstance(value, bytearray)}
            case np.ndarray() if value.dtype.kind in "biuf":
                return {"array": self._tensor(torch.from_numpy(value.copy()), path)}
            case np.ndarray() if value.dtype == object:  # As the trees of a boosted model.
                return {"objects": self.pack([value.ravel().tolist(), value.shape], path)}
            case np.ndarray() if not value.dtype.hasobject:  # Text or records, as in a tree.
                raw = np.frombuffer(value.tobytes(), np.uint8)
                return {"raw": self.pack([raw, dtype_to_descr(value.dtype), value.shape], path)}
            case np.random.RandomState():
                return {"random_state": self.pack(value.get_state(legacy=False), path)}
            case np.random.Generator() if isinstance(value.bit_generator, np.random.PCG64):
                return {"generator": self.pack(value.bit_generator.state, path)}
        return None

    def _container(self, value: Any, path: str) -> Any:
        match value:
            case dict() if type(value).__name__ == "AttributeDict":  # Lightning's hparams.
                return {"attributes": self.pack(dict(value), path)}
            case defaultdict():
                return {"defaults": self.pack([value.default_factory, dict(value)], path)}
            case Mapping() if all(isinstance(key, str) for key in value):
                return {"dict": self._each(value, path)}
            case Mapping():
                return {"pairs": self.pack(list(value.items()), path)}
            case list() | range():
                return [self.pack(item, f"{path}.{i}") for i, item in enumerate(value)]
            case tuple() if hasattr(value, "_fields") and not is_ours(type(value)):
                return {"record": self._name(type(value)), "items": self.pack(list(value), path)}
            case tuple():
                return {"tuple": self.pack(list(value), path)}
            case set() | frozenset():
                return {"set": self.pack(sorted(value, key=repr), path)}
            case slice():
                return {"slice": self.pack([value.start, value.stop, value.step], path)}
        return None

    def _object(self, value: Any, path: str) -> Any:
        if isinstance(value, PurePath):
            return str(value)
        # Hydra makes a subclass of partial. It is saved as a plain one, so loading needs no Hydra.
        if isinstance(value, partial):
            return self._reduced(partial(value.func, *value.args, **value.keywords), path)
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
        if is_dataclass(value):
            kept = [f for f in fields(value) if f.metadata != NOT_SAVED and hasattr(value, f.name)]
            settings = {f.name: getattr(value, f.name) for f in kept if f.init}
            fitted = {f.name: getattr(value, f.name) for f in kept if not f.init}
        elif isinstance(value, nn.Module):
            settings = {
                key: getattr(value, key) for key in inspect.signature(type(value)).parameters
            }
            fitted = value.state_dict()
        else:
            raise CannotSave(f"{path[1:]}: a {type(value).__name__} cannot be saved")
        node = {"settings": self._each(settings, path), "fitted": self._each(fitted, path)}
        mode = {"eval": True} if isinstance(value, nn.Module) and not value.training else {}
        return {"class": self._name(type(value)), **node, **mode}

    def _theirs(self, value: Any, path: str) -> Any:
        """Other objects keep their attributes, since nothing is known of their constructors."""
        kind = type(value)
        plain = kind.__reduce__ is object.__reduce__ and kind.__module__ != "builtins"
        with _refusing(value, path):
            state = value.__getstate__() or {} if plain and hasattr(value, "__dict__") else None
        if not isinstance(state, dict):
            return self._reduced(value, path)
        # PyTorch's empty tables of hooks differ between releases.
        blank = vars(nn.Module()) if isinstance(value, nn.Module) else {}
        state = {
            key: item
            for key, item in state.items()
            if key not in blank or item != blank[key]
            if not isinstance(getattr(kind, key, None), cached_property)
        }
        for f in fields(value) if is_dataclass(value) else ():
            if f.metadata == NOT_SAVED:
                state[f.name] = f.default if f.default_factory is MISSING else f.default_factory()
        return {"object": self._name(kind), "state": self._each(state, path)}

    def _reduced(self, value: Any, path: str) -> Any:
        """Keep the call by which ``copy`` would rebuild it. Making that call needs trust."""
        with _refusing(value, path):
            is_member = isinstance(value, Enum)
            recipe: Any = (type(value), (value.value,)) if is_member else value.__reduce_ex__(2)
            make, arguments, state, items, pairs, *_ = recipe + (None,) * 3
            new = make is vars(copyreg)["__newobj__"]
            make, *arguments = arguments if new else (make, *arguments)
            # Loading would refuse to call these, so refuse to save them.
            if is_builtin(saved_name(make)) or make.__module__ == "builtins":
                raise TypeError
        parts = [arguments, state, list(items or ()), list(pairs or ())]
        return {"made": self._name(make, path), "new": new, "parts": self.pack(parts, path)}


@contextmanager
def _refusing(value: Any, path: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, AttributeError, RuntimeError):
        raise CannotSave(f"{path[1:]}: a {type(value).__name__} cannot be saved") from None


def _is_top_level(function: Any) -> bool:
    if not getattr(function, "__module__", None):
        return False
    home = sys.modules.get(saved_name(function).rpartition(".")[0] or function.__module__)
    return getattr(home, function.__name__, None) is function


def names_in(node: Any) -> Iterator[str]:
    """Yield the name of every class and function that a tree asks for."""
    match node:
        case list():
            for item in node:
                yield from names_in(item)
        case {"dict": items}:
            yield from names_in(list(items.values()))
        case {"class": name, "settings": settings, "fitted": fitted}:
            yield name
            yield from names_in([*settings.values(), *fitted.values()])
        case {"object": name, "state": state}:
            yield name
            yield from names_in(list(state.values()))
        case {"named": name} | {"record": name} | {"made": name}:
            yield name
            yield from names_in([node.get("items"), node.get("parts")])
        case dict():  # Any other container.
            yield from names_in(list(node.values()))


@dataclass
class Unpacker:
    """Rebuilds values on a device, from the classes that it is given and no others."""

    tensors: Mapping[str, Tensor]
    kinds: Mapping[str, Any]
    device: torch.device
    _built: dict[str, Any] = field(default_factory=dict)

    def unpack(self, node: Any, path: str = "") -> Any:
        """Return the value that ``Packer.pack`` made this JSON of."""
        if isinstance(node, list):
            return [self.unpack(item, f"{path}.{i}") for i, item in enumerate(node)]
        if isinstance(node, dict):
            for unpack_kind in self._torch_value, self._numpy_value, self._container, self._object:
                if (value := unpack_kind(node, path)) is not None:
                    return value
        return node

    def _torch_value(self, node: Mapping[str, Any], path: str) -> Any:
        match node:
            case {"tensor": name}:
                return self.tensors[name].to(self.device)
            case {"parameter": name, "trained": trained}:
                self._built[path] = nn.Parameter(self.tensors[name].to(self.device), trained)
                return self._built[path]
            case {"same": earlier}:
                return self._built[earlier]
            case {"dtype": name} if isinstance(vars(torch).get(name), torch.dtype):
                return vars(torch)[name]
            case {"device": _}:
                return self.device
        return None

    def _numpy_value(self, node: Mapping[str, Any], path: str) -> Any:
        match node:
            case {"bytes": octets, "mutable": mutable}:
                return (bytearray if mutable else bytes)(self.unpack(octets, path))
            case {"array": name}:
                return self.tensors[name].numpy()
            case {"objects": parts}:
                items, shape = self.unpack(parts, path)
                return np.fromiter(items, object, len(items)).reshape(shape)
            case {"raw": parts}:
                raw, description, shape = self.unpack(parts, path)
                return np.frombuffer(raw, descr_to_dtype(description)).reshape(shape)
            case {"random_state": state}:
                legacy = np.random.RandomState()
                legacy.set_state(self.unpack(state, path))
                return legacy
            case {"generator": state}:
                generator = np.random.default_rng()
                generator.bit_generator.state = self.unpack(state, path)
                return generator
        return None

    def _container(self, node: Mapping[str, Any], path: str) -> Any:
        match node:
            case {"dict": items}:
                return self._each(items, path)
            case {"attributes": items}:
                from lightning.fabric.utilities import AttributeDict  # It is slow to import.

                return AttributeDict(self.unpack(items, path))
            case {"pairs": items}:
                return dict(self.unpack(items, path))
            case {"defaults": parts}:
                return defaultdict(*self.unpack(parts, path))
            case {"tuple": items}:
                return tuple(self.unpack(items, path))
            case {"set": items}:
                return set(self.unpack(items, path))
            case {"slice": ends}:
                return slice(*self.unpack(ends, path))
            case {"record": name, "items": items}:
                return self.kinds[name]._make(self.unpack(items, path))
        return None

    def _object(self, node: Mapping[str, Any], path: str) -> Any:
        match node:
            case {"named": name}:
                return self.kinds[name]
            case {"class": _}:
                return self._ours(node, path)
            case {"object": name, "state": state}:
                return self._theirs(self.kinds[name], state, path)
            case {"made": _}:
                return self._reduced(node, path)
        return None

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
        make, (arguments, state, items, pairs) = self.kinds[name], self.unpack(node["parts"], path)
        value = make.__new__(make, *arguments) if node["new"] else make(*arguments)
        if state is not None and hasattr(value, "__setstate__"):
            value.__setstate__(state)
        else:
            # An object with slots has a pair as its state: its attributes, and its slots.
            for attributes in state if isinstance(state, tuple) else [state]:
                for key, item in (attributes or {}).items():
                    object.__setattr__(value, key, item)
        for item in items:
            value.append(item)
        for key, item in pairs:
            value[key] = item
        return value
