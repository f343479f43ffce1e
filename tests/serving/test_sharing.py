"""Several processes on one GPU."""

from pathlib import Path

TURNS = Path(__file__).with_name("scripts") / "turns.py"
GIB = 1 << 30


def take_turns(gpu, trainer):
    run = gpu.run(TURNS, trainer, memory="16GiB", check=False)
    (shared,) = run.report()["job"]["shared_gpus"]
    return run, shared


def test_idle_cache_keeps_the_server_from_waking(gpu):
    run, shared = take_turns(gpu, "caches")
    failure = shared["failure"]
    (trainer,) = failure["others"]
    assert (failure["waking"], failure["only_cache"]) == (True, True)
    assert trainer["releasable"] >= 8 * GIB > failure["lacked"] > trainer["tensors"]
    assert trainer["source"] == "optimizer.step()"
    text = " ".join(run.text().split())
    assert "from waking" in text
    assert "Call torch.cuda.empty_cache() after" in text


def test_tensors_are_not_called_cache(gpu):
    run, shared = take_turns(gpu, "keeps")
    assert not shared["failure"]["only_cache"]
    assert shared["failure"]["others"][0]["tensors"] > 8 * GIB
    assert "Call torch.cuda.empty_cache() after" not in run.text()


def test_turns_share_one_timeline(gpu):
    run, shared = take_turns(gpu, "empties")
    timeline = shared["timeline"]
    assert (run.status, shared["failure"]) == (0, None)
    assert shared["peak_reserved"] > timeline["total"] > timeline["peak"] > 10 * GIB
    held = [
        sum(
            process[part][column]
            for process in timeline["processes"]
            for part in ("tensors", "cache", "outside")
        )
        for column in range(len(timeline["times_ns"]))
    ]
    assert max(held) == timeline["peak"]
    assert "TIMELINE of the shared GPU" in run.text()
