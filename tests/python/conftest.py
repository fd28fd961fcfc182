import collections
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import bare
import pytest
from doctor import Doctor, build_driver
from watched import Watched

from tools import HOST, ROOT, WARNINGS, clang, made_once, run, toolchain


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
def wheel(shared, request):
    """CUCTX_TEST_WHEEL, or else a build from a git URL: by tools/wheel on the bare machine if there is one,
    and otherwise with the toolkit and no network."""
    if given := os.environ.get("CUCTX_TEST_WHEEL"):
        return Path(given).resolve()

    def build(folder):
        url = f"git+file://{request.getfixturevalue('source')}"
        unoptimized = {"SKBUILD_CMAKE_BUILD_TYPE": "None"}
        if (toolchains := os.environ.get("CUCTX_TEST_TOOLCHAINS")) and not bare.obstacle():
            bare.run_bare(ROOT / "tools" / "wheel", url, folder, XDG_CACHE_HOME=toolchains, **unoptimized)
        else:
            options = ["-q", "--no-index", "--no-build-isolation", "--wheel-dir", folder]
            run(sys.executable, "-m", "pip", "wheel", *options, url, **unoptimized)

    (built,) = made_once(shared / "wheel", build).glob("*.whl")
    return built


@pytest.fixture(scope="session")
def manylinux_wheel(wheel):
    return wheel if "manylinux" in wheel.name else pytest.skip("the package was built with the toolkit")


@pytest.fixture(scope="session")
def site(shared, wheel):
    """The folder in which the package is installed."""

    def install(folder):
        by = run if bare.obstacle() else bare.run_bare
        by(sys.executable, "-m", "pip", "install", "-q", "--no-index", "--target", folder, wheel)

    return made_once(shared / "site", install)


@pytest.fixture(scope="session")
def loops(shared):
    """The folder that tools/loop_programs has filled: CUCTX_TEST_LOOPS, or else a new one."""
    if given := os.environ.get("CUCTX_TEST_LOOPS"):
        return Path(given).resolve()
    toolchains = toolchain("cuda-11.8").parent
    clang()
    return made_once(
        shared / "loops", lambda folder: run(ROOT / "tools" / "loop_programs", toolchains, folder)
    )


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


@pytest.fixture(autouse=True)
def one_at_a_time_on_the_gpu(request, shared):
    """Faults of several processes at once can hang the GPU's firmware."""
    with open(shared / "gpu.lock", "w") as lock:
        if "gpu" in request.fixturenames:
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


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
