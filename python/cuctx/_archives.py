"""The static archives that an extension links to: the prebuilt ones if they can serve, and else new ones."""

import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ._native import PREFIX

SOURCES = PREFIX / "share" / "extension"


@dataclass(frozen=True)
class Archive:
    """`name` is in the package's lib/, and its sources are in SOURCES."""

    name: str
    sources: tuple[str, ...]
    flags: tuple[str, ...] = ()
    obstacle: str | None = None  # Why the prebuilt one can't serve, whatever the toolchain.

    @property
    def prebuilt(self) -> Path:
        return PREFIX / "lib" / self.name


COLD_CODE = Archive("libcuctx_extension.a", ("cuctx.cpp", "exceptions.cpp"))
LINKER_OPTIONS = PREFIX / "share" / "cmake" / "cuctx" / "all_launches" / "linker_options"


def has_backtrace(compiler: Sequence[str]) -> bool:
    return os.path.isabs(_run(*compiler, "-print-file-name=libbacktrace.a"))


def all_launches(with_backtrace: bool) -> Archive:
    name, sources = "libcuctx_all_launches.a", ("../cmake/cuctx/all_launches.cpp",)
    fits = (b"backtrace_create_state" in Archive(name, sources).prebuilt.read_bytes()) == with_backtrace
    flags = (f"-DCUCTX_HAS_BACKTRACE={int(with_backtrace)}",)
    return Archive(name, sources, flags, None if fits else "only one of the two compilers has libbacktrace")


@dataclass(frozen=True)
class Toolchain:
    """The facts of toolchain.hpp. One whose macro isn't defined is None."""

    cuda: int | None
    string_abi: int | None
    debug: int | None
    libstdcxx: int | None
    glibc: int | None

    @staticmethod
    def stated_in(text: bytes) -> "Toolchain":
        found = re.search(rb"cuctx_toolchain\(([^)]*)\)", text)
        if found is None:
            raise RuntimeError("cuctx: the package's prebuilt code is damaged: install cuctx again")
        pairs = (pair.split("=") for pair in found[1].decode().split())
        return Toolchain(**{name: None if value[:1] == "_" else int(value or 1) for name, value in pairs})

    @staticmethod
    def of_package() -> "Toolchain":
        return Toolchain.stated_in(COLD_CODE.prebuilt.read_bytes())

    @staticmethod
    def of(compiler: Sequence[str]) -> "Toolchain":
        return Toolchain.stated_in(_run(*compiler, "-E", "-P", "-w", "-xc++", SOURCES / "toolchain.hpp"))

    def obstacle(self, built: "Toolchain") -> str | None:
        """Why code from `built` can't be linked to code from this one."""
        # Reports name the runtime's version and reason from it, so the minor one counts too.
        if _cuda_name(self.cuda) != _cuda_name(built.cuda):
            return f"it is for CUDA {_cuda_name(built.cuda)}, and the toolkit is {_cuda_name(self.cuda)}"
        if (self.libstdcxx is None) != (built.libstdcxx is None):
            return "it is for another C++ library"
        if self.string_abi != built.string_abi:
            return f"it has _GLIBCXX_USE_CXX11_ABI={built.string_abi}, and the extension {self.string_abi}"
        if self.debug != built.debug:
            return "it differs from the extension in _GLIBCXX_DEBUG"
        if (self.libstdcxx or 0) < (built.libstdcxx or 0):
            return f"it needs the C++ library of GCC {built.libstdcxx}, and this is that of {self.libstdcxx}"
        if (self.glibc or 0) < (built.glibc or 0):
            return f"it needs glibc 2.{built.glibc}, which the compiler doesn't have"
        return None


def _cuda_name(version: int | None) -> str:
    return "unknown" if version is None else f"{version // 1000}.{version % 1000 // 10}"


def _run(*command: str | Path) -> bytes:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True)
    except OSError as error:
        raise RuntimeError(f"cuctx: `{words[0]}` can't be run: {error.strerror}") from None
    if done.returncode != 0:
        raise RuntimeError(f"cuctx: `{shlex.join(words)}` failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def cached_path(archive: Archive, toolchain: Toolchain) -> Path:
    """The prebuilt archive stands for the package's sources."""
    digest = hashlib.sha256(archive.prebuilt.read_bytes() + repr((toolchain, archive)).encode()).hexdigest()[
        :24
    ]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    return cache / "cuctx-extensions" / digest / archive.name


def build(archive: Archive, compiler: Sequence[str], path: Path) -> None:
    """The ranks of a job may all do this at once, so the file appears whole."""
    flags = ["-std=c++17", "-O2", "-fPIC", "-DCUCTX_SEPARATE", *shlex.split(os.environ.get("CXXFLAGS", ""))]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        work = tempfile.TemporaryDirectory(dir=path.parent)
    except OSError as error:
        raise RuntimeError(
            f"cuctx: {path.parent} can't be written ({error.strerror}): set XDG_CACHE_HOME to another folder"
        ) from None
    with work as folder:
        objects = [Path(folder, f"{Path(source).name}.o") for source in archive.sources]
        for source, made in zip(archive.sources, objects, strict=True):
            _run(*compiler, *flags, *archive.flags, "-c", SOURCES / source, "-o", made)
        _run(*shlex.split(os.environ.get("AR") or "ar"), "rcs", Path(folder, archive.name), *objects)
        os.replace(Path(folder, archive.name), path)
