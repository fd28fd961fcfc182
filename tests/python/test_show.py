"""`cuctx show` on saved reports.

Those in tests/fixtures/saved are from a GPU, with other paths and host names. Version 0.1.0 wrote `released`,
with the text that it printed; scripts/ddp.py left the others under torchrun.
"""

import copy
import json
import os
import random
import re
import shutil
import subprocess
from datetime import datetime, timedelta

import pytest

from tools import ROOT

SAVED = ROOT / "tests" / "fixtures" / "saved"
RELEASED = sorted(SAVED.glob("released/*.json"))
FAULT_FILE = SAVED / "label" / "3.json"
FAULT = json.loads(FAULT_FILE.read_text())
LOST, WAITING = (json.loads(next(SAVED.glob(f"label/{rank}.*")).read_text()) for rank in (0, 1))
RAISED = json.loads(next(SAVED.glob("raises/3.*")).read_text())
STEERING = re.compile("[\0-\t\x0b-\x1f\x7f-\x9f\u2028-\u202e]")


def changed(report, path, value):
    """A copy with another value at a path such as "blame.launches.0.line"."""
    report = holder = copy.deepcopy(report)
    *outer, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in outer:
        holder = holder[key]
    holder[last] = value
    return report


OTHER_FAULT = changed(FAULT, "blame.launches.0.line", 99)
ERROR = changed(OTHER_FAULT, "sticky", False)
NCCL_ERROR = changed(
    ERROR, "status", {"library": "nccl", "code": 6, "name": "ncclRemoteError", "message": "gone"}
)
NCCL_FAULT = changed(changed(FAULT, "assertion", None), "status.code", 719)
NCCL_FAULT["blame"]["launches"] = [{"kernel": "ncclDevKernel_AllReduce_Sum_f32_RING_LL"}]
OVERLAPPED = changed(NCCL_FAULT, "blame.launches", [{"kernel": "own"}, *NCCL_FAULT["blame"]["launches"]])
EXITED = changed(changed(WAITING, "environment.left_for", "exit"), "environment.exit_code", 1)
TIMEOUT = "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 4000ms for recv"
IN_HANDLER = changed(RAISED, "noticed.message", f"{TIMEOUT}, after ValueError: no batch, after 3 tries")


@pytest.fixture
def show(site, tmp_path):
    def output_of(*paths, code=0):
        done = subprocess.run(
            [site / "cuctx" / "bin" / "cuctx", "show", *paths], cwd=tmp_path, capture_output=True, timeout=60
        )
        output, output_of.errors = done.stdout.decode(), done.stderr.decode()
        print(output[:8000], output_of.errors[:8000])
        assert done.returncode == code
        assert not STEERING.search(output + output_of.errors)
        assert code != 0 or output_of.errors == ""
        return output

    return output_of


