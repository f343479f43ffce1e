"""The KV cache of transformers' generate(), and its two stages."""

import pytest

GENERATE = """
    import json, torch
    from transformers import AutoModelForCausalLM, LlamaConfig
    config = LlamaConfig(hidden_size=1024, intermediate_size=4096, num_hidden_layers=4,
                         num_attention_heads=8, num_key_value_heads=2, max_position_embeddings=8192)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    ids = torch.randint(5, 1000, (3, 4096)).cuda()
    for request in range(2):
        out = None
        out = model.generate(ids, attention_mask=torch.ones_like(ids), min_new_tokens=5,
                             max_new_tokens=5, pad_token_id=0, return_dict_in_generate=True, {})
    layers = out.past_key_values.layers
    print(json.dumps([sum(each.keys.nbytes + each.values.nbytes for each in layers),
                      len(layers[0].keys) * layers[0].keys.shape[2]]))
"""


@pytest.mark.parametrize("options", ["", "cache_implementation='static', disable_compile=True"])
def test_cache_and_stages(gpu, options):
    run = gpu.run(GENERATE.format(options))
    report = run.report()
    (device,) = report["devices"]
    cache, prefill, decoding = device["kv_cache"], *device["stages"].values()
    assert [cache["bytes"], cache["tokens"]] == run.json
    assert cache["bytes_per_token"] == 4 * 2 * 2 * 128 * 2
    assert (prefill["passes"], prefill["most_tokens"]) == (2, 3 * 4096)
    assert (decoding["passes"], decoding["most_tokens"]) == (8, 3)
    assert decoding["peak"] < prefill["peak"] == device["peak_allocated"]
    for stage in prefill, decoding:
        assert stage["theory"] == pytest.approx(stage["peak"], rel=0.03)
    assert not report["findings"]
    assert "warm-up" not in run.text().lower()
    assert "not the plain step" not in " ".join(run.text().split())


def test_beam_search_runs_to_its_limit(gpu):
    run = gpu.run(GENERATE.format("num_beams=2"))
    (device,) = run.report()["devices"]
    assert device["stages"]["decoding"]["passes"] == 8
    assert [device["kv_cache"]["bytes"], device["kv_cache"]["tokens"]] == run.json
    assert run.json[1] == 2 * 3 * (4096 + 4)


def test_caches_that_are_kept_add_tokens_and_not_bytes_a_token(gpu):
    source = GENERATE.format("").replace("range(2)", "range(5)").replace("out = None", "pass")
    source = source.replace(
        "    layers =", "        globals()[f'kept{request}'] = out\n    layers ="
    )
    run = gpu.run(source)
    cache = run.report()["devices"][0]["kv_cache"]
    assert (cache["tokens"], cache["bytes_per_token"]) == (5 * run.json[1], 4 * 2 * 2 * 128 * 2)


def test_stages_where_the_embedding_is_flat(gpu):
    source = GENERATE.format("").replace("LlamaConfig", "GPT2Config")
    (device,) = gpu.run(source).report()["devices"]
    assert [stage["most_tokens"] for stage in device["stages"].values()] == [3 * 4096, 3]


def test_training_has_no_kv_cache_of_its_own(gpu):
    source = GENERATE.partition("    for request")[0]
    run = gpu.run(source + "    model.train()(ids, labels=ids).loss.backward()\n")
    assert run.report()["devices"][0]["kv_cache"] is None
