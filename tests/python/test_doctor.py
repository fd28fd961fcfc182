"""`cuctx doctor` on Python environments, with small stand-ins that are laid out like the real packages."""

import json
import os
import re
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from doctor import COMMAND, link

from tools import ROOT, made_once, run

VERSION = "{}.{}".format(*sys.version_info)
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
TRAP = "open({!r}, 'w')\n"
MODULE = (
    'extern "C" void* PyLong_FromLong(long); extern "C" void* PyInit_{}() {{ return PyLong_FromLong(1); }}'
)
CHECK = "#include <string>\nnamespace c10 {{ void check({}); }}\n"


class Environment:
    def __init__(self, prefix):
        self.prefix, self.python = prefix, prefix / "bin" / "python"
        self.site = prefix / "lib" / f"python{VERSION}" / "site-packages"

    def write(self, path, text=""):
        (self.site / path).parent.mkdir(parents=True, exist_ok=True)
        (self.site / path).write_text(text)
        return self.site / path

    def record(self, name, version, *files, requires=()):
        folder = f"{name.replace('-', '_')}-{version}.dist-info"
        self.write(f"{folder}/METADATA", "".join(f"Requires-Dist: {one}\n" for one in requires))
        self.write(f"{folder}/RECORD", "".join(f"{file},,\n" for file in files))

    def extension(self, path, parameter="const std::string&", *needs, abi=1, flags=()):
        """A module that calls PyTorch, and has no run path, as PyTorch builds them."""
        name = Path(path).name.split(".")[0]
        source = CHECK.format(parameter) + MODULE.format(name) + "void use() { c10::check({}); }"
        flags = [f"-D_GLIBCXX_USE_CXX11_ABI={abi}", *flags]
        return link(
            self.site / path, source, self.site / "torch/lib/libc10.so", *needs, flags=flags, language="c++"
        )


@pytest.fixture(scope="session")
def kernels(shared):
    """Objects with machine code for one architecture."""

    def build(folder):
        for arch in (80, 90):
            source, fatbin = ROOT / "tests/programs/lone_kernel.cu", folder / f"{arch}.fatbin"
            run("nvcc", "-fatbin", f"-gencode=arch=compute_{arch},code=sm_{arch}", source, "-o", fatbin)
            (folder / f"{arch}.s").write_text(f'.section .nv_fatbin,"a"\n.incbin "{fatbin}"\n')
            run("as", "--noexecstack", folder / f"{arch}.s", "-o", folder / f"{arch}.o")

    folder = made_once(shared / "kernels", build)
    return {arch: folder / f"{arch}.o" for arch in (80, 90)}


@pytest.fixture(scope="session")
def model(shared, kernels):
    def build(folder):
        venv.create(folder, symlinks=True)
        env = Environment(folder)
        wheels, lib = env.site / "nvidia", env.site / "torch" / "lib"
        versions = "libnvJitLink.so.12 { global: *; };"
        link(folder / "toolkit/libnvJitLink.so.12", "void first(void) {}", versions=versions)
        jitlink = link(wheels / "nvjitlink/lib/libnvJitLink.so.12", "void later(void) {}", versions=versions)
        source = "void later(void); void sparse(void) { later(); }"
        sparse = link(
            wheels / "cusparse/lib/libcusparse.so.12", source, jitlink, runpath="$ORIGIN/../../nvjitlink/lib"
        )
        runtime = link(wheels / "cuda_runtime/lib/libcudart.so.12")
        path = "$ORIGIN/../../nvidia/cusparse/lib:$ORIGIN/../../nvidia/cuda_runtime/lib:$ORIGIN"
        link(lib / "libtorch_global_deps.so", "", runtime, rpath=path)
        source = CHECK.format("const std::string&") + "void c10::check(const std::string&) {}"
        c10 = link(lib / "libc10.so", source, language="c++")
        cuda = link(lib / "libtorch_cuda.so", "", kernels[90], c10, sparse, runtime, rpath=path)
        link(env.site / f"torch/_C{SUFFIX}", MODULE.format("_C"), cuda, rpath="$ORIGIN/lib", language="c++")
        env.write("torch/__init__.py")
        env.write(
            "torch/version.py", "__version__ = '2.5.1+cu124'\ncuda: Optional[str] = '12.4'\nhip = None\n"
        )
        env.record(
            "torch", "2.5.1", requires=['nvidia-nvjitlink-cu12 (==12.4.127) ; platform_system == "Linux"']
        )
        env.record("nvidia-nvjitlink-cu12", "12.4.127", "nvidia/nvjitlink/lib/libnvJitLink.so.12")

    return made_once(shared / "model-environment", build)


