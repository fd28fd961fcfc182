"""Uses the example extension, and knows nothing of cuctx."""

import sys

import torch

library, way, noticer, end = sys.argv[1:]
if way != "library":
    import lookup

    forward = lookup.forward
if way != "module":
    torch.ops.load_library(library)
    forward = forward if way == "both" else torch.ops.second.forward
if end == "install":
    import cuctx

    cuctx.install()

table, ids = torch.ones(100, 64, device="cuda"), torch.arange(64, device="cuda")
bad_ids = ids + 50
notice = {
    "item": lambda rows: rows[0, 0].item(),
    "cpu": lambda rows: rows.cpu(),
    "synchronize": lambda rows: torch.cuda.synchronize(),
    "operator": lambda rows: [rows.add_(1) for _ in range(100000)],
    "matmul": lambda rows: [torch.mm(rows, rows) for _ in range(100000)],
    "compiled": lambda rows: compiled(rows),
}[noticer]
if noticer == "compiled":
    compiled = torch.compile(lambda rows: (rows + 1).cpu().tolist(), backend="eager")
notice(forward(table, ids, None))
torch.cuda.synchronize()

try:
    notice(forward(table, bad_ids, None))
except RuntimeError as error:
    if end != "caught":
        raise
    print(type(error).__name__, error, "\nverdict", error.cuctx_report["blame"]["verdict"])
    assert error.cuctx_report["noticed"]["file"] == __file__
    assert "cuctx" not in sys.modules
finally:
    if end != "caught":
        torch.cuda.synchronize()
