"""What the Python tests share."""

import fcntl
import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLKIT = Path(subprocess.check_output(ROOT / "tools" / "toolkit", text=True).rstrip("\n"))
HEADERS = ROOT / "include" / "cuctx"
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"]
NVCC = ["--Werror=all-warnings", "-Xcompiler=" + ",".join(WARNINGS), f"-I{ROOT}/include"]
HOST = [*WARNINGS, f"-I{ROOT}/include", f"-isystem{TOOLKIT}/include", "-xc++"]
RUNTIME = [f"-L{TOOLKIT}/lib64", f"-L{TOOLKIT}/lib", "-lcudart_static", "-ldl", "-lrt", "-pthread"]


def run(*command, code=0, cwd=None, **variables):
    """Returns both streams. `code=None` takes any failure."""
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=environment,
        text=True,
        errors="replace",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    print(done.stdout[-8000:])
    assert done.returncode != 0 if code is None else done.returncode == code
    return done.stdout


def made_once(folder, make):
    """Test workers share what takes long to build."""
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            folder.mkdir()
            make(folder)
            (folder / ".complete").touch()
    assert (folder / ".complete").exists(), "another test failed to build it"
    return folder


def package_folder(name):
    found = importlib.util.find_spec(name)
    if found is None:
        pytest.skip(f"{name} is not installed")
    return Path(found.submodule_search_locations[0])


def toolchain(name):
    """CUCTX_TEST_TOOLCHAINS is the folder that .ci/toolchains fills."""
    if "CUCTX_TEST_TOOLCHAINS" not in os.environ:
        pytest.skip("CUCTX_TEST_TOOLCHAINS is not set")
    return Path(os.environ["CUCTX_TEST_TOOLCHAINS"]) / name


def fmt_flags(version):
    """None is the system's."""
    return ["-isystem", toolchain(f"fmt-{version}") / "include"] if version else []


def clang():
    return shutil.which("clang++-22") or shutil.which("clang++") or pytest.skip("clang is not installed")