@pytest.fixture
def put(tmp_path):
    """Saves a report as that of a rank, some seconds into a job of 4."""
    (tmp_path / "job").mkdir()

    def stamp(seconds):
        return (datetime(2026, 3, 1) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def save(report, rank, at=100, started=0, **environment):
        pid = len(os.listdir(tmp_path / "job"))
        own = {"rank": rank, "pid": pid, "time": stamp(at), "started": stamp(started)} | environment
        own = {name: value for name, value in (report["environment"] | own).items() if value is not None}
        (tmp_path / "job" / f"{rank}-{pid}.json").write_text(json.dumps(report | {"environment": own}))

    return save


def headline(text):
    return text.partition("\n")[0].removeprefix("cuctx: ")


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_report_reads_as_it_was_printed(show, path):
    printed = path.with_suffix(".txt").read_text().splitlines(keepends=True)
    # That version printed this advice without saving it.
    assert show(path) == "".join(line for line in printed if "libnvToolsExt" not in line)


def test_a_real_job_with_one_bad_batch_fits_one_screen(show):
    shown = show(SAVED / "label")
    assert headline(shown) == "rank 3 of 4 failed first"
    assert re.search(r"\nlost +ranks 0, 2 on node1: a consequence\n +at train.py:33 +loss.backward", shown)
    assert re.search(r"\nwaiting +rank 1 on node1: .*\n +at train.py:33 +loss.backward", shown)
    assert "The target holds 10 at element 7 of 64" in shown
    assert shown.endswith(show(FAULT_FILE))
    assert len(shown.splitlines()) <= 32
    assert show(*SAVED.glob("label/*")) == shown


def test_real_jobs_with_no_cuda_error(show):
    assert re.match(
        r"cuctx: rank 3 of 4 failed first\n\n.*\n.*\n +ValueError: shard 3", show(SAVED / "raises")
    )
    for shown in show(SAVED / "stuck"), show(SAVED / "killed"):
        assert headline(shown) == "no rank of 4 reports a failure of its own"
        assert shown.endswith("The others may have waited for rank 3, last seen elsewhere.\n")


def test_released_reports_are_grouped_by_their_files(show, tmp_path):
    for name, source in {"0": "bad-store", "1": "bad-store", "2": "refusal"}.items():
        shutil.copy(SAVED / "released" / f"{source}.json", tmp_path / f"{name}.json")
    shown = show(".")
    assert headline(shown) == "0.json, 1.json, 2.json failed, and which was first isn't known"
    assert "\nsame     1.json: the same fault\nother    2.json: " in shown
    assert show("0.json", "2.json") == f"==> 0.json <==\n{show('0.json')}\n==> 2.json <==\n{show('2.json')}"


@pytest.mark.parametrize("consequence", [LOST, NCCL_ERROR, NCCL_FAULT], ids=["gloo", "nccl", "kernel"])
@pytest.mark.parametrize("skew", [-3600, 3600])
def test_a_consequence_is_never_first_by_its_clock(show, put, consequence, skew):
    put(FAULT, 3)
    for rank in range(3):
        put(consequence, rank, at=101 + skew, started=skew, host="node2")
    shown = show("job")
    assert headline(shown) == "rank 3 of 4 failed first"
    assert "\nlost     ranks 0-2 on node2: a consequence\n" in shown


@pytest.mark.parametrize(
    ("report", "other", "expected", "why"),
    [
        (FAULT, {"at": 100.001}, "rank 1 of 2 failed first", "\nsame     rank 0 "),
        (OTHER_FAULT, {"at": 99.999}, "rank 0 of 2 failed first", "\nother    rank 1 "),
        (FAULT, {"at": 99.5, "host": "node2"}, None, "rank 0 came 0.500 s before rank 1"),
        (FAULT, {"at": 101, "clock": "another machine of the same name"}, None, "clocks may differ"),
        (FAULT, {"time": None}, None, "Not every report has its host and time"),
        (FAULT, {"time": "yesterday"}, None, "Not every report has its host and time"),
        (FAULT, {}, None, "too close together"),
        (RAISED, {"at": 101}, None, "too close together"),
        (RAISED, {"at": 103}, "rank 1 of 2 failed first", "\nother    rank 0 "),
        (RAISED, {"at": 50, "host": "node2"}, None, "\nshown    rank 1 "),
        (RAISED, {"at": 110, "within_ms": 20_000}, None, "dated only when Python ends"),
        (OVERLAPPED, {"at": 98.5}, "rank 0 of 2 failed first", "\nother    rank 1 "),
        (OVERLAPPED, {"at": 50, "host": "node2"}, None, "clocks may differ"),
        (EXITED, {"at": 99}, "rank 1 of 2 failed, but perhaps not first", "exited with an error code"),
        (EXITED, {"at": 101}, "rank 1 of 2 failed first", "\nexited   rank 0 "),
        (EXITED, {"at": 101, "host": "node2"}, "rank 1 of 2 failed, but perhaps not first", "exited with an"),
        (
            WAITING,
            {"at": 50, "left_for": "stall"},
            "rank 1 of 2 failed first, of those that left a report",
            "waiting",
        ),
        (IN_HANDLER, {"at": 50}, None, "\nshown    rank 1 "),
        (IN_HANDLER, {"at": 101}, None, "while it handled its own exception"),
        (IN_HANDLER, {"at": 150, "within_ms": 10}, None, "after ValueError: no batch"),
        (ERROR, {"at": 50}, None, "which the program may have handled"),
        (ERROR, {"at": 101}, "rank 1 of 2 failed first", "\nother    rank 0 "),
        (NCCL_FAULT, {"at": 50}, "rank 0 of 2 failed first", "\nother    rank 1 "),
    ],
)
def test_an_order_is_claimed_only_where_it_is_known(show, put, report, other, expected, why):
    put(FAULT, 1, world_size=2)
    put(report, 0, world_size=2, **other)
    shown = show("job")
    assert headline(shown) == (expected or "ranks 0-1 of 2 failed, and which was first isn't known")
    assert why in shown or why in " ".join(shown.split())


@pytest.mark.parametrize(("lost", "within_ms"), [(LOST, 200), (LOST, 60_000), (NCCL_FAULT, 60_000)])
def test_an_exception_after_a_timeout_may_be_its_result(show, put, lost, within_ms):
    put(lost, 0, at=100, world_size=2)
    put(RAISED, 1, at=110, world_size=2, within_ms=within_ms)
    assert headline(show("job")) == "rank 1 of 2 failed, but perhaps not first"


@pytest.mark.parametrize(
    "message",
    [
        "ConnectionResetError: Connection reset by peer",
        "DistBackendError: ncclSystemError",
        "DistNetworkError: The server socket has failed to listen on any address. name: EADDRINUSE",
        "RuntimeError: [enforce fail at gloo/transport/tcp/device.cc:84] Unable to find address for: ib0",
        "RuntimeError: [gloo/transport/tcp/socket.cc:31] socket: Too many open files",
    ],
)
def test_a_ranks_own_network_error_is_no_lost_peer(show, put, message):
    put(changed(RAISED, "noticed.message", message), 1, world_size=2)
    put(LOST, 0, at=101, world_size=2)
    assert headline(show("job")) == "rank 1 of 2 failed first"


def test_an_exception_is_not_hidden_by_the_barrier_in_its_finally(show, put):
    put(LOST, 0, world_size=2)
    put(IN_HANDLER, 1, world_size=2)
    shown = show("job")
    assert headline(shown) == "rank 1 of 2 failed, but perhaps not first"
    assert " after ValueError: no batch, after 3 tries\n" in shown
    assert "while it handled its own exception" in shown


def test_a_silent_rank_stays_a_suspect_beside_a_handled_exception(show, put):
    put(IN_HANDLER, 1, world_size=2)
    assert "\nnext     Read the output of rank 0" in show("job")


@pytest.mark.parametrize(
    "message",
    [
        f"{TIMEOUT}, after 3 tries",
        f"{TIMEOUT}, after {TIMEOUT}",
        f"{TIMEOUT}, after StopIteration",
        f"{TIMEOUT}, after SystemExit: 143",
        "TrainingError: step 3, after RuntimeError: Connection closed by peer",
        "RuntimeError: DataLoader worker (pid 7) is killed by signal: Terminated., after Empty",
    ],
)
def test_a_chain_with_no_failure_of_its_own_is_a_consequence(show, put, message):
    put(changed(RAISED, "noticed.message", message), 0, world_size=2)
    put(RAISED, 1, world_size=2)
    assert headline(show("job")) == "rank 1 of 2 failed first"


def test_a_file_that_cant_be_read_lowers_the_claim(show, put, tmp_path):
    put(FAULT, 1, world_size=None)
    put(WAITING, 0, world_size=None)
    (tmp_path / "job" / "2.json").write_text(FAULT_FILE.read_text()[:900])
    assert headline(show("job", code=2)) == "rank 1 failed first, of those whose report can be read"


@pytest.mark.parametrize(
    ("at", "keys"), [(-5, {}), (-5_000_000, {"clock": None})], ids=["a quick rerun", "no starts"]
)
def test_an_old_fault_is_not_this_runs(show, put, tmp_path, at, keys):
    put(FAULT, 1, at=at, started=at - 9, attempt=None, world_size=2, **keys)
    put(WAITING, 1, attempt=None, world_size=2, **keys)
    put(RAISED, 0, attempt=None, world_size=2, **keys)
    for path in (tmp_path / "job").iterdir() if keys else []:
        path.write_text(path.read_text().replace('"started"', '"other"'))
    assert headline(show("job")) == "rank 0 of 2 failed first"


def test_a_late_helper_starts_no_new_run(show, put):
    put(FAULT, 1, world_size=2)
    put(WAITING, 0, at=110, world_size=2)
    put(OTHER_FAULT, 0, at=106, started=105, world_size=2)
    put(ERROR, 0, at=116, started=115, world_size=2)
    put(ERROR, 0, at=316, started=315, world_size=2)
    assert headline(show("job")) == "rank 1 of 2 failed first"


@pytest.mark.parametrize("state", [RAISED, EXITED])
def test_an_error_from_a_process_that_began_after_its_ranks_end_is_a_reruns(show, put, state):
    put(OTHER_FAULT, 0, world_size=2)
    put(state, 1, at=101, world_size=2)
    put(ERROR, 1, at=111, started=110, world_size=2)
    shown = show("job")
    assert headline(shown).startswith("rank 1 of 2 ")
    assert "\nleft out 2 reports of another run" in shown


def test_an_exit_may_have_caused_an_exception_that_is_dated_before_it(show, put):
    put(RAISED, 1, world_size=2)
    put(EXITED, 0, at=105, world_size=2)
    assert headline(show("job")) == "rank 1 of 2 failed, but perhaps not first"


def test_a_rank_that_left_nothing_is_named(show, put):
    for rank in 0, 1, 3:
        put(LOST, rank)
    shown = show("job")
    assert headline(shown) == "no rank of 4 reports a failure of its own"
    assert "\nsilent   rank 2 left nothing" in shown
    assert "Read the output of rank 2" in shown


@pytest.mark.parametrize(
    "earlier",
    [
        {"at": -5, "started": -30},
        {"at": -5, "started": -30, "job": "76", "host": "node2"},
        {"at": -5, "started": -30, "world_size": 8, "host": "node2"},
        {"at": -5, "started": -30, "attempt": 3},
        {"at": -5, "started": -30, "attempt": 0, "host": "node2"},
    ],
)
def test_the_files_of_an_earlier_run_are_set_aside(show, put, earlier):
    put(OTHER_FAULT, 0, **{"attempt": 1} | earlier)
    put(FAULT, 3, attempt=1)
    put(WAITING, 1, attempt=1)
    shown = show("job")
    assert headline(shown) == "rank 3 of 4 failed first, of those that left a report"
    assert "\nsilent   ranks 0, 2 " in shown
    assert "\nleft out 1 report of " in shown


def test_a_rank_may_start_after_another_has_failed(show, put):
    put(FAULT, 0, at=1, attempt=None, world_size=2)
    put(WAITING, 1, at=9, started=5, attempt=None, world_size=2)
    shown = show("job")
    assert headline(shown) == "rank 0 of 2 failed first" and "those began late" in shown


def test_workers_and_launchers_are_no_ranks(show, put):
    put(FAULT, 0, world_size=2)
    put(WAITING, 0, at=101, world_size=2)
    put(WAITING, 1, world_size=2)
    put(ERROR, None, at=102, world_size=None)
    shown = show("job")
    assert headline(shown) == "rank 0 of 2 failed first"
    assert "\nwaiting  rank 1 " in shown
    assert "\nleft out 1 report with no rank" in shown


def test_a_large_job_with_many_kinds_of_end_fits_one_screen(show, put):
    candidates = [FAULT["blame"]["launches"][0] | {"line": line} for line in range(9)]
    put(
        changed(changed(FAULT, "blame.launches", candidates), "blame.verdict", "candidates"),
        777,
        world_size=2000,
    )
    for rank in range(0, 400, 2):
        report = (OTHER_FAULT, LOST, WAITING)[rank % 3]
        put(changed(report, "noticed.line", rank % 50), rank, at=101, world_size=2000)
    shown = show("job")
    assert headline(shown).startswith("rank 777 of 2000 failed first")
    assert "silent   ranks 1, 3, 5, 7, 9, 11, 13, 15 and 1791 more" in shown
    assert re.search(r"\nwaiting +ranks .* more: 24 more kinds\n", shown)
    assert "[proven] index-out-of-range: " in shown
    assert len(shown.splitlines()) <= 48


def test_a_folder_may_have_subfolders_and_other_files(show, tmp_path):
    shutil.copytree(SAVED / "label", tmp_path / "job" / "node1")
    (tmp_path / "job" / "node1" / "3.json").rename(tmp_path / "job" / "report-3")
    (tmp_path / "job" / "slurm-77.out").write_text("step 1\n")
    (tmp_path / "job" / ".cuctx-1-2").write_text('{"schema": 1, "occ')
    (tmp_path / "job" / "loop").symlink_to(tmp_path / "job")
    assert headline(show("job")) == "rank 3 of 4 failed first"


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(FAULT, indent=4),
        json.dumps(FAULT, indent="\t", sort_keys=True).replace("\n", "\r\n") + "\r\n\r\n",
        json.dumps(FAULT, separators=",:"),
        "\ufeff" + FAULT_FILE.read_text(),
        json.dumps(changed(FAULT, "environment.later", [{}]) | {"later": {"key": [1]}}),
    ],
    ids=["indented", "crlf", "compact", "bom", "unknown keys"],
)
def test_a_file_that_was_saved_again_reads_the_same(show, tmp_path, content):
    (tmp_path / "again.json").write_bytes(content.encode())
    assert show("again.json") == show(FAULT_FILE)