@pytest.fixture
def env(model, tmp_path):
    return Environment(shutil.copytree(model, tmp_path / "my env", symlinks=True))


def test_every_way_to_name_a_sound_environment(doctor, env, tmp_path):
    for name in ("sitecustomize.py", "torch/__init__.py"):
        env.write(name, TRAP.format(str(tmp_path / "ran")))
    env.write("trap.pth", "import os; " + TRAP.format(str(tmp_path / "ran")))
    torch, on_path = env.site / "torch", {"PATH": env.prefix / "bin"}
    for arguments, variables in [
        ([], on_path),
        (["torch"], on_path),
        (["PyTorch"], on_path),
        (["python3"], on_path),
        ([env.python], {}),
        (["my env/"], {}),
        ([env.site], {}),
        ([f"{torch}/"], {}),
        ([torch / "lib" / "libtorch_cuda.so"], {}),
        (["torch", env.prefix], {}),
    ]:
        audit = doctor(*arguments, **variables)
        assert (audit.code, audit.hints, audit.has_gaps) == (0, [], False), arguments
        assert audit.packages == ["PyTorch"]
    assert not (tmp_path / "ran").exists()
    text = doctor.text(env.prefix)
    assert (
        text.startswith("cuctx: this can run here\n") and "PyTorch 2.5.1+cu124, built for CUDA 12.4" in text
    )


@pytest.mark.parametrize(
    ("arch", "driver", "hint", "words"),
    [
        (120, 12080, "arch-mismatch:proven", "whl/cu128"),
        (120, 13000, "arch-mismatch:proven", "whl/cu130"),
        (61, 13000, "arch-mismatch:proven", "whl/cu126"),
        (90, 11080, "driver-too-old:likely", "whl/cu118"),
    ],
)
def test_it_says_which_pytorch_to_install(doctor, env, arch, driver, hint, words):
    audit = doctor(env.prefix, GPU_ARCH=arch, DRIVER_VERSION=driver)
    assert audit.code == 1 and audit.hints == [hint]
    assert audit.said.startswith("PyTorch 2.5.1+cu124") and words in audit.said
    assert f"`'{env.python}' -m pip install" in audit.said


@pytest.mark.parametrize(("lines", "words"), [("cuda = None", "a CPU build"), ("hip = '6.2'", "ROCm")])
def test_a_build_for_another_device(doctor, env, lines, words):
    env.write("torch/version.py", f"\ufeff__version__ = '2.5.1'\r\n{lines}\r\n")
    audit = doctor(env.prefix)
    assert audit.code == 1 and audit.hints == ["built-without-cuda:proven"] and words in audit.said


PRELOADING = """
import ctypes, glob, os
def _preload_cuda_deps(folder, name):
    ctypes.CDLL(glob.glob(f"{os.path.dirname(__file__)}/../nvidia/{folder}/lib/{name}")[0])
try:
    ctypes.CDLL(os.path.dirname(__file__) + "/lib/libtorch_global_deps.so", ctypes.RTLD_GLOBAL)
    maps = open("/proc/self/maps").read()
    if "nvidia/cuda_runtime/lib/libcudart.so" not in maps:
        raise LookupError
    _preload_cuda_deps("nvjitlink", "libnvJitLink.so.*[0-9]")
except Exception:
    pass
"""


