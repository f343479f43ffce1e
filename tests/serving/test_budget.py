"""The budget of a server that sizes its KV cache as vLLM does. test_vllm.py has the real one."""

from pathlib import Path

SERVE = Path(__file__).with_name("scripts") / "serve.py"
MIB = 1 << 20


def serve(gpu, utilization):
    return gpu.run(SERVE, f"{utilization:.2f}", memory="24GiB", check=False)


def test_safe_value_works_and_a_higher_one_fails(gpu):
    run = serve(gpu, 0.6)
    report = run.report()
    (device,), (finding,) = report["devices"], report["findings"]
    cache, budget = device["kv_cache"], device["kv_budget"]
    assert (cache["bytes"], cache["tokens"]) == (run.json * MIB, run.json * 16)
    assert cache["bytes_per_token"] == MIB // 16
    assert device["peak"]["buckets"]["activation"] > cache["bytes"]
    parts = ["weights", "kv_cache", "graphs", "transient", "rest", "spare"]
    assert sum(budget[part] for part in parts) == device["total"]
    assert abs(budget["transient"] - 16000 * (4096 + 32768) * 4) < 4 * MIB

    safe = budget["safe_utilization"]
    assert (finding["kind"], finding["paste"]) == (
        "kv_budget",
        f"gpu_memory_utilization={safe:.2f}",
    )
    at_safe = serve(gpu, safe)
    assert (at_safe.status, at_safe.report()["findings"]) == (0, [])
    assert "OutOfMemoryError" in serve(gpu, safe + 0.02).stderr


def test_failure_is_laid_to_the_budget(gpu):
    run = serve(gpu, 0.92)
    budget = run.report()["devices"][0]["kv_budget"]
    assert budget["safe_is_upper_bound"]
    assert f"gpu_memory_utilization={budget['safe_utilization']:.2f}" in run.text("--brief")
    assert serve(gpu, budget["safe_utilization"]).status == 0
