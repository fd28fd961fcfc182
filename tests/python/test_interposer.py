"""`cuctx run` in front of a stand-in driver. See test_run.py for the real one."""

import json
import os
import sys

import pytest
from watched import SCRIPTS

from tools import ROOT, WARNINGS, run, toolchain

LOOP = """
    def step(bad):
        launch(store)
        launch(store, FAULT if bad else 1)
        launch(store)
    store = kernel()
    for index in range(300):
        step(index == 211)
    wait()
"""


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_the_line_and_its_occurrence(watched, version):
    w = watched.script(LOOP, toolchain(f"python-{version}") / "bin" / "python")
    assert (w.blame["verdict"], w.launch["kernel"], w.launch["occurrence"]) == ("exact", "store", 212)
    assert w.own_lines() == [4, 8]
    assert w.report["noticed"]["stack"][-1]["line"] == 9
    assert "its 212th launch from" in w.output
    assert "launch(store, FAULT if bad else 1)" in w.output


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize("depth", [0, 140])
def test_new_code_at_an_old_address_has_its_own_place(watched, version, depth):
    w = watched.script(
        f"""
        def deep(depth, *source):
            return deep(depth - 1, *source) if depth else exec(compile(*source, "exec"))
        store = kernel()
        for n in range(10, 60):
            grids = 1, 1, FAULT if n == 59 else 1
            deep({depth}, "\\n" * n + "for grid in grids: launch(store, grid)", f"made{{n}}")
        wait()
        """,
        toolchain(f"python-{version}") / "bin" / "python",
    )
    assert [w.launch["stack"][1]["file"], w.launch["stack"][1]["line"], w.launch["occurrence"]] == [
        "made59",
        60,
        3,
    ]


@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_a_restarted_python_has_its_own_lines(watched, tmp_path, version):
    """Two calls precede the first script, and two follow each. cuctx seeks Python every 0.1 s."""
    (tmp_path / "probe.c").write_text("""
        int cuModuleGetFunction(), cuLaunchKernel(), usleep();
        const char* probe_binary(void) { return usleep(150000), "any"; }
        const char* probe_problem(void) { return ""; }
        int probe_line(void) {
          static int calls;
          void* kernel;
          if (++calls <= 2 || cuModuleGetFunction(&kernel, "", "store") != 0) return 0;
          return cuLaunchKernel(kernel, calls == 15 ? 13 : 1, 1, 1, 1, 1, 1, 0, 0L, 0L, 0L);
        }""")
    run("gcc", "-std=c11", "-shared", "-fPIC", "probe.c", watched.driver, "-o", "probe.so", cwd=tmp_path)
    run("g++", ROOT / "tests" / "programs" / "python_host.cpp", "-o", tmp_path / "host", "-ldl")
    home = toolchain(f"python-{version}")
    scripts = [
        "import atexit; probe(); atexit._clear()" + "\n" * gap + "for _ in range(2): probe()"
        for gap in (4, 5, 6)
    ]
    watched.run("./host", "./probe.so", home / "lib" / f"libpython{version}.so", *scripts, PYTHONHOME=home)
    assert [frame["line"] for frame in watched.launch["stack"] if frame["language"] == "python"] == [7]


def test_an_unknown_interpreter_gets_one_note(watched):
    w = watched.script(LOOP, toolchain("python-3.9") / "bin" / "python")
    assert w.blame["verdict"] == "exact"
    assert not w.launch.keys() & {"stack", "occurrence"}
    assert w.output.count("Python frames aren't shown") == 1


def test_a_package_is_folded_but_for_its_call_of_the_framework(watched):
    watched.write("site-packages/torch/__init__.py", "")
    watched.write("site-packages/torch/nn.py", "def run(x):\n    launch(kernel(), x)\n")
    watched.write(
        "site-packages/models.py",
        """
        import torch.nn
        exec("def made(x): torch.nn.run(x)")
        def layer(x): made(x)
        def model(x): layer(x)
        """,
    )
    (watched.folder / "site-packages" / "stand_in.py").symlink_to(SCRIPTS / "stand_in.py")
    w = watched.script(
        "import models\nmodels.model(FAULT); wait()", PYTHONPATH=watched.folder / "site-packages"
    )
    owners = [frame.get("library") for frame in w.launch["stack"]]
    assert owners == ["stand_in", "torch", "models", "models", "models", None]
    assert (w.launch["file"], w.launch["line"]) == (str(w.folder / "program.py"), 3)
    assert "def layer(x): made(x)" in w.output
    assert "… 1 frame in models" in w.output


