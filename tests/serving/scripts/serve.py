"""Serves requests of several sizes, at the given gpu_memory_utilization."""

import sys

from vllm.v1.worker.gpu_worker import WorkerBase

worker = WorkerBase(float(sys.argv[1]))
worker.load_model()
worker.initialize_from_config(worker.determine_available_memory())
print(worker.model_runner.kv_cache_config.num_blocks, flush=True)
for tokens in 100, 9000, 3000, 16000, 50:
    worker.execute_model(tokens)
