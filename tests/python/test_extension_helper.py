"""`cuctx.extension`, and the hook that it links in, with the stand-in driver."""

import re
import shutil
import sys
import textwrap

import pytest

from tools import HOST, ROOT, RUNTIME, TOOLKIT, fmt_flags, made_once, package_folder, run, toolchain

SOURCE = ROOT / "tests" / "programs" / "host_extension.cpp"
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
LAST_NOTE = "CUDA cannot be used again in this process"

# PyTorch's `load` needs its CUDA libraries. This one treats its flags in the same way.
LOAD = """
import os, shlex, subprocess
def load(name, sources, extra_cflags=(), extra_cuda_cflags=(), extra_ldflags=(), extra_include_paths=()):
    flags = " ".join([*(f"-I{shlex.quote(path)}" for path in extra_include_paths), *extra_cflags])
    with open("build.ninja", "w") as file:
        print("rule make", file=file)
        print(f"  command = c++ -std=c++17 -fPIC -shared {flags} $in", *extra_ldflags, "-o $out", file=file)
        print(f"build {name}.so: make", *sources, file=file)
    subprocess.run("ninja", check=True)
"""


def python(site, *parts, cwd=None, code=0, **variables):
    script = "import cuctx\nfrom setuptools import Extension, setup\n" + "".join(map(textwrap.dedent, parts))
    return run(sys.executable, "-c", script, cwd=cwd, code=code, PYTHONPATH=site, **variables)


def by_setup(site, folder, settings="", **variables):
    shutil.copy(SOURCE, folder)
    script = f"""
        made = cuctx.extension(Extension, "made", ["{SOURCE.name}"], language="c++", {settings})
        made.extra_compile_args += ["-std=c++17", "-O0", "-g0"]
        made.runtime_library_dirs += [flag[2:] for flag in made.extra_link_args if flag.startswith("-L")]
        setup(name="made", py_modules=[], ext_modules=[made], script_args=["-q", "build_ext", "--inplace"])
    """
    output = python(site, script, cwd=folder, **variables)
    (made,) = folder.glob("made*.so")
    made.rename(folder / "made.so")
    return output


def exports_of(library):
    return [line[19:] for line in run("nm", "-DC", "--defined-only", library).splitlines()]


def across(thrower, catcher):
    script = (
        f"import ctypes as c; print('code', c.CDLL('{catcher}').call_and_catch(c.CDLL('{thrower}').fail))"
    )
    output = run(sys.executable, "-c", script)
    assert "code 1\n" in output
    return output


@pytest.fixture(scope="session")
def first(shared, site):
    def build(folder):
        assert "cuctx:" not in by_setup(site, folder, 'define_macros=[("OWN_VALUE", "7")]')

    return made_once(shared / "first-extension", build) / "made.so"


@pytest.fixture(scope="session")
def second(shared, site):
    """With PyTorch's fmt, and the package in a folder whose name needs quotes."""

    def build(folder):
        moved = folder / "a site, it's"
        shutil.copytree(site / "cuctx", moved / "cuctx")
        script = f"""
            flags = ["-DOWN_VALUE=8", "-Wall", "-Werror", "-isystem", "{package_folder("torch")}/include"]
            linking = ["-Wl,-rpath,{TOOLKIT}/lib64", "-Wl,--no-undefined"]
            cuctx.extension(load, "made", ["{SOURCE}"], flags, extra_ldflags=linking)
            assert (len(flags), len(linking)) == (5, 2)
        """
        output = python(moved, LOAD, script, cwd=folder)
        assert re.findall("cuctx: .{20}", output) == ["cuctx: nvcc finds no header"]

    return made_once(shared / "second-extension", build) / "made.so"


def test_the_authors_flags_are_kept(first, second):
    script = f"import ctypes; print(*(ctypes.CDLL(path).own_value() for path in ['{first}', '{second}']))"
    assert run(sys.executable, "-c", script) == "7 8\n"


def test_all_launches_is_linked_prebuilt_and_exports_nothing(site, first, tmp_path):
    assert "cuctx:" not in by_setup(site, tmp_path, "all_launches=True")
    assert "__wrap_cudaLaunchKernel" in run("nm", tmp_path / "made.so")
    exports = [name for name in exports_of(tmp_path / "made.so") if not name.startswith("own_function")]
    assert not [name for name in exports if re.search("cuctx|library::|__wrap|backtrace", name)]
    across(tmp_path / "made.so", first)


def test_all_launches_gives_each_compiler_its_own_flags(site):
    python(
        site,
        """
        made = cuctx.extension(Extension, "a", ["a.cu"], extra_compile_args=["-O2"], all_launches=True)
        assert made.extra_compile_args == {
            "cxx": ["-O2", "-g", "-fno-optimize-sibling-calls"],
            "nvcc": ["-O2", "-Xcompiler=-g", "-Xcompiler=-fno-optimize-sibling-calls"],
        }
        """,
    )


