"""What makes a cached result void."""

import importlib
import json
import os
import sys
from pathlib import Path

import pytest

from rulkit.core.digests import code_digest, file_digest

FILES = {
    "work/study/__init__.py": "",
    "work/study/main.py": "from sizes import N\nimport lab\ndef f():\n    from . import late",
    "work/study/late.py": "",
    "work/sizes.py": "N = 1",
    "work/helpers/without_init.py": "",
    "elsewhere/lab.py": "def g(): pass",
    "on_the_path/constants.py": "",
    "an editable project/imported_late/__init__.py": "",
}


@pytest.fixture
def function(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (record := tmp_path / "site-packages/late-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: late")
    origin = {"url": (tmp_path / "an editable project").as_uri(), "dir_info": {"editable": True}}
    (record / "direct_url.json").write_text(json.dumps(origin))
    for folder in "work", "elsewhere", "on_the_path", "site-packages":
        monkeypatch.syspath_prepend(tmp_path / folder)
    yield importlib.import_module("study.main").f
    for name in "study.main", "study", "sizes", "lab":
        del sys.modules[name]


@pytest.mark.parametrize("name", FILES)
def test_an_edit_to_any_code_that_it_can_use_changes_the_digest(function, tmp_path, name):
    before = code_digest(function)
    (tmp_path / name).write_text("EDITED = True")
    assert code_digest(function) != before


def test_outputs_and_environments_do_not(function, tmp_path):
    before = code_digest(function)
    for name in "notes.txt", ".venv/x.py", "../site-packages/x.py", "venv/lib/site-packages/x.py":
        (path := tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x = 1")
    assert code_digest(function) == before


def test_code_without_a_file_never_matches():
    typed = type("Typed", (), {"__module__": "a_notebook"})
    assert code_digest(typed) != code_digest(typed)


def test_a_setting_may_name_a_file_or_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("weights").mkdir()
    (file := Path("weights/best.pt")).write_text("a")
    before = file_digest("weights/best.pt"), file_digest("weights")
    file.write_text("b")
    os.utime(file, (0, 0))
    assert file_digest(file) != before[0] and file_digest("weights") != before[1]
    assert not any(map(file_digest, [3, None, "", ".", "/", "gelu", "x" * 5000, "\0", "~nobody0"]))
