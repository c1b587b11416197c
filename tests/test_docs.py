"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_examples(text):
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    namespace = {}
    exec("\n".join(blocks), namespace)
    return namespace


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]


def test_the_tables_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fan = run_examples((ROOT / "docs/tables.md").read_text("utf-8"))["fan"]
    assert (fan.names, fan.units["rms"], list(fan.operating)) == (("rms",), "mm/s", ["speed_rpm"])
    assert "line 3" in fan.skipped[0].message


def test_the_api_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples((ROOT / "docs/api.md").read_text("utf-8"))["outcome"].prediction.alarm[-1]


def test_the_leaderboard_page():
    found = run_examples((ROOT / "docs/leaderboard.md").read_text("utf-8"))
    assert "| Pooled clock |" in found["table"] and len(found["pairs"]) == 3


def test_from_recordings_to_an_alarm(tmp_path, monkeypatch, command, read_csv):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    text = (ROOT / "docs/monitoring.md").read_text("utf-8")
    simulate, *commands = map(
        shlex.split, re.findall(r"^    (?:python|rulkit) (.*)", text, re.MULTILINE)
    )
    exec(simulate[1])
    printed = [command("rulkit", *line).stdout for line in commands]
    assert "no change" in printed[1]
    for summary in "fleet.csv", "trained.csv":
        statuses = {row["bearing"]: row["status"] for row in read_csv(tmp_path / summary)}
        assert (statuses["simulated pump 1"], statuses["simulated pump 3"]) == ("alarm", "ok")
    assert run_examples(text)["row"]["status"] == "learning"
