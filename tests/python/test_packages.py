"""Each way of getting cuctx, from a consumer project outside the checkout."""

import re
import shlex
import shutil
import sys
import tarfile

import pytest

from tools import ROOT, TOOLKIT, made_once, run, toolchain

CONSUMER = ROOT / "tests" / "consumer"


def expect_report(program):
    assert "in consumer" in run(program)


def with_cmake(folder, way, *arguments, language="CXX", target="cuctx"):
    shutil.copytree(CONSUMER, folder / "consumer")
    settings = [
        f"-DWAY={way}",
        f"-DLANGUAGE={language}",
        f"-DTARGET={target}",
        "-DCMAKE_CUDA_ARCHITECTURES=80",
    ]
    run("cmake", "-S", folder / "consumer", "-B", folder / "build", *settings, *arguments)
    run("cmake", "--build", folder / "build")
    expect_report(folder / "build" / "consumer")


def with_meson(project, *arguments, **variables):
    run("meson", "setup", project / "build", project, *arguments, **variables)
    run("meson", "compile", "-C", project / "build")
    expect_report(project / "build" / "consumer")


@pytest.fixture(scope="session")
def cmake_prefix(shared, source):
    def install(folder):
        run("cmake", "-S", source, "-B", shared / "cmake-build", "-DCUCTX_BUILD_COMMAND=OFF")
        run("cmake", "--install", shared / "cmake-build", "--prefix", folder)

    return made_once(shared / "cmake-prefix", install)


@pytest.fixture(scope="session")
def meson_prefix(shared, source):
    def install(folder):
        run("meson", "setup", shared / "meson-build", source, f"--prefix={folder}")
        run("meson", "install", "-C", shared / "meson-build")

    return made_once(shared / "meson-prefix", install)


def test_add_subdirectory(source, tmp_path):
    with_cmake(tmp_path, "subdirectory", f"-DSOURCE={source}")


def test_add_subdirectory_in_a_project_with_only_cuda_names_the_fix(source, tmp_path):
    settings = ["-DWAY=subdirectory", "-DLANGUAGE=CUDA", "-DTARGET=cuctx", f"-DSOURCE={source}"]
    output = run("cmake", "-S", CONSUMER, "-B", tmp_path, "-DCMAKE_CUDA_ARCHITECTURES=80", *settings, code=1)
    assert "project(NAME LANGUAGES CXX CUDA)" in " ".join(output.split())


def test_fetch_content(source, tmp_path):
    with_cmake(tmp_path, "fetch", f"-DSOURCE={source}", target="compiled")


def test_find_package_in_a_project_with_only_cuda(cmake_prefix, tmp_path):
    with_cmake(tmp_path, "find", f"-DCMAKE_PREFIX_PATH={cmake_prefix}", language="CUDA", target="compiled")


def expect_plain_launch(program):
    text = run(program)
    assert re.search(r"refused .*<<<\(0,1,1\), \(1,1,1\)>>> at plain.cu:8", text)
    assert "return cudaLaunchKernel(" in text