def test_a_first_call_through_a_library_counts(watched):
    watched.write("site-packages/jit.py", "def compile_and_run(*given):\n    driver.cuLaunchKernel(*given)\n")
    w = watched.script("""
        import jit
        store = kernel()
        for step, call in enumerate([jit.compile_and_run] + 5 * [driver.cuLaunchKernel]):
            call(store, FAULT if step == 3 else 1, 1, 1, 1, 1, 1, 0, None, None, None)
        wait()
    """)
    assert w.launch["occurrence"] == 4


@pytest.mark.parametrize("steps", ["launch(kernel(), FAULT); edit()", "edit(); launch(kernel(), FAULT)"])
def test_an_edited_file_gives_no_source(watched, steps):
    w = watched.script(f"""
        import os, time
        def edit(): time.sleep(1.1); os.utime(__file__)
        {steps}; wait()
    """)
    assert w.own_lines() == [4]
    assert "source" not in w.launch["stack"][-1]


@pytest.mark.parametrize("version", ["3.10", "3.12"])
def test_a_launch_in_the_condition_of_a_loop(watched, version):
    script = """
        grids = [1, 1, FAULT, 1, 1]
        while grids and not launch(kernel(), grids.pop()):
            pass
        wait()
    """
    assert watched.script(script, toolchain(f"python-{version}") / "bin" / "python").launch["occurrence"] == 3


@pytest.mark.parametrize("version", ["3.10", "3.12"])
def test_a_loop_that_is_entered_again(watched, version):
    script = """
        for grids in [1, 1, 1], [1, 1, 1], [1, FAULT, 1]:
            while grids and not launch(kernel(), grids.pop()):
                pass
        wait()
    """
    assert watched.script(script, toolchain(f"python-{version}") / "bin" / "python").launch["occurrence"] == 8


@pytest.mark.parametrize("version", ["3.10", "3.12"])
def test_two_calls_in_one_expression_are_counted_apart(watched, version):
    script = """
        def chain(grid): launch(kernel(), grid); return chain
        chain(1)(FAULT); wait()
    """
    assert watched.script(script, toolchain(f"python-{version}") / "bin" / "python").launch["occurrence"] == 1


@pytest.mark.parametrize(("line", "owner"), [("sys.exit(main())", "Python"), ("main()", None)])
def test_of_the_scripts_in_bin_only_a_packages_command_is_folded(watched, line, owner):
    watched.write("site-packages/app.py", "def main(): launch(kernel(), FAULT); wait()")
    w = watched.run(sys.executable, watched.write("bin/train", f"import sys; from app import main\n{line}"))
    assert w.launch["stack"][-1].get("library") == owner


def test_a_folder_whose_name_is_not_utf8(watched):
    w = watched.run(sys.executable, watched.write(os.fsdecode(b"jos\xe9/program.py"), LOOP))
    assert w.launch["stack"][-1]["source"] == "step(index == 211)"


def test_the_source_of_a_notebooks_cell(watched):
    w = watched.script("""
        import cuctx, linecache
        cell = "store = kernel()\\nlaunch(store, FAULT)  # in a cell\\n"
        linecache.cache["<cell 3>"] = (len(cell), None, cell.splitlines(True), "<cell 3>")
        with cuctx.watch() as watch:
            exec(compile(cell, "<cell 3>", "exec"))
        print(watch.active, cuctx.find_fault()["blame"]["launches"][0]["stack"][1]["source"])
    """)
    assert "False launch(store, FAULT)  # in a cell" in w.output


def test_the_test_that_launched_it(watched):
    path = watched.write(
        "test_it.py",
        """
        import pytest
        @pytest.mark.parametrize("grid", [1, FAULT, 2])
        def test_launch(grid): launch(kernel(), grid)
        def test_innocent(): assert wait() == 0
        """,
    )
    w = watched.run(sys.executable, "-m", "pytest", path, code=1)
    assert w.launch["test"] == "test_it.py::test_launch[13]"
    assert "in the test test_it.py::test_launch[13]" in w.output


@pytest.fixture
def generated(watched):
    generated = watched.write(
        "cache/module.py",
        """
        # Topologically Sorted Source Nodes: [h], Original ATen: [aten.embedding, aten.add]
        source = '''
        def fused_0(ids):
        '''
        def call(): launch(kernel("fused_0"), FAULT)
        """,
    )
    generated.write_text("# AOT ID: ['0_inference']\n" + generated.read_text())
    return generated


