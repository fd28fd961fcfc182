"""`cuctx run` and `cuctx doctor` on other people's code, on a GPU."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tools import ROOT, package_folder, run

pytestmark = pytest.mark.usefixtures("gpu")
SCRIPTS = ROOT / "tests" / "python" / "scripts"
SCRIPT = SCRIPTS / "unmodified.py"
LOOP = ROOT / "tests" / "programs" / "unwrapped_loop.cu"


def line_of(mark, path=SCRIPT):
    (line,) = (n for n, text in enumerate(path.read_text().splitlines(), 1) if text.endswith(f" {mark}"))
    return line


@pytest.fixture
def watched(site, tmp_path):
    def output_of(*command):
        return run(
            site / "bin" / "cuctx",
            "run",
            "--report",
            tmp_path / "report.json",
            "--",
            sys.executable,
            *command,
            PYTHONPATH=site,
            CUCTX_HISTORY=8192,
            XLA_PYTHON_CLIENT_PREALLOCATE="false",
        )

    return output_of


@pytest.fixture
def blamed(watched, tmp_path):
    def launch_in(program, verdict="exact", script=SCRIPT):
        output = watched(script, program)
        assert "cuctx: " not in output
        assert "the program caught its error" in output
        # A refusal that the program handles stays quiet.
        assert len(re.findall("^(faulted|refused) ", output, re.MULTILINE)) == (verdict != "call")
        report = json.loads((tmp_path / "report.json").read_text())
        assert report["blame"]["verdict"] == verdict
        return report["blame"]["launches"][0], report

    return launch_in


def is_embedding(launch):
    return re.search("gather|indexSelect", launch["kernel"])


def test_an_ordinary_script(blamed):
    launch, report = blamed("serve")
    assert is_embedding(launch)
    assert [hint["id"] for hint in report["hints"]] == ["index-out-of-range", "device-assert"]
    assert (launch["file"], launch["line"], launch["occurrence"]) == (str(SCRIPT), line_of("# serve"), 122)
    assert 30000 in [argument["value"] for argument in launch["arguments"]]


def test_backward(blamed):
    launch, _ = blamed("backward")
    assert (launch["backward_node"], launch["line"], launch["occurrence"]) == (
        "GatherBackward0",
        line_of("# backward"),
        3,
    )


@pytest.mark.parametrize("program", ["compiled", "compiled_with_a_break"])
def test_a_compiled_function(blamed, program):
    launch, _ = blamed(program)
    assert (launch["line"], launch["occurrence"]) == (line_of(f"# {program}"), 3)
    source = launch["generated_source"]
    assert "aten.embedding" in source["operators"]
    with open(source["file"]) as generated:
        assert generated.readlines()[source["line"] - 1].startswith(f"def {launch['kernel']}(")


def test_a_broken_capture(watched, tmp_path):
    watched(SCRIPT, "broken_capture")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["hints"][0]["id"], report["noticed"]["line"]) == (
        "capture-violation",
        line_of("# broken_capture"),
    )


def test_the_profiler_works_beside_it(watched, blamed):
    def events(output):
        return re.search(r"events: (\d+)", output)[1]

    assert events(watched(SCRIPT, "profiled")) == events(run(sys.executable, SCRIPT, "profiled")) != "0"
    assert is_embedding(blamed("profiled")[0])


def test_it_sees_what_the_profiler_sees(watched):
    output = watched(SCRIPTS / "libraries.py")
    assert "CUDA error" not in output
    counts = json.loads(re.search("counts: (.*)", output)[1])
    assert {name: count["cuctx"] for name, count in counts.items()} == {
        name: count["profiler"] or None for name, count in counts.items()
    }


@pytest.mark.parametrize("package", ["cupy", "numba", "jax"])
def test_other_frameworks(blamed, package):
    package_folder(package)
    script = SCRIPTS / "frameworks.py"
    launch, _ = blamed(f"with_{package}", script=script)
    assert (launch["line"], launch["occurrence"]) == (line_of(f"# with_{package}", script), 4)


def test_a_watch_from_python(site):
    output = run(sys.executable, SCRIPT, "notebook", PYTHONPATH=site)
    assert "its 3rd launch from" in output
    assert re.search(r"<cell 1>:2 +rows = table\[ids \* step\]", output)


def test_cuda_may_start_before_pytorch_is_imported(watched):
    start = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)"
    output = watched("-c", f"{start}; print('libcupti' in open('/proc/self/maps').read()); import torch")
    assert output.strip() == "False"


@pytest.mark.parametrize("runtime", [13, 12, 11])
def test_a_program_in_cpp(site, tmp_path, runtime, request):
    if runtime == 13 and not os.environ.keys() & {"CUCTX_TEST_LOOPS", "CUCTX_TEST_TOOLCHAINS"}:
        loop = tmp_path / "loop"
        run("nvcc", "-g", "-O3", "-arch=compute_75", LOOP, "-o", loop)
    else:
        loop = request.getfixturevalue("loops") / f"loop_cuda{runtime}"
    assert "this can run here" in run(site / "cuctx" / "bin" / "cuctx", "doctor", loop)

    def report_of(*given):
        command = [site / "cuctx" / "bin" / "cuctx", "run", "--report", "r.json", "--", loop, *given]
        assert f"runtime {runtime}0" in run(*command, cwd=tmp_path)
        return json.loads((tmp_path / "r.json").read_text())

    def own_lines(launch):
        return [frame["line"] for frame in launch["stack"] if "library" not in frame]

    (launch,) = report_of()["blame"]["launches"]
    assert own_lines(launch) == [line_of("// the launch", LOOP), line_of("// the step", LOOP)]
    assert (launch["occurrence"], launch["arguments"][2]["value"]) == (4, 0.5)
    blame = report_of("graph")["blame"]
    assert own_lines(blame["launches"][0])[0] == line_of("// the launch", LOOP)
    assert own_lines(blame["replay"]) == [line_of("// the replay", LOOP)]
    assert report_of("host")["hints"][0]["id"] == "host-pointer"


def test_python_scopes_and_modules(blamed):
    launch, _ = blamed("serve_with_scopes")
    assert is_embedding(launch)
    assert [scope["name"] for scope in launch["scopes"]] == ["Embedding 0", "Sequential", "batch"]
    assert [tensor["shape"] for tensor in launch["scopes"][0]["tensors"]] == [[32, 256], [30000, 768]]
    assert launch["scopes"][2]["values"] == {"index": 121}


def test_nvtx_ranges_and_operators(blamed):
    names = [scope["name"] for scope in blamed("serve_with_nvtx")[0]["scopes"]]
    assert names[-1] == "batch 121"
    assert any(name.startswith("aten::embedding") for name in names)


def test_a_replay(blamed):
    launch, report = blamed("replay")
    assert (launch["line"], report["blame"]["replay"]["line"]) == (
        line_of("# captured"),
        line_of("# replayed"),
    )
    assert is_embedding(launch)
    assert "graph" in launch


@pytest.mark.parametrize(
    ("package", "program", "kernel"),
    [("triton", "triton_store", "stray_store"), ("cupy", "cupy_store", "raw_store")],
)
def test_generated_kernels(blamed, package, program, kernel):
    package_folder(package)
    assert blamed(program)[0]["kernel"] == kernel


def test_a_refused_launch(blamed):
    package_folder("cupy")
    launch, report = blamed("refused", "call")
    assert (launch["kernel"], launch["grid"]) == ("raw_store", [1, 65536, 1])
    assert report["hints"][0]["id"] == "grid-too-large"


def test_torchrun(watched, tmp_path):
    assert "faulted " in watched(
        "-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--master-port=29617", SCRIPT, "serve"
    )
    assert (tmp_path / "report.json").exists()


def test_a_handled_allocation_failure_stays_quiet(watched):
    assert watched(SCRIPT, "out_of_memory").strip() == "3.0"


def test_outputs_are_identical(watched):
    assert watched(SCRIPT, "encoder") == run(sys.executable, SCRIPT, "encoder")


def test_the_doctor_agrees_with_cuobjdump(site):
    if shutil.which("cuobjdump") is None:
        pytest.skip("cuobjdump is not installed")
    library = package_folder("torch") / "lib" / "libtorch_cuda.so"
    doctor = subprocess.run(
        [site / "cuctx" / "bin" / "cuctx", "doctor", "--json", library], capture_output=True
    )
    binary = json.loads(doctor.stdout)["machine"]["binaries"][0]
    listing = subprocess.run(
        ["cuobjdump", "--list-elf", "--list-ptx", library], capture_output=True, text=True
    ).stdout
    assert set(binary["sass"]) == set(re.findall(r"(sm_\w+)\.cubin", listing))
    assert set(binary["ptx"]) == {f"compute_{arch}" for arch in re.findall(r"sm_(\w+)\.ptx", listing)}
    assert doctor.returncode == 0
