"""The reader of Python frames in src/library/stacks, under each interpreter that .ci/toolchains installs."""

import re

import pytest

from tools import ROOT, WARNINGS, made_once, run, toolchain

KNOWN = ["3.10", "3.11", "3.12", "3.13", "3.14"]
CASES = [
    "kinds_of_frames",
    "frames_that_have_not_begun",
    "line_tables",
    "names",
    "one_place_for_each_call",
    "reused_addresses",
    "deep_stacks",
    "the_cap",
    "threads_and_forks",
    "backward_callers",
    "backward_among_threads",
]
PROGRAMS = ROOT / "tests" / "programs"
COMPILE = ["g++", "-std=c++17", *WARNINGS, "-pthread"]


@pytest.fixture(scope="session")
def built(shared):
    def build(folder):
        sources = [*(ROOT / "src/library/stacks").glob("python_*.cpp"), PROGRAMS / "python_probe.cpp"]
        run(*COMPILE, "-O2", "-shared", "-fPIC", *sources, "-o", folder / "probe.so", "-ldl")
        run(*COMPILE, PROGRAMS / "python_host.cpp", "-o", folder / "host", "-ldl")

    return made_once(shared / "python-probe", build)


def run_case(built, version, case, *options):
    python = toolchain(f"python-{version}") / "bin" / "python"
    return run(
        python, "-I", *options, ROOT / "tests/python/scripts/python_stacks.py", built / "probe.so", case
    )


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("version", KNOWN)
def test_the_frames_are_those_of_python(built, version, case):
    run_case(built, version, case)


@pytest.mark.parametrize("version", KNOWN[1:])
def test_code_without_columns_has_its_lines(built, version):
    run_case(built, version, "kinds_of_frames", "-Xno_debug_ranges")


@pytest.mark.parametrize("version", KNOWN)
def test_threads_may_go_on_reading_while_python_ends(built, version):
    """In development mode Python overwrites what it frees."""
    assert "frames at exit: 0" in run_case(built, version, "the_end_of_python", "-Xdev")


@pytest.mark.parametrize("version", ["3.9", "3.14t"])
def test_an_unknown_interpreter_gets_one_sentence(built, version):
    said = run_case(built, version, "unknown_interpreter")
    assert re.fullmatch(
        rf"Python frames aren't shown: this is Python {version.rstrip('t')}\.\d+, .*GIL\.\n", said
    )


@pytest.mark.parametrize("version", KNOWN)
def test_a_program_may_load_restart_and_unload_python(built, version):
    home = toolchain(f"python-{version}")
    library = home / "lib" / f"libpython{version}.so"
    scripts = ["x = 0" + "\n" * gap + "print('line', probe(), flush=True)" for gap in (4, 5)]
    assert run(built / "host", built / "probe.so", library, *scripts, PYTHONHOME=home).splitlines() == [
        "absent -1 ''",
        f"loaded -1 '{library}'",
        "problem ''",
        *["line 5", "idle -1", "finalized -1"],
        *["line 6", "idle -1", "finalized -1"],
        "closed -1",
    ]


@pytest.mark.parametrize(
    ("function", "version", "name"),
    [
        ("Py_GetVersion", "3.15.0", "Python 3.15.0"),
        ("Py_GetVersion", "3.12.0rc1", "Python 3.12.0rc1"),
        ("Py_GetVersion", "3.12.1", "Python 3.12.1"),
        ("Py_GetVersion", "3.13.9", "Python 3.13.9"),
        ("PyPy_GetVersion", "3.11.9", "PyPy"),
    ],
)
def test_nothing_of_an_unknown_interpreter_is_called(built, tmp_path, function, version, name):
    """Its symbols are all data, and all zeros."""
    symbols = """
        _PyRuntime PyType_Type PyCode_Type PyUnicode_Type PyBytes_Type Py_IsInitialized
        PyGILState_GetThisThreadState PyInterpreterState_Main PyInterpreterState_ThreadHead
    """
    source, library = tmp_path / "python.c", tmp_path / "libpython3.so"
    source.write_text(
        f'const char* {function}(void) {{ return "{version} (main)"; }}'
        + "".join(f"char {symbol}[1024];" for symbol in symbols.split())
    )
    run("gcc", "-shared", "-fPIC", source, "-o", library)
    assert f"this is {name}, and" in run(built / "host", built / "probe.so", library)
