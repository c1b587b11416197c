"""The list of the classes that a saved file may name."""

import subprocess
import sys
from dataclasses import is_dataclass
from importlib import import_module
from inspect import isabstract

import pytest
from torch import nn

from rulkit.core.registry import our_class
from rulkit.core.saved_classes import SAVED_CLASSES

NAMES = [name for names in SAVED_CLASSES.values() for name in names]


def test_every_listed_name_leads_to_one_class_of_that_name():
    assert len(set(NAMES)) == len(NAMES)
    assert [our_class(name).__name__ for name in NAMES] == NAMES


@pytest.mark.parametrize("package", ["methods", "models", "models.neural", "extraction"])
def test_every_public_method_model_and_feature_set_is_listed(package):
    module = import_module(f"rulkit.{package}")
    for name in module.__all__:
        kind = getattr(module, name)
        if isinstance(kind, type) and not isabstract(kind) and name != "Features":
            assert our_class(name) is kind or not (
                is_dataclass(kind) or issubclass(kind, nn.Module)
            ), f"add {name} to rulkit/core/saved_classes.py"


def test_what_a_file_may_name_does_not_depend_on_what_was_imported():
    script = (
        "from rulkit.core.registry import Registry;"
        "assert Registry().find('Threshold');"
        "import rulkit.serving.packing;"
        "assert not Registry().find('Unpacker')"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
