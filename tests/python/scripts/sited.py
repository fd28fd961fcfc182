"""`sited.py CASE [EXTENSION]` makes one fault in PyTorch. Thread 37 of block 41 has the bad index."""

import os
import sys

import torch
import triton
import triton.language as tl

FAR = 7_000_000_000


@triton.jit
def fetch(table, ids):
    return tl.load(table + ids * 64)  # site: triton_load


@triton.jit
def gather(table, ids, out):
    places = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + places, fetch(table, tl.load(ids + places)))


@triton.jit
def scatter(table, ids):
    places = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(table + tl.load(ids + places) * 64, 1.0)  # site: triton_store


@triton.jit
def count(table, ids):
    places = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.atomic_add(table + tl.load(ids + places) * 64, 1.0)  # site: triton_atomic


def steps(work):
    table, out = torch.zeros(500, 64, device="cuda"), torch.zeros(48, 64, device="cuda")
    print(f"table at {table.data_ptr():#x}", flush=True)
    ids = torch.zeros(12, 48, 64, dtype=torch.long)
    ids[7, 41, 37] = FAR
    for step in ids.cuda():
        work(table, step, out)
        out.mul_(2)
    out.sum().item()


def extension():
    torch.ops.load_library(sys.argv[2])
    steps(lambda table, ids, out: torch.ops.sited.take(table, ids))


def triton_load():
    steps(lambda table, ids, out: gather[(48,)](table, ids, out, num_warps=2))


def triton_store():
    steps(lambda table, ids, out: scatter[(48,)](table, ids, num_warps=2))


def triton_atomic():
    steps(lambda table, ids, out: count[(48,)](table, ids, num_warps=2))


def embedding():
    steps(lambda table, ids, out: torch.nn.functional.embedding(ids, table))


def profiled():
    with torch.profiler.profile(activities=list(torch.profiler.supported_activities())):
        torch.ones(64, 64, device="cuda").sum().item()
    triton_load()


def healthy():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.Flatten(), torch.nn.Linear(288, 4)).cuda()
    x, graph = torch.rand(2, 3, 8, 8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(x)
        with torch.cuda.graph(graph):
            y = model(x)
    graph.replay()
    print("result", y.cpu().tolist(), [name for name in os.environ if "COREDUMP" in name])


if install := os.environ.get("CUCTX_TEST_INSTALL"):
    import cuctx

    if install == "late":
        torch.cuda.init()
    cuctx.install(dump=install != "plain")
globals()[sys.argv[1]]()
