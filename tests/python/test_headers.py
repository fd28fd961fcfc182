"""Each header stands alone, and neither harms the program's macros nor is harmed by them."""

import functools
import os
import re
import string

import pytest

from tools import (
    HEADERS,
    HOST,
    NVCC,
    ROOT,
    RUNTIME,
    TOOLKIT,
    clang,
    fmt_flags,
    made_once,
    package_folder,
    run,
)

USES = {
    "audit.hpp": "cuctx::passed(cuctx::audit());",
    "check.hpp": "CUCTX_WARN(cudaErrorInvalidValue); CUCTX_CHECK(cudaSuccess);",
    "config.hpp": "static_assert(sizeof CUCTX_VERSION > 1);",
    "cuctx.hpp": 'CUCTX_SCOPE("all"); CUCTX_CHECK_LAUNCH();',
    "describe.hpp": "} struct pair { int a, b; }; CUCTX_DESCRIBE(pair, a, b); void described() {",
    "device_assert.hpp": "int id = 1; CUCTX_DEVICE_ASSERT(id > 0, id);",
    "dtype.hpp": "static_assert(cuctx::size_of(cuctx::dtype_of<float>::value) == 4);",
    "error.hpp": 'cuctx::error("text", cuctx::report{}).json();',
    "evidence.hpp": "cuctx::evidence e; e.device.emplace();",
    "format.hpp": 'cuctx::message("{}", cuctx::report{});',
    "handler.hpp": 'cuctx::set_handler([](const cuctx::report& r) { r.text(); }); cuctx::skip_check("");',
    "implementation.hpp": "",
    "launch.hpp": "void (*kernel)(int) = nullptr; CUCTX_LAUNCH(kernel, {1, 1}, 2);",
    "launch_config.hpp": "cuctx::launch_config({1, 2}, 32).cluster(2);",
    "launch_info.hpp": "cuctx::launch_info launch; launch.kind = cuctx::launch_kind::copy;",
    "machine.hpp": "cuctx::machine_info machine; machine.can_run = true;",
    "mode.hpp": "const cuctx::mode_guard guard{cuctx::mode::sync};",
    "report.hpp": "cuctx::report r; r.text(); r.json();",
    "runtime.hpp": "cudaGetLastError();",
    "scope.hpp": 'int n = 1; CUCTX_SCOPE("alone", n); cuctx::resumed_scopes r{cuctx::saved_scopes::here()};',
    "state.hpp": "cuctx::last_report(); cuctx::current_state(); cuctx::watchdog w{std::chrono::seconds{1}};",
    "status.hpp": "} template <> struct cuctx::status_traits<char> {}; void specialized() {",
    "synchronize.hpp": "cuctx::synchronize(nullptr, std::chrono::seconds{1});",
    "tensor.hpp": 'const int* data = nullptr; cuctx::tensor("t", data, {2}, {1}).aligned(4);',
    "value.hpp": 'cuctx::value("name", "text");',
}
# These two close what enter.hpp has opened.
CLOSING = {HEADERS / "detail" / "base" / "leave.hpp", HEADERS / "detail" / "entry" / "definitions.hpp"}
PRIVATE = sorted(set(HEADERS.glob("detail/**/*.hpp")) - CLOSING)
# Most headers include one of these. The larger ones come first.
COMMON_BASES = ["record/bracket.hpp", "record/process.hpp", "model/statuses.hpp", "base/strings.hpp"]
ALONE = ["-std=c++17", "-DCUCTX_SEPARATE", "-Wno-unused", *HOST]
COMMON_MACROS = {"min(a, b)": "11", "max(a, b)": "12"} | {c: str(ord(c)) for c in string.ascii_uppercase}


def file_that_uses(header, folder):
    name = header.removesuffix(".hpp")
    path = folder / f"{name}.cpp"
    path.write_text(f"#include <cuctx/{header}>\nvoid use_{name}() {{ {USES[header]} }}\n")
    return path


