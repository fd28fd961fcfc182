"""Prints, for each library, the GPU work that PyTorch's profiler and cuctx have seen of the same calls."""

import json

import cuctx
import torch
import torch.distributed as dist
import triton
import triton.language as tl
from torch.profiler import ProfilerActivity, profile


@triton.jit
def double(x):
    at = x + tl.arange(0, 64)
    tl.store(at, 2 * tl.load(at))


def seen_by_cuctx():
    torch.cuda.synchronize()
    return sum(stream["done"] for stream in cuctx.current_state()["blame"]["streams"])


def count(work):
    work()
    before = seen_by_cuctx()
    with profile(activities=[ProfilerActivity.CUDA]) as profiled:
        for _ in range(3):
            work()
        torch.cuda.synchronize()
    names = [event.name for event in profiled.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    # The profiler also lists a collective as a range on the GPU.
    names = [name for name in names if "cuctx_mark" not in name and not name.startswith("nccl:")]
    return {"profiler": len(names), "cuctx": seen_by_cuctx() - before, "names": sorted(set(names))}


def multiply():
    matrix @ matrix
    torch.nn.functional.linear(matrix.half(), matrix.half(), matrix[0].half())
    torch.bmm(images[0], images[1])


def convolve():
    network(images).sum().backward()


def reduce():
    # With one rank, only a sum that is scaled needs a kernel.
    dist.all_reduce(matrix, op=dist._make_nccl_premul_sum(0.5))
    dist.all_gather_into_tensor(torch.empty_like(matrix), matrix)


dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
matrix = torch.randn(512, 512, device="cuda")
images = torch.randn(8, 16, 64, 64, device="cuda")
network = torch.nn.Sequential(torch.nn.Conv2d(16, 32, 3), torch.nn.BatchNorm2d(32)).cuda()
libraries = {
    "cuBLAS": multiply,
    "cuDNN": convolve,
    "cuFFT": lambda: torch.fft.irfft2(torch.fft.rfft2(images)),
    "cuSOLVER": lambda: torch.linalg.qr(matrix),
    "NCCL": reduce,
    "Triton": lambda: double[(1,)](matrix),
}
print("counts:", json.dumps({name: count(work) for name, work in libraries.items()}))
dist.destroy_process_group()
