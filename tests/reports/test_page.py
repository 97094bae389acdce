"""The page in a real browser, and the tables in LaTeX."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import write

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
# How far the furthest cell of any table reaches
RIGHTMOST = (
    "Math.max(...[...document.querySelectorAll('td, tbody th')].map(c => c.getBoundingClientRect().right))"
)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE, chromium_sandbox=False
        )


@pytest.fixture
def page(browser, full_store):
    """The page alone, as someone would have it who was sent only that."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page, faults, requests = context.new_page(), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(shutil.copy(full_store.out / "report/index.html", ".")).absolute().as_uri())
    yield page
    context.close()
    assert not faults
    assert len([url for url in requests if not url.startswith("data:")]) == 1


def test_the_first_screen_gives_the_answer(page):
    answers = page.locator("#answers")
    box = answers.bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]
    for phrase in (
        "on 23 datasets",
        "359 of 360 cells",
        "4 failed",
        "mcm has the best average rank",
        "significant",
        "Largest gaps",
    ):
        assert phrase in answers.inner_text()
    assert "ICLR 2024" in page.locator("#provenance").inner_text()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate(
        "[...document.links].every(link => link.download || document.querySelector(link.hash))"
    )


def test_sorting_goes_both_ways_and_back(page, full_store):
    table, values = page.locator("#table-01"), full_store.table("table-01")["ecod"].iloc[:-2]
    ascending = values.sort_values().index.tolist()
    for expected in (ascending, ascending[::-1], full_store.PAPER):
        table.get_by_role("button", name="ecod").click()
        assert table.locator("tbody th").all_inner_texts() == expected

    gaps = page.locator("#benchmark-reproduction")
    gaps.locator("summary").click()
    gaps.get_by_role("button", name="Difference").click()
    shown = [float(text) for text in gaps.locator("td[data-name=Difference]").all_inner_texts()]
    assert list(map(abs, shown)) == sorted(map(abs, shown), reverse=True)
    assert min(shown) < 0 < max(shown)


def test_csv_pdf_and_latex_come_from_the_page(page, full_store):
    from playwright.sync_api import expect

    for place, link, name in (
        ("#field-auc-pr", "CSV", "tables/field-auc-pr.csv"),
        ("#picture-field-elo", "PDF", "figures/field-elo.pdf"),
    ):
        with page.expect_download() as started:
            page.locator(place).get_by_role("link", name=link).click()
        assert started.value.suggested_filename == Path(name).name
        assert started.value.path().read_bytes() == (full_store.out / "report" / name).read_bytes()
    page.locator("#table-01 .copy").click()
    expect(page.locator("#table-01 .copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == full_store.text("tables/table-01.tex")


def test_a_phone_shows_every_cell_and_legible_figures(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(folded => { folded.open = true; })")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate(RIGHTMOST) <= 375
    assert page.evaluate("[...document.images].every(image => image.width >= image.naturalWidth / 2)")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_printing_loses_no_column(page, full_store):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1_000})  # A4 within its margins
    assert page.evaluate(RIGHTMOST) <= 703
    page.pdf(path="page.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", "page.pdf", "-"], text=True)
    last_column = full_store.table("field-auc-pr")["my_detector.py:MyDetector"].iloc[:-1]
    folded_away = full_store.table("benchmark-reproduction")["Difference"]
    assert all(f"{value:.4f}" in printed for value in [*last_column, *folded_away.abs()])


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and pdftotext"
)
@pytest.mark.parametrize(
    ("layout", "packages"), [("onecolumn", "booktabs"), ("twocolumn", "booktabs,graphicx")]
)
def test_latex_compiles(full_store, layout, packages):
    inputs = "".join(f"\\input{{{path}}}\\clearpage\n" for path in full_store.out.glob("report/tables/*.tex"))
    preamble = f"\\documentclass[{layout}]{{article}}\\usepackage{{{packages}}}"
    write("all.tex", f"{preamble}\\begin{{document}}\n{inputs}\\end{{document}}")
    built = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    log = built.stdout.decode(errors="replace")
    assert built.returncode == 0, log[-2_000:]
    assert layout == "onecolumn" or not re.findall(r"Overfull \\hbox.*|Float too large.*", log)
    assert re.search(r"<b>a.b&c%</b>", subprocess.check_output(["pdftotext", "all.pdf", "-"], text=True))
