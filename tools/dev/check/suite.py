"""Runs the unit test programs and pytest, and ends with one count for both.

Usage: suite.py [PROGRAM...] -- [PYTEST_ARGUMENT...]
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def count_failure(counts: Counter[str], status: int) -> Counter[str]:
    """A runner that crashed, or that a sanitizer stopped at exit, fails without naming a test."""
    if status != 0 and not counts["failed"]:
        counts["failed"] = 1
    return counts


def run_unit_tests(program: str) -> Counter[str]:
    result = subprocess.run(
        [program],
        env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "STDOUT"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )
    started = result.stdout.count("[ RUN      ]")
    passed = result.stdout.count("[       OK ]")
    # cmocka names a skipped test where it stands, and again in its summary.
    skipped = sum(
        "[  SKIPPED ]" in section.split("[==========]")[0]
        for section in result.stdout.split("[ RUN      ]")[1:]
    )
    counts = Counter(passed=passed, skipped=skipped, failed=started - passed - skipped)
    count_failure(counts, result.returncode)
    print(result.stdout if counts["failed"] else f"{program}: {passed} ok", flush=True)
    return counts


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def run_pytest(arguments: list[str]) -> Counter[str]:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        command = [sys.executable, "-m", "pytest", f"--junitxml={results}", *arguments]
        status = subprocess.run(command, check=False).returncode
        cases = ElementTree.parse(results).iter("testcase") if results.exists() else []
        return count_failure(Counter(map(outcome, cases)), status)


def main() -> int:
    divide = sys.argv.index("--")
    counts: Counter[str] = Counter()
    for program in sys.argv[1:divide]:
        counts += run_unit_tests(program)
    counts += run_pytest(sys.argv[divide + 1 :])
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