@pytest.mark.parametrize(
    ("call", "lines"),
    [
        ("compiled(lambda: call())", [7]),
        ("compiled(broken)", [7]),
        ("compiled(outer)", [6, 7]),
        ("broken()", [4, 5, 7]),
    ],
)
def test_what_torch_compile_rewrote_is_folded(watched, generated, call, lines):
    watched.write("site-packages/torch/__init__.py", "")
    watched.write("site-packages/torch/_dynamo/eval_frame.py", "def compiled(function): function()")
    w = watched.script(f"""
        from cache.module import call
        from torch._dynamo.eval_frame import compiled
        def torch_dynamo_resume_in_broken_at_5(): call()
        def broken(): torch_dynamo_resume_in_broken_at_5()
        def outer(): broken()
        {call}; wait()
        """)
    assert [
        frame["line"]
        for frame in w.launch["stack"]
        if frame["file"].endswith("program.py") and "library" not in frame
    ] == lines


def test_the_source_that_torch_compile_wrote(watched, generated):
    w = watched.script("from cache.module import call\ncall(); wait()")
    assert w.launch["generated_source"] == {
        "file": str(generated),
        "line": 5,
        "operators": "aten.embedding, aten.add",
    }
    assert f"{generated}:5" in w.output


TYPED = "_Z5storePKflfjb6__halfSt5arrayIPcLm2EE3Boxd"
TYPED_VALUES = """
    values = [c_void_p(0), c_long(-5), c_float(0.1), c_uint(2**32 - 1), c_bool(True), c_ushort(0xC100),
              (c_void_p * 2)(16, 32), (c_char * 24)(), c_double(2.5)]
"""
TYPED_SIZES = "8 8 4 4 1 2 16 24 8"
TYPED_SHOWN = ["0x0", -5, 0.1, 2**32 - 1, True, -2.5, "0x10", "0x20", None, 2.5]


@pytest.mark.parametrize("age", ["new", "old"])
def test_arguments_have_the_types_of_the_signature(watched, drivers, age):
    w = watched.script(
        f"{TYPED_VALUES}    launch(kernel('{TYPED}', '{TYPED_SIZES}'), FAULT, *values); wait()",
        LD_LIBRARY_PATH=drivers / age,
    )
    assert (w.launch["kernel"], w.values()) == ("store", TYPED_SHOWN)
    assert [argument["name"] for argument in w.launch["arguments"]][5:9] == ["#6", "#7.0", "#7.1", "#8"]


def test_arguments_in_one_buffer(watched):
    w = watched.script(f"""{TYPED_VALUES}
    class Buffer(Structure): _fields_ = [(f"f{{i}}", type(value)) for i, value in enumerate(values)]
    buffer = Buffer(*values[:7], b"", values[8]); size = c_size_t(sizeof(buffer))
    extra = (c_void_p * 5)(1, addressof(buffer), 2, addressof(size), 0)
    launch(kernel('{TYPED}', '{TYPED_SIZES}'), FAULT, extra=extra); wait()
    """)
    assert w.values() == TYPED_SHOWN


@pytest.mark.parametrize("name", ["store", "_Z5storeff", "_ZN8__main__5storeB2v1E5Arrayi"])
def test_arguments_with_no_types_that_can_be_trusted(watched, name):
    w = watched.script(f"""
        values = [c_void_p(0x7F0000001000), c_int(-3), c_float(1), c_long(2**36)]
        launch(kernel("{name}", "8 4 4 8"), FAULT, *values); wait()
    """)
    assert w.values() == ["0x7f0000001000", -3, "bits 0x3f800000", 2**36]


@pytest.mark.parametrize("age", ["new", "old"])
def test_an_empty_pack_is_no_parameter(watched, drivers, age):
    w = watched.script(
        "launch(kernel('_Z1kIJEEviDpT_Pf', '4 8'), FAULT, c_int(7), c_void_p(16)); wait()",
        LD_LIBRARY_PATH=drivers / age,
    )
    assert w.values() == [7, "0x10"]


