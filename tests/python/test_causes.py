"""PyTorch's operators, modules and bad values, with the stand-in driver. test_mistakes.py has real ones."""

import configparser
import re
import sys

import pytest

from tools import ROOT, toolchain

ROWS = 'ind >=0 && ind < ind_dim_size && "vectorized gather kernel index out of bounds"'
CLOSURE = 'idx_dim >= 0 && idx_dim < index_size && "scatter gather kernel index out of bounds"'
LABEL = "t >= 0 && t < n_classes"
SOURCE = "/src/ATen/native/cuda"


def printed(condition, place="Kernel.cu:16", block=0, function="operator()", folder=SOURCE):
    thread = f"block: [{block},0,0], thread: [0,0,0]"
    return f"{folder}/{place}: {function}: {thread} Assertion `{condition}` failed."


@pytest.fixture
def fail(watched):
    def with_assertion(text, line=None, python=sys.executable, **variables):
        watched.script(
            f"from stand_in_torch import *\n{text}\nwait()",
            python,
            ASSERTION=printed(ROWS) if line is None else line,
            **variables,
        )
        watched.hints = {hint["id"]: hint for hint in watched.report["hints"]} if watched.report else {}
        return watched

    return with_assertion


MODEL = "model = Module(text=Module(tokens=Embedding(100), wpe=Embedding(8)))\n"


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_the_operator_the_module_and_the_value(fail, version):
    w = fail(
        MODEL + "for last in 5, 99, 100, 7: model('text.tokens', [0, 1, last, 200 * (last == 100)])",
        python=toolchain(f"python-{version}") / "bin" / "python",
    )
    assert "faulted  embedding in text.tokens of Module (weight float32[100, 4]) at " in w.output
    assert [w.launch[key] for key in ("operator", "module", "occurrence")] == ["embedding", "text.tokens", 3]
    assert w.report["assertion"] == {
        "condition": ROWS,
        "file": f"{SOURCE}/Kernel.cu",
        "line": 16,
        "function": "operator()",
        "block": [0, 0, 0],
        "thread": [0, 0, 0],
        "values": {"value": 100, "position": 2, "count": 4, "bound": 100},
        "printed": True,
    }
    assert [(name, hint["confidence"]) for name, hint in w.hints.items()] == [
        ("index-out-of-range", "proven"),
        ("device-assert", "proven"),
    ]
    assert w.output.count(printed(ROWS)) == w.output.count("\ncause ") == 1
    assert not re.search(
        "unwrapped|watch|default stream|CUCTX_|sanitizer|#1=", w.output.partition("\nfaulted")[2]
    )


@pytest.mark.parametrize(
    ("text", "condition", "facts", "fix"),
    [
        (
            MODEL + "model('text.wpe', range(10))",
            ROWS,
            "holds 8 at element 8 of 10 (flattened)",
            "truncation",
        ),
        (MODEL + "model('text.wpe', [-1])", ROWS, "holds -1, and", "negative id"),
        ("m = Module(composition=Embedding(5)); m('composition', [5])", ROWS, "holds 5", "resize_token"),
        ("embedding([3, -100], 50)", ROWS, "holds -100 at element 1 of 2", "negative id"),
        ("embedding([-50, -51], 50, operator='index_Tensor', wraps=True)", ROWS, "indices -50 to 49", "Fix"),
        ("cross_entropy([-100, 9, 10], 10)", LABEL, "holds 10 at element 2 of 3", "subtract 1"),
        ("cross_entropy([-100, -1], 10)", LABEL, "holds -1 at element 1", "ignore_index=-1"),
        ("gather([1, 2, -100], 9, [(7, 0), (3, 8)], 21)", CLOSURE, "-100 at element 2 of 3", "masked_fill"),
        ("gather([1, 50, 2, 50, 9], 9, [(3, 16)], 3)", CLOSURE, "holds 9 at element 2 of 3", "Fix"),
        ("gather([1, 9, 2, 3], 9, [(2, 16), (2, 8)], 4)", CLOSURE, "holds 9, and", "Fix"),
        (
            "index([-5, 4], [0, 7], (5, 7))",
            '"index out of bounds"',
            "2nd indexed dimension holds 7 at element 1 of 2 (broadcast, in memory order)",
            "Fix",
        ),
        ("bce([-0.0, 1, 1.1], [0, 0, 9])", "input_val >= zero", "input holds 1.1 at element 2", "Logits"),
        ("bce([-0.0, 1, 1.1], [0, 9, 0])", "target_val >= zero", "target holds 9 at element 1", "255"),
        ("bce([0, -float('nan')], [0, 1])", "input_val >= zero", "holds NaN at element 1", "learning rate"),
        (
            "call('multinomial', '_assert_async_cuda_kernel', 'q', 0)",
            "probability tensor contains either `inf`, `nan` or element < 0",
            "hold NaN",
            "not logits",
        ),
    ],
)
def test_each_cause(fail, text, condition, facts, fix):
    w = fail(text, printed(condition))
    (hint,) = (hint for name, hint in w.hints.items() if name.endswith("-out-of-range"))
    assert facts in hint["evidence"]
    assert fix in hint["fix"]
    assert w.report["assertion"]["condition"] == condition


