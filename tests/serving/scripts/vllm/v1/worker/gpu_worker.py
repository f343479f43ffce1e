"""A small server that takes vLLM's routes: it profiles, sizes its cache, and then serves."""

import math
from types import SimpleNamespace

import torch

BLOCK_SIZE, BLOCK_BYTES = 16, 1 << 20


class WorkerBase:
    def __init__(self, utilization):
        self.cache_config = SimpleNamespace(
            gpu_memory_utilization=utilization, block_size=BLOCK_SIZE
        )
        self.model_runner = SimpleNamespace()
        self.free_at_start, total = torch.cuda.mem_get_info()
        self.requested_memory = math.ceil(total * utilization)
        if self.requested_memory > self.free_at_start:
            raise ValueError("less is free than the budget")

    def load_model(self):
        layers = torch.nn.Embedding(100, 4096), torch.nn.Linear(4096, 32768)
        self.model = torch.nn.Sequential(*layers).cuda().requires_grad_(False)

    @torch.inference_mode()
    def execute_model(self, tokens):
        self.model(torch.ones(tokens, dtype=torch.long, device="cuda"))

    def determine_available_memory(self):
        self.execute_model(2048)
        transient = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        torch.cuda.empty_cache()
        return (
            self.requested_memory - (self.free_at_start - torch.cuda.mem_get_info()[0]) - transient
        )

    def allocate_kv_cache(self, size):
        return torch.zeros(size, dtype=torch.int8, device="cuda")

    def initialize_from_config(self, available):
        blocks = available // (2 * BLOCK_BYTES) * 2
        self.model_runner.kv_cache_config = SimpleNamespace(num_blocks=blocks, kv_cache_groups=[0])
        self.cache = self.allocate_kv_cache(blocks * BLOCK_BYTES)
