"""Which imports may be made before the user's file."""

import pytest
from hpsweep._preload.script_imports import Import, imports_from, leading_imports


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def write(**files):
        for name, source in files.items():
            path = tmp_path / (name.replace("__", "/", 1) + ".py")
            path.parent.mkdir(exist_ok=True)
            path.write_text(source)
        return str(tmp_path / "train.py")

    return write


def modules(imports):
    return [it.module for it in imports]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('"""Doc."""\nimport os, numpy.linalg\nfrom torch import nn', ["os", "numpy.linalg", "torch"]),
        ("import os\nos.environ['A'] = '1'\nimport torch", ["os"]),
        ("try:\n    import torch\nexcept ImportError:\n    pass", []),
        ("import json\nimport no_such_module\nimport torch", ["json"]),
        ("from . import sibling\nimport torch", []),
        ("import torch\nprint 1", []),
    ],
)  # fmt: skip
def test_they_end_at_the_first_line_that_does_anything_else(project, source, expected):
    assert modules(leading_imports(project(train=source))) == expected


def test_they_are_followed_into_the_users_own_modules(project):
    entry = project(
        train="import first\nimport nets.small\nimport torch",
        first="import json, first",
        nets____init__="",
        nets__small="import numpy\nWIDTH = 8\nimport csv",
    )
    assert modules(leading_imports(entry)) == ["json", "numpy"]
    assert modules(leading_imports(entry.replace("train.py", "nets.small"))) == ["numpy"]


def test_a_module_of_the_users_with_a_librarys_name_is_not_preloaded(project):
    assert leading_imports(project(train="import wave", wave="WIDTH = 8")) == []


def test_a_scripts_imports_from_named_packages_are_found_at_its_top_level(project):
    source = "import os\nx = 1\nfrom torch.nn import Linear\ndef f():\n    import torch.fx"
    assert imports_from(project(train=source), {"torch"}) == [Import("torch.nn", ("Linear",))]
