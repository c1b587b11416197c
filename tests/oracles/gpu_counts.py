"""Counting, on a CPU, the kernels that a GPU would launch and the waits for it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rulkit import devices

GPU_BUDGET = 16 << 30
"""A quarter of what an 80 GB card has free."""
NO_KERNEL = ("empty", "new_empty", "_unsafe_view", "scalar_tensor", "lift_fresh", "resize_")
NEEDS_A_VALUE = (
    "_local_scalar_dense",
    "nonzero",
    "masked_select",
    "_unique",
    "unique",
    "bincount",
    "equal",
    "_linalg_check_errors",
    "_linalg_eigh",
    "_linalg_svd",
)


@dataclass
class Counts:
    operations: int = 0
    """Dispatched operations other than views and allocations."""
    reads: int = 0
    """Times that the host needs a tensor's value, or a shape that depends on one."""


class _Counting(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        self.counts.operations += not (func.is_view or name.startswith(NO_KERNEL))
        masked = name in ("index", "index_put", "index_put_") and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        unsized = name == "repeat_interleave" and not (kwargs or {}).get("output_size")
        self.counts.reads += masked or unsized or name.startswith(NEEDS_A_VALUE)
        return func(*args, **(kwargs or {}))


@contextmanager
def gpu_branches() -> Iterator[None]:
    """Make CPU tensors deny being on a CPU, and size batches as for a GPU."""

    def batch_size(device: torch.device, item_bytes: int, cpu_bytes: int) -> int:
        return max(1, GPU_BUDGET // max(1, item_bytes))

    real = devices.batch_size
    with ExitStack() as patches:
        patches.enter_context(patch.object(torch.Tensor, "is_cpu", property(lambda _: False)))
        for name, module in list(sys.modules.items()):
            if name.startswith("rulkit") and getattr(module, "batch_size", None) is real:
                patches.enter_context(patch.object(module, "batch_size", batch_size))
        yield


def count(work: Callable[[], Any]) -> Counts:
    """Run ``work`` on CPU tensors along the GPU's branches."""
    counts, tolist = Counts(), torch.Tensor.tolist

    def counted_tolist(tensor: torch.Tensor) -> Any:
        counts.reads += 1
        return tolist(tensor)

    with gpu_branches(), patch.object(torch.Tensor, "tolist", counted_tolist), _Counting(counts):
        work()
    return counts