def test_a_file_may_hold_a_report_on_each_line(show, tmp_path):
    lines = [path.read_text() for path in sorted(SAVED.glob("label/*"))]
    (tmp_path / "all").write_text("".join(lines))
    assert show("all") == show(SAVED / "label").replace(str(FAULT_FILE), "all")
    assert show("--each", "all").count("==> all <==\n") == 4
    (tmp_path / "log").write_text("step 1\n" + lines[0][:900] + "\n" + "".join(lines[1:]) + "done\n")
    assert headline(show("log", code=2)).startswith("rank 3 of 4 failed first")
    assert show.errors.startswith("cuctx: a part of log can't be read: ")
    assert show.errors.count("\n") == 1


def sparse(path):
    with path.open("wb") as file:
        file.truncate(1 << 40)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FAULT_FILE.read_text()[:5000], "it is cut short"),
        (FAULT_FILE.read_text()[:5000] + "\n", "it is cut short"),
        ('{"schema": 1,\n "occasion" "failure"}', "its JSON is broken at line 2"),
        ("", "it is empty"),
        ("Traceback (most recent call last):", "it is not JSON"),
        (json.dumps(FAULT).encode("utf-16"), "it is not JSON in UTF-8"),
        ('{"name": "package"}', "not a report of cuctx"),
        ("[1, 2]", "not a report of cuctx"),
        ('{"schema": 1}', "not a report of cuctx"),
        (changed(FAULT, "schema", 2), "it has schema 2, and this version of cuctx reads schema 1"),
        ("[" * 1_000_000, "it is too deep"),
        ("[" + "0," * 4_000_000 + "0]", "it is too large"),
        (sparse, "it is too large: it has 1.00 TiB"),
        (changed(FAULT, "blame.launches.0.line", "7"), "`blame.launches[0].line` is not an integer"),
        (changed(FAULT, "blame.launches.0.grid", [1]), "`blame.launches[0].grid` doesn't have three numbers"),
        (changed(FAULT, "blame.verdict", "\x1b[2J"), r'`blame.verdict` is "\x1b[2J"'),
        (changed(FAULT, "blame", None), "it has no `blame`"),
        (changed(FAULT, "environment.rank", 1 << 40), "`environment.rank` is out of range"),
        (changed(FAULT, "environment.rank", -1), "`environment.rank` is negative"),
        (os.mkfifo, "it is not a regular file"),
        (lambda path: path.symlink_to("nowhere"), "No such file or directory"),
    ],
    ids=lambda value: "" if not isinstance(value, str) or len(value) > 40 else value,
)
def test_a_bad_file_gets_one_line_and_the_rest_are_shown(show, tmp_path, content, cause):
    shutil.copytree(SAVED / "label", tmp_path / "job")
    expected = show("job")
    bad = tmp_path / "job" / "bad.json"
    if callable(content):
        content(bad)
    else:
        text = json.dumps(content) if isinstance(content, dict) else content
        bad.write_bytes(text.encode() if isinstance(text, str) else text)
    assert show("job", code=2) == expected
    assert re.fullmatch(f"cuctx: job/bad.json can't be read: .*{re.escape(cause)}.*\n", show.errors)