def test_shared_lists_and_both_compilers_flags_stay_as_they_were(site):
    python(
        site,
        """
        given = dict(include_dirs=["own"], extra_objects=["own.o"], extra_link_args=["-s"], libraries=["fmt"])
        flags = {"cxx": ["-O3"], "nvcc": ["-DCUCTX_SEPARATE"]}
        for _ in range(2):
            made = cuctx.extension(Extension, "a", ["a.cu"], extra_compile_args=flags, **given)
            assert [len(each) for each in given.values()] == [1, 1, 1, 1]
            assert [getattr(made, name)[:1] for name in given] == list(given.values())
            assert made.extra_compile_args == {"cxx": ["-O3"], "nvcc": ["-DCUCTX_SEPARATE"]}
            assert cuctx.get_include() in made.include_dirs
            assert ("CUCTX_SEPARATE", "1") in made.define_macros
            assert "FMT_HEADER_ONLY" not in dict(made.define_macros)
        """,
    )


@pytest.mark.parametrize(
    ("source", "formats"),
    [
        ('#include <cuctx/cuctx.hpp>\n#include "plain.h"\n#include <vector>', False),
        ('CUCTX_CHECK_MSG(call(), "text");', True),
        ('auto text = cuctx::message("{}", 1);', True),
        ("#include <fmt/ranges.h>", True),
        ('# include "inner/near.h"', True),
        ("#include <listed.h>", True),
        ("#include <flagged.h>", True),
        ("#include CHOSEN", True),
        (None, True),
    ],
)
def test_only_sources_that_may_format_read_all_of_fmt(site, source, formats, tmp_path):
    formatter = "template <> struct fmt::formatter<own>;"
    files = {"a.cu": source, "plain.h": '#include "plain.h"', "inner/near.h": '#include "far.h"'}
    files |= {"inner/far.h": formatter, "listed/listed.h": formatter, "flagged/flagged.h": formatter}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        if text is not None:
            (tmp_path / name).write_text(text)
    script = f"""
        folders, flags = ["listed", cuctx.get_include()], ["-Iflagged"]
        made = cuctx.extension(Extension, "a", ["a.cu"], folders, extra_compile_args=flags)
        assert ("FMT_HEADER_ONLY" in dict(made.define_macros)) == {formats}
        def load_inline(cpp_sources, cuda_sources, extra_cflags, extra_include_paths,
                        extra_cuda_cflags=None, extra_ldflags=None):
            assert ("-DFMT_HEADER_ONLY=" in extra_cuda_cflags) == {formats}
        cuctx.extension(load_inline, ["int i;"], {source or "#include LATER"!r}, flags, folders)
    """
    python(site, script, cwd=tmp_path)


def test_nothing_of_cuctx_is_exported(first, second):
    for library in first, second:
        (own,) = [name for name in exports_of(library) if "cuctx" in name]
        assert own.startswith("own_function(")


@pytest.fixture(scope="session")
def header_only(shared):
    def build(folder):
        flags = ["-std=c++17", "-shared", "-fPIC", "-DTORCH_EXTENSION_NAME=made", "-DFMT_HEADER_ONLY"]
        run("g++", *flags, *HOST, SOURCE, *RUNTIME, "-o", folder / "made.so")

    return made_once(shared / "header-only-extension", build) / "made.so"


def test_header_only_exports_just_what_gcc_cannot_hide(header_only):
    """It ignores the visibility of an enum, and of the arguments of a member template."""
    names = [name for name in exports_of(header_only) if "cuctx" in name]
    assert [name for name in names if re.match(r"cuctx::\w+::detail::[\w:~]+\(", name)] == []
    assert [name for name in names if re.match(r"std::vector<cuctx::", name)] == []
    assert len(names) < 200


@pytest.mark.parametrize("flag", ["-DCUCTX_DISABLE", "-DCUCTX_FALLBACK", "-DCUCTX_DEBUG"])
def test_hidden_types_compile_with_each_flag(flag):
    flags = ["-std=c++17", "-fsyntax-only", "-DTORCH_EXTENSION_NAME=made", "-DCUCTX_SEPARATE", flag]
    run("g++", *flags, *HOST, SOURCE, ROOT / "tests" / "compile" / "everything.cu")


def test_libraries_share_their_exceptions_and_their_history(first, second, header_only):
    for pair in [(first, second), (header_only, first), (second, header_only)]:
        output = across(*pair)
        assert "in shard 3" in output
        assert "in the caller" in output
        assert "two histories" not in output


def test_the_prebuilt_code_calls_no_fmt(site):
    symbols = run("nm", "--extern-only", "--demangle", site / "cuctx" / "lib" / "libcuctx_extension.a")
    assert "cuctx::" in symbols
    assert "fmt::" not in symbols


