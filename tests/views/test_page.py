"""The HTML page, in Chromium."""

import contextlib
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from views.programs import HOSTILE_NAMES, MARKUP, MLP, OUT_OF_MEMORY, line_of


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, build, tmp_path):
    """Opens the page of some traces. It must load nothing else, and say nothing in the console."""
    complaints = []
    path = tmp_path / "page.html"

    def open_page(*arguments, **options):
        build.text("--html", path, *arguments)
        assert path.stat().st_size < 5_000_000
        page = stack.enter_context(browser.new_page(**options))
        page.set_default_timeout(20_000)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda sent: sent.url == path.as_uri() or complaints.append(sent.url))
        page.goto(path.as_uri())
        assert not complaints
        return page

    with contextlib.ExitStack() as stack:
        yield open_page
    assert not complaints


def figures(page, selector):
    script = "all => all.map(each => Number(each.dataset.bytes))"
    return page.eval_on_selector_all(f"{selector} [data-bytes]", script)


def span(page):
    canvas = page.locator("#timeline canvas")
    return [float(canvas.get_attribute(f"data-{end}")) for end in ("from", "to")]


def test_modules_are_a_tree_that_opens(show, gpu):
    run = gpu.run(Path(__file__).parents[1] / "names" / "models.py", "policy_and_reference")
    page = show(run.trace)
    rows = run.report()["devices"][0]["module_tree"]
    while (closed := page.locator("#modules details:not([open]) > summary")).count():
        closed.first.click()
        page.wait_for_selector("#modules details[open] > summary:only-child", state="detached")
    assert max(row["depth"] for row in rows) > 0
    assert figures(page, "#modules .tree") == [row["bytes"] for row in rows]
    assert "×" in page.locator("[data-module$='layers.*']").first.inner_text()  # noqa: RUF001


def test_a_doubt_stands_under_the_title_as_text(show, gpu, tmp_path):
    script = tmp_path / "<b>selects.py"
    script.write_text("import torch\ntorch.randn(8, device='cuda').nonzero()\n")
    run = gpu.run(script)
    (doubt,) = run.report()["doubts"]
    assert f"{script.name}:2: {doubt['what']}" in show(run.trace).inner_text(".doubt")


def test_figures_equal_the_json(show, mlp):
    page = show(mlp.trace)
    device = mlp.report()["devices"][0]
    assert "Simulated" in page.inner_text("header")
    assert page.locator("section").first.get_attribute("id") == "findings"
    assert figures(page, ".tiles") == [
        device[k] for k in ("peak_allocated", "peak_reserved", "total")
    ]
    assert device["theory_at_peak"]
    for bucket, theory in device["theory_at_peak"].items():
        measured = device["at_peak"][bucket]
        expected = [measured, theory, measured - theory, device["highest"][bucket]]
        shown = figures(page, f"#theory [data-bucket={bucket}]")
        assert shown == (expected if any(expected) else [])
    assert figures(page, "#sizes") == [each["bytes"] for each in device["size_classes"]]
    assert device["what_if"]
    for each in device["what_if"]:
        assert figures(page, f"[data-setting='{each['setting']}']")[0] == each["peak_reserved"]
    assert sum(figures(page, "#segments [data-part]")) == device["peak_reserved"]
    assert figures(page, "#flame .flame")[0] == device["peak_allocated"]

    at_peak = sorted(filter(None, device["at_peak"].values()), reverse=True)
    assert figures(page, "#moment > :first-child table") == at_peak
    assert sum(figures(page, "#moment .holders")) == device["peak_allocated"]


def test_the_timeline_zooms_pans_and_picks_by_mouse_and_by_key(show, mlp):
    page = show(mlp.trace)
    canvas = page.locator("#timeline canvas")
    whole = span(page)
    canvas.click(position={"x": canvas.bounding_box()["width"] - 20, "y": 150})
    assert "step 6" in page.inner_text("#moment h3")
    allocated = figures(page, "#moment h3")[0]
    assert sum(figures(page, "#moment .holders")) == allocated < mlp.json["peak_allocated"]

    canvas.dispatch_event("wheel", {"deltaY": -100, "clientX": 600})
    zoomed = span(page)
    assert whole[0] < zoomed[0] < zoomed[1] < whole[1]
    canvas.drag_to(canvas, source_position={"x": 500, "y": 99}, target_position={"x": 450, "y": 99})
    assert span(page)[0] > zoomed[0]

    for key in ("0", "p", "+", "+"):
        page.keyboard.press(key)
    zoomed = span(page)
    assert zoomed[1] - zoomed[0] < (whole[1] - whole[0]) / 2
    assert figures(page, "#moment h3")[0] == mlp.json["peak_allocated"]
    page.keyboard.press("ArrowRight")
    assert figures(page, "#moment h3")[0] < mlp.json["peak_allocated"]
    page.keyboard.press("Shift+ArrowRight")
    assert span(page)[0] > zoomed[0]
    page.keyboard.press("Home")
    assert "load" in page.inner_text("#moment h3")


def test_the_flame_graph_starts_with_the_users_frames_and_searches(show, mlp):
    page = show(mlp.trace)
    sites = mlp.report()["devices"][0]["call_sites"]
    assert figures(page, "#flame .flame")[1:5] == [site["bytes"] for site in sites[:4]]
    update = line_of(MLP, "optimizer.step")
    page.fill("#flame input", f"TRAIN.py:{update}")
    assert figures(page, "#found") == [site["bytes"] for site in sites if site["line"] == update]

    page.locator(".frame").first.focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert figures(page, "#flame .flame")[1] == sites[1]["bytes"]
    page.keyboard.press("Escape")
    assert figures(page, "#flame .flame")[1] == sites[0]["bytes"]


