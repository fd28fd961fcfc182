"""Compilers, flags and versions. CUCTX_TEST_TOOLCHAINS is the folder that .ci/toolchains fills."""

import re
from pathlib import Path

import pytest

from tools import (
    HEADERS,
    HOST,
    NVCC,
    ROOT,
    RUNTIME,
    TOOLKIT,
    WARNINGS,
    clang,
    fmt_flags,
    package_folder,
    run,
    toolchain,
)

EVERYTHING = ROOT / "tests" / "compile" / "everything.cu"
PLAIN = ROOT / "tests" / "programs" / "plain_checks.cu"
FORMATS = ROOT / "tests" / "compile" / "formats.cu"
FMT_VERSIONS = [None, "10.2.1", "11.2.0", "12.1.0", "12.2.0"]
TORCH_FLAGS = [
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "--expt-relaxed-constexpr",
    "-Xcompiler=-fPIC",
]


@pytest.mark.parametrize(
    ("cuda", "standard", "fmt", "flags"),
    [
        (None, 20, None, ["-rdc=true"]),
        (None, 17, "10.2.1", ["--default-stream=per-thread", *TORCH_FLAGS]),
        (None, 20, "11.2.0", ["-Xcompiler=-fno-exceptions"]),
        (None, 17, "12.2.0", []),
        ("cuda-12.1", 17, "12.1.0", ["-rdc=true"]),
        ("cuda-12.1", 20, "10.2.1", ["--default-stream=per-thread"]),
    ],
)
def test_nvcc(cuda, standard, fmt, flags, tmp_path):
    nvcc = toolchain(cuda) / "bin" / "nvcc" if cuda else "nvcc"
    headers = fmt_flags(fmt)
    run(nvcc, f"-std=c++{standard}", *NVCC, *headers, *flags, "-c", EVERYTHING, "-o", tmp_path / "o.o")


PAIRINGS = [[(None, 20, True), ("cuda-12.1", 17, True)], [(None, 17, False), ("cuda-12.1", 20, False)]]


@pytest.mark.parametrize(
    ("cuda", "standard", "whole", "fmt"),
    [(*build, fmt) for at, fmt in enumerate(FMT_VERSIONS) for build in PAIRINGS[at % 2]],
)
def test_each_fmt(cuda, standard, whole, fmt, tmp_path):
    """Each fmt meets each nvcc and each standard. In C++20, nvcc 12.1 can't compile fmt/format.h."""
    nvcc = toolchain(cuda) / "bin" / "nvcc" if cuda else "nvcc"
    flags = [f"-std=c++{standard}", "-DCUCTX_SEPARATE", *(["-DWHOLE_FMT"] if whole else [])]
    run(nvcc, *flags, *NVCC, *fmt_flags(fmt), "-c", FORMATS, "-o", tmp_path / "o.o")


@pytest.mark.parametrize(
    ("fmt", "standard", "flags"),
    [
        (None, 17, ["-lfmt"]),
        (None, 20, ["-DFMT_HEADER_ONLY"]),
        ("10.2.1", 20, ["-DWHOLE_FMT", "-lfmt"]),
        ("11.2.0", 17, ["-DWHOLE_FMT", "-DFMT_HEADER_ONLY"]),
        ("12.2.0", 20, ["-lfmt"]),
    ],
)
def test_formatted_text_reaches_the_report(fmt, standard, flags, compiled_once, tmp_path):
    folder = toolchain(f"fmt-{fmt}") / "lib" if fmt else None
    libraries = [f"-L{folder}", f"-Wl,-rpath,{folder}"] if folder else []
    command = ["g++", f"-std=c++{standard}", "-DCUCTX_SEPARATE", *fmt_flags(fmt), compiled_once, *HOST]
    run(*command, FORMATS, *flags, *libraries, *RUNTIME, "-o", tmp_path / "p")
    output = run(tmp_path / "p")
    for expected in [
        "report: [CUDA error: invalid argument",
        'in step {shape="2x3", now=decode}',
        'in shard 1 of 8 {named="2x3"}',
        "message  with no arguments",
        "message  the cache of layer 07 for 2x3",
        "hint: [[possible] own-rule: It broke.]",
        f"tensor: [{'weights float32[4, 5]':>30}]",
    ]:
        assert expected in output


