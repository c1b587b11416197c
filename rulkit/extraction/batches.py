"""Reading a run's snapshots in batches of bounded size."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from rulkit.core import Run, Snapshot
from rulkit.core.run import OtherLength
from rulkit.errors import InputError

CPU_BATCH_BYTES = 16 << 20
GPU_BATCH_BYTES = 128 << 20
"""Two batches wait in host memory, however much the GPU could take."""
OVERHEAD_BYTES = 256
"""What Python itself needs for a snapshot, however short it is."""


def read_batches(
    run: Run, indices: list[int], device: torch.device, any_length: bool = False
) -> Iterator[dict[int, Snapshot | InputError]]:
    """Yield each snapshot, or why it cannot be used, by its index. Read ahead while a GPU works.

    Batches hold a single snapshot until one has shown their size.
    """

    def read(part: list[int]) -> dict[int, Snapshot | InputError]:
        return {
            index: one.snapshot if any_length and isinstance(one, OtherLength) else one
            for index, one in zip(part, run.each(part) if part else (), strict=True)
        }

    on_cpu = device.type == "cpu"
    budget = CPU_BATCH_BYTES if on_cpu else GPU_BATCH_BYTES
    batch = read(indices[:1])
    rest = indices[1:]
    with ThreadPoolExecutor(1) as reader:
        while batch:
            sizes = [one.samples.nbytes for one in batch.values() if isinstance(one, Snapshot)]
            count = 1 + budget // (max(sizes, default=budget) + OVERHEAD_BYTES)
            following = rest[:count]
            rest = rest[count:]
            # On a CPU both already use every core, and would only hold each other up.
            early = None if on_cpu else reader.submit(read, following)
            yield batch
            batch = early.result() if early else read(following)
