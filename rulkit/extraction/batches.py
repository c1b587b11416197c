"""Reading a run's snapshots in batches of bounded size."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

from rulkit.core import Run, Snapshot
from rulkit.core.run import OtherLength
from rulkit.devices import batch_size
from rulkit.errors import InputError

CPU_BATCH_BYTES = 16 << 20
LARGEST_BATCH_BYTES = 128 << 20
"""Two batches wait in host memory, however much the GPU could take."""
_OVERHEAD_BYTES = 256
"""What Python itself needs for a snapshot, however short it is."""


class Batch(NamedTuple):
    """What was read, and what could not be, by the snapshot's index in its run."""

    snapshots: dict[int, Snapshot]
    errors: dict[int, InputError]


def read_batches(
    run: Run, indices: list[int], device: torch.device, any_length: bool = False
) -> Iterator[Batch]:
    """Yield the snapshots in batches, reading ahead while a GPU works.

    The first batch is a single snapshot, which shows their size.
    """

    def read(part: list[int]) -> Batch:
        batch = Batch({}, {})
        for index, one in zip(part, run.each(part), strict=True):
            if any_length and isinstance(one, OtherLength):
                one = one.snapshot
            if isinstance(one, InputError):
                batch.errors[index] = one
            else:
                batch.snapshots[index] = one
        return batch

    if not indices:
        return
    batch, rest, size, largest = read(indices[:1]), indices[1:], 1, 0
    with ThreadPoolExecutor(1) as reader:
        while rest:
            for one in batch.snapshots.values():
                if one.samples.nbytes > largest:
                    largest = max(one.samples.nbytes, _OVERHEAD_BYTES)
                    fits_host = LARGEST_BATCH_BYTES // largest or 1
                    size = min(batch_size(device, largest, CPU_BATCH_BYTES), fits_host)
            following, rest = rest[:size], rest[size:]
            # On a CPU both already use every core, and would only hold each other up.
            early = None if device.type == "cpu" else reader.submit(read, following)
            yield batch
            batch = early.result() if early else read(following)
    yield batch
