"""The same extension, built on the spot with `load_inline`."""

from pathlib import Path
from typing import Any

import cuctx
from torch.utils.cpp_extension import load_inline

HERE = Path(__file__).resolve().parent


def build(name: str = "lookup_inline", flags: tuple[str, ...] = ()) -> Any:
    return cuctx.extension(
        load_inline,
        name,
        cpp_sources=(HERE / "bindings.cpp").read_text(),
        cuda_sources=(HERE / "lookup.cu").read_text(),
        extra_include_paths=[str(HERE)],
        extra_cuda_cflags=["-O2", *flags],
        no_implicit_headers=True,
    )