def test_a_reused_handle_is_read_anew(watched):
    w = watched.script("""
        launch(kernel("first", "8 8 8"), 1, c_long(1), c_long(2), c_long(3))
        launch(kernel("store", "8 8 8"), 1, c_long(1), c_long(2), c_long(3))
        launch(kernel("store", "4"), FAULT, c_int(4)); wait()
    """)
    assert (w.launch["kernel"], w.values()) == ("store", [4])


def test_the_rules_read_the_arguments(watched):
    w = watched.script(
        "on_host = c_float()\nlaunch(kernel('_Z5storePf', '8'), FAULT, pointer(on_host)); wait()"
    )
    assert [(hint["id"], hint["confidence"]) for hint in w.report["hints"]] == [("host-pointer", "likely")]


def test_a_refused_launch_has_its_line_and_arguments(watched):
    w = watched.script("print('status', launch(kernel('_Z5storei', '4'), 1, c_int(7), y=65536))")
    assert (w.blame["verdict"], w.own_lines(), w.values()) == ("call", [2], [7])
    assert "status 1" in w.output


@pytest.mark.parametrize(
    ("function", "stream"),
    [
        ("driver.cuLaunchKernel_ptsz", "0x2"),
        ("CDLL('libcuda.so').cuLaunchKernel", "0x1"),
        ("look_up('cuLaunchKernel', 4000)", "0x1"),
        ("look_up('cuLaunchKernel', 13000, flags=2)", "0x2"),
        ("look_up('cuLaunchKernel', 11080, by=driver.cuGetProcAddress)", "0x1"),
        ("look_up('cuLaunchKernel', 12000, by=look_up('cuGetProcAddress', 12000))", "0x1"),
        ("[look_up('cuLaunchKernel', 12000) for _ in range(5000)][-1]", "0x1"),
    ],
)
def test_each_way_to_a_function(watched, function, stream):
    w = watched.script(f"launch(kernel(), FAULT, by={function}); wait()")
    assert (w.blame["verdict"], w.launch["stream"]) == ("exact", stream)
    assert "cuctx:" not in w.output


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("driver.cuStreamRunProgram(FAULT)", "cuStreamRunProgram"),
        ("look_up('cuStreamRunProgram', 99000)(FAULT)", "cuStreamRunProgram"),
        ("driver.cuLaunchKernel_v2(FAULT)", "cuLaunchKernel"),
        ("look_up('cuLaunchKernel', 99000)(FAULT)", "cuLaunchKernel"),
        ("driver.cuMemcpyWithAttributesAsync(None, None, c_size_t(FAULT), None, None)", None),
    ],
)
def test_other_work_shifts_no_blame(watched, call, name):
    w = watched.script(f"other = kernel('other'); launch(kernel()); {call}; launch(other); wait()")
    assert w.blame["verdict"] != "exact"
    assert [launch["kernel"] for launch in w.blame["launches"]] == ([name] if name else [])


@pytest.mark.parametrize(("between", "verdict"), [("pass", "candidates"), ("wait()", "exact")])
def test_an_unknown_call_is_a_candidate_until_a_synchronization(watched, between, verdict):
    w = watched.script(f"""
        for _ in range(5000): driver.cuStreamRunProgram(1)
        {between}
        launch(kernel(), FAULT); wait()
    """)
    assert (w.blame["verdict"], w.launch["kernel"]) == (verdict, "store")


def test_all_else_is_forwarded_untouched(watched):
    script = watched.write(
        "program.py",
        """
        given = [c_long(-(n << 40)) for n in range(18)]
        given[1], given[8] = c_double(1.5), c_float(2.5)
        statuses = driver.cuPrintArguments(*given), look_up("cuPrintArguments", 99000)(*given)
        print(statuses, hasattr(driver, "cuGraphLaunch"), c_int.in_dll(driver, "cudbgVersion"))
        """,
    )
    plain = run(sys.executable, script, **watched.variables)
    assert "(801, 801) False c_int(7)" in plain
    assert watched.run(sys.executable, script).output == plain


@pytest.mark.parametrize("nested", [False, True])
def test_children_are_watched(watched, nested):
    inner = [watched.command, "run", "--"] if nested else ["sh", "-c", '"$@"; true', "sh"]
    w = watched.run(*inner, sys.executable, watched.write("program.py", LOOP))
    assert w.launch["occurrence"] == 212


def test_a_fault_that_no_call_returns_is_reported_at_exit(watched):
    assert "by the end of the program" in watched.script("launch(kernel(), FAULT)").output