@pytest.mark.parametrize("preloads", [False, True])
def test_a_shadow_matters_unless_pytorch_preloads_its_own(doctor, env, preloads):
    opening = f"\nimport ctypes; ctypes.CDLL({str(env.site / f'torch/_C{SUFFIX}')!r})"
    env.write("torch/__init__.py", (PRELOADING if preloads else "") + opening)
    shadow = {"LD_LIBRARY_PATH": env.prefix / "toolkit"}
    assert (doctor.run(env.python, "-c", "import torch", **shadow).returncode == 0) == preloads
    audit = doctor(env.prefix, **shadow)
    assert audit.hints == ([] if preloads else ["undefined-symbol:likely"])
    assert preloads or ("`import torch` fails" in audit.said and "off the library path" in audit.said)


def test_a_shadow_that_loads_is_only_possible(doctor, env, tmp_path):
    source = "void later(void) {} char more[9999] = {1};"
    link(tmp_path / "other/libnvJitLink.so.12", source, versions="libnvJitLink.so.12 { global: *; };")
    audit = doctor(env.prefix, LD_LIBRARY_PATH="other")
    assert audit.code == 0 and audit.hints == ["shadowed-library:possible"]


def test_a_wheel_of_nvidias_that_is_too_old_or_gone(doctor, env):
    library = env.site / "nvidia/nvjitlink/lib/libnvJitLink.so.12"
    shutil.copy(env.prefix / "toolkit" / library.name, library)
    assert "--no-deps nvidia-nvjitlink-cu12==12.4.127`" in doctor(env.prefix).said
    library.unlink()
    audit = doctor(env.prefix)
    assert audit.hints == ["missing-library:likely"] and "--force-reinstall torch==2.5.1`" in audit.said


def test_an_extension_gets_its_runtime_from_pytorch(doctor, env, kernels, tmp_path):
    runtime = env.site / "nvidia/cuda_runtime/lib/libcudart.so.12"
    module = env.extension(f"fast/_C{SUFFIX}", "const std::string&", runtime, kernels[90])
    env.write("fast/__init__.py")
    env.record("fast-kernels", "1.0", f"fast/_C{SUFFIX}", requires=["torch"])
    outside = shutil.copy(module, tmp_path)
    linked = env.extension(
        tmp_path / "linked.so", "const std::string&", runtime, flags=[f"-Wl,-rpath,{env.site}/torch/lib"]
    )
    for arguments in (
        [env.prefix],
        [module],
        [module.parent],
        [env.python, "Fast_Kernels"],
        [env.python, outside],
        [linked],
    ):
        audit = doctor(*arguments)
        assert (audit.code, audit.hints, audit.has_gaps) == (0, [], False), arguments
    audit = doctor(outside)
    assert audit.code == 0 and audit.has_gaps and "needs PyTorch" in audit.said


@pytest.mark.parametrize(
    ("parameter", "abi", "words"),
    [("const std::string&", 0, "the other C++ ABI"), ("int", 1, "built for another PyTorch")],
)
def test_an_extension_for_another_pytorch(doctor, env, parameter, abi, words):
    module = env.extension(f"fast/_C{SUFFIX}", parameter, abi=abi)
    env.extension(f"fast/sound{SUFFIX}")
    env.record("fast", "1.0", requires=["torch (==2.4.0)"])
    for arguments in ([env.prefix], [module], [env.python, "fast._C"]):
        audit = doctor(*arguments)
        assert audit.code == 1 and audit.hints == ["undefined-symbol:likely"]
        assert "fast 1.0" in audit.said and words in audit.said and "install fast torch==2.5.1`" in audit.said


