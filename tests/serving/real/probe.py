"""Methods for vLLM's worker, which may be in a process of its own."""

import time

import torch

QUIET = 0.2


class Probe:
    def take_stock(self):
        """What CUDA says is in use, and a span of time in which nothing else happened."""
        time.sleep(QUIET)
        began = time.time()
        time.sleep(QUIET)
        torch.empty(1, device="cuda")
        free, total = torch.cuda.mem_get_info()
        time.sleep(QUIET)
        ended = time.time()
        time.sleep(QUIET)
        return {"used": total - free, "span": [began, ended]}

    def borrow(self, gibibytes):
        torch.empty(gibibytes << 30, dtype=torch.uint8, device="cuda")