def test_optimized_gcc_without_exceptions_calls_the_handler_and_aborts(tmp_path):
    """It formats nothing, so it links with no fmt library."""
    run(
        "g++",
        "-std=c++20",
        "-O2",
        "-U_FORTIFY_SOURCE",
        "-D_FORTIFY_SOURCE=3",
        "-fno-exceptions",
        "-DCUCTX_DEBUG",
        *HOST,
        EVERYTHING,
        *RUNTIME,
        "-o",
        tmp_path / "p",
    )
    output = run(tmp_path / "p", code=-6)
    assert "mode sync" in output
    assert "handled: CUDA error: invalid device symbol" in output
    assert "in main {half=1.5}" in output


def test_the_code_after_the_include_is_optimized_as_before(tmp_path):
    """Cold code is compiled under a pragma, which must neither outlast it nor upset fortified functions."""
    source = ROOT / "tests" / "compile" / "optimized.cpp"
    flags = ["-std=c++17", "-O2", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2", "-ffunction-sections", *HOST]

    def machine_code(name, *more):
        run("g++", *flags, *more, "-c", source, "-o", tmp_path / name)
        listing = run("objdump", "-dr", "--section=.text.users_function", tmp_path / name)
        return listing[listing.index("<users_function>:") :]

    assert machine_code("with.o") == machine_code("without.o", "-DWITHOUT_CUCTX")
    run("g++", tmp_path / "with.o", *RUNTIME, "-o", tmp_path / "p")
    assert "in fortified {total=8}" in run(tmp_path / "p", CUCTX_REPORT=tmp_path / "report.json")
    assert "fortified" in (tmp_path / "report.json").read_text()


def test_files_with_and_without_exceptions_keep_their_own_behaviour(tmp_path):
    source = ROOT / "tests" / "compile" / "mixed_exceptions.cpp"
    objects = [tmp_path / "with.o", tmp_path / "without.o"]
    # Unoptimized, each inline function is a symbol of which the linker keeps the first.
    for flag, made in zip(["-fexceptions", "-fno-exceptions"], objects, strict=True):
        run("g++", "-std=c++17", flag, *HOST, "-c", source, "-o", made)
    for order in [objects, objects[::-1]]:
        run("g++", *order, *RUNTIME, "-o", tmp_path / "p")
        for failure, caught, said in [
            ("check", "cuctx::error", "cudaErrorInvalidValue"),
            ("strides", "std::invalid_argument", "one stride for each dimension"),
            ("alignment", "std::invalid_argument", "aligned() takes"),
            ("skip", "std::invalid_argument", "no-such-check"),
        ]:
            thrown = run(tmp_path / "p", "with", failure)
            aborted = run(tmp_path / "p", "without", failure, code=-6)
            assert f"caught {caught}" in thrown
            assert "terminate called" not in aborted
            for output in [thrown, aborted]:
                assert said in output
                assert "two histories" not in output
                if failure == "check":
                    assert "in opened with exceptions" in output
                    assert "in opened without exceptions" in output


def test_the_fallback_has_one_handler_for_files_with_and_without_exceptions(tmp_path):
    (tmp_path / "a.cpp").write_text(
        """
        #include <cuctx/cuctx.hpp>
        void warn();
        int main() {
          static int handled = 0;
          cuctx::set_handler([](const cuctx::report& r) { handled = r.status.code; });
          warn();
          return cuctx::last_report() ? handled : 0;
        }
        """
    )
    (tmp_path / "b.cpp").write_text(
        "#include <cuctx/cuctx.hpp>\nvoid warn() { CUCTX_WARN(cudaErrorInvalidSymbol); }\n"
    )
    for name, flag in [("a", "-fexceptions"), ("b", "-fno-exceptions")]:
        source = tmp_path / f"{name}.cpp"
        run("g++", "-std=c++17", "-DCUCTX_FALLBACK", flag, *HOST, "-c", source, "-o", tmp_path / f"{name}.o")
    run("g++", tmp_path / "a.o", tmp_path / "b.o", *RUNTIME, "-o", tmp_path / "p")
    run(tmp_path / "p", code=13)


def test_words_counts_its_arguments_in_cpp20(tmp_path):
    def compile_call(arguments, code):
        (tmp_path / "w.cpp").write_text(
            f"#include <cuctx/detail/base/words.hpp>\nauto text = cuctx::detail::words({arguments});\n"
        )
        return run("g++", "-std=c++20", "-fsyntax-only", *HOST, tmp_path / "w.cpp", code=code)

    compile_call('"{} of {}", 1, 2', code=0)
    for wrong in ['"{} of {}", 1', '"{}", 1, 2']:
        assert "another number of arguments" in compile_call(wrong, code=None)


def test_clang(tmp_path):
    run(clang(), "-std=c++17", "-DCUCTX_MODE=record", *HOST, EVERYTHING, *RUNTIME, "-o", tmp_path / "p")
    output = run(tmp_path / "p", code=-6)
    assert "mode record" in output
    assert "in main" in output


def test_disable_compiles_and_a_bad_mode_does_not(tmp_path):
    run("nvcc", *NVCC, "-DCUCTX_SEPARATE", "-DCUCTX_DISABLE", "-c", EVERYTHING, "-o", tmp_path / "o.o")
    refusal = run(
        "g++",
        "-std=c++17",
        *HOST,
        "-DCUCTX_SEPARATE",
        "-DCUCTX_MODE=fast",
        "-fsyntax-only",
        EVERYTHING,
        code=None,
    )
    assert "use record, trace or sync" in refusal


def test_without_fmt_the_error_says_what_to_install(tmp_path):
    """Empty files stand in for the other headers, so that only fmt's are missing."""
    for header in HEADERS.glob("detail/**/*.hpp"):
        for name in re.findall(r"#include <([\w.]+)>", header.read_text()):
            (tmp_path / name).touch()
    flags = ["-nostdinc", f"-I{tmp_path}", "-DCUDART_VERSION=12000", "-DCUCTX_SEPARATE", "-E", "-xc++"]
    refusal = run("g++", *flags, HEADERS / "cuctx.hpp", "-o", tmp_path / "o", code=None)
    assert "apt install libfmt-dev" in refusal


@pytest.mark.parametrize("order", [("fmt/format.h", "cuctx/cuctx.hpp"), ("cuctx/cuctx.hpp", "fmt/format.h")])
def test_the_single_header_takes_pytorchs_fmt_in_either_order(order, tmp_path):
    program = tmp_path / "p.cpp"
    program.write_text(
        "".join(f"#include <{name}>\n" for name in order)
        + "int main() { return CUCTX_TRY(cudaErrorInvalidValue); }\n"
    )
    folders = [
        f"-I{ROOT}/single_include",
        f"-isystem{package_folder('torch')}/include",
        f"-isystem{TOOLKIT}/include",
    ]
    run("g++", "-std=c++17", *WARNINGS, *folders, program, *RUNTIME, "-o", tmp_path / "p")
    run(tmp_path / "p", code=1)


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("examples/extension/lookup.cu", []),
        ("tests/compile/stable.cu", ["-DTORCH_TARGET_VERSION=0x020a000000000000"]),
    ],
)
def test_pytorch_extensions_compile(file, flags, tmp_path):
    folders = ["-isystem", package_folder("torch") / "include"]
    run(
        "nvcc", "-std=c++17", *NVCC, *folders, *TORCH_FLAGS, *flags, "-c", ROOT / file, "-o", tmp_path / "o.o"
    )


