"""The global random numbers of Python, NumPy and PyTorch, any of which a user's method may draw."""

import random
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_all(seed: int) -> None:
    """Seed all three."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


@contextmanager
def forked(gpus: Collection[int] | None = None) -> Iterator[None]:
    """Leave the random numbers as they were, on the CPU and on these GPUs (None is all)."""
    python = random.getstate()
    numpy = np.random.get_state()
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