@pytest.mark.parametrize("flag", ["CUCTX_DISABLE", "CUCTX_DUMP", "CUCTX_FALLBACK"])
def test_each_build_flag_links(site, flag, tmp_path):
    linking = ["-Wl,--no-undefined", f"-L{TOOLKIT}/lib64", "-lcudart"]
    compiling = [f"-D{flag}", f"-I{TOOLKIT}/include"]
    by_setup(site, tmp_path, f"extra_compile_args={compiling}, extra_link_args={linking}")
    output = across(tmp_path / "made.so", tmp_path / "made.so")
    assert ("in shard 3" in output) == (flag == "CUCTX_DUMP")
    assert ("follow_exceptions" in run("nm", tmp_path / "made.so")) == (flag == "CUCTX_DUMP")


def test_the_authors_version_script_takes_the_place_of_cuctxs(site, tmp_path):
    (tmp_path / "own.map").write_text("OWN { global: own_value; local: *; };")
    by_setup(site, tmp_path, 'extra_link_args=["-Wl,--version-script=own.map"]')
    assert exports_of(tmp_path / "made.so") == ["OWN", "own_value@@OWN"]


def test_the_other_string_abi_has_its_code_compiled_once(site, watched, tmp_path):
    settings = 'extra_compile_args=["-D_GLIBCXX_USE_CXX11_ABI=0"]'
    variables = {"XDG_CACHE_HOME": tmp_path / "a cache", "CXXFLAGS": "-O0"}
    assert "it has _GLIBCXX_USE_CXX11_ABI=1, and the extension 0" in by_setup(
        site, tmp_path, settings, **variables
    )
    assert "cuctx:" not in python(site, f"cuctx.extension(Extension, 'a', [], {settings})", **variables)
    assert "in shard 3" in across(tmp_path / "made.so", tmp_path / "made.so")
    program = watched.write("p.py", f"CDLL('{tmp_path}/made.so')\nlaunch(kernel(), FAULT)\ncheck(wait())")
    assert run(sys.executable, program, code=1, **watched.variables).count(LAST_NOTE) == 1
    assert watched.run(sys.executable, program, code=1).output.count(LAST_NOTE) == 1


def test_another_toolkit_has_its_code_compiled_once(site, tmp_path):
    variables = {"XDG_CACHE_HOME": tmp_path, "CXXFLAGS": "-O0", "CUDA_HOME": toolchain("cuda-12.1")}
    output = by_setup(site, tmp_path, f"include_dirs=['{fmt_flags('12.2.0')[1]}']", **variables)
    assert "and the toolkit is 12.1" in output
    assert "libcudart.so.12" in run("readelf", "--dynamic", tmp_path / "made.so")
    assert "in shard 3" in across(tmp_path / "made.so", tmp_path / "made.so")


def test_cuda_11_falls_back_visibly(site):
    folders = [str(folder) for folder in toolchain("cuda-11.8").glob("nvidia/*/include")]
    script = f"assert cuctx.extension(Extension, 'a', [], {folders}).extra_objects == []"
    assert "only the fallback is built" in python(site, script)


@pytest.mark.parametrize(
    ("call", "variables", "said"),
    [
        ("Extension('a', [])", {}, "load_inline itself, and then its arguments; it got a Extension"),
        ("lambda: 1", {}, "made a int"),
        ("load, 'a', [], '-O2'", {}, "extra_cflags takes a list"),
        ("load, 'a', [], ['-D', 'CUCTX_IMPLEMENTATION']", {}, "leave out -DCUCTX_IMPLEMENTATION"),
        ("Extension, 'a', []", {"CUDA_HOME": ROOT}, "set CUDA_HOME"),
        ("Extension, 'a', []", {"CXX": ROOT / "none"}, "can't be run"),
        ("load, 'a', [], ['-D_GLIBCXX_DEBUG']", {"XDG_CACHE_HOME": SOURCE}, "set XDG_CACHE_HOME"),
    ],
)
def test_refusals(site, call, variables, said):
    assert said in python(site, LOAD, f"cuctx.extension({call})", code=1, **variables).splitlines()[-1]


@pytest.fixture
def user(watched, first, second):
    """Runs a script that has loaded both extensions. It has the package only if it asks."""

    def start(text, version=None, code=0, package=False, under_run=False, **variables):
        program = watched.write("program.py", f"CDLL('{first}'); CDLL('{second}')\n" + textwrap.dedent(text))
        interpreter = toolchain(f"python-{version}") / "bin" / "python" if version else sys.executable
        if not package:
            variables["PYTHONPATH"] = ROOT / "tests" / "python" / "scripts"
        if under_run:
            return watched.run(interpreter, program, code=code, **variables).output
        return run("timeout", "60", interpreter, program, code=code, **watched.variables | variables)

    return start


