"""The simulated GPU against real ones, at full size."""

import re
from pathlib import Path

HERE = Path(__file__).parent
GIB = 1 << 30


def test_peaks_are_within_six_percent_of_published_ones(gpu):
    table = gpu.run(HERE / "published.py", trace=False).stdout
    rows = re.findall(r"^\| (?!calibration)[^|]* \| ([\d.]+) \| ([\d.]+) \|", table, re.MULTILINE)
    assert len(rows) == 8
    assert all(abs(float(simulated) / float(real) - 1) < 0.06 for real, simulated in rows), rows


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