def test_a_failure_leads_and_the_map_names_the_pinning_line(show, died):
    page = show(died.trace)
    findings = died.report()["findings"]
    assert figures(page, ".finding") == [finding["bytes"] for finding in findings]
    assert page.locator("section").first.get_attribute("id") == "failure"
    assert page.locator(".finding").first.get_attribute("data-kind") == "oom"
    assert "Exit status 1" in page.inner_text("header")
    readout = page.inner_text("#segments .readout")
    assert "398.0 MiB free, and pinned" in readout
    assert f"Pinned by train.py:{line_of(OUT_OF_MEMORY, 'pin =')}" in readout
    page.locator("#segments canvas").press("ArrowLeft")
    assert "Allocated at" in page.inner_text("#segments .readout")


def test_every_control_works_from_the_keyboard(show, mlp):
    page = show(mlp.trace, viewport={"width": 420, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
    stops = []
    for _ in range(page.locator("a, input, canvas, summary, button:not(.frame)").count() + 20):
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.tagName"))
        if stops[-1] == "BUTTON":
            page.keyboard.press("Enter")
        if page.evaluate("document.activeElement.matches('summary:not(.branch)')"):
            break
    assert stops.count("CANVAS") == 2
    assert stops.count("BUTTON") == page.locator("button:not(.frame)").count() + 1


def test_the_theme_follows_the_system_and_the_button(show, mlp):
    def brightness():
        return page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

    page = show(mlp.trace, color_scheme="dark")
    chart = page.locator("#timeline canvas").screenshot()
    assert int(brightness()) < 50
    page.click("#theme")
    assert int(brightness()) > 200
    assert page.locator("#timeline canvas").screenshot() != chart


def test_names_stay_text(show, hostile, mlp, tmp_path):
    """The page forbids images by itself, so the test lifts that to see what the escaping does."""
    oddly_named = shutil.copy(mlp.trace, tmp_path / MARKUP.replace("/", ""))
    page = show(hostile.trace, bypass_csp=True)
    shown = page.text_content("#flame .flame")
    assert all(name in shown for name in HOSTILE_NAMES)
    page.locator(".frame", has_text="onerror").hover()
    assert MARKUP in page.inner_text("#tooltip")
    assert page.locator("img").count() == 0
    page = show(hostile.trace, oddly_named, bypass_csp=True)
    assert oddly_named.name in page.inner_text("#job table")
    assert page.locator("img").count() == 0


def test_thinning_keeps_a_peak_of_one_event(show, gpu):
    run = gpu.run("""
        import torch
        kept = [torch.empty(128 * (1 + i % 7), device="cuda") for i in range(30_000)][::2]
        for i in range(30_000):
            torch.empty(100 << 20 if i == 12_345 else 1, device="cuda")
    """)
    page = show(run.trace)
    device = run.report()["devices"][0]
    assert figures(page, "#moment h3")[0] == device["peak_allocated"] > 400 << 20
    fullest = """(width) => {
        const { rows, end } = readDevice(0).timeline;
        const edges = [...rows.map((row) => row.event), end];
        const pixels = pixelColumns(rows, { edges, from: 0, to: end }, width);
        return largest(pixels.map((pixel) => pixel.row.allocated));
    }"""
    for width in (1, 7, 300, 1111):
        assert page.evaluate(fullest, width) == device["peak_allocated"]
    drawn = page.evaluate("sum(readDevice(0).maps.peak.pieces.map((piece) => piece.bytes))")
    assert drawn == device["peak_reserved"]


def test_a_step_can_be_chosen(show, mlp):
    page = show("--step", "4", mlp.trace)
    for key in ("Home", "End"):
        page.locator("#timeline canvas").press(key)
        assert "step 4" in page.inner_text("#moment h3")


def test_each_gpu_of_a_process_has_its_own_view(show, gpu):
    run = gpu.run(
        "import torch; kept = [torch.empty(1 + i << 20, device=i) for i in range(2)]", gpus=2
    )
    page = show(run.trace)
    assert figures(page, "#peak-allocated") == [8 << 20]
    page.get_by_role("button", name="GPU 0").click()
    assert figures(page, "#peak-allocated") == [4 << 20]


@pytest.mark.slow
def test_snapshots_from_real_gpus_open(show, build, shared_data):
    for name in ("warm-start", "expandable"):
        path = shared_data / "snapshots" / f"{name}.pickle"
        page = show(path)
        assert figures(page, "#moment h3")[0] == build.report(path)["devices"][0]["peak_allocated"]


def test_a_plan_comes_first_with_the_figures_of_the_json(show, mlp):
    device = mlp.report()["devices"][0]
    target = device["whole_device"]["context"] + device["peak_allocated"] * 7 // 8
    for size, fits in ((target, True), ("100MiB", False)):
        plan = mlp.report("--target", size)["devices"][0]["plan"]
        page = show("--target", size, mlp.trace)
        peaks = [change["peak_allocated"] for change in plan["changes"]]
        assert plan["fits"] == fits
        assert page.locator("section").first.get_attribute("id") == "plan"
        assert figures(page, "#plan table") == [plan["peak_before"], *peaks]
        assert ("Nothing fits" in page.inner_text("#plan")) != fits
