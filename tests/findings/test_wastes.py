"""Each known waste in programs/ is found with its line, and with what its cure saves: the
difference between its peak and its cured twin's. On a GPU between the two, it is the cause."""

import ast
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
KINDS = [
    "outlier_batch",
    "giant_tensor",
    "math_attention",
    "dense_embedding",
    "inert_checkpointing",
    "second_order",
    "graph_pools",
]
OPTIONS = {
    "giant_tensor": {"memory": "24GiB"},
    "all_scores_at_once": {"memory": "8GiB"},
    "data_set_on_the_gpu": {"memory": "8GiB"},
    "bias_added_to_a_large_batch": {"memory": "8GiB"},
    "bf16_on_an_old_gpu": {"model": "t4"},
}
# These die before their loop or their operators show how much was to come.
UNFORESEEABLE = {
    "giant_tensor",
    "second_order",
    "graph_pools",
    "one_of_two_towers",
    "without_gradients",
}
HELPERS = {"encoder", "convolutions", "rows", "ids"}
FIGURES = ("dimension", "usual_dimension", "request", "tables", "inner_steps", "graphs")
MIB = 1 << 20
CONTEXT = 520 * MIB


def forms(arguments):
    """The first of each kind always runs, the second is slow, and the rest are exhaustive."""
    slow, exhaustive = pytest.mark.slow, pytest.mark.exhaustive
    found = []
    for kind in KINDS:
        names = [
            node.name
            for node in ast.parse((PROGRAMS / f"{kind}.py").read_text()).body
            if isinstance(node, ast.FunctionDef)
            and [each.arg for each in node.args.args] == arguments
            and node.name not in HELPERS
        ]
        found += [
            pytest.param(kind, name, marks=[slow, exhaustive][:place])
            for place, name in enumerate(names)
        ]
    return found


def run(gpu, kind, form, *flags, **options):
    options = {**(OPTIONS.get(form) or OPTIONS.get(kind, {})), **options}
    return gpu.run(PROGRAMS / f"{kind}.py", form, *flags, **options)


def of_kind(report, kinds):
    return [each for each in report["findings"] if each["kind"] in kinds]


@pytest.mark.parametrize(("kind", "form"), forms(["fixed"]))
def test_waste_is_named_with_what_its_cure_saves(gpu, kind, form):
    result = run(gpu, kind, form)
    known, faulty, cured = result.json, result.report(), run(gpu, kind, form, "--fixed").report()
    high, low = faulty["devices"][0], cured["devices"][0]
    level = "peak_reserved" if kind == "graph_pools" else "peak_allocated"
    saved = high[level] - low[level]

    (finding,) = of_kind(faulty, [*KINDS, "leak", "no_backward"])
    assert (finding["kind"], [finding["line"]]) == (kind, known["lines"])
    assert finding["bytes"] == pytest.approx(saved, rel=0.1)
    for figure in set(FIGURES) & set(known):
        assert finding[figure] == pytest.approx(known[figure], rel=0.001), figure
    for text in ("summary", "advice"):
        assert known.get(text, "") in finding[text]
    assert of_kind(cured, [*KINDS, "leak", "no_backward"]) == []

    between = (high["peak_reserved"] + low["peak_reserved"]) // 2 + CONTEXT
    died = run(gpu, kind, form, memory=f"{between // MIB}MiB", check=False)
    assert f"OUT OF MEMORY from {kind}" in died.text("--brief")
    (finding,) = of_kind(died.report(), [*KINDS, "leak", "no_backward"])
    if {kind, form} & UNFORESEEABLE:
        assert finding["bytes"] < 1.1 * saved
    else:
        assert finding["bytes"] == pytest.approx(saved, rel=0.1)


@pytest.mark.parametrize(("kind", "form"), forms([]))
def test_lookalike_is_no_waste(gpu, kind, form):
    assert of_kind(run(gpu, kind, form).report(), KINDS) == []


def test_headline_has_the_bloat_at_peak_reserved(gpu):
    result = run(gpu, "graph_pools", "graph_for_each_size")
    report = result.report()
    (finding,) = of_kind(report, ["graph_pools"])
    cached = report["devices"][0]["bloat"]["at_peak"]["cached"]
    assert cached >= finding["idle"] > report["devices"][0]["peak_allocated"]
    assert f"Bloat: {cached / 2**30:.2f} GiB" in result.text()
