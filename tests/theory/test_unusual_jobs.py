"""The verdict and the advice for the jobs in unusual_jobs.py."""

from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("unusual_jobs.py")
MIB = 1 << 20
CONTEXT = 480 * MIB


def die(gpu, share, *job):
    """The peak of the whole job, and the report of one that had this share of it."""
    peak = gpu.run(SCRIPT, *job).json
    run = gpu.run(SCRIPT, *job, memory=f"{int(share * peak + CONTEXT) // MIB}MiB", check=False)
    assert "OutOfMemoryError" in run.stderr
    return peak, run.report()


def failure_of(report):
    return report["devices"][0]["out_of_memory"]["failures"][-1]


def kinds_of(report):
    return {finding["kind"] for finding in report["findings"]}


def advice_of(run):
    return {each["kind"]: each for each in run.report()["devices"][0]["advice"]}


def test_a_step_with_frozen_weights_is_no_precedent(gpu):
    peak, report = die(gpu, 0.6, "unfreezing")
    assert failure_of(report)["account"]["step"] == 5
    assert failure_of(report)["need"] == pytest.approx(peak, rel=0.1)
    assert "frozen_16bit" not in {each["kind"] for each in report["devices"][0]["plan"]["changes"]}


def test_a_pass_of_another_model_is_no_precedent(gpu):
    peak, report = die(gpu, 0.8, "decoding_after_sampling")
    assert failure_of(report)["need_is_lower_bound"]
    assert 0.8 * peak < failure_of(report)["need"] <= peak


def test_a_generators_graph_may_wait_for_the_critics_update(gpu):
    peak, report = die(gpu, 0.8, "adversaries")
    assert failure_of(report)["account"]["step"] == 2
    assert "no_backward" not in kinds_of(report)
    assert failure_of(report)["need_is_lower_bound"]
    assert failure_of(report)["need"] == pytest.approx(peak, rel=0.1)


@pytest.mark.parametrize(("purpose", "is_wasted"), [("labels", True), ("saliency", False)])
def test_a_first_pass_in_eval_mode_without_an_optimizer(gpu, purpose, is_wasted):
    _, report = die(gpu, 0.6, "predicting", purpose)
    assert ("no_backward" in kinds_of(report)) == is_wasted


@pytest.mark.parametrize("job", ["sequence_first", "instance_norm"])
def test_half_the_batch_where_it_is_not_the_first_dimension(gpu, job):
    change = advice_of(gpu.run(SCRIPT, job, 24))["accumulation"]
    assert change["change"].startswith("batches of 12,")
    assert change["peak_allocated"] == pytest.approx(gpu.run(SCRIPT, job, 12).json, rel=0.1)


def test_a_graphs_edges_are_no_batch(gpu):
    advice = advice_of(gpu.run(SCRIPT, "whole_graph"))
    assert "accumulation" not in advice
    assert "each Messages" in advice["checkpointing"]["change"]


@pytest.mark.slow
def test_layers_of_two_classes_are_named_and_may_be_checkpointed_in_part(gpu):
    advice = advice_of(gpu.run(SCRIPT, "whisper", 0))
    assert "WhisperEncoderLayer and WhisperDecoderLayer" in advice["sharding"]["change"]
    assert "inert_checkpointing" not in kinds_of(gpu.run(SCRIPT, "whisper", 2).report())


BERT = """
    import torch, transformers
    with torch.device("cuda"):
        model = transformers.BertForMaskedLM(transformers.BertConfig())
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        x = torch.full((48, 512), 5, device="cuda"); model(x, labels=x).loss.backward()
        optimizer.step(); optimizer.zero_grad()
    print(torch.cuda.max_memory_allocated())
"""


@pytest.mark.slow
def test_another_statement_on_the_line_keeps_no_logits(gpu):
    run = gpu.run(BERT, memory="8GiB", check=False)
    assert failure_of(run.report())["need"] == pytest.approx(gpu.run(BERT).json, rel=0.05)
