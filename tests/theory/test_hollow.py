"""`vramtrace hollow`, refereed by from_pretrained()."""

import json

import pytest
from model_configs import LLAMA_2_7B, config_of

LOAD = """
    import json, sys
    import transformers

    for folder in sys.argv[1:]:
        name = json.load(open(f"{folder}/config.json"))["architectures"][0]
        model, found = getattr(transformers, name).from_pretrained(folder, output_loading_info=True)
        assert not any(found.values()), found
        assert not any(weight.any() for weight in model.parameters())
"""

TOKENIZE = """
    import sys
    import transformers

    text = "Größe: the memory of 2 GPUs\\n"
    for folder in sys.argv[1:]:
        config = transformers.AutoConfig.from_pretrained(folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        assert (len(tokenizer), tokenizer.eos_token_id) == (config.vocab_size, 7), folder
        ids = tokenizer([text, "a"], padding=True).input_ids[0]
        assert tokenizer.decode(ids, skip_special_tokens=True) == text, folder
        assert len(ids) < len(text), folder
        chat = [{"role": "user", "content": text}]
        assert text in tokenizer.apply_chat_template(chat, tokenize=False)
"""

QLORA = """
    import json, resource, sys
    import peft, torch, transformers

    settings = transformers.BitsAndBytesConfig(load_in_4bit=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        sys.argv[1], quantization_config=settings, device_map="cuda"
    )
    weights = torch.cuda.memory_allocated()
    model = peft.get_peft_model(model, peft.LoraConfig())
    tokens = torch.ones(1, 64, dtype=torch.long, device="cuda")
    model(input_ids=tokens, labels=tokens).loss.backward()
    print(json.dumps([weights, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10]))
"""


@pytest.fixture
def hollow(build, warm_python, tmp_path):
    source = tmp_path / "source"
    source.mkdir()

    def run(config, folder="hollow", check=True):
        (source / "config.json").write_text(json.dumps(config))
        words = ("hollow", "--python", warm_python, source, tmp_path / folder)
        return build.call("vramtrace", *words, check=check)

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_every_weight_is_found_and_zero(hollow, gpu, tmp_path):
    families = ["gpt2", "mixtral", "t5", "bert"]
    for family in families:
        hollow(config_of(family), family)
    gpu.run(LOAD, *(tmp_path / family for family in families))


def test_a_bare_config_gets_a_stand_in_tokenizer(hollow, gpu, tmp_path):
    families = ["gpt2", "llama", "qwen2", "gemma2"]
    for family in families:
        result = hollow({**config_of(family), "vocab_size": 2000, "eos_token_id": 7}, family)
        assert "stand-in" in result.stdout
    gpu.run(TOKENIZE, *(tmp_path / family for family in families))

    (tmp_path / "source/vocab.json").write_text("{}")
    assert "stand-in" not in hollow(config_of("gpt2"), "gpt2").stdout
    assert not list((tmp_path / "gpt2").glob("token*"))


def test_it_takes_no_disk_brings_the_tokenizer_and_warns(hollow, tmp_path):
    for name in ("tokenizer.json", "tokenization_own.py", "model.safetensors"):
        (tmp_path / "source" / name).write_text("{}")
    more = {"auto_map": {"AutoModel": "own.Model"}, "quantization_config": {"quant_method": "fp8"}}
    said = " ".join(hollow({**LLAMA_2_7B, **more, "dtype": "float16"}).stdout.split())
    folder = tmp_path / "hollow"
    shards = [path.stat() for path in folder.glob("*.safetensors")]
    assert sum(each.st_size for each in shards) == pytest.approx(2 * 6_738_415_616, abs=1 << 16)
    assert sum(each.st_blocks for each in shards) * 512 < 1 << 20
    assert "Do not copy or upload" in said
    assert "quantization is left out" in said
    assert not more.keys() & json.loads((folder / "config.json").read_text()).keys()
    assert [path.name for path in folder.glob("token*")] == ["tokenizer.json"]

    hollow(config_of("llama"))
    assert [path.name for path in folder.glob("model*")] == ["model.safetensors"]


@pytest.mark.parametrize(
    "files",
    [
        ["model.safetensors"],
        ["config.json"],
        ["HOLLOW.txt", "model.safetensors"],
        ["HOLLOW.txt", "pytorch_model.bin"],
    ],
)
def test_it_never_overwrites_what_is_not_its_own(hollow, tmp_path, files):
    folder = tmp_path / "hollow"
    folder.mkdir()
    for name in files:
        (folder / name).write_bytes(b"\x02\0\0\0\0\0\0\0{}")
    before = contents(folder)
    result = hollow(config_of("llama"), check=False)
    assert (result.returncode, contents(folder)) == (2, before)
    assert "name a new folder" in result.stderr


def test_an_unknown_family_leaves_nothing_behind(hollow, tmp_path):
    result = hollow({"model_type": "own\x1b"}, check=False)
    assert (result.returncode, (tmp_path / "hollow").exists()) == (2, False)
    assert "never run" in result.stderr
    assert "\x1b" not in result.stderr


@pytest.mark.slow
def test_qlora_of_a_large_model_takes_little_of_the_host(hollow, gpu, estimate, tmp_path):
    config = {**LLAMA_2_7B, "dtype": "bfloat16"}
    hollow(config)
    weights, host = gpu.run(QLORA, tmp_path / "hollow", trace=False).json
    expected = estimate(config, weight_bits=4, inference=True)["total"]
    assert weights == pytest.approx(expected, rel=0.03)
    assert host < 3 << 30
