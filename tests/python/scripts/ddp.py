"""A job for torchrun, whose last rank goes wrong in the way that the argument names. All share one GPU."""

import datetime
import os
import signal
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

mistake = sys.argv[1]
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=6 if mistake == "stuck" else 60))
is_last = dist.get_rank() == dist.get_world_size() - 1
torch.manual_seed(dist.get_rank())
model = nn.Sequential(nn.Embedding(1000, 64), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)).cuda()
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(6):
    ids, labels = torch.randint(0, 1000, (64,)), torch.randint(0, 10, (64,))
    if step == 3 and is_last:
        if mistake == "label":
            labels[7] = 10
        elif mistake == "raises":
            raise ValueError("shard 3 has no more batches")
        elif mistake == "stuck":
            time.sleep(60)
        elif mistake == "killed":
            time.sleep(3)
            os.kill(os.getpid(), signal.SIGKILL)
    loss = nn.functional.cross_entropy(model(ids.cuda()), labels.cuda())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(dist.get_rank(), step, loss.item(), flush=True)
dist.destroy_process_group()
