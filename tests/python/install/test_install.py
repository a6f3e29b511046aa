"""Each way of installing, into an environment of its own. All three compile the library, unless ccache has it."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

CHECK = """
import importlib.metadata, pathlib, sys, numpy as np, memferry as mf
package = pathlib.Path(mf.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists() and (package / "_native.pyi").exists()
assert importlib.metadata.version("memferry") == mf.__version__
assert {d.name for d in importlib.metadata.distributions()} <= {"memferry", "numpy", "pip", "setuptools"}
assert mf.Device(sys.argv[1]).upload(np.arange(6).reshape(2, 3).T).numpy().tolist() == [[0, 3], [1, 4], [2, 5]]
assert all(sys.prefix in line for line in open("/proc/self/maps") if "libmemferry" in line)
"""


def run(*command, cwd, check=True, **variables):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "MEMFERRY_DEVICE")} | variables
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@pytest.fixture
def checkout(tmp_path):
    """The working tree's files as a repository of their own, which the test can then take away."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "checkout" / name)
    for arguments in ("init", "add -A", "-c user.name=test -c user.email=test@example.com commit -m test"):
        run("git", *arguments.split(), cwd=tmp_path / "checkout")
    return tmp_path / "checkout"


@pytest.fixture
def pip(tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    return tmp_path / "venv" / "bin" / "pip"


@pytest.mark.parametrize("way", ["folder", "wheel", "git"])
def test_an_install_works_without_the_checkout(way, checkout, pip, tmp_path):
    if way == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, checkout, cwd=tmp_path)
    source = {"folder": ".", "git": f"git+file://{checkout}"}.get(way) or next(tmp_path.glob("memferry-*.whl"))
    run(pip, "install", source, cwd=checkout)
    shutil.rmtree(checkout)

    run(pip.with_name("python"), "-c", CHECK, "opencl", cwd=tmp_path)
    run(pip.with_name("python"), "-c", CHECK, "", cwd=tmp_path, OCL_ICD_VENDORS=str(tmp_path / "no-drivers"))
    done = run(pip.with_name("memferry"), "load", "--verify", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["verified"]

    if way == "wheel" and sys.version_info < (3, 13):  # the oldest NumPy has no later wheels
        run(pip, "install", "-r", ROOT / "bindings/python/requirements/oldest.txt", cwd=tmp_path)
        folders = [ROOT / "tests/python" / name for name in ("every_device", "sim")]
        run(pip.with_name("python"), "-B", "-m", "pytest", "-q", *folders, cwd=tmp_path, MEMFERRY_DEVICE="sim")


@pytest.mark.parametrize(
    ("hidden", "package"),
    [
        ("CMAKE_IGNORE_PATH=/usr/include", "opencl-c-headers"),
        ("CMAKE_DISABLE_FIND_PACKAGE_CLI11=ON", "libcli11-dev"),
        ("CMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON", "nlohmann-json3-dev"),
        ("CMAKE_DISABLE_FIND_PACKAGE_Python=ON", "python3-dev"),
    ],
)
def test_a_missing_header_stops_the_build_and_names_its_package(hidden, package, checkout, pip):
    done = run(pip, "install", ".", cwd=checkout, check=False, CMAKE_ARGS=f"-D{hidden}")
    assert done.returncode != 0 and package in done.stdout + done.stderr
