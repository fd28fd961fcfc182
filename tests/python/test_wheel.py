"""The manylinux wheel and the builds by pip, on a machine that has no toolkit."""

import json
import os
import platform
import re
import shutil
import sys
import zipfile

import pytest
from bare import need_bubblewrap, run_bare
from watched import PRELUDE, SCRIPTS

from tools import ROOT, TOOLKIT, WARNINGS, run, toolchain

PIP = [sys.executable, "-m", "pip"]
BINARIES = ["cuctx/bin/cuctx", "cuctx/lib/libcuctx.so"]
FAULTING = """
extern "C" int cuModuleGetFunction(void**, const char*, const char*);
extern "C" int cuLaunchKernel(void*, int, int, int, int, int, int, int, void*, void*, void*);
extern "C" int cuCtxSynchronize();
int main() {
  void* store;
  cuModuleGetFunction(&store, "", "store");
  cuLaunchKernel(store, 13, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);  // line 8
  return cuCtxSynchronize() != 700;
}
"""


@pytest.fixture(scope="session")
def wheel_tools(manylinux_wheel):
    """What tools/wheel has installed for itself."""
    found = sorted(toolchain("cuctx-wheel").glob("*/.complete"), key=os.path.getmtime)
    return found[-1].parent if found else pytest.skip("the wheel was built elsewhere")


def test_the_bare_machine_has_none_of_them():
    assert run_bare("sh", "-c", "nvcc --version 2>/dev/null", code=None) == ""
    assert run_bare("find", TOOLKIT, "-mindepth", "1") == ""
    for header in ["cuda.h", "fmt/core.h", "nlohmann/json.hpp"]:
        assert "No such file" in run_bare("c++", "-E", "-xc++", "-include", header, os.devnull, code=None)


def test_auditwheel_accepts_it(manylinux_wheel, wheel_tools):
    assert manylinux_wheel.name.endswith(f"-py3-none-manylinux_2_28_{platform.machine()}.whl")
    verdict = " ".join(run(wheel_tools / "venv" / "bin" / "auditwheel", "show", manylinux_wheel).split())
    assert (
        int(re.search(r'is consistent with the following platform tag: "manylinux_2_(\d+)', verdict)[1]) <= 28
    )


def test_it_holds_no_other_library_and_no_path_of_the_build(manylinux_wheel, site):
    with zipfile.ZipFile(manylinux_wheel) as wheel:
        names = wheel.namelist()
        assert [name for name in names if ".so" in name] == ["cuctx/lib/libcuctx.so"]
        of_the_build = re.compile(rb"/pip-(build|req)|/cuctx-wheel/|" + re.escape(bytes(ROOT) + b"/"))
        assert [name for name in names if of_the_build.search(wheel.read(name))] == []
    for binary in BINARIES:
        dynamic = run("readelf", "--dynamic", site / binary, LC_ALL="C")
        assert "libc.so.6" in dynamic
        assert re.findall(r"RPATH|RUNPATH|libstdc\+\+|libcuda", dynamic) == []


def test_it_has_the_licences_of_what_is_linked_in(manylinux_wheel, site):
    (folder,) = site.glob("cuctx-*.dist-info/licenses")
    for name, words in {
        "LICENSE": "MIT License",
        "cuda.txt": "NVIDIA",
        "nvtx.txt": "Apache License",
        "fmt.txt": "Permission is hereby granted",
        "nlohmann-json.txt": "Permission is hereby granted",
        "libbacktrace.txt": "POSSIBILITY OF SUCH DAMAGE",
        "libstdc++.txt": "GCC RUNTIME LIBRARY EXCEPTION",
    }.items():
        assert words in (folder / name).read_text()


def test_it_has_the_watch_of_cupti(site, drivers):
    """It gets as far as looking for CUPTI, which a build without its headers would not."""
    script = "import cuctx; print('active', cuctx.watch().active)"
    output = run_bare(sys.executable, "-S", "-c", script, PYTHONPATH=site, LD_LIBRARY_PATH=drivers / "new")
    assert "CUPTI was not found" in output
    assert "active False" in output


