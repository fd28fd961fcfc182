"""One ordinary program, named by the argument. Like most, it catches its own exception."""

import contextlib
import sys
import time

import torch


def serve(scope=lambda index, ids: contextlib.nullcontext()):
    model = torch.nn.Sequential(torch.nn.Embedding(30000, 768), torch.nn.Linear(768, 64)).cuda()
    data = torch.randint(30000, (300, 32, 256), device="cuda")
    data[121, 3, 5] = 30001
    with torch.no_grad():
        for index, ids in enumerate(data):
            with scope(index, ids):
                out = model(ids)  # serve
    out.cpu()


def serve_with_scopes():
    import cuctx

    cuctx.scope_modules()
    serve(lambda index, ids: cuctx.scope("batch", index=index, ids=ids))


def serve_with_nvtx():
    with torch.autograd.profiler.emit_nvtx(record_shapes=True):
        serve(lambda index, ids: torch.cuda.nvtx.range(f"batch {index}"))


def replay():
    embedding, ids = torch.nn.Embedding(100, 64).cuda(), torch.zeros(256, dtype=torch.long, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        expected = embedding(ids).relu().sum()
        with torch.cuda.graph(graph):
            total = embedding(ids).relu().sum()  # captured
    for _ in range(20):
        graph.replay()
    assert total.item() == expected.item()
    ids[7] = 100
    graph.replay()  # replayed
    total.item()


def backward():
    values = torch.ones(4, 8, device="cuda", requires_grad=True)
    for step in range(5):
        ids = torch.zeros(4, 2, dtype=torch.long, device="cuda")
        values.sum().backward()
        loss = values.gather(1, ids).sum()
        ids.data += 1000 * (step == 2)
        loss.backward()  # backward
    torch.cuda.synchronize()


def compiled():
    table = torch.ones(10, 64, device="cuda")
    look_up = torch.compile(lambda ids: torch.nn.functional.embedding(ids, table) * 2)
    for step in range(5):
        out = look_up(torch.full((32,), 5 * step, device="cuda"))  # compiled
    out.cpu()


def compiled_with_a_break():
    table = torch.ones(10, 64, device="cuda")

    @torch.compile
    def look_up(ids):
        ids = ids + 1
        torch._dynamo.graph_break()
        return torch.nn.functional.embedding(ids, table) * 2

    for step in range(5):
        out = look_up(torch.full((32,), 5 * step, device="cuda"))  # compiled_with_a_break
    out.cpu()


def broken_capture():
    values = torch.ones(8, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        values.sum().item()  # broken_capture


def profiled():
    table, ids = torch.nn.Embedding(100, 64).cuda(), torch.arange(64, device="cuda")
    with torch.profiler.profile() as profile:
        table(ids).sum().backward()
        torch.cuda.synchronize()
    print(
        "events:", sum(e.device_type.name == "CUDA" and "cuctx_mark" not in e.name for e in profile.events())
    )
    table(ids + 100).cpu()


def markers():
    values = torch.ones(8, device="cuda")
    with torch.profiler.profile() as profile:
        for _ in range(500):
            values.neg_()
            time.sleep(0.001)
        torch.cuda.synchronize()
    print("markers:", sum(event.name == "cuctx_mark" for event in profile.events()))


def notebook():
    import linecache

    import cuctx

    names = {"table": torch.ones(100, 64, device="cuda"), "ids": torch.arange(64, device="cuda")}
    cuctx.watch()
    cell = "for step in range(5):\n    rows = table[ids * step]\nrows.cpu()\n"
    linecache.cache["<cell 1>"] = (len(cell), None, cell.splitlines(True), "<cell 1>")
    try:
        exec(compile(cell, "<cell 1>", "exec"), names)
    except RuntimeError as error:
        print(error)


def triton_store():
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def stray_store(out, offset):
        tl.store(out + offset + tl.arange(0, 32), 1.0)

    out = torch.zeros(32, device="cuda")
    for offset in 2**36 * torch.eye(40, dtype=torch.long)[25]:
        stray_store[(1,)](out, offset.item())
        out += 1
    out.cpu()


def cupy_kernel(grid, offset):
    import cupy

    kernel = cupy.RawKernel(
        'extern "C" __global__ void raw_store(float* out, long at) { out[at] = 1; }', "raw_store"
    )
    out = cupy.zeros(8, dtype=cupy.float32)
    kernel((1,), (1,), (out, cupy.int64(0)))
    kernel(grid, (1,), (out, cupy.int64(offset)))
    (out + 1).get()


def cupy_store():
    cupy_kernel((1,), 2**36)


def refused():
    cupy_kernel((1, 65536), 0)


def out_of_memory():
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(2**42, device="cuda")
    print(torch.ones(3, device="cuda").sum().item())


def encoder():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 12).cuda().half().eval()
    with torch.no_grad():
        print(hash(tuple(model(torch.randn(4, 256, 768, device="cuda").half()).flatten().tolist())))


try:
    globals()[sys.argv[1]]()
except RuntimeError:
    print("the program caught its error")