def test_each_public_header_serves_alone(compiled_once, tmp_path):
    """A header-only build of each would take minutes. So each must link to the compiled definitions, and, if
    it needs any of them, bring them along when header-only."""
    assert set(USES) == {path.name for path in HEADERS.glob("*.hpp")}
    objects = []
    for header in sorted(set(USES) - {"implementation.hpp"}):
        source = file_that_uses(header, tmp_path)
        objects.append(source.with_suffix(".o"))
        run("g++", "-std=c++17", "-DCUCTX_SEPARATE", *HOST, "-c", source, "-o", objects[-1])
        if "cuctx::" in run("nm", "--undefined-only", "--demangle", objects[-1]):
            assert "implementation.hpp" in run("g++", "-std=c++17", "-MM", *HOST, source), header
    (tmp_path / "main.c").write_text("int main() {}\n")
    run("g++", tmp_path / "main.c", *objects, compiled_once, "-lfmt", *RUNTIME, "-o", tmp_path / "p")


@pytest.mark.parametrize("header", ["scope.hpp", "report.hpp"])
def test_a_public_header_links_alone_and_with_no_fmt_library(header, tmp_path):
    source = file_that_uses(header, tmp_path)
    source.write_text(source.read_text() + f"int main() {{ use_{source.stem}(); }}\n")
    run("g++", "-std=c++17", *HOST, source, *RUNTIME, "-o", tmp_path / "p")
    run(tmp_path / "p")


@functools.cache
def always_included_by(header):
    """Directly or not, and before any condition or macro."""
    opening = re.split(r"^#(?:if|define)", header.read_text(), flags=re.MULTILINE)[0]
    direct = {
        (header.parent / name).resolve() for name in re.findall(r'^#include "(.+)"', opening, re.MULTILINE)
    }
    return direct.union(*map(always_included_by, direct))


@pytest.fixture(scope="session")
def precompiled_bases(shared):
    made = {HEADERS / "detail" / name: name.replace("/", "-") + ".pch" for name in COMMON_BASES}

    def build(folder):
        for base, name in made.items():
            flags = ["-fpch-instantiate-templates", "-include", base, "-xc++-header", os.devnull]
            run(clang(), *ALONE, *flags, "-o", folder / name)

    folder = made_once(shared / "precompiled-bases", build)
    return {base: folder / name for base, name in made.items()}


@pytest.mark.parametrize("part", range(4))
def test_each_private_header_compiles_alone(part, precompiled_bases):
    """A header gets nothing precompiled but what it includes anyway."""
    broken = []
    for header in PRIVATE[part::4]:
        bases = [made for base, made in precompiled_bases.items() if base in always_included_by(header)]
        flags = ["-include-pch", bases[0]] if bases else []
        if header.name == "fallback.hpp":
            flags = ["-DCUCTX_FALLBACK"]
        try:
            run(clang(), "-fsyntax-only", *flags, *ALONE, "-include", header, os.devnull)
        except AssertionError:
            broken.append(str(header.relative_to(HEADERS)))
    assert broken == []


def own_lines(preprocessed):
    """The lines that come from cuctx's files."""
    is_own = False
    for line in preprocessed.splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            is_own = marker[1].startswith(str(ROOT)) and "include/cuctx/" in marker[1]
        elif is_own:
            yield line


@pytest.mark.parametrize(
    ("folder", "fmt", "flags"),
    [
        ("include", None, ["-std=c++17"]),
        ("include", None, ["-std=c++20", "-O2", "-D__NVCC__"]),
        ("include", "10.2.1", ["-std=c++20", "-D__NVCC__"]),
        ("include", "12.2.0", ["-std=c++20", "-fno-exceptions"]),
        ("include", None, ["-std=c++17", "-DCUCTX_FALLBACK"]),
        ("single_include", "11.2.0", ["-std=c++17", "-DTORCH_STABLE_ONLY", "-DTORCH_TARGET_VERSION=1"]),
    ],
)
def test_nothing_leaks(folder, fmt, flags, tmp_path):
    """The macros are those that the same third-party headers would have defined without cuctx."""

    def preprocessed(lines, option):
        (tmp_path / "p.cpp").write_text("\n".join(lines) + "\n")
        folders = [f"-I{ROOT / folder}", f"-isystem{TOOLKIT}/include", *fmt_flags(fmt)]
        run("g++", *flags, *folders, "-E", option, tmp_path / "p.cpp", "-o", tmp_path / "p.ii")
        return (tmp_path / "p.ii").read_text()

    def macros(lines):
        return {
            line for line in preprocessed(lines, "-dM").splitlines() if not line.startswith("#define CUCTX_")
        }

    with_cuctx = ["#include <cuctx/cuctx.hpp>"]
    own = list(own_lines(preprocessed(with_cuctx, "-dI")))
    third_party = [line for line in own if line.startswith("#include <")]
    assert "#include <cuda_runtime.h>" in third_party
    if fmt is None and "-D__NVCC__" in flags:
        # fmt 9 needs this switch to compile at all there. It must be gone afterwards.
        third_party = ["#define FMT_USE_CONSTEXPR 1", *third_party, "#undef FMT_USE_CONSTEXPR"]
    assert macros(with_cuctx) ^ macros(third_party) == set()
    assert re.findall(r"namespace\s+fmt\b|\bfmt::(?:v\d+::)?detail\b", "\n".join(own)) == []