def test_an_extension_for_another_cuda_gpu_or_python(doctor, env, kernels, tmp_path):
    older = link(tmp_path / "gone/libcudart.so.11.0")
    for path, need, hint, words in [
        (f"fast{SUFFIX}", older, "missing-library:likely", "built for CUDA 11"),
        (f"fast{SUFFIX}", kernels[80], "arch-mismatch:proven", 'TORCH_CUDA_ARCH_LIST="9.0"'),
        ("fast.cpython-37m-x86_64-linux-gnu.so", kernels[90], "package-mismatch:likely", "another Python"),
    ]:
        module = env.extension(path, "const std::string&", need)
        audit = doctor(env.prefix)
        assert audit.code == 1 and audit.hints == [hint] and words in audit.said
        module.unlink()


def test_a_cut_is_said_of_each_folder_however_packages_are_grouped(doctor, env, tmp_path):
    large = tmp_path / "large"
    large.mkdir()
    for number in range(200_001):
        # Links are made much faster than files, but a file takes only so many.
        if number % 20_000 == 0:
            (first := large / str(number)).touch()
        else:
            os.link(first, f"{large}/{number}")
    # Later parts of a distribution, and a module beside a folder of its name.
    for path in ("a/_C", "b/_C", "c/_C", "d"):
        link(env.site / f"{path}{SUFFIX}", MODULE.format(Path(path).name), language="c++")
    folders = [env.site / name for name in "bcd"]
    for folder in [*folders, tmp_path / "outside"]:
        folder.mkdir(exist_ok=True)
        (folder / "__init__.py").touch()
        (folder / "data").symlink_to(large)
    env.record("parts", "1.0", *(f"{name}/_C{SUFFIX}" for name in "abc"))
    audit = doctor(env.prefix, tmp_path / "outside")
    cut = re.findall(r"(.*), past its first 200000 files", audit.not_checked)
    assert audit.has_gaps and sorted(cut) == sorted(map(str, [*folders, tmp_path / "outside"]))
    assert f"{large}, past its first" in doctor(large).not_checked
    shutil.rmtree(large)


def test_variants_and_optional_parts_are_no_alarm(doctor, env, kernels, tmp_path):
    runtime = env.site / "nvidia/cuda_runtime/lib/libcudart.so.12"
    env.write("many/__init__.py")
    link(env.site / "many/libmany_cuda11.so", "", kernels[90], link(tmp_path / "gone/libcudart.so.11.0"))
    link(env.site / "many/libmany_ampere.so", "", kernels[80], runtime)
    link(env.site / "many/libmany_hopper.so", "", kernels[90], runtime)
    link(env.site / "many/libopened_first.so", "void shared(void) {}")
    link(env.site / "many/libuser.so", "void shared(void); void f(void) { shared(); }", runtime)
    link(env.site / "many_io/libvideo.so", "", runtime, link(tmp_path / "gone/libavutil.so.56"))
    env.record("many", "1.0", "many_io/libvideo.so")
    link(env.site / "plain/broken.so", "", link(tmp_path / "gone/libtbb.so"))
    audit = doctor(env.prefix)
    assert (audit.code, audit.hints) == (0, [])
    assert "libmany_cuda11 (needs libcudart.so.11.0)" in audit.not_checked and "plain" in audit.not_checked
    assert doctor(env.python, "plain").code == 1
    assert doctor(env.python, "many").hints == ["missing-library:possible"]


def test_jax(doctor, env):
    env.write("jaxlib/__init__.py")
    env.record("jaxlib", "0.6.0")
    assert doctor(env.prefix).hints == []
    audit = doctor(env.python, "jaxlib")
    assert audit.hints == ["built-without-cuda:proven"] and "'jax[cuda13]'" in audit.said
    env.write("jax_plugins/xla_cuda13/__init__.py")
    env.record("jax-cuda13-plugin", "0.6.1")
    assert doctor(env.prefix).hints == ["package-mismatch:likely"]
    audit = doctor(env.python, "jaxlib", DRIVER_VERSION=12080)
    assert "driver-too-old:likely" in audit.hints and "'jax[cuda12]'" in audit.said


