"""One of the mistakes that PyTorch's users make, named by the argument. None is caught."""

import functools
import sys

import torch
import torch.nn.functional as F
from torch import nn


def ints(*shape, bad, at, dtype=torch.long):
    values = torch.ones(shape, dtype=dtype)
    values.view(-1)[at] = bad
    return values.cuda()


def reals(*shape):
    return torch.rand(shape, device="cuda")


class Text(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.parts = nn.ModuleDict({"tokens": nn.Embedding(1000, width), "wpe": nn.Embedding(128, width)})

    def forward(self, ids):
        places = torch.arange(ids.shape[-1], device="cuda")
        return self.parts["tokens"](ids) + self.parts["wpe"](places)


@functools.cache
def text(width):
    return Text(width).cuda()


def beside_a_busy_stream():
    table, ids, large = reals(1000, 64), ints(64, bad=1000, at=5), reals(16384, 16384)
    table[ids * 0] @ table.T
    torch.cuda.synchronize()
    large @ large
    torch.cuda._sleep(1_000_000_000)
    with torch.cuda.stream(torch.cuda.Stream()):
        table[ids]
    torch.cuda.synchronize()


def replayed():
    ids, graph = ints(2, 20, bad=1, at=0), torch.cuda.CUDAGraph()
    text(64)(ids)
    with torch.cuda.graph(graph):
        text(64)(ids)
    ids[1, 1] = 1000
    graph.replay()


def capture():
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        reals(1).item()


def healthy():
    """Every scan runs, on values at the edges of their ranges."""
    torch.manual_seed(0)
    edges = torch.tensor([0, 9, 3] * 2_000_000, device="cuda")
    few, signed = edges[:30:3], torch.tensor([-10, 9] * 20, device="cuda")
    results = [
        *(F.embedding(ids, reals(10, width)) for ids in (edges, few, edges.int()) for width in (3, 4)),
        F.embedding_bag(edges.view(-1, 3), reals(10, 4), mode="max"),
        F.cross_entropy(reals(3, 10), torch.tensor([-100, 0, 9]).cuda()),
        reals(10, 10)[signed, signed.flip(0)],
        reals(10, 64)[signed],
        reals(10, 7).gather(0, few[:, None].expand(10, 7)),
        F.one_hot(few, 10),
        F.binary_cross_entropy(torch.tensor([-0.0, 0, 1]).cuda(), torch.tensor([0, 1, 1.0]).cuda()),
    ]
    print([result.double().sum().item() for result in results])


def sdpa():
    q = reals(1, 65536, 8, 128).bfloat16()
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION):
        return F.scaled_dot_product_attention(q, q, q)


MISTAKES = {
    "token": lambda: text(64)(ints(8, 100, bad=1000, at=401)),
    "token_of_few": lambda: text(64)(ints(1, 5, bad=-1, at=3)),
    "token_in_narrow_rows": lambda: text(10)(ints(8, 100, bad=1234, at=77, dtype=torch.int)),
    "token_among_millions": lambda: F.embedding(
        ints(3_000_000, bad=50, at=slice(2_000_001, None)), reals(50, 4)
    ),
    "position": lambda: text(64)(ints(2, 130, bad=1, at=0)),
    "bag": lambda: nn.EmbeddingBag(50, 8).cuda()(ints(4, 6, bad=50, at=9)),
    "label": lambda: nn.CrossEntropyLoss()(reals(64, 10), ints(64, bad=10, at=7)),
    "label_after_ignored": lambda: F.cross_entropy(reals(3, 10), torch.tensor([-100, 0, -1]).cuda()),
    "label_alone": lambda: F.cross_entropy(reals(10), torch.tensor(12).cuda()),
    "label_unreduced": lambda: F.cross_entropy(reals(64, 10), ints(64, bad=10, at=63), reduction="none"),
    "label_of_a_pixel": lambda: F.cross_entropy(reals(2, 21, 8, 9), ints(2, 8, 9, bad=255, at=100)),
    "label_of_a_pixel_unreduced": lambda: F.cross_entropy(
        reals(2, 21, 8, 9), ints(2, 8, 9, bad=255, at=100), reduction="none"
    ),
    "gather": lambda: reals(4, 64, 1000).gather(-1, ints(4, 64, 1, bad=-100, at=124)),
    "gather_expanded": lambda: reals(4, 30, 7).gather(1, ints(4, 5, 1, bad=30, at=11).expand(4, 5, 7)),
    "scatter": lambda: reals(6, 9).scatter_add(1, ints(6, 3, bad=9, at=4), reals(6, 3)),
    "one_hot": lambda: F.one_hot(ints(20, bad=5, at=13), 5),
    "index_select": lambda: reals(7, 33).index_select(1, ints(40, bad=33, at=39)),
    "index_add": lambda: reals(7, 33).index_add(0, ints(40, bad=7, at=2), reals(40, 33)),
    "indexing_rows": lambda: reals(1000, 64)[ints(64, bad=-1001, at=63)],
    "indexing": lambda: reals(50, 70)[ints(30, bad=-50, at=1), ints(30, bad=70, at=22)],
    "indexing_transposed": lambda: reals(50)[ints(4, 6, bad=50, at=1).T],
    "indexing_broadcast": lambda: reals(50, 70)[ints(3, 1, bad=50, at=2), ints(10, bad=1, at=0)],
    "indexing_after_a_mask": lambda: reals(4, 5, 6)[
        ints(4, 5, bad=0, at=slice(2, None)).bool(), ints(2, bad=6, at=1)
    ],
    "index_put": lambda: reals(50).index_put((ints(30, bad=51, at=8),), reals(30)),
    "bce_input": lambda: F.binary_cross_entropy(ints(99, bad=-2.5, at=6, dtype=torch.float), reals(99)),
    "bce_target": lambda: F.binary_cross_entropy(reals(99), ints(99, bad=255, at=98, dtype=torch.float)),
    "bce_nan": lambda: F.binary_cross_entropy(
        ints(99, bad=float("nan"), at=0, dtype=torch.half), reals(99).half()
    ),
    "multinomial": lambda: torch.multinomial(ints(2, 50, bad=float("nan"), at=3, dtype=torch.float), 1),
    "multinomial_of_zeros": lambda: torch.multinomial(reals(2, 50) * 0, 1),
    "multinomial_replacing": lambda: torch.multinomial(reals(2, 50) * float("inf"), 4, replacement=True),
    "compiled": lambda: torch.compile(text(64))(ints(8, 100, bad=1000, at=401)),
    "unknown": lambda: torch._assert_async(reals(1) > 2, "the program's own words"),
    "beside_a_busy_stream": beside_a_busy_stream,
    "replayed": replayed,
    "capture": capture,
    "healthy": healthy,
    "sdpa": sdpa,
    "device": lambda: torch.ones(1).to(f"cuda:{torch.cuda.device_count()}"),
}

if __name__ == "__main__":
    result = MISTAKES[sys.argv[1]]()
    (result if result is not None else reals(1)).cpu()