@pytest.mark.parametrize(
    ("compiler", "fmt", "flags"),
    [
        ("g++", None, ["-std=c++20", "-fsyntax-only", *HOST]),
        ("g++", None, ["-std=c++17", "-fsyntax-only", "-DCUCTX_FALLBACK", *HOST]),
        ("g++", "12.2.0", ["-std=c++20", "-fsyntax-only", f"-I{ROOT}/single_include", *HOST]),
        ("nvcc", None, ["-std=c++17", "-c", "-DCUCTX_SEPARATE", *NVCC]),
    ],
)
def test_the_programs_macros_do_no_harm(compiler, fmt, flags, tmp_path):
    lines = [f"#define {name} {value}" for name, value in COMMON_MACROS.items()]
    lines += ["#include <cuctx/cuctx.hpp>"]
    lines += ["#if __has_include(<cupti.h>)", "#include <cuctx/adapters/cupti.hpp>", "#endif"]
    lines += [f"static_assert({name} == {value});" for name, value in COMMON_MACROS.items()]
    lines += [
        """
        struct pair { int a, b; };
        CUCTX_DESCRIBE(pair, a, b);
        #if defined(__CUDACC__)
        __global__ void kernel(const int* data, pair p) { CUCTX_DEVICE_ASSERT(p.a < N, p.a, data); }
        #else
        void kernel(const int*, pair);
        #endif
        void use(int* data) {
          CUCTX_SCOPE("macros", T, cuctx::value("most", max(1, 2)));
          CUCTX_CHECK_MSG(cudaMalloc(&data, N), "{} bytes", N);
          CUCTX_LAUNCH(kernel, {B, T}, cuctx::tensor("data", data, {M, K}), pair{I, J});
        }
        """
    ]
    (tmp_path / "m.cu").write_text("\n".join(lines))
    run(compiler, *flags, *fmt_flags(fmt), tmp_path / "m.cu", cwd=tmp_path)


@pytest.mark.parametrize("compiler", ["g++", "nvcc"])
def test_a_misused_macro_gives_advice(compiler, tmp_path):
    mistakes = {
        "CUCTX_LAUNCH(generic, {1, 1}, data);": "with_its_template_arguments_or_else_use_CUCTX_CHECK",
        "CUCTX_LAUNCH(generic<float>, 1, 1, data);": "the braces are needed",
        "CUCTX_LAUNCH(generic<float>, {2.0, 1}, data);": "cast a double",
        "} CUCTX_DESCRIBE(both<float, int>, a); void after() {": "a type with a comma needs parentheses",
    }
    flags = ["-fsyntax-only", *HOST] if compiler == "g++" else ["-c", *NVCC]
    source = tmp_path / ("m.cpp" if compiler == "g++" else "m.cu")
    for mistake, advice in mistakes.items():
        source.write_text(
            "#include <cuctx/launch.hpp>\n"
            "template <class T> void generic(const T*);\n"
            "template <class T, class U> struct both { T a; };\n"
            f"void use(float* data) {{ {mistake} }}\n"
        )
        assert advice in run(
            compiler, "-std=c++17", "-DCUCTX_SEPARATE", *flags, source, cwd=tmp_path, code=None
        )


def test_a_closure_shows_what_it_captures_and_no_more(compiled_once, tmp_path):
    flags = ["-std=c++17", "--extended-lambda", "-DCUCTX_SEPARATE", *NVCC]
    run("nvcc", *flags, ROOT / "tests/compile/closures.cu", compiled_once, "-o", tmp_path / "p")
    run(tmp_path / "p")


def test_pytorchs_accessors_are_tensors():
    flags = ["-std=c++17", "-fsyntax-only", "-DCUCTX_SEPARATE", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
    run(
        "g++",
        *flags,
        f"-isystem{package_folder('torch')}/include",
        *HOST,
        ROOT / "tests/compile/accessor.cpp",
    )