def test_cmake_and_pkg_config_find_a_moved_package(site, tmp_path):
    moved = shutil.copytree(site / "cuctx", tmp_path / "moved")
    toolkit = [f"--define-variable=cuda_include={TOOLKIT}/include", "--define-variable=cuda_libraries=/own"]
    flags = run(
        "pkg-config", *toolkit, "--cflags", "--libs", "cuctx", PKG_CONFIG_PATH=moved / "share/pkgconfig"
    )
    folders = [os.path.normpath(folder) for folder in re.findall(r"-[IL](\S+)", flags)]
    assert folders == [f"{moved}/include", f"{TOOLKIT}/include", "/own"]
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.24)
        project(user LANGUAGES CXX)
        find_package(cuctx 0.1 REQUIRED)
        message(STATUS "headers in ${cuctx_INCLUDE_DIR}")
    """)
    output = run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={moved}")
    assert f"headers in {moved}/include\n" in output


@pytest.fixture
def cuctx(site, drivers, doctor, tmp_path):
    """The command that pip has installed, where the only part of CUDA is a driver of the given version."""

    def output_of(driver, *arguments, code=0):
        stand_in = doctor.driver if arguments[0] == "doctor" else drivers / "new"
        variables = {"LD_LIBRARY_PATH": stand_in, "XDG_CACHE_HOME": tmp_path, "DRIVER_VERSION": driver}
        command = ["timeout", "60", site / "bin" / "cuctx", *arguments]
        return run_bare(*command, code=code, cwd=tmp_path, PYTHONPATH=f"{site}:{SCRIPTS}", **variables)

    return output_of


@pytest.mark.parametrize("driver", [12000, 12080, 13000])
def test_run_needs_only_a_driver(cuctx, driver, tmp_path):
    """The runtime that is linked in would crash on the private tables of a stand-in for CUDA 12."""
    (tmp_path / "p.py").write_text(PRELUDE + "launch(kernel())\nlaunch(kernel(), FAULT)\nwait()")
    output = cuctx(driver, "run", "--report", "r.json", "--", sys.executable, "p.py")
    assert "an illegal memory access was encountered" in output
    assert "cuctx: " not in output
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["blame"]["verdict"] == "exact"
    assert re.search(r"p.py:3 +launch\(kernel\(\), FAULT\)", output)
    assert report["environment"]["driver"] == f"{driver // 1000}.{driver % 1000 // 10}"
    assert "driver-too-old" not in [hint["id"] for hint in report["hints"]]


def test_run_starts_the_program_with_a_driver_for_cuda_11(cuctx):
    output = cuctx(11080, "run", "--", sys.executable, "-c", PRELUDE + "print('status', launch(kernel()))")
    assert "that needs a driver for CUDA 12" in output
    assert "status 0" in output


@pytest.mark.parametrize("driver", [11080, 12080, 13000])
@pytest.mark.parametrize("runtime", [11, 12, 13])
def test_the_doctor_needs_only_a_driver(cuctx, loops, driver, runtime):
    is_too_old = runtime > driver // 1000
    report = json.loads(
        cuctx(driver, "doctor", "--json", loops / f"loop_cuda{runtime}", code=int(is_too_old))
    )
    assert not any(toolkit["cuda_version"] for toolkit in report["machine"]["toolkits"])
    assert report["machine"]["binaries"][0]["sass"] == ["sm_75"]
    hints = [hint["id"] for hint in report["hints"]]
    assert ("driver-too-old" in hints) == is_too_old


def test_it_runs_with_glibc_2_28(site, wheel_tools, tmp_path):
    """The machine has that C library, libgcc and a driver, and no other file."""
    need_bubblewrap()
    target = wheel_tools / f"{platform.machine()}-conda-linux-gnu"
    compiler = [wheel_tools / "bin" / f"{target.name}-g++", "-static-libstdc++"]
    driver = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1,-Bsymbolic", "-ldl", "-o", "libcuda.so.1"]
    run(*compiler, "-std=c++17", ROOT / "tests" / "programs" / "stand_in_driver.cpp", *driver, cwd=tmp_path)
    (tmp_path / "main.cpp").write_text(FAULTING)
    run(*compiler, "-g", "main.cpp", "libcuda.so.1", "-o", "main", cwd=tmp_path)
    shutil.copy(target / "lib" / "libgcc_s.so.1", tmp_path)
    machine = ["bwrap", "--clearenv", "--proc", "/proc", "--tmpfs", "/tmp", "--ro-bind", site, "/site"]
    machine += ["--ro-bind", target / "sysroot" / "lib64", "/lib64", "--symlink", "lib64", "/lib"]
    machine += ["--ro-bind", tmp_path, "/own", "--setenv", "LD_LIBRARY_PATH", "/own"]
    assert "version 2.28" in run(*machine, "/lib64/libc.so.6")
    assert "at main.cpp:8" in run(*machine, "/site/cuctx/bin/cuctx", "run", "--", "/own/main")
    assert "/own/libcuda.so.1" in run(*machine, "/site/cuctx/bin/cuctx", "doctor", code=1)


@pytest.mark.parametrize("source", ["no-such-folder", "--help"])
def test_the_tool_refuses_what_is_no_source(source):
    assert run(ROOT / "tools" / "wheel", source, code=1).startswith("tools/wheel: ")


def test_pip_cross_compiles_a_git_url_for_aarch64(source, tmp_path):
    """With the system's compiler, and no setting that names a dependency. Nothing that it builds is run."""
    if "CUCTX_TEST_TOOLCHAINS" not in os.environ:
        pytest.skip("it needs the network, and CUCTX_TEST_TOOLCHAINS is not set")
    compiler = shutil.which("aarch64-linux-gnu-g++") or pytest.skip("g++ for AArch64 is not installed")
    # pip then takes NVIDIA's wheels for that processor.
    variables = {
        "CXX": compiler,
        "_PYTHON_HOST_PLATFORM": "linux-aarch64",
        "SKBUILD_CMAKE_BUILD_TYPE": "None",
    }
    variables["CXXFLAGS"] = " ".join(WARNINGS)
    output = run_bare(*PIP, "install", "-v", "--target", tmp_path, f"git+file://{source}", **variables)
    assert "taking CUDA from NVIDIA's wheels" in output
    assert re.findall(r"headers of (\w+) from its wheel", output) == ["fmt", "nlohmann"]
    for binary in BINARIES:
        assert re.search("Machine: +AArch64", run("readelf", "--file-header", tmp_path / binary, LC_ALL="C"))