def test_no_reports_and_misuse(show):
    assert (show(".", code=1), show.errors) == ("", "cuctx: there is no report in .\n")
    for arguments, problem in [
        ([], "needs a file"),
        (["--all", "."], "no option `--all`"),
        (["--", "-x"], "-x can't"),
    ]:
        assert show(*arguments, code=2) == ""
        assert problem in show.errors


def places_in(value):
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(part, dict | list):
            yield from places_in(part)


def test_text_from_a_file_stays_text(show, tmp_path):
    forged = "\x1b]0;x\x07\x9b2J\r\nforged \u202e\0"
    for number, path in enumerate([*RELEASED, *SAVED.glob("[ls]*/*.json")]):
        report = json.loads(path.read_text())
        for holder, key in places_in(report):
            is_free = key not in (
                "occasion",
                "verdict",
                "kind",
                "state",
                "mode",
                "memory",
                "confidence",
                "arch",
            )
            if isinstance(holder[key], str) and is_free and not re.match("0x|sm_|compute_", holder[key]):
                holder[key] += forged
        (tmp_path / f"{number}{forged[:-1]}.json").write_text(json.dumps(report))
    for shown in show("."), show("--each", "."):
        assert r"\x1b]0;x\x07\u009b2J\x0d\x0aforged" in shown
        assert not re.search("^forged", shown, re.MULTILINE)


def test_no_value_crashes_it(show, tmp_path):
    odd = [None, True, False, 1e300, {}, "", "0x0", "0xffffffffffffffff", "(<", "exact", "state", "audit"]
    odd += [0, 1, -1, 3, 2**31 - 1, -(2**31), 2**63 - 1, 2**64 - 1]
    odd += [[], [0, 0, 0], [-(2**63)] * 3, [2**63 - 1] * 64]
    chance = random.Random(1)
    sources = [path.read_text() for path in sorted(SAVED.glob("*/*.json"))]
    for number in range(int(os.environ.get("CUCTX_TEST_FUZZ_ROUNDS", "1000"))):
        report = json.loads(chance.choice(sources))
        for holder, key in chance.sample(list(places_in(report)), 3):
            alike = [one for one in odd if type(one) is type(holder[key])]
            holder[key] = chance.choice(alike if alike and chance.random() < 0.9 else odd)
        (tmp_path / f"{number}.json").write_text(json.dumps(report))
    shown = show("--each", ".", code=2).count("\n==> ") + 1
    assert shown > show.errors.count("\n") / 4
    assert shown + show.errors.count("\n") == number + 1
    assert show(".", code=2).startswith("cuctx: ")
