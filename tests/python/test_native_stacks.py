"""Native call stacks, taken by a small library that stands for libcuctx.so."""

import json
import platform
import shutil
import time
from pathlib import Path

import pytest

from tools import ROOT, TOOLKIT, WARNINGS, made_once, run

PROGRAMS = ROOT / "tests" / "programs"
STACKS = ROOT / "src" / "library" / "stacks"
COMPILE = ["g++", "-std=c++17", *WARNINGS, f"-I{ROOT}"]


@pytest.fixture(scope="session")
def probe(shared):
    """A folder with libprobe.so, and in `plain` the same without libbacktrace."""

    def build(folder):
        flags = [
            *COMPILE,
            f"-I{ROOT}/include",
            f"-isystem{TOOLKIT}/include",
            "-O2",
            "-fPIC",
            "-fvisibility=hidden",
        ]
        varying = STACKS / "native_debug_info.cpp"
        common = sorted(set(STACKS.glob("native_*.cpp")) - {varying})
        run(*flags, "-c", *common, PROGRAMS / "native_probe.cpp", cwd=folder)
        link = [
            *flags,
            "-shared",
            "-pthread",
            "-Wl,-z,defs,--wrap=_Unwind_Backtrace",
            varying,
            *folder.glob("*.o"),
        ]
        backtrace = ["-DCUCTX_HAS_BACKTRACE=1", "-lbacktrace", "-Wl,--wrap=dl_iterate_phdr"]
        run(*link, *backtrace, "-o", folder / "libprobe.so")
        (folder / "plain").mkdir()
        run(*link, "-DCUCTX_HAS_BACKTRACE=0", "-o", folder / "plain" / "libprobe.so")

    return made_once(shared / "native-probe", build)


@pytest.fixture(scope="session")
def built(shared, probe):
    def build(name, flags):
        def make(folder):
            link = [f"-L{probe}", "-lprobe", f"-Wl,--enable-new-dtags,-rpath,{probe}", "-ldl", "-pthread"]
            run(*COMPILE, *flags.split(), PROGRAMS / f"native_{name}.cpp", *link, "-o", folder / name)

        return made_once(shared / f"native-{name}{flags.replace(' ', '')}", make) / name

    return build


def paths_of(*command, **options):
    """Any other output, such as a complaint of libbacktrace, fails the test."""
    return {path["title"]: path for path in map(json.loads, run(*command, **options).splitlines())}


def column(path, name, count=None):
    return [frame[name] for frame in path["frames"][:count]]


def line_in(function):
    lines = (PROGRAMS / "native_lines.cpp").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// in {function}"))


@pytest.mark.parametrize(
    "flags", ["-O0 -g", "-O2 -g -fPIE -pie", "-O2 -g -fno-PIE -no-pie", "-O2 -gdwarf-4 -gz"]
)
def test_debug_information_gives_lines_and_inlined_calls(built, flags):
    program = built("lines", flags)
    start = int(time.time()) - 1
    paths = paths_of(program)
    path = paths["lines"]
    assert column(path, "function", 4) == [
        "model::inlined()",
        "model::local()",
        "model::exported(int)",
        "main",
    ]
    assert column(path, "line", 4) == [line_in(name) for name in ["inlined", "local", "exported", "main"]]
    assert set(column(path, "file", 4)) == {str(PROGRAMS / "native_lines.cpp")}
    assert set(column(path, "binary", 4)) == {str(program.resolve())}
    assert all(start <= seen <= time.time() for seen in column(path, "first_seen"))
    assert not path["cut"]
    assert set(column(paths["names"], "line")) == {0}
    place = run("addr2line", "-e", program, hex(path["frames"][2]["offset"]))
    assert place.split()[0].endswith(f"native_lines.cpp:{line_in('exported')}")


