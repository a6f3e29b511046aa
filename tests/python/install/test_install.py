"""Each way of installing, into an environment of its own. Each compiles the library, which takes minutes."""

import glob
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
mf.save("model.safetensors", {"weight": np.arange(6.0)})
assert mf.load("model.safetensors", sys.argv[1])["weight"].numpy().tolist() == list(range(6))
"""
OWN_KERNELS = """
import ctypes
double = ctypes.CDLL({"cuda": "libcuda.so.1", "hip": "libamdhip64.so.7"}[sys.argv[1]])
device, array = mf.Device(sys.argv[1]), np.arange(4096).reshape(64, 64)
before = double.cuda_double_calls(b"cuLaunchKernel")
assert (device.upload(device.upload(array).T).numpy() == array.T).all()
assert double.cuda_double_calls(b"cuLaunchKernel") > before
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


def without_packages(*command):
    """Where the CUDA toolkit and our -dev packages cannot be seen."""
    patterns = ["/usr/local/cuda*", "/opt/cuda", "/usr/include/CL", "/usr/include/CLI", "/usr/include/nlohmann"]
    patterns += [f"/usr/{folder}/cmake/{name}" for folder in ("lib", "share") for name in ("CLI11", "nlohmann_json")]
    folders = {os.path.realpath(found) for pattern in patterns for found in glob.glob(pattern)}
    wrappers = {os.path.realpath(found) for path in os.get_exec_path() for found in glob.glob(f"{path}/nvcc")}
    mounts = [f"--bind /dev/null {wrapper}" for wrapper in wrappers] + [f"-t tmpfs none {folder}" for folder in folders]
    script = "".join(f"mount {mount} && " for mount in mounts) + '! command -v nvcc && exec "$@"'
    return "unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *command


def check_install(python, build, tmp_path):
    run(python, "-c", CHECK, "opencl", cwd=tmp_path)
    run(python, "-c", CHECK, "", cwd=tmp_path, OCL_ICD_VENDORS=str(tmp_path / "no-drivers"))
    for device in ("cuda", "hip"):
        double = str(build / "tests" / f"{device}_double" / "lib")
        run(python, "-c", CHECK + OWN_KERNELS, device, cwd=tmp_path, LD_LIBRARY_PATH=double)


def check_command(program, tmp_path):
    assert json.loads(run(program, "load", "--verify", "--json", cwd=tmp_path).stdout)["verified"]


@pytest.fixture
def build():
    return ROOT / "build"


def test_a_source_archive_needs_only_a_compiler_and_python(checkout, pip, build, tmp_path):
    run(pip, "install", "--target", tmp_path / "tools", "build", cwd=tmp_path)
    tools = str(tmp_path / "tools")
    run(pip.with_name("python"), "-m", "build", "--sdist", "-o", tmp_path, checkout, cwd=tmp_path, PYTHONPATH=tools)
    shutil.rmtree(checkout)
    run(*without_packages(pip, "install", *tmp_path.glob("memferry-*.tar.gz")), cwd=tmp_path)
    check_install(pip.with_name("python"), build, tmp_path)
    done = run(pip.with_name("memferry"), "info", cwd=tmp_path, check=False)
    assert done.returncode != 0 and "libcli11-dev" in done.stderr


def test_an_install_from_git_works_without_the_checkout(checkout, pip, build, tmp_path):
    run(pip, "install", f"git+file://{checkout}", cwd=tmp_path)
    shutil.rmtree(checkout)
    check_install(pip.with_name("python"), build, tmp_path)
    check_command(pip.with_name("memferry"), tmp_path)


@pytest.fixture(scope="module")
def wheels():
    run(ROOT / "dev", "wheel", cwd=ROOT)
    return ROOT / "dist"


@pytest.mark.parametrize(
    ("version", "tag", "packages"), [("3.11", "cp311", "oldest"), ("3.12", "abi3", "test"), ("3.14", "abi3", "")]
)
def test_a_wheel_has_everything(version, tag, packages, wheels, build, tmp_path):
    run("micromamba", "create", "-qy", "-p", tmp_path / "conda", "-c", "conda-forge", f"python={version}", cwd=tmp_path)
    run(tmp_path / "conda/bin/python", "-m", "venv", "venv", cwd=tmp_path)
    python = tmp_path / "venv/bin/python"
    (wheel,) = wheels.glob(f"memferry-*-{tag}-manylinux_2_28_*.whl")
    run(python, "-m", "pip", "install", wheel, cwd=tmp_path)
    check_install(python, build, tmp_path)
    check_command(python.with_name("memferry"), tmp_path)

    prefix = run(python, "-c", "import memferry; print(memferry.cmake_prefix_path())", cwd=tmp_path).stdout.strip()
    run("cmake", "-S", ROOT / "tests/install/c_consumer", "-B", "c", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "c", cwd=tmp_path)
    run(tmp_path / "c/from_c", cwd=tmp_path)

    if packages:
        run(python, "-m", "pip", "install", "-r", ROOT / f"bindings/python/requirements/{packages}.txt", cwd=tmp_path)
        folders = [ROOT / "tests/python" / name for name in ("every_device", "sim")]
        run(python, "-B", "-m", "pytest", "-q", *folders, cwd=tmp_path, MEMFERRY_DEVICE="sim")


def test_without_pythons_headers_the_build_names_their_package(checkout, pip):
    done = run(pip, "install", ".", cwd=checkout, check=False, CMAKE_ARGS="-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON")
    assert done.returncode != 0 and "python3-dev" in done.stdout + done.stderr