def test_all_launches_from_an_installation(cmake_prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.24)
        project(plain LANGUAGES CUDA)
        find_package(cuctx REQUIRED)
        add_executable(plain {CONSUMER / "plain.cu"})
        set_target_properties(plain PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES 80)
        target_link_libraries(plain PRIVATE cuctx::all_launches)
    """)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={cmake_prefix}")
    run("cmake", "--build", tmp_path / "build")
    expect_plain_launch(tmp_path / "build" / "plain")


def test_all_launches_in_a_meson_subproject(source, tmp_path):
    shutil.copy(CONSUMER / "plain.cu", tmp_path)
    shutil.copytree(source, tmp_path / "subprojects" / "cuctx")
    (tmp_path / "meson.build").write_text("""
        project('plain', 'cuda', 'cpp', default_options: ['buildtype=plain'])
        cuctx = dependency('cuctx', fallback: 'cuctx')
        executable('plain', 'plain.cu', cuda_args: '-std=c++17', dependencies: cuctx)
    """)
    run("meson", "setup", tmp_path / "build", tmp_path, "-Dcuctx:all_launches=true")
    run("meson", "compile", "-C", tmp_path / "build")
    expect_plain_launch(tmp_path / "build" / "plain")


def test_all_launches_by_hand_with_cuda_12_and_per_thread_streams(tmp_path):
    sources = ROOT / "src"
    run(
        toolchain("cuda-12.1") / "bin" / "nvcc",
        *f"-std=c++17 -I{ROOT}/include -DCUCTX_SEPARATE -g -Xcompiler -fno-optimize-sibling-calls".split(),
        *[CONSUMER / "plain.cu", sources / "cuctx.cpp", sources / "all_launches.cpp"],
        *[
            "-Xlinker",
            ",".join((sources / "all_launches" / "linker_options").read_text().split()),
            "-lbacktrace",
        ],
        *["--default-stream=per-thread", "-o", tmp_path / "plain"],
    )
    expect_plain_launch(tmp_path / "plain")
    assert "the per-thread stream" in run(tmp_path / "plain")


def test_meson_and_cmake_install_the_same_files(cmake_prefix, meson_prefix):
    def files(prefix):
        return {
            path.relative_to(prefix): path.suffix == ".pc" or path.read_bytes()
            for path in prefix.rglob("*")
            if path.is_file()
        }

    assert files(cmake_prefix) == files(meson_prefix)


def test_meson_subproject(source, tmp_path):
    project = shutil.copytree(CONSUMER, tmp_path / "consumer")
    (project / "subprojects").mkdir()
    (project / "subprojects" / "cuctx.wrap").write_text(
        f"[wrap-git]\nurl = file://{source}\nrevision = main\n[provide]\ncuctx = cuctx_dep\n"
    )
    with_meson(project, "-Dcuctx:compiled=true")


def test_meson_finds_cmakes_installation(cmake_prefix, tmp_path):
    with_meson(
        shutil.copytree(CONSUMER, tmp_path / "consumer"), PKG_CONFIG_PATH=cmake_prefix / "share" / "pkgconfig"
    )


def script_for(nvcc, prefix):
    script = prefix / "bin" / "nvcc"
    script.parent.mkdir(parents=True)
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(nvcc))} "$@"\n')
    script.chmod(0o755)
    return script


@pytest.mark.parametrize("is_condas", [False, True])
def test_the_toolkit_is_found_behind_scripts_and_links(tmp_path, is_condas):
    toolkit = toolchain("cuda-12.1").resolve() if is_condas else TOOLKIT
    nvcc, link = toolkit / "bin" / "nvcc", tmp_path / "usr" / "bin" / "nvcc"
    link.parent.mkdir(parents=True)
    link.symlink_to(nvcc)
    (tmp_path / "usr" / "include").mkdir()
    (tmp_path / "usr" / "include" / "cuda_runtime.h").write_text("// of another version")
    for named in nvcc, link, script_for(nvcc, tmp_path / "my tools"), script_for(link, tmp_path / "twice"):
        assert run(ROOT / "tools" / "toolkit", named) == f"{toolkit}\n"


def test_meson_finds_the_toolkit_behind_a_script(source, tmp_path):
    script = script_for(TOOLKIT / "bin" / "nvcc", tmp_path / "my tools")
    (tmp_path / "native.ini").write_text(f"[binaries]\nnvcc = '{script}'\n")
    run("meson", "setup", tmp_path / "build", source, f"--native-file={tmp_path / 'native.ini'}")
    include = re.search("cuda_include=(.*)", (tmp_path / "build" / "cuctx.pc").read_text())[1]
    assert (TOOLKIT / "include" / "cuda.h").samefile(f"{include}/cuda.h")


def test_pkg_config(meson_prefix, tmp_path):
    flags = run(
        "pkg-config", "--cflags", "--libs", "cuctx", PKG_CONFIG_PATH=meson_prefix / "share" / "pkgconfig"
    )
    run("c++", "-std=c++17", CONSUMER / "main.cpp", *flags.split(), "-o", tmp_path / "consumer")
    expect_report(tmp_path / "consumer")


def test_wheel_has_the_headers_the_command_and_the_c_interface(site, tmp_path):
    include = run(sys.executable, "-c", "import cuctx; print(cuctx.get_include())", PYTHONPATH=site).strip()
    run(
        "c++",
        "-std=c++17",
        "-fsyntax-only",
        "-DCUCTX_SEPARATE",
        f"-I{include}",
        f"-I{TOOLKIT}/include",
        CONSUMER / "main.cpp",
    )
    assert (
        run(site / "bin" / "cuctx", "run", "--", "printenv", "CUDA_INJECTION64_PATH", PYTHONPATH=site)
        == f"{site}/cuctx/lib/libcuctx.so\n"
    )
    library = site / "cuctx" / "lib" / "libcuctx.so"
    program = ROOT / "tests" / "compile" / "c_interface.c"
    run(
        "cc",
        "-std=c99",
        "-Wall",
        "-Werror",
        f"-I{include}",
        program,
        library,
        f"-Wl,-rpath,{library.parent}",
        "-o",
        tmp_path / "c",
    )
    assert '"name": "t", "dtype": "int8", "shape": [2, 3]' in run(tmp_path / "c")


def test_the_library_and_the_command_need_no_fmt_library(site):
    for binary in [site / "cuctx" / "lib" / "libcuctx.so", site / "cuctx" / "bin" / "cuctx"]:
        needed = re.findall(r"\(NEEDED\).*\[(.+)\]", run("readelf", "--dynamic", binary, LC_ALL="C"))
        assert "libc.so.6" in needed
        assert [name for name in needed if "fmt" in name] == []
        assert "fmt::" not in run("nm", "--dynamic", "--undefined-only", "--demangle", binary)


def test_pip_installs_the_command(site):
    assert run(site / "bin" / "cuctx", "--version", PYTHONPATH=site).startswith("cuctx 0.")


def test_the_source_archive_has_all_that_a_clone_has(source, tmp_path):
    run(
        sys.executable,
        "-m",
        "build",
        "--sdist",
        "--no-isolation",
        "--skip-dependency-check",
        "-o",
        tmp_path,
        source,
    )
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    assert set(run("git", "ls-files", cwd=source).splitlines()) - packed == set()


def test_the_version_is_the_same_everywhere():
    places = [
        "CMakeLists.txt",
        "meson.build",
        "pyproject.toml",
        "python/cuctx/__init__.py",
        "include/cuctx/detail/base/config.hpp",
    ]
    # One after `==` is a requirement's.
    version = re.compile(r"(?<!==)\b\d+\.\d+\.\d+")
    assert len({version.search((ROOT / place).read_text())[0] for place in places}) == 1


def test_the_single_header_is_fresh():
    run(sys.executable, ROOT / "tools" / "single_header.py", "--check")
