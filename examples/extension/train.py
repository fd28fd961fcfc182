"""Trains a small model on the extension. Step 17 has a bad token id, and the error says so."""

from typing import Any

import cuctx
import torch

TOKENS, WIDTH = 30000, 512


class Lookup(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, kernels: Any, table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        context.kernels, context.ids, context.rows = kernels, ids, len(table)
        return kernels.forward(table, ids, None)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, torch.Tensor, None]:
        return None, context.kernels.backward(gradient, context.ids, context.rows), None


class Trainer:
    def __init__(self, kernels: Any) -> None:
        self.kernels = kernels
        self.table = torch.randn(TOKENS, WIDTH, device="cuda", requires_grad=True)
        layers = [
            torch.nn.Linear(WIDTH, 1024),
            torch.nn.GELU(),
            torch.nn.Linear(1024, WIDTH),
            torch.nn.LayerNorm(WIDTH),
        ]
        self.head = torch.nn.Sequential(*layers).cuda()
        self.optimizer = torch.optim.SGD([self.table, *self.head.parameters()], lr=0.01)

    def loss(self, ids: torch.Tensor) -> torch.Tensor:
        return self.head(Lookup.apply(self.kernels, self.table, ids)).square().mean()

    def step(self, ids: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        self.loss(ids).backward()
        self.optimizer.step()


def batches(count: int) -> torch.Tensor:
    return torch.randint(TOKENS, (count, 32, 256), device="cuda")


def main() -> None:
    import inline

    trainer, data = Trainer(inline.build()), batches(40)
    data[17, 3, 5] = TOKENS + 1
    for step, ids in enumerate(data):
        with cuctx.scope("train", step=step):
            trainer.step(ids)
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()
