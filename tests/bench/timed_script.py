"""timed_script.py FILE [STEPS]: a plain script whose step takes about 3 ms, and which notes the
time of its start and of each step."""

import sys
import time

times = open(sys.argv[1], "a", buffering=1)  # noqa: SIM115
print(time.time(), file=times)

import itertools  # noqa: E402
import os  # noqa: E402

import torch  # noqa: E402
from torch import nn  # noqa: E402

torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(784, 192), nn.ReLU(), nn.Linear(192, 10))
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10**6)
points = torch.utils.data.TensorDataset(torch.rand(8192, 784), torch.randint(10, [8192]))
batches = itertools.chain.from_iterable(itertools.repeat(torch.utils.data.DataLoader(points, 128)))
for x, y in itertools.islice(batches, int(sys.argv[2]) if sys.argv[2:] else None):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
    schedule.step()
    print(time.time(), file=times)
