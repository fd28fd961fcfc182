"""A machine that has a C++ compiler, and neither the CUDA Toolkit nor fmt nor nlohmann/json."""

import functools
import shutil
import subprocess
from pathlib import Path

import pytest

from tools import TOOLKIT, run


def hidden_folders():
    found = [TOOLKIT, *Path("/usr/local").glob("cuda*"), *Path("/opt").glob("cuda*")]
    for prefix in map(Path, ["/usr", "/usr/local"]):
        for place in ["include", "lib/cmake", "lib/*/cmake", "lib64/cmake", "share/cmake"]:
            found += [*prefix.glob(f"{place}/fmt"), *prefix.glob(f"{place}/nlohmann*")]
    return sorted({folder.resolve() for folder in found if folder.is_dir()})


@functools.cache
def obstacle():
    if Path("/usr").is_relative_to(TOOLKIT):
        return "the toolkit has no folder of its own to hide"
    if shutil.which("bwrap") is None:
        return "bubblewrap is not installed"
    trial = subprocess.run(["bwrap", "--dev-bind", "/", "/", "true"], capture_output=True, text=True)
    return trial.stderr.strip() if trial.returncode != 0 else None


def need_bubblewrap():
    if obstacle():
        pytest.skip(obstacle())


def run_bare(*command, **options):
    """Runs it in a mount namespace, where their folders are empty."""
    need_bubblewrap()
    hiding = [word for folder in hidden_folders() for word in ["--tmpfs", folder]]
    hiding += [word for name in ["CUDA_HOME", "CUDA_PATH", "LIBRARY_PATH"] for word in ["--unsetenv", name]]
    return run("bwrap", "--dev-bind", "/", "/", *hiding, *command, **options)
