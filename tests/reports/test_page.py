"""The page in a real browser, and the tables in LaTeX."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import write

import sweeps

pytestmark = pytest.mark.slow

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
    assert len({url for url in requests if not url.startswith("data:")}) == 1


def test_the_first_screen_gives_the_answer(page):
    answers = page.locator("#first_screen")
    box = answers.bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]
    for phrase in ("MCM is a neural network", "Does its paper hold?"):
        assert phrase in answers.inner_text()
    assert answers.locator("img").count() == 1
    assert "mean AUC-PR" not in page.locator("header").inner_text()  # The statistics are a click away.
    answers.get_by_role("link", name="Details").last.click()
    for phrase in ("on 23 datasets", "359 of 360 cells", "4 failed", "MCM's mean AUC-PR over 20 datasets"):
        assert phrase in page.locator("#the_statistics").inner_text()
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
    assert len(set(ids)) == len(ids)
    assert "ICLR 2024" in page.locator("#part_provenance").text_content()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate(
        "[...document.links].every(link => link.download || document.querySelector(link.hash))"
    )


def test_back_returns_from_a_link_and_from_a_pop_up(page):
    page.evaluate("scrollTo(0, 300)")
    page.locator("nav").get_by_role("link", name="Table 5").click()
    page.wait_for_function("scrollY > 1000")
    page.go_back()
    page.wait_for_function("scrollY == 300")
    dialog = page.locator("dialog")
    page.locator("#table-01 [data-cell]").first.click()
    title = dialog.locator("h3").inner_text()
    dialog.locator("[data-dataset]").first.click()
    page.go_back()
    page.wait_for_function("title => document.querySelector('dialog h3').innerText == title", arg=title)
    page.go_back()
    page.wait_for_function("!document.querySelector('dialog').open")


def test_no_table_at_the_front_is_cut_off(page):
    assert page.viewport_size["width"] == 1_280
    assert page.evaluate(
        "[...document.querySelectorAll('#part_verdicts .scroll')].map(s => s.scrollWidth - s.clientWidth)"
    ) == [0]


def follow(page, anchor):
    """As a link to it would."""
    page.evaluate("anchor => unfold(anchor).scrollIntoView()", anchor)
    return page.locator(anchor)


def test_sorting_starts_with_the_best_and_ends_with_the_first_order(page, full_store):
    table, values = page.locator("#table-01"), full_store.table("table-01")["ecod"].iloc[:-2]
    ascending = values.sort_values().index.tolist()
    for expected in (ascending[::-1], ascending, full_store.PAPER):
        table.get_by_role("button", name="ecod").click()
        assert table.locator("tbody th").all_text_contents() == expected

    ranking = follow(page, "#field-ranking")
    ranking.get_by_role("button", name="Fitting").click()
    assert (
        ranking.locator("tbody th").first.inner_text()
        == full_store.table("field-ranking")["Fitting"].idxmin()
    )

    gaps = follow(page, "#benchmark-reproduction")
    gaps.get_by_role("button", name="Difference").click()
    shown = [float(text) for text in gaps.locator("td[data-name=Difference]").all_inner_texts()]
    assert list(map(abs, shown)) == sorted(map(abs, shown), reverse=True)
    assert min(shown) < 0 < max(shown)


def test_a_cell_leads_to_its_seeds_its_dataset_and_its_method(page, full_store):
    table, dialog = follow(page, "#field-auc-pr"), page.locator("dialog")
    awkward = full_store.AWKWARD[0]
    table.locator("tr", has_text=awkward).locator("[data-name=method-2] button").click()
    fits = sweeps.results(full_store.out, "field").query("dataset == @awkward and column == 'method-2'")
    shown = [row.split("\t")[:2] for row in dialog.locator("tbody tr").all_inner_texts()]
    assert shown == [[str(fit.seed), f"{fit.auc_pr:.4f}"] for fit in fits.itertuples()]
    assert f"k={fits['k'].iloc[0]}" in dialog.inner_text()
    assert "Some CPU" in dialog.inner_text()
    assert (
        dialog.locator("pre")
        .inner_text()
        .startswith(f"mcm run field -d '{awkward}' -m method-2 --seeds 0,1,2")
    )
    dialog.get_by_role("button", name=awkward).first.click()
    assert "9 rows, 2 features" in dialog.inner_text()
    assert dialog.locator("tbody tr").count() == 15
    dialog.get_by_role("button", name="method-7").click()
    assert (dialog.locator("h3").inner_text(), dialog.locator("tbody tr").count()) == ("method-7", 20)


def test_csv_pdf_and_latex_come_from_the_page(page, full_store):
    from playwright.sync_api import expect

    for place, link, name in (
        ("#field-auc-pr", "CSV", "tables/field-auc-pr.csv"),
        ("#figure_field-elo", "PDF", "figures/field-elo.pdf"),
    ):
        with page.expect_download() as started:
            follow(page, place).get_by_role("link", name=link).click()
        assert started.value.suggested_filename == Path(name).name
        assert started.value.path().read_bytes() == (full_store.out / "report" / name).read_bytes()
    page.locator("#table-01 .copy").click()
    expect(page.locator("#table-01 .copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == full_store.text("tables/table-01.tex")


def test_a_phone_gets_a_short_page_with_every_cell_and_whole_figures(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    assert page.evaluate("document.documentElement.scrollHeight") < 6_000
    page.locator("nav").get_by_role("link", name="Table 5").click()
    assert page.locator("#table-05 td").first.is_visible()
    page.evaluate("document.querySelectorAll('details').forEach(folded => { folded.open = true; })")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate(RIGHTMOST) <= 375
    assert page.evaluate("[...document.images].every(image => image.getBoundingClientRect().right <= 375)")
    figure = page.locator("#figure_field-time")
    figure.get_by_role("button", name="Enlarge").click()
    assert figure.locator("img").bounding_box()["width"] > 700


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
    assert not re.findall(r"Float too large.*" + r"|Overfull \\hbox.*" * (layout == "twocolumn"), log)
    assert re.search(r"<b>a.b&c%</b>", subprocess.check_output(["pdftotext", "all.pdf", "-"], text=True))
