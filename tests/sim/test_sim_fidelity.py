"""The simulated GPU against real ones, at full size."""

import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
GIB = 1 << 30


def published(gpu, group):
    """Each row's real and simulated figure."""
    table = gpu.run(HERE / "published.py", group, trace=False).stdout
    rows = re.findall(r"^\| [^|]* \| ([\d.]+) \| ([\d.]+) \|", table, re.MULTILINE)
    return [(float(real), float(simulated)) for real, simulated in rows]


def test_transformers_are_within_six_percent_of_published_peaks(gpu):
    rows = published(gpu, "transformers")
    assert len(rows) == 8
    assert all(abs(real / simulated - 1) < 0.06 for real, simulated in rows), rows


@pytest.mark.slow
@pytest.mark.parametrize(("group", "count"), [("layers", 57), ("convolutional", 12)])
def test_no_published_peak_is_beyond_the_stated_spread(gpu, group, count):
    rows = published(gpu, group)
    assert len(rows) == count
    for real, simulated in rows:
        assert real - simulated <= max(0.06 * simulated, 600)
        assert -0.19 < simulated / real - 1 < 0.08


def test_a_large_model_takes_device_memory_and_not_the_hosts(gpu):
    figures = gpu.run(HERE / "large_model.py", trace=False).json
    assert figures["parameters"] == 6_738_415_616
    assert figures["peak_allocated"] > 8 * figures["parameters"]
    assert figures["host_bytes"] < 4 * GIB


def test_a_large_model_runs_out_of_memory_on_a_small_gpu(gpu):
    run = gpu.run(HERE / "large_model.py", model="rtx4090", trace=False, check=False)
    assert run.status == 1
    assert "CUDA out of memory" in run.stderr
    assert "total capacity of 23.68 GiB" in run.stderr
