"""The example extension on a GPU, built against the installed package."""

import shutil
import sys

import pytest

from tools import ROOT, made_once, package_folder, run

pytestmark = pytest.mark.usefixtures("gpu")
EXAMPLE = ROOT / "examples" / "extension"
SCRIPT = ROOT / "tests" / "python" / "scripts" / "extension.py"
USER = SCRIPT.with_name("extension_user.py")


@pytest.fixture(scope="session")
def path(shared, site):
    def build(folder):
        shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
        run(sys.executable, "setup.py", "-q", "build_ext", "--inplace", cwd=folder, PYTHONPATH=site)

    package_folder("torch")
    return f"{site}:{made_once(shared / 'extension', build)}"


@pytest.mark.parametrize(
    "scenario",
    ["forward", "backward", "graph_forward", "graph_backward", "outside", "refusals", "without_monitoring"],
)
def test_scenario(path, scenario):
    run(sys.executable, SCRIPT, scenario, PYTHONPATH=path)


@pytest.mark.parametrize("scenario", ["forward", "outside", "without_monitoring"])
def test_the_package_alone_attaches_the_report(path, scenario):
    run(sys.executable, SCRIPT, scenario, PYTHONPATH=path, CUCTX_ATTACH="off")


@pytest.fixture(scope="session")
def loaded(shared, site):
    """The example again, from `load`, with the package in a folder whose name needs quotes."""

    def build(folder):
        shutil.copytree(site / "cuctx", folder / "a site (2)" / "cuctx")
        script = f"""if True:
            import cuctx
            from torch.utils.cpp_extension import load
            sources = ["{EXAMPLE}/lookup.cu", "{EXAMPLE}/bindings.cpp"]
            cuctx.extension(load, "second", sources, ["-O1"], build_directory=".", is_python_module=False)
        """
        run(sys.executable, "-c", script, cwd=folder, PYTHONPATH=folder / "a site (2)")

    package_folder("torch")
    return made_once(shared / "loaded-extension", build) / "second.so"


@pytest.fixture
def user(path, shared, loaded):
    """Runs a script that has the extensions, and not the package unless it is asked for."""

    def start(*words, before=(), code=0, package=False, **variables):
        folders = path if package else shared / "extension"
        command = [*before, sys.executable, USER, loaded, *words]
        return run("timeout", "120", *command, code=code, PYTHONPATH=folders, **variables)

    return start


@pytest.mark.parametrize("way", ["module", "library", "both"])
@pytest.mark.parametrize("noticer", ["item", "cpu", "synchronize", "operator", "matmul"])
def test_a_user_who_calls_nothing_catches_the_report(user, way, noticer):
    output = user(way, noticer, "caught")
    assert (output.count("faulted  lookup_rows<<<"), output.count("verdict exact")) == (1, 1)


@pytest.mark.parametrize("beside", ["nothing", "install", "run"])
@pytest.mark.parametrize("noticer", ["item", "matmul", "compiled"])
def test_an_uncaught_error_shows_it_once(user, site, beside, noticer):
    before = [site / "cuctx" / "bin" / "cuctx", "run", "--"] if beside == "run" else []
    output = user("both", noticer, beside, before=before, code=1, package=beside == "install")
    assert output.count("\nfaulted ") == 1
    assert "lookup_rows" in output


def test_the_setting_leaves_pytorchs_error_alone(user):
    output = user("both", "item", "nothing", code=1, CUCTX_ATTACH="off")
    assert "CUDA error" in output
    assert "faulted" not in output


def test_the_extensions_export_nothing_of_cuctx(path, shared, loaded):
    for extension in [*(shared / "extension").glob("*.so"), loaded]:
        exported = run("nm", "-DC", "--defined-only", extension)
        assert "PyInit_" in exported
        assert "cuctx" not in exported


def test_the_example_prints_its_report(site, tmp_path):
    output = run(
        sys.executable, EXAMPLE / "train.py", code=None, PYTHONPATH=site, TORCH_EXTENSIONS_DIR=tmp_path
    )
    assert "faulted  lookup_rows<<<" in output
    assert "in train {step=17}" in output


def test_the_stable_abi(site, tmp_path, request):
    torch = package_folder("torch")
    folders = [
        f"-I{site}/cuctx/include",
        f"-I{torch}/include",
        f"-L{torch}/lib",
        "-ltorch_cpu",
        "-ltorch_cuda",
    ]
    flags = [
        "-std=c++17",
        "-arch=native",
        "-shared",
        "-Xcompiler=-fPIC",
        "-DTORCH_TARGET_VERSION=0x020a000000000000",
    ]
    run("nvcc", *flags, ROOT / "tests" / "compile" / "stable.cu", *folders, "-o", tmp_path / "stable.so")
    run(sys.executable, SCRIPT, "stable", tmp_path / "stable.so", PYTHONPATH=request.getfixturevalue("path"))


def test_all_launches_needs_no_edit(site, tmp_path):
    (tmp_path / "plain.cu").write_text("""
        __global__ void store(float* out, long long at) { out[at] = 1; }
        extern "C" void put(float* data, long long place) {
          store<<<1, 1>>>(data, place);
        }
    """)
    script = """if True:
        import ctypes, cuctx, torch
        from torch.utils.cpp_extension import load
        how = {"build_directory": ".", "is_python_module": False, "extra_cuda_cflags": ["-O2"]}
        cuctx.extension(load, "plain", ["plain.cu"], all_launches=True, **how)
        x = torch.zeros(8, device="cuda")
        for place in 1, 1 << 40, 2:
            ctypes.PyDLL("./plain.so").put(ctypes.c_void_p(x.data_ptr()), ctypes.c_longlong(place))
        x.sum().item()
    """
    package_folder("torch")
    for before in [], [sys.executable, "-m", "cuctx", "run", "--"]:
        text = run(
            "timeout", "200", *before, sys.executable, "-c", script, code=1, cwd=tmp_path, PYTHONPATH=site
        )
        assert text.count("faulted  store<<<(1,1,1), (1,1,1)>>> at plain.cu:4") == 1
        assert f"place={1 << 40}" in text