def test_dlpack(compiled_once, tmp_path):
    if not Path("/usr/include/dlpack/dlpack.h").exists():
        pytest.skip("dlpack.h is not installed")
    source = ROOT / "tests" / "compile" / "dlpack.cpp"
    run("g++", "-std=c++17", "-DCUCTX_SEPARATE", compiled_once, *HOST, source, *RUNTIME, "-o", tmp_path / "p")
    assert "managed  bfloat16[2, 3]  cuda:1  strides [1, 2]" in run(tmp_path / "p")


def test_cuda_11_falls_back_without_fmt():
    folders = [f"-isystem{folder}" for folder in toolchain("cuda-11.8").glob("nvidia/*/include")]
    included = run(
        "g++",
        "-std=c++17",
        *WARNINGS,
        f"-I{ROOT}/single_include",
        *folders,
        "-fsyntax-only",
        "-H",
        ROOT / "tests" / "consumer" / "main.cpp",
    )
    assert "cuda-11.8" in included
    assert "fmt/" not in included


def test_another_system_falls_back():
    opened = run("g++", "-std=c++20", "-U__linux__", "-fsyntax-only", "-H", *HOST, EVERYTHING)
    assert "platform/portable.hpp" in opened
    assert "platform/threads.hpp" not in opened


def test_hip_falls_back():
    if not Path("/usr/include/hip/hip_runtime.h").exists():
        pytest.skip("HIP's headers are not installed")
    flags = [
        "-xhip",
        "--offload-arch=gfx90a",
        "--rocm-path=/usr",
        "--hip-version=5.2",
        "-nogpulib",
        "-D__AMDGCN_WAVEFRONT_SIZE=64",
        "-fsyntax-only",
    ]
    run(clang(), "-std=c++17", *flags, *WARNINGS, f"-I{ROOT}/include", PLAIN)
