"""Choosing a device, and sizing batches for it."""

import os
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
        if name == "cpu" and _holds_a_gpu():
            raise InputError(
                f"device=auto: this job was given a GPU, but torch {torch.__version__} (built for "
                f"CUDA: {torch.version.cuda}) cannot use it. Run nvidia-smi on the node. If it "
                "shows CUDA 12, run pip install --force-reinstall torch --index-url "
                "https://download.pytorch.org/whl/cu126, and for CUDA 13 use cu130. If it shows "
                "less or fails, the driver needs updating. To run without the GPU, say device=cpu"
            )
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"device={name}: PyTorch sees {count} CUDA GPUs here; use device=cpu")
    return device


def _holds_a_gpu() -> bool:
    """Whether SLURM has set a GPU aside for this process, which idling would waste."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    numbered = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
    return bool(numbered) or os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0"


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