@pytest.mark.parametrize("how", ["path", "variable"])
def test_a_driver_that_is_loaded_past_the_front_gets_one_line(watched, how):
    if how == "path":
        command = [sys.executable, "-c", f"import ctypes; ctypes.CDLL('{watched.driver}').cuInit(0)"]
    else:
        command = ["env", f"LD_LIBRARY_PATH={watched.driver.parent}", sys.executable, "-c", "import stand_in"]
    (line,) = watched.run(*command).output.splitlines()
    assert line.startswith(f"cuctx: kernels won't be watched: the program has loaded {watched.driver}")


def test_a_driver_that_is_also_opened_by_its_path_weakens_the_verdict(watched):
    w = watched.script(f"""
        behind = CDLL("{watched.driver}").cuLaunchKernel
        store, other = kernel(), kernel("other")
        launch(store); launch(store, FAULT, by=behind); launch(other); wait()
    """)
    assert w.output.count("cuctx: some work isn't watched") == 1
    assert w.blame["verdict"] == "candidates"
    assert "load the driver only as `libcuda.so.1`" in w.report["next_steps"][0]


def test_an_old_driver_is_left_alone(watched):
    w = watched.script(LOOP, DRIVER_VERSION=11080)
    assert (
        w.output
        == "cuctx: kernels won't be watched: that needs a driver for CUDA 12 or later, from release 525\n"
    )


@pytest.mark.parametrize("cache", ["a:b", "file/below", "shared"])
def test_a_cache_that_cant_be_used_is_passed_over(watched, tmp_path, cache):
    (tmp_path / "file").touch()
    (tmp_path / "shared" / "cuctx").mkdir(parents=True)
    os.chmod(tmp_path / "shared" / "cuctx", 0o777)
    w = watched.run("printenv", "LD_LIBRARY_PATH", XDG_CACHE_HOME=tmp_path / cache, HOME=tmp_path)
    assert w.output.startswith(f"{tmp_path}/.cache/cuctx/")


def test_a_launch_with_the_gil_waits_for_no_lock_of_the_loader(watched):
    w = watched.script("""
        import threading, time
        store, is_inside, may_leave = kernel(), threading.Event(), threading.Event()
        with_gil = PyDLL("libcuda.so.1").cuLaunchKernel
        launch(store)
        visit = CFUNCTYPE(c_int)(lambda: is_inside.set() or may_leave.wait())
        threading.Thread(target=CDLL(None).dl_iterate_phdr, args=(visit, None)).start()
        is_inside.wait(); launch(store, FAULT, by=with_gil); may_leave.set()
        while threading.active_count() > 1: time.sleep(0.01)
        wait()
    """)
    assert w.own_lines() == [8]


EXTENSION = """
extern "C" int cuLaunchKernel(void*, int, int, int, int, int, int, int, void*, void*, void*);
extern "C" void step(void* store, int grid) {
  cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  cuLaunchKernel(store, grid, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
}
"""


@pytest.mark.parametrize("loader", ["CDLL", "PyDLL"])
@pytest.mark.parametrize(
    ("flag", "place", "occurrence"), [("-g", "step.cpp:5", 5), ("-g0", "program.py:3", 10)]
)
def test_the_occurrence_is_of_the_frames_that_are_shown(watched, loader, flag, place, occurrence):
    (watched.folder / "step.cpp").write_text(EXTENSION)
    run("g++", flag, "-shared", "-fPIC", "step.cpp", watched.driver, "-o", "step.so", cwd=watched.folder)
    w = watched.script(f"""
        store, extension = kernel(), {loader}("./step.so")
        for index in range(9): extension.step(store, FAULT if index == 4 else 1)
        wait()
    """)
    assert f"{w.launch['file']}:{w.launch['line']}" == str(watched.folder / place)
    assert w.launch["occurrence"] == occurrence


@pytest.mark.parametrize(("steps", "occurrence"), [(5, 10), (9, None)])
def test_calls_with_no_lines_in_an_extension_that_has_some(watched, steps, occurrence):
    (watched.folder / "step.cpp").write_text(EXTENSION)
    (watched.folder / "other.cpp").write_text("void other() {}")
    run("g++", "-g", "-fPIC", "-c", "other.cpp", cwd=watched.folder)
    run("g++", "-shared", "-fPIC", "step.cpp", "other.o", watched.driver, "-o", "step.so", cwd=watched.folder)
    w = watched.script(f"""
        store, extension = kernel(), CDLL("./step.so")
        for index in range({steps}): extension.step(store, FAULT if index == 4 else 1)
        wait()
    """)
    assert (w.launch["line"], w.launch.get("occurrence")) == (3, occurrence)


