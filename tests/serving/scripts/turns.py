"""A server and a trainer take turns on one GPU. The trainer `caches`, `keeps` or `empties`."""

import os
import sys

(to_trainer, for_trainer), (to_server, for_server) = os.pipe(), os.pipe()
is_server = os.fork() != 0

import torch  # noqa: E402
from pools import SleepingPool  # noqa: E402

GIB = 1 << 30

if is_server:
    pool = SleepingPool()
    with pool.use():
        cache = [torch.empty(2 * GIB, dtype=torch.uint8, device="cuda") for _ in range(5)]
    pool.sleep()
    os.write(for_trainer, b"go")
    os.read(to_server, 2)
    try:
        pool.wake()
    finally:
        os.write(for_trainer, b"go")
        os.wait()
else:
    os.read(to_trainer, 2)
    model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048, device="cuda") for _ in range(16)])
    optimizer = torch.optim.Adam(model.parameters())
    loss = model(torch.ones(65536, 2048, device="cuda")).sum()
    loss.backward(retain_graph=sys.argv[1] == "keeps")
    optimizer.step()
    if sys.argv[1] == "empties":
        torch.cuda.empty_cache()
    os.write(for_server, b"go")
    os.read(to_trainer, 2)
    os._exit(0)
