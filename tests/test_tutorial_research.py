"""The researcher's tutorial runs as it is written, on smaller data."""

import logging
import re
import shlex
import sys
from pathlib import Path

import pytest

from rulkit.__main__ import main

PAGE = (Path(__file__).parents[1] / "docs/tutorial-research.md").read_text("utf-8")
STEPS = re.findall(
    r"^    python -m rulkit\.(.*?)\n\n```text\n(.*?)```",
    PAGE.replace("\\\n", ""),
    re.MULTILINE | re.DOTALL,
)
MAIN_JOB, BOARD, BOARD_REPORT, LEAK, SWEEP, SWEEP_REPORT, REAL = STEPS
FEW_BEARINGS = ["data.conditions=1", "data.bearings_per_condition=3"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, tiny_job, cache_dir):
    """Run a step in this process, beside the page's module. Return what it printed."""
    (tmp_path / "mine.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.S)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", [])  # Hydra replaces them.
    monkeypatch.setattr(root, "level", root.level)

    def run(step, *overrides):
        words = shlex.split(step[0])
        if words[0] == "train":
            words += [*tiny_job[:3], *FEW_BEARINGS, f"cache_dir={cache_dir}", *overrides]
        main(words)
        return capsys.readouterr().out

    yield run
    sys.modules.pop("mine", None)


def row_names(output):
    """The first cell of each row that holds a score."""
    return set(re.findall(r"^(\S.*?)  +\d\.\d{3}", output, re.MULTILINE))


def test_the_main_job(run, tiny_job):
    assert row_names(run(MAIN_JOB, *tiny_job[3:])) >= row_names(MAIN_JOB[1]) == {"ELM", "Clock"}
    for name in "report.html", "metrics.csv", "predictions.csv", "summary.tex":
        assert name in PAGE and Path("elm", name).is_file()


def test_the_module_stands_beside_the_baselines(run):
    assert "[3/3] QuantileGRU: done" in run(BOARD, "neural.method.batches_per_epoch=1")
    shown = row_names(BOARD_REPORT[1])
    assert row_names(printed := run(BOARD_REPORT)) == shown and "QuantileGRU" in shown
    assert "Coverage: Share of true RULs within the 90% interval." in printed


def test_the_leak_is_refused(run):
    with pytest.raises(SystemExit) as refusal:
        run(LEAK)
    assert str(refusal.value).split() == LEAK[1].split()


def test_the_sweep_gets_its_honest_row(run):
    run(SWEEP, "method.batches_per_epoch=1")
    shown = row_names(SWEEP_REPORT[1])
    assert row_names(run(SWEEP_REPORT)) == shown and "QuantileGRU (chosen by validation)" in shown


def test_the_last_step_asks_for_the_real_recordings(run, cache_dir):
    with pytest.raises(SystemExit, match="DIR"):
        main([*shlex.split(REAL[0]), f"cache_dir={cache_dir}"])
