"""NVTX's ranges as scopes, through the toolkit's own NVTX headers."""

import json
import sys

import pytest

from tools import HOST, ROOT, TOOLKIT, made_once, package_folder, run

NCCL_PROGRAM = """
import sys, cuctx, torch, torch.distributed as dist
torch.cuda.set_device(0)
dist.init_process_group("nccl", init_method="file://" + sys.argv[1], rank=0, world_size=1)
with torch.cuda.nvtx.range("step"):
    dist.all_reduce(torch.ones(8, device="cuda"))
    print([scope["name"] for scope in cuctx.current_state()["noticed"]["scopes"]])
dist.destroy_process_group()
"""


@pytest.fixture
def scopes_in(site, shared):
    library = site / "cuctx" / "lib" / "libcuctx.so"

    def build(folder):
        source = ROOT / "tests" / "programs" / "nvtx_ranges.cpp"
        run("g++", *HOST, source, "-lcuctx", f"-L{library.parent}", "-ldl", "-o", folder / "p")

    def names(case):
        program = made_once(shared / "nvtx-ranges", build) / "p"
        output = run(program, case, NVTX_INJECTION64_PATH=library, LD_LIBRARY_PATH=library.parent)
        states = [json.loads(state) for state in output.split("\f")[:-1]]
        return [[scope["name"] for scope in state["noticed"]["scopes"]] for state in states]

    return names


def test_the_payload_extension_pushes_and_pops_the_same_ranges(scopes_in):
    if not (TOOLKIT / "include" / "nvtx3" / "nvToolsExtPayload.h").exists():
        pytest.skip("the toolkit's NVTX has no payload extension")
    assert scopes_in("payloads") == [["ncclCommInitRankConfig", "step"], ["step"], ["step"]]


def test_each_domain_counts_its_own_levels(scopes_in):
    assert scopes_in("levels") == [["inner", "outer"], []]


def test_ranges_with_no_room_take_no_other_ranges_pop(scopes_in):
    assert scopes_in("overflow") == [["1", "0"]]


def test_nccl_leaves_no_range_open(gpu, site, tmp_path):
    package_folder("torch")
    command = [sys.executable, "-c", NCCL_PROGRAM, tmp_path / "store"]
    assert "['step']" in run(site / "bin" / "cuctx", "run", "--", *command, PYTHONPATH=site).splitlines()
