"""One batch holds a token id past the table: cuctx run -- python examples/bad_token.py"""

import torch

model = torch.nn.Sequential(torch.nn.Embedding(1000, 64), torch.nn.Linear(64, 1)).cuda()
batches = torch.randint(1000, (400, 32), device="cuda")
batches[121, 7] = 1234
for ids in batches:
    loss = model(ids).square().mean()
    loss.backward()
print(loss.item())
