"""Objects as safetensors files: tensors, and JSON that says how they fit together. No pickle."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from rulkit.core.registry import Registry, Trusted, is_ours, our_class
from rulkit.errors import InputError
from rulkit.files import replacing
from rulkit.serving.migrations import FORMAT_VERSION, upgrade
from rulkit.serving.packing import CannotSave, Packer, Unpacker, named_nodes

_CPU = torch.device("cpu")


def _checksum(text: str, tensors: Mapping[str, Tensor]) -> str:
    checksum = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        dtype = str(tensor.dtype).removeprefix("torch.")
        checksum.update(f"{name} {dtype} {tuple(tensor.shape)}".encode())
        checksum.update(tensor.reshape(-1).view(torch.uint8).numpy().tobytes())
    return checksum.hexdigest()


def _parts(value: Any) -> tuple[str, Packer]:
    packer = Packer()
    try:
        return json.dumps(packer.pack(value)), packer
    except RecursionError:
        raise CannotSave("an object that holds itself cannot be saved") from None


def digest(value: Any) -> str:
    """Identify a value by all that saving it would keep."""
    text, packer = _parts(value)
    return _checksum(text, packer.tensors)


def size(value: Any) -> int:
    """Count the numbers and other items that saving a value would keep."""
    text, packer = _parts(value)
    return text.count(",") + sum(tensor.numel() for tensor in packer.tensors.values())


def foreign_kinds(value: Any) -> list[Any]:
    """List the classes and functions in a value that are not rulkit's."""
    return [kind for kind in _parts(value)[1].kinds if not is_ours(kind)]


def dumps(value: Any) -> bytes:
    """Return a value as bytes for :func:`loads` of the same release, without a checksum."""
    text, packer = _parts(value)
    try:  # For small tensors, the NumPy interface is several times as fast as PyTorch's.
        arrays = {name: tensor.numpy() for name, tensor in packer.tensors.items()}
    except TypeError as error:
        raise CannotSave(str(error)) from None
    return text.encode() + b"\0" + safetensors.numpy.save(arrays)


def loads(data: bytes, device: torch.device = _CPU, trusted: Trusted = ()) -> Any:
    """Rebuild what :func:`dumps` returned. Users' classes are built only if ``trusted``."""
    text, _, numbers = data.partition(b"\0")
    tree = json.loads(text)
    arrays = safetensors.numpy.load(numbers)
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    kinds = Registry(trusted).require(dict(named_nodes(tree)), "a stored state")
    return Unpacker(tensors, kinds, device).unpack(tree)


def write(path: str | Path, kind: str, value: Any) -> None:
    text, packer = _parts(value)
    for ours in filter(is_ours, packer.kinds):
        if our_class(ours.__name__) is not ours:
            raise CannotSave(f"{ours.__module__}.{ours.__name__} would not be found again")
    about = {"rulkit": kind, "format_version": str(FORMAT_VERSION), "content": text}
    about["checksum"] = _checksum(text, packer.tensors)
    with replacing(Path(path).expanduser()) as scratch:
        scratch.write_bytes(save(packer.tensors, about))


def read(path: str | Path, kind: str, device: torch.device, trusted: Trusted = ()) -> Any:
    """Open a file of this or an earlier format. Users' classes are built only if ``trusted``."""
    about, tensors = _checked(Path(path).expanduser(), kind)
    tree = json.loads(about["content"])
    upgrade(tree, tensors, kind, int(about["format_version"]))
    kinds = Registry(trusted).require(dict(named_nodes(tree)), path)
    # A constructor may draw random weights, which must not move the user's random stream.
    with torch.device("cpu"), torch.random.fork_rng(devices=[]):
        return Unpacker(tensors, kinds, device).unpack(tree)


def _checked(path: Path, kind: str) -> tuple[dict[str, str], dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file, torch.device("cpu"):
            about = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError:
        raise InputError(f"{path}: no such {kind} file") from None
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: damaged, or not a rulkit {kind} file ({error})") from None
    if about.get("rulkit") != kind:
        raise InputError(f"{path}: not a rulkit {kind} file")
    if (version := about.get("format_version", "")) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(f"{path}: has the unknown format version {version}; upgrade rulkit")
    if about.get("checksum") != _checksum(about.get("content", ""), tensors):
        raise InputError(f"{path}: damaged: its content does not match its checksum")
    return about, tensors
