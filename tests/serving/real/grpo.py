"""TRL's GRPO with a colocated vLLM that sleeps while the policy trains."""

import json
import sys
from pathlib import Path

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer

config = AutoConfig.from_pretrained(sys.argv[1], vocab_size=4096, eos_token_id=2)
words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(4096)}, unk_token="w0"))
words.pre_tokenizer = pre_tokenizers.Whitespace()
PreTrainedTokenizerFast(tokenizer_object=words, eos_token="w2", pad_token="w1").save_pretrained("m")
with torch.device("cuda"):
    AutoModelForCausalLM.from_config(config).save_pretrained("m")


def length(completions, **_):
    return [float(i % 3) for i in range(len(completions))]


trainer = GRPOTrainer(
    "m",
    reward_funcs=length,
    train_dataset=Dataset.from_dict({"prompt": ["w7 w8 " * 100] * 16}),
    args=GRPOConfig(
        "out",
        max_steps=4,
        per_device_train_batch_size=4,
        num_generations=2,
        max_completion_length=4,
        use_vllm=True,
        vllm_enable_sleep_mode=True,
        vllm_max_model_length=512,
        save_strategy="no",
        report_to="none",
    ),
)
trainer.train()
states = [each for state in trainer.optimizer.state.values() for each in state.values()]
result = {
    "policy": sum(weight.nbytes for weight in trainer.model.parameters()),
    "state": sum(state.nbytes for state in states if state.is_cuda),
}
Path("result.json").write_text(json.dumps(result))