OWN_OPERATORS = """
#include <cstdlib>
void* operator new(std::size_t size) { return std::malloc(size); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t) noexcept { std::free(block); }
"""


def test_a_program_with_its_own_operator_new_and_a_sanitizer(watched):
    (watched.folder / "main.cpp").write_text(OWN_OPERATORS + NATIVE)
    run("g++", "-fsanitize=address", "main.cpp", watched.driver, cwd=watched.folder)
    # As in .ci/sanitize, the sanitizer needs fixed addresses where the system allows them.
    fixed = 'setarch -R true 2>/dev/null && exec setarch -R "$0"; exec "$0"'
    assert (
        watched.run("sh", "-c", fixed, "./a.out", ASAN_OPTIONS="detect_leaks=0").launch["kernel"] == "store"
    )


@pytest.mark.parametrize("case", ["errors", "fiber", "small_stack", "new_handler"])
def test_what_a_program_may_count_on(watched, case):
    source = ROOT / "tests" / "programs" / "driver_user.cpp"
    # The driver comes first, so the program's symbols are looked up in cuctx before the C++ library.
    run("g++", *WARNINGS, "-shared", "-fPIC", source, "-o", "libuser.so", cwd=watched.folder)
    run("gcc", "-Wl,--no-as-needed", watched.driver, "./libuser.so", "-o", "user", cwd=watched.folder)
    run("./user", case, cwd=watched.folder, **watched.variables)
    watched.run("./user", case)


NATIVE = """
extern "C" int cuModuleGetFunction(void**, const char*, const char*);
extern "C" int cuLaunchKernel(void*, int, int, int, int, int, int, int, void*, void*, void*);
extern "C" int cuCtxSynchronize();
int main() {
  void* store;
  cuModuleGetFunction(&store, "", "store");
#pragma GCC unroll 8
  for (int step = 0; step < 6; ++step)
    cuLaunchKernel(store, step == 3 ? 13 : 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);  // line 10
  return cuCtxSynchronize() != 700;
}
"""


@pytest.mark.parametrize("flags", ["-g -O0", "-g -O3", "-O0"])
def test_a_program_that_is_built_and_run_under_it(watched, tmp_path, flags):
    (tmp_path / "main.cpp").write_text(NATIVE)
    w = watched.run("sh", "-c", f'g++ {flags} main.cpp -L"${{LD_LIBRARY_PATH%%:*}}" -lcuda && ./a.out')
    frame = w.launch["stack"][0]
    assert (frame["language"], frame["function"], w.launch["occurrence"]) == ("native", "main", 4)
    if "-g" in flags:
        assert (frame["line"], frame["source"][-10:]) == (10, "// line 10")
    else:
        assert "a.out has no line information: build it with -g" in w.output


@pytest.mark.parametrize(
    ("loaded", "runtime", "is_too_new"),
    [
        ([], None, False),
        (["libcudart.so.11.0"], "11", False),
        (["libcudart.so.12.4.127"], "12.4", False),
        (["nvidia/cuda_runtime/lib/libcudart.so.12"], "12.6", False),
        (["libcudart-1a2b3c4d.so.13"], "13", True),
        (["libcudart.so.12", "libcudart.so.13"], None, True),
    ],
)
def test_the_runtime_is_the_one_that_the_program_loaded(watched, loaded, runtime, is_too_new):
    watched.write("nvidia/cuda_runtime/include/cuda_runtime_api.h", "#define CUDART_VERSION 12060")
    for name in loaded:
        run("gcc", "-shared", "-xc", "/dev/null", "-o", watched.write(name, ""))
    load = f"libraries = [CDLL('./' + name) for name in {loaded}]\n"
    watched.script(load + "launch(kernel(), FAULT); wait()")
    assert watched.report["environment"]["runtime"] == (runtime or "unknown")
    watched.script(load + "import cuctx, json; print(json.dumps(cuctx.audit().data))", DRIVER_VERSION=12080)
    audit = json.loads(watched.output)
    assert audit["machine"]["runtime_version"] == runtime
    levels = [hint["confidence"] for hint in audit["hints"] if hint["id"] == "driver-too-old"]
    assert levels == ["likely"] * is_too_new
