"""A fault outside PyTorch, named by the argument. A comment marks the line that its report must give."""

import sys


def with_cupy():
    import cupy

    source = 'extern "C" __global__ void store(float* out, long at, float value) { out[at] = value; }'
    store = cupy.RawKernel(source, "store")
    out = cupy.zeros(8, dtype=cupy.float32)
    for step in range(6):
        store((1,), (1,), (out, cupy.int64(0), cupy.float32(0)))
        store((1,), (1,), (out, cupy.int64(2**36 * (step == 3)), cupy.float32(1)))  # with_cupy
        out += 1
    out.get()


def with_numba():
    import numpy

    # Some releases of numba-cuda refer to these, which NumPy has dropped.
    for old, new in [("row_stack", "vstack"), ("trapz", "trapezoid"), ("in1d", "isin")]:
        vars(numpy).setdefault(old, getattr(numpy, new, None))
    from numba import cuda

    @cuda.jit
    def store(out, at):
        out[at] = 1

    out = cuda.device_array(8, numpy.float32)
    for step in range(6):
        store[1, 1](out, 0)
        store[1, 1](out, 2**36 * (step == 3))  # with_numba
    out.copy_to_host()


def with_jax():
    import jax
    import jax.numpy as jnp
    from jax.experimental import pallas
    from jax.experimental.pallas import triton

    # XLA's own indexing is clamped, so only a kernel can fault.
    def kernel(table, at, out):
        out[0] = table[at[0]]

    shape = jax.ShapeDtypeStruct((1,), jnp.float32)
    take = jax.jit(pallas.pallas_call(kernel, shape, name="take", compiler_params=triton.CompilerParams()))
    table = jnp.ones(8)
    for step in range(6):
        at = jnp.array([2**30 * (step == 3)])
        out = take(table, at)  # with_jax
        total = out + 1
    print(total)


try:
    globals()[sys.argv[1]]()
except Exception as error:
    print("the program caught its error", str(error).partition("\n")[0])
