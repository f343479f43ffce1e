"""Parts for the programs in this folder, each of which models faults from public reports.

`python FILE REPORT` runs one function of a file, and `--fixed` its cured twin. The function's
docstring names the report, and `@report` says what the answer should be.
"""

import sys


def report(*, memory, cause, advice="", is_only_eased=False):
    """The GPU's size; the kind of finding or the failure's cause that the verdict should name; and
    words that it should hold. A cure may only ease it, so that the twin has the finding too.

    The test reads these from the source, without importing PyTorch."""
    return lambda function: function


def update(optimizer):
    optimizer.step()
    optimizer.zero_grad()


def main(functions):
    functions[sys.argv[1]]("--fixed" in sys.argv)