@pytest.mark.parametrize(("line", "confidence"), [(163, "proven"), (170, "likely")])
def test_a_closure_of_another_version_proves_no_value(fail, line, confidence):
    w = fail("gather([1, 9], 9, [(2, 8)], 2)", printed(CLOSURE, f"ScatterGatherKernel.cu:{line}"))
    assert w.hints["index-out-of-range"]["confidence"] == confidence


@pytest.mark.parametrize(
    "text",
    [
        "embedding([1, 100], 100, count=513)",
        "embedding([1, 100], 100, at=4088)",
        "embedding([1, 100], 100, at=-8)",
        "embedding([1, 100], 100, at=4)",
        "embedding([1, 100], 100, count=-1)",
        "gather([1, 9], 9, [(2, 4096)], 2)",
        "gather([1, 9], 9, [(2, -8)], 2)",
        "gather([1, 9], 9, [(2, 8)], 3)",
        "gather([1, 9], 9, [(2, 8)], 2, size=672)",
        "gather([1, 9], 9, 5 * [(2, 8)], 32)",
    ],
)
def test_no_scan_leaves_its_allocation_or_trusts_strange_arguments(fail, text):
    w = fail(text, SHOW_SCANS=1)
    assert "a scan of" not in w.output
    assert "holds" not in w.hints["index-out-of-range"]["evidence"]
    assert w.report["assertion"]["values"] == {}


@pytest.mark.parametrize(
    ("variables", "scans"),
    [
        ({}, 1),
        ({"CUCTX_MODE": "record"}, 0),
        ({"CUCTX_MARKS": "values"}, 0),
        ({"CUCTX_SKIP_CHECKS": "index-out-of-range"}, 0),
    ],
)
def test_settings_turn_the_scan_off(fail, variables, scans):
    assert fail("embedding(512 * [1], 100)", SHOW_SCANS=1, **variables).output.count("a scan of 512") == scans


def test_an_earlier_bad_value_is_not_this_launchs(fail):
    w = fail("embedding([7], 5, grid=1); embedding([1], 5, grid=ASSERT)")
    assert w.report["assertion"]["values"] == {}


def test_an_unknown_assertion_gets_the_general_report(fail):
    function = "void f(int) [with T = a::b]: c:1: d"
    w = fail("embedding([9], 5)", printed("size > 0 && `%s` {value}", "a:b.cu:7", function=function))
    assert list(w.hints) == ["device-assert"]
    assert w.hints["device-assert"]["evidence"] == "`size > 0 && `%s` {value}` is false."
    assert "The kernel is PyTorch's" in w.hints["device-assert"]["fix"]
    assert [w.report["assertion"][key] for key in ("file", "line", "function")] == [
        f"{SOURCE}/a:b.cu",
        7,
        function,
    ]


def test_a_kernel_of_ones_own_keeps_the_advice_for_authors(fail):
    w = fail("launch(kernel(), ASSERT)", printed("i < n"))
    assert "CUCTX_DEVICE_ASSERT" in w.hints["device-assert"]["fix"]
    assert "assert   `i < n` failed at Kernel.cu:16" in w.output


@pytest.mark.parametrize("line", ["", "Assertion `x` failed.", "f.cu: block: [0] Assertion `x` failed."])
def test_a_cause_without_the_drivers_line(fail, line):
    w = fail("embedding([9], 5)", line)
    assert "assertion" not in w.report
    assert "holds 9, and" in w.hints["index-out-of-range"]["evidence"]


def test_a_block_outside_the_grid_vetoes_the_verdict(fail):
    w = fail("embedding([9], 5)", printed(ROWS, block=14))
    assert (w.blame["verdict"], w.hints["index-out-of-range"]["confidence"]) == ("candidates", "likely")


def test_a_kernel_of_ones_own_may_have_launched_the_block_that_failed(fail):
    start = "call('gather', 'other', 'q', 0, grid=15, stream=c_void_p(64))"
    w = fail(f"{start}; launch(kernel('other_parent'), ASSERT)", printed("i < n", block=14, folder="/own"))
    assert (w.blame["verdict"], len(w.blame["launches"])) == ("candidates", 2)
    assert "PyTorch" not in w.hints["device-assert"]["fix"]


