"""What the census of holders costs, against its budget."""

import json
import subprocess
import sys

from tools.dev.bench.common import HERE, Bench, environment, measure, print_table

SECONDS = 120
ALLOWANCE, SHARE = 2, 0.01
JOBS = {
    "healthy": "GPT-2, healthy",
    "leaking": "GPT-2, leaking into a list",
    "failing": "a caught failure each step, beside 3 million objects",
}


def cost(bench: Bench) -> None:
    rows = []
    for job, name in JOBS.items():
        trace = bench.scratch / f"{job}.bin"
        command = bench.simulated(sys.executable, HERE / "census_job.py", job, SECONDS, trace=True)
        wall = measure(command, environment(VRAMTRACE_OUTPUT=trace)).wall
        report = subprocess.check_output([bench.build / "vramtrace-report", "--json", trace])
        census = json.loads(report)["devices"][0]["census"]
        figures = (wall, census["seconds"], ALLOWANCE + SHARE * wall)
        rows.append([name, str(census["count"]), *(f"{each:.2f}" for each in figures)])
    print_table("Seconds in censuses", ["", "censuses", "the run", "in them", "budget"], rows)
