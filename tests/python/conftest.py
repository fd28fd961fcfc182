import collections
import os
import shutil
import subprocess
import sys

import pytest
from doctor import Doctor, build_driver
from watched import Watched

from tools import HOST, ROOT, WARNINGS, made_once, run


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def source(shared):
    """The working tree as a git repository outside the checkout."""

    def copy(folder):
        shutil.copytree(
            ROOT,
            folder,
            dirs_exist_ok=True,
            ignore=shutil.ignore_patterns(".*", "build", "build-*", "__pycache__"),
        )
        run("git", "init", "-q", "-b", "main", cwd=folder)
        run("git", "add", ".", cwd=folder)
        run(
            "git",
            "-c",
            "user.name=cuctx",
            "-c",
            "user.email=cuctx@localhost",
            "commit",
            "-qm",
            "copy",
            cwd=folder,
        )

    return made_once(shared / "source", copy)


@pytest.fixture(scope="session")
def site(shared, request):
    """The package, installed from CUCTX_TEST_WHEEL, or else from a git URL."""

    def install(folder):
        package = os.environ.get("CUCTX_TEST_WHEEL") or f"git+file://{request.getfixturevalue('source')}"
        options = ["-q", "--no-index", "--no-build-isolation", "--target", folder]
        run(sys.executable, "-m", "pip", "install", *options, package, SKBUILD_CMAKE_BUILD_TYPE="None")

    return made_once(shared / "site", install)


@pytest.fixture(scope="session")
def compiled_once(shared):
    """The object that a program with CUCTX_SEPARATE links to."""

    def build(folder):
        source = ROOT / "src" / "cuctx.cpp"
        run("g++", "-std=c++17", "-DCUCTX_SEPARATE", *HOST, "-c", source, "-o", folder / "cuctx.o")

    return made_once(shared / "compiled-once", build) / "cuctx.o"


@pytest.fixture(scope="session")
def gpu():
    if (
        shutil.which("nvidia-smi") is None
        or subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode != 0
    ):
        (pytest.fail if os.environ.get("CUCTX_TEST_REQUIRE_GPU") == "1" else pytest.skip)("no GPU")


@pytest.fixture(scope="session")
def drivers(shared):
    def build(folder):
        for name, flags in {"new": [], "old": ["-DOLD_DRIVER"]}.items():
            (folder / name).mkdir()
            source = ROOT / "tests" / "programs" / "stand_in_driver.cpp"
            linking = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
            run("g++", *WARNINGS, *flags, *linking, source, "-o", folder / name / "libcuda.so.1")
            (folder / name / "libcuda.so").symlink_to("libcuda.so.1")
        debugger = ROOT / "tests" / "programs" / "stand_in_debugger.cpp"
        run("g++", *WARNINGS, "-shared", "-fPIC", debugger, "-o", folder / "new" / "libcudadebugger.so.1")

    return made_once(shared / "drivers", build)


@pytest.fixture
def watched(site, drivers, tmp_path):
    return Watched(site, drivers, tmp_path)


@pytest.fixture
def doctor(shared, tmp_path):
    return Doctor(made_once(shared / "healthy-driver", build_driver), tmp_path)


def pytest_terminal_summary(terminalreporter):
    """The counts of test_sites.py."""
    counts = collections.defaultdict(collections.Counter)
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for part, outcome in dict(report.user_properties).get("site", {}).items():
            counts[part][outcome] += 1
    for part, count in counts.items():
        terminalreporter.write_line(
            f"{part}: {count['right']} right, {count['absent']} absent, {count['wrong']} wrong"
        )
