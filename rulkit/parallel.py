"""Independent pieces of tensor work, a core each."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Workers that each use one core. A forked process has none of its parent's."""
    pool = ThreadPoolExecutor(threads)
    started = Barrier(threads)

    def start(_: int) -> None:
        torch.get_num_threads()  # A thread takes the default on first use, over what it has set.
        torch.set_num_threads(1)
        started.wait()

    list(pool.map(start, range(threads)))
    torch.set_num_threads(threads)  # The workers also changed the default for new threads.
    return pool


def core_each(
    work: Callable[[Item], Result], items: Sequence[Item], like: torch.Tensor
) -> list[Result]:
    """Map ``work`` over the items, on as many threads as PyTorch may use if ``like`` is on a CPU.

    Small factorisations and sorts gain nothing from a second core, but two of them side by side
    do. Every item is computed on one core, so its bits do not depend on what runs beside it.
    No gradient is recorded.
    """
    threads = torch.get_num_threads()
    work = torch.no_grad()(work)
    if threads == 1 or not like.is_cpu:
        return list(map(work, items))
    return list(_pool(threads, os.getpid()).map(work, items))
