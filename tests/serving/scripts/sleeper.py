"""Fills a pool, puts it to sleep, trains, and wakes it. Stops after the stage that is named."""

import json
import os
import sys

import torch
from pools import SleepingPool

GIB = 1 << 30


def reach(stage):
    if stage == sys.argv[1]:
        free, total = torch.cuda.mem_get_info()
        counters = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
        print(json.dumps({"used": total - free, "peaks": counters}), flush=True)
        os._exit(0)


pool = SleepingPool()
with pool.use():
    cache = [torch.empty(GIB, dtype=torch.uint8, device="cuda") for _ in range(10)]
reach("filled")
pool.sleep()
work = [torch.empty(3 * GIB, dtype=torch.uint8, device="cuda") for _ in range(4)]
reach("working")
del work
torch.cuda.empty_cache()
pool.wake()
more = torch.empty(3 * GIB, dtype=torch.uint8, device="cuda")
reach("awake")
pool.sleep()
too_much = torch.empty(14 * GIB, dtype=torch.uint8, device="cuda")