@pytest.mark.parametrize("version", VERSIONS)
def test_a_caught_error_of_any_class_has_the_report(user, version):
    script = f"""
        import pickle, threading
        class Later(RuntimeError): pass
        class Own(RuntimeError):
            def __init__(self, text): super().__init__(text)
        def from_c(text): pythonapi.PyErr_SetString(py_object(RuntimeError), text.encode())
        def fail(make):
            try: raise make("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED")
            except RuntimeError as error: errors.append(error)
        launch(kernel(), FAULT), wait()
        errors = []
        for make in RuntimeError, NotImplementedError, Later, Own, from_c:
            thread = threading.Thread(target=fail, args=[make]); thread.start(); thread.join()
        assert len(errors) == 5
        for error in errors + pickle.loads(pickle.dumps(errors)):
            assert str(error).startswith("CUDA error: CUBLAS") and str(error).count("{LAST_NOTE}") == 1
            assert error.cuctx_report.text in str(error)
            assert error.cuctx_report.data["status"]["code"] == 700
            assert error.cuctx_report.data["noticed"]["file"] == __file__
        for other in RuntimeError("no such file"), RuntimeError(7), RuntimeError(), ValueError("CUDA error"):
            assert vars(other) == {{}}
        assert RuntimeError("CUDA error \\ud800").args == ("CUDA error \\ud800",)
        assert str(RuntimeError(f"CUDA failed: {{errors[0]}}")).count("{LAST_NOTE}") == 1
    """
    assert user(script, version) == ""


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.14"])
@pytest.mark.parametrize("beside", ["nothing", "install", "run"])
def test_an_uncaught_chain_shows_it_once(user, version, beside):
    script = f"""
        {"import cuctx; cuctx.install()" if beside == "install" else ""}
        launch(kernel(), FAULT)
        try: check(wait())
        finally: check(wait())
    """
    output = user(script, version, code=1, package=beside == "install", under_run=beside == "run")
    assert output.count("RuntimeError: CUDA error: status 700") == 2
    assert output.count(LAST_NOTE) == 1


def test_beside_the_package_the_report_is_the_packages(user):
    script = """
        import cuctx
        try:
            with cuctx.scope("train", step=3):
                launch(kernel(), FAULT), check(wait())
        except RuntimeError as error:
            assert cuctx.report_of(error) is error.cuctx_report
            print(error)
    """
    assert user(script, package=True).count("in train {step=3}") == 1


@pytest.mark.parametrize("version", ["3.9", *VERSIONS])
def test_a_correct_program_sees_no_change(user, version):
    script = """
        import sys, threading
        calls = []
        def deep(): deep()
        try: deep()
        except RecursionError as error: assert error.__context__ is None
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
        error = RuntimeError("CUDA error: out of memory")
        sys.setprofile(None)
        assert (calls, vars(error), error.args) == ([], {}, ("CUDA error: out of memory",))
        assert sys.excepthook is sys.__excepthook__ and sys.gettrace() is None
        assert not hasattr(sys, "monitoring") or not any(map(sys.monitoring.get_tool, range(6)))
        try: RuntimeError(wrong=1)
        except TypeError: print("done")
    """
    assert user(script, version) == "done\n"


@pytest.mark.parametrize(("value", "count"), [("off", 0), (" 0 ", 0), ("ON", 1), ("never", 1)])
def test_the_setting(user, value, count):
    script = "import cuctx; cuctx.current_state(); launch(kernel(), FAULT); check(wait())"
    output = user(script, code=1, package=True, CUCTX_ATTACH=value)
    assert output.count(LAST_NOTE) == count
    assert ("CUCTX_ATTACH" in output) == (value == "never")


@pytest.mark.parametrize(
    "load",
    [
        "thread = threading.Thread(target=CDLL, args=[path]); thread.start(); thread.join()",
        "CDLL(None).dlopen(path.encode(), 2); time.sleep(0)",
        "import _ctypes; _ctypes.dlclose(CDLL(path)._handle)",
    ],
    ids=["by another thread", "without the GIL", "and closed"],
)
def test_however_it_is_loaded(watched, first, load):
    script = f"import threading, time; path = '{first}'\n{load}\nlaunch(kernel(), FAULT); check(wait())"
    output = run(sys.executable, watched.write("program.py", script), code=1, **watched.variables)
    assert output.count(LAST_NOTE) == 1


def test_a_program_without_python_loads_it(first, tmp_path):
    (tmp_path / "p.c").write_text("int own_value(void);\nint main(void) { return own_value(); }\n")
    run("cc", tmp_path / "p.c", first, "-o", tmp_path / "p")
    run(tmp_path / "p", code=7)
