"""Modules, and launches with the symbols and arguments of PyTorch 2.11's, for the stand-in driver."""

import ctypes
import struct
from types import SimpleNamespace

from stand_in import addresses, driver, kernel

ASSERT = 14
_memory = ctypes.c_void_p()
driver.cuMemAlloc_v2(ctypes.byref(_memory), 1)

GATHER_ROWS = "_ZN2at6native24vectorized_gather_kernelILi16ElEEvPcS2_PT0_illllb"
# These are cut down to the parts that tell them apart.
NLL = "at::native::nll_loss_forward_reduce_cuda_kernel_2d<float, float, long>(...)"
GATHER = "at::native::_scatter_gather_elementwise_kernel<"
GATHER += "_cuda_scatter_gather_internal_kernel<0, long>::operator()>"
INDEX = "at::native::index_elementwise_kernel<gpu_index_kernel<>>"
BCE = "at::native::vectorized_elementwise_kernel<binary_cross_entropy_out_cuda()::{lambda(float, float)}>"


class Module:
    def __init__(self, rows=None, **children):
        self._modules = children
        self._parameters = {"weight": SimpleNamespace(dtype="torch.float32", shape=(rows, 4))} if rows else {}

    def _wrapped_call_impl(self, *given):
        return self.forward(*given)

    __call__ = _wrapped_call_impl

    def forward(self, path, *given):
        first, _, rest = path.partition(".")
        return self._modules[first](*([rest] if rest else []), *given)


Module.__module__ = "torch.nn.modules.module"


class Embedding(Module):
    def forward(self, ids):
        embedding(ids, self._parameters["weight"].shape[0])


def on_device(values, kind="q", at=0):
    data = struct.pack(f"{len(values)}{kind}", *values)
    ctypes.memmove(_memory.value + at, data, len(data))
    return _memory.value + at


def call(operator, symbol, formats, *values, grid=ASSERT, y=1, stream=None):
    parts = [struct.pack(kind, value) for kind, value in zip(formats.split(), values, strict=True)]
    arguments = [ctypes.create_string_buffer(part) for part in parts]
    handle = kernel(symbol, " ".join(str(len(part)) for part in parts))
    function = driver[f"_ZN2at4_ops{len(operator)}{operator}4callEPFiPvjjjjjjjS2_PS2_S3_ES2_jjS2_S3_"]
    return function(driver.cuLaunchKernel, handle, grid, y, stream, addresses(arguments))


def embedding(ids, rows, count=None, at=0, operator="embedding", wraps=False, **options):
    options.setdefault("grid", 1 if all(-rows * wraps <= one < rows for one in ids) else ASSERT)
    given = 0, 0, on_device(ids, at=at), count or len(ids), 16, rows, 16, 16, wraps
    call(operator, GATHER_ROWS, "q q q i q q q q ?", *given, **options)


def cross_entropy(labels, classes):
    given = 0, 0, 0, on_device(labels), 0, True, len(labels), classes, classes, -100
    call("cross_entropy_loss", NLL, "q q q q q ? q q q q", *given)


def closure(size, dimensions, fields):
    """`dimensions` has the size and the index's stride of each, innermost first."""
    data = bytearray(b"\xaa" * size)
    struct.pack_into("i", data, 0, len(dimensions))
    for place, (length, stride) in enumerate(dimensions):
        struct.pack_into("i", data, 4 + 12 * place, length)
        struct.pack_into("i", data, 312 + 12 * place, stride)
    for offset, value in fields.items():
        struct.pack_into("q", data, offset, value)
    return bytes(data)


def gather(index, bound, dimensions, total, size=664):
    call(
        "gather", GATHER, f"i {size}s", total, closure(size, dimensions, {608: on_device(index), 616: bound})
    )


def index(rows, columns, shape):
    fields = {624: 2, 632: on_device(rows), 640: on_device(columns, at=512), 832: shape[0], 840: shape[1]}
    call("index_Tensor", INDEX, "q 1240s", len(rows), closure(1240, [(len(rows), 8)], fields))


def bce(outputs, targets):
    tensors = struct.pack("3q", 0, on_device(outputs, "f"), on_device(targets, "f", at=512))
    call("binary_cross_entropy", BCE, "i ? 24s", len(outputs), False, tensors)
