"""The Python package, with no GPU."""

import subprocess
import sys
import textwrap

import pytest

from tools import TOOLKIT, run

PRELUDE = """
import ctypes, threading, cuctx
def scopes():
    return cuctx.current_state()["noticed"]["scopes"]
"""


@pytest.fixture
def python(site):
    return lambda code, **named: run(
        sys.executable, "-c", PRELUDE + textwrap.dedent(code), PYTHONPATH=site, **named
    )


def test_values_and_arrays(python):
    python(r"""
        class Array:
            dtype = "int16"
            __cuda_array_interface__ = dict(typestr="<i2", shape=(2, 3), strides=(2, 4), data=(0, False))
        class Broken:
            def __getattr__(self, name): raise ValueError
        same = dict(on=True, i=-3, x=0.5)
        with cuctx.scope("outer", **same, name="a\0b\ud800", big=2**70, size=(1, 2), odd=Broken(), a=Array()):
            with cuctx.scope("inner"):
                inner, outer = scopes()
        assert inner["name"] == "inner" and inner["line"] == outer["line"] + 1
        as_text = dict(name=r"a\x00b\ud800", big=hex(2**70), size="(1, 2)", odd="<Broken>")
        assert outer["values"] == same | as_text
        array = outer["tensors"][0]
        assert (array["dtype"], array["shape"], array["strides"]) == ("int16", [2, 3], [1, 2])
        assert scopes() == []
    """)


def test_generators_may_end_out_of_order_and_on_another_thread(python):
    python("""
        def task(name):
            with cuctx.scope(name):
                yield
        a, b, c = task("a"), task("b"), task("c")
        next(a), next(b), next(c)
        a.close()
        thread = threading.Thread(target=c.close)
        thread.start(), thread.join()
        assert [scope["name"] for scope in scopes()] == ["b"]
        b.close()
        assert scopes() == []
    """)


def test_scopes_are_lent_only_to_the_named_threads_and_only_by_one_lender(python):
    python("""
        from cuctx._native import native
        def seen_by(name):
            seen = []
            def look():
                ctypes.CDLL(None).prctl(15, name)
                seen.extend(scope["name"] for scope in scopes())
            thread = threading.Thread(target=look)
            thread.start(), thread.join()
            return seen
        with cuctx.scope("step"):
            loan = native().cuctx_scopes_lend(b"worker")
            assert seen_by(b"worker_0") == ["step"] and seen_by(b"loader") == []
            second = native().cuctx_scopes_lend(b"worker")
            assert seen_by(b"worker_0") == []
            native().cuctx_loan_end(loan), native().cuctx_loan_end(second)
            assert seen_by(b"worker_0") == []
    """)


def test_other_errors_pass_through_untouched(python):
    python("""
        cuctx.install()
        for error in RuntimeError("CUDA out of memory"), KeyError("cuda"):
            try:
                with cuctx.scope("step"):
                    raise error
            except Exception as caught:
                assert caught is error and len(str(caught)) < 20 and cuctx.report_of(caught) is None
        assert cuctx.find_fault() is None and cuctx.last_report() is None
        assert cuctx.audit()["machine"]["can_run"] in (True, False)
    """)


def test_nvtx_ranges_become_scopes_under_cuctx_run(site, tmp_path):
    source = tmp_path / "ranges.cu"
    source.write_text("""
        #include <nvtx3/nvToolsExt.h>
        extern "C" void enter() {
          nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
          nvtxEventAttributes_t range{};
          range.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
          range.message.registered = nvtxDomainRegisterStringA(domain, "all-reduce");
          nvtxRangePushA("epoch");
          nvtxRangePushW(L"ended");
          nvtxDomainRangePushEx(domain, &range);
          nvtxRangePop();
        }""")
    run("nvcc", "-shared", "-Xcompiler=-fPIC", source, "-o", tmp_path / "ranges.so")
    code = (
        PRELUDE + f"ctypes.CDLL('{tmp_path}/ranges.so').enter(); print([scope['name'] for scope in scopes()])"
    )
    assert (
        run(site / "bin" / "cuctx", "run", "--", sys.executable, "-c", code, PYTHONPATH=site)
        == "['all-reduce', 'epoch']\n"
    )


def test_a_watch_that_cannot_start_warns(python):
    cupti = next(TOOLKIT.glob("**/libcupti.so"), None) or pytest.skip("CUPTI is not installed")
    output = python(f"""
        from cuctx._native import native
        profiler = ctypes.byref(ctypes.c_void_p())
        ctypes.CDLL("{cupti}").cuptiSubscribe(profiler, native().cuctx_version, None)
        with cuctx.watch() as watch:
            print("active:", watch.active)
    """)
    assert "RuntimeWarning: cuctx: kernels won't be watched: " in output
    assert "active: False" in output


def test_scopes_break_no_compiled_graph_and_modules_name_themselves(python):
    if subprocess.run([sys.executable, "-c", "import torch"], capture_output=True).returncode != 0:
        pytest.skip("PyTorch can't be imported")
    output = python("""
        import torch
        def traced(x):
            with cuctx.scope("inside", x=x):
                return x.sin() + 1
        def broken(x):
            with cuctx.scope("inside", x=x):
                torch._dynamo.graph_break()
                return x + 1
        class Look(torch.nn.Module):
            def forward(self, x):
                return scopes()
        cuctx.scope_modules()
        with cuctx.scope("outside"):
            assert torch.compile(traced, backend="eager", fullgraph=True)(torch.zeros(1)).item() == 1
            assert torch.compile(broken, backend="eager")(torch.zeros(1)).item() == 1
            seen = torch.nn.Sequential(Look())(torch.zeros(2, 3))
        assert [scope["name"] for scope in seen] == ["Look 0", "Sequential", "outside"]
        assert seen[0]["tensors"][0]["shape"] == [2, 3] and scopes() == []
    """)
    assert "Dynamo" not in output
