"""`cuctx doctor` on real packages. Where an import can show the truth, the answer is compared with it."""

import os
import re
from pathlib import Path

import pytest

from tools import package_folder


@pytest.fixture
def real():
    if "CUCTX_TEST_REAL_WHEELS" not in os.environ:
        pytest.skip("CUCTX_TEST_REAL_WHEELS is not set")
    return Path(os.environ["CUCTX_TEST_REAL_WHEELS"]).resolve()


@pytest.mark.parametrize(
    ("arch", "driver", "hint"), [(61, 13000, "arch-mismatch:proven"), (90, 12080, "driver-too-old:likely")]
)
def test_the_pytorch_that_the_other_tests_use(doctor, arch, driver, hint):
    torch = package_folder("torch")
    if "cu13" not in (torch / "version.py").read_text():
        pytest.skip("PyTorch isn't a build for CUDA 13")
    assert hint not in doctor(torch).hints
    audit = doctor(torch, GPU_ARCH=arch, DRIVER_VERSION=driver)
    assert audit.code == 1 and hint in audit.hints and "whl/cu126" in audit.said


@pytest.mark.parametrize(
    ("name", "driver", "packages"),
    [
        ("torch-cuda13", 13000, ["PyTorch", "Triton", "torchvision"]),
        ("torch-cuda12", 12020, ["PyTorch", "Triton", "torchvision"]),
        ("jax-cupy", 12080, ["JAX", "CuPy"]),
    ],
)
def test_a_sound_environment(doctor, real, name, driver, packages):
    audit = doctor(real / name, DRIVER_VERSION=driver)
    assert (audit.code, audit.hints, audit.packages) == (0, [], packages)


def test_no_code_for_the_gpu(doctor, real):
    audit = doctor(real / "torch-cuda12", "torch", GPU_ARCH=120, DRIVER_VERSION=12080)
    assert audit.hints[0] == "arch-mismatch:proven" and "whl/cu128" in audit.said


def test_a_cpu_build(doctor, real):
    audit = doctor(real / "torch-cpu")
    assert audit.code == 1 and audit.hints == ["built-without-cuda:proven"]


def test_cuda_13_on_an_older_driver(doctor, real):
    audit = doctor(real / "torch-cuda13", DRIVER_VERSION=12080)
    assert audit.code == 1 and audit.hints == ["driver-too-old:likely"]


def test_a_shadowed_nvjitlink(doctor, real):
    python = real / "torch-cuda12/bin/python"
    shadow = {"LD_LIBRARY_PATH": real / "old-nvjitlink/nvidia/nvjitlink/lib"}
    error = doctor.run(python, "-c", "import torch", **shadow).stderr
    assert "undefined symbol: __nvJitLink" in error
    audit = doctor(python, **shadow)
    assert audit.code == 1 and audit.hints == ["undefined-symbol:likely"] and "`__nvJitLink" in audit.said
    (fix,) = re.findall("`(export .*?)`", audit.said)
    script = f"{fix}; {python} -c 'import torch'"
    assert doctor.run("/bin/sh", "-c", script, PATH=os.environ["PATH"], **shadow).returncode == 0


def test_an_extension_for_the_other_abi(doctor, real):
    python, folder = real / "torch-cuda12/bin/python", real / "new-abi-torchvision"
    script = f"import torch; torch.ops.load_library('{folder}/torchvision/_C.so')"
    assert "undefined symbol" in doctor.run(python, "-c", script).stderr
    audit = doctor(python, PYTHONPATH=folder)
    assert audit.code == 1 and audit.hints == ["undefined-symbol:likely"]
    assert "torchvision 0.22.1 was built for a PyTorch with the other C++ ABI" in audit.said