def test_cupy(doctor, env):
    env.write("cupy/__init__.py")
    env.record("cupy-cuda11x", "14.0.0")
    audit = doctor(env.prefix)
    assert audit.hints == ["missing-library:likely"] and "libnvrtc.so.11.2" in audit.said
    link(env.site / "nvidia/cuda_nvrtc/lib/libnvrtc.so.11.2")
    assert doctor(env.prefix).hints == []
    (env.site / "cupy_cuda11x-14.0.0.dist-info").rename(env.site / "cupy_cuda13x-14.0.0.dist-info")
    audit = doctor(env.python, "cupy", GPU_ARCH=70)
    assert "arch-mismatch:proven" in audit.hints and "install cupy-cuda12x`" in audit.said


def test_two_wheels_that_write_one_file(doctor, env):
    for name in ("nvidia-nccl-cu12", "nvidia-nccl-cu13"):
        env.record(name, "2.28.9", "nvidia/nccl/lib/libnccl.so.2")
    assert doctor(env.prefix).hints == ["package-mismatch:possible"]


def test_packages_are_found_where_python_finds_them(doctor, env, tmp_path):
    venv.create(tmp_path / "empty", symlinks=True)
    empty = Environment(tmp_path / "empty")
    assert doctor(empty.prefix).packages == []
    assert doctor(empty.prefix, PYTHONPATH=env.site).packages == ["PyTorch"]
    assert doctor(empty.prefix, PYTHONUSERBASE=env.prefix).packages == []
    mapping = f"MAPPING: dict[str, str] = {{'torch': '{env.site}/torch'}}\n"
    empty.write("__editable___torch_finder.py", mapping)
    for line in (
        f"\ufeff{env.site} \r\n",
        f"import site; site.addsitedir('{env.site}')",
        "import __editable___torch_finder; 1",
    ):
        empty.write("more.pth", line)
        assert doctor(empty.prefix).packages == ["PyTorch"]
    empty.write("more.pth")
    settings = empty.prefix / "pyvenv.cfg"
    settings.write_text(
        settings.read_text().replace(
            "include-system-site-packages = false", "Include-System-Site-Packages =  True "
        ),
        newline="\r\n",
    )
    assert (
        doctor(empty.prefix, PYTHONUSERBASE=env.prefix)
        .json["machine"]["binaries"][0]["path"]
        .startswith(str(env.site))
    )


def test_scripts_that_stand_for_a_python(doctor, env, tmp_path):
    (tmp_path / "pyenv/versions").mkdir(parents=True)
    (tmp_path / "pyenv/versions/3.12.1").symlink_to(env.prefix)
    (tmp_path / ".python-version").write_text("3.12\r\n")
    script = tmp_path / "python3"
    for body in (f'exec "{env.python}" "$@"', f'export PYENV_ROOT="{tmp_path}/pyenv"\nexec pyenv exec'):
        script.write_text(f"#!/bin/sh\n{body}\n")
        assert doctor(script).packages == ["PyTorch"]
    script.write_text(f'#!/bin/sh\nexport PYTHONPATH=/other\nexec "{env.python}" "$@"\n')
    script.chmod(0o755)
    audit = doctor(script)
    assert audit.code == 2 and "sys.executable" in audit.errors
    script.rename(tmp_path / "python")
    audit = doctor(PATH=f"{tmp_path}:{env.prefix}/bin")
    assert audit.code == 0 and "the Python on PATH" in audit.not_checked


def test_pyenv_may_have_a_python_that_the_system_lacks(doctor, env, tmp_path):
    (env.prefix / "bin/python3").unlink()
    env.python.rename(env.prefix / "bin/python3")
    (shims := tmp_path / "pyenv/shims").mkdir(parents=True)
    for name in ("python", "python3"):
        (shims / name).write_text(f'#!/bin/sh\nexport PYENV_ROOT="{tmp_path}/pyenv"\nexec pyenv exec\n')
        (shims / name).chmod(0o755)
    audit = doctor(PATH=f"{shims}:{env.prefix}/bin")
    assert (audit.packages, audit.has_gaps) == (["PyTorch"], False)