def configure_offline(by, source, folder, **options):
    """Ninja only lists what it would build, and nothing of that is installed."""
    settings = [f"build-dir={folder}/build", "build.tool-args=-n", "install.components=none"]
    command = [*PIP, "wheel", "-v", "--no-index", "--no-build-isolation", "--wheel-dir", folder, source]
    return by(*command, *(f"--config-settings={setting}" for setting in settings), **options)


def test_pip_takes_the_toolkit_with_no_network(source, tmp_path):
    assert not re.search("cuctx: (taking|.* downloading)", configure_offline(run, source, tmp_path))
    include = re.search("cuda_include=(.*)", (tmp_path / "build" / "cuctx.pc").read_text())[1]
    assert os.path.samefile(f"{include}/cuda.h", TOOLKIT / "include" / "cuda.h")


def test_pip_says_what_is_missing_with_no_toolkit_and_no_wheels(source, tmp_path):
    if any(os.path.exists(f"{folder}/nvidia/cu13/include/crt") for folder in sys.path):
        pytest.skip("NVIDIA's wheels are installed")
    output = " ".join(configure_offline(run_bare, source, tmp_path, code=1).split())
    assert "Leave out --no-build-isolation" in output


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_wheel_of_fmt_must_have_the_makers_headers(source, tmp_path, is_changed):
    headers = tmp_path / "packages" / "cmeel.prefix" / "include" / "fmt"
    shutil.copytree(toolchain("fmt-12.1.0") / "include" / "fmt", headers)
    with open(headers / "args.h", "a") as header:
        header.write("\n" if is_changed else "")
    ignoring = "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON -DFETCHCONTENT_FULLY_DISCONNECTED=ON"
    variables = {"PYTHONPATH": tmp_path / "packages", "CMAKE_ARGS": ignoring}
    output = configure_offline(run, source, tmp_path, code=int(is_changed), **variables)
    assert ("differs from the release" in output) == is_changed
    assert ("taking the headers of fmt" in output) != is_changed
