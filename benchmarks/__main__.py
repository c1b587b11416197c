"""Run each peer beside us, check that both agree, and print a Markdown table.

Each module in ``speed`` yields its work from ``cases(device)``.
"""

import argparse
import importlib
import pkgutil
import subprocess
import sys

import torch

from benchmarks import speed
from benchmarks.harness import Measurement, Peer, measure
from rulkit.devices import resolve_device
from rulkit.errors import one_message
from tests.oracles.gpu_counts import count


def _print_rows(start: str, ours: Measurement, peers: list[Peer]) -> None:
    """Time and check each peer, and print a row for it."""
    if not peers:
        print(start, "| | | |", flush=True)
    for peer in peers:
        if peer.for_gpu:
            peer.run()  # It may compile, or load a GPU library.
        theirs = measure(peer.run)
        peer.check(ours.result, theirs.result)
        seconds = theirs.seconds / peer.share
        figures = f"{seconds:.3g} | {theirs.megabytes:.0f} | {seconds / ours.seconds:.1f}x"
        print(start, f"{peer.name} | {figures} |", flush=True)


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(speed.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(known))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--match", default="", help="only cases whose work or size has this text")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--gpu-peers", action="store_true", help="run those on a CPU too")
    parser.add_argument("--test", action="store_true", help="first run the device's tests")
    options = parser.parse_args()
    with one_message():
        device = resolve_device(options.device)
    tests = [sys.executable, "-m", "pytest", "-q", "--ignore=tests/train", "-k", device.type]
    if options.test and (status := subprocess.call(tests)):
        sys.exit(status)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| Work | Size | Ours, s | Ours, MB | Peer | Peer, s | Peer, MB | Ratio |")
    print("|---|---|--:|--:|---|--:|--:|--:|")
    counted, every_peer = [], options.gpu_peers or device.type == "cuda"
    for name in options.names or known:
        for case in importlib.import_module(f"benchmarks.speed.{name}").cases(device):
            if options.match not in f"{case.work} {case.size}":
                continue
            ours = measure(case.ours)
            row = f"| {case.work} | {case.size} | {ours.seconds:.3g} | {ours.megabytes:.0f} |"
            if case.counted and device.type == "cpu":
                counted.append((case.work, case.size, count(case.ours)))
            peers = [peer for peer in case.peers if every_peer or not peer.for_gpu]
            _print_rows(row, ours, [] if options.no_peers else peers)
    if counted:
        print("\n| Along the GPU's branches | Size | Operations | Reads |\n|---|---|--:|--:|")
        for work, size, counts in counted:
            print(f"| {work} | {size} | {counts.operations:,} | {counts.reads:,} |")


if __name__ == "__main__":
    main()
