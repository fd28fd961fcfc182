"""One scenario with the example extension, named by the argument. It asserts on its own report."""

import sys

import torch  # isort: skip
import cuctx
import lookup
import train

trainer, data = train.Trainer(lookup), train.batches(40)
BAD = train.TOKENS + 1


def caught(body):
    try:
        body()
        torch.cuda.synchronize()
    except RuntimeError as error:
        print(error)
        report = cuctx.report_of(error)
        assert report.text in str(error)
        return report
    raise AssertionError("no error")


def loop(step_with):
    for step in range(40):
        with cuctx.scope("train", step=step, ids=data[step]):
            step_with(step)


def expect(report, kernel, step_in="launch"):
    """PyTorch instantiates its graphs unseen, so they have no marks: the assertion picks the launch."""
    blame = report["blame"]
    assert blame["verdict"] == ("exact" if step_in == "launch" else "candidates")
    (launch,) = [one for one in blame["launches"] if one["kernel"] == kernel or step_in == "launch"]
    assert launch["kernel"] == kernel
    assert {"name": "ids", "dtype": "int64", "shape": [32, 256]}.items() <= launch["tensors"][1].items()
    assert (launch if step_in == "launch" else blame["replay"])["scopes"][-1]["values"] == {"step": 17}
    assert report["assertion"]["values"] == {"id": BAD, "rows": train.TOKENS}


def forward():
    cuctx.install()
    data[17, 3, 5] = BAD
    expect(caught(lambda: loop(lambda step: trainer.step(data[step]))), "lookup_rows")


def without_monitoring():
    """As before Python 3.12."""
    vars(sys).pop("monitoring", None)
    forward()


def backward():
    def step_with(step):
        loss = trainer.loss(data[step])
        if step == 17:
            data[step, 3, 5] = BAD
        loss.backward()

    cuctx.install()
    expect(caught(lambda: loop(step_with)), "scatter_rows")


def graphed(body):
    ids, graph, side = data[0].clone(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        trainer.step(ids)
    torch.cuda.current_stream().wait_stream(side)
    trainer.optimizer.zero_grad()
    with torch.cuda.graph(graph):
        body(ids)
    return ids, graph


def graph_forward():
    cuctx.install()
    ids, graph = graphed(trainer.step)
    data[17, 3, 5] = BAD
    expect(
        caught(lambda: loop(lambda step: (ids.copy_(data[step]), graph.replay()))), "lookup_rows", "replay"
    )


def graph_backward():
    cuctx.install()
    late = data[0].clone()

    def body(ids):
        loss = trainer.loss(ids)
        ids.copy_(late)
        loss.backward()

    _, graph = graphed(body)
    data[17, 3, 5] = BAD
    expect(
        caught(lambda: loop(lambda step: (late.copy_(data[step]), graph.replay()))), "scatter_rows", "replay"
    )


def outside():
    def step_with(step):
        trainer.step(data[step])
        torch.nn.functional.embedding(data[step] + (BAD if step == 17 else 0), trainer.table)
        if step == 39:
            torch.cuda.synchronize()

    blame = caught(lambda: loop(step_with))["blame"]
    assert blame["verdict"] == "outside"
    assert blame["after"]["scopes"][-1]["values"] == {"step": 17}


def refusals():
    table, ids = trainer.table.detach(), data[0]
    for call in lookup.forward, torch.ops.lookup.forward:
        for arguments, hint in [
            ((table.double(), ids, None), "dtype-mismatch"),
            ((table, ids.int(), None), "dtype-mismatch"),
            ((table, ids.cpu(), None), "host-pointer"),
            ((table, ids, torch.empty(train.WIDTH, device="meta")), "null-pointer"),
        ]:
            assert caught(lambda: call(*arguments))["hints"][0]["id"] == hint  # noqa: B023
        bias = torch.ones(train.WIDTH, device="cuda")
        assert torch.equal(call(table, ids, bias), table[ids] + 1)
        assert torch.equal(call(table, ids.cpu().pin_memory(), None), table[ids])
    with torch.cuda.stream(side := torch.cuda.Stream()):
        lookup.forward(table, ids, None)
    assert hex(side.cuda_stream) in [stream["stream"] for stream in cuctx.current_state()["blame"]["streams"]]


def stable():
    torch.ops.load_library(sys.argv[2])
    values = torch.zeros(8, device="cuda")
    torch.ops.cuctx_stable.increment(values)
    assert values.sum().item() == 8
    assert (
        caught(lambda: torch.ops.cuctx_stable.increment(values.half()))["hints"][0]["id"] == "dtype-mismatch"
    )


globals()[sys.argv[1]]()
