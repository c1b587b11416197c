"""Imports stay light and point downwards, and an installed copy works outside the checkout."""

import ast
import graphlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"__main__", "demo"},
    {"train", "predict", "inspect", "score", "testing"},
    {"report"},
    {"serving"},
    {"evaluation", "metrics"},
    {"methods"},
    {"extraction"},
    {"data"},
    {"io"},
    {"core"},
    {"features", "selection", "models"},
    {"devices", "files", "parallel", "progress", "tensors"},
    {"errors"},
]


def test_imports_point_downwards():
    depth = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    for path in (ROOT / "rulkit").rglob("*.py"):
        home = path.relative_to(ROOT / "rulkit").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("rulkit."):
                target = node.module.split(".")[1]
                assert home in (target, "__init__") or depth[home] < depth[target], (path, target)


def imported_by(path, modules):
    """Yield the ``modules`` that a file imports, also in functions or under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in modules)
        elif isinstance(node, ast.ImportFrom) and node.module in modules:
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def test_imports_form_no_circle():
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "rulkit").rglob("*.py")
    }
    imports = {name: set(imported_by(path, modules)) for name, path in modules.items()}
    assert "rulkit.serving.model" in imports["rulkit"]  # This import is inside a function.
    graphlib.TopologicalSorter(imports).prepare()  # Its CycleError names the circle.


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("rulkit.predict, rulkit.score, rulkit.train.__main__, rulkit.report.__main__", {"torch"}),
        ("rulkit.features, rulkit.selection, rulkit.models", {"lightning", "matplotlib", "hydra"}),
        ("rulkit.serving.model", {"lightning", "torchmetrics", "hydra"}),
        ("rulkit.train.experiment", {"lightning"}),
    ],
)
def test_imports_are_light(modules, absent):
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not absent & set(loaded)


@pytest.mark.parametrize("via", ["wheel", "git"])
def test_an_installed_copy_runs_elsewhere(tmp_path, tiny_job, via):
    def run(*line, **options):
        return subprocess.check_output(list(map(str, line)), text=True, **options)

    source, site, python = tmp_path / "source", tmp_path / "site", [sys.executable, "-m"]
    for name in ("rulkit", "conf", "hydra_plugins"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    if via == "wheel":
        run(*python, "build", "--no-isolation", "--outdir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in ("init -q", "add .", "commit -qm test"):
            run(*git, *step.split())
        package = f"git+{source.as_uri()}"
    run(*python, "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, package)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = "import rulkit.conf, rulkit.train; print(rulkit.conf.__file__, rulkit.train.__file__)"
    assert run(sys.executable, "-c", where, **elsewhere).count(str(site)) == 2
    job = ["+experiment=elm_grid", *tiny_job, "cache_dir=cache", "hydra.run.dir=run"]
    run(*python, "rulkit.train", *job, **elsewhere)
    assert "simulated1_1" in (tmp_path / "run/report.html").read_text("utf-8")
