"""Whole commands on simulated fleets of a small, the usual, and ten times the usual size."""

import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch
from playwright.sync_api import Browser, sync_playwright

from benchmarks.harness import Case
from rulkit.data import Simulated, write_fleet

LIVES = {"small": (20, 40), "usual": (100, 300), "10x": (1_000, 3_000)}
"""The fewest and the most snapshots of each of six bearings."""
BEARINGS, HISTORIES = 500, (100, 1_000)
"""The plant of the daily job, and the snapshots that each bearing already has."""


def command(module: str, *arguments: object) -> None:
    line = [sys.executable, "-m", f"rulkit.{module}", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)


def _cases(folder: Path, size: str, device: torch.device) -> Iterator[Case]:
    fewest, most = LIVES[size]
    fleet = write_fleet(folder / "fleet", Simulated(min_snapshots=fewest, max_snapshots=most))
    data = ["data=folder", f"data.root='{fleet}'", "data.sample_rate=25600", "data.interval_s=600"]
    caches = [folder / "cache"]

    def cache(cold: bool) -> Path:
        caches.extend([folder / uuid.uuid4().hex] * cold)
        return caches[-1]

    def train(experiment: str, cold: bool, *more: str) -> None:
        places = f"cache_dir='{cache(cold)}'", f"hydra.run.dir='{folder / experiment}'"
        command("train", *more, f"+experiment={experiment}", *data, *places, f"device={device}")

    def predict(cold: bool) -> None:
        options = "--output", folder / "fleet.csv", "--cache-dir", cache(cold), "--device", device
        command("predict", folder / "forecast/model.safetensors", fleet, *options)

    for experiment in ("elm_grid", "elm_paper", "compare", "health_states", "forecast"):
        for cold in (True, False)[: 1 + (size == "usual")]:
            state = "cold" if cold else "cached"
            yield Case(experiment, f"{size}, {state}", partial(train, experiment, cold))
    if not (folder / "forecast").exists():
        return
    yield Case("predict", f"{size}, cold", partial(predict, True))
    yield Case("predict", f"{size}, cached", partial(predict, False))
    if size == "usual":
        sweep = partial(
            train, "forecast", False, "-m", "seed=0,1,2", f"hydra.sweep.dir='{folder}/s'"
        )
        yield Case("forecast sweep", "usual, 3 jobs, cached", sweep)
        yield Case("forecast sweep", "usual, 3 jobs, already done", sweep)
        yield Case("report", "usual, 3 jobs", partial(command, "report", folder / "s"))


def _daily_job(folder: Path, history: int, device: torch.device) -> Iterator[Case]:
    """Each call finds one more snapshot per bearing. The bearings' files are links to one set."""
    random, pool = np.random.default_rng(0), folder / "pool"
    bearings = [folder / "plant" / f"simulated {number}" for number in range(BEARINGS)]
    for path in (pool, *bearings):
        path.mkdir(parents=True)
    times = (datetime(2024, 1, 1) + timedelta(hours=6 * step) for step in count())

    def record() -> None:
        name = f"{next(times):%Y-%m-%d_%H-%M-%S}.npy"
        np.save(pool / name, 0.1 * random.standard_normal(2048, np.float32))
        for bearing in bearings:
            (bearing / name).hardlink_to(pool / name)

    def daily(*more: object) -> None:
        record()
        machine = "--sample-rate 4096 --unit g --shaft-rpm 1500 --geometry 9 7.94 39.04 0"
        places = "--summary", folder / "fleet.json", "--cache-dir", folder / "cache"
        options = *machine.split(), *places, "--as-of", "newest", "--device", device
        command("predict", "builtin", folder / "plant", *options, *more)

    for _ in range(history):
        record()
    daily()
    size = f"{BEARINGS} bearings × {history:,} snapshots"
    yield Case("daily job", size, daily)
    yield Case("daily job with --output", size, partial(daily, "--output", folder / "rows.csv"))
    if chromium := shutil.which("chromium"):
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            yield Case("open the fleet page", size, partial(_open, browser, folder / "fleet.html"))


def _open(browser: Browser, path: Path) -> None:
    """Until the page has loaded and painted, and a bearing's first chart is drawn."""
    page = browser.new_page()
    page.goto(path.as_uri())
    page.locator("#fleet a").first.click()
    page.locator(".plot .scatterlayer path").first.wait_for(state="attached")
    page.close()


def cases(device: torch.device) -> Iterator[Case]:
    for module in ("train", "predict", "report"):
        yield Case(module, "--help", partial(command, module, "--help"))
    for size in LIVES:
        with tempfile.TemporaryDirectory() as folder:
            yield from _cases(Path(folder), size, device)
    for history in HISTORIES:
        with tempfile.TemporaryDirectory() as folder:
            yield from _daily_job(Path(folder), history, device)
