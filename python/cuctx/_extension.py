"""Adds cuctx to the build of an extension."""

import inspect
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from . import _archives
from ._archives import COLD_CODE, SOURCES, Toolchain
from ._formatting import may_format
from ._native import PREFIX

Built = TypeVar("Built")


@dataclass
class _Request:
    """What the extension's author has asked for."""

    flags: str  # Those of both compilers and the linker.
    include_folders: list[str]
    files: list[str]
    all_launches: bool
    texts: list[str] = field(default_factory=list)

    def macros(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for kind, name, value in re.findall(r"(?:^|[\s,='\"])-([DU])\s*(\w+)(=\w*)?", self.flags):
            found.pop(name, None)
            if kind == "D":
                found[name] = value[1:] if value else "1"
        return found

    def links(self, library: str) -> bool:
        return re.search(rf"(-l\s*|\blib){library}(\s|$|\.a\b|\.so\b)", self.flags) is not None

    def formats(self) -> bool:
        """The headers of PyTorch, CUDA and cuctx format nothing by themselves."""
        others = [PREFIX, _toolkit() / "include", *getattr(sys.modules.get("torch"), "__path__", [])]
        flagged = re.findall(r"(?:^|\s)(?:-I|-isystem|-iquote)[\s=]*(\S+)", self.flags)
        if not all(map(os.path.isdir, flagged)):
            return True
        folders = [
            folder
            for folder in [*self.include_folders, *flagged]
            if not any(Path(folder).resolve().is_relative_to(Path(other).resolve()) for other in others)
        ]
        forced = re.findall(r"(?:^|[\s,=])(?:-include|--pre-include)[\s,=]*(\S+)", self.flags)
        return may_format([self.flags, *self.texts], [*self.files, *forced], folders)


@dataclass
class _Needs:
    """What cuctx adds to a build, whichever tool runs it."""

    include_folders: list[str] = field(default_factory=lambda: [str(PREFIX / "include")])
    macros: dict[str, str] = field(default_factory=dict)
    archives: list[str] = field(default_factory=list)
    link_flags: list[str] = field(default_factory=list)
    host_flags: list[str] = field(default_factory=list)

    @property
    def nvcc_flags(self) -> list[str]:
        return [f"-Xcompiler={flag}" for flag in self.host_flags]

    def tell_linker(self, option: str) -> None:
        """-Wl would part a path at its commas."""
        self.link_flags += ["-Xlinker", option]


def _say(text: str) -> None:
    """A warning could be filtered away, or end the build."""
    print(f"cuctx: {text}", file=sys.stderr, flush=True)


def _toolkit() -> Path:
    """The one that PyTorch will compile with."""
    chosen = getattr(sys.modules.get("torch.utils.cpp_extension"), "CUDA_HOME", None)
    if chosen := chosen or os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return Path(chosen)
    nvcc = shutil.which("nvcc")
    return Path(nvcc).resolve().parents[1] if nvcc else Path("/usr/local/cuda")


def _folder_with(file: str, folders: Iterable[str]) -> str:
    if found := next((folder for folder in folders if Path(folder, file).exists()), None):
        return found
    raise RuntimeError(f"cuctx: there is no {file} in {_toolkit()}: set CUDA_HOME to the CUDA Toolkit")


def _toolkit_folders(*names: str) -> list[str]:
    """conda keeps them under targets/."""
    return [str(folder) for name in names for folder in sorted(_toolkit().glob(name))]


def _compiler(request: _Request, cuda_headers: str) -> list[str]:
    """The extension's C++ compiler, with the flags that decide what its code can be linked to."""
    torch = sys.modules.get("torch")
    macros = {name: value for name, value in request.macros().items() if name.startswith("_GLIBCXX_")}
    if (abi := getattr(getattr(torch, "_C", None), "_GLIBCXX_USE_CXX11_ABI", None)) is not None:
        macros.setdefault("_GLIBCXX_USE_CXX11_ABI", str(int(abi)))
    folders = [PREFIX / "include", *request.include_folders]
    # For fmt's headers.
    folders += [Path(folder, "include") for folder in getattr(torch, "__path__", [])]
    return [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *re.findall(r"-stdlib=[\w+]+", request.flags),
        *(f"-D{name}={value}" for name, value in macros.items()),
        *(f"-I{folder}" for folder in [*folders, cuda_headers]),
    ]


def _serving(archives: list[_archives.Archive], compiler: list[str], toolchain: Toolchain) -> list[Path]:
    mismatch = toolchain.obstacle(Toolchain.of_package())
    paths = []
    for archive in archives:
        obstacle = mismatch or archive.obstacle
        path = _archives.cached_path(archive, toolchain) if obstacle else archive.prebuilt
        if not path.exists():
            _say(f"the prebuilt code can't serve: {obstacle}. Compiling it once, into {path.parent}")
            _archives.build(archive, compiler, path)
        paths.append(path)
    return paths


def _needs_of(request: _Request) -> _Needs:
    needs, given = _Needs(), request.macros()
    if "CUCTX_IMPLEMENTATION" in given:
        raise ValueError("cuctx.extension() brings the cold code itself: leave out -DCUCTX_IMPLEMENTATION")
    if set(str(PREFIX)) & set(",'\""):
        _say(f"nvcc finds no header in a path with a comma or a quote, so move the package from {PREFIX}")
    if not request.links("fmt") and request.formats():
        # PyTorch ships only fmt's headers. A source that defines this does so with no value.
        needs.macros["FMT_HEADER_ONLY"] = given.get("FMT_HEADER_ONLY", "")
    if "CUCTX_FALLBACK" in given or sys.platform != "linux":
        return needs
    if getattr(sys.modules.get("torch.version"), "hip", None):
        _say("with ROCm, only the fallback is built.")
        return needs

    folders = [*request.include_folders, *_toolkit_folders("include", "targets/*/include")]
    cuda_headers = _folder_with("cuda_runtime_api.h", folders)
    needs.include_folders.append(cuda_headers)
    compiler = _compiler(request, cuda_headers)
    toolchain = Toolchain.of(compiler)
    if (toolchain.cuda or 0) < 12000:
        _say("before CUDA 12, only the fallback is built.")
        return needs

    # An archive comes before those that it calls.
    archives = [COLD_CODE]
    if request.all_launches and "CUCTX_DISABLE" not in given:
        with_backtrace = _archives.has_backtrace(compiler)
        archives.insert(0, _archives.all_launches(with_backtrace))
        needs.host_flags = ["-g", "-fno-optimize-sibling-calls"]
        for option in _archives.LINKER_OPTIONS.read_text().split():
            needs.tell_linker(option)
        if with_backtrace:
            needs.link_flags += ["-lbacktrace"]
            needs.tell_linker("--exclude-libs=libbacktrace.a")
    needs.macros["CUCTX_SEPARATE"] = "1"
    needs.archives = [str(path) for path in _serving(archives, compiler, toolchain)]
    needs.tell_linker("--exclude-libs=" + ":".join(archive.name for archive in archives))
    if "CUCTX_DISABLE" not in given:
        needs.tell_linker("--undefined=cuctx_detail_follow_exceptions")
    # The linker takes no second script beside the extension's own.
    if "-version-script" not in request.flags:
        needs.macros["CUCTX_DETAIL_LINKER_HIDES"] = "1"
        needs.tell_linker(f"--version-script={SOURCES / 'exports.map'}")
    if not request.links("cudart(_static)?"):
        folders = _toolkit_folders("lib64", "lib", "targets/*/lib")
        needs.link_flags += [*(f"-L{folder}" for folder in folders), "-lcudart"]
    needs.link_flags += ["-ldl", "-pthread"]
    return needs


def _listed(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else [str(each) for each in given or []]


def _add_to_setup(made: Any, all_launches: bool) -> None:
    """Every list is replaced, since extensions often share theirs."""
    compiling = made.extra_compile_args
    flags = [
        *(os.environ.get(name, "") for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")),
        *(f"-D{name}={1 if value is None else value}" for name, value in made.define_macros),
        *(f"-U{name}" for name in made.undef_macros),
        *(
            flag
            for part in (compiling.values() if isinstance(compiling, dict) else [compiling])
            for flag in part
        ),
        *(f"-l{name}" for name in made.libraries),
        *made.extra_objects,
        *made.extra_link_args,
    ]
    request = _Request(
        " ".join(map(str, flags)), _listed(made.include_dirs), _listed(made.sources), all_launches
    )
    needs = _needs_of(request)
    made.include_dirs = [*made.include_dirs, *needs.include_folders]
    made.define_macros = [*made.define_macros, *needs.macros.items()]
    made.extra_objects = [*made.extra_objects, *needs.archives]
    made.extra_link_args = [*made.extra_link_args, *needs.link_flags]
    if not needs.host_flags:
        return
    if not isinstance(compiling, dict) and any(file.endswith(".cu") for file in request.files):
        # PyTorch gives a list to both compilers.
        compiling = {"cxx": compiling, "nvcc": compiling}
    if isinstance(compiling, dict):
        added = {"cxx": needs.host_flags, "nvcc": needs.nvcc_flags}
        made.extra_compile_args = compiling | {key: [*compiling.get(key, []), *added[key]] for key in added}
    else:
        made.extra_compile_args = [*compiling, *needs.host_flags]


def _add_to_load(arguments: dict[str, Any], all_launches: bool) -> None:
    names = ("extra_cflags", "extra_cuda_cflags", "extra_ldflags", "extra_include_paths")
    for name in names:
        if isinstance(arguments.get(name), str):
            raise TypeError(f"{name} takes a list, not a str")
    for_cxx, for_nvcc, for_linker, folders = (list(arguments.get(name) or []) for name in names)
    request = _Request(
        " ".join([*for_cxx, *for_nvcc, *for_linker]), folders, _listed(arguments.get("sources")), all_launches
    )
    request.texts = _listed(arguments.get("cpp_sources")) + _listed(arguments.get("cuda_sources"))
    needs = _needs_of(request)
    # PyTorch puts these into a Ninja file as they are, and Ninja gives them to a shell.
    linking = [shlex.quote(flag).replace("$", "$$") for flag in [*needs.archives, *needs.link_flags]]
    defining = [f"-D{name}={value}" for name, value in needs.macros.items()]
    arguments["extra_cflags"] = [*for_cxx, *defining, *needs.host_flags]
    arguments["extra_cuda_cflags"] = [*for_nvcc, *defining, *needs.nvcc_flags]
    arguments["extra_ldflags"] = [*for_linker, *linking]
    arguments["extra_include_paths"] = [*folders, *needs.include_folders]


def extension(
    builder: Callable[..., Built], /, *arguments: Any, all_launches: bool = False, **named: Any
) -> Built:
    """Calls `builder` with the other arguments, and adds cuctx's headers, prebuilt code and flags to its own.

    `builder` is PyTorch's `CUDAExtension`, `CppExtension`, `load` or `load_inline`, or a plain `Extension`.
    With `all_launches`, every launch of the extension is recorded, with no edits.
    """
    usage = "cuctx.extension() takes CUDAExtension, load or load_inline itself, and then its arguments"
    if not callable(builder):
        raise TypeError(f"{usage}; it got a {type(builder).__name__}")
    signature = inspect.signature(builder)
    if "extra_ldflags" in signature.parameters:
        call = signature.bind(*arguments, **named)
        _add_to_load(call.arguments, all_launches)
        return builder(*call.args, **call.kwargs)
    made = builder(*arguments, **named)
    if not hasattr(made, "extra_link_args"):
        raise TypeError(f"{usage}; {builder!r} made a {type(made).__name__}")
    _add_to_setup(made, all_launches)
    return made