@pytest.mark.parametrize(
    ("flags", "is_found"),
    [
        ("-g", True),
        ("-O2 -g1", True),
        ("-O2 -gdwarf-4", True),
        ("-g -fdebug-prefix-map={}=.", False),
        ("-g -gz", False),
    ],
)
def test_a_relative_source_is_placed_in_the_folder_of_its_own_build(probe, tmp_path, flags, is_found):
    for name in ["other", "build", "src"]:
        (tmp_path / name).mkdir()
    shutil.copy(PROGRAMS / "native_lines.cpp", tmp_path / "src")
    (tmp_path / "other" / "first.cpp").write_text("int first() { return 1; }")
    run(*COMPILE, "-g", "-c", "first.cpp", cwd=tmp_path / "other")
    sources = ["../other/first.o", "../src/native_lines.cpp", f"-I{PROGRAMS}"]
    link = [f"-L{probe}", "-lprobe", f"-Wl,-rpath,{probe}"]
    build = tmp_path / "build"
    run(*COMPILE, *flags.format(build).split(), *sources, *link, "-o", tmp_path / "lines", cwd=build)
    files = set(column(paths_of(tmp_path / "lines")["lines"], "file", 3))
    assert files == {(f"{build}/" if is_found else "") + "../src/native_lines.cpp"}


@pytest.mark.parametrize("flags", ["-g", "-O2 -O0 -gdwarf-4"])
def test_a_function_after_one_that_two_files_define_has_its_line(probe, tmp_path, flags):
    shared = "inline int shared() { return 2; }\n"
    (tmp_path / "other.cpp").write_text(shared + "int other() { return shared(); }")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "after.hpp").write_text("\n\ninline auto* after(int) { return take_path(); }")
    (tmp_path / "main.cpp").write_text(
        f'#include "native_probe.hpp"\n{shared}#include "inner/after.hpp"\n'
        "template <int> auto* last(int n) { return after(n); }\n"
        'int main() { print_path("lines", last<0>(shared())); }'
    )
    link = [f"-I{PROGRAMS}", f"-L{probe}", "-lprobe", f"-Wl,-rpath,{probe}"]
    run(*COMPILE, *flags.split(), "main.cpp", "other.cpp", *link, "-o", "lines", cwd=tmp_path)
    path = paths_of(tmp_path / "lines")["lines"]
    assert column(path, "line", 3) == [3, 4, 5]
    assert [Path(file) for file in column(path, "file", 2)] == [
        tmp_path / "inner/after.hpp",
        tmp_path / "main.cpp",
    ]


@pytest.mark.parametrize(
    ("flags", "functions"),
    [
        ("-O2", ["model::local()", "model::exported(int)", "main"]),
        ("-O2 -s", ["", "", ""]),
        ("-O2 -s -rdynamic", ["", "model::exported(int)", "main"]),
    ],
)
def test_without_debug_information_there_are_only_names(built, flags, functions):
    path = paths_of(built("lines", flags))["lines"]
    assert column(path, "function", 3) == functions
    assert column(path, "line", 3) == [0, 0, 0]


def test_debug_information_may_lie_in_a_file_of_its_own(built, tmp_path):
    program = built("lines", "-O0 -g")
    run("objcopy", "--only-keep-debug", program, "lines.debug", cwd=tmp_path)
    run("objcopy", "--strip-all", "--add-gnu-debuglink=lines.debug", program, "lines", cwd=tmp_path)
    assert column(paths_of(tmp_path / "lines")["lines"], "line", 1) == [line_in("inlined")]


def test_exported_names_need_no_libbacktrace(built, probe):
    program = built("lines", "-O2 -g -rdynamic")
    for path in [paths_of(program)["names"], paths_of(program, LD_LIBRARY_PATH=probe / "plain")["lines"]]:
        assert column(path, "function", 3) == ["", "model::exported(int)", "main"]
        assert set(column(path, "line")) == {0}


# Without optimization every frame is found by its frame pointer, and with it hardly any.
@pytest.fixture(params=["-O0", "-O2"])
def shapes(built, request):
    return built("shapes", request.param)


@pytest.mark.parametrize(
    "case", ["many_hints", "alloca", "aligned_alloca", "threads", "fibers", "forks", "cap"]
)
def test_a_shape_of_stack(shapes, case):
    run(shapes, case)


def test_two_sites_with_one_stack_pointer_and_hint_stay_apart(shapes):
    paths = paths_of(shapes, "two_sites")
    for side in ["left", "right"]:
        assert column(paths[side], "function")[1] == f"(anonymous namespace)::{side}()"


