"""Choosing a device, and sizing batches for it."""

import re

import torch

from rulkit.errors import InputError


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """Turn ``auto``, ``cpu``, ``cuda`` or ``cuda:N`` into a device that exists."""
    name = str(name).lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"device={name}: expected auto, cpu, cuda or cuda:N")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"device={name}: PyTorch sees {count} CUDA GPUs here; use device=cpu")
    return device


def batch_size(device: torch.device, item_bytes: int, cpu_bytes: int) -> int:
    """Return how many items to process at once, at least one.

    A CPU is fastest on batches that fit its cache, so the caller gives that budget. A GPU is
    fastest on few large launches, so it gets a quarter of its free memory. ``item_bytes`` is one
    item's working memory, temporaries included.
    """
    budget = cpu_bytes
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        budget = (torch.cuda.mem_get_info(device)[0] + cached) // 4
    return max(1, budget // max(1, item_bytes))
