"""The transfer study: ``python -m benchmarks.transfer DIR`` writes docs/results/transfer.md.

DIR holds ``pronostia/`` and ``xjtu/``. Every setting is a default, fixed before any target was
scored.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import permutations
from pathlib import Path
from statistics import fmean

from rulkit.data import Pronostia, Xjtu
from rulkit.evaluation.leaderboard import leaderboard
from rulkit.evaluation.transfer import transfer
from rulkit.extraction import LogSpectrum, extract
from rulkit.files import cache_folder
from rulkit.methods import Neural, PooledClock
from rulkit.models.neural import TCN

PAGE = Path(__file__).parents[1] / "docs/results/transfer.md"
SEEDS = (0, 1, 2)
COLUMNS = {
    "source_only": "Source only",
    "dann": "DANN",
    "mmd": "MMD",
    "clock": "Age only (`clock`)",
    "pooled_clock": "Age only (`pooled_clock`)",
}
INTRODUCTION = """# Transfer learning: results

`python -m benchmarks.transfer DIR` writes this page, in {minutes:.0f} minutes of CPU time.
[Transfer learning](../transfer.md) explains the protocol and the methods.

Each figure is an RMSE of the life fraction, as a mean over the seeds {seeds}. The network is the
TCN on log spectra, with every setting at its default. DANN and MMD also saw the target's other
bearings without labels, and never the test bearing. The age-only baselines saw the source's lives.

No setting was chosen on these results. But the networks' defaults were once chosen on trends of
XJTU-SY, which favours the networks in the last task."""

Errors = dict[str, dict[str, list[float]]]
"""The RMSE of each seed, by bearing and method."""


def tasks(root: Path) -> Iterator[tuple[str, list, dict]]:
    """Yield each task's name, its tables and its settings of the protocol."""
    pronostia, xjtu = Pronostia(str(root / "pronostia")), Xjtu(str(root / "xjtu"))
    measured = partial(extract, features=LogSpectrum(), cache_dir=cache_folder(None))
    tables = measured([pronostia.open(name) for name in pronostia.names()])
    for source, target in permutations("123", 2):
        yield f"PRONOSTIA {source} → {target}", tables, {"source": source, "target": target}
    runs = [xjtu.open(name).matched(tables[0].channels, "PRONOSTIA") for name in xjtu.names()]
    yield "PRONOSTIA → XJTU-SY", tables, {"test": measured(runs)}


def errors(tables: list, settings: dict) -> Errors:
    protocol = partial(transfer, unlabelled="others", refit=False, **settings)
    found: Errors = defaultdict(lambda: defaultdict(list))
    for seed in SEEDS:
        methods = {
            "source_only": Neural(TCN, seed=seed),
            "dann": Neural(TCN, seed=seed, adaptation="dann"),
            "mmd": Neural(TCN, seed=seed, adaptation="mmd"),
            "pooled_clock": PooledClock(),
        }
        board = leaderboard(methods, tables, protocol)
        if board.absent:
            raise RuntimeError(board.absent)
        for row in board.metrics():
            found[row["bearing"]][row["model"]].append(row["rmse"])
    return found


def table(heads: list[str], rows: list[list[str]]) -> str:
    lines = [[*heads, *COLUMNS.values()], ["---"] * len(heads) + ["--:"] * len(COLUMNS), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def mean_and_range(by_bearing: Errors, method: str) -> str:
    by_seed = list(map(fmean, zip(*(own[method] for own in by_bearing.values()), strict=True)))
    if min(by_seed) == max(by_seed):
        return f"{by_seed[0]:.3f}"
    return f"{fmean(by_seed):.3f} ({min(by_seed):.3f}–{max(by_seed):.3f})"


def page(results: dict[str, Errors], minutes: float) -> str:
    means = [
        [task, str(len(own)), *(mean_and_range(own, method) for method in COLUMNS)]
        for task, own in results.items()
    ]
    overall = [
        fmean(fmean(fmean(one[method]) for one in own.values()) for own in results.values())
        for method in COLUMNS
    ]
    means.append(["Mean of the tasks", "", *(f"{value:.3f}" for value in overall)])
    bearings = [
        [task, bearing, *(f"{fmean(one[method]):.3f}" for method in COLUMNS)]
        for task, own in results.items()
        for bearing, one in own.items()
    ]
    parts = [
        INTRODUCTION.format(minutes=minutes, seeds=", ".join(map(str, SEEDS))),
        "## Means over the target's bearings\n\nThe brackets hold the range over the seeds.",
        table(["Task", "Test bearings"], means),
        "## Each bearing",
        table(["Task", "Bearing"], bearings),
    ]
    return "\n\n".join(parts) + "\n"


def main(root: str) -> None:
    results = {}
    for name, tables, settings in tasks(Path(root)):
        results[name] = errors(tables, settings)
        print(name, *(mean_and_range(results[name], method) for method in COLUMNS), flush=True)
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(page(results, time.process_time() / 60), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