def test_a_deep_stack_keeps_its_innermost_frames(shapes):
    paths = paths_of(shapes, "recursion")
    assert [(len(path["frames"]), path["cut"]) for path in paths.values()] == [(128, 0), *[(128, 1)] * 3]
    assert paths["deep"]["address"] == paths["deeper"]["address"]


def test_stacks_are_taken_while_threads_and_the_process_end(shapes):
    functions = column(paths_of(shapes, "endings")["at_exit"], "function")
    assert any(function.endswith("exit") for function in functions)


def test_a_stack_leads_through_a_signal(shapes):
    paths = paths_of(shapes, "signals")
    for side in ["left", "right"]:
        assert f"(anonymous namespace)::raise_{side}()" in column(paths[side], "function")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the generated code is for x86-64")
def test_generated_code_ends_the_stack(shapes):
    path = paths_of(shapes, "generated_code")["jit"]
    assert column(path, "function") == [f"(anonymous namespace)::{name}()" for name in ["leaf", "left"]]


@pytest.fixture(params=["sha1", "none"])
def script(built, tmp_path, request):
    """Runs native_libraries.cpp in a folder with a.so and b.so, which have build ids or don't."""
    flags = f"-O2 -g -fPIC -shared -Wl,--build-id={request.param}"
    shutil.copy2(built("plugin", flags), tmp_path / "a.so")
    shutil.copy2(built("plugin", f"{flags} -DSECOND"), tmp_path / "b.so")
    return lambda words: paths_of(built("libraries", "-O0"), *words.split(), cwd=tmp_path)


def innermost(path):
    frame = path["frames"][0]
    assert Path(frame["binary"]).is_absolute() and frame["offset"] > 0
    return Path(frame["binary"]).name, frame["function"], frame["line"]


FIRST = ("a.so", "plugin_a", 101)
SECOND = ("b.so", "plugin_b", 201)
UNKNOWN = ("a.so", "", 0)


def test_another_library_at_the_same_address_is_told_apart(script):
    paths = script("open ./a.so take a close open ./b.so take b close print a print b")
    assert [innermost(paths["a"]), innermost(paths["b"])] == [FIRST, SECOND]
    if paths["./a.so"]["address"] != paths["./b.so"]["address"]:
        pytest.skip("the system chose another address")


def test_a_library_that_is_loaded_again_has_the_same_paths(script):
    paths = script("open ./a.so take a close open ./b.so open ./a.so take again print a print again")
    assert paths["a"]["address"] == paths["again"]["address"]


def test_a_library_may_be_loaded_after_the_first_report(script):
    assert innermost(script("open ./a.so take a print a open ./b.so take b print b")["b"]) == SECOND


def test_an_unloaded_library_has_its_exported_names(script):
    assert innermost(script("open ./a.so take a close name a")["a"]) == ("a.so", "plugin_a", 0)


def test_a_relative_path_survives_a_change_of_folder(script):
    assert innermost(script("open ./a.so chdir / take a print a")["a"]) == FIRST


@pytest.mark.parametrize(
    "words",
    [
        "take a remove a.so",
        "take a rename b.so a.so",
        "rename b.so a.so take a",
        "take a close overwrite b.so a.so",
        "take a close overwrite /dev/null a.so",
        "take a close name a rename b.so a.so",
    ],
)
def test_a_file_that_was_replaced_gives_no_lines(script, words):
    assert innermost(script(f"open ./a.so {words} print a")["a"]) == UNKNOWN


def test_a_rebuilt_library_is_another_binary(script):
    paths = script(
        "open ./a.so take old print old close overwrite b.so a.so open ./a.so take new print new print old"
    )
    assert [innermost(paths["old"]), innermost(paths["new"])] == [FIRST, ("a.so", "plugin_b", 201)]


def test_a_path_ends_before_the_given_binary(script):
    paths = script(
        "open ./a.so take all take to_program take to_plugin print all print to_program print to_plugin"
    )
    assert column(paths["all"], "function", 3) == ["plugin_a", "enter", "main"]
    assert column(paths["to_program"], "function") == ["plugin_a", "enter"]
    assert paths["to_plugin"]["frames"] == []
