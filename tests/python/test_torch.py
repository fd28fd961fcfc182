"""What the package wraps in PyTorch, and an extension built as for an older one."""

import subprocess
import sys
import textwrap

import pytest

from tools import HOST, RUNTIME, package_folder, run

# The parts of PyTorch that graphs use, on a machine with three devices.
SIMULATED_TORCH = """
import contextlib, sys, cuctx
from types import SimpleNamespace as names
now = names(device=0, in_use={0, 1, 2}, segments=[], calls=[])

@contextlib.contextmanager
def device(index):
    before, now.device = now.device, index
    try:
        yield
    finally:
        now.device = before

def graph_class(name):
    def replay(self):
        now.calls.append("launch")
    return type(name, (), dict(capture_begin=lambda self, pool=None: 0, pool=lambda _: (7, 0), replay=replay))

torch = sys.modules["torch"] = type(sys)("torch")
vars(torch).update(
    autograd=names(_engine_run_backward=print),
    accelerator=names(Graph=graph_class("Graph")),
    _C=names(_cuda_hasPrimaryContext=lambda index: index in now.in_use),
    cuda=names(
        CUDAGraph=graph_class("CUDAGraph"), device=device, device_count=lambda: 3,
        is_initialized=lambda: True, current_device=lambda: now.device, memory_snapshot=lambda: now.segments,
        current_stream=lambda: names(cuda_stream=100 + now.device),
    ),
)
library = cuctx._native.native()
library.cuctx_replay_begin = lambda stream, text, file, line: now.calls.append((now.device, stream, text))
library.cuctx_replay_end = lambda bracket: now.calls.append(now.device)

def replayed(graph):
    now.calls = []
    graph.replay()
    assert now.device == 0
    return now.calls
"""


@pytest.fixture
def python(site):
    return lambda *parts: run(sys.executable, "-c", "".join(map(textwrap.dedent, parts)), PYTHONPATH=site)


@pytest.fixture(scope="module")
def torch():
    if subprocess.run([sys.executable, "-c", "import torch"], capture_output=True).returncode != 0:
        pytest.skip("PyTorch can't be imported")


def test_a_replay_is_recorded_on_the_device_of_its_capture(python):
    python(
        SIMULATED_TORCH,
        """
        cuctx._torch.follow()
        for kind in torch.cuda.CUDAGraph, torch.accelerator.Graph:
            graph, text = kind(), f"{kind.__name__}.replay()".encode()
            for index in 2, 1:
                with device(index):
                    graph.capture_begin(pool=None)
                assert replayed(graph) == [(index, 100 + index, text), "launch", index]
        """,
    )


def test_an_earlier_capture_is_recorded_only_if_its_device_is_sure(python):
    python(
        SIMULATED_TORCH,
        """
        del torch.accelerator
        cuctx._torch.follow()
        assert replayed(torch.cuda.CUDAGraph()) == ["launch"]
        now.segments = [dict(device=1, segment_pool_id=(0, 0)), dict(device=2, segment_pool_id=(7, 0))]
        assert replayed(torch.cuda.CUDAGraph())[-1] == 2
        del torch.cuda.memory_snapshot
        assert replayed(torch.cuda.CUDAGraph()) == ["launch"]
        now.in_use = {1}
        assert replayed(torch.cuda.CUDAGraph())[-1] == 1
        """,
    )


def test_real_graphs_know_their_device(gpu, python):
    package_folder("torch")
    python("""
        import cuctx, torch
        last = torch.cuda.device_count() - 1
        def captured():
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.device(last), torch.cuda.graph(graph, stream=torch.cuda.Stream()):
                total.add_(total * 0 + 1)
            return graph
        total = torch.zeros(1, device=last)
        early = captured()
        cuctx.install()
        for graph in early, captured():
            graph.replay()
            assert graph._cuctx_device == last and torch.cuda.current_device() == 0
        assert total.item() == 2
        # As if a second device were in use, so that the memory pool decides.
        torch.cuda.device_count, torch._C._cuda_hasPrimaryContext = lambda: 2, lambda index: True
        assert cuctx._torch._infer_device(early, torch) == last
    """)


def test_modules_keep_a_deep_path_and_keyword_tensors(torch, python):
    python("""
        import cuctx, torch
        class Wrap(torch.nn.Module):
            def forward(self, x, *, mask, scale):
                for child in self.children():
                    return child(x, mask=mask, scale=scale)
                return cuctx.current_state()["noticed"]["scopes"][0]
        def innermost(path):
            net = Wrap()
            for name in reversed(path.split(".")):
                net, inner = Wrap(), net
                net.add_module(name, inner)
            return net(torch.zeros(2), mask=torch.zeros(3), scale=0.5)
        cuctx.scope_modules()
        path = "base_model.model.vision_tower.vision_model.embeddings.position_embedding"
        seen = innermost(path)
        assert seen["name"] == "Wrap " + path and seen["values"] == {}
        assert {each["name"]: each["shape"] for each in seen["tensors"]} == {"input": [2], "mask": [3]}
        name = innermost(f"{path}.{path}.last")["name"]
        assert name.startswith("Wrap base_model.") and "…" in name and name.endswith("_embedding.last")
    """)


def test_torch_compile_warns_only_of_the_programs_own_hooks(torch, python):
    output = python("""
        import cuctx, sys, torch
        cuctx.scope_modules()
        net = torch.compile(torch.nn.Sequential(torch.nn.Linear(2, 2)), backend="eager", fullgraph=True)
        net(input=torch.zeros(2))
        print("its own hook", file=sys.stderr)
        torch.nn.modules.module.register_module_forward_hook(lambda *_: None)
        net(input=torch.zeros(2))
    """)
    assert ["global hooks" in part for part in output.split("its own hook")] == [False, True]


@pytest.mark.parametrize(("abi", "warnings"), [(0, 1), (1, 0)])
def test_an_extension_with_the_old_string_abi_says_that_the_history_is_split(abi, warnings, python, tmp_path):
    source, extension = tmp_path / "extension.cpp", tmp_path / "extension.so"
    source.write_text('#include <cuctx/cuctx.hpp>\nextern "C" void work() { CUCTX_SCOPE("extension"); }')
    flags = ["-std=c++17", "-shared", "-fPIC", f"-D_GLIBCXX_USE_CXX11_ABI={abi}"]
    run("g++", *flags, *HOST, source, *RUNTIME, "-o", extension)
    steps = [f"ctypes.CDLL('{extension}', mode).work()\n", "with cuctx.scope('package'): pass\n"]
    for mode in ("RTLD_LOCAL", "RTLD_GLOBAL"):
        for order in (steps, steps[::-1]):
            output = python(f"import ctypes, cuctx; mode = ctypes.{mode}\n", *order, *order)
            assert output.count("two histories") == warnings
