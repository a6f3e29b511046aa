"""The package as a whole: its command, stub, docstrings and documentation."""

import ast
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, run_samples

import memferry as mf


def test_the_module_runs_the_command():
    done = subprocess.run([sys.executable, "-m", "memferry", "info", "--json"], capture_output=True, check=True)
    assert "host" in [device["name"] for device in json.loads(done.stdout)["devices"]]
    assert subprocess.run([sys.executable, "-m", "memferry", "--wrong"], capture_output=True).returncode == 2


def test_the_stub_lists_the_extension():
    stub = ast.parse(Path(mf.__file__).with_name("_native.pyi").read_text()).body
    declared = {node.name: node for node in stub if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    assert declared.keys() == {name for name in vars(mf._native) if not name.startswith("_")}
    for name, node in declared.items():
        if isinstance(node, ast.FunctionDef):
            assert len(re.findall(r"\barg\d*:", getattr(mf._native, name).__doc__)) == len(node.args.posonlyargs), name


def test_everything_public_has_a_docstring():
    for name in set(mf.__all__) - {"UNLIMITED"}:
        public = getattr(mf, name)
        assert public.__doc__, name
        if inspect.isclass(public) and not issubclass(public, tuple | Exception):
            for member, value in inspect.getmembers(public, lambda v: isinstance(v, property) or inspect.isroutine(v)):
                assert member.startswith("_") or value.__doc__, f"{name}.{member}"


def test_the_documentation_lists_every_public_member():
    rows = (ROOT / "docs" / "python.md").read_text().splitlines()
    for kind in (mf.Device, mf.Stream, mf.Tensor, mf.Event, mf.Request, mf.TensorFile, mf.Scratch):
        (row,) = [row for row in rows if re.match(rf"\| `{kind.__name__}\b", row)]
        members = {name for name in dir(kind) if not name.startswith("_")} - {"close", "closed"}
        assert set(re.findall(r"`(\w+)`", row.split("|")[2])) == members


@pytest.mark.parametrize("device", ["host", "sim"])
@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/python*.md"))], ids=lambda page: page.stem
)
def test_a_page_of_the_manual_runs_from_top_to_bottom(page, device, tmp_path):
    run_samples(page, tmp_path, MEMFERRY_DEVICE=device)