def test_an_assertion_of_ones_own_is_not_explained_by_another_bad_value(fail):
    start = "embedding([9], 5, at=64, grid=15, stream=c_void_p(64))"
    w = fail(f"{start}; launch(kernel('other_own'), ASSERT)", printed(ROWS, folder="/own"))
    assert (w.blame["verdict"], list(w.hints)) == ("candidates", ["device-assert"])


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        ("call('gather', 'other', 'q', 0, stream=c_void_p(64))", "exact"),
        ("embedding([1], 5, stream=c_void_p(64))", "candidates"),
    ],
)
def test_a_bad_value_picks_among_streams(fail, other, verdict):
    start = other.replace("))", "), grid=15)")
    w = fail(f"{start}; embedding([9], 5, at=64)")
    assert (w.blame["verdict"], w.launch["operator"]) == (verdict, "embedding")
    assert "\nstreams" not in w.output


@pytest.mark.parametrize(
    ("text", "model", "module"),
    [
        ("m = Embedding(5); m([9])", "Embedding", None),
        ("m = Module(e=Embedding(5)); m.forward('e', [9])", "Module", "e"),
        ("e = Embedding(5); m = Module(a=e, b=Module(c=e)); m('b.c', [9])", "Module", "b.c"),
        (
            "m = Embedding(5)\nfor _ in range(9): m = Module(x=m)\nm('.'.join(9 * 'x'), [9])",
            "Module",
            ".".join(9 * "x"),
        ),
        ("m = Module(_orig_mod=Module(e=Embedding(5))); m('_orig_mod.e', [9])", "Module", "e"),
        ("import gc; m = Module(e=Embedding(5)); gc.freeze(); m('e', [9])", "Module", "e"),
        ("Module(e=Embedding(5))('e', [9]); filler = [bytes(n % 99) for n in range(99999)]", None, None),
        ("Embedding(5)([9]); m = Embedding(6)", None, None),
        ("m = Module(e=Embedding(5)); m('e', [9]); m._modules['e'].__init__(6)", None, None),
        ("def forward(x): embedding(x, 5)\nforward([9])", None, None),
        ("def forward(): embedding([9], 5)\nforward()", None, None),
    ],
)
def test_modules_as_they_are_called_and_freed(fail, text, model, module):
    w = fail(text)
    assert (w.launch.get("model"), w.launch.get("module")) == (model, module)


@pytest.mark.parametrize(
    ("operator", "advice"),
    [("gather", "Split the dimension of 65536"), ("scaled_dot_product_attention", "q.transpose(1, 2)")],
)
def test_a_refusal_says_what_to_change_in_the_call(fail, operator, advice):
    w = fail(f"call('{operator}', 'k', 'q', 0, grid=1, y=65536)")
    assert advice in w.hints["grid-too-large"]["fix"]
    assert "blockIdx" not in w.output


def test_a_bad_access_in_pytorchs_kernel_needs_no_rebuild(fail):
    (step,) = fail("call('gather', 'k', 'q', 0, grid=FAULT)").report["next_steps"]
    assert "-lineinfo" not in step
    assert "cuctx run --dump -- " in step


def test_the_data_is_well_formed():
    keys = {
        "overloads": "suffixes",
        "check": "name file kernel assertion operator",
        "flattened": "operator",
        "scan": "check kernel parameters int32 int64 uint8 float16 bfloat16 float32 float64 values sizes"
        " strides iterator below wraps ignored tensors closure_of",
        "cause": "check operator innermost assertion value hint found cause fix",
        "fix": "hint library operator evidence fix",
        "next": "library step sanitizer",
        "error": "message status",
    }
    blanks = {"value", "where", "bound", "first", "last", "ignored", "index", "range", "tables"}
    numbers = iter(range(1000))
    text = (ROOT / "python" / "pytorch.ini").read_text()
    data = configparser.ConfigParser(interpolation=None)
    data.read_string(re.sub(r"^\[(\w+)]$", lambda m: f"[{m[1]} {next(numbers)}]", text, flags=re.MULTILINE))
    sections = [(name.split()[0], data[name]) for name in data.sections()]
    checks = {section["name"] for kind, section in sections if kind == "check"}
    hints = (ROOT / "docs" / "hints.md").read_text()
    for kind, section in sections:
        assert set(section) <= set(keys[kind].split())
        assert section.get("check", "index") in checks
        if kind == "cause":
            assert f"| `{section['hint']}` |" in hints
            assert "cause" in section or "value" in section
            assert set(re.findall(r"{(\w+)}", " ".join(section.values()))) <= blanks
    assert {
        section["check"] for kind, section in sections if kind == "cause" and "cause" in section
    } == checks