def test_a_saved_audit_is_shown_as_it_was_printed(doctor, env, kernels, tmp_path):
    env.extension(f"fast/_C{SUFFIX}", "const std::string&", kernels[90])
    env.extension(f"fast/older{SUFFIX}", "const std::string&", kernels[80])
    (tmp_path / "saved.json").write_text(json.dumps(doctor(env.prefix).json, indent=2))
    assert doctor.run(COMMAND, "show", "saved.json").stdout == doctor.text(env.prefix)


def test_a_mistyped_name_and_hostile_text(doctor, env):
    audit = doctor(env.python, "troch")
    assert audit.code == 2 and f"no such module in {env.python}" in audit.errors
    env.write("torch/version.py", "__version__ = '2\x1b[2J'\ncuda = None\n")
    assert "\x1b" not in doctor.text(env.prefix)


def test_an_editable_module(doctor, env, kernels, tmp_path):
    env.extension(tmp_path / f"project/fast_cuda{SUFFIX}", "const std::string&", kernels[80])
    env.write("fast.pth", "import __editable___fast_finder; __editable___fast_finder.install()")
    env.write("__editable___fast_finder.py", f"MAPPING = {{'fast_cuda': '{tmp_path}/project/fast_cuda'}}")
    env.record("fast", "1.0")
    env.write("fast-1.0.dist-info/top_level.txt", "fast_cuda\n")
    for names in ([], ["fast"], ["fast_cuda"]):
        audit = doctor(env.python, *names)
        assert audit.hints == ["arch-mismatch:proven"] and audit.said.startswith("fast 1.0 has no code")


def test_code_and_libraries_outside_a_packages_folder(doctor, env, kernels):
    def module(name, need, **run_path):
        env.write(f"{name}/__init__.py")
        link(env.site / name / f"_core{SUFFIX}", MODULE.format("_core"), need, language="c++", **run_path)

    module(
        "fast", link(env.site / "fast.libs/libfast-1a2b.so", "", kernels[80]), rpath="$ORIGIN/../fast.libs"
    )
    module("pool", link(env.site / "libpool/lib64/libpool.so", "", kernels[90]))
    assert doctor(env.prefix).hints == ["arch-mismatch:likely"]
    env.write("fast/kernels/hopper.cubin")
    audit = doctor(env.python, "pool")
    assert audit.code == 0 and "pool opens the libraries of other wheels" in audit.not_checked
    assert "arch-mismatch:possible" in audit.hints


def test_only_a_variant_may_fail_beside_a_file_that_loads(doctor, env, kernels):
    env.extension("addon/libaddon_torch25.so", "const std::string&", kernels[90])
    env.extension("addon/libaddon_torch26.so", abi=0)
    env.extension(f"addon/ops/_C{SUFFIX}", "const std::string&", kernels[80])
    audit = doctor(env.prefix)
    assert (
        audit.hints == [] and "no code for sm_90: _C." in audit.not_checked and "torch26" in audit.not_checked
    )
    broken = env.extension(f"addon/_C{SUFFIX}", "int")
    assert doctor(env.prefix).hints == ["undefined-symbol:likely"]
    broken.with_name("_image.so").write_bytes(broken.read_bytes()[:5000])
    broken.unlink()
    audit = doctor(env.prefix)
    assert audit.code == 1 and "_image.so can't be imported: it is truncated" in audit.said


def test_a_cpu_twin_is_no_variant_and_another_systems_file_no_damage(doctor, env):
    env.write("tool/speedups.cpython-311-darwin.so", "not ELF" * 20)
    env.write("script/libscript.so", "INPUT(libother.so)")
    env.extension("scatter/_scatter_cpu.so")
    assert doctor(env.prefix).hints == []
    env.extension("scatter/_scatter_cuda.so", "int")
    assert doctor(env.prefix).hints == ["undefined-symbol:likely"]


