"""Builds the extension: `pip install --no-build-isolation .`"""

import cuctx
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

extension = cuctx.extension(
    CUDAExtension, "lookup", ["lookup.cu", "bindings.cpp"], extra_compile_args={"nvcc": ["-O2"]}
)
setup(name="lookup", py_modules=[], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
