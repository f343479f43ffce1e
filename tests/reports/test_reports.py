"""Each fault in programs/ runs out of memory and gets its true cause. Its cured twin fits the same
GPU, and is not said to have that fault."""

import ast
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.exhaustive

REPORTS = [
    pytest.param(
        program,
        node.name,
        {word.arg: ast.literal_eval(word.value) for word in call.keywords},
        id=f"{program.stem}.{node.name}",
    )
    for program in sorted(Path(__file__).with_name("programs").glob("*.py"))
    for node in ast.parse(program.read_text()).body
    for call in getattr(node, "decorator_list", [])
    if isinstance(call, ast.Call) and ast.unparse(call.func) == "report"
]


@pytest.mark.parametrize(("program", "name", "right"), REPORTS)
def test_failure_gets_its_true_cause(gpu, program, name, right):
    result = gpu.run(program, name, memory=right["memory"], check=False)
    assert "OutOfMemoryError" in result.stderr
    report, verdict = result.report(), " ".join(result.text("--brief").split())
    named = re.search(r"OUT OF MEMORY from (?:an? )?(\w+)", verdict)
    kinds = {finding["kind"] for finding in report["findings"]}
    failure = report["devices"][0]["out_of_memory"]["failures"][-1]
    assert (named[1] if named and named[1] in kinds else failure["cause"]) == right["cause"]
    assert right.get("advice", "") in verdict


@pytest.mark.parametrize(("program", "name", "right"), REPORTS)
def test_cured_twin_fits_and_is_clear_of_it(gpu, program, name, right):
    findings = gpu.run(program, name, "--fixed", memory=right["memory"]).report()["findings"]
    cured = set() if right.get("is_only_eased") else {right["cause"]}
    assert not {finding["kind"] for finding in findings} & {*cured, "leak", "oom"}
