"""Serves, sleeps and wakes. Takes a config's folder and LLM's options, and prints each stage."""

import json
import sys
from pathlib import Path

from vllm import LLM, SamplingParams


def serve(llm):
    prompts = [{"prompt_token_ids": list(range(100, 2000))}] * 2
    llm.generate(prompts, SamplingParams(max_tokens=3, temperature=0, detokenize=False))


if __name__ == "__main__":
    llm = LLM(
        sys.argv[1],
        load_format="dummy",
        skip_tokenizer_init=True,
        max_model_len=2048,
        max_num_seqs=4,
        enable_sleep_mode=True,
        worker_extension_cls="probe.Probe",
        **json.loads(sys.argv[2]),
    )
    stages = {}
    serve(llm)
    (stages["serving"],) = llm.collective_rpc("take_stock")
    llm.sleep(level=2)
    (stages["asleep"],) = llm.collective_rpc("take_stock")
    llm.wake_up()
    (stages["awake"],) = llm.collective_rpc("take_stock")
    # As a weight update does, beside the cache.
    llm.collective_rpc("borrow", args=(3,))
    serve(llm)
    cache = llm.llm_engine.vllm_config.cache_config
    result = {"stages": stages, "tokens": cache.num_gpu_blocks * cache.block_size}
    Path("result.json").write_text(json.dumps(result))
