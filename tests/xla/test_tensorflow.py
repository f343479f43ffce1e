"""Real TensorFlow and Keras on the simulated GPU, held to their own figures."""

from pathlib import Path

import pytest

from harness.xla import xla_python

pytestmark = pytest.mark.slow

JOB = Path(__file__).with_name("keras_job.py")
QUICK = ["mlp fit", "mlp fit xla", "mlp tape leak"]
NETWORKS = ["resnet fit", "resnet function", "transformer fit", "transformer tape"]
OTHERS = ["resnet fit xla", "mlp fit unrolled", "mlp fit evaluate"]
CHANGED = ["resnet fit mixed", "transformer fit mixed", "transformer tape recompute"]


@pytest.fixture(scope="module")
def quick(run_cases):
    return run_cases(JOB.name, *QUICK)


@pytest.fixture(scope="module")
def thorough(run_cases):
    return run_cases(JOB.name, *NETWORKS, *OTHERS, *CHANGED, "mlp fit predict", "resnet fit huge")


def device_of(run):
    (device,) = run.report()["devices"]
    return device


def findings_of(run):
    return {finding["kind"]: finding for finding in run.report()["findings"]}


def line_with(text):
    return next(n for n, line in enumerate(JOB.read_text().splitlines(), 1) if text in line)


def assert_matches_tensorflow(run):
    device, said = device_of(run), run.json
    assert (device["level"], device["peak_allocated"]) == ("tensorflow", said["peak"])
    assert device["steps"] == said["steps"]
    assert device["theory"]["gradient"] == said["gradient"]
    # TensorFlow's own sum has a few scalars, such as the count of steps.
    for bucket in ("parameter", "optimizer"):
        assert device["theory"][bucket] == pytest.approx(said[bucket], abs=64)
        assert device["theory_at_peak"][bucket] == pytest.approx(said[bucket], abs=64)
        assert device["at_peak"][bucket] >= said[bucket]
    assert "inference" not in device["theory_note"]


@pytest.mark.parametrize("case", QUICK)
def test_the_figures_are_tensorflows_own(quick, case):
    assert_matches_tensorflow(quick[case])


@pytest.mark.parametrize("case", ["mlp fit", "mlp tape leak"])
def test_a_step_has_phases_gradients_and_named_layers(quick, case):
    run = quick[case]
    rows = [row for row in run.csv() if row["step"] == "2"]
    assert {"forward", "backward", "optimizer"} <= {row["phase"] for row in rows}
    gradients = [int(row["requested"]) for row in rows if row["bucket"] == "gradient"]
    assert sum(gradients) == run.json["gradient"]
    saved = {row["module"] for row in rows if row["bucket"] == "activation"}
    assert "Dense" in saved
    layers = {module["name"]: module["buckets"] for module in device_of(run)["modules"]}
    assert layers["model.block_1"]["parameter"] >= 4 * 1025 * 1024


def test_work_on_pool_threads_has_the_users_line(quick):
    rows = [row for row in quick["mlp fit"].csv() if row["step"] != "0"]
    assert {(row["file"], int(row["line"])) for row in rows} == {
        (str(JOB), line_with("model.fit("))
    }


def test_the_pool_is_called_unused_and_left_off_the_chart(quick):
    run = quick["mlp fit"]
    device = device_of(run)
    assert device["pool"]["unused"] == device["peak_reserved"] - device["peak_allocated"]
    assert "of TensorFlow's pool is unused" in run.text()
    assert "MiB       TIMELINE" in run.text()
    assert list(findings_of(run)) == ["library"]
    assert findings_of(run)["library"]["paste"] == "export TF_FORCE_GPU_ALLOW_GROWTH=true"


def test_xlas_block_goes_under_its_functions_name(quick):
    run = quick["mlp fit xla"]
    (function,) = device_of(run)["compiled"]
    assert (function["name"], function["calls"], function["trains"]) == (
        "one_step_on_data",
        4,
        True,
    )
    assert function["temporaries"] == max(
        int(row["bytes"]) for row in run.csv() if row["phase"] == "compiled"
    )
    assert "cannot be split" in run.text()


def test_a_leak_is_found_and_cured_in_tensorflows_words(quick):
    leak = findings_of(quick["mlp tape leak"])["leak"]
    assert leak["line"] == line_with('get_layer("stem")')
    assert "`.numpy()`" in leak["advice"] and ".cpu()" not in leak["advice"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("case", NETWORKS + OTHERS + CHANGED)
def test_networks_and_loops(thorough, case):
    assert_matches_tensorflow(thorough[case])
    assert "leak" not in findings_of(thorough[case])


@pytest.mark.exhaustive
@pytest.mark.parametrize("case", CHANGED)
def test_a_change_shrinks_the_activations(thorough, build, case):
    before, after = thorough[case.rsplit(maxsplit=1)[0]], thorough[case]
    activations = [device_of(run)["highest"]["activation"] for run in (before, after)]
    assert activations[1] < 0.9 * activations[0]
    assert "activation" in build.text("--diff", before.trace, after.trace)
    assert ("fp16 autocast" in device_of(after)["theory_note"]) == ("mixed" in case)


@pytest.mark.exhaustive
def test_advice_is_in_keras_words_and_stops_once_taken(thorough):
    text = thorough["resnet fit"].text()
    for words in ("mixed_float16", "tf.recompute_grad", "accumulation_steps", "MirroredStrategy"):
        assert words in text
    assert "torch" not in text.lower()
    assert "mixed_float16" not in thorough["resnet fit mixed"].text()


@pytest.mark.exhaustive
def test_predicting_is_inference(thorough):
    device = device_of(thorough["mlp fit predict"])
    assert device["steps"] == 4 and "inference" in device["theory_note"]


@pytest.mark.exhaustive
def test_a_failure_gets_a_post_mortem(thorough):
    run = thorough["resnet fit huge"]
    assert "ResourceExhaustedError" in run.stderr
    text = run.text()
    assert "OUT OF MEMORY" in text and "batch_size" in text and "torch." not in text
    assert "inference" not in text


def test_indices_that_no_kernel_computed_are_zeros_and_a_selection_is_doubted(gpu, tmp_path):
    (tmp_path / "job.py").write_text("""if True:
        import keras, numpy, tensorflow as tf
        keras.mixed_precision.set_global_policy("mixed_float16")
        layers = [keras.Input((256,), dtype="int32"), keras.layers.Embedding(1000, 16)]
        model = keras.Sequential([*layers, keras.layers.GlobalAveragePooling1D()])
        model.compile("adam", "mse", jit_compile=False)
        model.fit(numpy.ones((16, 256), "int32"), numpy.ones((16, 16), "float32"), 8, verbose=0)
        tf.boolean_mask(tf.ones((4096, 8)), tf.ones(4096) > 0)
    """)
    doubts = gpu.command([xla_python(), tmp_path / "job.py"]).report()["doubts"]
    assert (8, "more") in {(doubt["line"], doubt["direction"]) for doubt in doubts}
    assert not [doubt for doubt in doubts if doubt["direction"] == "either"]
