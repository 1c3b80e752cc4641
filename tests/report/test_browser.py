"""The page in Chromium."""

import shutil
from dataclasses import replace
from itertools import pairwise

import pytest
from playwright.sync_api import expect, sync_playwright

from matrix.analysis.layers import align
from matrix.report.html import write_report
from matrix.results.records import Finding, Layer, Model, Notice
from matrix.results.store import open_run, slug
from tests.report import synthetic
from tests.report.synthetic import built, cell, check, engine, run, store, target

QUIET = "gpu quic sync background-networking component-update"
expect.set_options(timeout=30_000)


def anchor(model, precision, name):
    return slug(model, precision, "default", name)


FAILED = anchor("detector", "int8", "orin-jp60")
WRONG = anchor("detector", "int8", "a10-trt8")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[f"--disable-{name}" for name in QUIET.split()])


@pytest.fixture
def show(browser, tmp_path):
    """Opens runs' report. A script error, a refusal by the page's policy or any other request fails the test."""
    pages, trouble = [], []
    report = tmp_path / "report.html"

    def open_page(*runs, at="", **options):
        write_report(runs, report)
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(report.as_uri()) or trouble.append(request.url))
        page.goto(f"{report.as_uri()}#{at}")
        if options.get("java_script_enabled", True):
            settle(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble


def settle(page):
    page.wait_for_selector("#tools[aria-busy=false]", state="attached")


def has(locator, *texts):
    expect(locator).to_contain_text(texts[0], use_inner_text=True)
    shown = locator.inner_text()
    assert not [text for text in texts if text not in shown], shown


def rows_in(page, table):
    return [head.split("\n")[0] for head in page.locator(f"#{table} tbody th:visible").all_inner_texts()]


def box(page, table, row, column):
    return page.locator(f"#{table} tbody tr", has_text=row).locator("td").nth(column)


def test_the_summary_and_tables_need_no_script(show, lab):
    page = show(lab, java_script_enabled=False)
    has(page.locator("h1"), "2 of 24 cells failed")
    has(
        page.locator(".card").first,
        *("no-implementation", "detector int8 on orin-jp60", "Only on TensorRT 8.6.2 with int8", "cannot tell"),
        *(synthetic.NO_TACTIC, "Only one input of this Add is quantized", "Quantize both inputs"),
    )
    has(
        page.locator("#status"),
        *("cached 2026-12-30", "converted", "flaky", "replayed tactics", "calibrated on generated inputs"),
        *("expected", "built on orin-jp51", "throttled", "JetPack 6.0, MAXN"),
    )
    has(box(page, "status", "encoder", 3), "built", "accuracy not checked")
    has(box(page, "accuracy", "encoder", 3), "not checked")
    has(box(page, "accuracy", "detector int8", 0), "0.61", "12 times the limit")
    has(box(page, "tactics", "detector fp16", 0), "12 layers", "12 fp16", "sm80_xmma")
    has(box(page, "latency", "detector fp16", 0), "0.524 ms")
    has(page.locator("#environment"), "L4T", "36.3.0", "DLA cores", "Power mode")
    has(page.locator("#remarks"), "linked against cuDNN 8.9")
    expect(page.locator("#search")).to_be_hidden()


def test_a_link_opens_a_cell_and_back_returns_to_it(show, lab):
    page = show(lab, at=FAILED)
    panel = page.locator("#panel")
    has(panel, "failed at build: no-implementation", "This may explain the failure", "trtmatrix run detector.onnx")
    has(panel.locator(".log mark"), synthetic.NO_TACTIC)
    link = panel.get_by_role("link", name="log.txt").evaluate("link => link.href")
    assert link == (lab.folder / "cells" / FAILED / "log.txt").as_uri()
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(f"{page.url.partition('#')[0]}#{FAILED}")
    page.go_back()
    expect(panel).to_be_visible()


def test_a_cell_shows_its_checks_telemetry_and_engine(show, lab):
    panel = show(lab, at=WRONG).locator("#panel")
    has(
        panel,
        "1, 2, 3 (batch 4)",
        "cuDNN 8.9",
        "1,300 of 1,300 MHz",
        "54 °C",
        "reformat 27%",
        "stayed in floating point",
    )
    expect(panel.locator(".histogram").first).to_contain_text("1.8K")
    kinds = panel.locator(".graph g").evaluate_all("boxes => boxes.map(box => box.dataset.kind)")
    assert [kinds.count(kind) for kind in ("int8", "reformat", "fp32")] == [12, 4, 2]


def test_any_two_cells_compare_with_equal_rows_folded(show, lab):
    page = show(lab, at=anchor("resnet", "fp16", "a10-trt8"))
    page.get_by_label("Compare with").select_option(label="resnet fp16 on a10-trt10")
    panel = page.locator("#panel")
    has(panel, "3 of 12 rows differ", "tactic in 3", "4 equal rows")
    assert "/block1/conv1/Conv" not in panel.inner_text()
    panel.get_by_role("button", name="4 equal rows").first.click()
    has(panel, "/block1/conv1/Conv")
    page.get_by_label("Compare with").select_option(label="detector int8 on orin-jp60")
    has(panel, "The layers of detector int8 on orin-jp60 are unknown")


def test_no_evidence_is_unknown_and_not_equal(show, tmp_path):
    told = engine(1, "fp16")
    cells = [cell(target=name, layer_count=2) for name in "ab"]
    layers = {cells[0].key: told, cells[1].key: [Layer(name=each.name, nodes=each.nodes) for each in told]}
    page = show(store(tmp_path / "run", run(*cells), layers))
    has(box(page, "tactics", "net", 1), "no known difference")
    page.get_by_role("link", name="side by side").click()
    has(page.locator("#panel"), "Unknown: precision in 2, format in 2, tactic in 2", "tactic unknown")


def assert_aligned_as_in_python(show, stored, pairs):
    page = show(stored)
    compared = "rows => rows.map(row => [...row.querySelectorAll('td:first-child b')].map(b => b.textContent).join())"
    for pair in pairs:
        page.evaluate("hash => location.hash = hash", ",".join(slug(*each.key) for each in pair))
        expected = align(*map(stored.layers, pair), stored.graph(pair[0].model))
        differing = [f"≠ {', '.join(row.differences)}" for row in expected if row.differences]
        expect(page.locator("#panel thead a").first).to_have_attribute("href", f"#{slug(*pair[0].key)}")
        has(page.locator("#panel"), f"{len(differing)} of {len(expected)} row")
        shown = [text for text in page.locator("#panel tbody tr").evaluate_all(compared) if text]
        assert shown == differing[: len(shown)]
        assert len(shown) >= min(len(differing), 100)


def test_the_page_aligns_as_python_does(show, lab):
    assert_aligned_as_in_python(show, lab, pairwise(lab.run.cells[1:7]))


def test_the_page_aligns_real_engines_as_python_does(show, shared, cli, tmp_path):
    corpus = shared / "corpus"
    cli("import", *corpus.glob("logs/*mnist*"), *corpus.glob("layers/trt*.layers.json"), "--out", "real")
    stored = open_run(tmp_path / "real")
    described = [each for each in stored.run.cells if each.layer_count]
    assert len(described) > 10
    assert_aligned_as_in_python(show, stored, pairwise(described))


def test_filters_and_the_baseline(show, lab):
    page = show(lab)
    page.locator("#search").fill("resnet orin")
    assert rows_in(page, "accuracy") == ["resnet fp32", "resnet fp16", "resnet int8"]
    assert page.locator("#accuracy thead b:visible").all_inner_texts() == ["orin-jp51", "orin-jp60"]
    page.locator("#search").fill("")
    page.locator("#only").select_option("mismatch")
    assert rows_in(page, "status") == ["detector int8"]
    has(page.locator("#status"), "5 of 6 rows hidden")
    page.locator("#only").select_option("")
    page.locator("#differences").check()
    assert rows_in(page, "status") == ["detector int8", "encoder fp16", "resnet fp32"]
    assert "Runtime" not in rows_in(page, "environment")

    has(box(page, "latency", "resnet int8", 1), "faster")
    has(box(page, "latency", "resnet int8", 2), "not like for like")
    has(box(page, "tactics", "encoder", 1), "same as the baseline")
    page.locator("#baseline").select_option(label="a10-trt10")
    has(box(page, "latency", "resnet int8", 0), "slower")
    has(box(page, "accuracy", "detector int8", 0), "102\u00d7 the baseline's")
    assert "faster" not in box(page, "latency", "resnet int8", 1).inner_text()


def test_the_keyboard_reaches_and_opens_cells(show, lab):
    page = show(lab)
    for key in ("/", "Tab", "Tab", "Tab", "Tab", "ArrowDown", "ArrowRight", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    has(page.locator("#panel-title"), "detector int8 on orin-jp60")
    page.keyboard.press("Escape")
    expect(page.locator(f"#{FAILED} a")).to_be_focused()


def test_history(show, healthy_lab, lab):
    page = show(healthy_lab, lab)
    has(page.locator("#changes"), "Since the run before", "regressed", "pass → mismatch")
    has(box(page, "latency", "resnet int8", 1), "2.00\u00d7 slower")
    page.locator(f"#{FAILED} a").click()
    has(
        page.locator("#panel section", has_text="History"),
        "last-night",
        "2027-01-04 09:30 UTC",
        "pass",
        "no-implementation",
    )


def test_themes_narrow_screens_and_print(show, lab):
    page = show(lab, color_scheme="dark", viewport={"width": 360, "height": 700})
    colour = "getComputedStyle(document.body).color"
    dark = page.evaluate(colour)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.emulate_media(media="print")
    printed = page.evaluate(colour)
    expect(page.locator("#tools")).to_be_hidden()
    page.emulate_media(media="screen")
    page.locator("#theme").click()
    assert dark != page.evaluate(colour) == printed
    page.locator(f"#{WRONG} a").click()
    expect(page.locator("#panel")).to_be_visible()
    assert page.locator("#panel").evaluate("panel => panel.scrollWidth") <= 360


def test_names_and_logs_stay_text(show, tmp_path):
    text = "\"'></script><!--<img class=planted src=x>{{ 7*7 }}$(id) ü"
    layers = [Layer(name=text, kind=text, nodes=(text,), precision=text, kernel=text, tactic=text)]
    words = dict.fromkeys(
        ("model", "precision", "variant", "cause", "message", "next_step", "command", "built_on"), text
    )
    lists = {"nodes": (text,), "evidence": (text,), "notices": (Notice(kind=text, message=text, lines=(text,)),)}
    rest = {"checks": (check(1.0, output=text, case=text, fault=text),), "precisions_used": {text: 1}, "layer_count": 1}
    cells = [cell("mismatch", target=name, **words, **lists, **rest) for name in (text, "other")]
    model = Model(name=text, findings=(Finding(rule=text, nodes=(text,), message=text),))
    made = run(*cells, targets=[target(text, text, text, environment={text: text})], models=(model,))
    stored = store(tmp_path / "<i> #run", made, {c.key: layers for c in cells}, {c.key: text for c in cells})
    page = show(stored, at=slug(*cells[0].key))
    expect(page.locator("#panel .log")).to_have_text(text)
    expect(page.locator("#status tbody th b")).to_have_text(text)
    assert page.locator(".planted").count() == 0
    page.get_by_label("Compare with").select_option(index=1)
    has(page.locator("#panel"), "0 of 1 row")
    assert page.locator(".planted").count() == 0


def test_huge_engines_are_packed_and_shown_in_parts(show, tmp_path):
    engines = [engine(1250, "fp16", fused=fused) for fused in (True, False)]
    cells = [built(own, model="net", precision="fp16", target=name) for own, name in zip(engines, "ab", strict=True)]
    many = replace(cells[0], checks=cells[0].checks * 1000)
    stored = store(tmp_path / "run", run(many, cells[1]), {c.key: own for c, own in zip(cells, engines, strict=True)})
    page = show(stored, at=slug(*many.key))
    assert (tmp_path / "report.html").stat().st_size < 800_000
    has(page.locator("#panel"), "2,500 layers", "2,300 more", "976 more checks")
    page.get_by_label("Part of the graph").select_option(label="Layers 2,251 to 2,500")
    expect(page.locator(".graph g").last).to_contain_text("/block1249/Add")
    has(box(page, "tactics", "net", 1), "1,250 of 2,500 rows")
