"""The tutorial for a plant runs as it is written, and prints what it shows."""

import re
import runpy
import shlex
import sys
from pathlib import Path

from rulkit.__main__ import main

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial-plant.md"


def run(command, monkeypatch):
    """Run a line of the tutorial in this process, and return its exit status."""
    program, *arguments = shlex.split(command)
    try:
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0])
        else:
            main(arguments)
    except SystemExit as stop:
        return stop.code
    return 0


def replace_line(path, line):
    heading = line.partition("=")[0]
    text, count = re.subn(f"(?m)^{re.escape(heading)}.*\n", line, path.read_text("utf-8"))
    assert count == 1
    path.write_text(text, "utf-8")


def test_every_command_prints_what_the_tutorial_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    statuses = []
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL):
        if kind == "toml":
            replace_line(Path("trends.rulkit.toml"), block)
        elif kind != "console":
            Path({"python": "historian.py", "text": "events.csv"}[kind]).write_text(block, "utf-8")
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block):
            if command == "echo $?":
                print(statuses[-1])
            else:
                statuses.append(run(command, monkeypatch))
            output = capsys.readouterr().out
            printed = [line.split() for line in output.splitlines()]
            for line in shown.splitlines():
                assert line == "..." or line.split() in printed, f"{command}\n{line}\n{output}"
    assert [status for status in statuses if status] == [3]
