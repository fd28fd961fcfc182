"""The mistakes that PyTorch's users make, under `cuctx run` on a GPU."""

import json
import re
import sys

import pytest

from tools import ROOT, run

pytestmark = pytest.mark.usefixtures("gpu")
SCRIPT = ROOT / "tests" / "python" / "scripts" / "mistakes.py"


@pytest.fixture
def make(site, tmp_path):
    def output_and_report(mistake, code=1, **variables):
        path = tmp_path / "report.json"
        command = [site / "cuctx" / "bin" / "cuctx", "run", "--report", path, "--", sys.executable, SCRIPT]
        output = run("timeout", "120", *command, mistake, code=code, **variables)
        if code == 0:
            return output, path.exists()
        traceback, _, text = output.rpartition("\n\nCUDA error: ")
        assert "Traceback" in traceback
        assert not re.search("^(cause|faulted|refused) ", traceback, re.MULTILINE)
        assert not re.search("Traceback|Assertion `|unwrapped|watch|CUCTX_|-lineinfo|blockIdx", text)
        return text, json.loads(path.read_text())

    return output_and_report


@pytest.mark.parametrize(
    ("mistake", "operator", "value", "position", "bound"),
    [
        ("token", "embedding", 1000, 401, 1000),
        ("token_of_few", "embedding", -1, 3, 1000),
        ("token_in_narrow_rows", "embedding", 1234, 77, 1000),
        ("token_among_millions", "embedding", 50, 2_000_001, 50),
        ("position", "embedding", 128, 128, 128),
        ("bag", "embedding_bag", 50, 9, 50),
        ("label", "cross_entropy_loss", 10, 7, 10),
        ("label_after_ignored", "cross_entropy_loss", -1, 2, 10),
        ("label_alone", "cross_entropy_loss", 12, 0, 10),
        ("label_unreduced", "cross_entropy_loss", 10, 63, 10),
        ("label_of_a_pixel", "cross_entropy_loss", 255, 100, 21),
        ("label_of_a_pixel_unreduced", "cross_entropy_loss", 255, 100, 21),
        ("gather", "gather", -100, 124, 1000),
        ("gather_expanded", "gather", 30, 11, 30),
        ("scatter", "scatter_add", 9, 4, 9),
        ("one_hot", "one_hot", 5, 13, 5),
        ("index_select", "index_select", 33, 39, 33),
        ("index_add", "index_add", 7, 2, 7),
        ("indexing_rows", "index", -1001, 63, 1000),
        ("indexing", "index", 70, 22, 70),
        ("index_put", "index_put", 51, 8, 50),
        ("beside_a_busy_stream", "index", 1000, 5, 1000),
        ("bce_input", "binary_cross_entropy", -2.5, 6, None),
        ("bce_target", "binary_cross_entropy", 255, 98, None),
        ("bce_nan", "binary_cross_entropy", "nan", 0, None),
    ],
)
def test_the_bad_value(make, mistake, operator, value, position, bound):
    _, report = make(mistake)
    assert (report["blame"]["verdict"], report["blame"]["launches"][0]["operator"]) == ("exact", operator)
    found = report["assertion"]["values"]
    assert (found["value"], found["position"], found.get("bound")) == (value, position, bound)
    assert report["hints"][0]["confidence"] == "proven"
    assert report["hints"][0]["id"] == ("index" if bound else "probability") + "-out-of-range"


@pytest.mark.parametrize(
    ("allocator", "code"), [("expandable_segments:True", 1), ("backend:cudaMallocAsync", None)]
)
def test_other_allocators(make, allocator, code):
    # The second one aborts as it frees a tensor.
    _, report = make("token_among_millions", code=code, PYTORCH_CUDA_ALLOC_CONF=allocator)
    assert report["assertion"]["values"]["position"] == 2_000_001


@pytest.mark.parametrize(
    ("mistake", "hint", "words"),
    [
        ("position", "index-out-of-range", "embedding in parts.wpe of Text (weight float32[128, 64])"),
        ("indexing_transposed", "index-out-of-range", "holds 50 at element 1 of 24 (in memory order)"),
        ("indexing_broadcast", "index-out-of-range", "1st indexed dimension holds 50"),
        ("indexing_after_a_mask", "index-out-of-range", "3rd indexed dimension holds 6"),
        ("replayed", "index-out-of-range", "embedding in parts.tokens of Text"),
        ("compiled", "index-out-of-range", "the embedding parts.tokens."),
        ("multinomial", "probability-out-of-range", "hold NaN"),
        ("multinomial_of_zeros", "probability-out-of-range", "sums to 0"),
        ("multinomial_replacing", "probability-out-of-range", "hold NaN"),
        ("unknown", "device-assert", "`the program's own words` is false"),
        ("sdpa", "grid-too-large", "q.transpose(1, 2)"),
        ("capture", "capture-violation", "`.item()`"),
        ("device", "invalid-device", "counted from 0"),
    ],
)
def test_other_causes(make, mistake, hint, words):
    text, report = make(mistake)
    assert report["hints"][0]["id"] == hint
    assert words in " ".join(text.split())


def test_no_visible_device(make):
    assert make("token", CUDA_VISIBLE_DEVICES="")[1]["hints"][0]["id"] == "no-visible-device"


def test_without_the_command_the_package_says_that_it_is_needed(site):
    start = f"import cuctx, runpy; cuctx.install(); runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    output = run(sys.executable, "-c", start, "token", code=1, PYTHONPATH=site)
    assert output.count("run `cuctx run -- ") == 1
    assert "CUCTX_DEVICE_ASSERT" not in output


def test_watching_may_begin_when_cuda_is_in_use(site):
    start = "import cuctx, runpy, torch; torch.ones(1).cuda(); cuctx.watch(); torch.cuda.synchronize()"
    start += f"; runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    assert "holds 1000 at element 401" in run(sys.executable, "-c", start, "token", code=1, PYTHONPATH=site)


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"])
def test_scans_change_nothing(make, allocator):
    plain = run(sys.executable, SCRIPT, "healthy", PYTORCH_CUDA_ALLOC_CONF=allocator)
    assert make("healthy", code=0, PYTORCH_CUDA_ALLOC_CONF=allocator) == (plain, False)
