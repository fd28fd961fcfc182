"""The tables of the driver's functions and statuses, against the headers of CUDA 11, 12 and 13."""

import re

import pytest

from tools import HEADERS, HOST, ROOT, RUNTIME, TOOLKIT, made_once, run, toolchain

TYPEDEF = re.compile(
    r"typedef\s+CUresult\s*\(\s*CUDAAPI\s*\*\s*PFN_(\w+?)_v(\d+)\s*\)\s*\((.*?)\);", re.DOTALL
)
NARROW = re.compile(r"(unsigned )?(int|short|char)\b|cuuint32_t")
# These take a stream or name work, and enqueue nothing that reads the program's memory through a kernel or a
# copy engine. A function that a later CUDA adds to a listed family must be judged, and then added here.
NO_WORK = re.compile(
    r"cuLaunchHostFunc|cuGraph(Add\w+|Mem\w+Params|Upload)|cuEventRecord\w*|cu(GL|Graphics)(Map|Unmap)\w+|cuEGLStream\w+"
    r"|cu(Signal|Wait)ExternalSemaphoresAsync|cuMem(Alloc\w*|Free|MapArray|Prefetch\w*|Discard\w+)Async"
    r"|cuStream(Get\w+|IsCapturing|Query|SetAttribute|CopyAttributes|AddCallback|AttachMemAsync|BatchMemOp"
    r"|(Wait|Write)Value\d+|WaitEvent|\w*[cC]apture\w*)"
)


@pytest.fixture(scope="module")
def lister(shared, compiled_once):
    def build(folder):
        source = ROOT / "tests" / "programs" / "list_driver_calls.cpp"
        linked = ["-xnone", compiled_once, *RUNTIME, "-lfmt"]
        run("g++", "-std=c++17", "-DCUCTX_SEPARATE", *HOST, source, *linked, "-o", folder / "list")

    return made_once(shared / "lister", build) / "list"


def letters(parameters):
    def letter(parameter):
        if "*" in parameter:
            return "p"
        return "s" if parameter.startswith("CUstream ") else "w" if NARROW.match(parameter) else "p"

    return "" if parameters == "void" else "".join(letter(one.strip()) for one in parameters.split(","))


@pytest.mark.parametrize("cuda", [None, "cuda-11.8", "cuda-12.1", "cuda-13.5"])
def test_every_function_is_known(lister, cuda):
    folder = toolchain(cuda) if cuda else TOOLKIT
    text = "".join(header.read_text() for header in folder.rglob("cuda*Typedefs.h"))
    declared = {(name, int(since)): letters(parameters) for name, since, parameters in TYPEDEF.findall(text)}
    names = {name for name, _ in declared}
    assert len(names) > 350
    listing = run(lister, *names)
    rows = {
        (symbol.split("_")[0], int(since)): parameters
        for symbol, since, parameters in re.findall(r"^row (\w+) (\d+) \((\w*)\)$", listing, re.MULTILINE)
    }
    read = {name for name, _ in rows}
    harmless = set(re.findall(r"^(?:ignored|other) (\w+)$", listing, re.MULTILINE))
    assert names - read - harmless == set()

    # The versions with 32-bit addresses are left unknown.
    wanted = {
        key: shape for key, shape in declared.items() if key[0] in read and (key in rows or key[1] >= 3020)
    }
    assert {key: rows.get(key) for key in wanted} == wanted
    if cuda == "cuda-13.5":
        assert rows.keys() <= declared.keys()

    suspect = {
        name
        for (name, _), shape in declared.items()
        if "s" in shape or re.search("Launch|Memcpy|Memset", name)
    }
    assert {name for name in suspect & harmless if not NO_WORK.fullmatch(name)} == set()


@pytest.mark.parametrize(
    ("table", "header", "prefix"),
    [("runtime", "driver_types.h", "cudaError"), ("driver", "cuda.h", "CUDA_ERROR_")],
)
def test_every_status_of_the_newest_cuda_has_its_name(table, header, prefix):
    text = next(toolchain("cuda-13.5").rglob(header)).read_text()
    declared = {
        f"{code}={name}" for name, code in re.findall(rf"^\s*{prefix}(\w+)\s*=\s*(\d+)", text, re.MULTILINE)
    }
    names = (HEADERS / "detail" / "base" / "status_names.hpp").read_text()
    known = re.findall(r"\d+=\w+", names.split(f"{table}_statuses =")[1].split(";")[0])
    assert len(declared) > 90
    assert declared - set(known) == set()
