"""Unmodified PyTorch work. The models come from their configurations, with random weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional


class Work(NamedTuple):
    step: Callable[[], object]
    repeats: int
    units: int = 1  # A step's time is divided among these.


def gpt2() -> Any:
    from transformers import GPT2Config, GPT2LMHeadModel

    with torch.device("cuda"):
        return GPT2LMHeadModel(GPT2Config()).bfloat16()


def training_step(model: Any, optimizer: Any, loss: Callable[[], Any]) -> Callable[[], None]:
    model.train()

    def step() -> None:
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def gpt2_training(batch: str, length: str) -> Work:
    model = gpt2()
    model.loss_type = "ForCausalLM"
    ids = torch.randint(model.config.vocab_size, (int(batch), int(length)), device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    step = training_step(model, optimizer, lambda: model(input_ids=ids, labels=ids, use_cache=False).loss)
    return Work(step, 2)


def resnet_training(batch: str) -> Work:
    from torchvision.models import resnet50

    model = resnet50().cuda().to(memory_format=torch.channels_last)
    images = torch.randn(int(batch), 3, 224, 224, device="cuda").to(memory_format=torch.channels_last)
    labels = torch.randint(1000, (int(batch),), device="cuda")

    def loss() -> Any:
        with torch.autocast("cuda", torch.bfloat16):
            return functional.cross_entropy(model(images), labels)

    return Work(training_step(model, torch.optim.SGD(model.parameters(), 0.01, momentum=0.9), loss), 2)


def generation(tokens: str) -> Work:
    model = gpt2().eval()
    prompt = torch.randint(model.config.vocab_size, (1, 32), device="cuda")
    count = int(tokens)
    settings = {"attention_mask": torch.ones_like(prompt), "pad_token_id": 0, "do_sample": False}
    return Work(
        lambda: model.generate(prompt, min_new_tokens=count, max_new_tokens=count, **settings), 1, count
    )


@torch.no_grad()  # type: ignore[untyped-decorator]
def decode_graph() -> Work:
    """One token of GPT-2 against a cache of fixed size, as a server captures it."""
    model = gpt2().eval()
    body, heads, room = model.transformer, model.config.n_head, 256
    token = torch.zeros(1, 1, dtype=torch.long, device="cuda")
    position = torch.full((1,), 100, device="cuda")
    caches = torch.randn(len(body.h), 2, 1, heads, room, 64, dtype=torch.bfloat16, device="cuda")
    places = torch.arange(room, device="cuda").view(1, 1, 1, room)

    def decode() -> None:
        x = body.wte(token) + body.wpe(position)
        mask = torch.where(places <= position, 0, -torch.inf).bfloat16()
        for block, (keys, values) in zip(body.h, caches, strict=True):
            q, k, v = block.attn.c_attn(block.ln_1(x)).view(3, 1, heads, 1, 64)
            keys.index_copy_(2, position, k)
            values.index_copy_(2, position, v)
            x = x + block.attn.c_proj(
                functional.scaled_dot_product_attention(q, keys, values, mask).view_as(x)
            )
            x = x + block.mlp.c_proj(functional.gelu(block.mlp.c_fc(block.ln_2(x)), approximate="tanh"))
        token.copy_(model.lm_head(body.ln_f(x)).argmax(-1))

    decode()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        decode()
    # The graph holds only the addresses of the tensors.
    graph.keeps = decode
    return Work(graph.replay, 30)


def encoder(batch: str) -> Work:
    layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True, device="cuda")
    model = torch.nn.TransformerEncoder(layer, 12).half().eval()
    tokens = torch.randn(int(batch), 256, 768, device="cuda").half()
    return Work(torch.no_grad()(lambda: model(tokens)), 8)


def lookups(batch: str) -> Work:
    model = torch.nn.Sequential(torch.nn.Embedding(32000, 256), torch.nn.Linear(256, 10)).cuda()
    ids, labels = (torch.randint(bound, (int(batch),), device="cuda") for bound in (32000, 10))
    return Work(lambda: functional.cross_entropy(model(ids), labels).backward(), 10)