@pytest.mark.parametrize(
    ("paths", "text", "is_module"),
    [
        (["fast/_C.so"], "", True),
        (["fast/_C.so", "fast/_D.so"], "", True),
        (["fast.so"], "version https://git-lfs.github.com/spec/v1\n" * 3, True),
        (["fast/_C.cpython-311-darwin.so"], "not ELF" * 20, True),
        (["fast/ops/_C.so"], "version https://git-lfs.github.com/spec/v1\n" * 3, True),
        (["fast/liba_arm64.so", "fast/libb_arm64.so"], "not ELF" * 20, False),
        (["fast/data/stopwords.so"], "iyo\n" * 40, False),
        (["fast/lib/libsdk.so"], "INPUT(libother.so)", False),
    ],
)
def test_a_package_whose_files_are_no_libraries(doctor, env, paths, text, is_module):
    for path in paths:
        env.write(path, text)
    if "/" in paths[0]:
        env.write("fast/__init__.py")
        env.write("fast/data/__init__.py")
    audit = doctor(env.python, "fast")
    assert audit.code == int(is_module)
    assert ("no libraries for this machine" in audit.not_checked) != is_module
    assert (f"{paths[0]} can't be imported" in audit.said) == is_module
    assert doctor(env.python).hints == []


def test_a_broken_file_beside_a_sound_module_is_named(doctor, env):
    env.write("fast/__init__.py")
    env.write("fast/_C.so", "not ELF" * 20)
    env.extension(f"fast/other{SUFFIX}")
    audit = doctor(env.python, "fast")
    assert (audit.code, audit.has_gaps) == (0, True)
    assert f"no libraries for this machine: {env.site}/fast/_C.so" in audit.not_checked


def test_half_an_installation(doctor, env):
    env.write("torch/__init__.py", "from torch._C import *")
    (env.site / f"torch/_C{SUFFIX}").unlink()
    env.write("jaxlib/__init__.py")
    env.write("jax_plugins/xla_cuda12/__init__.py")
    env.record("jaxlib", "0.6.0")
    env.record("jax-cuda12-pjrt", "0.6.0")
    said = doctor(env.prefix).said
    assert "no compiled module `_C`" in said and "jax-cuda12-plugin is not installed" in said
    env.write("jaxlib-0.6.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: cp37-cp37m-linux_x86_64\n")
    assert "JAX 0.6.0 was built for another Python" in doctor(env.prefix).said
    env.python.unlink()
    env.python.symlink_to("/gone/python")
    assert "a link to a Python that is gone" in doctor(env.prefix).said


def test_a_cpu_build_beside_another_user_of_the_gpu(doctor, env, kernels):
    env.write("torch/version.py", "__version__ = '2.5.1+cpu'\ncuda = None\n")
    link(env.site / "simulator/core.so", "", kernels[90])
    assert doctor(env.prefix).hints == ["built-without-cuda:possible"]
    assert doctor(env.python, "torch").hints == ["built-without-cuda:proven"]
    env.record("simulator", "1.0", requires=["torch"])
    assert doctor(env.prefix).hints == ["built-without-cuda:proven"]


def test_a_project_and_a_target_folder(doctor, env, tmp_path):
    (tmp_path / "python").mkdir()
    for argument in (".", "python"):
        assert doctor(argument, PATH=env.prefix / "bin").packages == ["PyTorch"]
    target = Environment(tmp_path)
    target.site = tmp_path / "target"
    env.extension(target.site / f"torchvision/_C{SUFFIX}", "int")
    target.record("torchvision", "0.22.1")
    audit = doctor(target.site, env.prefix)
    assert audit.hints == ["undefined-symbol:likely"]
    assert f"--target {target.site} --force-reinstall torchvision torch==2.5.1 --index-url" in audit.said
