"""Several processes on one GPU."""

from pathlib import Path

import pytest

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


KILLED = """
    import os, signal, sys, torch

    def start(gibibytes, is_cache):
        ready, tell = os.pipe()
        if child := os.fork():
            os.close(tell)
            os.read(ready, 1)
            return child
        held = torch.empty(gibibytes << 30, dtype=torch.uint8, device="cuda")
        if is_cache:
            del held
        os.close(tell)
        signal.pause()

    def kill(child):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)

    children = [start(7, is_cache=True)]
    if sys.argv[1] == "before":
        kill(children.pop())
    children.append(start(6, is_cache=False))
    wanted = 8 if sys.argv[1] == "after" else 12
    try:
        torch.empty(wanted << 30, dtype=torch.uint8, device="cuda")
    finally:
        for child in children:
            kill(child)
"""


@pytest.mark.parametrize(("killed", "others"), [("before", 1), ("after", 2)])
def test_a_killed_process_counts_only_while_it_is_seen(gpu, killed, others):
    run = gpu.run(KILLED, killed, memory="16GiB", check=False)
    (shared,) = run.report()["job"]["shared_gpus"]
    held = [each for each in shared["failure"]["others"] if each["tensors"] + each["cache"]]
    assert len(held) == others
    assert shared["failure"]["only_cache"] == (killed == "after")
    assert shared["timeline"]["peak"] <= 16 * GIB
